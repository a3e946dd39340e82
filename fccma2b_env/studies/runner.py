"""Running a study: tuning its policies where it says so, and then scoring them."""

import contextlib
import dataclasses
import itertools
import tempfile
import warnings
from pathlib import Path
from typing import Any

from fccma2b_env.benchmark import runs as playing
from fccma2b_env.benchmark.cautions import caution
from fccma2b_env.benchmark.evaluate import is_settled
from fccma2b_env.benchmark.runs import Failure
from fccma2b_env.benchmark.tuning import Choice, NoChoice
from fccma2b_env.benchmark.user_code import importing_afresh
from fccma2b_env.benchmark.workers import Workers
from fccma2b_env.metrics.statistics import ERROR
from fccma2b_env.problem import checks
from fccma2b_env.problem.description import counted
from fccma2b_env.problem.seeds import run_seeds, tuning_seed
from fccma2b_env.reports import sentences
from fccma2b_env.reports.challengers import decided_jobs
from fccma2b_env.reports.comparison import job_name
from fccma2b_env.reports.formats import as_csv
from fccma2b_env.reports.tables import summary_rows
from fccma2b_env.studies import store
from fccma2b_env.studies.estimate import Work
from fccma2b_env.studies.jobs import Job
from fccma2b_env.studies.manifest import manifest_of
from fccma2b_env.studies.plan import Plan, make_plan
from fccma2b_env.studies.results import StudyResults
from fccma2b_env.studies.resume import Progress, ResumedRuns
from fccma2b_env.studies.reuse import Reuse
from fccma2b_env.studies.shipped import shipped_parts, with_shipped_runs
from fccma2b_env.studies.source_copy import copy_late_imports, copy_source
from fccma2b_env.studies.study import Study

FAILURES, SUMMARY = "failures.txt", "summary.csv"
_MOST_DOUBTS = 6


@importing_afresh()
def run_study(
    study: Study | str | Path,
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    client: Any = None,
    play_baselines: bool = False,
) -> StudyResults:
    """Run a study. In a folder, only the runs that are not there yet are computed.

    Args:
        study: A `Study`, the path of a study file, or the name of a built-in study.
        out: The result folder. Without one, the results are only returned.
        workers: Local processes; by default one for each core, if the study is long enough.
        client: A Dask `Client`, to use its cluster instead.
        play_baselines: Play them here, where their runs would be taken from the package.

    Raises:
        RuntimeError: If a policy raised. All other runs are finished and saved first.
    """
    plan = make_plan(study if isinstance(study, Study) else Study.load(study))
    if out is None:
        plan = dataclasses.replace(plan, keep_source=False)
    if play_baselines:
        plan = dataclasses.replace(plan, archive=None)
    for text in plan.warnings:
        warnings.warn(text, stacklevel=3)
    with tempfile.TemporaryDirectory() if out is None else contextlib.nullcontext(out) as folder:
        results, failures = run_plan(plan, Path(folder), workers, client, Progress())
        if failures:
            details = Path(folder, FAILURES)
            failures.append(f"See {details}." if out else details.read_text(encoding="utf-8"))
            raise RuntimeError("\n".join(failures))
    if imprecise := sentences.imprecise_jobs(results):
        caution([imprecise])
    results.folder = None if out is None else results.folder
    return results


def _require_room(plan: Plan, workers: int) -> None:
    for job in plan.jobs:
        if not job.unsuited:
            playing.require_room_to_play(job.run_spec.policies, job.run_spec.problem, workers)


def _workers_that_fit(plan: Plan, asked: int | None) -> int:
    import loky

    workers = loky.cpu_count() if asked is None else checks.whole("workers", asked, 1)
    while asked is None and workers > 1:
        try:
            _require_room(plan, workers)
            return workers
        except MemoryError:
            workers //= 2
    _require_room(plan, min(workers, plan.runs * len(plan.jobs)))
    return workers


def run_plan(
    plan: Plan, folder: Path, workers: int | None, client: Any, progress: Progress
) -> tuple[StudyResults, list[str]]:
    """Returns the results, and a line for each policy and point at which a policy raised."""
    if client is not None and workers is not None:
        raise ValueError(
            "Give workers or a Dask scheduler, not both: a cluster has its own workers."
        )
    if plan.archive is None:  # else few are played, and each look is checked anyway
        playing.require_room_for_results(
            [(job.run_spec, job.looks[0]) for job in plan.jobs + _trials(plan)]
        )
    count = 1 if client is not None else _workers_that_fit(plan, workers)

    with store.claimed(folder), Workers(count, client, may_use_fewer=workers is None) as players:
        if plan.archive is not None:
            plan = with_shipped_runs(plan, folder, players, progress)
        reuse, trials = Reuse(folder), _trials(plan)
        seeds = run_seeds(tuning_seed(plan.seed), plan.tuning_runs).tolist()
        tuning = ResumedRuns(reuse, trials, seeds, progress)
        if trials:
            progress.say(f"Tuning: {counted(len(trials), 'candidate')}, on separate seeds.")
            suited = [job for job in plan.jobs if not (job.unsuited or job.is_shipped)]
            tuning.announce(
                players, [Work(job.run_spec, job.looks[0], job.looks[-1]) for job in suited]
            )
            tuning.play(players, range(len(trials)))
            progress.say("Scoring, with the best of each.")
        seeds = run_seeds(plan.seed, max(job.looks[-1] for job in plan.jobs)).tolist()
        scoring = ResumedRuns(reuse, _tuned(plan, tuning), seeds, progress)
        results = _score(dataclasses.replace(plan, jobs=scoring.jobs), scoring, players, progress)
        return results, _record_failures(plan, tuning, scoring)


