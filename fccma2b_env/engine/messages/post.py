"""How messages travel: counting, delay, jitter and loss.

A message sent in slot t with delay d lands at the end of slot t + d. A message of several arms is
one parcel per arm; they share a draw, so they are lost or land together. A broadcast waits as one
parcel until its receivers are nearly due, so memory follows the observations in flight, not M
times as many.
"""

from typing import Any

import numpy as np

from fccma2b_env.engine.clock import NEVER
from fccma2b_env.engine.compiling import inlined, kernel
from fccma2b_env.engine.knowledge import Knowledge, cell_of, learn
from fccma2b_env.engine.messages.trays import N_TRAYS, Trays, new_trays, put
from fccma2b_env.engine.messages.wheel import Wheel, free_place, hang, new_wheel, take_place
from fccma2b_env.engine.streams import below, in_slot, uniform
from fccma2b_env.engine.structs import Indices2D, Ints, Ints2D, Keys, Struct, as_index, as_int
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import Stream, keys

# The kinds of parcel. The receiver of a CALL is told that it has landed.
BROADCAST, DIRECT, CALL = range(3)
_SMALL_TEAM = 32
_NO_WHEEL, _NO_TRAYS = new_wheel(0, 0), new_trays(0)


class Post(Struct):
    knowledge: Knowledge
    wheel: Wheel
    trays: Trays
    horizon: int
    jitter: int
    loss: float
    keys: Keys
    delays: Ints2D  # [sender, receiver]
    routes: Indices2D  # each sender's receivers, nearest first
    route_delays: Ints2D
    route_lengths: Ints  # how many of them can be reached
    lookahead: int
    sent: Ints  # messages, by sender
    n_overdue: int  # observations still on their way at the horizon, which need no parcel
    work: int  # grows with the time spent, so that a long call can stop in time


def _lookahead(problem: Problem) -> int:
    """How early a broadcast splits into parcels. Early is faster, but takes M times the room."""
    return max(0, N_TRAYS - 1 - 2 * problem.jitter) if problem.n_agents <= _SMALL_TEAM else 0


def _longest_delay(problem: Problem) -> int:
    delays = problem.delays if problem.delay is None else np.asarray(problem.delay)
    return int(delays[np.isfinite(delays)].max()) + problem.delay_spread + problem.jitter


def parcel_capacity(problem: Problem) -> int:
    """A bound on the parcels that can be in flight at once."""
    longest, others = _longest_delay(problem), problem.n_agents - 1
    if problem.sharing == "none" or longest == 0:
        return 0
    most_local = problem.arms_per_agent or max(map(len, problem.local_arms or ()))

    def sent_within(slots: int) -> int:
        slots = min(slots, problem.horizon)
        rates = 1.0 if problem.activation == "random" else problem.rates + 1e-9
        observed = np.broadcast_to(np.floor(slots * rates) + 1, problem.n_agents).sum()
        held_back = most_local * (problem.sharing in ("periodic", "on-demand"))
        return int(observed) + problem.n_agents * held_back

    if problem.sharing == "on-demand":  # a pair has at most two messages on their way
        return others * min(sent_within(longest + 1), 2 * problem.n_agents * most_local)
    split_for = min(longest, _lookahead(problem) + 2 * problem.jitter)
    return sent_within(longest + 1) + (others * sent_within(split_for + 1) if split_for else 0)


def new_post(instance: Instance, knowledge: Knowledge) -> Post:
    problem = instance.problem
    post = Post(knowledge=knowledge, sent=np.zeros(problem.n_agents, dtype=np.int64))
    if knowledge.is_common or problem.sharing == "none":
        post.wheel, post.trays = _NO_WHEEL, _NO_TRAYS
        return post
    post.wheel = new_wheel(parcel_capacity(problem), _longest_delay(problem))
    is_binary = problem.reward_distribution == "bernoulli" and not problem.noise
    is_plain = is_binary and problem.sharing == "immediate" and not knowledge.by_sender
    post.trays = new_trays(2 * problem.n_agents**2 * (is_plain and problem.n_agents <= _SMALL_TEAM))
    post.horizon, post.jitter, post.loss = problem.horizon, problem.jitter, problem.loss
    post.keys = keys(instance.seed, Stream.NETWORK, problem.n_agents)
    post.delays = np.minimum(instance.delays, NEVER).astype(np.int64)
    np.fill_diagonal(post.delays, NEVER)
    post.routes = post.delays.argsort(axis=1, kind="stable").astype(np.uint32)
    post.route_delays = np.sort(post.delays, axis=1)
    post.route_lengths = (post.delays < NEVER).sum(axis=1, dtype=np.int64)
    post.lookahead = _lookahead(problem)
    return post


