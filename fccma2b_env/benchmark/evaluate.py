"""Scoring one policy on one problem."""

import contextlib
from collections.abc import Sequence
from typing import Any

from fccma2b_env.benchmark import runs as playing
from fccma2b_env.benchmark.results import Result
from fccma2b_env.benchmark.workers import play_batches
from fccma2b_env.metrics.checkpoints import checked_checkpoints
from fccma2b_env.metrics.runs import in_order_of, joined
from fccma2b_env.policy.declarations import name_of, refuse_if_unsuited
from fccma2b_env.policy.parameters import label_of
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_RUNS
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import run_seeds


def evaluate(
    policy: Any,
    problem: Problem | str | None = None,
    *,
    runs: int = 20,
    seed: int = 0,
    workers: int = 1,
    checkpoints: str | Sequence[int] = "even",
    **settings: Any,
) -> Result:
    """Play a policy for some episodes, and return its regret in each.

    Policies that are evaluated with one seed meet the same instances and the same luck.

    Args:
        policy: A policy, a registered name such as "aae-lcb", or a list with one per agent.
        problem: A `Problem` or a scenario's name. Its settings can also be given as keywords.
        runs: The number of episodes. More runs keep the earlier ones.
        seed: The seed from which the episodes' seeds are derived.
        workers: Processes to use. The result does not depend on them.
        checkpoints: Where the curves are read: "even" or "log" for up to 200 slots, spaced evenly
            or by ratio, or a list of slots. The horizon is always the last.

    Raises:
        ValueError: If the policy's `unsuited` says that it does not apply to the problem.
        Exception: Whatever the policy raises, with a note that gives the seed and the slot.

    Example:
        >>> evaluate("oracle", n_arms=5, horizon=100, runs=3).regret
        array([0., 0., 0.])
    """
    problem = as_problem(problem, **settings)
    policies = as_team(policy, problem.n_agents)
    refuse_if_unsuited(policies, problem)
    runs, workers = checks.whole("runs", runs, 1), checks.whole("workers", workers, 1)
    job = playing.Batch(policies, problem, [], checked_checkpoints(checkpoints, problem.horizon))
    playing.require_room_for_results(runs, [job])
    playing.require_room_to_play(policies, problem, min(workers, runs))
    if runs > MAX_RUNS:  # asked after the memory, so that a refusal gives the size
        raise ValueError(f"runs is {runs:,}, above the limit of {MAX_RUNS:,}.")
    seeds = run_seeds(seed, runs)

    batches, parts = playing.batches(job.with_seeds(seeds.tolist()), workers), []
    with contextlib.closing(play_batches(batches, workers, stop_at_failure=True)) as outcomes:
        for _, outcome in outcomes:
            for failure in outcome.failures:
                error = failure.error or RuntimeError(failure.message)
                names = ", ".join(dict.fromkeys(map(name_of, policies)))
                error.add_note(
                    f"Raised by {names} with seed {failure.seed} in slot {failure.slot}."
                )
                if error.__traceback__ is None:
                    error.add_note(failure.traceback)
                raise error
            if outcome.result is not None:
                parts.append(outcome.result)
    label = policy if isinstance(policy, str) else label_of(policies)
    return in_order_of(joined(parts), seeds)._named(label)
