"""Whether a message leaves, and when it lands: uptime, delays, jitter, loss and absence.

A message sent in slot t with delay d lands at the end of slot t + d, or at once if d is 0.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.model.clock import NEVER, Presence, is_absent
from fccma2b_env.engine.spec import EpisodeSpec
from fccma2b_env.engine.streams import after_draws, below, in_slot, uniform
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Floats2D, Indices2D, Ints, Ints2D, Key, Keys, as_index
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem import topology
from fccma2b_env.problem.checks import frozen
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import Stream, keys

_DRAWS_PER_RECEIVER = 2
_FIRST_EXTRA_DRAW = 2**56
_LONGEST_EXTRA = 2.0**60  # past any horizon, and still short of NEVER


class Routes(Struct):
    """The delay between each pair of agents, and what else decides when a message lands."""

    jitter: int
    loss: float  # 0 if it differs by pair
    losses: Floats2D  # [sender, receiver]; empty unless it does
    is_irregular: bool  # by that, by extra delay or by absence
    geometric_rate: float  # the chance of k slots or more is exp(−rate·k); 0 if unused
    pareto_shape: float
    presence: Presence
    keys: Keys
    delays: Ints2D  # [sender, receiver]; NEVER without a route
    nearest: Indices2D  # each sender's receivers, nearest first
    nearest_delays: Ints2D
    n_reachable: Ints
    has_uptime: bool
    uptime: Floats2D  # [sender, receiver]; 0 without a link
    is_directed: bool
    links_key: Key


def longest_delay(problem: Problem) -> int:
    delays = problem.delays if problem.delay is None else np.asarray(problem.delay)
    return int(delays[np.isfinite(delays)].max()) + problem.delay_spread + problem.jitter


def new_routes(spec: EpisodeSpec, presence: Presence) -> Routes:
    problem = spec.problem
    mean = spec.problem.extra_delay.get("geometric")
    has_one_loss = np.ndim(problem.loss) == 0
    routes = Routes(
        jitter=problem.jitter,
        loss=problem.loss if has_one_loss else 0.0,
        losses=np.zeros((0, 0)) if has_one_loss else problem.loss,
        is_irregular=bool(problem.extra_delay or problem.present) or not has_one_loss,
        geometric_rate=math.log1p(1 / mean) if mean else 0.0,
        pareto_shape=problem.extra_delay.get("pareto", 0.0),
        presence=presence,
        keys=np.zeros(problem.n_agents, dtype=np.uint64),
    )
    if problem.uptime is not None:
        routes.has_uptime = True
        routes.uptime = frozen(problem.links * problem.uptime)
        routes.is_directed = topology.is_directed(problem.network)
    if spec.has_traffic and not problem.delay_spread:
        _set_delays(routes, problem.delays)
    return routes


def start_routes(routes: Routes, instance: Instance[Problem]) -> None:
    routes.keys[:] = keys(instance.seed, Stream.NETWORK, instance.problem.n_agents)
    if instance.problem.delay_spread:
        _set_delays(routes, instance.delays)


def start_links(routes: Routes, seed: int) -> None:
    routes.links_key = int(keys(seed, Stream.LINKS, 1)[0])


def _set_delays(routes: Routes, given: NDArray[np.float64]) -> None:
    delays = np.minimum(given, NEVER).astype(np.int64)
    np.fill_diagonal(delays, NEVER)
    routes.delays = frozen(delays)
    routes.nearest = frozen(delays.argsort(axis=1, kind="stable").astype(np.uint32))
    routes.nearest_delays = frozen(np.sort(delays, axis=1))
    routes.n_reachable = frozen((delays < NEVER).sum(axis=1, dtype=np.int64))


@inlined
def may_send(routes: Routes, sender: int, receiver: int, slot: int) -> bool:
    return not routes.has_uptime or _is_up(routes, as_index(sender), as_index(receiver), slot)


@kernel
def _is_up(routes: Routes, sender: int, receiver: int, slot: int) -> bool:
    """Both directions of an undirected link share a draw."""
    first = sender if routes.is_directed else min(sender, receiver)
    second = receiver if routes.is_directed else max(sender, receiver)
    luck = uniform(in_slot(routes.links_key, slot), first * len(routes.uptime) + second)
    return luck < routes.uptime[sender, receiver]


@inlined
def sending_key(routes: Routes, sender: int, slot: int, n_before: int) -> Any:
    """The key of the draws of a sending that follows `n_before` others of its sender and slot."""
    key = in_slot(routes.keys[sender], slot)
    return after_draws(key, n_before * _DRAWS_PER_RECEIVER * len(routes.keys))


@inlined
def arrival(routes: Routes, delay: int, sender: int, receiver: int, sent: int, key: Any) -> int:
    """The slot in which a message on an existing route lands, or NEVER."""
    due = plain_arrival(delay, routes.jitter, routes.loss, receiver, sent, key)
    if routes.is_irregular and due < NEVER:
        return _irregular_arrival(routes, as_index(sender), as_index(receiver), due, key)
    return due


@kernel
def _irregular_arrival(routes: Routes, sender: int, receiver: int, due: int, key: Any) -> int:
    if len(routes.losses) > 0 and _is_lost(routes.losses[sender, receiver], receiver, key):
        return NEVER
    luck = 1 - uniform(key, _FIRST_EXTRA_DRAW + receiver)
    extra = 0.0
    if routes.geometric_rate > 0:
        extra = -math.log(luck) / routes.geometric_rate
    elif routes.pareto_shape > 0:
        extra = luck ** (-1 / routes.pareto_shape) - 1
    due += int(min(extra, _LONGEST_EXTRA))
    return NEVER if is_absent(routes.presence, receiver, due) else due


@inlined
def _is_lost(loss: float, receiver: int, key: Any) -> bool:
    return loss > 0 and uniform(key, _DRAWS_PER_RECEIVER * receiver + 1) < loss


@inlined
def plain_arrival(delay: int, jitter: int, loss: float, receiver: int, sent: int, key: Any) -> int:
    """`arrival` with one loss for all pairs, and without extra delay or absence."""
    first_draw = _DRAWS_PER_RECEIVER * receiver
    if _is_lost(loss, receiver, key):
        return NEVER
    if jitter > 0:
        delay = max(0, delay - jitter + below(key, first_draw, 2 * jitter + 1))
    return sent + delay
