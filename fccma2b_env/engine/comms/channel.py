"""How a payload gets to its receivers. Protocols and policies both send through here.

A message whose receiver cannot answer is absorbed the moment it is due. The others wait their turn
in the inbox. While nobody can answer, a broadcast waits in one delivery until its receivers are
nearly due, so memory follows the observations in flight, not M times as many.
"""

from typing import Any

import numpy as np

from fccma2b_env.engine.comms import sizing
from fccma2b_env.engine.comms.deliveries import (
    DELIVERY,
    Deliveries,
    Queue,
    TimingWheel,
    detach,
    first_of,
    join,
    new_delivery,
    new_wheel,
    schedule,
)
from fccma2b_env.engine.comms.ledger import Ledger, hear_totals, new_ledger
from fccma2b_env.engine.comms.log import EVERYONE, Log, log_sending
from fccma2b_env.engine.comms.payloads import (
    NEWS,
    PAYLOAD,
    Payloads,
    kind_and_arm,
    n_numbers,
    n_observations,
    release,
)
from fccma2b_env.engine.comms.pool import NONE, free_place, pool_fields
from fccma2b_env.engine.comms.routes import (
    Routes,
    arrival,
    may_send,
    new_routes,
    plain_arrival,
)
from fccma2b_env.engine.comms.traffic import (
    Traffic,
    count_broadcast,
    count_single,
    new_traffic,
)
from fccma2b_env.engine.comms.trays import Trays, n_in_trays, new_trays, put
from fccma2b_env.engine.model.clock import NEVER, Presence
from fccma2b_env.engine.model.knowledge import Knowledge, flat_index, learn
from fccma2b_env.engine.spec import Blame, EpisodeSpec
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Flags, as_index, as_int
from fccma2b_env.jit.intrinsics import count_up_to, prefetch
from fccma2b_env.jit.structs import Struct


class Channel(Struct):
    """The one transport, with every message that is on its way."""

    knowledge: Knowledge
    ledger: Ledger
    traffic: Traffic
    routes: Routes
    payloads: Payloads
    deliveries: Deliveries
    wheel: TimingWheel
    trays: Trays
    inbox: Queue  # has landed, and its receiver is still to react
    arrived: Queue  # was delayed, and lands at the end of this slot
    listens: Flags
    has_listeners: bool
    horizon: int
    lookahead: int
    # What is still on its way at the horizon needs no delivery.
    messages_overdue: int
    observations_overdue: int
    is_logged: bool
    log: Log  # not set unless it is
    work: int  # grows with the time spent, so that a long call can stop in time


def new_channel(
    spec: EpisodeSpec, knowledge: Knowledge, presence: Presence, blame: Blame
) -> Channel:
    n_payloads, n_deliveries = sizing.most_in_flight(spec)
    payloads = Payloads(**pool_fields(n_payloads, PAYLOAD, blame))
    return Channel(
        knowledge=knowledge,
        ledger=new_ledger(spec, blame),
        traffic=new_traffic(spec),
        routes=new_routes(spec, presence),
        payloads=payloads,
        deliveries=Deliveries(
            **pool_fields(n_deliveries, DELIVERY, blame),
            payloads=payloads,
            sorted_runs=np.zeros(33, dtype=np.uint32),
        ),
        wheel=new_wheel(sizing.wheel_span(spec)),
        trays=new_trays(sizing.tray_shape(spec)),
        inbox=Queue(),
        arrived=Queue(),
        listens=np.array(spec.listeners),
        has_listeners=any(spec.listeners),
        horizon=spec.problem.horizon,
        lookahead=sizing.lookahead(spec),
    )


@kernel
def _log(channel: Channel, payload: int, receiver: int) -> None:
    head = channel.payloads.items[payload]
    kind, arm = kind_and_arm(channel.payloads, payload)
    content = kind, arm, as_int(n_numbers(channel.payloads, payload))
    log_sending(channel.log, head.sent, as_int(head.sender), receiver, content, head.key)


@inlined
def send_to(channel: Channel, payload: int, receiver: int) -> None:
    """Send a payload that has its slot and its key, unless the link is down."""
    head = channel.payloads.items[payload]
    sender = head.sender
    if not may_send(channel.routes, sender, receiver, head.sent):
        return
    count_single(channel.traffic, sender, receiver, n_numbers(channel.payloads, payload))
    if channel.is_logged:
        _log(channel, payload, as_int(receiver))
    _route(channel, payload, receiver)


