"""Playing two policies until the runs can tell which is better."""

import sys
import time
from dataclasses import dataclass
from typing import Any

from fccma2b_env.evaluation.evaluate import judging_metric, new_series
from fccma2b_env.evaluation.result import Result
from fccma2b_env.evaluation.run_loop import Goal, Progress, play
from fccma2b_env.evaluation.workers import Workers
from fccma2b_env.metrics.definitions import MAX_WRONG
from fccma2b_env.metrics.statistics import ERROR
from fccma2b_env.metrics.stopping import MOST_RUNS, looks_for_a_verdict
from fccma2b_env.metrics.verdicts import BETTER, UNDECIDED, WORSE, Difference
from fccma2b_env.problem import checks
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.problem import Problem
from fccma2b_env.reports import sentences

_QUIET_SECONDS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """What `compare` found. Printed, it is one sentence.

    Attributes:
        winner: 0 for the first policy, 1 for the second, or None if the runs cannot tell. A record
            has a winner only if a policy's `metrics` say which way is better.
        runs: How many each policy played.
        results: Both policies' `Result`. Their curves hold the horizon alone.
    """

    winner: int | None
    runs: int
    results: tuple[Result, Result]
    _sentence: str

    def __repr__(self) -> str:
        return self._sentence


def compare(
    one: object,
    other: object,
    problem: Problem | str | None = None,
    *,
    metric: str | None = None,
    max_wrong: float = MAX_WRONG,
    max_runs: int = MOST_RUNS,
    seed: int = 0,
    workers: int = 1,
    **settings: Any,
) -> Verdict:
    """Play two policies on the same seeds, and double the runs until they tell which is better.

    The 5% chance of a wrong winner is divided among those looks, so stopping early keeps it. A
    comparison that takes long shows its progress on standard error.

    Args:
        one: A policy, a registered name, or a list with one of those per agent.
        other: Its rival.
        problem: A `Problem` or a scenario's name. Its settings can also be given as keywords.
        metric: Whose mean decides: by default the regret plus the cost of any messages. Lower is
            better, but for the scores. A record's name will do.
        max_wrong: By "last_answer_slot", a policy is judged only if its share of wrong answers
            may be this or less.
        max_runs: Give up after this many runs of each.
        seed: The seed from which the episodes' seeds are derived, as in `evaluate`.
        workers: Processes to use. The result does not depend on them.

    Example:
        >>> compare("random", "thompson", n_arms=5, horizon=300).winner
        1
    """
    problem = as_problem(problem, **settings)
    max_runs = checks.whole("max_runs", max_runs, 2)
    workers = checks.whole("workers", workers, 1)
    first = new_series(one, problem, seed, max_runs, workers, ())
    second = new_series(other, problem, seed, max_runs, workers, ())
    looks = looks_for_a_verdict(max_runs)
    goals = [Goal(first, looks), Goal(second, looks)]

    def difference_so_far() -> Difference:
        return Difference(judge, goals[0].result, goals[1].result, ERROR / len(looks))

    def decided(both: list[Goal]) -> list[Goal]:
        so_far = difference_so_far()
        return both if so_far.verdict != UNDECIDED or any(so_far.objections) else []

    with Workers(workers) as players:
        judge = judging_metric(metric, max_wrong, [first, second], players)
        play(goals, players, decided, _LinesOnStandardError())
    difference = difference_so_far()
    names = first.label, second.label
    if first.label == second.label:
        names = f"the first {first.label}", "the second"
    winner = {BETTER: 0, WORSE: 1}.get(difference.verdict) if judge.better else None
    results = goals[0].result, goals[1].result
    return Verdict(winner, goals[0].runs, results, sentences.verdict(*names, difference))


class _LinesOnStandardError(Progress):
    """They become ever rarer, so that a log is not flooded."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._next_line = self._started + _QUIET_SECONDS

    def show(self, fraction: float, runs_done: int, runs_planned: int) -> None:
        now = time.monotonic()
        if now >= self._next_line:
            seconds = now - self._started
            self._next_line = now + max(_QUIET_SECONDS, seconds / 10)
            line = f"compare: {runs_done:,} of at most {runs_planned:,} runs ({seconds:,.0f} s)"
            print(line, file=sys.stderr, flush=True)
