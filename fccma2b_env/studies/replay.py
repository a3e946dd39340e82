"""Playing a result folder again, from the folder alone: its whole study, or one run as a trace."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fccma2b_env.evaluation import guards
from fccma2b_env.evaluation.batch import RunSpec
from fccma2b_env.evaluation.trace import Trace, trace
from fccma2b_env.metrics.runs import Runs
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem import checks
from fccma2b_env.reports.comparison import JobResult
from fccma2b_env.studies import store
from fccma2b_env.studies.archive import Archive
from fccma2b_env.studies.folder_code import FolderCode, require_stored
from fccma2b_env.studies.jobs import Point, jobs_at
from fccma2b_env.studies.results import StudyResults
from fccma2b_env.studies.shipped import archive_of
from fccma2b_env.studies.study_plan import StudyPlan


def stored_plan(folder: Path, study: dict[str, Any], is_trusted: bool) -> StudyPlan:
    if study["policies"] is None:
        raise ValueError(
            f"{folder} is from a version that did not store the whole study. Run its study file."
        )
    code = FolderCode(folder, study, is_trusted)
    require_stored([point["parameters"] for point in study["points"]])
    points = [
        Point(point["values"], code.problem(point), point["parameters"])
        for point in study["points"]
    ]
    specs = {label: code.policy_spec(label, table) for label, table in study["policies"].items()}
    looks = {label: tuple(counts) for label, counts in study["looks"].items()}
    challengers = {job["policy"] for job in study["cells"] if job["is_challenger"]}
    terms = dict(study["terms"])
    if isinstance(terms["checkpoints"], list):
        terms["checkpoints"] = tuple(terms["checkpoints"])
    cases = {
        point.values.get("case"): point.parameters for point in points if "case" in point.values
    }
    path = archive_of(folder, study)
    file = folder / store.SOURCE_COPY / "study.toml"
    return StudyPlan(
        **{
            key: study[key]
            for key in ("title", "ranked", "max_wrong", "runs", "tuning_runs", "precision", "seed")
        },
        points=points,
        jobs=jobs_at(points, cases, specs, looks, challengers, terms, study["tuning_runs"]),
        warnings=[],
        terms=terms,
        archive=(path, Archive.read(path)) if path else None,
        policies=study["policies"],
        looks=looks,
        file=file if file.is_file() else None,
    )


def _agree(stored: Runs, played: Runs | None) -> bool:
    if played is None:
        return False
    _, here, there = np.intersect1d(stored.seeds, played.seeds, return_indices=True)
    return len(here) > 0 and all(
        np.array_equal(getattr(stored, name)[here], getattr(played, name)[there])
        for name in ("regret", "messages")
    )


def uncompared(stored: StudyResults) -> list[str]:
    """The jobs of which the folder has no run."""
    return [job.name for job in stored._jobs if not (job.result or job.unsuited)]


def disagreements(stored: StudyResults, played: StudyResults) -> list[str]:
    """The jobs in which a run has another regret, or another count of messages, than it had."""
    return [
        old.name
        for old, new in zip(stored._jobs, played._jobs, strict=True)
        if old.result and not _agree(old.result, new.result)
    ]


class StoredRun(NamedTuple):
    """One run of a result folder."""

    job: JobResult
    number: int  # among the study's seeds, from 0
    seed: int
    regret: float


def chosen_run(
    results: StudyResults, policy: str, point: dict[str, Any], number: int | None, seed: int | None
) -> StoredRun:
    """Return the run with the most regret among those that match."""
    seeds = results.study["seeds"]
    if number is not None:
        if seed is not None:
            raise ValueError("Give the run's number or its seed, not both.")
        seed = seeds[checks.whole("run", number, 0, len(seeds) - 1)]
    numbers = {run_seed: number for number, run_seed in enumerate(seeds)}
    runs = []
    for job in results._matching([policy], point):
        if job.result:
            regrets = zip(job.result.seeds.tolist(), job.result.regret.tolist(), strict=True)
            runs += [StoredRun(job, numbers[played], played, regret) for played, regret in regrets]
    runs = [run for run in runs if seed in (None, run.seed)]
    if not runs:
        which = "" if seed is None else f" with seed {seed}"
        raise ValueError(f"{policy} has no finished run{which} there.")
    return max(runs, key=lambda run: run.regret)


def retrace(
    folder: Path, results: StudyResults, run: StoredRun, is_trusted: bool, **narrowing: Any
) -> Trace:
    job = run.job
    in_python = f"In Python, call trace(policy, problem, seed={run.seed})."
    code = FolderCode(folder, results.study, is_trusted)
    try:
        if job.stored["recipes"] is None:
            raise ValueError("The folder does not say which agent of the team played which policy.")
        problem = code.problem(results.study["points"][job.point])
        specs = [code.policy_spec(job.policy, recipe) for recipe in job.stored["recipes"]]
        members = [spec.ready(spec.parameters) for spec in specs]
    except PermissionError:
        raise
    except (ImportError, OSError, TypeError, ValueError) as error:
        raise ValueError(f"{job.policy} cannot be rebuilt here. {error} {in_python}") from error
    team = as_team(members if len(members) > 1 else members[0], problem.n_agents)
    traced = trace(team, problem, run.seed, **narrowing)
    run_spec = RunSpec(team, problem, [], tuple(job.played.slots.tolist()))
    if not guards.has_run(job.played, guards.play_again(run_spec, run.seed)):
        raise ValueError(
            f"{job.policy} has changed: on this seed it plays another run than the stored one, "
            f"which lost {run.regret:,.6g}. Run the study again. {in_python}"
        )
    traced._label = job.policy
    return traced
