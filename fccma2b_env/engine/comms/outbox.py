"""What a policy asks to send: checked and written at once, and sent when its call has returned.

What `act` sends waits for that agent's turn, since all of a slot's arms are chosen first.
`arms`, `to` and `values` are each None, one number or several.
"""

from typing import Any

import numpy as np

from fccma2b_env.engine.comms.channel import Channel, send_to, send_to_all, take_delivery
from fccma2b_env.engine.comms.deliveries import new_delivery
from fccma2b_env.engine.comms.distortion import Distortion, promotes, told_arm
from fccma2b_env.engine.comms.payloads import NO_ARM, SHARED, add_entry, new_payload, release
from fccma2b_env.engine.comms.pool import NONE
from fccma2b_env.engine.comms.routes import sending_key
from fccma2b_env.engine.model.knowledge import Observable, observable_arms
from fccma2b_env.engine.spec import OWN, Blame, EpisodeSpec
from fccma2b_env.jit.calls import call_method, whole
from fccma2b_env.jit.compiling import as_sequence, inlined, kernel
from fccma2b_env.jit.fields import Flags, Indices, InPython, Ints, ReadFlags2D, as_index, as_int
from fccma2b_env.jit.structs import Struct


class Outbox(Struct):
    """The messages that policies have asked to send, until their calls return."""

    channel: Channel
    observable: Observable
    distortion: Distortion
    is_muted: Flags  # a protocol sends in this agent's place
    is_attacked: Flags  # the engine makes this agent lie
    escapes_noise: Flags  # with any value in a note
    # Lists of deliveries: one for each agent's `act`, and a last one for whichever hook is running.
    first: Indices
    last: Indices
    is_in_hook: bool
    # What the problem's channel carries.
    is_restricted: bool
    n_symbols: int
    links: ReadFlags2D  # empty unless symbols can be sent
    may_signal: bool  # only once after each pull
    # An arm or a receiver that is listed twice counts once.
    n_listings: int
    last_listed: Ints
    # Each sending of an agent in a slot has its own draws.
    n_sendings: Ints
    sending_slot: Ints
    blame: InPython[Blame]

    def refuse_receiver(self, sender: int, receiver: int) -> None:
        raise ValueError(
            f"{self.blame(sender)} sent to {receiver}. A receiver is another agent's index, "
            f"from 0 to {len(self.is_muted) - 1}."
        )

    def refuse_arm(self, sender: int, arm: int) -> None:
        n_arms = self.observable.local.shape[1]
        raise ValueError(f"{self.blame(sender)} shared arm {arm}. Arms are 0 to {n_arms - 1}.")

    def refuse_content(self, sender: int) -> None:
        carried = "nothing"
        if self.n_symbols:
            carried = (
                f"only symbols: once after each pull, a kind from 1 to {self.n_symbols} with the "
                "pulled arm and no values, to all neighbours"
            )
        raise ValueError(f"{self.blame(sender)} sent a message, but the channel carries {carried}.")

    def refuse_liars_note(self, sender: int) -> None:
        raise ValueError(
            f"{self.blame(sender)} sent a note, but it is malicious, and its attack cannot change "
            'one. Send observations with share, or give it the attack "own" and let it lie itself.'
        )

    def refuse_values(self, sender: int) -> None:
        raise ValueError(
            f"{self.blame(sender)} sent a note with values, which would escape the noise. "
            "Send observations with share, or set noise=0 and add your own."
        )

    def refuse_kind(self, sender: int, kind: int) -> None:
        raise ValueError(f"{self.blame(sender)} sent kind {kind}. A note's kind is at least 0.")


def new_outbox(
    spec: EpisodeSpec,
    channel: Channel,
    observable: Observable,
    distortion: Distortion,
    blame: Blame,
) -> Outbox:
    n_agents = spec.problem.n_agents
    n_arms = spec.problem.n_arms
    has_symbols = spec.has_inboxes or spec.problem.n_symbols
    attacks = [spec.problem.malicious.get(agent, "own") for agent in range(n_agents)]
    is_suspect = np.array([not own.notes_are_harmless for own in spec.comm_specs])
    return Outbox(
        channel=channel,
        observable=observable,
        distortion=distortion,
        is_muted=np.array([comm_spec.protocol != OWN for comm_spec in spec.comm_specs]),
        is_attacked=is_suspect & [attack != "own" for attack in attacks],
        escapes_noise=is_suspect & (spec.problem.noise > 0),
        first=np.zeros(n_agents + 1, dtype=np.uint32),
        last=np.zeros(n_agents + 1, dtype=np.uint32),
        is_restricted=spec.problem.channel != "any",
        n_symbols=spec.problem.n_symbols or 0,
        links=spec.problem.links if has_symbols else np.zeros((0, 0), dtype=np.bool_),
        last_listed=np.zeros(max(n_agents, n_arms), dtype=np.int64),
        n_sendings=np.zeros(n_agents, dtype=np.int64),
        sending_slot=np.zeros(n_agents, dtype=np.int64),
        blame=blame,
    )


@inlined
def hook_list(outbox: Outbox) -> int:
    return as_index(len(outbox.is_muted))


@inlined
def queue_share(outbox: Outbox, sender: int, arms: Any, to: Any) -> None:
    """The sender's totals for these arms; by default for every arm that it has observed."""
    for arm in as_sequence(arms):
        if not 0 <= whole(arm, "An arm") < outbox.observable.local.shape[1]:
            call_method(outbox, "refuse_arm", (sender, arm))
    _check_receivers(outbox, sender, to)
    if outbox.is_muted[sender]:
        return
    if outbox.is_restricted:
        call_method(outbox, "refuse_content", (sender,))
    payload = last = new_payload(outbox.channel.payloads, sender, SHARED, NO_ARM)
    outbox.n_listings += 1
    if arms is None:
        for arm in observable_arms(outbox.observable, sender):
            if outbox.channel.ledger.counts[sender, arm] > 0:
                last = _add_totals(outbox, payload, last, sender, arm)
    for arm in as_sequence(arms):
        last = _add_totals(outbox, payload, last, sender, as_int(arm))
    _keep(outbox, payload, sender, to)


