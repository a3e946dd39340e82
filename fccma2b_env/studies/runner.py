"""Running a study: tuning its policies where it says so, and then scoring them."""

import contextlib
import dataclasses
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fccma2b_env.benchmark import runs as playing
from fccma2b_env.metrics.runs import in_order_of, joined
from fccma2b_env.problem import checks
from fccma2b_env.problem.description import counted
from fccma2b_env.problem.seeds import run_seeds, tuning_seed
from fccma2b_env.reports.comparison import point_name
from fccma2b_env.reports.formats import as_csv
from fccma2b_env.reports.tables import summary_rows, tried_rows
from fccma2b_env.studies import store
from fccma2b_env.studies.cells import Cell
from fccma2b_env.studies.filling import Filling, Watcher
from fccma2b_env.studies.manifest import manifest_of
from fccma2b_env.studies.plan import Plan, make_plan
from fccma2b_env.studies.results import StudyResults
from fccma2b_env.studies.study import Study
from fccma2b_env.studies.user_code import importing_afresh

FAILURES = "failures.txt"


@importing_afresh()
def run_study(
    study: Study | str | Path,
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    client: Any = None,
) -> StudyResults:
    """Run a study. In a folder, only the runs that are not there yet are computed.

    Args:
        study: A `Study`, the path of a study file, or the name of a built-in study.
        out: The result folder. Without one, the results are only returned.
        workers: Local processes; by default one for each core, if the study is long enough.
        client: A Dask `Client`, to use its cluster instead.

    Raises:
        RuntimeError: If a policy raised. All other runs are finished and saved first.
    """
    plan = make_plan(study if isinstance(study, Study) else Study.load(study))
    for text in plan.warnings:
        warnings.warn(text, stacklevel=3)
    with tempfile.TemporaryDirectory() if out is None else contextlib.nullcontext(out) as folder:
        results, failures = run_plan(plan, Path(folder), workers, client, Watcher())
        if failures:
            details = Path(folder, FAILURES)
            failures.append(f"See {details}." if out else details.read_text(encoding="utf-8"))
            raise RuntimeError("\n".join(failures))
    results.folder = None if out is None else results.folder
    return results


def _require_room(plan: Plan, workers: int) -> None:
    for cell in filter(lambda cell: not cell.unsuited, plan.cells):
        playing.require_room_to_play(cell.job.policies, cell.job.problem, workers)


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


def _write_summary(folder: Path, manifest: dict[str, Any], filling: Filling) -> StudyResults:
    results = StudyResults(folder, manifest, filling.parts)
    store.write_atomically(folder / "summary.csv", as_csv(summary_rows(results, worst_last=True)))
    return results


def run_plan(
    plan: Plan, folder: Path, workers: int | None, client: Any, watcher: Watcher
) -> tuple[StudyResults, list[str]]:
    """Returns the results, and a line for each policy and point at which a policy raised."""
    if client is not None and workers is not None:
        raise ValueError(
            "Give workers or a Dask scheduler, not both: a cluster has its own workers."
        )
    trials = [each.trial for cell in plan.cells for each in cell.candidates]
    playing.require_room_for_results(plan.runs, [cell.job for cell in plan.cells + trials])
    players = 1 if client is not None else _workers_that_fit(plan, workers), workers is None, client

    with store.claimed(folder):
        if trials:
            watcher.note(f"Tuning: {counted(len(trials), 'candidate')}, on separate seeds.")
        seeds = run_seeds(tuning_seed(plan.seed), plan.tuning_runs).tolist()
        tuning = Filling(folder, trials, seeds, watcher)
        tuning.play(*players)
        if trials:
            watcher.note("Scoring, with the best of each.")
        seeds = run_seeds(plan.seed, plan.runs).tolist()
        scoring = Filling(folder, [*_tuned(plan.cells, tuning)], seeds, watcher)

        manifest = manifest_of(dataclasses.replace(plan, cells=scoring.cells), seeds)
        if earlier := store.write_manifest(folder, manifest):
            watcher.note(f"The study has changed. The earlier one's results are kept in {earlier}.")
        for point in plan.points:
            store.save_large_arrays(folder, point.problem)
        _write_summary(folder, manifest, scoring)
        try:
            scoring.play(*players)
        except BaseException:
            with contextlib.suppress(OSError):  # the first error is the one to report
                _write_summary(folder, manifest, scoring)
            raise
        return _write_summary(folder, manifest, scoring), _record_failures(plan, tuning, scoring)


def _tuned(cells: list[Cell], tuning: Filling) -> Iterator[Cell]:
    """Each cell with its best candidate. One that raised in any run is never chosen."""
    keys = (trial.key for trial in tuning.cells)
    for cell in cells:
        played = [(each, next(keys)) for each in cell.candidates]
        finished = [(each, key) for each, key in played if key not in tuning.failures]
        if finished:
            trials = [in_order_of(joined(tuning.parts[key]), tuning.seeds) for _, key in finished]
            rows = tried_rows([each.parameters for each, _ in finished], trials)
            best = next(
                each for (each, _), row in zip(finished, rows, strict=True) if row["chosen"]
            )
            cell = dataclasses.replace(best.scored, tried=rows)
        yield cell


def _record_failures(plan: Plan, *fillings: Filling) -> list[str]:
    path, lines, details = fillings[0].folder / FAILURES, [], []
    for filling, cell in ((each, cell) for each in fillings for cell in each.cells):
        if cell.key in filling.failures:
            order = {seed: run for run, seed in enumerate(filling.seeds)}
            failed = sorted(filling.failures[cell.key], key=lambda failure: order[failure.seed])
            place = point_name(plan.points[cell.point].values)
            own = [
                f"Policy {cell.label}{f' ({place})' * bool(place)} raised with seed {failure.seed} "
                f"in slot {failure.slot}: {failure.message}"
                for failure in failed
            ]
            lines.append(f"{own[0]} ({len(failed)} of {counted(len(order), 'run')} failed)")
            details += [*own, failed[0].traceback]
    if details:
        store.write_atomically(path, "\n".join(details))
    else:
        path.unlink(missing_ok=True)
    return lines
