"""How one seed becomes the seeds of runs and the separate streams of an episode."""

import enum
import functools
import hashlib
import struct
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence
from numpy.typing import NDArray

from fccma2b_env.problem import checks

_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645


class Stream(enum.IntEnum):
    """The uses of a seed. Renumbering one changes every seeded result."""

    RUNS = 0
    NEXT_EPISODE = 1
    MEANS = 2
    LOCAL_ARMS = 3
    DELAYS = 4
    POLICY = 5
    ACTIVATIONS = 6
    REWARDS = 7
    NETWORK = 8
    NOISE = 9
    ATTACKS = 10
    VARY = 11
    TUNING = 12
    MEANS_SPREAD = 13
    PAYOFF = 14
    REFERENCE = 15
    LINKS = 16


def checked_seed(seed: Any) -> int:
    return checks.whole("seed", seed, 0)


@functools.cache
def _little_endian(dtype: type) -> np.dtype[Any]:
    return np.dtype(dtype).newbyteorder("<")


def _words(path: str, count: int, dtype: type) -> NDArray[Any]:
    """Words from a hash of a path. Word i does not depend on `count`, nor on NumPy's version."""
    stored = _little_endian(dtype)
    digest = hashlib.shake_128(path.encode()).digest(count * stored.itemsize)
    return np.frombuffer(digest, stored).astype(dtype, copy=False)


def _first_word(path: str) -> int:
    return int.from_bytes(hashlib.shake_128(path.encode()).digest(8), "little")


def keys(seed: int, stream: Stream, count: int) -> NDArray[np.uint64]:
    return _words(f"{seed} {stream:d}", count, np.uint64)


def varied_position(seed: int, setting: str, count: int) -> int:
    """Which of a setting's values an episode draws, whatever other settings it draws."""
    return _first_word(f"{seed} {Stream.VARY:d} {setting}") % count


class _HashedSeed(ISpawnableSeedSequence):
    """Seeds a generator in a fifth of the time that NumPy's own SeedSequence takes."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.n_children = 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> NDArray[Any]:
        return _words(self.path, n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        first = self.n_children
        self.n_children = self.n_children + n_children
        return [_HashedSeed(f"{self.path} {child}") for child in range(first, self.n_children)]


def generator(seed: int, stream: Stream, agent: int = 0) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(_HashedSeed(f"{seed} {stream:d} {agent}")))  # type: ignore[arg-type]


def rule_key(seed: int, agent: int) -> int:
    """Of a compiled rule's draws: the first word of its agent's generator, without making one.

    The generator is PCG64 (O'Neill, 2014), which takes two steps from its seed to that word.
    """
    digest = hashlib.shake_128(f"{seed} {Stream.POLICY:d} {agent}".encode()).digest(32)
    start_high, start_low, step_high, step_low = struct.unpack("<4Q", digest)
    step = (step_high << 64 | step_low) << 1 | 1
    state = step + (start_high << 64 | start_low)
    state = ((state * _PCG_MULTIPLIER + step) * _PCG_MULTIPLIER + step) % 2**128
    word = (state >> 64 ^ state) % 2**64
    turn = state >> 122
    return (word >> turn | word << 64 - turn) % 2**64


def _as_seeds(words: Any) -> Any:
    # 53 bits survive a trip through a float, as in JSON or a data frame.
    return words >> 11


def run_seeds(seed: int, runs: int) -> NDArray[np.int64]:
    """The episode seeds of the first runs. Neighbouring seeds share none."""
    return _as_seeds(keys(checked_seed(seed), Stream.RUNS, runs)).astype(np.int64)


def reference_seeds(count: int) -> list[int]:
    """The fixed episodes over which a property of a whole problem is averaged."""
    return _as_seeds(keys(0, Stream.REFERENCE, count)).tolist()


def tuning_seed(seed: int) -> int:
    """The seed whose runs choose the parameters that this seed's runs then score."""
    return _as_seeds(_first_word(f"{checked_seed(seed)} {Stream.TUNING:d}"))


def episode_seed(given: Any, last: int | None) -> int:
    """The seed that a reset plays: the given one, the next after the last, or a fresh one."""
    if given is not None:
        return checked_seed(given)
    if last is None:
        return int(np.random.default_rng().integers(2**53))
    return _as_seeds(_first_word(f"{last} {Stream.NEXT_EPISODE:d}"))
