"""When observations are sent.

A protocol is a function of an observation, listed in `share`. It may also act at the end of a slot
(`end_of_slot`) or when a call lands (`answer`).
"""

import numpy as np

from fccma2b_env.engine.clock import NEVER
from fccma2b_env.engine.compiling import inlined, kernel
from fccma2b_env.engine.knowledge import listed_by_row
from fccma2b_env.engine.messages.post import (
    CALL,
    DIRECT,
    Post,
    arrival,
    broadcast,
    carry,
    count_broadcast,
    land,
)
from fccma2b_env.engine.messages.trays import empty, next_filled
from fccma2b_env.engine.messages.wheel import NONE, detach, hang, next_occupied
from fccma2b_env.engine.streams import in_slot
from fccma2b_env.engine.structs import (
    Flags2D,
    Floats3D,
    Indices,
    Ints,
    Ints2D,
    Ints3D,
    Struct,
    as_index,
    as_int,
)
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.settings import SHARING

_IMMEDIATE, _PERIODIC, _DOUBLING, _ON_DEMAND = map(
    SHARING.index, ("immediate", "periodic", "doubling", "on-demand")
)


class Outbox(Struct):
    post: Post
    protocol: int
    local_arms: Indices  # agent j's are from local_starts[j] to local_starts[j + 1]
    local_starts: Ints
    counts: Ints3D  # unsent observations [sender, peer, arm]; one "peer" if all get the same
    sums: Floats3D

    period: int
    next_batch: int
    shared_counts: Ints2D  # doubling: [sender, arm]
    n_unsent: Ints2D  # on demand: [sender, peer]
    wanted: Flags2D
    last_buffered: Ints


def buffers_per_agent(problem: Problem) -> int:
    return {"periodic": 1, "doubling": 1, "on-demand": problem.n_agents}.get(problem.sharing, 0)


def new_outbox(instance: Instance, post: Post) -> Outbox:
    problem, (local_arms, local_starts) = instance.problem, listed_by_row(instance.local)
    n_agents, n_arms = problem.n_agents, problem.n_arms
    shape = (n_agents, buffers_per_agent(problem), n_arms)
    return Outbox(
        post=post,
        protocol=SHARING.index(problem.sharing),
        local_arms=local_arms.astype(np.uint32),
        local_starts=local_starts,
        counts=np.zeros(shape, dtype=np.int64),
        sums=np.zeros(shape),
        period=problem.sharing_period,
        next_batch=NEVER,
        shared_counts=np.zeros(
            (n_agents, n_arms * (problem.sharing == "doubling")), dtype=np.int64
        ),
        n_unsent=np.zeros(shape[:2], dtype=np.int64),
        wanted=np.ones(shape[:2], dtype=np.bool_),
        last_buffered=np.zeros(n_agents, dtype=np.int64),
    )


def observations_buffered(outbox: Outbox) -> int:
    """Observations that wait to be sent, counted once for each receiver."""
    n_agents, n_buffers, _ = outbox.counts.shape
    return int(outbox.counts.sum()) * (n_agents - 1 if n_buffers == 1 else 1)


@inlined
def share(outbox: Outbox, sender: int, arm: int, value: float, now: int) -> None:
    if outbox.protocol == _IMMEDIATE:
        count_broadcast(outbox.post, sender)
        broadcast(outbox.post, sender, arm, as_int(1), value, now)
    elif outbox.protocol == _PERIODIC:
        _keep_for_batch(outbox, sender, arm, value, now)
    elif outbox.protocol == _DOUBLING:
        _share_if_doubled(outbox, sender, arm, value, now)
    elif outbox.protocol == _ON_DEMAND:
        _share_on_demand(outbox, sender, arm, value, now)


@inlined
def end_of_slot(outbox: Outbox, now: int) -> None:
    if outbox.next_batch == now:
        _send_batches(outbox, now)
    if outbox.post.wheel.size > 0:
        _deliver_due(outbox, now)
    empty(outbox.post.trays, outbox.post.knowledge, now)


@inlined
def next_event(outbox: Outbox, slot: int, limit: int) -> int:
    """The first slot from this one at whose end something may happen, up to `limit`."""
    limit = next_filled(outbox.post.trays, slot, min(limit, outbox.next_batch))
    return next_occupied(outbox.post.wheel, slot, limit)


