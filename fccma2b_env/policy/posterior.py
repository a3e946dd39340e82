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
from fccma2b_env.jit.fields import as_index
from fccma2b_env.policy.choices import NO_ARM, checked_arm
from fccma2b_env.policy.draws import random_beta, random_normal, random_uniform, reserve_draws
from fccma2b_env.policy.kl import evidence_against, logs_of, refresh_entropies

_FAR = 2.0  # from this n·KL on, the exponential's mass is below 1
MOST_MASS = 4 * np.exp(-np.arange(40.0))


@inlined
def _draw(view: View, arm: int) -> float:
    count, mean = view.counts[arm], view.means[arm]
    return random_beta(view, 1 + count * mean, 1 + count * (1 - mean))


@inlined
def tangent(count: float, mean: float, point: float) -> tuple[float, float]:
    """The rate and mass of the exponential that touches the density at a point past its mode."""
    wins, losses = count * mean, count * (1 - mean)
    log_scale = math.lgamma(count + 2) - math.lgamma(wins + 1) - math.lgamma(losses + 1)
    rate = count * (point - mean) / (point * (1 - point))
    return rate, math.exp(log_scale + wins * math.log(point) + losses * math.log1p(-point)) / rate


@inlined
def _draw_above(view: View, arm: int, best: float, luck: float) -> float:
    """An arm's draw if it exceeds `best`, else 0. `luck` is a uniform draw."""
    count, mean = float(view.counts[arm]), view.means[arm]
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
    winner, best, prior_count = NO_ARM, -math.inf, 12 * view.reward_scale**2
    for position in range(len(arms)):
        arm = checked_arm(view, arms[position])
        weight = view.counts[arm] + prior_count
        centre = (view.counts[arm] * view.means[arm] + prior_count / 2) / weight
        draw = centre + view.reward_scale / math.sqrt(weight) * random_normal(view)
        if draw > best:
            winner, best = int(arm), draw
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
    refresh_entropies(view)
    means, inverse_roots = view.means, view.inverse_roots
    first, safest = checked_arm(view, arms[0]), -math.inf
    for position in range(len(arms)):  # a likely winner goes first, so that few others need a draw
        arm = checked_arm(view, arms[position])
        if means[arm] - inverse_roots[arm] > safest:
            first, safest = arm, means[arm] - inverse_roots[arm]
    winner, best = first, _draw(view, first)
    logs = logs_of(best)
    key, number = reserve_draws(view, len(arms))
    for position in range(len(arms)):
        arm = as_index(arms[position])
        evidence = evidence_against(view, arm, logs) if means[arm] < best else 0.0
        if evidence >= _FAR:
            luck = streams.uniform(key, number + position)
            if luck >= MOST_MASS[as_index(min(evidence, len(MOST_MASS) - 1))] or arm == first:
                continue
            draw = _draw_above(view, arm, best, luck)
        elif arm != first:
            draw = _draw(view, arm)
        else:
            continue
        if draw > best:
            winner, best, logs = arm, draw, logs_of(draw)
    return int(winner), best
