"""Recurrent multi-agent PPO (Yu et al., 2022) on the JAX form, for ten seeds in one compiled loop.

python examples/train_jax.py signal-v0        # --short only checks that everything runs

It follows the protocol of docs/tasks.md. All agents share one actor, and a central critic sees the
true means. Both treat the arms alike: the same layers read each arm's row, and arms meet only in a
mean and a maximum.
"""

import argparse
import functools
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import fccma2b_env
from fccma2b_env.jax import JaxBandit, JaxPolicy, State, as_policy, make

STEPS = 500_000
SLOTS_PER_UPDATE = 25
CHECKPOINTS = 5
EPOCHS = 2
DISCOUNT = 0.97
TRACE = 0.8
CLIP = 0.2
RATE = 6e-3
ENTROPY = 0.01
ENTROPY_IF_MESSAGES_COST = 0.03  # with less, a team may fall silent before it learns what to say
WIDTH = 16
MEMORY = 8
ACTIVE = 6  # the column of an arm's row that says whether the agent decides

Layers = dict[str, Array]  # each has its bias as a last row


def new_env(task: str) -> JaxBandit:
    return make(
        task, stacked=True, observation_mode="arms", reward_mode="regret", common_reward=True
    )


# The networks.


def new_layers(key: Array, **sizes: tuple[int, int]) -> Layers:
    keys = jax.random.split(key, len(sizes))
    return {
        name: jax.random.uniform(own, (n_in + 1, n_out), minval=-1, maxval=1) / n_in**0.5
        for own, (name, (n_in, n_out)) in zip(keys, sizes.items(), strict=True)
    }


def new_networks(env: JaxBandit, key: Array) -> dict[str, Layers]:
    for_actor, for_critic = jax.random.split(key)
    n_features = env.observation_space().shape[1]
    actor = new_layers(
        for_actor,
        read=(n_features, WIDTH),
        gate=(WIDTH, MEMORY),
        renew=(WIDTH, MEMORY),
        own=(WIDTH, WIDTH),
        recall=(MEMORY, WIDTH),
        others=(2 * WIDTH, WIDTH),
        choose=(WIDTH, 1 + env.n_send_options),
    )
    critic = new_layers(
        for_critic, read=(2 + n_features, WIDTH), judge=(2 * WIDTH, WIDTH), value=(WIDTH, 1)
    )
    return {"actor": actor, "critic": critic}


def linear(layer: Array, inputs: Array) -> Array:
    return inputs @ layer[:-1] + layer[-1]


def over_arms(rows: Array) -> Array:
    return jnp.concatenate([rows.mean(-2, keepdims=True), rows.max(-2, keepdims=True)], -1)


def read(actor: Layers, seen: Array) -> tuple[Array, Array, Array]:
    """Each arm's row, and how far towards what its memory moves. A sleeper's memory stays."""
    rows = jax.nn.relu(linear(actor["read"], seen))
    gates = jax.nn.sigmoid(linear(actor["gate"], rows) - 2) * seen[..., ACTIVE, None]
    return rows, gates, linear(actor["renew"], rows)


def log_chances(actor: Layers, rows: Array, memory: Array) -> Array:
    """[..., arm, what to send]."""
    own = linear(actor["own"], rows) + linear(actor["recall"], memory)
    hidden = jax.nn.relu(own + linear(actor["others"], over_arms(own)))
    logits = 3 * linear(actor["choose"], hidden)
    return jax.nn.log_softmax(logits[..., :1], -2) + jax.nn.log_softmax(logits[..., 1:], -1)


def act(actor: Layers, seen: Array, memory: Array) -> tuple[Array, Array]:
    rows, gates, news = read(actor, seen)
    memory += gates * (news - memory)
    return log_chances(actor, rows, memory), memory


def value(critic: Layers, seen: Array, means: Array) -> Array:
    """From each arm's true gap, and the mean of what the agents know of it."""
    truth = jnp.stack([means, means.max(-1, keepdims=True) - means], -1)
    rows = jax.nn.relu(linear(critic["read"], jnp.concatenate([truth, seen.mean(-3)], -1)))
    hidden = jax.nn.relu(linear(critic["judge"], over_arms(rows)))
    return 5 * linear(critic["value"], hidden)[..., 0, 0]


# One seed's training.


class Copies(NamedTuple):
    """The environments that one seed plays."""

    seen: Array
    states: State
    memory: Array


