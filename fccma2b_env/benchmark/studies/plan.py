"""A study resolved into cells, each one policy on one problem, with every mistake found first."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import math
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fccma2b_env.benchmark.runs import rules_digest
from fccma2b_env.benchmark.studies.results import point_name
from fccma2b_env.benchmark.studies.sources import (
    PROBLEM_KEYS,
    RIVALS,
    SOURCES,
    ProblemBuilder,
    overlaid,
)
from fccma2b_env.benchmark.studies.study import Study
from fccma2b_env.benchmark.studies.user_code import importing_afresh, load_object
from fccma2b_env.policy.compiled import is_compiled
from fccma2b_env.policy.contract import name_of
from fccma2b_env.policy.fingerprint import fingerprint
from fccma2b_env.policy.registry import as_policy, as_team, load_registered, parameter_names
from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_RUNS, MAX_SWEEP_POINTS, size_text
from fccma2b_env.problem.problem import Problem

_BYTES_PER_STORED_RUN = 1_800


@dataclass(frozen=True)
class Entry:
    """A policy as the study lists it: one for all agents, or one for each."""

    members: list[Any]
    is_team: bool
    parameters: dict[str, Any]

    def takes(self) -> list[str]:
        names = (parameter_names(member) for member in self.members)
        return list(
            dict.fromkeys(
                name for own in names for name in (self.parameters if own is None else own)
            )
        )

    def ready(self, parameters: dict[str, Any]) -> Any:
        """The policy with these parameters. In a team, each goes to the members that have it."""
        if not self.is_team:
            return as_policy(self.members[0], parameters)
        for name in parameters:
            checks.choice("parameter", name, self.takes())
        team = []
        for member in self.members:
            own = parameter_names(member) if parameters else None
            team.append(
                as_policy(member, {n: v for n, v in parameters.items() if own is None or n in own})
            )
        return team


@dataclass(frozen=True)
class Point:
    values: dict[str, Any]  # by axis, as tables show them
    problem: Problem


@dataclass(frozen=True)
class Cell:
    label: str
    point: int
    policies: list[Any]  # one per agent
    parameters: dict[str, Any]
    key: str  # changes with anything that could change a run
    is_reusable: bool


@dataclass(frozen=True)
class Plan:
    title: str
    ranked: bool
    runs: int
    seed: int
    points: list[Point]
    cells: list[Cell]


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    """Say where in the study a mistake stands."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if not place:
            raise
        raise ValueError(f"{place}: {error}") from error


