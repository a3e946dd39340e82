"""A study resolved into cells, each one policy on one problem, with every mistake found first."""

import contextlib
import dataclasses
import itertools
import json
import math
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fccma2b_env.benchmark.replays import are_shipped
from fccma2b_env.policy.compiled import is_compiled
from fccma2b_env.policy.declarations import name_of, why_unsuited, without_sharing
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_RUNS, MAX_SWEEP_POINTS, size_text
from fccma2b_env.problem.problem import Problem
from fccma2b_env.reports.comparison import point_name
from fccma2b_env.studies.entries import Entry, new_entry
from fccma2b_env.studies.keys import policy_digest, run_key
from fccma2b_env.studies.sources import (
    PROBLEM_KEYS,
    RIVALS,
    SOURCES,
    ProblemBuilder,
    overlaid,
)
from fccma2b_env.studies.study import Study

_BYTES_PER_STORED_RUN = 1_800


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
    key: str
    is_reusable: bool
    unsuited: str | None  # why it is not played, if it is not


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


def _section(place: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{place} must be a table of keys and values; got {checks.shown(value)}.")
    return {str(key): item for key, item in value.items()}


def problem_section(place: str, problem: Any) -> dict[str, Any]:
    section = (
        {"scenario": problem} if isinstance(problem, str | Problem) else _section(place, problem)
    )
    for key in section.keys() - PROBLEM_KEYS:
        hint = " Put it above the first table." * (key in ("runs", "seed", "title", "ranked"))
        raise ValueError(f"{place}: {checks.unknown('setting', key, PROBLEM_KEYS)}{hint}")
    return section


def policy_section(policies: Any) -> dict[str, Any]:
    if not checks.is_listing(policies):
        return _section("[policies]", policies)
    section = {
        policy if isinstance(policy, str) else name_of(policy): policy for policy in policies
    }
    if len(section) < len(policies):
        raise ValueError("Two policies in the list share a name. Give a mapping of labels instead.")
    return section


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
    for key, values in _section("[sweep]", sweep).items():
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
        self,
        label: str,
        entry: Entry,
        changes: dict[str, Any],
        shown: Any,
        index: int,
        problem: Problem,
    ) -> Cell:
        """`shown` has the swept ones among the changes, as tables show them."""
        parameters, choice = entry.parameters | changes, (label, *map(id, changes.values()))
        if choice not in self._ready:
            for name in changes:
                if f"{name}=" in label:
                    raise ValueError(
                        f"Its label names {name}, which would be changed. Drop one of the two."
                    )
            policy = entry.ready(parameters)
            members = policy if entry.is_team else [policy]
            digest = policy_digest(members)
            if digest and not are_shipped(members):  # two of a user's can differ in any way
                digest += f" {label} {shown}"
            self._ready[choice] = policy, digest, uuid.uuid4().hex
        policy, source, one_off = self._ready[choice]
        if is_compiled(policy):
            parameters = dataclasses.asdict(without_sharing(policy))
        team, key = (
            as_team(policy, problem.n_agents),
            run_key(problem, source or one_off, self.seed),
        )
        return Cell(label, index, team, parameters, key, bool(source), why_unsuited(team, problem))


def make_plan(study: Study, overrides: Mapping[str, Any] | None = None) -> Plan:
    """Resolve a study. `overrides` fixes settings or parameters everywhere, even swept ones."""
    overrides = dict(overrides or {})
    runs, seed = checks.whole("runs", study.runs, 1), checks.whole("seed", study.seed, 0)
    checks.flag("ranked", study.ranked)
    base = problem_section("[problem]", study.problem)
    cases = {
        name: problem_section(f"[cases.{name}]", case)
        for name, case in _section("[cases]", study.cases).items()
    }
    entries = {}
    for label, given in policy_section(study.policies).items():
        with _at(f"Policy {label}"):
            entries[label] = new_entry(label, given, Path(study.folder))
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
        section = base
        for changes in (cases.get(case, {}), swept, overrides):
            section = overlaid(
                section, {key: value for key, value in changes.items() if key in PROBLEM_KEYS}
            )
        with _at(point_name(values)):
            problem = builder.build(section)
        for label, entry in entries.items():
            changed = swept | overrides
            own = {
                name: changed[key] for key in targets for who, name in targets[key] if who == label
            }
            own_shown = [values[key] for key in swept if label in dict(targets.get(key, ()))]
            with _at(f"Policy {label}"):
                cells.append(maker.cell(label, entry, own, own_shown, len(points), problem))
        points.append(Point(values, problem))
    fixed = [
        f"{key} = {checks.shown(value)}" for key, value in overrides.items() if key not in SOURCES
    ]
    title = str(study.title) + f" ({', '.join(fixed)})" * bool(fixed)
    return Plan(title, study.ranked, runs, seed, points, cells)
