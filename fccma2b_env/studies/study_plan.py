"""A study resolved into jobs, each one policy on one problem, with every mistake found first."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from fccma2b_env.evaluation.evaluate import refuse_meaningless_answers
from fccma2b_env.metrics.checkpoints import checked_checkpoints
from fccma2b_env.metrics.definitions import (
    ANSWER_METRICS,
    Metric,
    agreed_directions,
    default_metric,
    ranked_metric,
)
from fccma2b_env.metrics.stopping import (
    DEFAULT_MOST_DECISIONS,
    DEFAULT_MOST_RUNS,
    DEFAULT_PRECISION,
    MOST_RUNS,
    TUNING_RUNS,
    checked_precision,
    looks_for_a_verdict,
    looks_for_precision,
)
from fccma2b_env.policy.declarations import name_of
from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_RUNS, MAX_SWEEP_POINTS, size_text
from fccma2b_env.problem.problem import Problem
from fccma2b_env.reports.comparison import point_name
from fccma2b_env.studies.archive import Archive
from fccma2b_env.studies.axes import (
    PolicySpecs,
    flattened,
    free_axes,
    is_setting,
    setting_of,
    shown_values,
    targets,
    unplayed,
)
from fccma2b_env.studies.jobs import Job, Point, jobs_at
from fccma2b_env.studies.policy_specs import new_policy_spec
from fccma2b_env.studies.problems import PROBLEM_KEYS, SOURCES, ProblemBuilder, overlaid
from fccma2b_env.studies.study import BUILT_IN, BUILT_IN_FOLDER, Study, mistakes_at

_TOP_KEYS = {key.name for key in fields(Study)} - {"problem", "folder", "file"}


def section_of(place: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{place} must be a table of keys and values; got {checks.shown(value)}.")
    return {str(key): item for key, item in value.items()}


def _problem_table(place: str, problem: object) -> dict[str, Any]:
    return (
        {"scenario": problem} if isinstance(problem, str | Problem) else section_of(place, problem)
    )


def problem_section(place: str, problem: object) -> dict[str, Any]:
    section = _problem_table(place, problem)
    if unknown := section.keys() - PROBLEM_KEYS:
        key = unknown.pop()
        hint = " Put it above the first table." if key in _TOP_KEYS else ""
        raise ValueError(f"{place}: {checks.unknown('setting', key, PROBLEM_KEYS)}{hint}")
    return section


def policy_section(policies: Any) -> dict[str, Any]:
    if not checks.is_listing(policies):
        return section_of("[policies]", policies)
    section = {
        policy if isinstance(policy, str) else name_of(policy): policy for policy in policies
    }
    if len(section) < len(policies):
        raise ValueError("Two policies in the list share a name. Give a mapping of labels instead.")
    return section


def policy_specs_of(study: Study) -> PolicySpecs:
    policy_specs = {}
    for label, given in policy_section(study.policies).items():
        with mistakes_at(f"Policy {label}"):
            policy_specs[label] = new_policy_spec(label, given, [Path(), Path(study.folder)])
    if not policy_specs:
        raise ValueError("[policies] is empty.")
    return policy_specs


def cases_of(study: Study, policy_specs: PolicySpecs) -> dict[str, dict[str, Any]]:
    cases = {}
    for name, case in section_of("[cases]", study.cases).items():
        cases[name] = flattened(_problem_table(f"[cases.{name}]", case), policy_specs)
        with mistakes_at(f"[cases.{name}]"):
            for key in cases[name]:
                targets(key, policy_specs)
    return cases


_BYTES_PER_STORED_RUN = 6_000


@dataclass(frozen=True)
class StudyPlan:
    """A study, ready to play.

    Attributes:
        terms: All of the study's own keys that decide a job's runs, but for the limits on them.
        archive: The file of its baselines' runs, with its content.
        policies: By label, as a study file would give them.
        looks: By label, the numbers of runs at which a policy may stop.
        file: The study file, if it is the user's.
        resume: Whether the stored runs of the user's own code are reused.
        archive_copy: The archive's name in the result folder, once runs are taken from it.
    """

    title: str
    ranked: bool | list[str]
    max_wrong: float
    runs: int
    tuning_runs: int
    precision: float | None
    seed: int
    points: list[Point]
    jobs: list[Job]
    warnings: list[str]
    terms: dict[str, Any]
    archive: tuple[Path, Archive] | None
    policies: dict[str, Any]
    looks: dict[str, tuple[int, ...]]
    file: Path | None
    keep_source: bool = False
    resume: bool = False
    archive_copy: str | None = None

    @property
    def judge(self) -> Metric:
        """The metric by which it ranks and tunes."""
        return self.ranked_metrics()[0]

    def ranked_metrics(self) -> list[Metric]:
        if isinstance(self.ranked, bool) or not self.ranked:
            return [default_metric(any(point.problem.messages_cost for point in self.points))]
        directions = agreed_directions(job.run_spec.directions for job in self.jobs)
        return [ranked_metric(name, directions, self.max_wrong) for name in self.ranked]


def _refuse_if_too_large(n_points: int, runs_per_point: int) -> None:
    total = n_points * runs_per_point
    if n_points > MAX_SWEEP_POINTS or total > MAX_RUNS:
        raise ValueError(
            f"The study has {n_points:,} points and {total:,} runs, about "
            f"{size_text(total * _BYTES_PER_STORED_RUN)} of results. The limits are "
            f"{MAX_SWEEP_POINTS:,} points and {MAX_RUNS:,} runs: split it."
        )


def _ranked(given: Any) -> bool | list[str]:
    if not checks.is_listing(given):
        return checks.flag("ranked", given)
    return [str(name) for name in given]


def _most_runs(study: Study) -> int:
    if study.runs is not None:
        return checks.whole("runs", study.runs, 1)
    return DEFAULT_MOST_RUNS if study.precision is None else MOST_RUNS


def _archive(study: Study, ranked: bool | list[str]) -> tuple[Path, Archive] | None:
    if study.archive is None:
        return None
    if not isinstance(ranked, bool) and (lacking := ANSWER_METRICS.keys() & ranked):
        raise ValueError(
            f"An archive holds no answers, so its study cannot rank by {min(lacking)}."
        )
    for folder in (Path(study.folder), BUILT_IN_FOLDER):
        if (path := folder / str(study.archive)).is_file():
            return path, Archive.read(path)
    raise ValueError(f"There is no archive {study.archive} in {study.folder} or in the package.")


def _looks(
    study: Study,
    runs: int,
    precision: float | None,
    policy_specs: PolicySpecs,
    shipped: set[str],
    challengers: set[str],
) -> dict[str, tuple[int, ...]]:
    """Return the numbers of runs at which each policy may stop, by label."""
    most = dict.fromkeys(policy_specs, runs)
    fewest = checks.whole("min_runs", study.min_runs, 2)
    for label, cap in section_of("[run_caps]", study.run_caps).items():
        if label in policy_specs:
            most[label] = min(runs, checks.whole(f"[run_caps]: {label}", cap, 1))
        elif label not in shipped:  # a user may keep only some of those
            raise ValueError(f"[run_caps]: {checks.unknown('policy', label, policy_specs)}")
    looks = {
        label: (cap,) if precision is None else looks_for_precision(fewest, cap)
        for label, cap in most.items()
    }
    limit = checks.whole("challenger_runs", study.challenger_runs, 1)
    return looks | {label: looks_for_a_verdict(min(limit, most[label])) for label in challengers}


class _Pick(NamedTuple):
    """One value of a swept key, and how tables show it."""

    value: Any
    text: Any


def _points(
    study: Study,
    cases: Mapping[str, Any],
    axes: Mapping[str, list[Any]],
    overrides: Mapping[str, Any],
    policy_specs: PolicySpecs,
) -> Iterator[Point]:
    base = problem_section("[problem]", study.problem)
    builder = ProblemBuilder(Path(study.folder))
    with mistakes_at("[sweep]"):
        choices = [[*map(_Pick, values, shown_values(key, values))] for key, values in axes.items()]
    for case in cases or [""]:
        for combination in itertools.product(*choices):
            picks = dict(zip(axes, combination, strict=True))
            swept = {key: pick.value for key, pick in picks.items()}
            shown = {setting_of(key): pick.text for key, pick in picks.items()}
            values = {"case": case, **shown} if cases else shown
            section = base
            parameters: dict[str, Any] = {}
            for changes in (cases.get(case, {}), swept, overrides):
                settings = {setting_of(key): changes[key] for key in changes if is_setting(key)}
                section = overlaid(section, settings)
                for key in itertools.filterfalse(is_setting, changes):
                    parameters.pop(key, None)  # so that the later one also comes later
                    parameters[key] = changes[key]
            with mistakes_at(point_name(values)):
                problem = builder.build(section)
            yield Point(values, problem, parameters)


def make_plan(study: Study, overrides: Mapping[str, Any] | None = None) -> StudyPlan:
    """Resolve a study. `overrides` fixes settings or parameters everywhere, even swept ones."""
    overrides = dict(overrides or {})
    runs = _most_runs(study)
    precision = checked_precision(study.precision)
    is_capped = study.runs is None and precision is None
    if is_capped:
        precision = DEFAULT_PRECISION
    seed = checks.whole("seed", study.seed, 0)
    tuning_runs = TUNING_RUNS if study.tuning_runs is None else study.tuning_runs
    tuning_runs = checks.whole("tuning_runs", tuning_runs, 1)
    ranked = _ranked(study.ranked)
    policy_specs = policy_specs_of(study)
    cases = cases_of(study, policy_specs)
    sweep = section_of("[sweep]", study.sweep)
    for key in overrides:
        targets(key, policy_specs)
    with mistakes_at("[sweep]"):
        axes = free_axes(sweep, overrides, policy_specs)
    n_tried = sum(
        math.prod(map(len, spec.grid.values())) for spec in policy_specs.values() if spec.grid
    )
    n_points = max(1, len(cases)) * math.prod(map(len, axes.values()))
    if cases and "case" in axes:
        raise ValueError("[sweep]: case names the cases. To sweep a parameter, write LABEL.case.")
    archive = _archive(study, ranked)
    shipped = set() if archive is None else set(archive[1].labels)
    challengers = set() if archive is None else policy_specs.keys() - shipped
    looks = _looks(study, runs, precision, policy_specs, shipped, challengers)
    n_scored = sum(counts[0 if is_capped else -1] for counts in looks.values())
    _refuse_if_too_large(n_points, n_scored + n_tried * tuning_runs)

    points = [*_points(study, cases, axes, overrides, policy_specs)]
    longest = max(point.problem.horizon for point in points)
    checkpoints = checked_checkpoints(study.checkpoints, longest)
    terms: dict[str, Any] = {"seed": seed, "checkpoints": checkpoints, "tuning_runs": tuning_runs}
    terms |= {"precision": precision, "min_runs": study.min_runs}
    if is_capped:
        terms["most_decisions"] = DEFAULT_MOST_DECISIONS
    if archive is not None:  # there `runs` limits all that is played
        tuning_runs = min(tuning_runs, runs)
    jobs = jobs_at(points, cases, policy_specs, looks, challengers, terms, tuning_runs)
    fixed = [
        f"{key} = {checks.shown(value)}" for key, value in overrides.items() if key not in SOURCES
    ]
    title = f"{study.title} ({', '.join(fixed)})" if fixed else str(study.title)
    plan = StudyPlan(
        title=title,
        ranked=ranked,
        max_wrong=checks.real("max_wrong", study.max_wrong, 0, 1),
        runs=runs,
        tuning_runs=tuning_runs,
        precision=precision,
        seed=seed,
        points=points,
        jobs=jobs,
        warnings=[*unplayed(axes, cases, policy_specs)],
        terms=terms,
        archive=archive,
        policies={label: spec.table() for label, spec in policy_specs.items()},
        looks=looks,
        file=None if study.file in BUILT_IN.values() else study.file,
        keep_source=checks.flag("keep_source", study.keep_source),
    )
    ranked_names = [metric.name for metric in plan.ranked_metrics()]
    for point in points:
        with mistakes_at(point_name(point.values)):
            refuse_meaningless_answers(ranked_names, point.problem)
    return plan
