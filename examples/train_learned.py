"""Train the `learned` baseline from nothing, with an evolution strategy and NumPy alone.

python examples/train_learned.py            # --short only checks that everything runs

Each step plays pairs of opposite changes to the weights on the same episodes, and moves towards the
side with less regret (Salimans et al., 2017). The measure is the whole team's regret, so an agent
is credited for what its exploration teaches the others.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each process has one core

import numpy as np

import fccma2b_env
from baselines.ours.learned import N_WEIGHTS, Array, Learned, inputs_of, scores_of

TASKS = ("small-v0", "delay-v0", "fast-slow-v0", "large-v0")
PAIRS = {"small-v0": 128, "delay-v0": 64, "fast-slow-v0": 48, "large-v0": 12, "talk-v0": 64}
SPREAD = 0.08
Policy = Callable[[Array, Array, np.random.Generator], Array]


def pull(observations: Array, weights: Array, rng: np.random.Generator) -> Array:
    scores = scores_of(inputs_of(observations), weights)
    half = rng.random(
        (len(scores) // 2, scores.shape[1]), np.float32
    )  # both sides break ties alike
    return (scores + 1e-4 * np.tile(half, (2, 1))).argmax(axis=1)


@cache
def copies_of(task: str, action_mode: str) -> Any:
    options = {"observation_mode": "arms", "action_mode": action_mode}
    return fccma2b_env.vector_env(2 * PAIRS[task], task, **options)


def slope(policy: Policy, mode: str, weights: Array, task: str, seed: int) -> tuple[Array, float]:
    """An estimate of the gradient of the log of the mean loss on a task, and that loss."""
    env = copies_of(task, mode)
    rng = np.random.default_rng(seed)
    changes = rng.standard_normal((PAIRS[task], len(weights)))
    tried = (weights + SPREAD * np.vstack([changes, -changes])).astype(np.float32)
    observations, _ = env.reset(seed=np.tile(rng.integers(2**52, size=PAIRS[task]), 2))
    for _ in range(env.problem.horizon):
        observations, *_ = env.step(policy(observations, tried, rng))
    more, less = np.reshape([run.regret + run.cost for run in env.last_episode], (2, -1))
    loss = (more.mean() + less.mean()) / 2
    return np.clip((more - less) / loss, -3, 3) @ changes / (2 * SPREAD * len(changes)), loss


def evolve(
    policy: Policy, mode: str, weights: Array, tasks: tuple[str, ...], steps: int, seed: int
) -> Array:
    """Adam on those slopes, with a falling step. Returns the mean weights of the last quarter."""
    rng = np.random.default_rng(seed)
    started = time.perf_counter()
    momentum = np.zeros_like(weights)
    energy = 0.0
    kept = []
    with ProcessPoolExecutor(2) as pool:
        for step in range(1, steps + 1):
            seeds = rng.integers(2**52, size=len(tasks))
            slopes, losses = zip(
                *pool.map(partial(slope, policy, mode, weights), tasks, seeds), strict=True
            )
            momentum += 0.2 * (np.mean(slopes, axis=0) - momentum)
            energy += (np.mean(np.square(slopes)) / len(tasks) - energy) / min(step, 20)
            rate = 0.06 * (1 - 0.85 * step / steps)
            weights = weights - rate * momentum / np.sqrt(energy + 1e-12)
            if 4 * step > 3 * steps:
                kept.append(weights)
            if step % 10 == 0:
                shown = ", ".join(f"{loss:.1f}" for loss in losses)
                print(f"step {step}, {time.perf_counter() - started:.0f} s: {shown}", flush=True)
    return np.mean(kept, axis=0)


def options(description: str, steps: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument(
        "--short", dest="steps", action="store_const", const=1, help="take one step"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("weights.json"))
    return parser.parse_args()


if __name__ == "__main__":
    args = options("Train the learned baseline.", steps=150)
    first = 0.15 * np.random.default_rng(args.seed).standard_normal(N_WEIGHTS)
    trained = evolve(pull, "arm", first, TASKS, args.steps, args.seed)
    args.out.write_text(json.dumps(trained.round(4).tolist()) + "\n")
    print(
        f"Wrote {args.out}. Score it with: fccma2b run rl-tasks --policy learned,weights={args.out}"
    )
    for name, player in (("learned", Learned(args.out)), ("local-first", "local-first")):
        regrets = [
            fccma2b_env.evaluate(player, task, runs=min(200, args.steps)).regret for task in TASKS
        ]
        print(f"{name:12} regret", *(f"{regret.mean():6.1f}" for regret in regrets))
