"""When enough runs have been played.

That is asked only at fixed numbers of runs, the *looks*, and always of the first seeds. So the
answer depends neither on the workers nor on what was stored before.
"""

import math
from typing import Any

import numpy as np

from fccma2b_env.metrics.definitions import REGRET, Metric
from fccma2b_env.metrics.runs import Runs
from fccma2b_env.metrics.statistics import ERROR, Interval, runs_needed
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem

FEWEST_RUNS = 20
MOST_RUNS = 10_000  # by default, where a verdict or a given precision ends the play
TUNING_RUNS = 300  # fewer favour a bold candidate, whose rare bad run they miss
# Where the user gives neither runs nor a precision.
DEFAULT_PRECISION = 0.25
DEFAULT_MOST_RUNS = 1_000
DEFAULT_MOST_DECISIONS = 50_000_000


def affordable_runs(problem: Problem, most_decisions: int = DEFAULT_MOST_DECISIONS) -> int:
    """The most runs that are played unless the user asks for more."""
    decisions_per_run = max(1.0, float(problem.rates.sum()) * problem.horizon)
    return min(DEFAULT_MOST_RUNS, max(FEWEST_RUNS, int(most_decisions / decisions_per_run)))


def _looks(first: int, most: int, growth: float) -> tuple[int, ...]:
    looks = [min(first, most)]
    while looks[-1] < most:
        looks.append(min(math.ceil(growth * looks[-1]), most))
    return tuple(looks)


def looks_for_precision(first: int, most: int) -> tuple[int, ...]:
    return _looks(first, most, 1.25)


def looks_for_a_verdict(most: int) -> tuple[int, ...]:
    """They are few, since each takes its share of the error."""
    return _looks(FEWEST_RUNS, most, 2)


def checked_precision(precision: object) -> float | None:
    """It is a share of the mean, so 25 is surely meant as 0.25."""
    return None if precision is None else checks.positive("precision", precision, 1)


def _is_within(interval: Interval, precision: float) -> Any:
    margin = np.maximum(interval.high - interval.mean, interval.mean - interval.low)
    return margin <= precision * abs(interval.mean)


def is_precise(runs: Runs, precision: float, metric: Metric = REGRET) -> bool:
    """Whether the safe interval lies within that share of its mean."""
    return bool(_is_within(metric.safe_interval(runs), precision))


def runs_for_precision(runs: Runs, precision: float) -> int | None:
    sample = REGRET.sample(runs)
    imagined = REGRET.imagined(runs, sample)
    return runs_needed(sample, imagined, ERROR, lambda interval: _is_within(interval, precision))
