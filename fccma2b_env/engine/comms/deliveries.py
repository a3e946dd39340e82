"""A delivery takes a payload to one receiver, or to all. It waits in a queue, or for a slot."""

from typing import Annotated, Any

import numpy as np

from fccma2b_env.engine.comms.payloads import Payloads
from fccma2b_env.engine.comms.pool import NONE, Pool, take_place
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import GROWS, Index, Indices, array_type, as_index, as_int
from fccma2b_env.jit.structs import Struct

DELIVERY = np.dtype(
    [
        ("due", np.int64),
        ("serial", np.int64),  # rises in the order of sending
        ("next", np.uint32),
        ("payload", np.uint32),
        ("receiver", np.uint32),  # of a broadcast, the next position on its sender's route
        ("is_broadcast", np.bool_),
    ],
    align=True,
)


class Deliveries(Pool):
    """The pool of deliveries."""

    items: Annotated[Any, array_type(DELIVERY), GROWS]
    payloads: Payloads
    n_made: int
    sorted_runs: Indices  # work space: one list of each length 2^i


class Queue(Struct):
    """Deliveries, first in and first out."""

    first: Index
    last: Index
    n_joined: int


@inlined
def new_delivery(deliveries: Deliveries, payload: int, receiver: int, is_broadcast: bool) -> int:
    """A new delivery, which holds the payload until it is taken."""
    head = deliveries.payloads.items[payload]
    head.n_holders += 1
    place = take_place(deliveries, head.sender)
    deliveries.n_made += 1
    delivery = deliveries.items[place]
    delivery.payload = payload
    delivery.receiver = receiver
    delivery.is_broadcast = is_broadcast
    delivery.serial = deliveries.n_made
    delivery.next = NONE
    return place


@inlined
def join(queue: Queue, deliveries: Deliveries, place: int) -> None:
    deliveries.items[place].next = NONE
    if queue.first == NONE:
        queue.first = place
    else:
        deliveries.items[queue.last].next = place
    queue.last = place
    queue.n_joined += 1


@inlined
def take_first(queue: Queue, deliveries: Deliveries) -> int:
    place = queue.first
    queue.first = deliveries.items[place].next
    return place


@inlined
def _sending_order(deliveries: Deliveries, place: int) -> tuple[int, int, int]:
    delivery = deliveries.items[place]
    payload = deliveries.payloads.items[delivery.payload]
    return payload.sent, payload.sender, delivery.serial


@kernel
def _merged(deliveries: Deliveries, one: int, other: int) -> int:
    items, last = deliveries.items, as_index(NONE)  # the unused place stands before the first
    while one != NONE and other != NONE:
        if _sending_order(deliveries, other) < _sending_order(deliveries, one):
            one, other = other, one
        items[last].next = one
        last = one
        one = items[one].next
    items[last].next = one if one != NONE else other
    return as_int(items[NONE].next)


@kernel
def sort_by_sending(queue: Queue, deliveries: Deliveries) -> None:
    """Merge sort, by slot sent, sender and order of sending. The queue can then only be emptied."""
    runs = deliveries.sorted_runs
    n_runs = 0
    while queue.first != NONE:
        run = take_first(queue, deliveries)
        rank = 0
        deliveries.items[run].next = NONE
        while runs[rank] != NONE:
            run = as_index(_merged(deliveries, runs[rank], run))
            runs[rank] = NONE
            rank += 1
        runs[rank] = run
        n_runs = max(n_runs, rank + 1)
    for rank in range(n_runs):
        queue.first = _merged(deliveries, runs[rank], queue.first)
        runs[rank] = NONE


MOST_BUCKETS = 2**16  # a delivery that is due later than one turn goes round again


class TimingWheel(Struct):
    """Deliveries that wait for a slot, in a ring of buckets with one list each."""

    buckets: Indices  # the first delivery of each slot's list
    n_lists: int  # buckets that hold any


def _n_buckets(longest_wait: int) -> int:
    return min(MOST_BUCKETS, 2 ** longest_wait.bit_length())


def new_wheel(longest_wait: int) -> TimingWheel:
    return TimingWheel(buckets=np.zeros(_n_buckets(longest_wait), dtype=np.uint32))


@inlined
def _bucket(wheel: TimingWheel, slot: int) -> int:
    return as_index(slot & (len(wheel.buckets) - 1))


@inlined
def schedule(wheel: TimingWheel, deliveries: Deliveries, place: int, due: int) -> None:
    delivery = deliveries.items[place]
    bucket = _bucket(wheel, due)
    wheel.n_lists += wheel.buckets[bucket] == NONE
    delivery.due = due
    delivery.next = wheel.buckets[bucket]
    wheel.buckets[bucket] = place


@inlined
def first_of(wheel: TimingWheel, slot: int) -> int:
    return wheel.buckets[_bucket(wheel, slot)]


@inlined
def detach(wheel: TimingWheel, slot: int) -> int:
    """Take a slot's list off the wheel. It may hold deliveries that are due a turn later."""
    bucket = _bucket(wheel, slot)
    first = wheel.buckets[bucket]
    wheel.n_lists -= first != NONE
    wheel.buckets[bucket] = NONE
    return first


@inlined
def next_occupied(wheel: TimingWheel, slot: int, limit: int) -> int:
    """The first slot from this one in which a delivery may be due, or `limit` if sooner."""
    if wheel.n_lists == 0:
        return limit
    while slot < limit and first_of(wheel, slot) == NONE:
        slot += 1
    return slot