@inlined
def count_broadcast(post: Post, sender: int) -> None:
    post.sent[sender] += len(post.sent) - 1


@inlined
def arrival(delay: int, jitter: int, loss: float, receiver: int, sent: int, key: Any) -> int:
    """The slot at whose end a message on an existing route lands, or NEVER."""
    if loss > 0 and uniform(key, 2 * receiver + 1) < loss:
        return NEVER
    if jitter > 0:
        delay = max(0, delay - jitter + below(key, 2 * receiver, 2 * jitter + 1))
    return sent + delay


@inlined
def _wrap(
    post: Post, kind: int, sender: int, receiver: int, arm: int, count: int, total: float
) -> Any:
    place = take_place(post.wheel)
    parcel = post.wheel.parcels[place]
    parcel.kind, parcel.sender, parcel.receiver = kind, sender, receiver
    parcel.arm, parcel.count, parcel.total = arm, count, total
    return place


@inlined
def carry(
    post: Post,
    kind: int,
    sender: int,
    receiver: int,
    arm: int,
    count: int,
    total: float,
    now: int,
    due: int,
) -> None:
    """Bring one arm's part of a message to its receiver at the end of slot `due`."""
    if due == now:
        learn(post.knowledge, receiver, sender, arm, count, total)
    elif due <= post.horizon:
        hang(post.wheel, _wrap(post, kind, sender, receiver, arm, count, total), due)
    elif due < NEVER:
        post.n_overdue += count


@kernel
def spread(
    post: Post, sender: int, arm: int, count: int, total: float, sent: int, now: int, position: int
) -> None:
    """Carry a broadcast along its sender's route, from `position` to the last receiver that is
    nearly due, and leave the rest waiting as one parcel."""
    route, delays, end = post.routes[sender], post.route_delays[sender], post.route_lengths[sender]
    reach = now + post.lookahead - sent + post.jitter
    if position < end and delays[as_index(end - 1)] > reach:
        end = as_int(np.searchsorted(delays, reach, side="right"))
        _hold(post, sender, arm, count, total, sent, end)
    post.work += end - position

    key, jitter, loss = in_slot(post.keys[sender], sent), post.jitter, post.loss
    stop, last, due = np.uint64(position), np.uint64(end), 0
    while stop < last:
        # The inner loop is the hot one, and is kept free of all else.
        while stop < last:
            due = arrival(delays[stop], jitter, loss, route[stop], sent, key)
            if not put(post.trays, cell_of(post.knowledge, route[stop], arm), int(total), now, due):
                break
            stop += np.uint64(1)
        if stop < last:
            carry(post, DIRECT, sender, route[stop], arm, count, total, now, due)
            stop += np.uint64(1)


@inlined
def _hold(
    post: Post, sender: int, arm: int, count: int, total: float, sent: int, position: int
) -> None:
    earliest = sent + post.route_delays[sender, as_index(position)] - post.jitter
    if earliest > post.horizon:
        post.n_overdue += count * (post.route_lengths[sender] - position)
    else:
        place = _wrap(post, BROADCAST, sender, position, arm, count, total)
        post.wheel.parcels[place].sent = sent
        hang(post.wheel, place, earliest)


@inlined
def broadcast(post: Post, sender: int, arm: int, count: int, total: float, now: int) -> None:
    """Send one arm's observations to everyone. The caller counts the message."""
    if post.jitter + post.lookahead < post.route_delays[sender, 0] < NEVER:
        _hold(post, sender, arm, count, total, now, as_int(0))
    else:
        spread(post, sender, arm, count, total, now, now, as_int(0))


@inlined
def land(post: Post, place: Any, now: int) -> None:
    """Hand over a parcel that is due."""
    parcel = post.wheel.parcels[place]
    count = parcel.count
    free_place(post.wheel, place)
    if parcel.kind == BROADCAST:
        position = as_int(parcel.receiver)
        spread(post, parcel.sender, parcel.arm, count, parcel.total, parcel.sent, now, position)
    else:
        learn(post.knowledge, parcel.receiver, parcel.sender, parcel.arm, count, parcel.total)


def observations_in_flight(post: Post) -> int:
    """Observations that are on their way, counted once for each receiver."""
    parcels = post.wheel.parcels[post.wheel.parcels.count > 0]
    singles = post.n_overdue + int(post.trays.filled.sum())
    if len(parcels) == 0:
        return singles
    waiting = post.route_lengths[parcels.sender] - parcels.receiver
    return singles + int(parcels.count @ np.where(parcels.kind == BROADCAST, waiting, 1))
