"""Running a study: tuning its policies where it says so, and then scoring them."""

import contextlib
import dataclasses
import functools
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fccma2b_env.evaluation import batch
from fccma2b_env.evaluation.batch import Failure
from fccma2b_env.evaluation.evaluate import precise
from fccma2b_env.evaluation.guards import caution
from fccma2b_env.evaluation.result import Result
from fccma2b_env.evaluation.run_loop import Goal, Progress, Series, most_runs, play
from fccma2b_env.evaluation.tune import Choice, NoChoice
from fccma2b_env.evaluation.user_code import importing_afresh
from fccma2b_env.evaluation.workers import Workers
from fccma2b_env.metrics.statistics import ERROR
from fccma2b_env.problem import checks
from fccma2b_env.problem.description import counted
from fccma2b_env.problem.limits import size_text
from fccma2b_env.problem.seeds import run_seeds, tuning_seed
from fccma2b_env.reports import sentences
from fccma2b_env.reports.challengers import decided_jobs
from fccma2b_env.reports.comparison import job_name
from fccma2b_env.reports.formats import as_csv
from fccma2b_env.reports.tables import summary_rows
from fccma2b_env.studies import store
from fccma2b_env.studies.folder_code import UsersFiles
from fccma2b_env.studies.jobs import Job
from fccma2b_env.studies.keys import Keyed, StoredKeys
from fccma2b_env.studies.manifest import manifest_of
from fccma2b_env.studies.results import StudyResults
from fccma2b_env.studies.shipped import shipped_parts, with_shipped_runs
from fccma2b_env.studies.study import Study
from fccma2b_env.studies.study_plan import StudyPlan, make_plan

FAILURES = "failures.txt"
SUMMARY = "summary.csv"
_MOST_DOUBTS = 2
_SIZE_WORTH_SAYING = 10**8  # bytes on disk


@importing_afresh()
def run_study(
    study: Study | str | Path,
    out: str | Path | None = None,
    *,
    workers: int | None = None,
    client: Any = None,
    play_baselines: bool = False,
    resume: bool = False,
) -> StudyResults:
    """Run a study. In a folder, the baselines' stored runs are reused.

    Args:
        study: A `Study`, the path of a study file, or the name of a built-in study.
        out: The result folder. Without one, the results are only returned.
        workers: Local processes; by default one for each core, if the study is long enough.
        client: A Dask `Client`, to use its cluster instead.
        play_baselines: Play them here, where their runs would be taken from the package.
        resume: Reuse the stored runs of your own policies and payoffs too. That is right if nothing
            that they read has changed, such as a file of weights.

    Raises:
        RuntimeError: If a policy raised. All other runs are finished and saved first.
    """
    plan = make_plan(study if isinstance(study, Study) else Study.load(study))
    plan = dataclasses.replace(plan, resume=checks.flag("resume", resume))
    if play_baselines:
        plan = dataclasses.replace(plan, archive=None)
    for text in plan.warnings:
        warnings.warn(text, stacklevel=3)
    with tempfile.TemporaryDirectory() if out is None else contextlib.nullcontext(out) as folder:
        results, failures = run_plan(plan, Path(folder), workers, client, Progress())
        if failures:
            details = Path(folder, FAILURES)
            if out is None:
                failures.append(details.read_text(encoding="utf-8"))
            else:
                failures.append(f"See {details}. To go on, call run_study with resume=True.")
            raise RuntimeError("\n".join(failures))
    if imprecise := sentences.imprecise_jobs(results):
        caution([imprecise])
    results.folder = None if out is None else results.folder
    return results


def _require_room(plan: StudyPlan, workers: int) -> None:
    for job in plan.jobs:
        if not job.unsuited:
            batch.require_room_to_play(job.run_spec.policies, job.run_spec.problem, workers)