@inlined
def queue_note(outbox: Outbox, sender: int, kind: int, arm: int, values: Any, to: Any) -> None:
    if kind < 0:
        call_method(outbox, "refuse_kind", (sender, kind))
    _check_receivers(outbox, sender, to)
    if outbox.is_muted[sender]:
        return
    if outbox.is_restricted:
        if len(as_sequence(values)) > 0 or not _is_symbol(outbox, sender, kind, arm, to):
            call_method(outbox, "refuse_content", (sender,))
        outbox.may_signal = False
    if outbox.is_attacked[sender]:
        call_method(outbox, "refuse_liars_note", (sender,))
    if outbox.escapes_noise[sender] and len(as_sequence(values)) > 0:
        call_method(outbox, "refuse_values", (sender,))
    payload = last = new_payload(outbox.channel.payloads, sender, kind, arm)
    for value in as_sequence(values):
        last = add_entry(outbox.channel.payloads, payload, last, arm, 0, float(value))
    _keep(outbox, payload, sender, to)


@inlined
def _is_symbol(outbox: Outbox, sender: int, kind: int, arm: int, to: Any) -> bool:
    if not (outbox.may_signal and 1 <= kind <= outbox.n_symbols):
        return False
    n_missed = 0
    outbox.n_listings += 1
    for receiver in as_sequence(to):
        _is_first_listing(outbox, as_index(receiver))
    for other in range(len(outbox.links)):
        is_listed = (
            other != sender if to is None else not _is_first_listing(outbox, as_index(other))
        )
        n_missed += is_listed != outbox.links[sender, other]
    return n_missed == 0 and arm == outbox.observable.last_arm[sender]


@inlined
def _check_receivers(outbox: Outbox, sender: int, to: Any) -> None:
    for receiver in as_sequence(to):
        if not 0 <= whole(receiver, "A receiver") < len(outbox.is_muted) or receiver == sender:
            call_method(outbox, "refuse_receiver", (sender, receiver))


@inlined
def _is_first_listing(outbox: Outbox, item: int) -> bool:
    is_first = outbox.last_listed[item] != outbox.n_listings
    outbox.last_listed[item] = outbox.n_listings
    return is_first


@inlined
def _add_totals(outbox: Outbox, payload: int, last: int, sender: int, arm: int) -> int:
    told = told_arm(outbox.distortion, sender, arm)
    ledger = outbox.channel.ledger
    if not _is_first_listing(outbox, told):
        return last
    count = ledger.counts[sender, told]
    total = ledger.sums[sender, told]
    return add_entry(outbox.channel.payloads, payload, last, as_int(told), count, total)


@inlined
def _keep(outbox: Outbox, payload: int, sender: int, to: Any) -> None:
    outbox.n_listings += 1
    if to is None:
        _append(outbox, sender, new_delivery(outbox.channel.deliveries, payload, as_index(0), True))
    for receiver in as_sequence(to):
        if _is_first_listing(outbox, as_index(receiver)):
            place = new_delivery(outbox.channel.deliveries, payload, as_index(receiver), False)
            _append(outbox, sender, place)
    release(outbox.channel.payloads, payload)


@inlined
def _append(outbox: Outbox, sender: int, place: int) -> None:
    own = hook_list(outbox) if outbox.is_in_hook else sender
    if outbox.first[own] == NONE:
        outbox.first[own] = place
    else:
        outbox.channel.deliveries.items[outbox.last[own]].next = place
    outbox.last[own] = place


@inlined
def _open_first(outbox: Outbox, which: int) -> tuple[Any, Any, bool]:
    place = outbox.first[which]
    outbox.first[which] = outbox.channel.deliveries.items[place].next
    return take_delivery(outbox.channel, place)


@kernel
def discard(outbox: Outbox, agent: int) -> None:
    """Forget what an agent's `act` queued."""
    while outbox.first[agent] != NONE:
        release(outbox.channel.payloads, _open_first(outbox, as_index(agent))[0])


@kernel
def flush(outbox: Outbox, which: int, now: int) -> None:
    """Send one of the lists."""
    channel = outbox.channel
    previous = as_index(NONE)
    while outbox.first[which] != NONE:
        payload, receiver, is_broadcast = _open_first(outbox, which)
        if payload != previous:
            _stamp(outbox, payload, now)
        if is_broadcast:
            send_to_all(channel, payload)
        else:
            send_to(channel, payload, receiver)
        release(channel.payloads, payload)
        previous = payload


@inlined
def _stamp(outbox: Outbox, payload: int, now: int) -> None:
    items = outbox.channel.payloads.items
    unshared = outbox.observable.unshared
    head = items[payload]
    place = payload
    sender = head.sender
    n_before = outbox.n_sendings[sender] if outbox.sending_slot[sender] == now else 0
    outbox.n_sendings[sender] = n_before + 1
    outbox.sending_slot[sender] = now
    head.sent = now
    head.key = sending_key(outbox.channel.routes, sender, now, n_before)
    if head.kind != SHARED or unshared.shape[1] == 0:
        return
    for _ in range(head.n_entries):
        unshared[sender, items[place].arm] = 0
        place = items[place].next
        if promotes(outbox.distortion, sender):  # its one entry stands for all arms
            unshared[sender] = 0
