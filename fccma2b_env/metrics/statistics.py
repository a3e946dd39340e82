"""Means and their intervals. Nothing is trimmed, so a rare run with linear regret shows.

Student's interval looks precise in a sample that holds no such run. The *safe* interval imagines
one. It is Gaffke's bound (2005; also Learned-Miller and Thomas, 2019), with a plausible limit in
place of a certain one.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fccma2b_env.problem.limits import MAX_RUNS

ERROR = 0.05  # of an interval, or of a family of verdicts
TAIL = 0.05  # the share of the runs that make the tail


class Interval(NamedTuple):
    """A mean with its limits: numbers, or arrays along a curve."""

    mean: Any
    low: Any
    high: Any


class Imagined(NamedTuple):
    """The values of the run that a safe interval imagines, for its lower and its upper end."""

    low: Any
    high: Any


class Sample(NamedTuple):
    """Some runs' values, by their central moments and their extremes."""

    size: Any
    mean: Any
    variance: Any
    third_moment: Any
    least: Any
    most: Any


def sample_of(values: Any) -> Sample:
    """Along the first axis."""
    values = np.asarray(values, dtype=np.float64)
    if len(values) == 0:
        nothing = np.full(values.shape[1:], np.nan)[()]
        return Sample(0, nothing, nothing, nothing, nothing, nothing)
    mean = values.mean(axis=0)
    deviations = values - mean
    squares = deviations**2
    variance = squares.mean(axis=0)
    third_moment = (squares * deviations).mean(axis=0)
    return Sample(len(values), mean, variance, third_moment, values.min(axis=0), values.max(axis=0))


def standard_error(sample: Sample) -> Any:
    if sample.size < 2:
        return sample.mean * np.nan
    return np.sqrt(sample.variance / (sample.size - 1))


def student_interval(values: np.ndarray) -> Interval:
    """Student's t interval of the mean along the first axis. One run gives no limits."""
    from scipy.special import stdtrit  # slow to import, and `evaluate` does not need it

    values, runs = np.asarray(values, dtype=np.float64), len(values)
    nothing = np.full(values.shape[1:], np.nan)[()]
    if runs < 2:
        return Interval(values[0] if runs else nothing, nothing, nothing)
    mean = values.mean(axis=0)
    margin = stdtrit(runs - 1, 1 - ERROR / 2) * values.std(axis=0, ddof=1) / np.sqrt(runs)
    return Interval(mean, mean - margin, mean + margin)


def safe_interval(sample: Sample, imagined: Imagined, error: float = ERROR) -> Interval:
    """Each end is a quantile of the mean, under random weights, of the runs and an imagined one."""
    if np.all(sample.size < 2):
        return Interval(sample.mean, sample.mean * np.nan, sample.mean * np.nan)
    size, mean, variance, third_moment, least, most = sample
    mirrored = Sample(size, -mean, variance, -third_moment, -most, -least)
    low = 0.0 - _upper_end(mirrored, -imagined.low, error / 2)
    return Interval(mean, low, _upper_end(sample, imagined.high, error / 2))


def _upper_end(sample: Sample, imagined: Any, error: float) -> Any:
    added = np.maximum(imagined, sample.most)
    n = 1.0 * sample.size
    step = (added - sample.mean) / (n + 1)
    mean = sample.mean + step
    variance = n / (n + 1) * sample.variance + n * step**2
    third_moment = n / (n + 1) * (sample.third_moment - 3 * step * sample.variance)
    third_moment += n * (n - 1) * step**3
    # These are the moments of the n + 1 values' mean under Dirichlet(1, ..., 1) weights.
    end = upper_quantile(mean, variance / (n + 2), 2 * third_moment / ((n + 2) * (n + 3)), error)
    # The least value's weight is Beta(1, n), which bounds the end where the curve overshoots.
    least_weight = -np.expm1(math.log1p(-error) / n)
    return np.maximum(sample.mean, np.minimum(end, added - least_weight * (added - sample.least)))


def upper_quantile(mean: Any, variance: Any, third_moment: Any, error: float) -> Any:
    """What a Pearson III curve with these central moments exceeds with probability `error`."""
    from scipy.special import gammainccinv

    spread = np.sqrt(variance)
    skew = third_moment / np.maximum(spread**3, 1e-300)
    shape = 4 / np.maximum(skew**2, 1e-8)  # past this the curve is normal
    side = np.where(skew < 0, -1, 1)
    gamma = gammainccinv(shape, np.where(skew < 0, 1 - error, error))
    return mean + side * spread * (gamma - shape) / np.sqrt(shape)


def runs_needed(
    sample: Sample, imagined: Imagined, error: float, suffices: Callable[[Interval], Any]
) -> int | None:
    """About how many runs like these would give an interval that suffices; None if too many."""
    if sample.size < 2:
        return None
    sizes = sample.size * 1.1 ** np.arange(1, math.log(MAX_RUNS / sample.size, 1.1))
    enough = sizes[suffices(safe_interval(sample._replace(size=sizes), imagined, error))]
    if len(enough) == 0:
        return None
    unit = 10 ** max(0, int(math.log10(enough[0])) - 1)  # two digits are all that it is good for
    return math.ceil(enough[0] / unit) * unit


def tail_mean(values: np.ndarray) -> float:
    """Of the largest 5% of some values, and at least of one."""
    if len(values) == 0:
        return math.nan
    return float(np.sort(values)[-math.ceil(TAIL * len(values)) :].mean())
