"""Finding the arm with the largest KL bound, without finding most of the bounds."""

import math
from typing import Any

from fccma2b_env.engine.view import View
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import as_index
from fccma2b_env.jit.intrinsics import count_up_to
from fccma2b_env.policy.primitives.choices import best_arm, shortlist, takes_tie
from fccma2b_env.policy.primitives.hoeffding import (
    arm_with_largest_lower_bound,
    arm_with_largest_upper_bound,
)
from fccma2b_env.policy.primitives.kl import (
    divergence,
    divergence_bound,
    evidence_against,
    fresh_statistics,
    logs_of,
)
from fccma2b_env.problem.limits import MAX_ARMS

_EDGE = 1e-6  # nearer to 0 or 1, the divergence is too steep to compare bounds by


@inlined
def arm_with_largest_own_bound(view: View, counts: Any, sums: Any, levels: Any) -> int:
    """KL-UCB among the allowed arms, on statistics that the rule keeps itself, with a level each.

    It starts from the last arm, and finds only the bounds that may reach the best so far.
    """
    arms = view.allowed_arms
    bounds = view._margins[: view.n_arms]
    best = -math.inf
    if not len(counts) == len(sums) == len(levels) == view.n_arms:
        raise IndexError(
            "arm_with_largest_own_bound needs a count, a sum and a level for each arm."
        )
    first = max(0, count_up_to(arms, view.last_arm) - 1)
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
    return divergence_bound(view, view.means[arm], view.counts[arm], level, upper)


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
    signed_level = level if upper else -level
    n_draws = view._n_draws
    if signed_level != view._kl_level:  # agents that know the same find the same arm, but for ties
        view._kl_arm = _search_kl_bounds(view, float(level), bool(upper))
        view._kl_level = signed_level if view._n_draws == n_draws and level > 0 else math.nan
    return view._kl_arm


@inlined
def _most_observed(view: View) -> int:
    """The first such allowed arm. Its count and its number share a word, so a maximum finds it."""
    counts = view.counts
    local = view.local
    takes_all = len(view.allowed_arms) == view.n_arms
    largest = 0
    for arm in range(view.n_arms):
        largest = max(largest, ((counts[arm] << 20) + MAX_ARMS - arm) * (takes_all | local[arm]))
    return as_index(MAX_ARMS - largest % 2**20)


@inlined
def _may_reach(mean: float, evidence: float, best: float, limit: float, upper: bool) -> bool:
    """False only if an arm's bound is below `best`, against which it has this evidence."""
    if upper:
        return (mean >= _inside(best)) | (evidence <= limit)
    return (mean >= best) & ((best <= _EDGE) | (mean >= 1 - _EDGE) | (evidence >= limit))


@inlined
def _search_kl_bounds(view: View, level: float, upper: bool) -> int:
    statistics = fresh_statistics(view)
    solved = _most_observed(view)
    counts, means, _ = statistics
    local = view.local
    margins = view._margins
    best = bound = _kl_bound(view, solved, level, upper)
    logs = logs_of(_inside(best))
    slack = 1e-6 * (1 + level) + 1e-14 * counts[solved]
    limit = level + (slack if upper else -slack)
    takes_all = len(view.allowed_arms) == view.n_arms
    for arm in range(view.n_arms):
        is_open = _may_reach(
            means[arm], evidence_against(statistics, arm, logs), best, limit, upper
        )
        margins[arm] = 1.0 if is_open & (takes_all | local[arm]) else -1.0
    chosen = solved
    n_tied = 0
    for listed in shortlist(view):
        arm = as_index(listed)
        if not _may_reach(means[arm], evidence_against(statistics, arm, logs), best, limit, upper):
            continue
        if means[arm] != means[solved] or counts[arm] != counts[solved]:
            solved = arm
            bound = _kl_bound(view, arm, level, upper)
        if bound > best:
            best = bound
            logs = logs_of(_inside(bound))
            n_tied = 0
        if bound == best:
            n_tied += 1
            if takes_tie(view, n_tied):
                chosen = arm
    return int(chosen)
