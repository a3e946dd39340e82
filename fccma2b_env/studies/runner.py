"""Running what a result folder still lacks."""

import contextlib
import dataclasses
import platform
from collections.abc import Generator
from importlib import metadata
from pathlib import Path
from typing import Any

from fccma2b_env.benchmark import runs as playing
from fccma2b_env.benchmark.replays import are_shipped
from fccma2b_env.benchmark.results import Result
from fccma2b_env.benchmark.workers import play_batches
from fccma2b_env.engine.lineup import OWN
from fccma2b_env.play.players import lineup_of
from fccma2b_env.policy.declarations import declared, declared_facts, name_of
from fccma2b_env.problem import checks
from fccma2b_env.problem.description import counted
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import run_seeds
from fccma2b_env.reports.comparison import point_name
from fccma2b_env.reports.formats import as_csv
from fccma2b_env.reports.tables import summary_rows
from fccma2b_env.studies import reuse, store
from fccma2b_env.studies.plan import Cell, Plan, make_plan
from fccma2b_env.studies.results import StudyResults
from fccma2b_env.studies.study import Study
from fccma2b_env.studies.user_code import importing_afresh

_FEW_BATCHES = 10  # starting workers would take longer than playing these


class Watcher:
    """Hears how a study is going. This one says nothing."""

    def note(self, text: str) -> None:
        pass

    def prepare(self, policies: list[Any]) -> None:
        pass

    def progress(self, fraction: float, runs_done: int, runs_planned: int) -> None:
        pass


@importing_afresh()
def run_study(
    study: Study | str | Path, out: str | Path, *, workers: int | None = None, client: Any = None
) -> StudyResults:
    """Run a study into a folder, computing only the runs that are not there yet.

    Args:
        study: A `Study`, the path of a study file, or the name of a built-in study.
        out: The result folder.
        workers: Local processes; by default one for each core, if the study is long enough.
        client: A Dask `Client`, to use its cluster instead.

    Raises:
        RuntimeError: If a policy raised. All other runs are finished and saved first.
    """
    plan = make_plan(study if isinstance(study, Study) else Study.load(study))
    results, failures = run_plan(plan, Path(out), workers, client, Watcher())
    if failures:
        raise RuntimeError("\n".join(failures))
    return results


def _manifest(plan: Plan, seeds: list[int]) -> dict[str, Any]:
    packages = {name: metadata.version(name) for name in ("fccma2b_env", "numpy", "numba")}
    points = [
        {
            "values": point.values,
            "problem": point.problem._as_json(),
            "description": point.problem.describe(),
            "agent_labels": point.problem.agent_labels,
        }
        for point in plan.points
    ]
    cells = [
        {
            "policy": cell.label,
            "point": cell.point,
            "key": cell.key,
            "uses": list(dict.fromkeys(map(name_of, cell.policies))),
            "parameters": cell.parameters,
            "is_oracle": any(declared(policy, "is_oracle") for policy in cell.policies),
            **_communication(cell, plan.points[cell.point].problem),
            "unsuited": cell.unsuited,
        }
        for cell in plan.cells
    ]
    return {
        "title": plan.title,
        "ranked": plan.ranked,
        "runs": plan.runs,
        "seed": plan.seed,
        "versions": packages | {"python": platform.python_version()},
        "points": points,
        "cells": cells,
        "seeds": seeds,
    }


def _communication(cell: Cell, problem: Problem) -> dict[str, Any]:
    roles = dict.fromkeys(lineup_of(problem, cell.policies).roles)
    protocols = (
        role.action_mode if role.protocol == OWN and role.action_mode != "arm" else role.protocol
        for role in roles
    )
    distinct = {id(policy): policy for policy in cell.policies}.values()
    return {
        "protocols": list(dict.fromkeys(protocols)),
        "declares_sharing": any(role.policy_name or role.protocol == OWN for role in roles),
        "knows": sorted({name for policy in distinct for name in declared_facts(policy)}),
    }


def _with_usable_keys(plan: Plan, folder: Path, seeds: list[int], watcher: Watcher) -> Plan:
    keys, outdated = {}, []
    for cell in plan.cells:
        if cell.key not in keys and not (cell.unsuited or are_shipped(cell.policies)):
            if (folder / "runs" / cell.key).exists():
                watcher.prepare(cell.policies)
            batch = playing.Batch(cell.policies, plan.points[cell.point].problem, seeds)
            keys[cell.key], is_outdated = reuse.usable_key(folder, cell.key, batch)
            outdated += [cell.label] * is_outdated
    for label in dict.fromkeys(outdated):
        watcher.note(
            f"The stored runs of {label} may differ from what it plays now, so it starts anew."
        )
    cells = [dataclasses.replace(cell, key=keys.get(cell.key, cell.key)) for cell in plan.cells]
    return dataclasses.replace(plan, cells=cells)


def _require_room(plan: Plan, workers: int) -> None:
    for cell in filter(lambda cell: not cell.unsuited, plan.cells):
        playing.require_room_to_play(cell.policies, plan.points[cell.point].problem, workers)


def _workers_that_fit(plan: Plan, asked: int | None) -> int:
    import loky

    workers = loky.cpu_count() if asked is None else checks.whole("workers", asked, 1)
    while asked is None and workers > 1:
        try:
            _require_room(plan, workers)
            return workers
        except MemoryError:
            workers //= 2
    _require_room(plan, min(workers, plan.runs * len(plan.cells)))
    return workers


