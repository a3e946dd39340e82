"""Confidence bounds from the Bernoulli divergence KL(m, q) = m·ln(m/q) + (1−m)·ln((1−m)/(1−q)).

They hold for any rewards in [0, 1] (Garivier and Cappé, COLT 2011). For Gaussian rewards, the
functions that take a view use KL(m, q) = (m − q)²/(2·sd²) instead.
"""

import math

import numpy as np

from fccma2b_env.engine.lookups import log
from fccma2b_env.engine.view import View
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Floats, Ints, as_index
from fccma2b_env.jit.intrinsics import lowest_bit, with_length
from fccma2b_env.jit.simd import BLOCK, block_unequal
from fccma2b_env.policy.primitives.choices import checked_arm

Statistics = tuple[Ints, Floats, Floats]
_MEAN, _ENTROPY = range(2)  # the rows of a view's memo


@inlined
def _log(value: float) -> float:
    return math.log(value) if value > 0 else -1e280  # finite, so that 0·ln 0 is 0


@inlined
def logs_of(reference: float) -> tuple[float, float]:
    return _log(reference), _log(1 - reference)


@inlined
def _cross_entropy(mean: float, logs: tuple[float, float]) -> float:
    return -mean * logs[0] - (1 - mean) * logs[1]


@inlined
def _refresh_entropy(view: View, arm: int) -> None:
    mean = view._memo[_MEAN, arm] = view.means[arm]
    view._memo[_ENTROPY, arm] = _cross_entropy(mean, logs_of(mean))


@inlined
def _refresh_entropies(view: View) -> None:
    if view._has_entropies:
        return
    means = view.means
    seen = view._memo[_MEAN]
    view._has_entropies = True
    n_in_blocks = len(means) - len(means) % BLOCK
    for start in range(0, n_in_blocks, BLOCK):
        bits = block_unequal(start, means, seen)
        while bits:
            _refresh_entropy(view, as_index(start + lowest_bit(bits)))
            bits &= bits - np.uint64(1)
    for arm in range(np.uint64(n_in_blocks), np.uint64(len(means))):
        if seen[arm] != means[arm]:
            _refresh_entropy(view, as_index(arm))


@inlined
def fresh_statistics(view: View) -> Statistics:
    """Counts, means and entropies. A loop that holds them need not look them up again."""
    _refresh_entropies(view)
    return view.counts, view.means, view._memo[_ENTROPY]


@inlined
def evidence_against(statistics: Statistics, arm: int, logs: tuple[float, float]) -> float:
    """n·KL(m, q) of one arm, given the logs of q."""
    counts, means, entropies = statistics
    return counts[arm] * (_cross_entropy(means[arm], logs) - entropies[arm])


@inlined
def divergence(view: View, mean: float, reference: float) -> float:
    """KL(mean, reference), in the form that suits the problem's rewards."""
    if view.is_gaussian:
        return (mean - reference) ** 2 / (2 * view.reward_scale**2)
    return _cross_entropy(mean, logs_of(reference)) - _cross_entropy(mean, logs_of(mean))


@inlined
def divergences(view: View, reference: float) -> Floats:
    """n·KL(m, reference) for each arm: the evidence that its mean is not `reference`.

    It is 0 for an arm that was never observed. The next call overwrites the array.
    """
    out = with_length(view._divergences, view.n_arms)
    if view.is_gaussian:
        for arm in range(len(out)):
            out[arm] = view.counts[arm] * divergence(view, view.means[arm], reference)
        return out
    statistics = fresh_statistics(view)
    logs = logs_of(reference)
    for arm in range(len(out)):
        out[arm] = evidence_against(statistics, arm, logs)
    return out


@inlined
def log_count(view: View, arm: int) -> float:
    """ln n of an arm; −∞ if it was never observed."""
    return log(view._knowledge.lookups, view.counts[checked_arm(view, arm)])


@inlined
def kl_upper_bound(mean: float, count: float, level: float) -> float:
    """The largest q with count·KL(mean, q) ≤ level; +∞ without observations."""
    if count == 0:
        return math.inf
    allowed = level / count
    if mean >= 1 or not allowed > 0:
        return mean
    # Newton's method falls to the root from any point above it, and these three lie above it.
    bound = min(
        mean + allowed + math.sqrt(allowed * (allowed + 2 * mean)),
        mean + math.sqrt(2 * allowed * (1 - mean)),
        1 - (1 - mean) * math.exp((mean * _log(mean) - allowed) / (1 - mean)),
    )
    target = allowed + _cross_entropy(mean, logs_of(mean))
    while mean < bound < 1:
        step = (
            (_cross_entropy(mean, logs_of(bound)) - target) * bound * (1 - bound) / (bound - mean)
        )
        if not step > 1e-11 * (1 - bound) or bound - step == bound:
            break
        bound -= step
    return max(bound, mean)


@inlined
def kl_lower_bound(mean: float, count: float, level: float) -> float:
    """The smallest q with count·KL(mean, q) ≤ level; −∞ without observations."""
    return min(mean, 1 - kl_upper_bound(1 - mean, count, level))


@kernel
def _remembered_upper_bound(view: View, mean: float, count: float, level: float) -> float:
    last = view._solved
    if not (last[0] == mean and last[1] == count and last[2] == level):
        last[0] = mean
        last[1] = count
        last[2] = level
        last[3] = kl_upper_bound(mean, count, level)
    return last[3]


@inlined
def divergence_bound(view: View, mean: float, count: float, level: float, upper: bool) -> float:
    """The largest, or the smallest, q with count·KL(mean, q) ≤ level, in the problem's form."""
    count = float(count)
    if view.is_gaussian and count > 0:
        width = view.reward_scale * math.sqrt(2 * max(0.0, level) / count)
        return mean + width if upper else mean - width
    if upper:
        return _remembered_upper_bound(view, float(mean), count, float(level))
    return min(mean, 1 - _remembered_upper_bound(view, 1.0 - mean, count, float(level)))
