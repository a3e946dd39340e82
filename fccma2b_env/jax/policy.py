"""A JAX network as a batched policy, so that the engine can score it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from fccma2b_env.jax.env import JaxBandit
from fccma2b_env.jax.observation import active_in
from fccma2b_env.policy import BatchContext

Tree = Any  # arrays, nested as JAX nests them
Apply = Callable[..., Any]


class JaxPolicy:
    """What `as_policy` returns. For `fccma2b score`, a subclass loads its parameters by name."""

    batched = True

    def __init__(
        self,
        apply: Apply,
        parameters: Tree,
        env: JaxBandit | None = None,
        *,
        memory: Tree | None = None,
    ) -> None:
        self.apply = apply
        self.parameters = jax.tree.map(np.asarray, parameters)
        self.first_memory = jax.tree.map(np.asarray, memory)
        self.observation_mode = env.model.observation_mode if env else "flat"
        self.action_mode = env.action_mode if env else "arm"
        self.running_totals = env.model.running_totals if env else True
        self.n_symbols = (env.model.n_symbols or None) if env else None
        self.n_send_options = env.n_send_options if env else 1

    def __call__(self, context: BatchContext) -> "_Agents":
        return _Agents(self, context)


class _Agents:
    """All agents of a block of runs."""

    def __init__(self, policy: JaxPolicy, context: BatchContext) -> None:
        self.policy = policy
        self.context = context
        self.parameters = jax.device_put(policy.parameters)
        self.memory = jax.tree.map(
            lambda first: np.broadcast_to(first, (context.n_rows, *first.shape)),
            policy.first_memory,
        )

    def act(self, observations: NDArray[np.float32]) -> NDArray[Any]:
        policy = self.policy
        shape = (self.context.n_arms, policy.n_send_options)
        luck = self.context.uniform().astype(np.float32)[:, 0]
        actions, self.memory = _act(
            policy.apply, shape, self.parameters, observations, self.memory, luck
        )
        return np.asarray(actions)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _act(
    apply: Apply,
    shape: tuple[int, int],
    parameters: Tree,
    observations: Array,
    memories: Tree,
    luck: Array,
) -> tuple[Array, Tree]:
    def of_one_agent(observation: Array, memory: Tree, luck: Array) -> tuple[Array, Tree]:
        if memory is None:
            return _action(apply(parameters, observation), shape, luck), None
        output, renewed = apply(parameters, observation, memory)
        decides = active_in(observation, n_arms=shape[0])
        memory = jax.tree.map(lambda new, old: jnp.where(decides, new, old), renewed, memory)
        return _action(output, shape, luck), memory

    return jax.vmap(of_one_agent)(observations, memories, luck)


def _action(output: Array, shape: tuple[int, int], luck: Array) -> Array:
    """Integers are the action. Floats are logits, from which one is drawn."""
    output = jnp.asarray(output)
    if not jnp.issubdtype(output.dtype, jnp.floating):
        return output
    n_arms, n_options = shape
    wanted = shape if n_options > 1 else (n_arms,)
    if output.shape not in (wanted, shape):
        raise ValueError(f"apply must return logits of shape {wanted}; got {output.shape}.")
    chances = jax.nn.softmax(output.ravel()).cumsum()
    drawn = jnp.minimum((chances <= luck * chances[-1]).sum(), chances.argmax())
    drawn = jnp.where(jnp.isnan(chances[-1]), -1, drawn)  # which the engine refuses
    return jnp.stack(jnp.divmod(drawn, n_options)) if n_options > 1 else drawn


def as_policy(
    apply: Apply, parameters: Tree, env: JaxBandit | None = None, *, memory: Tree | None = None
) -> JaxPolicy:
    """Make a network a policy for `evaluate`, `compare` and studies.

    Args:
        apply: `apply(parameters, observation)`, for one agent. It returns the action as integers,
            or logits from which it is drawn: K of them, or K × options where an action also says
            what to send. With `memory`, it also takes that last, and returns both.
        env: The one that the network was trained in, for the form of its observations and actions.
            Without it, they are "flat" and "arm".
        memory: One agent's memory as an episode starts. It changes only when the agent decides.
    """
    return JaxPolicy(apply, parameters, env, memory=memory)
