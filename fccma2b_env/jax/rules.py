"""The rules of one slot, in the order in which they happen. They draw nothing themselves."""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from fccma2b_env.jax.model import Model
from fccma2b_env.jax.state import NO_ARM, State, Tally, Word, ranks

Message = TypeVar("Message", Tally, Word)


class Luck(NamedTuple):
    """The draws of a slot, and of the opening of the next."""

    rewards: Array  # M, uniform
    deciders: Array  # M, uniform
    drift: Array  # K, normal


class Pulls(NamedTuple):
    """What each agent's pull came to. All are 0 or false for an agent that does not decide."""

    arms: Array  # M×K, true at the arm
    earned: Array
    regret: Array
    is_observed: Array
    observed: Array  # 0 unless it is
    signal: Array


def draw_luck(model: Model, key: Array) -> Luck:
    """What a problem does not use, the compiler drops."""
    for_rewards, for_deciders, for_drift = jax.random.split(key, 3)
    return Luck(
        rewards=jax.random.uniform(for_rewards, (model.n_agents,), jnp.float32),
        deciders=jax.random.uniform(for_deciders, (model.n_agents,), jnp.float32),
        drift=jax.random.normal(for_drift, (model.n_arms,), jnp.float32),
    )


def play_slot(
    model: Model, state: State, arms: Array, choices: Array, luck: Luck
) -> tuple[State, Array]:
    """Return the state in the next slot, and each agent's reward. `choices` say what to send."""
    pulls = _pull(model, state, arms, luck)
    if model.collision_feedback is not None:
        pulls = _collide(model, state, pulls)
    # Compiled code cannot raise, and NaN cannot pass for a score.
    is_valid = pulls.arms.any(axis=1) & (choices >= 0) & (choices < model.n_send_options)
    poison = jnp.where(state.active & ~is_valid, jnp.nan, 0.0)

    paid = _own_rewards(model, state, pulls)
    state = _forget_what_was_seen(model, state)
    state = _observe(state, arms, pulls)
    state, has_sent = _communicate(model, state, pulls, choices)
    cost = has_sent * (model.n_agents - 1) * state.instance.message_cost
    state = state._replace(regret=state.regret + pulls.regret + poison, cost=state.cost + cost)
    state, paid = _settle_up(model, state, pulls, paid)
    rewards = paid - cost + poison
    if model.common_reward:
        rewards = jnp.full_like(rewards, rewards.mean())
    return open_next_slot(model, state, luck), rewards


def _at(arms: Array, values: Array) -> Array:
    """Each agent's value at its arm."""
    return (arms * values).sum(axis=1)


def _pull(model: Model, state: State, arms: Array, luck: Luck) -> Pulls:
    """A pull earns a coin flip, which the agent observes only if the arm is local."""
    instance = state.instance
    pulled = (arms[:, None] == jnp.arange(model.n_arms)) & state.active[:, None]
    means = _at(pulled, instance.means)
    earned = luck.rewards < means
    is_observed = (pulled & instance.local).any(axis=1)
    return Pulls(
        arms=pulled,
        earned=earned,
        regret=state.active * instance.means.max() - means,
        is_observed=is_observed,
        observed=earned & is_observed,
        signal=jnp.zeros_like(earned),
    )


def _collide(model: Model, state: State, pulls: Pulls) -> Pulls:
    """Agents that share an arm earn 0. All deciders bear the loss against the best assignment."""
    means = state.instance.means
    has_collided = (pulls.arms & (pulls.arms.sum(axis=0) > 1)).any(axis=1)
    n_deciders = state.active.sum()
    n_seats = jnp.where(n_deciders <= model.n_arms, n_deciders, model.n_arms - 1)
    best = (means * (ranks(-means) < n_seats)).sum()
    loss = jnp.maximum(0, best - (_at(pulls.arms, means) * ~has_collided).sum())
    pulls = pulls._replace(
        earned=pulls.earned & ~has_collided,
        regret=state.active * loss / jnp.maximum(1, n_deciders),
        signal=has_collided & model.has_signal,
    )
    if model.collision_feedback != "sensing":
        pulls = pulls._replace(observed=pulls.observed & ~has_collided)
    if model.collision_feedback == "flag":
        pulls = pulls._replace(is_observed=pulls.is_observed & ~has_collided)
    return pulls


def _own_rewards(model: Model, state: State, pulls: Pulls) -> Array:
    earned = pulls.earned.astype(jnp.float32)
    if model.reward_mode == "masked":
        stand_ins = _at(pulls.arms, (state.known.sums + 1) / (state.known.counts + 2))
        return jnp.where(pulls.is_observed, pulls.observed, stand_ins) * ~pulls.signal
    return {
        "earned": earned,
        "observed": earned * pulls.is_observed,
        "team": jnp.full_like(earned, earned.mean()),
        "regret": -pulls.regret,
    }[model.reward_mode]


def _settle_up(model: Model, state: State, pulls: Pulls, paid: Array) -> tuple[State, Array]:
    """Under "masked", the last step pays what was earned and not yet paid."""
    if model.reward_mode != "masked":
        return state, paid
    owed = state.owed + pulls.earned - paid
    return state._replace(owed=owed), paid + (state.slot == model.last_slot) * owed


