"""Confidence bounds from the Bernoulli divergence KL(m, q) = m·ln(m/q) + (1−m)·ln((1−m)/(1−q)).

They hold for any rewards in [0, 1] (Garivier and Cappé, COLT 2011).
"""

import math

import numpy as np

from fccma2b_env.engine.lookups import log
from fccma2b_env.engine.view import View
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import Floats
from fccma2b_env.policy.choices import checked_arm, takes_tie

_MEAN, _ENTROPY = range(2)  # the rows of a view's memo
_EDGE = 1e-6  # nearer to 0 or 1, the divergence is too steep to compare bounds by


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
def refresh_entropies(view: View) -> None:
    means, seen, entropies = view.means, view._memo[_MEAN], view._memo[_ENTROPY]
    for arm in range(len(means)):
        if seen[arm] != means[arm]:
            seen[arm], entropies[arm] = means[arm], _cross_entropy(means[arm], logs_of(means[arm]))


@inlined
def divergence(view: View, arm: int, logs: tuple[float, float]) -> float:
    """n·KL(m, q) of one arm, given the logs of q, once the entropies are fresh."""
    return view.counts[arm] * (_cross_entropy(view.means[arm], logs) - view._memo[_ENTROPY, arm])


@inlined
def divergences(view: View, reference: float) -> Floats:
    """n·KL(m, reference) for each arm: the evidence that its mean is not `reference`.

    It is 0 for an arm that was never observed. The next call overwrites the array.
    """
    refresh_entropies(view)
    logs, out = logs_of(reference), view._divergences
    for arm in range(len(out)):
        out[arm] = divergence(view, arm, logs)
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


@inlined
def _inside(bound: float) -> float:
    return min(bound, 1 - _EDGE)


@inlined
def _kl_bound(view: View, arm: int, level: float, upper: bool) -> float:
    mean, count = view.means[arm], float(view.counts[arm])
    return kl_upper_bound(mean, count, level) if upper else kl_lower_bound(mean, count, level)


@inlined
def arm_with_largest_kl_bound(view: View, level: float, upper: bool) -> int:
    """The arm with the largest upper, or lower, KL bound.

    A bound is dear to find, but cheap to compare with a given number. So this starts from the
    most observed arm, and finds only the bounds that may reach the best so far.
    """
    refresh_entropies(view)
    means, counts = view.means, view.counts
    solved = int(np.argmax(counts))
    best = bound = _kl_bound(view, solved, level, upper)
    logs, slack = logs_of(_inside(best)), 1e-6 * (1 + level) + 1e-14 * counts[solved]
    chosen, n_tied = solved, 0
    for arm in range(len(means)):
        if upper:
            if means[arm] < _inside(best) and divergence(view, arm, logs) > level + slack:
                continue
        elif means[arm] < best or (
            best > _EDGE and means[arm] < 1 - _EDGE and divergence(view, arm, logs) < level - slack
        ):
            continue
        if means[arm] != means[solved] or counts[arm] != counts[solved]:
            solved, bound = arm, _kl_bound(view, arm, level, upper)
        if bound > best:
            best, logs, n_tied = bound, logs_of(_inside(bound)), 0
        if bound == best:
            n_tied += 1
            if takes_tie(view, n_tied):
                chosen = arm
    return chosen
