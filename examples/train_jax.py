"""Policy gradients in one jitted JAX loop, for several seeds at once.

python examples/train_jax.py            # --short only checks that everything runs

An ordered callback steps the environment, and such a callback cannot be mapped over seeds. So one
vector environment has the copies of all seeds, and only the network is mapped.
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback

import fccma2b_env
from fccma2b_env.policy import BatchContext

TASK = "small-v0"
SEEDS = 3
COPIES = 16
WIDTH = 16
EPISODES = 3 if "--short" in sys.argv else 150
DISCOUNT = 0.7
RATE = 0.03
ACTIVE = 6

paid = {"reward_mode": "regret", "common_reward": True, "autoreset_mode": "SameStep"}
env = fccma2b_env.vector_env(SEEDS * COPIES, TASK, observation_mode="arms", **paid)
N_ARMS, N_FEATURES = env.single_observation_space.shape
ROWS = (SEEDS, env.num_envs // SEEDS)
SEEN = jax.ShapeDtypeStruct((*ROWS, N_ARMS, N_FEATURES), jnp.float32)


def step_on_host(arms: Any) -> tuple[Any, Any]:
    observations, rewards, *_ = env.step(np.asarray(arms).ravel())
    return observations.reshape(SEEN.shape), rewards.reshape(ROWS).astype(np.float32)


def new_network(key: Any) -> dict[str, Any]:
    first = jax.random.normal(key, (N_FEATURES, WIDTH)) / 2
    return {"first": first, "bias": jnp.zeros(WIDTH), "last": jnp.zeros(WIDTH)}


def logits_of(network: dict[str, Any], seen: Any) -> Any:
    """One score for each arm's row."""
    return 5 * jnp.tanh(seen @ network["first"] + network["bias"]) @ network["last"]


def loss_of(network: dict[str, Any], seen: Any, arms: Any, returns: Any) -> Any:
    """Of one seed's [slot, row]. The mean over its rows is the baseline."""
    chances = jnp.take_along_axis(jax.nn.log_softmax(logits_of(network, seen)), arms[..., None], -1)
    advantages = returns - returns.mean(axis=1, keepdims=True)
    return -(chances[..., 0] * advantages * seen[..., 0, ACTIVE]).mean()


def play_and_learn(carried: Any, key: Any) -> tuple[Any, Any]:
    """One episode of every copy, and one step for each seed's network."""
    networks, energies, seen = carried

    def play_slot(seen: Any, key: Any) -> tuple[Any, Any]:
        arms = jax.random.categorical(key, jax.vmap(logits_of)(networks, seen))
        shapes = SEEN, jax.ShapeDtypeStruct(ROWS, jnp.float32)
        following, rewards = io_callback(step_on_host, shapes, arms, ordered=True)
        return following, (seen, arms, rewards)

    def add_earlier(later: Any, rewards: Any) -> tuple[Any, Any]:
        return (rewards + DISCOUNT * later,) * 2

    keys = jax.random.split(key, env.problem.horizon)
    seen, (all_seen, arms, rewards) = jax.lax.scan(play_slot, seen, keys)
    _, returns = jax.lax.scan(add_earlier, jnp.zeros(ROWS), rewards, reverse=True)
    slopes = jax.vmap(jax.grad(loss_of), in_axes=(0, 1, 1, 1))(networks, all_seen, arms, returns)
    energies = jax.tree.map(lambda old, slope: 0.9 * old + 0.1 * slope**2, energies, slopes)
    networks = jax.tree.map(  # RMSProp
        lambda old, slope, energy: old - RATE * slope / (jnp.sqrt(energy) + 1e-8),
        networks,
        slopes,
        energies,
    )
    return (networks, energies, seen), -rewards.sum(axis=(0, 2)) / COPIES


@jax.jit
def train(key: Any, seen: Any) -> tuple[Any, Any]:
    """Each seed's network, and its team's mean regret [episode, seed]."""
    first_key, play_key = jax.random.split(key)
    networks = jax.vmap(new_network)(jax.random.split(first_key, SEEDS))
    carried = networks, jax.tree.map(jnp.zeros_like, networks), seen
    (networks, _, _), regrets = jax.lax.scan(
        play_and_learn, carried, jax.random.split(play_key, EPISODES)
    )
    return networks, regrets


networks, regrets = train(jax.random.key(0), env.reset(seed=0)[0].reshape(SEEN.shape))
print("Regret in the first episode, by seed:", np.round(regrets[0], 1))
print("Regret in the last episode, by seed: ", np.round(regrets[-1], 1))


class Trained:
    """One seed's network as a batched policy."""

    batched = True
    observation_mode = "arms"

    def __init__(self, context: BatchContext, seed: int = 0) -> None:
        self.context = context
        self.network = {name: own[seed] for name, own in networks.items()}

    def act(self, observations: Any) -> Any:
        noise = -np.log(-np.log(self.context.uniform(N_ARMS) + 1e-300))
        return (np.asarray(jax.jit(logits_of)(self.network, observations)) + noise).argmax(axis=1)


print(fccma2b_env.compare(Trained, "thompson", TASK, max_runs=10 * EPISODES, seed=1))
