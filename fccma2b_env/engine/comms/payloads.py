"""What a message says. All the receivers of one sending read the same payload."""

from typing import Annotated, Any

import numpy as np

from fccma2b_env.engine.comms.pool import NONE, Pool, free_place, take_place
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import GROWS, array_type, as_index

# A kind of 0 or more is a policy's note, whose entries are its values.
SHARED = -1  # each entry is the sender's totals for an arm
NEWS = -2  # each entry is observations of an arm that the sender has not sent before

NO_ARM = -1
NUMBERS_PER_ARM = 3  # the arm, the count and the sum

PAYLOAD = np.dtype(
    [
        # An entry. A payload holds its first, and further places hold the rest.
        ("arm", np.int64),
        ("count", np.int64),
        ("total", np.float64),
        ("next", np.uint32),
        # The rest counts in the first place only.
        ("n_entries", np.uint32),
        ("kind", np.int64),
        ("sent", np.int64),
        ("key", np.uint64),  # of its draws for loss and jitter
        ("sender", np.uint32),
        ("n_holders", np.uint32),
    ],
    align=True,
)


class Payloads(Pool):
    """The pool of payloads."""

    items: Annotated[Any, array_type(PAYLOAD), GROWS]


@inlined
def new_payload(payloads: Payloads, sender: int, kind: int, arm: int) -> int:
    """An empty payload. Its writer holds it until `release`."""
    place = take_place(payloads, sender)
    payload = payloads.items[place]
    payload.sender = sender
    payload.kind = kind
    payload.arm = arm
    payload.n_entries = 0
    payload.next = NONE
    payload.n_holders = 1
    return place


@inlined
def add_entry(
    payloads: Payloads, payload: int, last: int, arm: int, count: int, total: float
) -> int:
    """Add an entry after the `last` one, or after `payload` itself. Returns the new last."""
    if payloads.items[payload].n_entries > 0:
        place = take_place(payloads, payloads.items[payload].sender)
        payloads.items[last].next = place
        payloads.items[place].next = NONE
        last = place
    payloads.items[payload].n_entries += 1
    entry = payloads.items[last]
    entry.arm = arm
    entry.count = count
    entry.total = total
    return as_index(last)


@inlined
def n_numbers(payloads: Payloads, payload: int) -> int:
    """A note has its kind, its arm and its values."""
    head = payloads.items[payload]
    return 2 + head.n_entries if head.kind >= 0 else NUMBERS_PER_ARM * head.n_entries


@inlined
def kind_and_arm(payloads: Payloads, payload: int) -> tuple[int, int]:
    """As a policy sees them. Observations have an arm if they have just one."""
    head = payloads.items[payload]
    return max(head.kind, SHARED), head.arm if head.kind >= 0 or head.n_entries == 1 else NO_ARM


@inlined
def n_observations(payloads: Payloads, payload: int) -> int:
    """Those that a protocol's payload brings; 0 for a policy's."""
    if payloads.items[payload].kind != NEWS:
        return 0
    entry = payload
    count = 0
    for _ in range(payloads.items[payload].n_entries):
        count += payloads.items[entry].count
        entry = payloads.items[entry].next
    return count


@inlined
def release(payloads: Payloads, payload: int) -> None:
    payloads.items[payload].n_holders -= 1
    if payloads.items[payload].n_holders == 0:
        while payload != NONE:
            following = payloads.items[payload].next
            free_place(payloads, payload)
            payload = following
