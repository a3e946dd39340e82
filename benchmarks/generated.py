"""A generator of varied problems, and how our own policies do on them.

Run: python benchmarks/generated.py    It resumes from results/generated.

`local-news` was designed on problems below 2,000. It is scored on problems from 2,000 on.
"""

import math
from typing import Any

import numpy as np

from fccma2b_env import Problem, Study, run_study
from fccma2b_env.reports.formats import as_markdown, number

FIRST_SCORED, N_SCORED, RUNS = 2000, 60, 100
OURS = ("local-news", "local-first")
RIVALS: dict[str, Any] = {"thompson": {}, "imed": {}} | {
    name: {"alpha": 0.15} for name in ("aae-lcb", "aae-aae", "co-ucb")
}
FAMILIES = ("spread", "rare", "high", "close", "one good")


def generated(index: int) -> Problem:
    rng = np.random.default_rng([2021, index])

    def by_ratio(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    n_arms, n_agents, horizon = by_ratio(5, 60), by_ratio(3, 20), by_ratio(500, 20_000)
    family, base = FAMILIES[index % len(FAMILIES)], rng.uniform(0.2, 0.7)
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


def main() -> None:
    cases = {str(index): generated(index) for index in range(FIRST_SCORED, FIRST_SCORED + N_SCORED)}
    policies = {name: {} for name in OURS} | RIVALS
    summary = run_study(
        Study(cases=cases, policies=policies, runs=RUNS), "results/generated"
    ).summary()
    regret, messages = (
        summary.pivot(index="case", columns="policy", values=values).loc[[*cases]]
        for values in ("regret_mean", "messages_mean")
    )
    ratios = regret[[*OURS]].div(regret[[*RIVALS]].min(axis=1), axis=0)
    rows = []
    for trait in traits(Problem()):
        own = ratios[[traits(problem)[trait] for problem in cases.values()]]
        row = {"Problems": f"{trait} ({len(own)})"}
        for name in OURS:
            row[name] = f"{np.exp(np.log(own[name]).mean()):.2f}"
            row[f"{name}: worst, losses"] = f"{own[name].max():.2f}, {(own[name] > 1).sum()}"
        rows.append(row)
    print(as_markdown(rows))
    share = np.exp(np.log(messages["local-news"] / messages["local-first"]).mean())
    print(f"local-news sends {number(100 * share)}% of the messages of local-first.")
    for case in ratios["local-news"].nlargest(3).index:
        print(f"\n{ratios['local-news'][case]:.2f} on problem {case}:\n{cases[case].describe()}")


if __name__ == "__main__":
    main()
