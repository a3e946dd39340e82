"""Which of two policies is better, judged on the seeds that both have played.

If one has played on, its further runs count too: the two means are also compared, each with its own
interval. Either way may decide, and so each gets half of the error.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from fccma2b_env.metrics.definitions import Metric
from fccma2b_env.metrics.exact_law import is_surely_negative
from fccma2b_env.metrics.runs import Runs
from fccma2b_env.metrics.statistics import (
    ERROR,
    Imagined,
    Interval,
    runs_needed,
    safe_interval,
    sample_of,
    standard_error,
    student_interval,
)

BETTER = "better"
WORSE = "worse"
UNDECIDED = "undecided"
OPPOSITE = {BETTER: WORSE, WORSE: BETTER, UNDECIDED: UNDECIDED}
FLOOR_MARGIN = 0.1
_FEWEST_UNPAIRED = 20  # the interval of fewer runs may be too narrow


class Difference:
    """One policy's metric minus another's. `error` is this one verdict's share of the 5%.

    Where a metric has no better direction, "better" stands for lower.
    """

    def __init__(self, metric: Metric, one: Runs, other: Runs, error: float = ERROR) -> None:
        self.metric = metric
        self._one = one
        self._other = other
        self._error = error
        first, second = _paired(metric, one, other)
        self.values = first - second
        self.runs = len(self.values)
        self._sample = sample_of(self.values)
        of_one = _extremes(metric, one, first)
        of_other = _extremes(metric, other, second)
        self._extremes = Imagined(min(of_one.low, of_other.low), max(of_one.high, of_other.high))
        # The imagined run has one policy at its worst, and the other at its best.
        span = self._extremes.high - self._extremes.low
        self._imagined = Imagined(-span, span)
        fewer, more = sorted([len(one.seeds), len(other.seeds)])
        self._is_uneven = _FEWEST_UNPAIRED <= self.runs == fewer < more and _start_alike(one, other)
        self._paired_error = error / 2 if self._is_uneven else error

    @cached_property
    def objections(self) -> tuple[str | None, str | None]:
        """For each policy, why the metric cannot judge it, if it cannot."""
        return self.metric.why_unranked(self._one), self.metric.why_unranked(self._other)

    @cached_property
    def safe(self) -> Interval:
        """The paired interval, unless only the unpaired one decides.

        It excludes 0 only if the exact law agrees.
        """
        paired = safe_interval(self._sample, self._imagined, self._paired_error)
        if _excludes_zero(paired) and not self._is_confirmed_in_pairs(paired):
            paired = Interval(paired.mean, min(paired.low, 0.0), max(paired.high, 0.0))
        if _excludes_zero(paired) or not self._is_uneven:
            return paired
        unpaired = _minus(self._own_interval(self._one), self._own_interval(self._other))
        return unpaired if _excludes_zero(unpaired) and self._is_confirmed_apart() else paired

    def _is_confirmed_in_pairs(self, paired: Interval) -> bool:
        values = self.values if paired.mean < 0 else -self.values
        return _is_surely_below(values, self._imagined.high, 0.0, self._paired_error / 2)

    def _is_confirmed_apart(self) -> bool:
        """Whether each mean is surely on its own side of a threshold between their intervals."""
        lower, higher = sorted(
            [self._one, self._other], key=lambda runs: self.metric.of(runs).mean()
        )
        below = self._own_interval(lower)
        above = self._own_interval(higher)
        margins = below.high - below.mean, above.mean - above.low
        weight = margins[0] / sum(margins) if sum(margins) > 0 else 0.5
        threshold = below.high + weight * (above.low - below.high)
        error = self._error / 8
        if not _is_surely_below(self.metric.of(lower), self._extremes.high, threshold, error):
            return False
        return _is_surely_below(-self.metric.of(higher), -self._extremes.low, -threshold, error)

    def _own_interval(self, runs: Runs) -> Interval:
        return safe_interval(self.metric.sample(runs), self._extremes, self._error / 4)

    @property
    def standard_error(self) -> float:
        return float(standard_error(self._sample))

    @property
    def verdict(self) -> str:
        """On the first policy's mean."""
        if any(self.objections) or not _excludes_zero(self.safe):
            return UNDECIDED
        return BETTER if self.metric.sign * self.safe.mean < 0 else WORSE

    @property
    def n_ahead(self) -> int:
        return int((self.metric.sign * self.values < 0).sum())

    @property
    def n_behind(self) -> int:
        return int((self.metric.sign * self.values > 0).sum())

    @property
    def share_ahead(self) -> float:
        is_known = self.runs > 0 and not math.isnan(self._sample.mean)
        return self.n_ahead / self.runs if is_known else math.nan

    @property
    def typical_verdict(self) -> str:
        """On the first policy's typical run, by a sign test."""
        from scipy.special import bdtr

        ahead = self.n_ahead
        behind = self.n_behind
        if ahead == behind or bdtr(min(ahead, behind), ahead + behind, 0.5) > self._error / 2:
            return UNDECIDED
        return BETTER if ahead > behind else WORSE

    @property
    def runs_needed(self) -> int | None:
        """In all, for a verdict, if further runs are like these."""
        return runs_needed(self._sample, self._imagined, self._paired_error, _excludes_zero)

    @property
    def runs_needed_alone(self) -> int | None:
        """Of the first policy, if the other plays no more."""
        paired = self.runs_needed
        others_runs = len(self._other.seeds)
        if paired is not None and paired > others_runs:
            paired = None
        if others_runs < _FEWEST_UNPAIRED:
            return paired
        others = self._own_interval(self._other)
        unpaired = runs_needed(
            self.metric.sample(self._one),
            self._extremes,
            self._error / 4,
            lambda own: _excludes_zero(_minus(own, others)),
        )
        return min(filter(None, [paired, unpaired]), default=None)


def _is_surely_below(values: np.ndarray, imagined: float, threshold: float, error: float) -> bool:
    """Of the mean of some runs and an imagined one, which is no lower than any of them."""
    return is_surely_negative(np.append(values, max(imagined, values.max())) - threshold, error)


def _minus(one: Interval, other: Interval) -> Interval:
    return Interval(one.mean - other.mean, one.low - other.high, one.high - other.low)


def _excludes_zero(interval: Interval) -> Any:
    return (interval.low > 0) | (interval.high < 0)


def _start_alike(one: Runs, other: Runs) -> bool:
    count = min(len(one.seeds), len(other.seeds))
    return np.array_equal(one.seeds[:count], other.seeds[:count])


def _paired(metric: Metric, one: Runs, other: Runs) -> tuple[Any, Any]:
    """Both policies' values, on the seeds that both have played."""
    count = min(len(one.seeds), len(other.seeds))
    rows: Any = slice(count), slice(count)
    if not _start_alike(one, other):  # a run is missing
        rows = np.intersect1d(one.seeds, other.seeds, return_indices=True)[1:]
    return 1.0 * metric.of(one)[rows[0]], 1.0 * metric.of(other)[rows[1]]


def _extremes(metric: Metric, runs: Runs, values: np.ndarray) -> Imagined:
    if metric.imagines is None and not len(values):
        return Imagined(np.inf, -np.inf)
    return metric.imagined(runs, sample_of(values))


def beats_floor(result: Runs) -> bool:
    """Whether the mean regret is clearly below that of random pulls: by a margin, and by more
    than the paired interval."""
    gain = student_interval(result.random_regret - result.regret)
    return bool(gain.mean > FLOOR_MARGIN * result.random_regret.mean() and not gain.low <= 0)
