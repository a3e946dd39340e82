"""Taking a study's baselines from its archive, which is a cache and never a claim.

Some of its runs are played again before any is used. While the code is that which made the
archive, a few show whether this machine plays alike. After any edit, every entry is tried.
"""

import contextlib
import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fccma2b_env.evaluation.evaluate import new_series
from fccma2b_env.evaluation.guards import caution, telling_seeds
from fccma2b_env.evaluation.result import Result
from fccma2b_env.evaluation.run_loop import Progress, played
from fccma2b_env.evaluation.user_files import baselines_digest
from fccma2b_env.evaluation.workers import Workers
from fccma2b_env.jit.cache import SOURCE_DIGEST
from fccma2b_env.metrics.definitions import REGRET, REGRET_WITH_COST
from fccma2b_env.policy.declarations import distinct
from fccma2b_env.policy.registry import built_in_names
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem
from fccma2b_env.reports.sentences import listed
from fccma2b_env.studies import keys, store
from fccma2b_env.studies.archive import Archive, ArchivedResult, Entry
from fccma2b_env.studies.jobs import Job
from fccma2b_env.studies.policy_specs import new_policy_spec
from fccma2b_env.studies.study import DEFAULT_POLICIES
from fccma2b_env.studies.study_plan import StudyPlan
from fccma2b_env.studies.upgrade import upgraded_trials

_FOLDER = "shipped"
_AFRESH = "Those baselines are played afresh; --runs limits how long."


def code_digest() -> str:
    return hashlib.sha256((SOURCE_DIGEST + baselines_digest()).encode()).hexdigest()[:24]


def entry_key(plan: StudyPlan, job: Job) -> str:
    """Of all that a study says of a job before it is tuned, but for the limits on its runs."""
    recipes = [each.scored.recipes for each in job.candidates] or job.recipes
    terms = plan.terms | ({} if job.candidates else {"tuning_runs": None})
    losses = (
        (REGRET_WITH_COST,) if job.run_spec.problem.messages_cost else (REGRET, REGRET_WITH_COST)
    )
    if job.candidates and plan.judge not in losses:
        terms["tuned_by"] = plan.judge.name
    text = json.dumps([job.run_spec.problem.digest, recipes, terms], sort_keys=True, default=repr)
    return "shipped-" + hashlib.sha256(text.encode()).hexdigest()[:24]


def _as_shipped(job: Job, key: str, entry: Entry) -> Job:
    trials = upgraded_trials(entry.facts["trials"])
    for trial in trials:
        if trial["outcome"]["chosen"]:
            by_parameters = (
                each for each in job.candidates if each.parameters == trial["parameters"]
            )
            job = next(by_parameters).scored
    runs = len(entry.arrays["regret"])
    return dataclasses.replace(
        job, key=key, trials=trials, looks=(runs,), is_shipped=True, is_challenger=False
    )


def shipped_jobs(plan: StudyPlan, archive: Archive) -> dict[int, Job]:
    """By their index in the plan, those that the archive has."""
    found = {}
    is_as_spelled: dict[int, bool] = {}  # by policy
    for index, job in enumerate(plan.jobs):
        if job.is_baseline and (key := entry_key(plan, job)) in archive.entries:
            policy = id(job.run_spec.policies[0])
            if policy not in is_as_spelled:
                is_as_spelled[policy] = _is_what_its_recipes_make(job)
            if is_as_spelled[policy]:
                found[index] = _as_shipped(job, key, archive.entries[key])
    return found


def _is_what_its_recipes_make(job: Job) -> bool:
    """An object may hold more than its recipe says, such as weights that were changed."""
    specs = [new_policy_spec(job.label, recipe, []) for recipe in job.recipes]
    made = {keys.code_digest([spec.ready(spec.parameters)]) for spec in specs}
    return made == {keys.code_digest([policy]) for policy in distinct(job.run_spec.policies)}


def differing(jobs: list[Job], archive: Archive, workers: Workers) -> Iterator[Job]:
    """Those of which some runs, the worst among them, come out otherwise now."""
    results = [archived(archive.entries[job.key], job.recipes, dict) for job in jobs]
    batches = [
        job.run_spec.with_seeds(telling_seeds(own)) for job, own in zip(jobs, results, strict=True)
    ]
    for index, outcome in workers.play(batches, stop_at_failure=True):
        if outcome.failures or outcome.result is None or not _has(results[index], outcome.result):
            yield jobs[index]


def _has(archived: Result, again: Result) -> bool:
    """With their floors, since new runs will stand beside them."""
    rows = {seed: row for row, seed in enumerate(archived.seeds.tolist())}
    floors = archived.random_regret[[rows[seed] for seed in again.seeds.tolist()]]
    return archived._holds(again) and bool((floors == again.random_regret).all())


