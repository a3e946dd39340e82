"""Confidence bounds from the Bernoulli divergence KL(m, q) = m·ln(m/q) + (1−m)·ln((1−m)/(1−q)).

They hold for any rewards in [0, 1] (Garivier and Cappé, COLT 2011). For Gaussian rewards, the
functions that take a view use KL(m, q) = (m − q)²/(2·sd²) instead.
"""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine.lookups import log
from fccma2b_env.engine.view import View
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import Floats, as_index
from fccma2b_env.policy.choices import best_arm, checked_arm, takes_tie
from fccma2b_env.policy.hoeffding import arm_with_largest_lower_bound, arm_with_largest_upper_bound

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
def evidence_against(view: View, arm: int, logs: tuple[float, float]) -> float:
    """n·KL(m, q) of one arm, given the logs of q, once the entropies are fresh."""
    return view.counts[arm] * (_cross_entropy(view.means[arm], logs) - view._memo[_ENTROPY, arm])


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
    out = view._divergences
    if view.is_gaussian:
        for arm in range(len(out)):
            out[arm] = view.counts[arm] * divergence(view, view.means[arm], reference)
        return out
    refresh_entropies(view)
    logs = logs_of(reference)
    for arm in range(len(out)):
        out[arm] = evidence_against(view, arm, logs)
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
def divergence_bound(view: View, mean: float, count: float, level: float, upper: bool) -> float:
    """The largest, or the smallest, q with count·KL(mean, q) ≤ level, in the problem's form."""
    count = float(count)
    if view.is_gaussian and count > 0:
        width = view.reward_scale * math.sqrt(2 * max(0.0, level) / count)
        return mean + width if upper else mean - width
    return kl_upper_bound(mean, count, level) if upper else kl_lower_bound(mean, count, level)


@inlined
def arm_with_largest_own_bound(view: View, counts: Any, sums: Any, levels: Any) -> int:
    """KL-UCB among the allowed arms, on statistics that the rule keeps itself, with a level each.

    It starts from the last arm, and finds only the bounds that may reach the best so far.
    """
    arms, bounds, best = view.allowed_arms, view._divergences, -math.inf
    if not len(counts) == len(sums) == len(levels) == view.n_arms:
        raise IndexError(
            "arm_with_largest_own_bound needs a count, a sum and a level for each arm."
        )
    first = max(0, int(np.searchsorted(arms, view.last_arm, side="right")) - 1)
    for position in range(len(arms)):
        arm = arms[(first + position) % len(arms)]
        mean = sums[arm] / counts[arm] if counts[arm] > 0 else 0.0
        mean = mean if view.is_gaussian else min(max(mean, 0.0), 1.0)
        # Pinsker's inequality: the Bernoulli bound is below the Gaussian one of sd 1/2.
        reach = mean + view.reward_scale * math.sqrt(2 * max(0.0, levels[arm]) / counts[arm])
        is_short = mean < best < 1 and counts[arm] > 0 and not reach < best
        is_short = is_short and counts[arm] * divergence(view, mean, best) > levels[arm] + _EDGE
        bounds[arm] = -math.inf
        if not (reach < best or is_short):
            bounds[arm] = divergence_bound(view, mean, counts[arm], levels[arm], True)
            best = max(best, bounds[arm])
    return best_arm(view, arms, bounds)


@inlined
def _inside(bound: float) -> float:
    return min(bound, 1 - _EDGE)


@inlined
def _kl_bound(view: View, arm: int, level: float, upper: bool) -> float:
    mean, count = view.means[arm], float(view.counts[arm])
    return kl_upper_bound(mean, count, level) if upper else kl_lower_bound(mean, count, level)


@inlined
def arm_with_largest_kl_bound(view: View, level: float, upper: bool) -> int:
    """The allowed arm with the largest upper, or lower, KL bound.

    A bound is dear to find, but cheap to compare with a given number. So this starts from the
    most observed arm, and finds only the bounds that may reach the best so far.
    """
    if view.is_gaussian:
        radius = view.reward_scale * math.sqrt(2 * max(0.0, level))
        if upper:
            return arm_with_largest_upper_bound(view, radius)
        return arm_with_largest_lower_bound(view, radius)
    refresh_entropies(view)
    means, counts, arms = view.means, view.counts, view.allowed_arms
    solved = as_index(arms[0])
    for position in range(len(arms)):
        if counts[as_index(arms[position])] > counts[solved]:
            solved = as_index(arms[position])
    best = bound = _kl_bound(view, solved, level, upper)
    logs, slack = logs_of(_inside(best)), 1e-6 * (1 + level) + 1e-14 * counts[solved]
    chosen, n_tied = solved, 0
    for position in range(len(arms)):
        arm = as_index(arms[position])
        if upper:
            if means[arm] < _inside(best) and evidence_against(view, arm, logs) > level + slack:
                continue
        elif means[arm] < best or (
            best > _EDGE
            and means[arm] < 1 - _EDGE
            and evidence_against(view, arm, logs) < level - slack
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
    return int(chosen)
