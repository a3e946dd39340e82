"""The paper's confidence bounds m ± c, where c = sqrt(α·ln(1/δ_t) / (2n)) = radius / √n.

An arm that was never observed has the bounds −∞ and +∞.
"""

import math

import numpy as np

from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.intrinsics import larger, lowest_bit
from fccma2b_env.engine.view import View
from fccma2b_env.policy.choices import break_tie, enter_tie

_ONE = np.uint64(1)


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
def _mark_bounds_reaching(view: View, signed_radius: float, bar: float) -> None:
    means, inverse_roots, words = view.means, view.inverse_roots, view._candidate_bits
    for word in range(len(words)):
        bits, first = np.uint64(0), 64 * word
        for bit in range(min(64, len(means) - first)):
            arm = np.uint64(first + bit)
            reaches = means[arm] + signed_radius * inverse_roots[arm] >= bar
            bits |= np.uint64(reaches) << np.uint64(bit)
        words[word] = bits


@inlined
def _arm_with_largest_bound(view: View, signed_radius: float) -> int:
    _mark_bounds_reaching(view, signed_radius, _largest_bound(view, signed_radius))
    view._candidates_radius = math.nan
    n_tied = 0
    for word, bits in enumerate(view._candidate_bits):
        while bits:
            view._ties[np.uint32(n_tied)] = 64 * word + lowest_bit(bits)
            n_tied += 1
            bits &= bits - _ONE
    return break_tie(view, n_tied)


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
    radius = _usable(radius)
    if radius != view._candidates_radius:  # agents that know the same find the same candidates
        _mark_bounds_reaching(view, radius, _largest_bound(view, -radius))
        view._candidates_radius = radius
    counts, ties, n_tied, fewest = view.counts, view._ties, 0, 2**62
    for word, bits in enumerate(view._candidate_bits):
        if local_only:
            bits &= view._local_bits[word]
        while bits:
            arm = np.uint32(64 * word + lowest_bit(bits))
            n_tied = enter_tie(ties, n_tied, arm, counts[arm] < fewest, counts[arm] <= fewest)
            fewest = min(fewest, counts[arm])
            bits &= bits - _ONE
    return break_tie(view, n_tied)
