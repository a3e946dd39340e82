"""How one seed becomes the seeds of runs and the separate streams of an episode."""

import enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem import checks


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


def checked_seed(seed: Any) -> int:
    return checks.whole("seed", seed, 0)


def keys(seed: int, stream: Stream, count: int) -> NDArray[np.uint64]:
    """The first `count` keys of a stream. Key i does not depend on `count`."""
    return np.random.SeedSequence(seed, spawn_key=(stream,)).generate_state(count, np.uint64)


def generator(seed: int, stream: Stream, agent: int = 0) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, agent)))


def _as_seeds(words: NDArray[np.uint64]) -> NDArray[np.int64]:
    # 53 bits survive a trip through a float, as in JSON or a data frame.
    return (words >> np.uint64(11)).astype(np.int64)


def run_seeds(seed: int, runs: int) -> NDArray[np.int64]:
    """The episode seeds of the first runs. Neighbouring seeds share none."""
    return _as_seeds(keys(checked_seed(seed), Stream.RUNS, runs))


def episode_seed(given: Any, last: int | None) -> int:
    """The seed that a reset plays: the given one, else the next after the last, else a fresh one."""
    if given is not None:
        return checked_seed(given)
    if last is None:
        return int(np.random.default_rng().integers(2**53))
    return int(_as_seeds(keys(last, Stream.NEXT_EPISODE, 1))[0])
