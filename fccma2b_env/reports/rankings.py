"""Policies in order, with the ranks that their runs allow.

Oracles are never ranked, and nor is a policy that lacks runs, since those may be its worst, or
one that the metric cannot judge.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fccma2b_env.metrics.definitions import Metric
from fccma2b_env.metrics.ranks import (
    Place,
    error_among,
    geometric_means,
    place_from,
    places_over_points,
)
from fccma2b_env.metrics.statistics import ERROR
from fccma2b_env.metrics.verdicts import OPPOSITE, Difference
from fccma2b_env.problem.description import counted
from fccma2b_env.reports.columns import Rows, swept, without_blank
from fccma2b_env.reports.comparison import Comparison, JobResult


def _is_rankable(job: JobResult, metric: Metric) -> bool:
    is_whole = job.runs == job.planned_runs and not job.stored["is_oracle"]
    return is_whole and not metric.why_unranked(job.played)


class Standings:
    """The policies at one point, from the best mean to the worst. They stand as their positions."""

    def __init__(self, jobs: Sequence[JobResult], metric: Metric, error: float = ERROR) -> None:
        ranked = (job for job in jobs if _is_rankable(job, metric))
        self.jobs = sorted(ranked, key=lambda job: metric.sign * metric.sample(job.result).mean)
        self.policies = [job.policy for job in self.jobs]
        self.metric, self._error = metric, error_among(len(self.jobs), error)
        self._verdicts: dict[tuple[int, int], str] = {}

    def difference(self, one: int, other: int) -> Difference:
        """With the error that the ranks allow it."""
        return Difference(self.metric, self.jobs[one].played, self.jobs[other].played, self._error)

    def _verdict(self, one: int, other: int) -> str:
        if (one, other) not in self._verdicts:
            verdict = self._verdicts[one, other] = self.difference(one, other).verdict
            self._verdicts[other, one] = OPPOSITE[verdict]
        return self._verdicts[one, other]

    def rank(self, one: int) -> int:
        """By the mean alone. Equal means share a rank."""
        means = [self.metric.of(job.result).mean() for job in self.jobs[: one + 1]]
        return 1 + means.index(means[one])

    def place(self, one: int) -> Place:
        rivals = (other for other in range(len(self.jobs)) if other != one)
        return place_from({other: self._verdict(one, other) for other in rivals})

    @property
    def places(self) -> list[Place]:
        return [*map(self.place, range(len(self.jobs)))]


class Ranking(NamedTuple):
    """The policies that apply at every point, by their geometric mean of the first metric."""

    policies: list[str]
    means: Any  # [policy, point]
    places: list[Place]


def ranking_of(results: Comparison, error: float = ERROR) -> Ranking:
    by_policy: dict[str, list[JobResult]] = {}
    for job in results._jobs:
        by_policy.setdefault(job.policy, []).append(job)
    metric = results._ranked_metrics[0]
    runs = {
        policy: [job.played for job in jobs]
        for policy, jobs in by_policy.items()
        if all(_is_rankable(job, metric) for job in jobs)
    }
    if not runs:
        return Ranking([], np.empty((0, 0)), [])
    means = np.array([[metric.of(each).mean() for each in own] for own in runs.values()])
    order = (metric.sign * geometric_means(means)).argsort(kind="stable")
    policies = [list(runs)[row] for row in order]
    places = places_over_points(metric, [runs[policy] for policy in policies], error)
    return Ranking(policies, means[order], places)


def rank_range(place: Place, prefix: str = "") -> dict[str, int]:
    return {f"{prefix}rank_low": place.best_rank, f"{prefix}rank_high": place.worst_rank}


def ranking_rows(results: Comparison) -> Rows:
    policies, means, places = ranking_of(results)
    if not policies:
        return []
    metric = results._ranked_metrics[0]
    scores = geometric_means(means)
    losses = metric.sign * means
    times_best = ((losses == losses.min(axis=0)) & means.any(axis=0)).sum(axis=1)
    doubted = Counter(job.policy for job in results._jobs if job.doubt)
    rows = [
        {
            "rank": 1 + int((metric.sign * scores < metric.sign * scores[row]).sum()),
            "policy": policy,
            f"geometric_mean_{metric.name}": float(scores[row]),
            "times_best": int(times_best[row]),
        }
        | rank_range(places[row])
        | {"doubt": f"tuning, at {counted(doubted[policy], 'point')}" if doubted[policy] else ""}
        for row, policy in enumerate(policies)
    ]
    return without_blank(rows, "doubt")


def rank_rows(results: Comparison) -> Rows:
    """At each point, those that apply there, with their rank by each ranked metric."""
    if len(results.policies) < 2:
        return []
    rows = []
    for jobs in results._by_point():
        by_metric = [Standings(jobs, metric) for metric in results._ranked_metrics]
        for job in dict.fromkeys(job for standings in by_metric for job in standings.jobs):
            row: dict[Any, Any] = {"policy": job.policy}
            ranges: dict[str, Any] = {}
            for standings in by_metric:
                name = standings.metric.name
                row[f"{name}_mean"] = float(standings.metric.sample(job.result).mean)
                row[f"rank_by_{name}"] = math.nan
                ranges |= {f"{name}_rank_low": math.nan, f"{name}_rank_high": math.nan}
                if job.policy in standings.policies:
                    position = standings.policies.index(job.policy)
                    row[f"rank_by_{name}"] = standings.rank(position)
                    ranges |= rank_range(standings.place(position), f"{name}_")
            rows.append(row | swept(job.values) | ranges | {"doubt": job.doubt})
    return without_blank(rows, "doubt")
