"""Teach the `learned` network when to send, on the task where each message has a cost.

python examples/train_talk.py            # --short only checks that everything runs

The network that chooses arms stays as it ships. A second one, trained as in `train_learned.py`,
scores each arm's unshared observations, and the agent shares if any arm scores above 0.
"""

import json

from train_learned import evolve, options

# isort: split
import numpy as np

import fccma2b_env
from baselines.ours.learned import N_INPUTS, Array, Learned, inputs_of
from fccma2b_env.policy import BatchContext

TASK = "talk-v0"
WIDTH = 2
UNSHARED = 9


def sends(observations: Array, weights: Array) -> Array:
    """`weights` has a row for each equal part of the rows."""
    unshared = (1 - observations[..., UNSHARED]) ** -2 - 1
    part_unshared = (
        unshared * observations[..., WIDTH] ** 2
    )  # of all that the agent knows of an arm
    inputs = np.concatenate([inputs_of(observations), [np.log1p(unshared), 4 * part_unshared]])
    by_part = inputs.reshape(len(inputs), len(weights), -1)
    scores = sum(own * weight[:, None] for own, weight in zip(by_part, weights.T, strict=True))
    return ((np.reshape(scores, unshared.shape) > 0) & (unshared > 0)).any(axis=1)


class Luck:
    """What the arm network needs of a context, in training. Both sides of a pair draw alike."""

    external_pulls = np.ones(1, dtype=bool)

    def __init__(self, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        self.n_rows = shape[0]
        self.n_arms = shape[1]
        self.rng = rng

    def uniform(self, n: int) -> Array:
        return np.tile(self.rng.random((self.n_rows // 2, n)), (2, 1))


ARMS = Learned()


def act_in_training(observations: Array, weights: Array, rng: np.random.Generator) -> Array:
    arms = ARMS(Luck(observations.shape, rng)).act(observations)
    return np.stack([arms, sends(observations, weights)], axis=1)


class Talker:
    """A batched policy that picks an arm, and whether to broadcast after pulling it."""

    batched = True
    observation_mode = "arms"
    action_mode = "broadcast"

    def __init__(self, context: BatchContext) -> None:
        self.arms = ARMS(context)

    def act(self, observations: Array) -> Array:
        return np.stack([self.arms.act(observations), sends(observations, trained[None])], axis=1)


if __name__ == "__main__":
    args = options("Train when to send.", steps=80)
    trained = evolve(
        act_in_training, "broadcast", np.zeros(N_INPUTS + 2), (TASK,), args.steps, args.seed
    )
    args.out.write_text(json.dumps(trained.round(4).tolist()) + "\n")
    test = fccma2b_env.Study.load("rl-tasks")
    runs = min(test.runs, 10 * args.steps)
    players = {"trained": Talker} | {
        name: fccma2b_env.with_sharing(ARMS, name) for name in ("none", "immediate", "doubling")
    }
    print(f"On {runs} test episodes: regret with cost ± standard error, regret, messages")
    for name, player in players.items():
        result = fccma2b_env.evaluate(player, TASK, runs=runs, seed=test.seed)
        total = result.regret_with_cost
        means = (result.regret.mean(), result.messages.mean())
        print(
            f"{name:10} {total.mean():6.1f} ± {total.std(ddof=1) / runs**0.5:.1f}",
            *np.round(means, 1),
        )