def _saved_runs(folder: Path, cells: dict[str, Cell], watcher: Watcher) -> dict[str, list[Result]]:
    parts = {}
    for key in cells:
        parts[key], damaged = store.load_runs(folder, key)
        for path in damaged:
            path.replace(path.with_suffix(".damaged"))
            watcher.note(f"{path} is damaged, so its runs are computed again.")
    for label in dict.fromkeys(cell.label for cell in cells.values() if not cell.is_reusable):
        watcher.note(
            f"The source or state of {label} cannot be read, so it is always computed anew."
        )
    return parts


def _write_summary(results: StudyResults) -> None:
    store.write_atomically(
        results.folder / "summary.csv", as_csv(summary_rows(results, with_worst=False))
    )


def run_plan(
    plan: Plan, folder: Path, workers: int | None, client: Any, watcher: Watcher
) -> tuple[StudyResults, list[str]]:
    """Returns the results, and a line for each policy and point at which a policy raised."""
    if client is not None and workers is not None:
        raise ValueError(
            "Give workers or a Dask scheduler, not both: a cluster has its own workers."
        )
    playing.require_room_for_results(
        plan.runs * len(plan.cells), max(p.problem.n_agents for p in plan.points)
    )
    n_workers = 1 if client is not None else _workers_that_fit(plan, workers)
    seeds = run_seeds(plan.seed, plan.runs).tolist()
    failures: dict[str, list[playing.Failure]] = {}

    with store.claimed(folder):
        plan = _with_usable_keys(plan, folder, seeds, watcher)
        manifest = _manifest(plan, seeds)
        # Equal cells are played once.
        cells = {cell.key: cell for cell in reversed(plan.cells) if not cell.unsuited}
        if earlier := store.write_manifest(folder, manifest):
            watcher.note(f"The study has changed. The earlier one's results are kept in {earlier}.")
        parts = _saved_runs(folder, cells, watcher)
        _write_summary(StudyResults(folder, manifest, parts))
        missing = _missing_batches(plan, cells, parts, seeds, n_workers)
        if workers is None and sum(playing.load_of(batch) for _, batch in missing) < _FEW_BATCHES:
            n_workers = 1
        outcomes = _play(missing, len(cells) * plan.runs, n_workers, client, watcher)
        try:
            for key, outcome in outcomes:
                if outcome.result is not None:
                    if not are_shipped(cells[key].policies):
                        reuse.note_sources(folder, key)
                    store.save_runs(folder, key, outcome.result)
                    parts[key].append(outcome.result)
                if outcome.failures:
                    failures.setdefault(key, []).extend(outcome.failures)
        except BaseException:
            outcomes.close()
            with contextlib.suppress(OSError):  # the first error is the one to report
                _write_summary(StudyResults(folder, manifest, parts))
            raise
        results = StudyResults(folder, manifest, parts)
        _write_summary(results)
        return results, _record_failures(plan, folder, failures, seeds)


def _missing_batches(
    plan: Plan,
    cells: dict[str, Cell],
    parts: dict[str, list[Result]],
    seeds: list[int],
    workers: int,
) -> list[tuple[str, playing.Batch]]:
    keyed = []
    for key, cell in reversed(cells.items()):
        done = {seed for part in parts[key] for seed in part.seeds.tolist()}
        missing = [seed for seed in seeds if seed not in done]
        own = playing.batches(
            cell.policies, plan.points[cell.point].problem, missing, -(-workers // len(cells))
        )
        keyed += [(position / len(own), key, batch) for position, batch in enumerate(own)]
    keyed.sort(key=lambda item: item[0])  # so that a study that is stopped has runs of every cell
    return [(key, batch) for _, key, batch in keyed]


def _play(
    missing: list[tuple[str, playing.Batch]],
    planned: int,
    workers: int,
    client: Any,
    watcher: Watcher,
) -> Generator[tuple[str, playing.Outcome], None, None]:
    batches = [batch for _, batch in missing]
    reused = runs_done = planned - sum(len(batch.seeds) for batch in batches)
    if runs_done:
        watcher.note(f"Reusing {runs_done:,} of {counted(planned, 'run')} from the result folder.")
    if not batches:
        return
    watcher.prepare([policy for batch in batches for policy in batch.policies])

    weights = [batch.decisions_per_run for batch in batches]
    total, played = sum(w * len(b.seeds) for w, b in zip(weights, batches, strict=True)), 0.0
    progress = [0.0] * len(batches)

    def on_progress(index: int, runs: float) -> None:
        nonlocal played
        played += max(0.0, runs - progress[index]) * weights[index]
        progress[index] = max(runs, progress[index])
        watcher.progress(
            (reused + (planned - reused) * played / total) / planned, runs_done, planned
        )

    with contextlib.closing(play_batches(batches, workers, client, on_progress)) as outcomes:
        for index, outcome in outcomes:
            yield missing[index][0], outcome
            runs_done += len(batches[index].seeds)
            on_progress(index, len(batches[index].seeds))


def _record_failures(
    plan: Plan, folder: Path, failures: dict[str, list[playing.Failure]], seeds: list[int]
) -> list[str]:
    path, lines, details = folder / "failures.txt", [], []
    order = {seed: run for run, seed in enumerate(seeds)}
    for cell in plan.cells:
        failed = sorted(failures.get(cell.key, []), key=lambda failure: order[failure.seed])
        place = point_name(plan.points[cell.point].values)
        own = [
            f"Policy {cell.label}{f' ({place})' * bool(place)} raised with seed {failure.seed} in "
            f"slot {failure.slot}: {failure.message}"
            for failure in failed
        ]
        if failed:
            lines.append(
                f"{own[0]} ({len(failed)} of {counted(plan.runs, 'run')} failed; see {path})"
            )
            details += [*own, failed[0].traceback]
    if details:
        store.write_atomically(path, "\n".join(details))
    else:
        path.unlink(missing_ok=True)
    return lines
