"""Scoring one policy on one problem."""

from collections.abc import Iterable, Sequence
from typing import Any

from fccma2b_env.engine.answers import NO_BEST_ARM
from fccma2b_env.evaluation.batch import RunSpec, require_room_for_results, require_room_to_play
from fccma2b_env.evaluation.guards import caution
from fccma2b_env.evaluation.result import Result
from fccma2b_env.evaluation.run_loop import Goal, Series, play, played
from fccma2b_env.evaluation.shared_memory import refuse_shared_memory
from fccma2b_env.evaluation.workers import Workers
from fccma2b_env.metrics.checkpoints import checked_checkpoints
from fccma2b_env.metrics.definitions import (
    ANSWER_METRICS,
    METRICS,
    Metric,
    default_metric,
    metric_named,
)
from fccma2b_env.metrics.stopping import (
    DEFAULT_PRECISION,
    FEWEST_RUNS,
    MOST_RUNS,
    affordable_runs,
    checked_precision,
    is_precise,
    looks_for_precision,
)
from fccma2b_env.policy.declarations import has_oracle, refuse_if_unsuited
from fccma2b_env.policy.parameters import label_of
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_RUNS
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import run_seeds
from fccma2b_env.reports.sentences import short_of_precision


def evaluate(
    policy: object,
    problem: Problem | str | None = None,
    *,
    runs: int | None = None,
    seed: int = 0,
    workers: int = 1,
    checkpoints: str | Sequence[int] = "even",
    precision: float | None = None,
    **settings: Any,
) -> Result:
    """Play a policy for some episodes, and return its regret in each.

    Policies that are evaluated with one seed meet the same instances and the same luck.

    Args:
        policy: A policy, a registered name such as "aae-lcb", or a list with one per agent.
        problem: A `Problem` or a scenario's name. Its settings can also be given as keywords.
        runs: The number of episodes. More runs keep the earlier ones. By default it plays to a
            precision of 0.25: at least 20 runs, and at most 1,000 or about 50 million decisions.
        seed: The seed from which the episodes' seeds are derived.
        workers: Processes to use. The result does not depend on them.
        checkpoints: Where the curves are read: "even" or "log" for up to 200 slots, spaced evenly
            or by ratio, or a list of slots. The horizon is always the last.
        precision: Stop once the regret's safe interval is within this share of its mean, as in
            0.25. `runs` is then the most, 10,000 by default.

    Raises:
        ValueError: If the policy's `unsuited` says that it does not apply to the problem, or if
            its agents share memory.
        Exception: Whatever the policy or a payoff raises, with a note of the seed and the slot.

    Example:
        >>> evaluate("oracle", n_arms=5, horizon=100, runs=3).regret
        array([0., 0., 0.])
    """
    problem = as_problem(problem, **settings)
    precision = checked_precision(precision)
    if runs is None and precision is None:
        runs = affordable_runs(problem)
        precision = DEFAULT_PRECISION
    runs = checks.whole("runs", MOST_RUNS if runs is None else runs, 1)
    workers = checks.whole("workers", workers, 1)
    series = new_series(policy, problem, seed, runs, workers, checkpoints)
    goal = Goal(series, [runs] if precision is None else looks_for_precision(FEWEST_RUNS, runs))
    with Workers(workers) as players:
        play([goal], players, lambda goals: precise(goals, precision))
    if precision is not None and not precise([goal], precision):
        caution([short_of_precision(series.label, goal.result, precision)])
    return goal.result


def precise(goals: Iterable[Goal], precision: float | None) -> list[Goal]:
    """Return the goals that have enough runs."""
    return [goal for goal in goals if is_settled(goal.series.run_spec, goal.result, precision or 0)]


def is_settled(run_spec: RunSpec, result: Result, precision: float) -> bool:
    """An oracle's regret of 0 has no precision to reach."""
    is_flawless = has_oracle(run_spec.policies) and not result.regret.any()
    return is_flawless or is_precise(result, precision)


def new_series(
    policy: object,
    problem: Problem,
    seed: int,
    most_runs: int,
    workers: int,
    checkpoints: str | Sequence[int],
) -> Series:
    """A series without runs, for a policy as a user gives it. All that would stop it is refused."""
    team = as_team(policy, problem.n_agents)
    run_spec = RunSpec(team, problem, [], checked_checkpoints(checkpoints, problem.horizon))
    require_room_for_results([(run_spec, most_runs)])
    require_room_to_play(team, problem, min(workers, most_runs))
    if most_runs > MAX_RUNS:  # asked after the memory, so that a refusal gives the size
        raise ValueError(f"runs is {most_runs:,}, above the limit of {MAX_RUNS:,}.")
    seeds = run_seeds(seed, most_runs).tolist()
    refuse_if_unsuited(team, problem, seeds)
    refuse_shared_memory(team, problem)
    return Series(run_spec.with_seeds(seeds), policy if isinstance(policy, str) else label_of(team))


def judging_metric(
    name: str | None, max_wrong: float, rivals: Sequence[Series], workers: Workers
) -> Metric:
    """The metric that a user names for some series on one problem."""
    problem = rivals[0].run_spec.problem
    max_wrong = checks.real("max_wrong", max_wrong, 0, 1)
    if name is None:
        return default_metric(problem.messages_cost)
    refuse_meaningless_answers([name], problem)
    if name in (*METRICS, *ANSWER_METRICS):
        return metric_named(name, (), max_wrong)
    # It is a record, or a slip that one run is enough to find.
    return metric_named(name, played(rivals, 1, workers))


def refuse_meaningless_answers(metrics: Sequence[str], problem: Problem) -> None:
    of_answers = [name for name in ANSWER_METRICS if name in metrics]
    if of_answers and not all(drawn.has_answers for drawn in problem.alternatives):
        raise ValueError(f"{of_answers[0]} cannot be measured. {NO_BEST_ARM}")