class Slots(NamedTuple):
    """What was played, as [slot, copy, ...]."""

    seen: Array
    means: Array
    choices: Array  # the arm and what to send, as one number
    log_chances: Array
    rewards: Array
    is_over: Array


class Learner(NamedTuple):
    """The networks, with Adam's averages of their slopes and of the squares."""

    networks: Any
    slopes: Any
    squares: Any
    n_descents: Array


def chosen(table: Array, choices: Array) -> Array:
    flat = table.reshape(*choices.shape, -1)
    return (flat * jax.nn.one_hot(choices, flat.shape[-1])).sum(-1)


def play(env: JaxBandit, actor: Layers, copies: Copies, key: Array) -> tuple[Copies, Slots]:
    def play_slot(copies: Copies, key: Array) -> tuple[Copies, Slots]:
        table, memory = act(actor, copies.seen, copies.memory)
        keys = jax.random.split(key, 1 + len(table))
        choices = jax.random.categorical(keys[0], table.reshape(*table.shape[:2], -1))
        actions = choices
        if env.n_send_options > 1:
            actions = jnp.stack(jnp.divmod(choices, env.n_send_options), -1)
        seen, states, rewards, dones, _ = jax.vmap(env.step)(keys[1:], copies.states, actions)
        means = copies.states.instance.means
        is_over = dones[:, 0]
        slot = Slots(copies.seen, means, choices, chosen(table, choices), rewards[:, 0], is_over)
        return Copies(seen, states, memory * ~is_over[:, None, None, None]), slot

    return jax.lax.scan(play_slot, copies, jax.random.split(key, SLOTS_PER_UPDATE))


def advantages_of(slots: Slots, values: Array, last_values: Array) -> Array:
    """Generalised advantage estimation."""

    def add_slot(later: Array, slot: tuple[Array, Array]) -> tuple[Array, Array]:
        surprise, is_over = slot
        advantage = surprise + DISCOUNT * TRACE * later * ~is_over
        return advantage, advantage

    following = jnp.concatenate([values[1:], last_values[None]]) * ~slots.is_over
    surprises = slots.rewards + DISCOUNT * following - values
    return jax.lax.scan(add_slot, 0 * last_values, (surprises, slots.is_over), reverse=True)[1]


def actor_loss(
    actor: Layers, first_memory: Array, slots: Slots, advantages: Array, entropy: float
) -> Array:
    def remember(memory: Array, slot: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        gates, news, is_over = slot
        memory += gates * (news - memory)
        return memory * ~is_over[:, None, None, None], memory

    rows, gates, news = read(actor, slots.seen)
    _, memories = jax.lax.scan(remember, first_memory, (gates, news, slots.is_over))
    table = log_chances(actor, rows, memories)
    ratios = jnp.exp(chosen(table, slots.choices) - slots.log_chances)
    advantages = ((advantages - advantages.mean()) / (advantages.std() + 1e-6))[..., None]
    gains = jnp.minimum(ratios * advantages, ratios.clip(1 - CLIP, 1 + CLIP) * advantages)
    gains -= entropy * (jnp.exp(table) * table).sum((-2, -1))
    decides = slots.seen[..., 0, ACTIVE]  # a sleeper's action means nothing
    return -(gains * decides).sum() / decides.sum()


def critic_loss(critic: Layers, slots: Slots, returns: Array) -> Array:
    return jnp.mean((value(critic, slots.seen, slots.means) - returns) ** 2)


def clipped(slopes: Layers) -> Layers:
    length = jnp.sqrt(sum(jnp.sum(slope**2) for slope in slopes.values()))
    return {name: slope / jnp.maximum(1, length) for name, slope in slopes.items()}


def descend(learner: Learner, new_slopes: Any, rate: Array) -> Learner:
    """One step of Adam."""
    count = learner.n_descents + 1
    slopes = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, learner.slopes, new_slopes)
    squares = jax.tree.map(
        lambda old, new: 0.999 * old + 0.001 * new**2, learner.squares, new_slopes
    )
    rate *= jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    networks = jax.tree.map(
        lambda weights, slope, square: weights - rate * slope / (jnp.sqrt(square) + 1e-8),
        learner.networks,
        slopes,
        squares,
    )
    return Learner(networks, slopes, squares, count)


