"""Random draws by address: a draw is a pure function of (key, slot, draw number).

A key stands for one seed, stream and agent. The draw is the SplitMix64 mixer (Steele, Lea and
Flood, 2014) applied to key + slot·A + number·B. The draws numbered 0 are SplitMix64's own sequence.
"""

import math
from typing import Any

import numpy as np

from fccma2b_env.jit.compiling import inlined, kernel, wrapping
from fccma2b_env.jit.intrinsics import high_product

# Rejection sampling uses a varying number of draws, so each variate gets a block of its own.
DRAWS_PER_GAMMA = 1024

_SLOT_STEP = np.uint64(0x9E3779B97F4A7C15)
_DRAW_STEP = np.uint64(0xD1B54A32D192ED03)


@wrapping
def in_slot(key: Any, slot: int) -> Any:
    """The key of a stream's draws in one slot."""
    return np.uint64(key) + np.uint64(np.int64(slot)) * _SLOT_STEP  # a negative slot wraps


@wrapping
def after_draws(key: Any, count: int) -> Any:
    """The key whose draw 0 is this key's draw number `count`."""
    return np.uint64(key) + np.uint64(count) * _DRAW_STEP


@wrapping
def random_bits(key: Any, number: int) -> Any:
    bits = after_draws(key, number)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform(key: Any, number: int) -> float:
    """A draw from [0, 1)."""
    return float(np.int64(random_bits(key, number) >> np.uint64(11))) * 2.0**-53


@inlined
def below(key: Any, number: int, count: int) -> int:
    """A whole number from 0 to count − 1."""
    return high_product(random_bits(key, number), np.uint64(count))


@inlined
def normal(key: Any, number: int) -> float:
    """A standard normal from draws `number` and `number + 1`, by Box and Muller's method."""
    radius = math.sqrt(-2 * math.log(1 - uniform(key, number)))
    return radius * math.cos(2 * math.pi * uniform(key, number + 1))


@inlined
def _is_surely_accepted(deviation: float, centre: float, luck: float) -> bool:
    """A try at a gamma variate, told without a logarithm: with x the deviation and d the centre,
    that of the chance of acceptance is at least −x⁴/(54·d), wherever x² ≤ 9·d/4."""
    square = deviation**2
    return ((luck - 1e-3) * 54 * centre > square**2) & (4 * square <= 9 * centre)


@kernel
def _log_gamma_variate(key: Any, number: int, shape: float) -> float:
    """Marsaglia and Tsang's method (2000), in logs because small shapes underflow."""
    shrink = 0.0
    if shape < 1:
        shrink = math.log(1 - uniform(key, number)) / shape
        shape += 1
    centre = shape - 1 / 3
    while True:
        deviation = normal(key, number + 1)
        cube = (1 + deviation / math.sqrt(9 * centre)) ** 3
        number += 3
        luck = uniform(key, number)
        if _is_surely_accepted(deviation, centre, luck) or (
            cube > 0
            and math.log(1 - luck) < deviation**2 / 2 + centre * (1 - cube + math.log(cube))
        ):
            return math.log(centre * cube) + shrink


@kernel
def beta(key: Any, number: int, successes: float, failures: float) -> float:
    """A Beta variate from the 2·DRAWS_PER_GAMMA draws that start at `number`."""
    if successes == 0 or failures == 0:
        return 1.0 if successes > 0 else 0.0
    log_odds = _log_gamma_variate(key, number, successes)
    log_odds -= _log_gamma_variate(key, number + DRAWS_PER_GAMMA, failures)
    return 1 / (1 + math.exp(min(-log_odds, 700.0)))
