"""Policies in order. Oracles are never ranked, and nor is a policy that lacks runs, since those may
be its worst."""

from typing import Any

import numpy as np

from fccma2b_env.metrics.definitions import METRICS
from fccma2b_env.reports.comparison import CellResult, Comparison
from fccma2b_env.reports.formats import Rows


def ranked_by(results: Comparison) -> list[str]:
    ranked = results.study["ranked"]
    return ["regret"] * ranked if isinstance(ranked, bool) else ranked


def _is_rankable(results: Comparison, cell: CellResult) -> bool:
    return cell.runs == results.study["runs"] and not cell.stored["is_oracle"]


def ranking_rows(results: Comparison) -> Rows:
    """Those that apply at every point, by their geometric mean of the first ranked metric."""
    by_policy: dict[str, list[CellResult]] = {}
    for cell in results._cells:
        by_policy.setdefault(cell.policy, []).append(cell)
    metric = METRICS[next(iter(ranked_by(results)), "regret")]
    means = {
        policy: [metric.of(cell.result).mean() for cell in cells]
        for policy, cells in by_policy.items()
        if all(_is_rankable(results, cell) for cell in cells)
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
            f"geometric_mean_{metric.name}": float(scores[row]),
            "times_best": int(times_best[row]),
        }
        for row in scores.argsort(kind="stable")
    ]


def rank_rows(results: Comparison) -> Rows:
    """At each point, those that apply there, with their rank by each of several ranked metrics."""
    names, rows = ranked_by(results), []
    for cells in results._by_point() if len(names) > 1 else ():
        cells = [cell for cell in cells if _is_rankable(results, cell)]
        means = np.array(
            [[METRICS[name].of(cell.result).mean() for name in names] for cell in cells]
        )
        for own, cell in sorted(zip(means.tolist(), cells, strict=True), key=lambda pair: pair[0]):
            row: dict[str, Any] = {"policy": cell.policy}
            for name, mean, n_better in zip(names, own, (means < own).sum(axis=0), strict=True):
                row |= {f"{name}_mean": mean, f"rank_by_{name}": 1 + int(n_better)}
            rows.append(row | cell.values)
    return rows


def _geometric_means(regrets: Any) -> Any:
    """Of each row. A regret of 0 would hide all of a policy's others, so it counts as 1, or as half
    the smallest other regret at that point if that is less."""
    if regrets.size == 0:
        return np.zeros(len(regrets))
    floors = np.minimum(1, np.where(regrets > 0, regrets, np.inf).min(axis=0) / 2)
    return np.exp(np.log(np.where(regrets > 0, regrets, floors)).mean(axis=1))
