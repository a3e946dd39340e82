"""Telling that a Beta variate will fall below a number, at an eighth of the cost of drawing it.

It follows `streams.beta` with rough normals from two tables, and is sure only where their error
cannot matter. So a rule that skips such draws plays exactly as one that makes them.
"""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine.streams import DRAWS_PER_GAMMA, is_surely_accepted, random_bits, uniform
from fccma2b_env.jit.compiling import inlined

_N_BINS, _SHIFT = 1024, np.uint64(54)
_MIDDLES = (np.arange(_N_BINS) + 0.5) / _N_BINS
_RADII = np.where(_MIDDLES < 0.992, np.sqrt(-2 * np.log(1 - _MIDDLES)), np.nan)  # then too steep
_COSINES = np.cos(2 * np.pi * _MIDDLES)
_ERROR = 0.04  # the most by which a rough normal is off


@inlined
def _gamma_bound(key: Any, number: int, shape: float, shift: float) -> float:
    """The variate if its normal were off by `shift`; NaN if the first try may be rejected."""
    radius = _RADII[random_bits(key, number + 1) >> _SHIFT]
    deviation, centre = radius * _COSINES[random_bits(key, number + 2) >> _SHIFT], shape - 1 / 3
    is_accepted = is_surely_accepted(abs(deviation) + _ERROR, centre, uniform(key, number + 3))
    root = 1 + (deviation + shift) / math.sqrt(9 * centre)
    return centre * root**3 if is_accepted else math.nan


@inlined
def is_surely_below(key: Any, number: int, successes: float, failures: float, bar: float) -> bool:
    """Of `beta(key, number, successes, failures)`, with both shapes from 1 to 10¹¹."""
    most_for = _gamma_bound(key, number, successes, _ERROR)
    least_against = _gamma_bound(key, number + DRAWS_PER_GAMMA, failures, -_ERROR)
    return most_for * (1 - bar) < least_against * bar
