"""The paper's confidence bounds m ± c, where c = sqrt(α·ln(1/δ_t) / (2n)) = radius / √n.

An arm that was never observed has the bounds −∞ and +∞.
"""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.intrinsics import count_bits, larger, lowest_bit
from fccma2b_env.engine.view import View
from fccma2b_env.policy.choices import NO_ARM, take_from_word

_NONE, _ONE = np.uint64(0), np.uint64(1)


@inlined
def confidence_level(view: View, delta: float | None) -> float:
    """ln(1/δ_t), with δ_t = 1/t unless a fixed `delta` is given."""
    return view.log_slot if delta is None else -math.log(delta)


@inlined
def confidence_radius(view: View, alpha: float, delta: float | None) -> float:
    """The width c of an arm with one observation."""
    return math.sqrt(alpha * confidence_level(view, delta) / 2)


@inlined
def _usable(radius: float) -> float:
    if not 0 <= radius < math.inf:
        raise ValueError("A confidence radius must be finite and at least 0.")
    return larger(radius, 1e-300)  # in slot 1 it is 0, and 0·∞ is no bound


@inlined
def _largest_bound(view: View, signed_radius: float) -> float:
    means, inverse_roots, largest = view.means, view.inverse_roots, -math.inf
    for arm in range(len(means)):
        largest = larger(largest, means[arm] + signed_radius * inverse_roots[arm])
    return largest


@inlined
def _bounds_reaching(view: View, word: int, signed_radius: float, bar: float) -> Any:
    """One bit for each of a word's 64 arms. In this form the loop vectorises."""
    means, inverse_roots, bits = view.means, view.inverse_roots, np.uint64(0)
    for bit in range(min(64, len(means) - 64 * word)):
        arm = np.uint64(64 * word + bit)
        reaches = means[arm] + signed_radius * inverse_roots[arm] >= bar
        bits |= np.uint64(reaches) << np.uint64(bit)
    return bits


@inlined
def _arm_with_largest_bound(view: View, signed_radius: float) -> int:
    largest, chosen, n_tied = _largest_bound(view, signed_radius), NO_ARM, 0
    for word in range(len(view._candidate_bits)):
        tied = _bounds_reaching(view, word, signed_radius, largest)
        n_tied += count_bits(tied)
        chosen = take_from_word(view, chosen, word, tied, n_tied)
    return chosen


@inlined
def arm_with_largest_upper_bound(view: View, radius: float) -> int:
    """The arm with the largest m + c of all arms."""
    return _arm_with_largest_bound(view, _usable(radius))


@inlined
def arm_with_largest_lower_bound(view: View, radius: float) -> int:
    """The arm with the largest m − c of all arms."""
    return _arm_with_largest_bound(view, -_usable(radius))


@inlined
def least_observed_candidate(view: View, radius: float, local_only: bool) -> int:
    """The least-observed arm whose m + c reaches the largest m − c of all arms, or NO_ARM."""
    radius, candidates = _usable(radius), view._candidate_bits
    if radius != view._candidates_radius:  # agents that know the same find the same candidates
        bar = _largest_bound(view, -radius)
        for word in range(len(candidates)):
            candidates[word] = _bounds_reaching(view, word, radius, bar)
        view._candidates_radius = radius
    counts, chosen, n_tied, fewest = view.counts, NO_ARM, 0, 2**62
    for word in range(len(candidates)):
        bits = candidates[word] & view._local_bits[word] if local_only else candidates[word]
        tied, fewest_before = np.uint64(0), fewest
        while bits:
            count, rest = counts[np.uint64(64 * word + lowest_bit(bits))], bits & (bits - _ONE)
            tied = (tied if count >= fewest else _NONE) | (
                bits ^ rest if count <= fewest else _NONE
            )
            fewest, bits = min(fewest, count), rest
        n_tied = count_bits(tied) + (n_tied if fewest == fewest_before else 0)
        chosen = take_from_word(view, chosen, word, tied, n_tied)
    return chosen