@inlined
def send_to_all(channel: Channel, payload: int) -> None:
    head = channel.payloads.items[payload]
    routes = channel.routes
    if routes.has_uptime:
        _send_to_each(channel, payload)
        return
    count_broadcast(channel.traffic, head.sender, n_numbers(channel.payloads, payload))
    if channel.is_logged:
        _log(channel, payload, EVERYONE)
    if channel.has_listeners:
        _route_to_each(channel, payload)
    elif routes.jitter + channel.lookahead < routes.nearest_delays[head.sender, 0] < NEVER:
        _hold(channel, payload, 0)
    else:
        _spread(channel, payload, head.sent, 0)


@kernel
def _send_to_each(channel: Channel, payload: int) -> None:
    channel.work += len(channel.listens)
    for receiver in range(len(channel.listens)):  # the sender has no link to itself
        send_to(channel, payload, as_index(receiver))


@kernel
def _route_to_each(channel: Channel, payload: int) -> None:
    for receiver in range(len(channel.listens)):  # the sender has no route to itself
        _route(channel, payload, as_index(receiver))


@inlined
def _route(channel: Channel, payload: int, receiver: int) -> None:
    head = channel.payloads.items[payload]
    routes = channel.routes
    delay = routes.delays[head.sender, receiver]
    channel.work += 1
    if delay < NEVER:
        due = arrival(routes, delay, head.sender, receiver, head.sent, head.key)
        _carry(channel, payload, receiver, head.sent, due)


@inlined
def _carry(channel: Channel, payload: int, receiver: int, now: int, due: int) -> None:
    if due == now and not channel.listens[receiver]:
        absorb(channel, payload, receiver)
    elif due == now:
        join(
            channel.inbox,
            channel.deliveries,
            new_delivery(channel.deliveries, payload, receiver, False),
        )
    elif due <= channel.horizon:
        schedule(
            channel.wheel,
            channel.deliveries,
            new_delivery(channel.deliveries, payload, receiver, False),
            due,
        )
    elif due < NEVER:
        _count_overdue(channel, payload, 1)


@kernel
def _count_overdue(channel: Channel, payload: int, n_receivers: int) -> None:
    channel.messages_overdue += n_receivers
    channel.observations_overdue += n_receivers * n_observations(channel.payloads, payload)


@inlined
def absorb(channel: Channel, payload: int, receiver: int) -> None:
    """Add a payload's observations to what its receiver knows."""
    items = channel.payloads.items
    head = items[payload]
    place = payload
    if head.kind >= 0:  # a note has none
        return
    for _ in range(head.n_entries):
        entry = items[place]
        totals = (as_index(entry.arm), entry.count, entry.total)
        _absorb_entry(channel, head.kind, head.sender, receiver, totals)
        place = entry.next


@inlined
def _absorb_entry(
    channel: Channel, kind: int, sender: int, receiver: int, entry: tuple[int, int, float]
) -> None:
    arm, count, total = entry
    if kind == NEWS:
        learn(channel.knowledge, receiver, sender, arm, count, total)
    else:
        hear_totals(channel.ledger, channel.knowledge, sender, receiver, arm, count, total)


@kernel
def _spread(channel: Channel, payload: int, now: int, position: int) -> None:
    """Carry a broadcast along its sender's route, from `position` to the last receiver that is
    nearly due, and leave the rest waiting in one delivery."""
    head = channel.payloads.items[payload]
    routes = channel.routes
    delays = routes.nearest_delays[head.sender]
    end = routes.n_reachable[head.sender]
    reach = now + channel.lookahead - head.sent + routes.jitter
    if position < end and delays[as_index(end - 1)] > reach:
        end = count_up_to(delays, reach)
        _hold(channel, payload, end)
    channel.work += end - position
    position = _fill_trays(channel, payload, now, position, end)
    if position < end:
        _carry_each(channel, payload, now, position, end)


