"""The quantities and bounds of the paper's appendix, as functions of an `Instance`.

They are stated for periodic agents that share at once, honestly and without loss. `horizon`
defaults to the problem's. Where several arms are best, i* is the one that is observed fastest.
A quantity that a variant of the model leaves without meaning is refused, as is any other model.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.special import rel_entr

from fccma2b_env.problem import checks
from fccma2b_env.problem.assumptions import OF_THE_MODEL, OF_THE_PAPER, Assumption
from fccma2b_env.problem.instance import Instance

__all__ = [
    "aae_aae_mistakes",
    "aae_aae_regret",
    "aae_lcb_upper_bound",
    "arm_rates",
    "coverage_bound",
    "gaps",
    "lower_bound_term",
    "rate_ratio",
    "total_rate",
]


_FIXED_GAPS = Assumption.EXTERNAL_PULLS | Assumption.STATIONARY


def _require(instance: Instance, needs: Assumption) -> None:
    if names := instance.problem.settings_against(needs | OF_THE_MODEL):
        name = names[0]
        value = getattr(instance.problem, names[0])
        given = name if isinstance(value, Mapping) else f"{name}={checks.shown(value)}"
        raise ValueError(f"This part of the appendix's theory does not hold with {given}.")


def total_rate(instance: Instance) -> float:
    """Θ: the decisions of all agents per slot."""
    _require(instance, Assumption.ALWAYS_PRESENT)
    return float(instance.rates.sum())


def arm_rates(instance: Instance) -> NDArray[np.float64]:
    """Θ_i: the decisions per slot of the agents that hold arm i."""
    _require(instance, Assumption.ALWAYS_PRESENT)
    return instance.rates @ instance.local


def gaps(instance: Instance) -> NDArray[np.float64]:
    """Δ_i = μ* − μ(i)."""
    _require(instance, _FIXED_GAPS)
    return instance.gaps


def _best_arm_rate(instance: Instance) -> np.float64:
    return arm_rates(instance)[gaps(instance) == 0].max()


def _horizon(instance: Instance, horizon: int | None) -> int:
    return instance.problem.horizon if horizon is None else checks.whole("horizon", horizon, 1)


def rate_ratio(instance: Instance) -> float:
    """Theorem 1's Θ/Θ_i*."""
    return float(total_rate(instance) / _best_arm_rate(instance))


def lower_bound_term(instance: Instance, horizon: int | None = None) -> float:
    """Theorem 1's ln(TΘ)·Σ Δ_i/KL(μ(i), μ*). An asymptotic shape, not a bound at a finite T."""
    worse = instance.means[gaps(instance) > 0]
    best = instance.means.max()
    divergences = rel_entr(worse, best) + rel_entr(1 - worse, 1 - best)
    if sd := instance.problem.gaussian_sd:
        divergences = (best - worse) ** 2 / (2 * sd**2)
    decisions = max(1.0, _horizon(instance, horizon) * total_rate(instance))
    return math.log(decisions) * float(((best - worse) / divergences).sum())


def _power_sum(count: int, power: float) -> float:
    """1^power + ... + count^power; past 100,000 terms by the midpoint rule."""
    head = min(count, 100_000)
    total = float((np.arange(1.0, head + 1) ** power).sum())
    if count == head:
        return total
    if power == -1:
        return total + math.log((count + 0.5) / (head + 0.5))
    return total + ((count + 0.5) ** (power + 1) - (head + 0.5) ** (power + 1)) / (power + 1)


def _misleading_decisions(
    instance: Instance, horizon: int, alpha: float, delta: float | None
) -> float:
    """Eq. 18's bound on the decisions at which some interval misses its mean."""
    held = instance.local @ arm_rates(instance)
    total = 0.0
    for rate in set(instance.rates.tolist()) - {0.0}:
        decisions = math.floor(horizon * rate + 1e-9)
        if delta is None:
            over_slots = rate ** (alpha - 1) * _power_sum(decisions, 1 - alpha)
        else:
            over_slots = delta**alpha / rate * decisions * (decisions + 1) / 2
        total += 2 * held[instance.rates == rate].sum() * over_slots
    return total


def aae_lcb_upper_bound(
    instance: Instance, horizon: int | None = None, alpha: float = 3.0, delta: float | None = None
) -> float:
    """Theorem 3's upper bound on AAE-LCB's expected regret; infinite if a pair has no route.

    The printed theorem has a factor 1 + Θ_i/Θ_i* outside its sum over arms. We read Θ_i there as
    the largest of all arms', so the value is at least that of any one arm, and of the reading that
    moves the factor inside the last sum. Delays include the largest jitter.
    """
    _require(instance, OF_THE_PAPER)
    horizon = _horizon(instance, horizon)
    rates = arm_rates(instance)
    n_arms = len(instance.means)
    best_rate = _best_arm_rate(instance)
    worse = instance.gaps > 0
    jitter = instance.problem.jitter if len(instance.rates) > 1 else 0
    delays = instance.max_delay_to + jitter
    if np.isinf(delays).any() or best_rate == 0:
        return math.inf
    level = alpha * math.log(horizon if delta is None else 1 / delta)
    gap = instance.gaps[worse]
    rate = rates[worse]
    outstanding = np.minimum((delays * instance.rates)[:, None], 8 * level / gap**2)
    in_flight = (outstanding * instance.local[:, worse]).sum(axis=0)  # F_i
    per_arm = np.maximum(
        4 * level / gap * (2 + n_arms * rate / best_rate) + in_flight * gap,
        12 * rate * n_arms * level / (gap * best_rate) + n_arms * delays.max() * rate * gap,
    )
    misled = (1 + rates.max() / best_rate) * _misleading_decisions(instance, horizon, alpha, delta)
    return float(per_arm.sum() + misled + delays.max() * total_rate(instance))


def _slowest_poor_arm(instance: Instance) -> int:
    return int(np.lexsort((instance.gaps, arm_rates(instance), instance.gaps == 0))[0])


def aae_aae_mistakes(instance: Instance, horizon: int | None = None, alpha: float = 3.0) -> float:
    """The leading term of D.4's bound on AAE-AAE's mistakes: Θ/Θ_min · α·ln T/(8Δ²).

    Θ_min and Δ are those of the suboptimal arm that is observed slowest. This is an asymptotic
    shape: D.4's finite factor 1 − 2K/T^(α/4 − 1) is left out, and is negative at α = 3.
    """
    _require(instance, OF_THE_PAPER)
    arm = _slowest_poor_arm(instance)
    if instance.gaps[arm] == 0:
        return 0.0
    observations = alpha * math.log(_horizon(instance, horizon)) / (8 * instance.gaps[arm] ** 2)
    return float(total_rate(instance) / arm_rates(instance)[arm] * observations)


def aae_aae_regret(instance: Instance, horizon: int | None = None, alpha: float = 3.0) -> float:
    """`aae_aae_mistakes`, each costing the gap of that arm."""
    return aae_aae_mistakes(instance, horizon, alpha) * float(
        instance.gaps[_slowest_poor_arm(instance)]
    )


def coverage_bound(
    instance: Instance, agent: int, slot: int, alpha: float = 3.0, delta: float | None = None
) -> float:
    """Lemma 1: at least this often, all of an agent's local intervals hold in a slot.

    It is 1 − 2·Σ t·Θ_i·δ_t^α over the agent's local arms, and says nothing when below 0.
    """
    _require(instance, Assumption.STATIONARY)
    held = arm_rates(instance)[instance.local[agent]].sum()
    return float(1 - 2 * slot * held * (1 / slot if delta is None else delta) ** alpha)
