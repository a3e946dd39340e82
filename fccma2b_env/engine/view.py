"""All that a compiled rule can see of an episode."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.structs import Floats, Floats2D, Key, Keys, Struct, array_type

_Ints = Annotated[NDArray[np.int64], array_type(np.int64, readonly=True)]
_Ints2D = Annotated[NDArray[np.int64], array_type(np.int64, 2, readonly=True)]
_Floats = Annotated[NDArray[np.float64], array_type(np.float64, readonly=True)]
_Floats2D = Annotated[NDArray[np.float64], array_type(np.float64, 2, readonly=True)]
_Flags = Annotated[NDArray[np.bool_], array_type(np.bool_, readonly=True)]

MEMO_ROWS = 4


class View(Struct):
    """One agent's observation, as a compiled rule gets it.

    Attributes:
        counts: Observations available, by arm.
        means: Their means; 0 where there are none.
        inverse_roots: 1/√count; infinite where there are none.
        local: Whether each arm is local.
        local_arms: The local arms, in rising order.
        all_arms: 0 to K − 1.
        slot: The slot being decided, from 1.
        log_slot: Its natural logarithm.
        last_arm: The agent's last arm; −1 at first.
        last_reward: What it saw of that pull; 0 if the arm was external.
        last_observed: Whether that arm was local.
        sender_counts: M×K counts by sender, if the policy sets `by_sender`.
        sender_means: The means that go with them.
        scores: K numbers to write in freely. Nothing is kept between decisions.
        memory: `memory_rows`×K numbers of the agent's own, kept for the episode; 0 at first.
    """

    counts: _Ints
    means: _Floats
    inverse_roots: _Floats
    local: _Flags
    local_arms: _Ints
    all_arms: _Ints
    index: int
    n_arms: int
    n_agents: int
    horizon: int
    slot: int
    log_slot: float
    last_arm: int
    last_reward: float
    last_observed: bool
    sender_counts: _Ints2D
    sender_means: _Floats2D
    scores: Floats
    memory: Floats2D

    # The rest serves the primitives. No result depends on what these remember.
    _key: Key
    _n_draws: int
    _local_bits: Keys
    _candidate_bits: Keys
    _candidates_radius: float  # NaN once the statistics have changed
    _divergences: Floats
    _memo: Floats2D  # logarithms, each beside the statistic that it was taken of


def as_bits(local: NDArray[np.bool_]) -> NDArray[Any]:
    """Flags packed along the last axis: arm i is bit i % 64 of word i // 64."""
    padded = np.zeros((*local.shape[:-1], -(-local.shape[-1] // 64) * 64), dtype=np.bool_)
    padded[..., : local.shape[-1]] = local
    return np.packbits(padded, axis=-1, bitorder="little").view("<u8")


def new_view(n_arms: int, n_agents: int, horizon: int) -> View:
    """A view with its work space, not yet of any agent."""
    return View(
        all_arms=np.arange(n_arms),
        n_arms=n_arms,
        n_agents=n_agents,
        horizon=horizon,
        scores=np.zeros(n_arms),
        _candidate_bits=as_bits(np.zeros(n_arms, dtype=np.bool_)),
        _divergences=np.zeros(n_arms),
    )


@inlined
def show_slot(view: View, slot: int) -> None:
    view.slot, view.log_slot = slot, math.log(slot)


@inlined
def note_new_statistics(view: View) -> None:
    view._candidates_radius = math.nan
