"""Symbols: notes of a kind from 1 to S about the arm just pulled, which go to all neighbours.

An agent whose action is a signal keeps each sender's newest one, until its next decision.
"""

from typing import Any

import numpy as np

from fccma2b_env.engine.comms.outbox import Outbox, queue_note
from fccma2b_env.engine.model.knowledge import Observable
from fccma2b_env.engine.spec import EpisodeSpec
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Ints, Ints2D
from fccma2b_env.jit.structs import Struct


class Inboxes(Struct):
    """What goes with the inboxes that agents see."""

    observable: Observable
    n_symbols: Ints  # by agent; 0 if it has no inbox
    sent_slots: Ints2D  # [receiver, sender]


def new_inboxes(spec: EpisodeSpec, observable: Observable) -> Inboxes:
    return Inboxes(
        observable=observable,
        n_symbols=np.array([own.n_symbols for own in spec.comm_specs], dtype=np.int64),
        sent_slots=np.zeros_like(observable.inbox_symbol),
    )


@kernel
def send_symbol(outbox: Outbox, sender: int, symbol: int, receivers: Ints) -> None:
    """`receivers` is work space."""
    arm = outbox.observable.last_arm[sender]
    count = 0
    for other in range(len(receivers)):
        if outbox.links[sender, other]:
            receivers[count] = other
            count = count + 1
    queue_note(outbox, sender, symbol, arm, None, receivers[:count])


@inlined
def keep_symbol(inboxes: Inboxes, receiver: int, note: Any) -> None:
    """Any other note is not for an inbox."""
    observable = inboxes.observable
    sender = note.sender
    is_symbol = 1 <= note.kind <= inboxes.n_symbols[receiver] and note.n_entries == 0
    is_symbol = is_symbol and 0 <= note.arm < observable.local.shape[1]
    if is_symbol and note.sent >= inboxes.sent_slots[receiver, sender]:
        inboxes.sent_slots[receiver, sender] = note.sent
        observable.inbox_symbol[receiver, sender] = note.kind
        observable.inbox_arm[receiver, sender] = note.arm


@inlined
def clear_symbols(inboxes: Inboxes, agent: int) -> None:
    for sender in range(inboxes.sent_slots.shape[1]):
        inboxes.sent_slots[agent, sender] = inboxes.observable.inbox_symbol[agent, sender] = 0
        inboxes.observable.inbox_arm[agent, sender] = -1