def update(
    env: JaxBandit, learner: Learner, copies: Copies, key: Array, rate: Array
) -> tuple[Learner, Copies]:
    first_memory = copies.memory
    copies, slots = play(env, learner.networks["actor"], copies, key)
    critic = learner.networks["critic"]
    values = value(critic, slots.seen, slots.means)
    last_values = value(critic, copies.seen, copies.states.instance.means)
    advantages = advantages_of(slots, values, last_values)
    entropy = ENTROPY_IF_MESSAGES_COST if env.problem.messages_cost else ENTROPY

    def epoch(_: int, learner: Learner) -> Learner:
        actor = learner.networks["actor"]
        critic = learner.networks["critic"]
        slopes = {
            "actor": clipped(jax.grad(actor_loss)(actor, first_memory, slots, advantages, entropy)),
            "critic": clipped(jax.grad(critic_loss)(critic, slots, advantages + values)),
        }
        return descend(learner, slopes, rate)

    return jax.lax.fori_loop(0, EPOCHS, epoch, learner), copies


def start(env: JaxBandit, n_copies: int, key: Array) -> tuple[Learner, Copies]:
    keys = jax.random.split(key, 1 + n_copies)
    networks = new_networks(env, keys[0])
    zeros = jax.tree.map(jnp.zeros_like, networks)
    seen, states = jax.vmap(env.reset)(keys[1:])
    memory = jnp.zeros((*seen.shape[:-1], MEMORY))
    return Learner(networks, zeros, zeros, jnp.int32(0)), Copies(seen, states, memory)


def train(env: JaxBandit, n_copies: int, updates_per_checkpoint: int, seed: Array) -> Layers:
    """The actor at each checkpoint. The rate falls to 0."""

    def one_update(carried: Any, keys_and_rate: tuple[Array, Array]) -> tuple[Any, None]:
        return update(env, *carried, *keys_and_rate), None

    def stretch(carried: Any, keys_and_rates: tuple[Array, Array]) -> tuple[Any, Layers]:
        (learner, copies), _ = jax.lax.scan(one_update, carried, keys_and_rates)
        return (learner, copies), learner.networks["actor"]

    for_start, for_updates = jax.random.split(jax.random.key(seed))
    shape = (CHECKPOINTS, updates_per_checkpoint)
    rates = jnp.linspace(RATE, 0, np.prod(shape), endpoint=False).reshape(shape)
    schedule = jax.random.split(for_updates, shape), rates
    return jax.lax.scan(stretch, start(env, n_copies, for_start), schedule)[1]


class Mappo(JaxPolicy):
    """A saved actor, for `fccma2b score`."""

    def __init__(self, task: str, weights: str) -> None:
        env = new_env(task)
        memory = np.zeros((env.problem.n_arms, MEMORY), np.float32)
        super().__init__(act, dict(np.load(weights)), env, memory=memory)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train multi-agent PPO on one task.")
    parser.add_argument("task", nargs="?", default="small-v0")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--copies", type=int, default=8, help="for each seed")
    parser.add_argument("--steps", type=int, default=STEPS, help="for each seed")
    parser.add_argument("--short", action="store_true")
    args = parser.parse_args()
    if args.short:
        parser.set_defaults(seeds=2, steps=8_000)
        args = parser.parse_args()

    env = new_env(args.task)
    steps_per_update = args.copies * SLOTS_PER_UPDATE
    n_updates = max(1, args.steps // (steps_per_update * CHECKPOINTS))
    train_one = functools.partial(train, env, args.copies, n_updates)
    # An accelerator trains all seeds at once. On a CPU, one at a time stays in its caches.
    at_once = None if jax.default_backend() == "cpu" else args.seeds
    actors = jax.jit(lambda seeds: jax.lax.map(train_one, seeds, batch_size=at_once))(
        jnp.arange(args.seeds)
    )

    Path("nets").mkdir(exist_ok=True)
    memory = np.zeros((env.problem.n_arms, MEMORY), np.float32)
    for seed in range(args.seeds):
        for checkpoint in range(CHECKPOINTS):
            actor = {name: layers[seed, checkpoint] for name, layers in actors.items()}
            steps = (checkpoint + 1) * n_updates * steps_per_update
            np.savez(f"nets/{args.task}-{seed}-{steps}.npz", **actor)
        policy = as_policy(act, actor, env, memory=memory)
        result = fccma2b_env.evaluate(policy, args.task, runs=40, seed=1, workers=1)
        loss = np.mean(result.regret + result.cost)
        print(f"Seed {seed}: regret with cost {loss:.1f}, in 40 episodes of the engine", flush=True)
