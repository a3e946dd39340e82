"""Playing a batch of runs, in whichever process it is sent to."""

import contextlib
import traceback
import uuid
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.episode import N_OUR_CURVES, Episode, stats_of
from fccma2b_env.engine.floor import Floors
from fccma2b_env.engine.memory import episode_bytes, require_room
from fccma2b_env.engine.payoff import payoffs_blame
from fccma2b_env.engine.simulator import Simulator
from fccma2b_env.engine.spec import EpisodeSpec, default_comm_spec
from fccma2b_env.evaluation.result import Result
from fccma2b_env.metrics.checkpoints import Checkpoints, checkpoint_slots
from fccma2b_env.metrics.definitions import ANSWER_METRICS, METRICS, agreed_directions
from fccma2b_env.metrics.runs import PER_RUN, joined
from fccma2b_env.players.batched import MOST_RUNS_IN_BLOCK, BatchedRuns, is_one_batched
from fccma2b_env.players.player import HOOKS
from fccma2b_env.players.runner import EpisodeRunner, Team
from fccma2b_env.policy.compiled import is_compiled
from fccma2b_env.policy.declarations import (
    Policy,
    comm_spec_of,
    declarations_of,
    distinct,
    episode_spec_of,
    without_sharing,
)
from fccma2b_env.policy.machine_code import machine_code_of
from fccma2b_env.policy.rule_agent import numbers_kept
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.limits import require_memory
from fccma2b_env.problem.locked_runs import locked_share
from fccma2b_env.problem.payoff_setting import metrics_of
from fccma2b_env.problem.problem import Problem

# A batch is about a third of a second of work: little to lose, and worth sending to a worker.
_DECISIONS_PER_BATCH = {"compiled": 3_000_000, "batched": 300_000, "python": 30_000}
_SET_UP_IN_DECISIONS = 500  # of one agent, for each run
_CELLS_PER_BLOCK = 20_000
_BYTES_PER_BLOCK = 30_000_000


@dataclass(frozen=True)
class RunSpec:
    """Some runs to play: a team, a problem, and a seed for each run."""

    policies: list[Policy]  # one per agent
    problem: Problem
    seeds: list[int]
    checkpoints: Checkpoints = "even"
    occasion: str = field(default_factory=lambda: uuid.uuid4().hex)  # see `Floors`

    def __post_init__(self) -> None:
        clashes = metrics_of(self.problem.payoff).keys() & {*METRICS, *ANSWER_METRICS}
        if clashes:
            raise ValueError(f"The payoff's metric {min(clashes)} has a name of ours. Rename it.")

    def with_seeds(self, seeds: list[int]) -> "RunSpec":
        return replace(self, seeds=seeds)

    @property
    def parts(self) -> list[object]:
        """All whose code decides the runs: the policies, and any payoff."""
        payoff = self.problem.payoff
        return [*self.policies] if payoff is None else [*self.policies, payoff]

    @property
    def directions(self) -> dict[str, str]:
        """By record or payoff's metric, whether a higher or a lower value is better."""
        declared = [declarations_of(policy).metrics for policy in distinct(self.policies)]
        return agreed_directions([*declared, metrics_of(self.problem.payoff)])

    @property
    def slots(self) -> NDArray[np.int64]:
        return checkpoint_slots(self.checkpoints, self.problem.horizon)

    @property
    def decisions_per_run(self) -> float:
        problem = self.problem
        return (
            float(problem.rates.sum()) * problem.horizon + _SET_UP_IN_DECISIONS * problem.n_agents
        )


@dataclass(frozen=True)
class Failure:
    """A run in which the policy or the payoff raised. Slot 0 means before the first."""

    seed: int
    slot: int
    message: str
    traceback: str
    payoffs_blame: str | None  # a sentence, if it was the payoff
    error: BaseException | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Outcome:
    """What a batch gave."""

    result: Result | None
    failures: list[Failure]
    worker: Hashable = None  # equal for the workers that share a machine and its settings