def _workers_that_fit(plan: StudyPlan, asked: int | None) -> int:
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
    plan: StudyPlan, folder: Path, workers: int | None, client: Any, progress: Progress
) -> tuple[StudyResults, list[str]]:
    """Returns the results, and a line for each policy and point at which a policy raised."""
    if client is not None and workers is not None:
        raise ValueError(
            "Give workers or a Dask scheduler, not both: a cluster has its own workers."
        )
    if plan.archive is None:  # else few are played, and each look is checked anyway
        jobs = plan.jobs + _trials(plan)
        batch.require_room_for_results([(job.run_spec, job.looks[0]) for job in jobs])
    count = 1 if client is not None else _workers_that_fit(plan, workers)

    files = UsersFiles(plan)

    with store.claimed(folder), Workers(count, client, may_use_fewer=workers is None) as players:
        stored_keys = StoredKeys(folder)
        if not plan.resume:
            _set_aside_the_users_runs(plan, stored_keys, progress)
        progress.begin()
        if plan.archive is not None:
            plan = with_shipped_runs(plan, folder, players, progress)
        seeds = run_seeds(tuning_seed(plan.seed), plan.tuning_runs).tolist()
        tuning = _Phase(_trials(plan), seeds, stored_keys, progress)
        if tuning.jobs:
            progress.say(f"Tuning: {counted(len(tuning.jobs), 'candidate')}, on separate seeds.")
            tuning.announce()
            play([*tuning.goals.values()], players, progress=progress)
            progress.say("Scoring, with the best of each.")
        seeds = run_seeds(plan.seed, max(job.looks[-1] for job in plan.jobs)).tolist()
        scoring = _Phase(_tuned(plan, tuning), seeds, stored_keys, progress)
        plan = dataclasses.replace(plan, jobs=scoring.jobs)
        manifest = _describe_the_study(plan, scoring, files, progress)
        results = _score(plan, manifest, scoring, players, progress)
        return results, _record_failures(plan, tuning, scoring)


def _trials(plan: StudyPlan) -> list[Job]:
    return [candidate.trial for job in plan.jobs for candidate in job.candidates]


def _labels(jobs: Iterable[Keyed]) -> str:
    return sentences.listed([*dict.fromkeys(job.label for job in jobs)], 4)


def _set_aside_the_users_runs(plan: StudyPlan, stored_keys: StoredKeys, progress: Progress) -> None:
    tuned = [candidate.scored for job in plan.jobs for candidate in job.candidates]
    users_jobs = [job for job in (*plan.jobs, *tuned, *_trials(plan)) if not job.is_baseline]
    if with_runs := stored_keys.set_aside(users_jobs):
        progress.advise(
            f"Playing {_labels(with_runs)} again, since what your code reads may have changed. "
            "The old runs are set aside. Next time, --resume (resume=True) reuses stored runs."
        )


class _Phase:
    """The jobs of a study's tuning or of its scoring, with the runs that its folder has of them.

    Attributes:
        jobs: The given ones, with the keys under which their runs can be kept.
        goals: By their index, those of the jobs that are played here. Equal jobs share a series.
    """

    def __init__(
        self, jobs: list[Job], seeds: list[int], stored_keys: StoredKeys, progress: Progress
    ) -> None:
        self.folder = stored_keys.folder
        self.seeds = seeds
        self._progress = progress
        played = {job.key: job for job in jobs if job.is_played}
        usable = self._usable_keys(played.values(), stored_keys)
        series = {key: self._series(job, usable[key]) for key, job in played.items()}
        self.jobs = [dataclasses.replace(job, key=usable.get(job.key, job.key)) for job in jobs]
        self.goals = {
            index: Goal(series[job.key], job.looks)
            for index, job in enumerate(jobs)
            if job.is_played
        }
        if unreadable := [job for job in played.values() if not job.is_reusable]:
            progress.say(
                f"The code of {_labels(unreadable)} cannot be read, so it is never reused."
            )

    def _usable_keys(self, jobs: Iterable[Job], stored_keys: StoredKeys) -> dict[str, str]:
        usable = {}
        outdated = []
        for job in jobs:
            taken = stored_keys.taken(job.key)
            if taken:
                self._progress.prepare(job.run_spec.policies)
            usable[job.key] = stored_keys.usable_key(job)
            if taken and usable[job.key] not in taken:
                outdated.append(job)
        if outdated:
            self._progress.say(
                f"A stored run of {_labels(outdated)} differs now, so it starts anew."
            )
        return usable

    def _series(self, job: Job, key: str) -> Series:
        parts, damaged = store.load_runs(self.folder, key)
        for path in damaged:
            path.replace(path.with_suffix(".damaged"))
            self._progress.say(f"{path} is damaged, so its runs are computed again.")
        save = functools.partial(store.save_runs, self.folder, key)
        return Series(job.run_spec.with_seeds(self.seeds), job.label, parts, save)

    def parts(self) -> dict[str, list[Result]]:
        """Return the finished batches, by key."""
        return {self.jobs[index].key: goal.series.parts for index, goal in self.goals.items()}

    def announce(self) -> None:
        most = most_runs(self.goals.values())
        missing = {series: len(series.missing_seeds(runs)) for series, runs in most.items()}
        planned = sum(most.values())
        if reused := planned - sum(missing.values()):
            bound = "at most " if any(len(job.looks) > 1 for job in self.jobs) else ""
            self._progress.say(
                f"Reusing {reused:,} of {bound}{counted(planned, 'run')} from the result folder."
            )
        size = sum(runs * batch.result_bytes(series.run_spec) for series, runs in missing.items())
        if size > _SIZE_WORTH_SAYING:
            self._progress.say(f"This takes up to {size_text(size)} on disk.")