def _trials(plan: Plan) -> list[Job]:
    return [each.trial for job in plan.jobs for each in job.candidates]


def _tuned(plan: Plan, tuning: ResumedRuns) -> list[Job]:
    """Each job with its best candidate. One that raised in any run is never chosen."""
    indices, jobs, doubts = itertools.count(), [], list[str]()
    judge = plan.judge
    for job in plan.jobs:
        played = [(each, next(indices)) for each in job.candidates]
        finished = [pair for pair in played if tuning.jobs[pair[1]].key not in tuning.failures]
        if finished:
            parameters = [each.parameters for each, _ in finished]
            results = [tuning.result(index) for _, index in finished]
            try:
                choice = Choice(parameters, results, judge)
            except NoChoice as error:
                jobs.append(dataclasses.replace(job, unsuited=str(error)))
                continue
            outcomes = zip(parameters, choice.outcomes(), strict=True)
            trials = [{"parameters": own, "outcome": outcome} for own, outcome in outcomes]
            chosen = finished[choice.position][0].scored
            job = dataclasses.replace(chosen, trials=trials, is_challenger=job.is_challenger)
            doubts += choice.doubts(job_name(job.label, plan.points[job.point].values))
        jobs.append(job)
    if len(doubts) > _MOST_DOUBTS:
        more = len(doubts) - _MOST_DOUBTS
        doubts[_MOST_DOUBTS:] = [f"Tuning has {more:,} more such doubts: see the tuning table."]
    caution(doubts)
    return jobs


def _score(plan: Plan, scoring: ResumedRuns, players: Workers, progress: Progress) -> StudyResults:
    folder, manifest = scoring.folder, manifest_of(plan, scoring.seeds)
    if earlier := store.start_study(folder, manifest):
        progress.say(f"The study has changed. The earlier one's results are kept in {earlier}.")
    copy_source(plan, folder)
    for point in plan.points:
        store.save_large_arrays(folder, point.problem)
    shipped = shipped_parts(folder, manifest)

    def results_so_far() -> StudyResults:
        for described, runs in zip(manifest["cells"], scoring.runs, strict=True):
            described["runs"] = runs
        return StudyResults(folder, manifest, scoring.parts | shipped)

    def write_summary() -> StudyResults:
        results = results_so_far()
        store.write_atomically(folder / SUMMARY, as_csv(summary_rows(results)))
        return results

    def precise(indices: list[int]) -> list[int]:
        return [
            index
            for index in indices
            if is_settled(plan.jobs[index].run_spec, scoring.result(index), plan.precision or 0)
        ]

    def placed(indices: list[int]) -> list[int]:
        n_looks = max(len(plan.jobs[index].looks) for index in indices)
        return decided_jobs(results_so_far(), indices, ERROR / n_looks)

    challengers = [index for index, job in enumerate(plan.jobs) if job.is_challenger]
    write_summary()
    try:
        scoring.announce(players)
        scoring.play(players, [i for i in range(len(plan.jobs)) if i not in challengers], precise)
        scoring.play(players, challengers, placed)
    except BaseException:
        with contextlib.suppress(OSError):  # the first error is the one to report
            write_summary()
        raise
    results = write_summary()
    store.write_manifest(folder, manifest)
    copy_late_imports(plan, folder)
    return results


def _failure_text(policy: str, failure: Failure) -> str:
    if failure.payoffs_blame:
        return f"{failure.payoffs_blame} It played with {policy}. {failure.message}"
    when = f"with seed {failure.seed} in slot {failure.slot}"
    return f"Policy {policy} raised {when}: {failure.message}"


def _record_failures(plan: Plan, *stages: ResumedRuns) -> list[str]:
    path, lines, details = stages[0].folder / FAILURES, [], []
    jobs = [(each, *pair) for each in stages for pair in zip(each.jobs, each.runs, strict=True)]
    for resumed, job, runs in jobs:
        if job.key in resumed.failures:
            order = {seed: run for run, seed in enumerate(resumed.seeds)}
            failed = sorted(resumed.failures[job.key], key=lambda failure: order[failure.seed])
            name = job_name(job.label, plan.points[job.point].values)
            own = [_failure_text(name, failure) for failure in failed]
            lines.append(f"{own[0]} ({len(failed)} of {counted(runs, 'run')} failed)")
            details += [*own, failed[0].traceback]
    if details:
        store.write_atomically(path, "\n".join(details))
    else:
        path.unlink(missing_ok=True)
    return lines