def with_shipped_runs(
    plan: StudyPlan, folder: Path, workers: Workers, progress: Progress
) -> StudyPlan:
    """The plan, with each job that can be taken from its archive. The folder gets a copy."""
    assert plan.archive is not None
    path, archive = plan.archive
    found = shipped_jobs(plan, archive)
    lacking = [
        job.label
        for index, job in enumerate(plan.jobs)
        if index not in found and not (job.is_challenger or job.unsuited)
    ]
    if lacking:
        caution([f"The study was changed, so no runs ship for {_names(lacking)}. {_AFRESH}"])
    copy = folder / _FOLDER / f"{hashlib.sha256(path.read_bytes()).hexdigest()[:24]}.runs"
    stale = _stale_labels([*found.values()], archive, copy.with_suffix(".json"), workers, progress)
    if stale:
        caution([f"The shipped runs of {_names(stale)} come out otherwise here. {_AFRESH}"])
    found = {index: job for index, job in found.items() if job.label not in stale}
    if not found:
        return plan
    if not copy.exists() or copy.read_bytes() != path.read_bytes():
        store.write_atomically(copy, path.read_bytes())
    runs = sum(job.looks[-1] for job in found.values())
    progress.say(f"Taking {runs:,} runs of the baselines from the package, after replaying some.")
    jobs = [found.get(index, job) for index, job in enumerate(plan.jobs)]
    return dataclasses.replace(plan, jobs=jobs, archive_copy=copy.name)


def _names(labels: Any) -> str:
    return listed([*dict.fromkeys(labels)], 4)


def _stale_labels(
    jobs: list[Job], archive: Archive, memo: Path, workers: Workers, progress: Progress
) -> list[str]:
    """`memo` keeps the keys that this code has replayed in this folder."""
    code = code_digest()
    replayed = set[str]()
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        replayed = {*json.loads(memo.read_bytes())[code]}
    untried = [job for job in jobs if code != archive.code and job.key not in replayed]
    if untried:
        progress.say("The code is not that which made the shipped runs, so each baseline is tried.")
        progress.prepare([policy for job in untried for policy in job.run_spec.policies])
    stale = [job.label for job in differing(untried, archive, workers)]
    sound = [job for job in jobs if job.label not in stale]
    progress.prepare([policy for job in _a_few(sound) for policy in job.run_spec.policies])
    if [*differing(_a_few(sound), archive, workers)]:  # this machine plays otherwise
        return [job.label for job in jobs]
    if untried:
        store.write_atomically(
            memo, json.dumps({code: sorted(replayed | {job.key for job in sound})})
        )
    return stale


def _a_few(jobs: list[Job]) -> list[Job]:
    """One at each point, and if it can be, of a rule that the quickstart has compiled."""
    by_point: dict[int, Job] = {}
    for job in sorted(jobs, key=lambda job: job.recipes[0]["use"] not in DEFAULT_POLICIES):
        by_point.setdefault(job.point, job)
    return [*by_point.values()]


def archive_of(folder: Path, study: Mapping[str, Any]) -> Path | None:
    """The folder's copy, if its study took runs from one."""
    name = study["archive"]
    return store.home_of(folder) / _FOLDER / Path(name).name if name else None


def shipped_parts(folder: Path, study: Mapping[str, Any]) -> dict[str, list[Result]]:
    """By key, the runs that a folder's study took from an archive."""
    if (path := archive_of(folder, study)) is None:
        return {}
    entries = Archive.read(path).entries
    parts = {}
    for job in study["cells"]:
        if job["key"] in entries:
            settings = functools.partial(store.load_problem, folder, study["points"][job["point"]])
            parts[job["key"]] = [archived(entries[job["key"]], job["recipes"], settings)]
    return parts


def archived(entry: Entry, recipes: list[dict[str, Any]], settings: Any) -> Result:
    def play() -> Result:
        import loky

        # A folder must not make us import whatever it names.
        checks.choice("shipped baseline", recipes[0]["use"], [*built_in_names().values()])
        made = new_policy_spec(entry.facts["label"], recipes[0], [])
        runs = len(entry.arrays["regret"])
        slots = entry.arrays["slots"].tolist()
        policy = made.ready(made.parameters)
        problem = Problem(**settings())
        with Workers(loky.cpu_count(), may_use_fewer=True) as workers:
            series = new_series(policy, problem, entry.facts["seed"], runs, workers.count, slots)
            return played([series], runs, workers)[0]

    return ArchivedResult(entry, play)
