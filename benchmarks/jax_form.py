"""The JAX form's figures in docs/performance.md, on whichever device JAX finds.

Run: python benchmarks/jax_form.py [PART ...]    It needs the extra "jax", and jaxmarl.

Rates are by the clock, since a device's work is no processor time.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from timing import main, show

from fccma2b_env import vector_env
from fccma2b_env.jax import make

TASK = "small-v0"
SLOTS = 200  # an episode of the task, and eight of MPE
ROUNDS = 3


def best_seconds(job: Callable[[], Any]) -> float:
    jax.block_until_ready(job())  # it compiles
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        jax.block_until_ready(job())
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def random_play(env: Any, copies: int, slots: int) -> Callable[[], Any]:
    """With resets. Observations and rewards are carried, so that the compiler cannot drop them."""

    def step(carried: Any, key: jax.Array) -> Any:
        for_step, *for_agents = jax.random.split(key, 1 + env.num_agents)
        actions = {
            agent: env.action_space(agent).sample(own)
            for agent, own in zip(env.agents, for_agents, strict=True)
        }
        observations, state, rewards, _, _ = env.step(for_step, carried[1], actions)
        return jax.tree.map(jax.numpy.add, carried[0], (observations, rewards)), state

    @jax.jit
    def play(key: jax.Array) -> Any:
        observations, states = jax.vmap(env.reset)(jax.random.split(key, copies))
        totals = observations, dict.fromkeys(env.agents, jax.numpy.zeros(copies))
        return jax.lax.scan(
            lambda carried, key: (jax.vmap(step)(carried, jax.random.split(key, copies)), None),
            (totals, states),
            jax.random.split(key, slots),
        )[0]

    return lambda: play(jax.random.key(0))


def engines_play(copies: int) -> Callable[[], Any]:
    env = vector_env(copies, TASK, autoreset_mode="SameStep")
    env.reset(seed=0)
    arms = np.random.default_rng(0).integers(env.problem.n_arms, size=env.num_envs)

    def play() -> None:
        for _ in range(SLOTS):
            env.step(arms)

    return play


def steps() -> None:
    import jaxmarl

    device = jax.devices()[0].device_kind
    for copies in (1_024, 16_384):
        for what, job in {
            f"The JAX form of `{TASK}`, on {device}": random_play(make(TASK), copies, SLOTS),
            f"`MPE_simple_spread_v3`, on {device}": random_play(
                jaxmarl.make("MPE_simple_spread_v3"), copies, SLOTS
            ),
            f"`vector_env` of `{TASK}`, on one core": engines_play(copies),
        }.items():
            rate = copies * SLOTS / best_seconds(job) / 1e6
            show(f"{what}, {copies:,} copies", f"{rate:.3g} million steps a second")


def update() -> None:
    sys.path.append(str(Path(__file__).resolve().parents[1] / "examples"))
    import train_jax

    copies = 1_024
    key = jax.random.key(0)
    env = train_jax.new_env(TASK)
    learner, played = train_jax.start(env, copies, key)
    one_update = jax.jit(lambda *arguments: train_jax.update(env, *arguments))
    whole = best_seconds(lambda: one_update(learner, played, key, train_jax.RATE))
    alone = make(TASK, observation_mode="arms", reward_mode="regret", common_reward=True)
    stepping = best_seconds(random_play(alone, copies, train_jax.SLOTS_PER_UPDATE))
    show(
        f"The environment's share of an update of `train_jax.py`, {copies:,} copies",
        f"{stepping / whole:.0%} of {1e3 * whole:.0f} ms",
    )


if __name__ == "__main__":
    main(steps, update)
