"""An episode's state, and how one starts. M is the number of agents, and K that of the arms."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from fccma2b_env.jax.model import Model

NO_ARM = -1
_MOST_COMPARED = 64  # arms; up to here, comparing all pairs needs no sort


class Instance(NamedTuple):
    """The ground truth of an episode."""

    means: Array  # K, in this slot
    local: Array  # M×K
    rates: Array  # 2×M: numerators and denominators
    delay: Array
    message_cost: Array


class Tally(NamedTuple):
    """Observations by agent and arm: how many, and how many of them were 1."""

    counts: Array
    sums: Array


class Word(NamedTuple):
    """An arm or NO_ARM, and a number about it: a reward or a symbol."""

    arm: Array
    value: Array


class State(NamedTuple):
    """All of an episode. A field that the problem does not need is None."""

    instance: Instance
    slot: Array  # the one to be played, from 1
    active: Array  # M: who decides in it
    progress: Array  # M: towards the next decision, in units of one over the rate's denominator
    drifted_until: Array  # a slot

    known: Tally
    last_arm: Array
    last_reward: Array
    last_observed: Array
    last_signal: Array
    unshared: Tally | None
    inbox: Word | None  # [receiver, sender]
    in_flight: Tally | Word | None  # a ring of what was sent, by slot

    regret: Array  # M, so far
    cost: Array  # likewise
    owed: Array  # M: what the reward "masked" has still to pay


def draw_instance(model: Model, key: Array) -> Instance:
    keys = jax.random.split(key, 6)
    if model.means is None:
        means = jax.random.uniform(keys[0], (model.n_arms,), jnp.float32)
    else:
        means = _one_of(keys[0], model.means)
    if model.local is None:
        local = _draw_local_sets(model, keys[1], _one_of(keys[2], model.arms_per_agent))
    else:
        local = _one_of(keys[1], model.local)
    return Instance(
        means=means,
        local=local,
        rates=_one_of(keys[3], model.rates),
        delay=_one_of(keys[4], model.delays),
        message_cost=_one_of(keys[5], model.message_costs),
    )


def _one_of(key: Array, values: ArrayLike) -> Array:
    rows = jnp.asarray(values)
    return rows[0] if len(rows) == 1 else jax.random.choice(key, rows)


def _draw_local_sets(model: Model, key: Array, size: Array) -> Array:
    """The arms are dealt out in turn, so that each is local to somebody. Others fill the sets."""
    luck = jax.random.uniform(key, (1 + model.n_agents, model.n_arms), jnp.float32)
    is_dealt = ranks(luck[0]) % model.n_agents == jnp.arange(model.n_agents)[:, None]
    return ranks(jnp.where(is_dealt, -1, luck[1:])) < size


def ranks(values: Array) -> Array:
    """From 0 for the smallest, along the last axis. Of equal values, the first comes first."""
    count = values.shape[-1]
    if count > _MOST_COMPARED:
        return values.argsort(axis=-1).argsort(axis=-1)
    own = values[..., :, None]
    other = values[..., None, :]
    return jnp.where(jnp.tri(count, k=-1, dtype=bool), other <= own, other < own).sum(axis=-1)


def state_before_slot_1(model: Model, instance: Instance) -> State:
    n_agents = model.n_agents
    nobody = jnp.zeros(n_agents, bool)
    zeros = jnp.zeros(n_agents, jnp.float32)
    return State(
        instance=instance,
        slot=jnp.int32(0),
        active=nobody,
        progress=jnp.zeros(n_agents, jnp.int32),
        drifted_until=jnp.int32(1),
        known=_empty_tally(n_agents, model.n_arms),
        last_arm=jnp.full(n_agents, NO_ARM, jnp.int32),
        last_reward=nobody,
        last_observed=nobody,
        last_signal=nobody,
        unshared=_empty_tally(n_agents, model.n_arms) if model.sending == "broadcast" else None,
        inbox=_no_words(n_agents, n_agents) if model.sending == "signal" else None,
        in_flight=_empty_ring(model),
        regret=zeros,
        cost=zeros,
        owed=zeros,
    )


def _empty_tally(*shape: int) -> Tally:
    return Tally(jnp.zeros(shape, jnp.int32), jnp.zeros(shape, jnp.int32))


def _no_words(*shape: int) -> Word:
    return Word(jnp.full(shape, NO_ARM, jnp.int32), jnp.zeros(shape, jnp.int32))


def _empty_ring(model: Model) -> Tally | Word | None:
    length = 1 + int(model.delays.max())
    if model.sending == "broadcast":
        return _empty_tally(length, model.n_agents, model.n_arms)
    return None if model.sending == "none" else _no_words(length, model.n_agents)
