"""A short cut for parcels that land soon: one tray for each of the next slots.

Filling and emptying a tray costs a third of what the wheel does. Whatever finds no room here goes
on the wheel, so the trays' size changes only the speed.
"""

import numpy as np

from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.knowledge import Knowledge, add_to_cell
from fccma2b_env.engine.structs import Floats2D, Indices, Indices2D, Struct

N_TRAYS = 32


class Trays(Struct):
    cells: Indices2D  # [tray, place]; each place holds one observation
    values: Floats2D
    filled: Indices


def new_trays(room: int) -> Trays:
    return Trays(
        cells=np.zeros((N_TRAYS, room), dtype=np.uint32),
        values=np.zeros((N_TRAYS, room)),
        filled=np.zeros(N_TRAYS, dtype=np.uint32),
    )


@inlined
def _tray(slot: int) -> np.uint32:
    return np.uint32(slot & (N_TRAYS - 1))


@inlined
def put(trays: Trays, cell: int, value: float, now: int, due: int) -> bool:
    """Keep an observation for the end of slot `due`, if there is room."""
    tray = _tray(due)
    place = trays.filled[tray]
    if due - now >= N_TRAYS or place >= trays.cells.shape[1]:
        return False
    trays.cells[tray, place], trays.values[tray, place] = cell, value
    trays.filled[tray] = place + 1
    return True


@inlined
def empty(trays: Trays, knowledge: Knowledge, now: int) -> None:
    tray = _tray(now)
    cells, values = trays.cells[tray], trays.values[tray]
    for place in range(np.int64(trays.filled[tray])):
        add_to_cell(knowledge, cells[place], 1, values[place])
    trays.filled[tray] = 0


@inlined
def next_filled(trays: Trays, slot: int, limit: int) -> int:
    """The first slot from this one whose tray holds anything, or `limit` if that is sooner."""
    for later in range(slot, min(limit, slot + N_TRAYS * (trays.cells.shape[1] > 0))):
        if trays.filled[_tray(later)] > 0:
            return later
    return limit
