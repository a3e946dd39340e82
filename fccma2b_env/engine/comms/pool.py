"""An array of records whose places are taken and given back, and which grows when it is full."""

from typing import Any

import numpy as np

from fccma2b_env.engine.spec import Blame
from fccma2b_env.jit.calls import call_method
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import Index, InPython, as_index
from fccma2b_env.jit.structs import Struct, address_of_items
from fccma2b_env.problem.limits import MAX_MESSAGE_BYTES, require_memory, size_text

NONE = 0  # the end of a list; place 0 is never taken
MOST_PLACES = 3 * 10**9  # they are numbered in 32 bits
_CACHE_LINE = 64
_ADVICE = "Send less, or use a shorter delay."


class Pool(Struct):
    """Places for items of one type, with a free list through their `next`.

    A subclass adds `items`, which GROWS.
    """

    first_free: Index
    n_used: int  # no later place was ever taken
    n_taken: int
    limit: int
    blame: InPython[Blame]

    def grow(self, sender: int) -> None:
        items = vars(self)["items"]
        what = f"{self.blame(sender)} sent a message, and keeping all the messages"
        if self.n_used >= self.limit:
            raise MemoryError(
                f"{what} in flight would pass the limit of {size_text(MAX_MESSAGE_BYTES)}. "
                + _ADVICE
            )
        length = min(self.limit, 2 * self.n_used)
        require_memory(length * items.itemsize, what, _ADVICE)
        grown = new_items(length, items.dtype)
        grown[: len(items)] = items
        self.items = grown


def new_items(length: int, dtype: Any) -> Any:
    """Aligned, so that no item lies across two of the CPU's cache lines."""
    memory = np.zeros(length * dtype.itemsize + _CACHE_LINE, dtype=np.uint8)
    start = -address_of_items(memory) % _CACHE_LINE
    return memory[start : start + length * dtype.itemsize].view(dtype).view(np.recarray)


def pool_fields(expected: int, dtype: np.dtype[Any], blame: Blame) -> dict[str, Any]:
    """Room for what the protocols can have in flight. Policies may add up to the limit."""
    limit = min(MOST_PLACES, expected + MAX_MESSAGE_BYTES // dtype.itemsize)
    return {"items": new_items(expected + 64, dtype), "limit": limit, "blame": blame}


@inlined
def take_new_places(pool: Any, count: int, sender: int) -> int:
    """The first of some places that were never taken. They hold anything."""
    pool.n_used += count
    if pool.n_used >= len(pool.items):
        call_method(pool, "grow", (sender,))
    return pool.n_used - count + 1


@inlined
def take_place(pool: Any, sender: int) -> int:
    """A free place, which holds anything. Records taken from `items` earlier may have moved."""
    pool.n_taken += 1
    place = pool.first_free
    if place == NONE:
        return as_index(take_new_places(pool, 1, sender))
    pool.first_free = pool.items[place].next
    return place


@inlined
def free_place(pool: Any, place: int) -> None:
    pool.n_taken -= 1
    pool.items[place].next = pool.first_free
    pool.first_free = place
