"""Parcels that wait for a slot: a timing wheel of linked lists over a fixed pool."""

from typing import Annotated, Any

import numpy as np

from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.intrinsics import prefetch
from fccma2b_env.engine.structs import Index, Indices, Struct, array_type, as_index

PARCEL = np.dtype(
    [
        ("due", np.int64),
        ("sent", np.int64),
        ("count", np.int64),  # 0 in a free place
        ("total", np.float64),
        ("next", np.uint32),
        ("sender", np.uint32),
        ("receiver", np.uint32),  # of a broadcast, the next position on its sender's route
        ("arm", np.uint32),
        ("kind", np.uint32),
    ],
    align=True,
)
NONE = 0  # the end of a list; place 0 of the pool is never used
_MOST_SPOKES = 2**16  # a parcel that is due later than one turn goes round again


class Wheel(Struct):
    parcels: Annotated[Any, array_type(PARCEL)]
    spokes: Indices  # the first parcel of each slot's list
    size: int
    last_taken: Index


def places_for(n_parcels: int) -> int:
    """Spare places keep the search for a free one short."""
    return n_parcels + n_parcels // 4 + 2


def new_wheel(capacity: int, longest_wait: int) -> Wheel:
    return Wheel(
        parcels=np.zeros(places_for(capacity), dtype=PARCEL).view(np.recarray),
        spokes=np.zeros(min(_MOST_SPOKES, 2 ** longest_wait.bit_length()), dtype=np.uint32),
    )


@inlined
def take_place(wheel: Wheel) -> Any:
    """The next free place. Parcels sent together then lie together, which the CPU's cache likes."""
    parcels, place = wheel.parcels, wheel.last_taken
    if wheel.size + 1 >= len(parcels):
        raise AssertionError("More parcels are in flight than the problem allows.")
    while True:
        place = as_index(place + 1 if place + 1 < len(parcels) else 1)
        if parcels[place].count == 0:
            wheel.size, wheel.last_taken = wheel.size + 1, place
            return place


@inlined
def free_place(wheel: Wheel, place: Any) -> None:
    wheel.parcels[place].count = 0
    wheel.size -= 1
    prefetch(wheel.parcels, place + 128)  # sent a little later, so due a little later


@inlined
def _spoke(wheel: Wheel, slot: int) -> Any:
    return as_index(slot & (len(wheel.spokes) - 1))


@inlined
def hang(wheel: Wheel, place: Any, due: int) -> None:
    parcel, spoke = wheel.parcels[place], _spoke(wheel, due)
    parcel.due, parcel.next = due, wheel.spokes[spoke]
    wheel.spokes[spoke] = place


@inlined
def detach(wheel: Wheel, slot: int) -> Any:
    """Take a slot's list off the wheel. It may hold parcels that are due a turn later."""
    spoke = _spoke(wheel, slot)
    first = wheel.spokes[spoke]
    wheel.spokes[spoke] = NONE
    return first


@inlined
def next_occupied(wheel: Wheel, slot: int, limit: int) -> int:
    """The first slot from this one in which a parcel may be due, or `limit` if that is sooner."""
    if wheel.size == 0:
        return limit
    while slot < limit and wheel.spokes[_spoke(wheel, slot)] == NONE:
        slot += 1
    return slot
