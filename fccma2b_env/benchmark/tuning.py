"""Choosing a policy's parameters on some seeds, and scoring the choice on others."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fccma2b_env.benchmark.evaluate import evaluate
from fccma2b_env.benchmark.results import Result
from fccma2b_env.policy.declarations import why_unsuited
from fccma2b_env.policy.registry import as_policy
from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_SWEEP_POINTS
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import tuning_seed
from fccma2b_env.reports import formats, tables

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """What `tune` found.

    Attributes:
        best: The parameters with the lowest mean regret, plus any message cost, on the tuning
            seeds.
        result: Their `Result` on seeds that the choice never saw.
        tried: A row for each combination, with its regret on the tuning seeds.
    """

    best: dict[str, Any]
    result: Result
    tried: "pd.DataFrame"

    def __repr__(self) -> str:
        return f"Tuning(best={self.best}, result={self.result})"

    def _repr_html_(self) -> str:
        rows = formats.readable(self.tried.to_dict("records"), exact=self.best)
        return formats.as_html(rows) + self.result._repr_html_()


def combinations(grid: Any) -> list[dict[str, Any]]:
    if not isinstance(grid, Mapping):
        raise ValueError(
            f"A grid is a table such as {{'alpha': [0.1, 1]}}; got {checks.shown(grid)}."
        )
    lists = [checks.listing(name, values, "values to try") for name, values in grid.items()]
    if not 0 < (count := math.prod(map(len, lists))) <= MAX_SWEEP_POINTS:
        raise ValueError(f"A grid needs 1 to {MAX_SWEEP_POINTS:,} combinations; got {count:,}.")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*lists)]


def tune(
    policy: Any,
    problem: Problem | str | None,
    grid: Mapping[str, Sequence[Any]],
    *,
    runs: int = 20,
    seed: int = 0,
    workers: int = 1,
    **settings: Any,
) -> Tuning:
    """Try every combination of some parameters, and score the best on fresh seeds.

    The score is on the seeds that `evaluate` plays with this `seed` and `runs`, so it pairs with
    other policies' results. The choice is made on as many others. The first of equals wins.

    Args:
        policy: A policy or a registered name.
        problem: A `Problem` or a scenario's name. Its settings can also be given as keywords.
        grid: The values to try, by parameter.

    Example:
        >>> problem = Problem(n_arms=5, horizon=500)
        >>> tune("aae-lcb", problem, {"alpha": [0.3, 30]}, runs=5).best
        {'alpha': 0.3}
    """
    problem, candidates = as_problem(problem, **settings), combinations(grid)
    ready = [(parameters, as_policy(policy, parameters)) for parameters in candidates]
    ready = [pair for pair in ready if not why_unsuited(pair[1:], problem)] or ready
    trials = [
        evaluate(each, problem, runs=runs, seed=tuning_seed(seed), workers=workers, checkpoints=())
        for _, each in ready
    ]
    rows = tables.tried_rows([parameters for parameters, _ in ready], trials)
    best, winner = next(pair for pair, row in zip(ready, rows, strict=True) if row["chosen"])
    result = evaluate(winner, problem, runs=runs, seed=seed, workers=workers)
    return Tuning(best, result, tables.as_frame(rows))
