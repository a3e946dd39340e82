"""When the engine sends an agent's observations.

A protocol is a function of an observation, listed in `pass_on`. It may also act later in that turn
(`send_if_wanted`), at the end of a slot (`send_batches`) or when a message lands (`react`).
"""

from typing import Any

import numpy as np

from fccma2b_env.engine.comms.channel import Channel, send_to, send_to_all
from fccma2b_env.engine.comms.ledger import add_own
from fccma2b_env.engine.comms.payloads import NEWS, add_entry, new_payload, release
from fccma2b_env.engine.comms.routes import may_send, sending_key
from fccma2b_env.engine.model.clock import NEVER
from fccma2b_env.engine.model.knowledge import Observable, observable_arms
from fccma2b_env.engine.spec import OWN, PROTOCOLS, EpisodeSpec
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Flags2D, Floats3D, Ints, Ints2D, Ints3D, as_index, as_int
from fccma2b_env.jit.structs import Struct

_IMMEDIATE, _PERIODIC, _DOUBLING, _ON_DEMAND, _OWN = map(
    PROTOCOLS.index, ("immediate", "periodic", "doubling", "on-demand", OWN)
)
_ALL_PEERS = as_index(0)  # the one buffer of an agent that sends the same to everyone


class Protocols(Struct):
    """Each agent's protocol, and the observations that it holds back."""

    channel: Channel
    observable: Observable
    by_agent: Ints
    counts: Ints3D  # unsent observations [sender, peer, arm]
    sums: Floats3D
    n_unsent: Ints2D  # [sender, peer]

    period: int
    next_batch: int
    shared_counts: Ints2D  # doubling: [sender, arm]
    wanted: Flags2D  # on demand: [sender, peer]
    last_buffered: Ints  # the slot, by sender
    last_arm: Ints


def _n_buffers(spec: EpisodeSpec) -> int:
    by_protocol = {"periodic": 1, "doubling": 1, "on-demand": spec.problem.n_agents}
    return max(by_protocol.get(protocol, 0) for protocol in spec.protocols)


def _n_doubled_arms(spec: EpisodeSpec) -> int:
    return spec.problem.n_arms if "doubling" in spec.protocols else 0


def new_protocols(spec: EpisodeSpec, channel: Channel, observable: Observable) -> Protocols:
    n_agents = spec.problem.n_agents
    n_arms = spec.problem.n_arms
    shape = (n_agents, _n_buffers(spec), n_arms)
    return Protocols(
        channel=channel,
        observable=observable,
        by_agent=np.array(
            [PROTOCOLS.index(comm_spec.protocol) for comm_spec in spec.comm_specs], np.int64
        ),
        counts=np.zeros(shape, dtype=np.int64),
        sums=np.zeros(shape),
        period=spec.problem.sharing_period,
        next_batch=NEVER,
        shared_counts=np.zeros((n_agents, _n_doubled_arms(spec)), dtype=np.int64),
        n_unsent=np.zeros(shape[:2], dtype=np.int64),
        wanted=np.ones(shape[:2], dtype=np.bool_),
        last_buffered=np.zeros(n_agents, dtype=np.int64),
        last_arm=np.zeros(n_agents, dtype=np.int64),
    )


def observations_buffered(protocols: Protocols) -> int:
    """Observations that wait to be sent, counted once for each receiver."""
    n_receivers = np.where(protocols.by_agent == _ON_DEMAND, 1, len(protocols.by_agent) - 1)
    return int(protocols.n_unsent.sum(axis=1) @ n_receivers)


@inlined
def speaks_for_itself(protocols: Protocols, agent: int) -> bool:
    return protocols.by_agent[agent] == _OWN


@inlined
def pass_on(protocols: Protocols, sender: int, arm: int, value: float, now: int) -> None:
    """Do what the sender's protocol does with a new observation."""
    protocol = protocols.by_agent[sender]
    if protocol == _IMMEDIATE:
        _broadcast(protocols.channel, sender, arm, 1, value, now)
    elif protocol == _PERIODIC:
        _keep_for_batch(protocols, sender, arm, value, now)
    elif protocol == _DOUBLING:
        _send_if_doubled(protocols, sender, arm, value, now)
    elif protocol == _ON_DEMAND:
        _keep_for_demand(protocols, sender, arm, value, now)
    elif protocol == _OWN:
        add_own(protocols.channel.ledger, sender, arm, value)


@inlined
def react(protocols: Protocols, receiver: int, sender: int, now: int) -> None:
    """Do what the receiver's protocol does when a message lands."""
    if protocols.by_agent[receiver] == _ON_DEMAND:
        _answer(protocols, receiver, sender, now)


@inlined
def _news(channel: Channel, sender: int, now: int, key_slot: int) -> Any:
    payload = new_payload(channel.payloads, sender, NEWS, 0)
    head = channel.payloads.items[payload]
    head.sent = now
    head.key = sending_key(channel.routes, sender, key_slot, 0)
    return payload


