"""Building a view, with a seat for each agent that it serves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.briefing import Briefing
from fccma2b_env.engine.outlook import Outlook
from fccma2b_env.engine.records import new_records
from fccma2b_env.engine.view import View
from fccma2b_env.jit.fields import Floats2D, Floats3D, Indices, Ints

_MEMO_ROWS = 2


class Seat(NamedTuple):
    """What a view holds for one agent."""

    policy_name: str
    key: int
    memory: NDArray[np.float64]
    peer_memory: NDArray[np.float64]
    speaks: bool


EMPTY_SEAT = Seat("", 0, np.zeros((0, 1)), np.zeros((0, 1)), False)


def view_bytes(n_seats: int, n_arms: int, n_rows: int, memory_size: int) -> int:
    """`memory_size` counts the numbers in one seat's memories, which its agent holds too."""
    return n_seats * (2 * n_arms + 16 * memory_size) + 8 * n_arms * (3 + _MEMO_ROWS * n_rows)


def _as_bits(flags: NDArray[np.bool_]) -> NDArray[Any]:
    """Each row packed into words: arm i is bit i % 64 of word i // 64."""
    padded = np.zeros((len(flags), -(-flags.shape[1] // 64) * 64), dtype=np.bool_)
    padded[:, : flags.shape[1]] = flags
    return np.packbits(padded, axis=1, bitorder="little").view("<u8")


def _stacked(memories: Sequence[Floats2D], width: int) -> tuple[Floats3D, Ints]:
    n_rows = [len(memory) for memory in memories]
    stacked = np.zeros((len(memories), max(n_rows), width))
    for seat in range(len(memories) * bool(stacked.size)):
        stacked[seat, : n_rows[seat]] = memories[seat]
    return stacked, np.array(n_rows, dtype=np.int64)


def new_view(
    outlook: Outlook,
    seats: Sequence[Seat],
    briefing: Briefing,
    *,
    deciders: Indices,
    chosen: Ints,
    n_agents: int,
    horizon: int,
    external_pulls: bool,
    reward_sd: float | None,
    first_index: int = 0,
) -> View:
    """A view with one seat for each row of the outlook. The memories are copied."""
    names, keys, own_memories, own_peer_memories, speaks = zip(*seats, strict=True)
    n_arms, local_bits = outlook.local.shape[1], _as_bits(outlook.local)
    has_no_arm = ~outlook.local.any(axis=1, keepdims=True)
    memories, memory_rows = _stacked(own_memories, n_arms)
    peer_memories, peer_memory_rows = _stacked(own_peer_memories, n_agents)
    return View(
        scores=np.zeros(n_arms),
        all_arms=np.arange(n_arms),
        _seats=deciders,
        _chosen=chosen,
        _first_index=first_index,
        _n_agents=n_agents,
        _horizon=horizon,
        _external_pulls=external_pulls,
        _sd=reward_sd or 0.0,
        _seats_are_alike=outlook.knowledge.is_common and external_pulls,
        _knowledge=outlook.knowledge,
        _outlook=outlook,
        _local_bits=local_bits,
        _allowed_bits=local_bits if external_pulls else _as_bits(outlook.local | has_no_arm),
        _memories=memories,
        _memory_rows=memory_rows,
        _keys=np.array(keys, dtype=np.uint64),
        _candidate_bits=np.zeros_like(local_bits[0]),
        _leader_bits=np.zeros_like(local_bits[0]),
        _tied_bits=np.zeros_like(local_bits[0]),
        _divergences=np.zeros(n_arms),
        _memos=np.zeros((len(outlook.knowledge.counts), _MEMO_ROWS, n_arms)),
        _peer_memories=peer_memories,
        _peer_memory_rows=peer_memory_rows,
        _briefing=briefing,
        _records=new_records(len(seats)),
        _speaks=np.array(speaks),
        _hook_draws=np.zeros(len(seats), dtype=np.int64),
        _policy_names=list(names),
    )
