"""What reports are made from: each policy's runs at each point of a study."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fccma2b_env.metrics.definitions import (
    MAX_WRONG,
    Metric,
    agreed_directions,
    default_metric,
    metric_named,
    metrics_of,
    ranked_metric,
)
from fccma2b_env.metrics.runs import Runs, in_order_of, joined
from fccma2b_env.reports.doubts import doubt_about


def point_name(values: Mapping[str, Any]) -> str:
    return ", ".join(
        str(value) if axis == "case" else f"{axis} = {value}" for axis, value in values.items()
    )


def job_name(policy: str, values: Mapping[str, Any]) -> str:
    return f"{policy} ({point_name(values)})" if values else policy


@dataclass(frozen=True, eq=False)
class JobResult:
    """One policy at one point. `result` is None until a run has finished."""

    policy: str
    point: int
    values: dict[str, Any]
    result: Runs | None
    stored: dict[str, Any]  # its entry in the manifest
    planned_runs: int

    @property
    def played(self) -> Runs:
        """The result of a job that has one."""
        assert self.result is not None
        return self.result

    @property
    def name(self) -> str:
        return job_name(self.policy, self.values)

    @property
    def runs(self) -> int:
        return 0 if self.result is None else len(self.result.seeds)

    @property
    def unsuited(self) -> str | None:
        """Why the policy is not played here, if it is not."""
        return self.stored["unsuited"]

    @property
    def is_users(self) -> bool:
        return self.stored["is_challenger"] or not self.stored["is_built_in"]

    @property
    def doubt(self) -> str:
        """What tuning doubted of its choice, if anything."""
        return doubt_about(self.stored["trials"])


class Comparison:
    """A study as its manifest describes it, with the runs that each of its jobs has."""

    def __init__(self, study: dict[str, Any], parts: Mapping[str, Sequence[Runs]]) -> None:
        self.study = study
        self._jobs = []
        for job in study["cells"]:
            saved = None if job["unsuited"] else parts.get(job["key"])
            planned = job["runs"]
            point = study["points"][job["point"]]
            result = in_order_of(joined(saved), study["seeds"][:planned]) if saved else None
            result = result if result is not None and len(result.seeds) else None
            if result is not None:
                result._with_directions(job["metrics"])._with_locked_share(point["locked_share"])
            values = point["values"]
            self._jobs.append(JobResult(job["policy"], job["point"], values, result, job, planned))

    @staticmethod
    def of_one(label: str, runs: Runs) -> "Comparison":
        """The runs of `evaluate`, as a study of one policy at one point."""
        shown = {
            "message_cost": runs.cost.any(),
            "malicious": (runs.honest_regret != runs.regret).any(),
        }
        job = {"policy": label, "point": 0, "key": label, "runs": len(runs.seeds)}
        job |= {"unsuited": None, "trials": [], "metrics": runs._directions}
        job |= {"is_oracle": False, "is_challenger": False, "is_built_in": True}
        study = {
            "ranked": False,
            "max_wrong": MAX_WRONG,
            "runs": len(runs.seeds),
            "seeds": runs.seeds,
            "points": [{"values": {}, "problem": shown, "locked_share": None}],
            "cells": [job],
        }
        return Comparison(study, {label: [runs]})

    @property
    def _metrics(self) -> dict[str, Metric]:
        return metrics_of(job.result for job in self._jobs)

    def _metric(self, name: object) -> Metric:
        """None is the default."""
        if name is None:
            return default_metric(self._uses("message_cost"))
        return metric_named(name, (job.result for job in self._jobs), self.study["max_wrong"])

    @property
    def _ranked_metrics(self) -> list[Metric]:
        """The first one decides the order."""
        ranked = self.study["ranked"]
        if isinstance(ranked, bool) or not ranked:
            return [self._metric(None)]
        directions = agreed_directions(job["metrics"] for job in self.study["cells"])
        return [ranked_metric(name, directions, self.study["max_wrong"]) for name in ranked]

    @property
    def _has_answers(self) -> bool:
        return any(job.result and job.result._has_answers for job in self._jobs)

    def _uses(self, setting: str) -> bool:
        problems = [point["problem"] for point in self.study["points"]]
        return any(
            own.get(setting) or any(own.get("vary", {}).get(setting, ())) for own in problems
        )

    def _clients(self, point: int) -> dict[int, str]:
        """The labels of the agents that are no servers."""
        own = self.study["points"][point]
        servers = own["problem"].get("servers", ())
        return {
            agent: name for agent, name in enumerate(own["agent_labels"]) if agent not in servers
        }

    @property
    def policies(self) -> list[str]:
        return list(dict.fromkeys(job.policy for job in self._jobs))

    @property
    def _users_policies(self) -> list[str]:
        """Those that the user set against baselines: their own, and an archive's challengers."""
        labels = [*dict.fromkeys(job.policy for job in self._jobs if job.is_users)]
        return labels if len(labels) < len(self.policies) else []

    @property
    def points(self) -> list[dict[str, Any]]:
        """Each point's case and swept values."""
        return [point["values"] for point in self.study["points"]]

    @property
    def is_complete(self) -> bool:
        return all(job.runs == job.planned_runs for job in self._planned_jobs())

    def _only(self, policies: Sequence[str]) -> "Comparison":
        return self._with_jobs([job for job in self._jobs if job.policy in policies])

    def _with_jobs(self, jobs: list[JobResult]) -> "Comparison":
        part = copy.copy(self)
        part._jobs = jobs
        return part

    def _planned_jobs(self) -> list[JobResult]:
        return [job for job in self._jobs if not job.unsuited]

    def _by_point(self) -> list[list[JobResult]]:
        groups: list[list[JobResult]] = [[] for _ in self.study["points"]]
        for job in self._jobs:
            groups[job.point].append(job)
        return groups
