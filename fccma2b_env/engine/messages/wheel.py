"""Parcels that wait for a slot: a timing wheel of linked lists over a fixed pool."""

from typing import Annotated, Any

import numpy as np

from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.structs import Indices, Struct, array_type

PARCEL = np.dtype(
    [
        ("due", np.int64),
        ("sent", np.int64),
        ("count", np.int64),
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
    first_free: int
    n_touched: int  # places beyond these were never used, and so take up no real memory


def new_wheel(capacity: int, longest_wait: int) -> Wheel:
    return Wheel(
        parcels=np.zeros(capacity + 1, dtype=PARCEL).view(np.recarray),
        spokes=np.zeros(min(_MOST_SPOKES, 2 ** longest_wait.bit_length()), dtype=np.uint32),
    )


@inlined
def take_place(wheel: Wheel) -> Any:
    """A free place in the pool."""
    place = np.uint32(wheel.first_free)
    if place == NONE:
        if wheel.n_touched + 1 >= len(wheel.parcels):
            raise AssertionError("More parcels are in flight than the problem allows.")
        wheel.n_touched += 1
        place = np.uint32(wheel.n_touched)
    else:
        wheel.first_free = wheel.parcels[place].next
    wheel.size += 1
    return place


@inlined
def free_place(wheel: Wheel, place: Any) -> None:
    parcel = wheel.parcels[place]
    parcel.next, parcel.count = wheel.first_free, 0
    wheel.first_free = place
    wheel.size -= 1


@inlined
def _spoke(wheel: Wheel, slot: int) -> Any:
    return np.uint32(slot & (len(wheel.spokes) - 1))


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
