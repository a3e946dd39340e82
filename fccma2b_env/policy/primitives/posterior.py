"""Thompson draws from Beta(1 + n·m, 1 + n − n·m), without drawing those that cannot win.

Only a draw above the best so far matters. The density is log-concave, so past that point it lies
under its tangent exponential, whose mass is at most 4·exp(−n·KL). Proposing from the exponential
with that mass, and then thinning, gives the upper tail its exact law.
"""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine import streams
from fccma2b_env.engine.view import View
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Ints, as_index
from fccma2b_env.jit.intrinsics import larger, smaller
from fccma2b_env.policy.primitives.choices import NO_ARM, checked_arm, shortlist
from fccma2b_env.policy.primitives.draws import (
    random_beta,
    random_normal,
    random_uniform,
    reserve_draws,
)
from fccma2b_env.policy.primitives.kl import evidence_against, fresh_statistics, logs_of

_FAR = 2.0  # from this n·KL on, the exponential's mass is below 1
MOST_MASS = 4 * np.exp(-np.arange(40.0))


@inlined
def _draw(view: View, arm: int) -> float:
    count = view.counts[arm]
    mean = view.means[arm]
    return random_beta(view, 1 + count * mean, 1 + count * (1 - mean))


@inlined
def _rate(count: float, mean: float, point: float) -> float:
    return count * (point - mean) / (point * (1 - point))


@inlined
def tangent(count: float, mean: float, point: float) -> tuple[float, float]:
    """The rate and mass of the exponential that touches the density at a point past its mode."""
    wins = count * mean
    losses = count * (1 - mean)
    log_scale = math.lgamma(count + 2) - math.lgamma(wins + 1) - math.lgamma(losses + 1)
    rate = _rate(count, mean, point)
    return rate, math.exp(log_scale + wins * math.log(point) + losses * math.log1p(-point)) / rate


@inlined
def _draw_above(view: View, arm: int, best: float, luck: float, most_mass: float) -> float:
    """An arm's draw if it exceeds `best`, else 0. `luck` is a uniform draw."""
    count = float(view.counts[arm])
    mean = view.means[arm]
    peak = (count + 1) / max(1.0, math.sqrt(6 * count * mean * (1 - mean)))  # by Stirling's formula
    if 4 * luck * _rate(count, mean, best) > 1.01 * peak * most_mass:
        reserve_draws(view, 1)
        return 0.0
    rate, mass = tangent(count, mean, best)
    excess = -math.log(1 - random_uniform(view)) / rate
    if not luck < mass or best + excess >= 1:
        return 0.0
    log_ratio = mean * math.log1p(excess / best) + (1 - mean) * math.log1p(-excess / (1 - best))
    return (
        best + excess if random_uniform(view) < math.exp(count * log_ratio + rate * excess) else 0.0
    )


@kernel
def _largest_gaussian_draw(view: View, arms: Any) -> tuple[int, float]:
    """The prior is normal, with the mean and the variance of Beta(1, 1)."""
    winner = NO_ARM
    best = -math.inf
    prior_count = 12 * view.reward_scale**2
    for position in range(len(arms)):
        arm = checked_arm(view, arms[position])
        weight = view.counts[arm] + prior_count
        centre = (view.counts[arm] * view.means[arm] + prior_count / 2) / weight
        draw = centre + view.reward_scale / math.sqrt(weight) * random_normal(view)
        if draw > best:
            winner = int(arm)
            best = draw
    return winner, best


@inlined
def largest_posterior_draw(view: View, arms: Any) -> tuple[int, float]:
    """Draw once from the posterior of each of `arms`, and return the winner with its draw.

    Without arms it returns (NO_ARM, −∞).
    """
    if len(arms) == 0:
        return NO_ARM, -math.inf
    if view.is_gaussian:
        return _largest_gaussian_draw(view, arms)
    statistics = fresh_statistics(view)
    first = _likely_winner(view, arms)
    winner = first
    best = _draw(view, first)
    logs = logs_of(best)
    means = view.means
    key, number = reserve_draws(view, len(arms))
    positions = (
        _hopeful_arms(view, key, number, best) if arms is view.all_arms else np.arange(len(arms))
    )
    for position in positions:
        arm = as_index(arms[position])
        evidence = evidence_against(statistics, arm, logs) if means[arm] < best else 0.0
        if evidence >= _FAR:
            luck = streams.uniform(key, number + position)
            most_mass = MOST_MASS[as_index(min(evidence, len(MOST_MASS) - 1))]
            if luck >= most_mass or arm == first:
                continue
            draw = _draw_above(view, arm, best, luck, most_mass)
        elif arm != first:
            draw = _draw(view, arm)
        else:
            continue
        if draw > best:
            winner = arm
            best = draw
            logs = logs_of(draw)
    return int(winner), best


@inlined
def _likely_winner(view: View, arms: Any) -> int:
    """It draws first, so that few others need a draw. It is the first with the largest m − 1/√n."""
    means = view.means
    inverse_roots = view.inverse_roots
    margins = view._margins
    safest = -math.inf
    if arms is view.all_arms:
        for arm in range(view.n_arms):
            safest = larger(safest, means[arm] - inverse_roots[arm])
        for arm in range(view.n_arms):
            margins[arm] = 1.0 if means[arm] - inverse_roots[arm] == safest else -1.0
        return as_index(shortlist(view)[0])
    first = checked_arm(view, arms[0])
    for position in range(len(arms)):
        listed = checked_arm(view, arms[position])
        if means[listed] - inverse_roots[listed] > safest:
            first = listed
            safest = means[listed] - inverse_roots[listed]
    return first


@inlined
def _hopeful_arms(view: View, key: Any, number: int, best: float) -> Ints:
    """All arms whose luck is below their most mass, and a few more: (1 + x/64)⁶⁴ is below eˣ."""
    statistics = fresh_statistics(view)
    means = view.means
    margins = view._margins
    logs = logs_of(best)
    for arm in range(view.n_arms):
        evidence = evidence_against(statistics, arm, logs) * (means[arm] < best)
        growth = 1 + smaller(evidence, len(MOST_MASS) - 1.0) / 64
        for _ in range(6):
            growth *= growth
        margins[arm] = 4.01 * math.e - streams.uniform(key, number + arm) * growth
    return shortlist(view)
