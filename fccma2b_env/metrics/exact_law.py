"""The exact law behind a safe interval, whose ends come from a curve that only fits its moments.

The mean of some values under Dirichlet(1, ..., 1) weights is above 0 just if S = Σ Eᵢ·xᵢ is, with
independent standard exponential Eᵢ. S has the generating function M(s) = Π 1/(1 − s·xᵢ).
"""

import math

import numpy as np

_N_HALVINGS = 12
_STEP = 0.125
_LOG_FREQUENCIES = np.arange(-14, 10, _STEP)


def is_surely_negative(values: np.ndarray, error: float) -> bool:
    """Whether the weighted mean of these values is at least 0 with a chance of at most `error`."""
    if values.max() <= 0:
        return bool(values.min() < 0)
    if values.sum() >= 0:
        return False
    tilt = _tilt(values)
    chernoff_bound = _generating_function(values, tilt)
    return chernoff_bound <= error or chance_above_zero(values) <= error


def chance_above_zero(values: np.ndarray) -> float:
    """For values of both signs, by inverting M: (1/π) ∫ Re[M(c + it)/(c + it)] dt, over t > 0.

    Any c from 0 to 1/max(x) will do. Near the least value of M, the integrand hardly oscillates.
    """
    values, counts = np.unique(values, return_counts=True)
    tilt = _tilt(values.repeat(counts))
    tilted = values / (1 - tilt * values)
    frequencies = np.exp(_LOG_FREQUENCIES) / math.sqrt(counts @ tilted**2)
    total = 0.0
    for frequency in frequencies:
        angles = frequency * tilted
        size = math.exp(-0.5 * (np.log1p(angles**2) @ counts))
        turn = np.exp(1j * (np.arctan(angles) @ counts))
        total += (size * turn / complex(tilt, frequency)).real * frequency
        if size < 1e-9:
            break
    return _generating_function(values.repeat(counts), tilt) * total * _STEP / math.pi


def _generating_function(values: np.ndarray, tilt: float) -> float:
    return math.exp(-np.log1p(-tilt * values).sum())


def _tilt(values: np.ndarray) -> float:
    """About where M(c)/c is least, by halving the range of ln c."""
    high = -math.log(values.max())
    low = high - math.log(2 * len(values)) - 2
    for _ in range(_N_HALVINGS):
        middle = (low + high) / 2
        scaled = math.exp(middle) * values
        if (scaled / (1 - scaled)).sum() < 1:
            low = middle
        else:
            high = middle
    return math.exp(low)
