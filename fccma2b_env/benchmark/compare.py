"""Playing two policies until the runs can tell which is better."""

import sys
import time
from dataclasses import dataclass
from typing import Any

from fccma2b_env.benchmark.evaluate import Evaluation, judging_metric
from fccma2b_env.benchmark.results import Result
from fccma2b_env.benchmark.workers import Workers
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
    one: Any,
    other: Any,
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
    max_runs, workers = checks.whole("max_runs", max_runs, 2), checks.whole("workers", workers, 1)
    first, second = (
        Evaluation(each, problem, seed, max_runs, workers, ()) for each in (one, other)
    )
    looks, progress = looks_for_a_verdict(max_runs), _Progress(max_runs)
    with Workers(workers) as players:
        judge = judging_metric(metric, max_wrong, [first, second], players)
        for runs in looks:
            results = (
                first.extend(runs, players, lambda done: progress.show(0, done)),
                second.extend(runs, players, lambda done: progress.show(1, done)),
            )
            difference = Difference(judge, *results, ERROR / len(looks))
            if difference.verdict != UNDECIDED or any(difference.objections):
                break
    names = first.label, second.label
    if first.label == second.label:
        names = f"the first {first.label}", "the second"
    winner = {BETTER: 0, WORSE: 1}.get(difference.verdict) if judge.better else None
    return Verdict(winner, runs, results, sentences.verdict(*names, difference))


class _Progress:
    """Lines on standard error, ever rarer, so that a log is not flooded."""

    def __init__(self, max_runs: int) -> None:
        self._max_runs, self._done, self._started = max_runs, [0.0, 0.0], time.monotonic()
        self._next_line = self._started + _QUIET_SECONDS

    def show(self, policy: int, done: float) -> None:
        self._done[policy], now = done, time.monotonic()
        if now >= self._next_line:
            self._next_line = now + max(_QUIET_SECONDS, (now - self._started) / 10)
            print(
                f"compare: {int(self._done[0]):,} and {int(self._done[1]):,} runs played, of at "
                f"most {self._max_runs:,} each ({now - self._started:,.0f} s)",
                file=sys.stderr,
                flush=True,
            )
