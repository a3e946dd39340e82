"""A short cut for single observations that land soon: one tray for each of the next slots.

Filling and emptying a tray costs a third of what the wheel does. Whatever finds no room here goes
on the wheel, so the trays' size changes only the speed.
"""

import numpy as np

from fccma2b_env.engine.knowledge import Knowledge, add_to_cell
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import Indices, Indices2D, as_index
from fccma2b_env.jit.structs import Struct

N_TRAYS = 32


class Trays(Struct):
    # [tray, place]. An item is one observation of 0 or 1, as 2·cell + value: small enough for
    # all the trays to stay in the CPU's first cache.
    items: Indices2D
    filled: Indices


def trays_bytes(room: int) -> int:
    return 4 * N_TRAYS * room


def new_trays(room: int) -> Trays:
    return Trays(
        items=np.zeros((N_TRAYS, room), dtype=np.uint32), filled=np.zeros(N_TRAYS, dtype=np.uint32)
    )


@inlined
def _tray(slot: int) -> int:
    return as_index(slot & (N_TRAYS - 1))


@inlined
def put(items: Indices2D, filled: Indices, cell: int, value: int, now: int, due: int) -> bool:
    """Keep an observation for the end of slot `due`, if there is room.

    It takes the trays' arrays, so that a loop can look them up once.
    """
    tray = _tray(due)
    place = filled[tray]
    if due - now >= N_TRAYS or place >= items.shape[1]:
        return False
    filled[tray] = place + 1
    items[tray, place] = 2 * cell + value
    return True


@inlined
def empty(trays: Trays, knowledge: Knowledge, now: int) -> None:
    tray = _tray(now)
    for item in trays.items[tray][: trays.filled[tray]]:
        add_to_cell(knowledge, as_index(item >> 1), 1, float(item & 1))
    trays.filled[tray] = 0


@inlined
def next_filled(trays: Trays, slot: int, limit: int) -> int:
    """The first slot from this one whose tray holds anything, or `limit` if that is sooner."""
    for later in range(slot, min(limit, slot + N_TRAYS * (trays.items.shape[1] > 0))):
        if trays.filled[_tray(later)] > 0:
            return later
    return limit
