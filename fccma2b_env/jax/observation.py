"""What the agents see, with the agent as first axis: as `engine/observation_parts.py` writes it."""

import math

import jax.numpy as jnp
from jax import Array

from fccma2b_env.engine.observation_parts import FEATURES
from fccma2b_env.jax.model import Model
from fccma2b_env.jax.state import State, Word


def observations(model: Model, state: State) -> Array:
    return _by_arm(model, state) if model.observation_mode == "arms" else _flat(model, state)


def world_state(model: Model, state: State) -> Array:
    """The true means, and then each flat observation. Under a payoff each agent has its means."""
    has_payoff = model.collision_feedback is not None or model.drift_step is not None
    means = jnp.tile(state.instance.means, model.n_agents if has_payoff else 1)
    return jnp.concatenate([means, _flat(model, state).ravel()])


def active_in(observation: Array, n_arms: int) -> Array:
    """Whether one agent's observation, of either form, is of a slot in which it decides."""
    by_arm = observation.ndim == 2
    return (observation[0, FEATURES.index("active")] if by_arm else observation[3 * n_arms]) > 0


def _means(state: State) -> Array:
    return state.known.sums / jnp.maximum(1, state.known.counts)


def _flat(model: Model, state: State) -> Array:
    count_scale = 1 / math.log1p(model.n_agents * model.horizon)
    parts = [
        _means(state),
        jnp.log1p(state.known.counts) * count_scale,
        state.instance.local,
        state.active,
        jnp.full(model.n_agents, (state.slot - 1) / model.horizon),
        (state.last_arm + 1) / model.n_arms,
        state.last_reward,
        state.last_observed,
    ]
    if state.unshared is not None:
        parts.append(jnp.log1p(state.unshared.counts) * count_scale)
    if state.inbox is not None:
        parts += [state.inbox.value / model.n_symbols, (state.inbox.arm + 1) / model.n_arms]
    if model.has_signal:
        parts.append(state.last_signal)
    return jnp.column_stack([part.astype(jnp.float32) for part in parts])


def _by_arm(model: Model, state: State) -> Array:
    counts, sums = state.known
    is_last = state.last_arm[:, None] == jnp.arange(model.n_arms)
    columns = [
        _means(state),
        (sums + 0.5) / (counts + 1),
        1 / jnp.sqrt(counts + 1),
        state.instance.local,
        is_last,
        is_last & state.last_reward[:, None],
        state.active[:, None],
        (state.slot - 1) / model.horizon,
        1 / jnp.sqrt(state.slot),
    ]
    if state.unshared is not None:
        columns.append(1 - 1 / jnp.sqrt(1 + state.unshared.counts))
    if state.inbox is not None:
        columns += [_said(model, state.inbox, 1 + symbol) for symbol in range(model.n_symbols)]
    if model.has_signal:
        columns.append(state.last_signal[:, None])
    filled = [jnp.broadcast_to(column, counts.shape).astype(jnp.float32) for column in columns]
    return jnp.stack(filled, axis=-1)


def _said(model: Model, inbox: Word, symbol: int) -> Array:
    """n/(n + 1), if n senders have said this symbol of an arm."""
    is_about = inbox.arm[..., None] == jnp.arange(model.n_arms)
    n_senders = (is_about & (inbox.value[..., None] == symbol)).sum(axis=1)
    return n_senders / (n_senders + 1)