def _table(place: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{place} must be a table of keys and values; got {checks.shown(value)}.")
    return {str(key): item for key, item in value.items()}


def problem_table(place: str, problem: Any) -> dict[str, Any]:
    table = {"scenario": problem} if isinstance(problem, str | Problem) else _table(place, problem)
    for key in table.keys() - PROBLEM_KEYS:
        hint = " Put it above the first table." * (key in ("runs", "seed", "title", "ranked"))
        raise ValueError(f"{place}: {checks.unknown('setting', key, PROBLEM_KEYS)}{hint}")
    return table


def policy_table(policies: Any) -> dict[str, Any]:
    if not checks.is_listing(policies):
        return _table("[policies]", policies)
    table = {policy if isinstance(policy, str) else name_of(policy): policy for policy in policies}
    if len(table) < len(policies):
        raise ValueError("Two policies in the list share a name. Give a mapping of labels instead.")
    return table


def _entry(label: str, given: Any, folder: Path) -> Entry:
    parameters = dict(given) if isinstance(given, Mapping) else {"use": given}
    use = parameters.pop("use", label)
    is_team = isinstance(use, list | tuple)

    def found(member: Any) -> Any:
        if not isinstance(member, str):
            return member
        return load_object(member, [Path(), folder]) if ":" in member else load_registered(member)

    entry = Entry([found(member) for member in (use if is_team else [use])], is_team, parameters)
    entry.ready(parameters)
    return entry


def _targets(key: str, entries: Mapping[str, Entry]) -> list[tuple[str, str]]:
    """The (label, parameter) pairs that a key stands for, if it is no problem setting."""
    pairs = [(label, name) for label, entry in entries.items() for name in entry.takes()]
    named = [pair for pair in pairs if key in (pair[1], ".".join(pair))]
    if not named:
        valid = [*PROBLEM_KEYS, *dict.fromkeys(name for _, name in pairs), *map(".".join, pairs)]
        raise ValueError(checks.unknown("setting or parameter", key, valid))
    return named


def _axes(sweep: Any, entries: Mapping[str, Entry]) -> dict[str, list[Any]]:
    axes: dict[str, Any] = {}
    for key, values in _table("[sweep]", sweep).items():
        # TOML reads the key aae-lcb.alpha as a table inside a table.
        nested = key in entries and isinstance(values, Mapping)
        axes |= (
            {f"{key}.{name}": inner for name, inner in values.items()} if nested else {key: values}
        )
    for key in axes:
        with _at("[sweep]"):
            if key not in PROBLEM_KEYS:
                _targets(key, entries)
            axes[key] = checks.listing(key, axes[key], "values")
            if not axes[key]:
                raise ValueError(f"{key} has no values.")
    return axes


def _reach(key: str, entries: Mapping[str, Entry]) -> set[Any]:
    """All that setting a key would replace."""
    if key not in PROBLEM_KEYS:
        return set(_targets(key, entries))
    return set(next((rivals for rivals in RIVALS if key in rivals), [key]))


def _free_axes(
    sweep: Any, overrides: Mapping[str, Any], entries: Mapping[str, Entry]
) -> dict[str, list[Any]]:
    """The axes that no override fixes. No table may show a value that was not played."""
    fixed = {target for key in overrides for target in _reach(key, entries)}
    swept: set[Any] = set()
    axes = {}
    for key, values in _axes(sweep, entries).items():
        reach = _reach(key, entries)
        if not reach <= fixed:
            if reach & (fixed | swept):
                raise ValueError(f"[sweep]: {key} is also set by another swept key, or by --set.")
            axes[key] = values
            swept |= reach
    return axes


def _shown(key: str, values: list[Any]) -> list[Any]:
    """Swept values as tables show them: numbers and names as they are, the rest as text."""
    shown = []
    for position, value in enumerate(values):
        plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        try:
            shown.append(plain if isinstance(plain, str | int | float) else json.dumps(plain))
        except TypeError:
            shown.append(f"#{position + 1}")
    if len(set(shown)) < len(shown):
        raise ValueError(f"[sweep]: {key} has the same value twice.")
    return shown


def _refuse_if_too_large(n_points: int, n_policies: int, runs: int) -> None:
    total = n_points * n_policies * runs
    if n_points > MAX_SWEEP_POINTS or total > MAX_RUNS:
        raise ValueError(
            f"The study has {n_points:,} points and {total:,} runs, about "
            f"{size_text(total * _BYTES_PER_STORED_RUN)} of results. The limits are "
            f"{MAX_SWEEP_POINTS:,} points and {MAX_RUNS:,} runs: split it."
        )


class _CellMaker:
    """Makes cells, reading each policy's source once for each choice of its parameters."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._ready: dict[Any, tuple[Any, str | None, str]] = {}

    def cell(
        self, label: str, entry: Entry, changes: dict[str, Any], index: int, problem: Problem
    ) -> Cell:
        parameters, choice = entry.parameters | changes, (label, *map(id, changes.values()))
        if choice not in self._ready:
            for name in changes:
                if f"{name}=" in label:
                    raise ValueError(
                        f"Its label names {name}, which would be changed. Drop one of the two."
                    )
            policy = entry.ready(parameters)
            self._ready[choice] = policy, fingerprint(policy, with_source=True), uuid.uuid4().hex
        policy, source, one_off = self._ready[choice]
        if is_compiled(policy):
            parameters = dataclasses.asdict(policy)
        parts = f"{rules_digest()} {problem._digest} {source or one_off} {self.seed}"
        key = hashlib.sha256(parts.encode()).hexdigest()[:24]
        return Cell(
            label, index, as_team(policy, problem.n_agents), parameters, key, source is not None
        )


@importing_afresh()
def make_plan(study: Study, overrides: Mapping[str, Any] | None = None) -> Plan:
    """Resolve a study. `overrides` fixes settings or parameters everywhere, even swept ones."""
    overrides = dict(overrides or {})
    runs, seed = checks.whole("runs", study.runs, 1), checks.whole("seed", study.seed, 0)
    if not isinstance(study.ranked, bool):
        raise ValueError(f"ranked must be true or false; got {checks.shown(study.ranked)}.")
    base = problem_table("[problem]", study.problem)
    cases = {
        name: problem_table(f"[cases.{name}]", case)
        for name, case in _table("[cases]", study.cases).items()
    }
    entries = {}
    for label, given in policy_table(study.policies).items():
        with _at(f"Policy {label}"):
            entries[label] = _entry(label, given, Path(study.folder))
    if not entries:
        raise ValueError("[policies] is empty.")
    axes = _free_axes(study.sweep, overrides, entries)
    _refuse_if_too_large(
        max(1, len(cases)) * math.prod(map(len, axes.values())), len(entries), runs
    )

    shown = {key: _shown(key, values) for key, values in axes.items()}
    targets = {
        key: _targets(key, entries) for key in [*axes, *overrides] if key not in PROBLEM_KEYS
    }
    builder, maker = ProblemBuilder(Path(study.folder)), _CellMaker(seed)
    points: list[Point] = []
    cells = []
    for case, *positions in itertools.product(
        cases or [None], *(range(len(v)) for v in axes.values())
    ):
        picks = list(zip(axes, positions, strict=True))
        swept = {key: axes[key][position] for key, position in picks}
        values = ({"case": case} if cases else {}) | {
            key: shown[key][position] for key, position in picks
        }
        table = base
        for changes in (cases.get(case, {}), swept, overrides):
            table = overlaid(
                table, {key: value for key, value in changes.items() if key in PROBLEM_KEYS}
            )
        with _at(point_name(values)):
            problem = builder.build(table)
        for label, entry in entries.items():
            changed = swept | overrides
            own = {
                name: changed[key] for key in targets for who, name in targets[key] if who == label
            }
            with _at(f"Policy {label}"):
                cells.append(maker.cell(label, entry, own, len(points), problem))
        points.append(Point(values, problem))
    fixed = [
        f"{key} = {checks.shown(value)}" for key, value in overrides.items() if key not in SOURCES
    ]
    title = str(study.title) + f" ({', '.join(fixed)})" * bool(fixed)
    return Plan(title, study.ranked, runs, seed, points, cells)
