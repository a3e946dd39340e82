"""Playing a batch of runs, in whichever process it is sent to."""

import contextlib
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fccma2b_env.benchmark.results import N_CHECKPOINTS, Result, checkpoints, joined
from fccma2b_env.engine.compiling import source_digest
from fccma2b_env.engine.episode import require_room, stats_of
from fccma2b_env.envs.match import Match, Player, wants_senders
from fccma2b_env.envs.observations import new_table
from fccma2b_env.policy.compiled import is_compiled
from fccma2b_env.policy.contract import declared
from fccma2b_env.policy.rules import rule_of
from fccma2b_env.problem.limits import require_memory
from fccma2b_env.problem.problem import Problem

# A batch is about a third of a second of work: little to lose, and worth sending to a worker.
_DECISIONS_PER_BATCH = {"compiled": 3_000_000, "python": 30_000}
_SET_UP_IN_DECISIONS = 500  # of one agent, for each run


def rules_digest() -> str:
    """A digest of everything, besides the problem and the policy, that decides a run's result."""
    problem = (
        f"problem/{name}.py" for name in ("instance", "outcomes", "problem", "seeds", "topology")
    )
    playing = ("envs/observations.py", "envs/match.py", "benchmark/runs.py", "benchmark/results.py")
    return f"{source_digest(*problem, *playing)} with NumPy {np.__version__}"


@dataclass(frozen=True)
class Batch:
    policies: list[Any]  # one per agent
    problem: Problem
    seeds: list[int]

    @property
    def decisions_per_run(self) -> float:
        problem = self.problem
        return (
            float(problem.rates.sum()) * problem.horizon + _SET_UP_IN_DECISIONS * problem.n_agents
        )


@dataclass(frozen=True)
class Failure:
    """A run in which the policy raised. Slot 0 means before the first."""

    seed: int
    slot: int
    message: str
    traceback: str
    error: BaseException | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Outcome:
    result: Result | None
    failures: list[Failure]


def load_of(batch: Batch) -> float:
    """A rough cost, where 1 is that of a full batch."""
    kind = "compiled" if all(map(is_compiled, batch.policies)) else "python"
    return len(batch.seeds) * batch.decisions_per_run / _DECISIONS_PER_BATCH[kind]


def batches(policies: list[Any], problem: Problem, seeds: list[int], at_least: int) -> list[Batch]:
    size = max(1, int(min(1 / load_of(Batch(policies, problem, [0])), len(seeds) / at_least)))
    return [
        Batch(policies, problem, seeds[first : first + size])
        for first in range(0, len(seeds), size)
    ]


def require_room_to_play(policies: list[Any], problem: Problem, workers: int) -> None:
    by_sender = any(declared(policy, "by_sender") for policy in policies)
    rows = max(declared(policy, "memory_rows", 0) for policy in policies)
    # Each agent's generator and its context's list of arms, beside its memory.
    beside = problem.n_agents * (2_000 + (16 + 16 * rows) * problem.n_arms)
    require_room(problem, by_sender, processes=workers, beside=beside)


def require_room_for_results(runs: int, n_agents: int) -> None:
    n_bytes = 3 * 8 * runs * (N_CHECKPOINTS + n_agents + 6)  # batches, joined, and in order
    require_memory(n_bytes, f"Holding the results of {runs:,} runs", "Ask for fewer runs.")


def play_batch(
    batch: Batch, on_progress: Callable[[float], None], stop_at_failure: bool
) -> Outcome:
    """Play each seed. `on_progress` is told how many runs are done, in fractions."""
    problem, slots = batch.problem, checkpoints(batch.problem.horizon)
    results, failures = [], []
    for done, seed in enumerate(batch.seeds):
        instance, match = problem.instance(seed), None
        try:
            players = [
                Player(policy, instance, index) for index, policy in enumerate(batch.policies)
            ]
            match = Match(new_table(instance, wants_senders(players)), players, slots)
            match.advance(problem.horizon, lambda slot: on_progress(done + slot / problem.horizon))  # noqa: B023
        except (Exception, SystemExit) as error:
            slot = 0 if match is None else match.table.episode.clock.slot
            message = f"{type(error).__name__}: {error}"
            failures.append(Failure(seed, slot, message, traceback.format_exc(), error))
            if stop_at_failure:
                break
        else:
            stats = stats_of(match.table.episode, problem)
            row = {
                "seeds": seed,
                "regret": stats.regret,
                "agent_regret": stats.agent_regret,
                "regret_curve": match.team.curve,
                "messages": stats.messages,
                "cost": stats.cost,
                "honest_regret": stats.honest_regret,
                "random_regret": stats.pulls.sum() * instance.gaps.mean(),
            }
            results.append(
                Result(slots=slots, **{name: np.array([value]) for name, value in row.items()})
            )
        on_progress(done + 1)
    return Outcome(joined(results) if results else None, failures)


def warm_up(policies: Iterable[Any]) -> None:
    """Compile what the policies need, or load it from the cache, so that workers only load it."""
    for policy in {id(policy): policy for policy in policies}.values():
        if is_compiled(policy):
            with contextlib.suppress(Exception):  # reported by the runs themselves
                rule_of(policy)
    Match(new_table(Problem(n_arms=1, n_agents=1).instance(0), False), [None]).advance(1)