@inlined
def _fill_trays(channel: Channel, payload: int, now: int, position: int, end: int) -> int:
    """The hot loop, kept free of all else. It returns the first position that found no room."""
    head = channel.payloads.items[payload]
    routes = channel.routes
    route = routes.nearest[head.sender]
    delays = routes.nearest_delays[head.sender]
    sent = head.sent
    key = head.key
    jitter = routes.jitter
    loss = routes.loss
    arm = as_index(head.arm)
    value = int(head.total)
    items = channel.trays.items
    filled = channel.trays.filled
    row_length = flat_index(channel.knowledge, 1, 0)
    if channel.trays.is_for_all and position < end:
        cell = head.sender * row_length + arm
        return end if put(items, filled, cell, value, now, sent + delays[0]) else position
    for stop in range(np.uint64(position), np.uint64(end)):
        receiver = as_index(route[stop])
        due = plain_arrival(delays[stop], jitter, loss, receiver, sent, key)
        if due < NEVER and not put(items, filled, receiver * row_length + arm, value, now, due):
            return as_int(stop)
    return end


@kernel
def _carry_each(channel: Channel, payload: int, now: int, position: int, end: int) -> None:
    head = channel.payloads.items[payload]
    routes = channel.routes
    route = routes.nearest[head.sender]
    delays = routes.nearest_delays[head.sender]
    sent = head.sent
    key = head.key
    kind = head.kind
    sender = head.sender
    entry = (as_index(head.arm), head.count, head.total)
    is_one_arm = kind < 0 and head.n_entries == 1
    for stop in range(np.uint64(position), np.uint64(end)):
        due = arrival(routes, delays[stop], sender, route[stop], sent, key)
        if due == now and is_one_arm:
            _absorb_entry(channel, kind, sender, route[stop], entry)
        else:
            _carry(channel, payload, route[stop], now, due)


@inlined
def _hold(channel: Channel, payload: int, position: int) -> None:
    head = channel.payloads.items[payload]
    routes = channel.routes
    earliest = head.sent + routes.nearest_delays[head.sender, as_index(position)] - routes.jitter
    if earliest > channel.horizon:
        _count_overdue(channel, payload, routes.n_reachable[head.sender] - position)
    else:
        schedule(
            channel.wheel,
            channel.deliveries,
            new_delivery(channel.deliveries, payload, position, True),
            earliest,
        )


@inlined
def take_delivery(channel: Channel, place: int) -> tuple[Any, Any, bool]:
    """Its payload, which the caller now holds, its receiver, and whether it is a broadcast."""
    delivery = channel.deliveries.items[place]
    free_place(channel.deliveries, place)
    return delivery.payload, delivery.receiver, delivery.is_broadcast


@inlined
def _bring_near(channel: Channel, place: int) -> None:
    """What has waited long has left the CPU's cache."""
    delivery = channel.deliveries.items[place]
    prefetch(channel.payloads.items, as_int(delivery.payload))
    prefetch(channel.deliveries.items, as_int(delivery.next))


@kernel
def collect_due(channel: Channel, now: int) -> None:
    """Take this slot's deliveries off the wheel. Those for listeners are left in `arrived`."""
    deliveries = channel.deliveries
    place = detach(channel.wheel, now)
    while place != NONE:
        delivery = deliveries.items[place]
        following = delivery.next
        _bring_near(channel, following if following != NONE else first_of(channel.wheel, now + 1))
        if delivery.due > now:
            schedule(channel.wheel, deliveries, place, delivery.due)
        elif not delivery.is_broadcast and channel.listens[delivery.receiver]:
            join(channel.arrived, deliveries, place)
        else:
            payload, receiver, is_broadcast = take_delivery(channel, place)
            if is_broadcast:
                _spread(channel, payload, now, as_int(receiver))
            else:
                absorb(channel, payload, receiver)
            release(channel.payloads, payload)
        place = following


@kernel
def in_flight(channel: Channel) -> tuple[int, int]:
    """The messages on their way, and the observations that protocols sent in them."""
    in_trays = n_in_trays(channel.trays, len(channel.listens))
    messages = channel.messages_overdue + in_trays
    observations = channel.observations_overdue + in_trays
    for place in channel.wheel.buckets:
        while place != NONE:
            delivery = channel.deliveries.items[place]
            sender = channel.payloads.items[delivery.payload].sender
            n_receivers = 1
            if delivery.is_broadcast:
                n_receivers = channel.routes.n_reachable[sender] - delivery.receiver
            messages += n_receivers
            observations += n_receivers * n_observations(channel.payloads, delivery.payload)
            place = delivery.next
    return messages, observations
