"""A short cut for single observations that land soon: one tray for each of the next slots.

Filling and emptying a tray costs a third of what the wheel does. Whatever finds no room here goes
on the wheel, so the trays' size changes only the speed. Sums of 0 and 1 are exact in any order.
"""

from typing import NamedTuple

import numpy as np

from fccma2b_env.engine.model.knowledge import Knowledge, add_at, flat_index
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Indices, Indices2D, Ints, as_index, as_int
from fccma2b_env.jit.structs import Struct


class TrayShape(NamedTuple):
    """How many trays there are, and how much each holds."""

    n_trays: int = 1  # a power of 2
    room: int = 0
    is_for_all: bool = False
    n_arms: int = 0


class Trays(Struct):
    """A ring of arrays, each with the observations that land at the end of one slot."""

    # [tray, place]. An item is one observation of 0 or 1, as 2·cell + value: so small that a small
    # team's trays stay in the CPU's first cache.
    items: Indices2D
    filled: Indices
    # If a broadcast reaches everyone in one slot, one item stands for it, with the sender's cell.
    is_for_all: bool
    tallies: Ints  # work space, by 2·arm + value
    tallied_arms: Indices


def new_trays(shape: TrayShape) -> Trays:
    return Trays(
        items=np.zeros((shape.n_trays, shape.room), dtype=np.uint32),
        filled=np.zeros(shape.n_trays, dtype=np.uint32),
        is_for_all=shape.is_for_all,
        tallies=np.zeros(2 * shape.n_arms, dtype=np.int64),
        tallied_arms=np.zeros(shape.n_arms + 1, dtype=np.uint32),
    )


@inlined
def _tray(filled: Indices, slot: int) -> int:
    return as_index(slot & (len(filled) - 1))


@inlined
def put(items: Indices2D, filled: Indices, cell: int, value: int, now: int, due: int) -> bool:
    """Keep an observation for the end of slot `due`, if there is room.

    It takes the trays' arrays, so that a loop can look them up once.
    """
    tray = _tray(filled, due)
    place = filled[tray]
    if due - now >= len(filled) or place >= items.shape[1]:
        return False
    filled[tray] = place + 1
    items[tray, place] = 2 * cell + value
    return True


@inlined
def empty(trays: Trays, knowledge: Knowledge, now: int) -> None:
    tray = _tray(trays.filled, now)
    items = trays.items[tray][: trays.filled[tray]]
    trays.filled[tray] = 0
    if not trays.is_for_all:
        for item in items:
            add_at(knowledge, as_index(item >> 1), 1, float(item & 1))
    elif len(items) > 0:
        _give_to_all(trays, knowledge, items)


@kernel
def _give_to_all(trays: Trays, knowledge: Knowledge, items: Indices) -> None:
    """Each arm's observations are added up and given to everyone, once their senders have given
    theirs back. A slot then costs M updates for each arm in it, not for each observation."""
    n_rows, n_arms = knowledge.counts.shape
    tallies = trays.tallies
    n_tallied = 0
    for item in items:
        cell = as_index(item >> 1)
        knowledge.counts.flat[cell] -= 1
        knowledge.sums.flat[cell] -= item & 1
        arm = as_index(cell % as_index(n_arms))
        trays.tallied_arms[as_index(n_tallied)] = arm
        n_tallied += tallies[2 * arm] + tallies[2 * arm + 1] == 0
        tallies[2 * arm + (item & 1)] += 1
    for row in range(n_rows):
        for arm in trays.tallied_arms[:n_tallied]:
            zeros = tallies[as_index(2 * arm)]
            ones = tallies[as_index(2 * arm + 1)]
            add_at(knowledge, as_index(flat_index(knowledge, row, arm)), zeros + ones, float(ones))
    for arm in trays.tallied_arms[:n_tallied]:
        tallies[2 * arm] = tallies[2 * arm + 1] = 0


@inlined
def n_in_trays(trays: Trays, n_agents: int) -> int:
    return as_int(trays.filled.sum()) * (n_agents - 1 if trays.is_for_all else 1)


@inlined
def next_filled(trays: Trays, slot: int, limit: int) -> int:
    """The first slot from this one whose tray holds anything, or `limit` if that is sooner."""
    if trays.items.shape[1] == 0:
        return limit
    for later in range(slot, min(limit, slot + len(trays.filled))):
        if trays.filled[_tray(trays.filled, later)] > 0:
            return later
    return limit
