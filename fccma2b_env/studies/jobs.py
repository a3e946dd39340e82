"""A job is one policy, with its parameters, at one point of a study."""

import functools
import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from fccma2b_env.evaluation.batch import RunSpec
from fccma2b_env.evaluation.guards import are_built_in
from fccma2b_env.evaluation.shared_memory import refuse_shared_memory
from fccma2b_env.evaluation.tune import combinations
from fccma2b_env.metrics.checkpoints import Checkpoints
from fccma2b_env.metrics.stopping import affordable_runs
from fccma2b_env.policy.compiled import is_compiled
from fccma2b_env.policy.declarations import Policy, why_unsuited, without_sharing
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem.payoff_setting import is_ours
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import run_seeds, tuning_seed
from fccma2b_env.studies.axes import PolicySpecs, shown_values, targets
from fccma2b_env.studies.keys import code_digest, run_key
from fccma2b_env.studies.policy_specs import PolicySpec
from fccma2b_env.studies.study import mistakes_at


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
        return are_built_in(self.run_spec.parts)

    @property
    def is_played(self) -> bool:
        return not (self.unsuited or self.is_shipped)


class Candidate(NamedTuple):
    """One combination of a tuned policy's parameters."""

    parameters: dict[str, Any]  # as tables show them
    trial: Job  # on the tuning seeds
    scored: Job


class _Purpose(NamedTuple):
    """What differs between tuning and scoring."""

    seed: int
    checkpoints: Checkpoints
    looks: tuple[int, ...]
    most_decisions: int | None = None

    def looks_on(self, problem: Problem) -> tuple[int, ...]:
        if self.most_decisions is None:
            return self.looks
        most = max(self.looks[0], affordable_runs(problem, self.most_decisions))
        return tuple(dict.fromkeys(min(look, most) for look in self.looks))


@functools.lru_cache(maxsize=4)
def _seeds(seed: int, runs: int) -> list[int]:
    return run_seeds(seed, runs).tolist()


class _Variant(NamedTuple):
    """A study's policy, with the parameters that a point or a candidate changes.

    `name` tells these changes from the study's others.
    """

    label: str
    spec: PolicySpec
    changes: dict[str, Any]
    name: str


class _Made(NamedTuple):
    """What a variant makes, at any point."""

    policy: Policy | list[Policy]
    digest: str | None  # of its code and parameters, if they can be read
    recipes: list[dict[str, Any]]


class _JobMaker:
    """Makes jobs, reading each policy's source once for each choice of its parameters."""

    def __init__(self, tuning: _Purpose, scoring: Mapping[str, _Purpose]) -> None:
        self._tuning = tuning
        self._scoring = scoring  # by label
        self._made: dict[tuple[str, str], _Made] = {}  # by a variant's label and name
        self._tried_alone: set[tuple[str, str, int]] = set()  # the same, with a point
        self._occasion = uuid.uuid4().hex

    def job(self, variant: _Variant, point: int, problem: Problem) -> Job:
        """A parameter that the variant changes is not tuned."""
        scoring = self._scoring[variant.label]
        tunable = variant.spec.grid.items()
        grid = {name: list(values) for name, values in tunable if name not in variant.changes}
        if not grid:
            return self._job(variant, point, problem, scoring)
        candidates = []
        texts = combinations({name: shown_values(name, values) for name, values in grid.items()})
        for values, text in zip(combinations(grid), texts, strict=True):
            tried = variant._replace(
                changes=variant.changes | values, name=f"{variant.name} {text}"
            )
            trial = self._job(tried, point, problem, self._tuning)
            scored = self._job(tried, point, problem, scoring)
            candidates.append(Candidate(text, trial, scored))
        suited = [
            candidate
            for candidate in candidates
            if not (candidate.trial.unsuited or candidate.scored.unsuited)
        ]
        first = (suited or candidates)[0]
        unsuited = first.scored.unsuited or first.trial.unsuited
        return replace(first.scored, candidates=suited, unsuited=unsuited)

    def _make(self, variant: _Variant) -> _Made:
        for name in variant.changes:
            if f"{name}=" in variant.label:
                raise ValueError(
                    f"Its label names {name}, which would be changed. Drop one of the two."
                )
        parameters = variant.spec.parameters | variant.changes
        policy = variant.spec.ready(parameters)
        members = policy if variant.spec.is_team else [policy]
        digest = code_digest(members)
        if digest and not are_built_in(members):  # two of a user's can differ in any way
            digest += f" {variant.label} {variant.name}"
        return _Made(policy, digest, variant.spec.recipes(parameters))

    def _job(self, variant: _Variant, point: int, problem: Problem, purpose: _Purpose) -> Job:
        identity = variant.label, variant.name
        if identity not in self._made:
            self._made[identity] = self._make(variant)
        made = self._made[identity]
        parameters = variant.spec.parameters | variant.changes
        if is_compiled(made.policy):
            parameters = asdict(without_sharing(made.policy))
        team = as_team(made.policy, problem.n_agents)
        occasion = f"{self._occasion} {point}"
        run_spec = RunSpec(team, problem, [], purpose.checkpoints, occasion)
        digests = [made.digest]
        if problem.payoff is not None and not is_ours(problem.payoff):
            # The problem's digest cannot see into a payoff's functions and objects.
            digests.append(code_digest([problem.payoff]))
        is_reusable = all(digests)
        code = repr(digests) if is_reusable else f"{occasion} {identity}"
        looks = purpose.looks_on(problem)
        unsuited = why_unsuited(team, problem, _seeds(purpose.seed, looks[-1]))
        if not unsuited and (*identity, point) not in self._tried_alone:
            self._tried_alone.add((*identity, point))
            refuse_shared_memory(team, problem)
        return Job(
            label=variant.label,
            point=point,
            run_spec=run_spec,
            parameters=parameters,
            recipes=made.recipes,
            key=run_key(run_spec, code, purpose.seed),
            is_reusable=is_reusable,
            looks=looks,
            unsuited=unsuited,
        )


def jobs_at(
    points: list[Point],
    cases: Mapping[Any, Any],
    policy_specs: PolicySpecs,
    looks: Mapping[str, tuple[int, ...]],
    challengers: set[str],
    terms: Mapping[str, Any],
    tuning_runs: int,
) -> list[Job]:
    """Every policy at every point."""
    seed = terms["seed"]
    jobs = []
    maker = _JobMaker(
        _Purpose(tuning_seed(seed), (), (tuning_runs,)),
        {
            label: _Purpose(seed, terms["checkpoints"], counts, terms.get("most_decisions"))
            for label, counts in looks.items()
        },
    )
    keys = {key for point in points for key in point.parameters}
    parameter_of = {key: dict(targets(key, policy_specs)) for key in keys}  # then by label
    for index, point in enumerate(points):
        case = point.values.get("case")
        for label, spec in policy_specs.items():
            its_keys = [key for key in point.parameters if label in parameter_of[key]]
            changes = {parameter_of[key][label]: point.parameters[key] for key in its_keys}
            shown = [point.values[key] for key in its_keys if key in point.values]
            if not cases.get(case, {}).keys().isdisjoint(its_keys):
                shown.append(case)
            with mistakes_at(f"Policy {label}"):
                job = maker.job(_Variant(label, spec, changes, repr(shown)), index, point.problem)
            jobs.append(replace(job, is_challenger=label in challengers))
    return jobs
