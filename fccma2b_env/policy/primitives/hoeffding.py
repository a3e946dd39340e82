"""The paper's confidence bounds m ± c, where c = sqrt(α·ln(1/δ_t) / (2n)) = radius / √n.

For Gaussian rewards c is 2·sd times that. An arm that was never observed has the bounds −∞ and +∞.
Every search here is among the agent's allowed arms.
"""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine.view import View
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.intrinsics import count_bits, larger, lowest_bit
from fccma2b_env.jit.simd import BLOCK, block_reaching
from fccma2b_env.policy.primitives.choices import any_tied_arm, draw_for_tie

_NONE = np.uint64(0)
_ONE = np.uint64(1)


@inlined
def confidence_level(view: View, delta: float | None) -> float:
    """ln(1/δ_t), with δ_t = 1/t unless a fixed `delta` is given."""
    return view.log_slot if delta is None else -math.log(delta)


@inlined
def confidence_radius(view: View, alpha: float, delta: float | None) -> float:
    """The width c of an arm with one observation."""
    if delta is not None:
        return 2 * view.reward_scale * math.sqrt(alpha * confidence_level(view, delta) / 2)
    if alpha != view._radius_alpha:  # all else waits for this root, so a slot takes it once
        view._radius_alpha = alpha
        view._radius = 2 * view.reward_scale * math.sqrt(alpha * view.log_slot / 2)
    return view._radius


@inlined
def _usable(radius: float) -> float:
    if not 0 <= radius <= 1e300:
        raise ValueError("A confidence radius must be finite and at least 0.")
    return larger(radius, 1e-300)  # in slot 1 it is 0, and 0·∞ is no bound


@kernel
def _largest_allowed_bound(view: View, signed_radius: float) -> float:
    largest = -math.inf
    for arm in view.allowed_arms:
        largest = larger(largest, view.means[arm] + signed_radius * view.inverse_roots[arm])
    return largest


@inlined
def _largest_bound(view: View, signed_radius: float) -> float:
    if not view._external_pulls:
        return _largest_allowed_bound(view, signed_radius)
    means = view.means
    inverse_roots = view.inverse_roots
    largest = -math.inf
    for arm in range(len(means)):
        largest = larger(largest, means[arm] + signed_radius * inverse_roots[arm])
    return largest


@inlined
def _bounds_reaching(view: View, word: int, signed_radius: float, bar: float) -> Any:
    """One bit for each of a word's 64 arms."""
    means = view.means
    inverse_roots = view.inverse_roots
    bits = _NONE
    first = 64 * word
    n_arms = len(means)
    if n_arms < BLOCK:
        for arm in range(n_arms):
            reaches = means[arm] + signed_radius * inverse_roots[arm] >= bar
            bits |= np.uint64(reaches) << np.uint64(arm)
        return bits
    for offset in range(0, min(64, n_arms - first), BLOCK):
        start = min(first + offset, n_arms - BLOCK)  # the last block overlaps the one before
        block = block_reaching(start, means, signed_radius, inverse_roots, bar)
        bits |= block >> np.uint64(first + offset - start) << np.uint64(offset)
    return bits


@inlined
def _allowed_reaching(view: View, word: int, signed_radius: float, bar: float) -> Any:
    bits = _bounds_reaching(view, word, signed_radius, bar)
    return bits if view._external_pulls else bits & view._allowed_bits[view._agent, word]


@inlined
def _arm_with_largest_bound(view: View, signed_radius: float) -> int:
    luck = draw_for_tie(view)
    leaders = view._leader_bits
    if signed_radius != view._leaders_radius:  # agents that know the same find the same leaders
        largest = _largest_bound(view, signed_radius)
        n_leaders = 0
        for word in range(len(leaders)):
            leaders[word] = tied = _allowed_reaching(view, word, signed_radius, largest)
            n_leaders += count_bits(tied)
        view._leaders_radius = signed_radius
        view._n_leaders = n_leaders
    return any_tied_arm(leaders, 0, view._n_leaders, luck)


@inlined
def arm_with_largest_upper_bound(view: View, radius: float) -> int:
    """The arm with the largest m + c."""
    return _arm_with_largest_bound(view, _usable(radius))


@inlined
def arm_with_largest_lower_bound(view: View, radius: float) -> int:
    """The arm with the largest m − c."""
    return _arm_with_largest_bound(view, -_usable(radius))


@inlined
def least_observed_candidate(view: View, radius: float, local_only: bool) -> int:
    """The least-observed arm whose m + c reaches the largest m − c, or NO_ARM."""
    luck = draw_for_tie(view)
    candidates = view._candidate_bits
    if radius != view._candidates_radius:  # agents that know the same find the same candidates
        view._candidates_radius = radius
        radius = _usable(radius)
        bar = _largest_bound(view, -radius)
        for word in range(len(candidates)):
            candidates[word] = _allowed_reaching(view, word, radius, bar)
    counts = view.counts
    local = view._local_bits[view._agent]
    first_word = 0
    n_tied = 0
    fewest = 2**62
    for word in range(len(candidates)):
        bits = candidates[word] & local[word] if local_only else candidates[word]
        tied = np.uint64(0)
        fewest_before = fewest
        while bits:
            count = counts[np.uint64(64 * word + lowest_bit(bits))]
            rest = bits & (bits - _ONE)
            tied = (tied if count >= fewest else _NONE) | (
                bits ^ rest if count <= fewest else _NONE
            )
            fewest = min(fewest, count)
            bits = rest
        view._tied_bits[word] = tied
        first_word, n_tied = (first_word, n_tied) if fewest == fewest_before else (word, 0)
        n_tied += count_bits(tied)
    return any_tied_arm(view._tied_bits, first_word, n_tied, luck)