@kernel
def _deliver_due(outbox: Outbox, now: int) -> None:
    post, wheel = outbox.post, outbox.post.wheel
    place = detach(wheel, now)
    while place != NONE:
        parcel = wheel.parcels[place]
        following, kind, sender, receiver = parcel.next, parcel.kind, parcel.sender, parcel.receiver
        if parcel.due > now:
            hang(wheel, place, parcel.due)
        else:
            land(post, place, now)
            if kind == CALL:
                _answer(outbox, receiver, sender, now)
        place = following


@inlined
def _buffer(outbox: Outbox, sender: int, peer: int, arm: int, value: float) -> None:
    outbox.counts[sender, peer, arm] += 1
    outbox.sums[sender, peer, arm] += value


@inlined
def _unbuffer(outbox: Outbox, sender: int, peer: int, arm: int) -> tuple[int, float]:
    count, total = outbox.counts[sender, peer, arm], outbox.sums[sender, peer, arm]
    outbox.counts[sender, peer, arm], outbox.sums[sender, peer, arm] = 0, 0.0
    return count, total


@inlined
def _arms_of(outbox: Outbox, agent: int) -> Indices:
    return outbox.local_arms[outbox.local_starts[agent] : outbox.local_starts[agent + 1]]


@kernel
def _keep_for_batch(outbox: Outbox, sender: int, arm: int, value: float, now: int) -> None:
    """Periodic: all that is new goes out in one message, in each slot that the period divides."""
    _buffer(outbox, sender, 0, arm, value)
    outbox.next_batch = now + -now % outbox.period


@kernel
def _send_batches(outbox: Outbox, now: int) -> None:
    outbox.next_batch = NEVER
    outbox.post.work += len(outbox.local_arms)
    for agent in range(len(outbox.counts)):
        sender, has_news = as_index(agent), False
        for arm in _arms_of(outbox, sender):
            if outbox.counts[sender, 0, arm] > 0:
                count, total = _unbuffer(outbox, sender, 0, arm)
                broadcast(outbox.post, sender, arm, count, total, now)
                has_news = True
        if has_news:
            count_broadcast(outbox.post, sender)


@kernel
def _share_if_doubled(outbox: Outbox, sender: int, arm: int, value: float, now: int) -> None:
    """Doubling: an arm goes out at its sender's 1st, 2nd, 4th, 8th, ... observation of it."""
    _buffer(outbox, sender, 0, arm, value)
    if outbox.counts[sender, 0, arm] >= outbox.shared_counts[sender, arm]:
        count, total = _unbuffer(outbox, sender, 0, arm)
        outbox.shared_counts[sender, arm] += count
        count_broadcast(outbox.post, sender)
        broadcast(outbox.post, sender, arm, count, total, now)


@kernel
def _share_on_demand(outbox: Outbox, sender: int, arm: int, value: float, now: int) -> None:
    """On demand (Chen et al., AISTATS 2023): send to the peers whose last call is unanswered."""
    outbox.last_buffered[sender] = now
    outbox.post.work += len(outbox.counts)
    for agent in range(len(outbox.counts)):
        peer = as_index(agent)
        if peer != sender:
            _buffer(outbox, sender, peer, arm, value)
            outbox.n_unsent[sender, peer] += 1
            if outbox.wanted[sender, peer]:
                outbox.wanted[sender, peer] = False
                _answer(outbox, sender, peer, now)


@kernel
def _answer(outbox: Outbox, sender: int, peer: int, now: int) -> None:
    """Send a peer all that it lacks, or note its wish. Without delay, the peer answers in turn."""
    post = outbox.post
    while outbox.n_unsent[sender, peer] > 0:
        outbox.n_unsent[sender, peer] = 0
        post.sent[sender] += 1
        post.work += len(_arms_of(outbox, sender))
        # A pair can send twice in a slot, before and after the sender buffers. Each has its draw.
        key = in_slot(post.keys[sender], now if outbox.last_buffered[sender] == now else -now)
        delay, kind = post.delays[sender, peer], CALL
        due = NEVER if delay == NEVER else arrival(delay, post.jitter, post.loss, peer, now, key)
        for arm in _arms_of(outbox, sender):
            if outbox.counts[sender, peer, arm] > 0:
                count, total = _unbuffer(outbox, sender, peer, arm)
                carry(post, kind, sender, peer, arm, count, total, now, due)
                kind = DIRECT
        if due > now:
            return
        sender, peer = peer, sender
    outbox.wanted[sender, peer] = True