def load_of(batch: RunSpec) -> float:
    """A rough cost, where 1 is that of a full batch."""
    kind = "compiled" if all(map(is_compiled, batch.parts)) else "python"
    kind = "batched" if is_one_batched(batch.policies) else kind
    return len(batch.seeds) * batch.decisions_per_run / _DECISIONS_PER_BATCH[kind]


def _block_size(run_spec: RunSpec) -> float:
    """Enough rows to spread a call's cost, and few enough to stay in the CPU's cache."""
    cells = run_spec.problem.n_agents * run_spec.problem.n_arms
    in_memory = _BYTES_PER_BLOCK / episode_bytes(
        episode_spec_of(run_spec.problem, run_spec.policies)
    )
    return min(_CELLS_PER_BLOCK / cells, in_memory, MOST_RUNS_IN_BLOCK)


def batches(run_spec: RunSpec, at_least: int) -> list[RunSpec]:
    seeds = run_spec.seeds
    size = (
        _block_size(run_spec)
        if is_one_batched(run_spec.policies)
        else 1 / load_of(run_spec.with_seeds([0]))
    )
    size = max(1, int(min(size, len(seeds) / at_least)))
    return [
        run_spec.with_seeds(seeds[first : first + size]) for first in range(0, len(seeds), size)
    ]


def numbers_in_states(policies: list[Policy], problem: Problem) -> int:
    """The most that one compiled agent keeps."""
    compiled = filter(is_compiled, distinct(policies))
    return max((numbers_kept(policy, problem) for policy in compiled), default=0)


def require_room_to_play(policies: list[Policy], problem: Problem, workers: int) -> None:
    numbers = numbers_in_states(policies, problem)
    require_room(episode_spec_of(problem, policies), processes=workers, numbers_per_agent=numbers)


def result_bytes(run_spec: RunSpec) -> int:
    """Return the size of one run's results."""
    return 8 * (
        (N_OUR_CURVES + len(metrics_of(run_spec.problem.payoff))) * len(run_spec.slots)
        + 4 * run_spec.problem.n_agents
        + run_spec.problem.n_arms
        + len(PER_RUN)
    )


def require_room_for_results(run_specs: list[tuple[RunSpec, int]]) -> None:
    """Refuse results that cannot fit, given the number of runs of each run spec."""
    n_bytes = sum(runs * result_bytes(run_spec) for run_spec, runs in run_specs)
    what = f"Holding the results of {sum(runs for _, runs in run_specs):,} runs"
    require_memory(3 * n_bytes, what, "Ask for fewer runs.")  # batches, joined, in order


def play_batch(
    batch: RunSpec, on_progress: Callable[[float], None], stop_at_failure: bool
) -> Outcome:
    """Play each seed. `on_progress` is told how many runs are done, in fractions."""
    if is_one_batched(batch.policies):
        return _play_block(batch, on_progress, stop_at_failure)
    problem = batch.problem
    slots = batch.slots
    floors = Floors(problem, batch.occasion)
    team = Team(batch.policies, slots)
    rows = []
    failures = []
    for done, seed in enumerate(batch.seeds):
        instance = problem.instance(seed)
        runner = None
        try:
            runner = team.start(instance)
            runner.advance(problem.horizon, lambda slot: on_progress(done + slot / problem.horizon))  # noqa: B023
            curves = runner.rollout.curves.copy()  # the next run fills the same array
            rows.append(_measured(runner.episode, instance, curves, runner.records(), floors))
        except (Exception, SystemExit) as error:
            failures.append(
                _failure(error, seed, 0 if runner is None else runner.episode.clock.slot)
            )
            if stop_at_failure:
                break
        on_progress(done + 1)
    return Outcome(_result_of(rows, batch) if rows else None, failures)


