"""Which of two policies is better, judged on the seeds that both have played.

If one has played on, its further runs count too: the two means are also compared, each with its own
interval. Either way may decide, and so each gets half of the error.
"""

from functools import cached_property
from typing import Any

import numpy as np

from fccma2b_env.metrics.definitions import Metric
from fccma2b_env.metrics.runs import Runs
from fccma2b_env.metrics.statistics import (
    ERROR,
    Imagined,
    Interval,
    runs_needed,
    safe_interval,
    sample_of,
    student_interval,
)

BETTER, WORSE, UNDECIDED = "better", "worse", "undecided"
OPPOSITE = {BETTER: WORSE, WORSE: BETTER, UNDECIDED: UNDECIDED}
FLOOR_MARGIN = 0.1
_FEWEST_UNPAIRED = 20  # the interval of fewer runs may be too narrow


class Difference:
    """One policy's metric minus another's. `error` is this one verdict's share of the 5%."""

    def __init__(self, metric: Metric, one: Runs, other: Runs, error: float = ERROR) -> None:
        self.metric, self._one, self._other, self._error = metric, one, other, error
        first, second = _paired(metric, one, other)
        self.values = first - second
        self.runs, self._sample = len(self.values), sample_of(self.values)
        lows, highs = zip(
            _extremes(metric, one, first), _extremes(metric, other, second), strict=True
        )
        self._extremes = Imagined(min(lows), max(highs))
        span = max(highs) - min(lows)  # one policy at its worst, and the other at its best
        self._imagined = Imagined(-span, span)
        fewer, more = sorted([len(one.seeds), len(other.seeds)])
        self._is_uneven = _FEWEST_UNPAIRED <= self.runs == fewer < more and _start_alike(one, other)
        self._paired_error = error / 2 if self._is_uneven else error

    @cached_property
    def safe(self) -> Interval:
        """The paired interval, unless only the unpaired one decides."""
        paired = safe_interval(self._sample, self._imagined, self._paired_error)
        if _excludes_zero(paired) or not self._is_uneven:
            return paired
        unpaired = _minus(self._own_interval(self._one), self._own_interval(self._other))
        return unpaired if _excludes_zero(unpaired) else paired

    def _own_interval(self, runs: Runs) -> Interval:
        return safe_interval(self.metric.sample(runs), self._extremes, self._error / 4)

    @property
    def verdict(self) -> str:
        """On the first policy's mean."""
        if not _excludes_zero(self.safe):
            return UNDECIDED
        return BETTER if (self.safe.mean > 0) == self.metric.is_higher_better else WORSE

    @cached_property
    def _gains(self) -> Any:
        return self.values if self.metric.is_higher_better else -self.values

    @property
    def n_ahead(self) -> int:
        return int((self._gains > 0).sum())

    @property
    def n_behind(self) -> int:
        return int((self._gains < 0).sum())

    @property
    def typical_verdict(self) -> str:
        """On the first policy's typical run, by a sign test."""
        from scipy.special import bdtr

        ahead, behind = self.n_ahead, self.n_behind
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
        paired, others_runs = self.runs_needed, len(self._other.seeds)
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


def _minus(one: Interval, other: Interval) -> Interval:
    return Interval(one.mean - other.mean, one.low - other.high, one.high - other.low)


def _excludes_zero(interval: Interval) -> Any:
    return (interval.low > 0) | (interval.high < 0)


def _start_alike(one: Runs, other: Runs) -> bool:
    count = min(len(one.seeds), len(other.seeds))
    return np.array_equal(one.seeds[:count], other.seeds[:count])


def _paired(metric: Metric, one: Runs, other: Runs) -> tuple[Any, Any]:
    """Both policies' values, on the seeds for which both have one."""
    count = min(len(one.seeds), len(other.seeds))
    rows: Any = slice(count), slice(count)
    if not _start_alike(one, other):  # a run is missing
        rows = np.intersect1d(one.seeds, other.seeds, return_indices=True)[1:]
    first, second = 1.0 * metric.of(one)[rows[0]], 1.0 * metric.of(other)[rows[1]]
    are_known = ~np.isnan(first - second)
    return first[are_known], second[are_known]


def _extremes(metric: Metric, runs: Runs, values: Any) -> Imagined:
    if metric.imagines is not None:
        return metric.imagines(runs)
    return Imagined(values.min(initial=np.inf), values.max(initial=-np.inf))


def beats_floor(result: Runs) -> bool:
    """Whether the mean regret is clearly below that of random pulls: by a margin, and by more
    than the paired interval."""
    gain = student_interval(result.random_regret - result.regret)
    return bool(gain.mean > FLOOR_MARGIN * result.random_regret.mean() and not gain.low <= 0)