@inlined
def _broadcast(channel: Channel, sender: int, arm: int, count: int, total: float, now: int) -> None:
    payload = _news(channel, sender, now, now)
    add_entry(channel.payloads, payload, payload, as_int(arm), count, total)
    send_to_all(channel, payload)
    release(channel.payloads, payload)


@inlined
def _buffer(protocols: Protocols, sender: int, peer: int, arm: int, value: float) -> None:
    protocols.counts[sender, peer, arm] += 1
    protocols.sums[sender, peer, arm] += value
    protocols.n_unsent[sender, peer] += 1
    protocols.last_arm[sender] = arm


@inlined
def _unbuffer(protocols: Protocols, sender: int, peer: int, arm: int) -> tuple[int, float]:
    count = protocols.counts[sender, peer, arm]
    total = protocols.sums[sender, peer, arm]
    protocols.counts[sender, peer, arm] = 0
    protocols.sums[sender, peer, arm] = 0.0
    protocols.n_unsent[sender, peer] -= count
    return count, total


@inlined
def _empty_buffer_into(protocols: Protocols, payload: int, sender: int, peer: int) -> None:
    last = payload
    unsent = protocols.counts[sender, peer]
    latest = protocols.last_arm[sender]
    if unsent[as_index(latest)] == protocols.n_unsent[sender, peer]:  # usual, and needs no search
        count, total = _unbuffer(protocols, sender, peer, as_index(latest))
        add_entry(protocols.channel.payloads, payload, last, latest, count, total)
        return
    for arm in observable_arms(protocols.observable, sender):
        if unsent[as_index(arm)] > 0:
            count, total = _unbuffer(protocols, sender, peer, as_index(arm))
            last = add_entry(protocols.channel.payloads, payload, last, arm, count, total)
            if protocols.n_unsent[sender, peer] == 0:
                break
    protocols.channel.work += protocols.counts.shape[2]


@kernel
def _keep_for_batch(protocols: Protocols, sender: int, arm: int, value: float, now: int) -> None:
    """Periodic: all that is new goes out in one message, in each slot that the period divides."""
    _buffer(protocols, sender, _ALL_PEERS, arm, value)
    protocols.next_batch = now + -now % protocols.period


@kernel
def send_batches(protocols: Protocols, now: int) -> None:
    channel = protocols.channel
    protocols.next_batch = NEVER
    for agent in range(len(protocols.by_agent)):
        if protocols.by_agent[agent] == _PERIODIC and protocols.n_unsent[agent, _ALL_PEERS] > 0:
            payload = _news(channel, as_index(agent), now, now)
            _empty_buffer_into(protocols, payload, as_index(agent), _ALL_PEERS)
            send_to_all(channel, payload)
            release(channel.payloads, payload)


@kernel
def _send_if_doubled(protocols: Protocols, sender: int, arm: int, value: float, now: int) -> None:
    """Doubling: an arm goes out at its sender's 1st, 2nd, 4th, 8th, ... observation of it."""
    _buffer(protocols, sender, _ALL_PEERS, arm, value)
    if protocols.counts[sender, _ALL_PEERS, arm] >= protocols.shared_counts[sender, arm]:
        count, total = _unbuffer(protocols, sender, _ALL_PEERS, arm)
        protocols.shared_counts[sender, arm] += count
        _broadcast(protocols.channel, sender, arm, count, total, now)


@kernel
def _keep_for_demand(protocols: Protocols, sender: int, arm: int, value: float, now: int) -> None:
    """On demand (Chen et al., AISTATS 2023): keep it for each peer, until that peer wants it."""
    protocols.last_buffered[sender] = now
    protocols.channel.work += len(protocols.counts)
    for peer in range(len(protocols.counts)):
        if peer != sender:
            _buffer(protocols, sender, as_index(peer), arm, value)


@inlined
def has_news_on_demand(protocols: Protocols, sender: int, now: int) -> bool:
    return protocols.last_buffered[sender] == now


@inlined
def send_if_wanted(protocols: Protocols, sender: int, peer: int, now: int) -> None:
    if peer != sender and protocols.wanted[sender, peer]:
        protocols.wanted[sender, peer] = False
        _answer(protocols, sender, peer, now)


@kernel
def _answer(protocols: Protocols, sender: int, peer: int, now: int) -> None:
    """Send a peer all that it lacks, or note its wish."""
    routes = protocols.channel.routes
    if protocols.n_unsent[sender, peer] == 0 or not may_send(routes, sender, peer, now):
        protocols.wanted[sender, peer] = True
        return
    # A pair can send twice in a slot, before and after the sender buffers. Each has its draws.
    key_slot = now if has_news_on_demand(protocols, sender, now) else -now
    payload = _news(protocols.channel, sender, now, key_slot)
    _empty_buffer_into(protocols, payload, sender, peer)
    send_to(protocols.channel, payload, peer)
    release(protocols.channel.payloads, payload)