def _tuned(plan: StudyPlan, tuning: _Phase) -> list[Job]:
    """Give each job its best candidate. One that raised in any run is never chosen."""
    goals = iter(tuning.goals.values())
    jobs = []
    doubts: list[str] = []
    for job in plan.jobs:
        tried = [(candidate, next(goals)) for candidate in job.candidates]
        finished = [candidate for candidate, goal in tried if not goal.series.failures]
        if not finished:
            jobs.append(job)
            continue
        parameters = [candidate.parameters for candidate in finished]
        results = [goal.result for _, goal in tried if not goal.series.failures]
        try:
            choice = Choice(parameters, results, plan.judge)
        except NoChoice as error:
            jobs.append(dataclasses.replace(job, unsuited=str(error)))
            continue
        outcomes = zip(parameters, choice.outcomes(), strict=True)
        trials = [{"parameters": values, "outcome": outcome} for values, outcome in outcomes]
        chosen = finished[choice.position].scored
        jobs.append(dataclasses.replace(chosen, trials=trials, is_challenger=job.is_challenger))
        doubts += choice.doubts(job_name(job.label, plan.points[job.point].values))
    if len(doubts) > _MOST_DOUBTS:
        more = counted(len(doubts) - 1, "more such doubt")
        doubts = [f"{doubts[0]} The report's tuning table has {more}."]
    caution(doubts)
    return jobs


def _describe_the_study(
    plan: StudyPlan, scoring: _Phase, files: UsersFiles, progress: Progress
) -> dict[str, Any]:
    """Write all that the folder holds beside the runs, and return its manifest."""
    folder = scoring.folder
    manifest = manifest_of(plan, scoring.seeds, files.record(folder))
    if earlier := store.start_study(folder, manifest):
        progress.say(f"The folder's earlier results are kept in {earlier}.")
    if plan.keep_source:
        files.copy_into(folder)
    elif copy := next(folder.glob(f"**/{store.SOURCE_COPY}"), None):
        progress.advise(f"{copy} has source from an earlier study. Look there before you publish.")
    for point in plan.points:
        store.save_large_arrays(folder, point.problem)
    return manifest


def _score(
    plan: StudyPlan, manifest: dict[str, Any], scoring: _Phase, players: Workers, progress: Progress
) -> StudyResults:
    folder = scoring.folder
    shipped = shipped_parts(folder, manifest)
    indices = {goal: index for index, goal in scoring.goals.items()}

    def results_so_far() -> StudyResults:
        for index, goal in scoring.goals.items():
            manifest["cells"][index]["runs"] = goal.runs
        return StudyResults(folder, manifest, scoring.parts() | shipped)

    def write_summary() -> StudyResults:
        results = results_so_far()
        store.write_atomically(folder / SUMMARY, as_csv(summary_rows(results)))
        return results

    def placed(goals: list[Goal]) -> list[Goal]:
        error = ERROR / max(len(goal.looks) for goal in goals)
        decided = decided_jobs(results_so_far(), [indices[goal] for goal in goals], error)
        return [scoring.goals[index] for index in decided]

    challengers = [goal for goal, index in indices.items() if plan.jobs[index].is_challenger]
    others = [goal for goal, index in indices.items() if not plan.jobs[index].is_challenger]
    write_summary()
    try:
        scoring.announce()
        play(others, players, lambda goals: precise(goals, plan.precision), progress)
        play(challengers, players, placed, progress)
    except BaseException:
        with contextlib.suppress(OSError):  # the first error is the one to report
            write_summary()
        raise
    results = write_summary()
    store.write_manifest(folder, manifest)
    return results


def _failure_text(policy: str, failure: Failure) -> str:
    if failure.payoffs_blame:
        return f"{failure.payoffs_blame} It played with {policy}. {failure.message}"
    when = f"with seed {failure.seed} in slot {failure.slot}"
    return f"Policy {policy} raised {when}: {failure.message}"


def _record_failures(plan: StudyPlan, *phases: _Phase) -> list[str]:
    lines = []
    details = []
    for phase in phases:
        order = {seed: run for run, seed in enumerate(phase.seeds)}
        for index, goal in phase.goals.items():
            failed = sorted(goal.series.failures, key=lambda failure: order[failure.seed])
            if failed:
                job = phase.jobs[index]
                name = job_name(job.label, plan.points[job.point].values)
                texts = [_failure_text(name, failure) for failure in failed]
                lines.append(f"{texts[0]} ({len(failed)} of {counted(goal.runs, 'run')} failed)")
                details += [*texts, failed[0].traceback]
    path = phases[0].folder / FAILURES
    if details:
        store.write_atomically(path, "\n".join(details))
    else:
        path.unlink(missing_ok=True)
    return lines
