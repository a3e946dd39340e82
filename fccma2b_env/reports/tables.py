"""A study's statistics, as rows of named values."""

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from fccma2b_env.benchmark.statistics import interval, paired_differences
from fccma2b_env.reports.comparison import CellResult, Comparison

if TYPE_CHECKING:
    import pandas as pd

Rows = list[dict[str, Any]]


def as_frame(rows: Rows) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows)


def _with_limits(name: str, values: Any) -> dict[str, float]:
    return {f"{name}_{part}": float(value) for part, value in interval(values)._asdict().items()}


def _of(cell: CellResult, array: str) -> Any:
    """NaN for each run if it was not recorded."""
    values = getattr(cell.result, array, None)
    return np.full(cell.runs, math.nan) if values is None else values


def uses(results: Comparison, setting: str) -> bool:
    problems = [point["problem"] for point in results.study["points"]]
    return any(own.get(setting) or any(own.get("vary", {}).get(setting, ())) for own in problems)


def summary_rows(results: Comparison, with_worst: bool = True) -> Rows:
    has_costs, has_liars = uses(results, "message_cost"), uses(results, "malicious")
    rows, remarks = [], _remarks(results)
    for cell in results._cells:
        row = {
            "policy": cell.policy,
            "runs": cell.runs,
            **_with_limits("regret", _of(cell, "regret")),
        }
        if with_worst:
            row["regret_worst"] = float(max(_of(cell, "regret"), default=math.nan))
        row["messages_mean"] = float(interval(_of(cell, "messages")).mean)
        if has_costs:
            row["cost_mean"] = float(interval(_of(cell, "cost")).mean)
        if has_liars:
            row |= _with_limits("honest_regret", _of(cell, "honest_regret"))
        rows.append(row | cell.values | {name: own(cell) for name, own in remarks.items()})
    return rows


def _remarks(results: Comparison) -> dict[str, Callable[[CellResult], str]]:
    """The columns on what policies declare, of those that any policy here does."""
    columns: dict[str, Callable[[CellResult], str]] = {
        "protocol": lambda cell: ", ".join(cell.stored["protocols"]),
        "knows": lambda cell: ", ".join(cell.stored["knows"]),
        "unsuited": lambda cell: cell.unsuited or "",
    }
    flags = {"protocol": "declares_sharing", "knows": "knows", "unsuited": "unsuited"}
    return {
        name: column
        for name, column in columns.items()
        if any(cell.stored.get(flags[name]) for cell in results._cells)
    }


def run_rows(results: Comparison) -> Rows:
    arrays = ["seeds", "regret", "honest_regret", "random_regret", "messages", "cost"]
    arrays += ["numbers", "hops"]
    return [
        {"policy": cell.policy, **cell.values, **dict(zip(("seed", *arrays[1:]), run, strict=True))}
        for cell in results._cells
        for run in zip(*(_of(cell, array) for array in arrays), strict=True)
    ]


def difference_rows(results: Comparison) -> Rows:
    rows = []
    for cells in results._by_point():
        for one, other in itertools.combinations(cells, 2):
            if one.result and other.result:
                differences = paired_differences(one.result, other.result)
                names = {"policy": one.policy, "minus": other.policy, "runs": len(differences)}
                rows.append(names | _with_limits("difference", differences) | one.values)
    return rows


def agent_rows(results: Comparison) -> Rows:
    return [
        {"policy": cell.policy, "agent": agent, "runs": cell.runs, **_with_limits("regret", regret)}
        | cell.values
        for cell in results._cells
        if cell.result
        for agent, regret in zip(
            results.study["points"][cell.point]["agent_labels"],
            cell.result.agent_regret.T,
            strict=True,
        )
    ]


def ranking_rows(results: Comparison) -> Rows:
    """Policies by their geometric mean regret over the points. Oracles are never ranked, and nor
    is a policy that lacks runs, since those may be its worst."""
    by_policy: dict[str, list[CellResult]] = {}
    for cell in results._cells:
        by_policy.setdefault(cell.policy, []).append(cell)
    means = {
        policy: np.array([_of(cell, "regret").mean() for cell in cells])
        for policy, cells in by_policy.items()
        if all(
            cell.runs == results.study["runs"] and not cell.stored["is_oracle"] for cell in cells
        )
    }
    if not means:
        return []
    regrets = np.array(list(means.values()))
    regrets = regrets[:, regrets.any(axis=0)]  # where nobody loses anything, nobody is better
    scores, times_best = _geometric_means(regrets), (regrets == regrets.min(axis=0)).sum(axis=1)
    return [
        {
            "rank": 1 + int((scores < scores[row]).sum()),
            "policy": list(means)[row],
            "geometric_mean_regret": float(scores[row]),
            "times_best": int(times_best[row]),
        }
        for row in scores.argsort(kind="stable")
    ]


def _geometric_means(regrets: Any) -> Any:
    """Of each row. A regret of 0 would hide all of a policy's others, so it counts as 1, or as half
    the smallest other regret at that point if that is less."""
    if regrets.size == 0:
        return np.zeros(len(regrets))
    floors = np.minimum(1, np.where(regrets > 0, regrets, np.inf).min(axis=0) / 2)
    return np.exp(np.log(np.where(regrets > 0, regrets, floors)).mean(axis=1))
