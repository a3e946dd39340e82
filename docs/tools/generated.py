"""A generator of varied problems, and the study that scores our own policies on them.

They were designed on problems with an index below 2060. The scored ones were fixed before any of
them was played.
"""

import math
from typing import Any

import numpy as np

from fccma2b_env import Problem, Study

FIRST_SCORED = 42_000
N_SCORED = 60
TUNING_RUNS = 300
FAMILIES = ("spread", "rare", "high", "close", "one good")
RECOMMENDED = "near-far"
OURS = (RECOMMENDED, "local-first", "local-news")
HOEFFDING_GRID = [0.0002, 0.002, 0.01, 0.05, 0.15, 0.4, 1.2, 4]
KL_GRID = [0.001, 0.008, 0.04, 0.15, 0.45, 1.3]
ALPHAS = dict.fromkeys(["aae-lcb", "aae-aae", "co-ucb"], HOEFFDING_GRID)
ALPHAS |= dict.fromkeys(["kl-ucb", "aae-kl"], KL_GRID)


def generated(index: int) -> Problem:
    rng = np.random.default_rng([2021, index])

    def by_ratio(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    n_arms = by_ratio(5, 60)
    n_agents = by_ratio(3, 20)
    horizon = by_ratio(500, 20_000)
    family = FAMILIES[index % len(FAMILIES)]
    base = rng.uniform(0.2, 0.7)
    means = {
        "spread": rng.random(n_arms),
        "rare": rng.uniform(0, rng.uniform(0.03, 0.15), n_arms),
        "high": rng.uniform(rng.uniform(0.7, 0.9), 0.99, n_arms),
        "close": base + rng.uniform(0, 0.1, n_arms),
        "one good": base + rng.uniform(0.05, 0.25) * (rng.permutation(n_arms) == 0),
    }[family]
    periods = rng.choice([[1, 1, 1], [1, 2, 5], [1, 10, 50]][rng.integers(3)], n_agents)
    periods[0] = 1
    return Problem(
        means=means,
        periods=periods,
        horizon=horizon,
        arms_per_agent=by_ratio(math.ceil(n_arms / n_agents), n_arms),
        delay=by_ratio(1, horizon / 20) * (rng.random() < 1 / 2),
        loss=rng.uniform(0.05, 0.5) * (rng.random() < 1 / 3),
        noise=rng.uniform(0.1, 0.6) * (rng.random() < 1 / 3),
        notes=[family],
    )


def traits(problem: Problem) -> dict[str, bool]:
    return (
        {"All": True}
        | {f"{family.capitalize()} means": (family,) == problem.notes for family in FAMILIES}
        | {name.capitalize(): bool(getattr(problem, name)) for name in ("delay", "loss", "noise")}
        | {"Periods up to 50": bool(problem.rates.min() < 0.2)}
    )


def study() -> Study:
    cases = {str(index): generated(index) for index in range(FIRST_SCORED, FIRST_SCORED + N_SCORED)}
    policies: dict[str, Any] = {name: {} for name in (*OURS, "thompson", "imed")}
    for name, alphas in ALPHAS.items():
        policies[f"{name}-tuned"] = {"use": name, "tune": {"alpha": alphas}}
    return Study(
        title="Generated problems", cases=cases, policies=policies, tuning_runs=TUNING_RUNS
    )