def _forget_what_was_seen(model: Model, state: State) -> State:
    """What the deciders have now seen is no longer new."""
    deciders = state.active[:, None]
    if not model.running_totals:
        state = state._replace(known=_only(~deciders, state.known))
    if state.inbox is not None:
        state = state._replace(inbox=_only(~deciders, state.inbox))
    return state


def _only(is_kept: Array, message: Message) -> Message:
    if isinstance(message, Word):
        return Word(jnp.where(is_kept, message.arm, NO_ARM), is_kept * message.value)
    return Tally(is_kept * message.counts, is_kept * message.sums)


def _added(one: Tally, other: Tally) -> Tally:
    return Tally(one.counts + other.counts, one.sums + other.sums)


def _as_tally(arms: Array, rewards: Array) -> Tally:
    return Tally(arms.astype(jnp.int32), (arms * rewards[:, None]).astype(jnp.int32))


def _observe(state: State, arms: Array, pulls: Pulls) -> State:
    observations = _as_tally(pulls.arms & pulls.is_observed[:, None], pulls.observed)
    if state.unshared is not None:
        state = state._replace(unshared=_added(state.unshared, observations))
    return state._replace(
        known=_added(state.known, observations),
        last_arm=jnp.where(state.active, arms, state.last_arm),
        last_reward=jnp.where(state.active, pulls.observed, state.last_reward),
        last_observed=jnp.where(state.active, pulls.is_observed, state.last_observed),
        last_signal=jnp.where(state.active, pulls.signal, state.last_signal),
    )


def _communicate(model: Model, state: State, pulls: Pulls, choices: Array) -> tuple[State, Array]:
    """Also return who has sent to all the others."""
    speaks = state.active & (choices > 0) & (model.n_agents > 1)
    if model.sending == "immediate":
        return _share_each_observation(model, state, pulls), pulls.is_observed
    if model.sending == "broadcast":
        return _share_the_unshared(state, speaks), speaks
    if model.sending == "signal":
        return _send_symbols(model, state, speaks, choices), speaks
    return state, jnp.zeros_like(speaks)


def _share_each_observation(model: Model, state: State, pulls: Pulls) -> State:
    sent = _only(pulls.is_observed, Word(state.last_arm, pulls.observed.astype(jnp.int32)))
    state, landed = _carry(state, sent)
    return _hear(state, _as_tally(landed.arm[:, None] == jnp.arange(model.n_arms), landed.value))


def _share_the_unshared(state: State, speaks: Array) -> State:
    assert state.unshared is not None
    sent = _only(speaks[:, None], state.unshared)
    state = state._replace(unshared=_only(~speaks[:, None], state.unshared))
    return _hear(*_carry(state, sent))


def _send_symbols(model: Model, state: State, speaks: Array, symbols: Array) -> State:
    """A receiver keeps each sender's newest symbol, with the arm that the sender pulled."""
    state, landed = _carry(state, _only(speaks, Word(state.last_arm, symbols)))
    is_new = (landed.value > 0) & ~jnp.eye(model.n_agents, dtype=bool)
    inbox = jax.tree.map(lambda new, old: jnp.where(is_new, new, old), landed, state.inbox)
    return state._replace(inbox=inbox)


def _carry(state: State, sent: Message) -> tuple[State, Message]:
    """What is sent in slot t lands at the end of slot t + delay. Return what lands now."""
    sent_slot = state.slot - state.instance.delay
    ring = jax.tree.map(
        lambda places, new: places.at[state.slot % len(places)].set(new), state.in_flight, sent
    )
    landed = jax.tree.map(lambda places: places[sent_slot % len(places)], ring)
    # The ring may still hold an earlier episode's messages.
    return state._replace(in_flight=ring), _only(sent_slot >= 1, landed)


def _hear(state: State, by_sender: Tally) -> State:
    from_others = jax.tree.map(lambda own: own.sum(axis=0, dtype=own.dtype) - own, by_sender)
    return state._replace(known=_added(state.known, from_others))


def open_next_slot(model: Model, state: State, luck: Luck) -> State:
    state = _find_deciders(model, state._replace(slot=state.slot + 1), luck)
    return state if model.drift_step is None else _drift(state, model.drift_step * luck.drift)


def _find_deciders(model: Model, state: State, luck: Luck) -> State:
    """At the rate θ, an agent decides whenever ⌊θ·t⌋ rises; or at random, with the chance θ."""
    numerators, denominators = state.instance.rates
    progress = state.progress + numerators
    is_due = progress >= denominators
    active = luck.deciders < numerators / denominators if model.decides_at_random else is_due
    return state._replace(
        active=active & (state.slot <= model.horizon), progress=progress - is_due * denominators
    )


def _drift(state: State, steps: Array) -> State:
    """Each mean takes a random walk, reflected at 0 and 1. It waits for a slot with deciders."""
    until = jnp.where(state.active.any(), state.slot, state.drifted_until)
    places = (state.instance.means + jnp.sqrt(until - state.drifted_until) * steps) % 2
    instance = state.instance._replace(means=jnp.minimum(places, 2 - places))
    return state._replace(instance=instance, drifted_until=until)
