"""A study's statistics, as rows of named values."""

import itertools
import math
from typing import Any

import numpy as np

from fccma2b_env.benchmark.statistics import interval, paired_differences
from fccma2b_env.benchmark.studies.results import CellResult, StudyResults

Rows = list[dict[str, Any]]


def _with_limits(name: str, values: Any) -> dict[str, float]:
    return {f"{name}_{part}": float(value) for part, value in interval(values)._asdict().items()}


def _of(cell: CellResult, array: str) -> Any:
    return [] if cell.result is None else getattr(cell.result, array)


def uses(results: StudyResults, setting: str) -> bool:
    return any(point["problem"].get(setting) for point in results.study["points"])


def summary_rows(results: StudyResults, with_worst: bool = True) -> Rows:
    has_costs, has_liars = uses(results, "message_cost"), uses(results, "malicious")
    rows = []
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
        rows.append(row | cell.values)
    return rows


def run_rows(results: StudyResults) -> Rows:
    arrays = ("seeds", "regret", "honest_regret", "random_regret", "messages", "cost")
    return [
        {"policy": cell.policy, **cell.values, **dict(zip(("seed", *arrays[1:]), run, strict=True))}
        for cell in results._cells
        for run in zip(*(_of(cell, array) for array in arrays), strict=True)
    ]


def difference_rows(results: StudyResults) -> Rows:
    rows = []
    for cells in results._by_point():
        for one, other in itertools.combinations(cells, 2):
            if one.result and other.result:
                differences = paired_differences(one.result, other.result)
                names = {"policy": one.policy, "minus": other.policy, "runs": len(differences)}
                rows.append(names | _with_limits("difference", differences) | one.values)
    return rows


def agent_rows(results: StudyResults) -> Rows:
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


def ranking_rows(results: StudyResults) -> Rows:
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
    with np.errstate(divide="ignore"):
        scores = {policy: float(np.exp(np.log(values).mean())) for policy, values in means.items()}
    return [
        {
            "rank": rank,
            "policy": policy,
            "geometric_mean_regret": scores[policy],
            "times_best": int((means[policy] == np.min(list(means.values()), axis=0)).sum()),
        }
        for rank, policy in enumerate(sorted(scores, key=scores.__getitem__), start=1)
    ]
