"""Make the archives of the baselines' runs: those in the package, and those of manual.py.

Run: python docs/tools/ship.py [STUDY ...]

Without a name or a study file, it makes them all. It keeps each entry that still replays, and plays
the others, one policy after another. From nothing, that takes hours. It can be stopped at any time,
and resumes from the archive and from results/ship.
"""

import dataclasses
import sys
from pathlib import Path

import loky
from manual import STUDIES

from fccma2b_env import Study
from fccma2b_env.cli.console import TerminalProgress
from fccma2b_env.evaluation.evaluate import is_settled
from fccma2b_env.evaluation.workers import Workers
from fccma2b_env.problem.locked_runs import locked_share
from fccma2b_env.studies.archive import Archive, Entry
from fccma2b_env.studies.jobs import Job
from fccma2b_env.studies.run import run_plan
from fccma2b_env.studies.shipped import archived, code_digest, differing, entry_key, shipped_jobs
from fccma2b_env.studies.store import write_atomically
from fccma2b_env.studies.study import BUILT_IN
from fccma2b_env.studies.study_plan import StudyPlan, make_plan


def has_all_its_runs(entry: Entry, job: Job, precision: float | None) -> bool:
    """Whether the job would stop where the entry does."""
    if tuple(entry.facts["looks"]) != job.looks:
        return False
    runs = archived(entry, [], dict)._with_locked_share(locked_share(job.run_spec.problem))
    return len(runs.seeds) == job.looks[-1] or is_settled(job.run_spec, runs, precision or 0)


def sound_entries(plan: StudyPlan, archive: Archive) -> dict[str, Entry]:
    """Those that the study still asks for, and that replay."""
    found = {
        index: job
        for index, job in shipped_jobs(plan, archive).items()
        if has_all_its_runs(archive.entries[job.key], plan.jobs[index], plan.precision)
    }
    untried = [] if archive.code == code_digest() else [*found.values()]
    with Workers(loky.cpu_count(), may_use_fewer=True) as workers:
        stale = [*differing(untried, archive, workers)]
    # A changed rule may show at some points only. A changed payoff shows under payoffs alone.
    changed = {job.label for job in stale if job.run_spec.problem.payoff is None}
    changed_payoffs = {job.point for job in stale if job.run_spec.problem.payoff is not None}
    return {
        job.key: archive.entries[job.key]
        for job in found.values()
        if job.label not in changed and job.point not in changed_payoffs
    }


def played_entries(plan: StudyPlan, jobs: list[Job], folder: Path) -> dict[str, Entry]:
    own = dataclasses.replace(plan, jobs=jobs)
    with TerminalProgress() as progress:
        results, failures = run_plan(own, folder, None, None, progress)
    if failures:
        sys.exit("\n".join(failures))
    return {
        entry_key(plan, job): Entry.of(
            done.played,
            label=job.label,
            seed=plan.seed,
            looks=job.looks,
            trials=done.stored["trials"],
        )
        for job, done in zip(own.jobs, results._jobs, strict=True)
    }


def ship(study: Study) -> None:
    path = study.folder / str(study.archive)
    plan = make_plan(dataclasses.replace(study, archive=None))
    keys = {entry_key(plan, job): job for job in plan.jobs if not job.unsuited}
    entries = sound_entries(plan, Archive.read(path)) if path.exists() else {}

    def save() -> None:
        in_order = {key: entries[key] for key in keys if key in entries}
        write_atomically(path, Archive([*study.policies], code_digest(), in_order).as_bytes())

    missing = [job for key, job in keys.items() if key not in entries]
    for label in dict.fromkeys(job.label for job in missing):
        print(f"{study.title}: {label}", flush=True)
        jobs = [job for job in missing if job.label == label]
        entries |= played_entries(plan, jobs, Path("results", "ship", path.stem))
        save()
    save()
    runs = sum(len(entry.arrays["regret"]) for entry in entries.values())
    print(f"{path.name}: {len(entries)} entries, {runs:,} runs, {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    for name in sys.argv[1:] or dict.fromkeys([*BUILT_IN, *STUDIES]):
        if (study := STUDIES.get(name) or Study.load(name)).archive:
            ship(study)
