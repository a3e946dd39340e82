"""The ranks that some policies' runs allow, and their ranking by a geometric mean over points.

A policy's range is corrected over its own pairs, so it holds for that policy 95% of the time.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fccma2b_env.metrics.definitions import Metric
from fccma2b_env.metrics.runs import Runs
from fccma2b_env.metrics.statistics import ERROR, sample_of, upper_quantile
from fccma2b_env.metrics.verdicts import BETTER, UNDECIDED, WORSE

_N_DRAWS = 2_000
_SEEDS_PER_BLOCK = 2_000


class Place(NamedTuple):
    """One policy among the others, which stand as their positions in the list of all."""

    beats: list[int]
    loses_to: list[int]
    undecided: list[int]

    @property
    def best_rank(self) -> int:
        return 1 + len(self.loses_to)

    @property
    def worst_rank(self) -> int:
        return self.best_rank + len(self.undecided)


def error_among(n_policies: int, error: float = ERROR) -> float:
    """For each of one policy's pairs."""
    return error / max(1, n_policies - 1)


def place_from(verdicts: Mapping[int, str]) -> Place:
    """From one policy's verdict against each rival."""
    kinds = BETTER, WORSE, UNDECIDED
    return Place(*([rival for rival, own in verdicts.items() if own == kind] for kind in kinds))


def _places(beats: np.ndarray) -> list[Place]:
    """From [one, other]: whether the one is clearly better."""
    verdicts = np.where(beats, BETTER, np.where(beats.T, WORSE, UNDECIDED))
    return [
        place_from({other: verdict for other, verdict in enumerate(row) if other != one})
        for one, row in enumerate(verdicts)
    ]


def geometric_means(means: np.ndarray) -> np.ndarray:
    """Of each row of [policy, point]."""
    shift = _shift(means)
    points, floors = _telling_points(means + shift)
    if len(points) == 0:
        return np.zeros(len(means))
    return np.exp(np.log(np.maximum(means[:, points] + shift, floors)).mean(axis=1)) - shift


def _shift(means: np.ndarray) -> float:
    """Negative means have no logarithm. Then all are raised by this, and the result lowered."""
    return -2 * min(0.0, means.min())


def _telling_points(means: np.ndarray) -> tuple[Any, Any]:
    """The points at which anybody loses anything, and what a mean of 0 counts as at each.

    A 0 would hide all of a policy's other means. So it counts as 1, or as half the smallest other
    mean at that point if that is less.
    """
    points = np.flatnonzero(means.any(axis=0))
    smallest = np.where(means > 0, means, np.inf).min(axis=0)
    return points, np.minimum(1, smallest[points] / 2)


def places_over_points(
    metric: Metric, results: Sequence[Sequence[Runs]], error: float = ERROR
) -> list[Place]:
    """By the geometric mean, from results [policy][point] that each start with the same seeds.

    As in the safe interval, the seeds get random weights, and one more is imagined. On it, a policy
    plays its worst at every point, and its rival its best.
    """
    means = np.array([[metric.of(runs).mean() for runs in own] for own in results])
    shift = _shift(means)
    points, floors = _telling_points(means + shift)
    beats = np.zeros((len(results),) * 2, dtype=bool)
    if min(len(runs.seeds) for own in results for runs in own) < 2:
        return _places(beats)
    at_best, at_worst = np.zeros((2, _N_DRAWS, len(results)))
    for point, floor in zip(points, floors, strict=True):
        lows, highs = _weighted_means(metric, [own[point] for own in results])
        at_best += np.log(np.maximum(lows + shift, floor))
        at_worst += np.log(np.maximum(highs + shift, floor))
    if metric.better == "higher":
        at_best, at_worst = -at_worst, -at_best
    for one in range(len(results)):
        draws = at_worst[:, one, None] - at_best
        gaps = sample_of(draws)
        own_error = error_among(len(results), error) / 2
        beats[one] = upper_quantile(gaps.mean, gaps.variance, gaps.third_moment, own_error) < 0
        beats[one] &= (draws >= 0).mean(axis=0) <= own_error  # the curve only fits three moments
    return _places(beats)


def _weighted_means(metric: Metric, results: Sequence[Runs]) -> tuple[Any, Any]:
    """[draw, policy], with the imagined run low and high. A seed's weights are always the same."""
    values = np.zeros((max(len(runs.seeds) for runs in results), len(results)))
    is_played = np.zeros_like(values)
    lows, highs = np.zeros((2, len(results)))
    for policy, runs in enumerate(results):
        sample = metric.sample(runs)
        values[: sample.size, policy] = metric.of(runs)
        is_played[: sample.size, policy] = 1
        low, high = metric.imagined(runs, sample)
        lows[policy] = min(low, sample.least)
        highs[policy] = max(high, sample.most)
    rng = np.random.default_rng(0)
    imagined = rng.standard_exponential((_N_DRAWS, 1))
    totals = np.zeros((_N_DRAWS, len(results)))
    weights = imagined
    for first in range(0, len(values), _SEEDS_PER_BLOCK):
        seeds = slice(first, first + _SEEDS_PER_BLOCK)
        block = rng.standard_exponential((len(values[seeds]), _N_DRAWS)).T
        totals = totals + block @ values[seeds]
        weights = weights + block @ is_played[seeds]
    return (totals + imagined * lows) / weights, (totals + imagined * highs) / weights
