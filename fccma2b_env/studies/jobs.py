"""A job is one policy, with its parameters, at one point of a study."""

import functools
import itertools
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
from fccma2b_env.policy.declarations import why_unsuited, without_sharing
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


class _JobMaker:
    """Makes jobs, reading each policy's source once for each choice of its parameters."""

    def __init__(self, tuning: _Purpose, scoring: Mapping[str, _Purpose]) -> None:
        self._tuning = tuning
        self._scoring = scoring  # by label
        self._ready: dict[Any, tuple[Any, str | None, str, Any]] = {}
        self._tried_alone: set[Any] = set()
        self._occasion = uuid.uuid4().hex

    def job(
        self,
        label: str,
        policy_spec: PolicySpec,
        changes: dict[str, Any],
        shown: Any,
        point: tuple[int, Problem],
    ) -> Job:
        """`shown` tells these changes from the study's others. A changed key is not tuned."""
        grid = {
            name: list(values) for name, values in policy_spec.grid.items() if name not in changes
        }
        if not grid:
            return self._job(label, policy_spec, changes, shown, point, self._scoring[label])
        candidates = []
        texts = combinations({name: shown_values(name, values) for name, values in grid.items()})
        for own, text in zip(combinations(grid), texts, strict=True):
            both = (
                self._job(label, policy_spec, changes | own, [shown, text], point, purpose)
                for purpose in (self._tuning, self._scoring[label])
            )
            candidates.append(Candidate(text, *both))
        suited = [each for each in candidates if not (each.trial.unsuited or each.scored.unsuited)]
        first = (suited or candidates)[0]
        unsuited = first.scored.unsuited or first.trial.unsuited
        return replace(first.scored, candidates=suited, unsuited=unsuited)

    def _job(
        self,
        label: str,
        policy_spec: PolicySpec,
        changes: dict[str, Any],
        shown: Any,
        point: tuple[int, Problem],
        purpose: _Purpose,
    ) -> Job:
        parameters = policy_spec.parameters | changes
        choice = (label, repr(shown))
        if choice not in self._ready:
            for name in changes:
                if f"{name}=" in label:
                    raise ValueError(
                        f"Its label names {name}, which would be changed. Drop one of the two."
                    )
            policy = policy_spec.ready(parameters)
            members = policy if policy_spec.is_team else [policy]
            digest = code_digest(members)
            if digest and not are_built_in(members):  # two of a user's can differ in any way
                digest += f" {label} {shown}"
            self._ready[choice] = policy, digest, uuid.uuid4().hex, policy_spec.recipes(parameters)
        policy, source, one_off, recipes = self._ready[choice]
        if is_compiled(policy):
            parameters = asdict(without_sharing(policy))
        index, problem = point
        seed = purpose.seed
        looks = purpose.looks_on(problem)
        team = as_team(policy, problem.n_agents)
        run_spec = RunSpec(team, problem, [], purpose.checkpoints, f"{self._occasion} {index}")
        if problem.payoff is not None and not is_ours(problem.payoff):
            # The problem's digest cannot see into a payoff's functions and objects.
            of_payoff = code_digest([problem.payoff])
            one_off = f"{one_off} {index}"
            source = source and of_payoff and f"{source} {of_payoff}"
        key = run_key(run_spec, source or one_off, seed)
        unsuited = why_unsuited(run_spec.policies, problem, _seeds(seed, looks[-1]))
        if not unsuited and (choice, index) not in self._tried_alone:
            self._tried_alone.add((choice, index))
            refuse_shared_memory(team, problem)
        return Job(label, index, run_spec, parameters, recipes, key, bool(source), looks, unsuited)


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
            label: _Purpose(seed, terms["checkpoints"], own, terms.get("most_decisions"))
            for label, own in looks.items()
        },
    )
    keys = {key for point in points for key in point.parameters}
    names = {key: dict(targets(key, policy_specs)) for key in keys}
    for (index, point), (label, policy_spec) in itertools.product(
        enumerate(points), policy_specs.items()
    ):
        own = [key for key in point.parameters if label in names[key]]
        changes = {names[key][label]: point.parameters[key] for key in own}
        shown = [point.values[key] for key in own if key in point.values]
        if not cases.get(point.values.get("case"), {}).keys().isdisjoint(own):
            shown.append(point.values["case"])
        with mistakes_at(f"Policy {label}"):
            job = maker.job(label, policy_spec, changes, shown, (index, point.problem))
        jobs.append(replace(job, is_challenger=label in challengers))
    return jobs