def _play_block(
    batch: RunSpec, on_progress: Callable[[float], None], stop_at_failure: bool
) -> Outcome:
    block = BatchedRuns(batch.problem, batch.seeds)
    floors = Floors(batch.problem, batch.occasion)
    try:
        curves = block.play(batch.policies[0], batch.slots, on_progress)
        runs = zip(block.episodes, block.instances, curves, strict=True)
        rows = [_measured(*run, {}, floors) for run in runs]
        block.close()
    except (Exception, SystemExit) as error:
        if len(batch.seeds) == 1:
            return Outcome(None, [_failure(error, batch.seeds[0], block.slot)])
    else:
        return Outcome(_result_of(rows, batch), [])
    return _play_halves(batch, on_progress, stop_at_failure)


def _play_halves(
    batch: RunSpec, on_progress: Callable[[float], None], stop_at_failure: bool
) -> Outcome:
    """One call serves all of a block's runs, so only smaller blocks show which of them fail."""
    middle = len(batch.seeds) // 2
    first = _play_block(batch.with_seeds(batch.seeds[:middle]), on_progress, stop_at_failure)
    if first.failures and stop_at_failure:
        return first
    rest = batch.with_seeds(batch.seeds[middle:])
    second = _play_block(rest, lambda runs: on_progress(middle + runs), stop_at_failure)
    results = [half.result for half in (first, second) if half.result is not None]
    return Outcome(joined(results) if results else None, first.failures + second.failures)


def _failure(error: BaseException, seed: int, slot: int) -> Failure:
    message = f"{type(error).__name__}: {error}"
    return Failure(seed, slot, message, traceback.format_exc(), payoffs_blame(error), error)


def _measured(
    episode: Episode,
    instance: Instance[Problem],
    curves: NDArray[np.float64],
    records: dict[str, Any],
    floors: Floors,
) -> dict[str, Any]:
    """A finished run's row of each array of a `Result`."""
    stats = stats_of(episode, instance.problem)
    if both := records.keys() & stats.totals.keys():
        raise ValueError(f"The policy records {min(both)}, which is one of the payoff's metrics.")
    return vars(stats) | {
        "seeds": instance.seed,
        "pulls": stats.pulls.sum(axis=0),
        "regret_curve": curves[0],
        "worst_agent_curve": curves[1],
        "message_curve": curves[2].astype(np.int64),
        "random_regret": floors.of(episode, instance),
        "random_totals": floors.totals(),
        "regret_fell": episode.has_payoff and episode.payoff.regret_fell,
        "records": records,
        "totals": dict(zip(stats.totals, curves[N_OUR_CURVES:], strict=True)),
    }


def _result_of(rows: list[dict[str, Any]], batch: RunSpec) -> Result:
    names = [name for name in PER_RUN if name in rows[0]]
    columns: dict[str, Any] = {name: np.array([row[name] for row in rows]) for name in names}
    columns["locked_share"] = np.full(len(rows), locked_share(batch.problem))
    nobody = np.full(len(rows[0]["agent_regret"]), np.nan)
    records = {
        name: np.array([row["records"].get(name, nobody) for row in rows])
        for name in sorted({name for row in rows for name in row["records"]})
    }
    totals = {name: np.array([row["totals"][name] for row in rows]) for name in rows[0]["totals"]}
    columns["random_totals"] = rows[0]["random_totals"]
    return Result(slots=batch.slots, records=records, totals=totals, **columns)


def warm_up(policies: Iterable[Policy]) -> None:
    """Compile what the policies need, or load it from the cache, so that workers only load it."""
    problem = Problem(n_arms=1, n_agents=1)
    for policy in distinct(policies):
        if not is_compiled(policy):
            continue
        with contextlib.suppress(Exception):  # reported by the runs themselves
            hooks = HOOKS if comm_spec_of(problem, policy).speaks else ()
            for method in ("choose", *hooks):
                if hasattr(without_sharing(policy), method):
                    machine_code_of(without_sharing(policy)).address(method)
    episode_spec = EpisodeSpec(problem, (default_comm_spec(problem),), by_sender=False)
    (simulator := Simulator()).start(problem.instance(0), episode_spec)
    EpisodeRunner(simulator, [None]).advance(1)
