"""A job is one policy, with its parameters, at one point of a study."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fccma2b_env.evaluation.batch import RunSpec
from fccma2b_env.evaluation.guards import are_shipped
from fccma2b_env.problem.problem import Problem


@dataclass(frozen=True)
class Point:
    """One case of a study, at one combination of its sweep."""

    values: dict[str, Any]  # by axis, as tables show them
    problem: Problem
    parameters: dict[str, Any]  # by the key that a case, the sweep or an override gives


@dataclass(frozen=True)
class Job:
    """`looks` are the numbers of runs at which it may stop. The last is the most that it plays."""

    label: str
    point: int
    run_spec: RunSpec  # without seeds
    parameters: dict[str, Any]
    recipes: list[dict[str, Any]]
    key: str
    is_reusable: bool
    looks: tuple[int, ...]
    unsuited: str | None  # why it is not played, if it is not
    is_challenger: bool = False
    is_shipped: bool = False  # its runs come from an archive
    candidates: list["Candidate"] = field(default_factory=list)  # until it is tuned
    trials: list[dict[str, Any]] = field(default_factory=list)  # afterwards

    @property
    def is_baseline(self) -> bool:
        return are_shipped(self.run_spec.parts)

    @property
    def is_played(self) -> bool:
        return not (self.unsuited or self.is_shipped)


class Candidate(NamedTuple):
    """One combination of a tuned policy's parameters."""

    parameters: dict[str, Any]  # as tables show them
    trial: Job  # on the tuning seeds
    scored: Job
