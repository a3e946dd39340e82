"""Scoring one policy on one problem."""

import contextlib
from typing import Any

from fccma2b_env.benchmark import runs as playing
from fccma2b_env.benchmark.results import Result, in_order_of, joined
from fccma2b_env.benchmark.workers import play_batches
from fccma2b_env.policy.declarations import name_of, refuse_if_unsuited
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

    Raises:
        ValueError: If the policy's `unsuited` says that it does not apply to the problem.
        Exception: Whatever the policy raises, with a note that gives the seed and the slot.
    """
    problem = as_problem(problem, **settings)
    policies = as_team(policy, problem.n_agents)
    refuse_if_unsuited(policies, problem)
    runs, workers = checks.whole("runs", runs, 1), checks.whole("workers", workers, 1)
    playing.require_room_for_results(runs, problem.n_agents)
    playing.require_room_to_play(policies, problem, min(workers, runs))
    if runs > MAX_RUNS:  # asked after the memory, so that a refusal gives the size
        raise ValueError(f"runs is {runs:,}, above the limit of {MAX_RUNS:,}.")
    seeds = run_seeds(seed, runs)

    batches, parts = playing.batches(policies, problem, seeds.tolist(), workers), []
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
    return in_order_of(joined(parts), seeds)
