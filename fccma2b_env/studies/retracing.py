"""Playing a stored run again, from what its result folder says of the policy and the problem."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fccma2b_env.benchmark import replays
from fccma2b_env.benchmark.runs import RunSpec
from fccma2b_env.benchmark.tracing import Trace, trace
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem import checks
from fccma2b_env.reports.comparison import JobResult
from fccma2b_env.studies.results import StudyResults
from fccma2b_env.studies.source_copy import FolderCode


class StoredRun(NamedTuple):
    """One run of a result folder."""

    job: JobResult
    number: int  # among the study's seeds, from 0
    seed: int
    regret: float


def chosen_run(
    results: StudyResults, policy: str, point: dict[str, Any], number: int | None, seed: int | None
) -> StoredRun:
    """Of the runs that match, the one with the most regret."""
    seeds = results.study["seeds"]
    if number is not None:
        if seed is not None:
            raise ValueError("Give the run's number or its seed, not both.")
        seed = seeds[checks.whole("run", number, 0, len(seeds) - 1)]
    numbers = {own: number for number, own in enumerate(seeds)}
    runs = [
        StoredRun(job, numbers[own], own, regret)
        for job in results._matching([policy], point)
        if job.result
        for own, regret in zip(job.result.seeds.tolist(), job.result.regret.tolist(), strict=True)
        if seed in (None, own)
    ]
    if not runs:
        which = "" if seed is None else f" with seed {seed}"
        raise ValueError(f"{policy} has no finished run{which} there.")
    return max(runs, key=lambda run: run.regret)


def retrace(
    folder: Path, results: StudyResults, run: StoredRun, say: Callable[[str], Any], **narrowing: Any
) -> Trace:
    job, point = run.job, results.study["points"][run.job.point]
    in_python = f"In Python, call trace(policy, problem, seed={run.seed})."
    try:
        code, recipes = FolderCode(folder, [job.stored["key"]]), job.stored["recipes"]
        if recipes is None:
            raise ValueError("The folder does not say which agent of the team played which policy.")
        if notice := code.notice([*recipes, point["problem"].get("payoff", {})]):
            say(notice)
        problem = code.problem(point)
        policy_specs = [code.policy_spec(job.policy, recipe) for recipe in recipes]
        team = [policy_spec.ready(policy_spec.parameters) for policy_spec in policy_specs]
    except (ImportError, OSError, TypeError, ValueError) as error:
        raise ValueError(f"{job.policy} cannot be rebuilt here. {error} {in_python}") from error
    policies = as_team(team if len(team) > 1 else team[0], problem.n_agents)
    traced = trace(policies, problem, run.seed, **narrowing)
    run_spec = RunSpec(policies, problem, [], tuple(job.played.slots.tolist()))
    now = replays.replay(run_spec, run.seed).result
    if not replays.has_run(job.played, now):
        raise ValueError(
            f"{job.policy} has changed: on this seed it plays another run than the stored one, "
            f"which lost {run.regret:,.6g}. Run the study again. {in_python}"
        )
    traced._label = job.policy
    return traced
