"""Train one agent by DQN with Tianshou, among teammates that play `local-first`, and score it.

pip install . tianshou                   # in an environment of its own: it pins pandas below 3
python examples/train_tianshou.py        # --short only checks that everything runs
"""

import argparse
from typing import Any

import gymnasium
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams

import fccma2b_env

parser = argparse.ArgumentParser(description="Train DQN with Tianshou, and score it.")
parser.add_argument("--short", action="store_true", help="train on a few hundred decisions")
steps, runs = (400, 10) if parser.parse_args().short else (80_000, 400)
TASK = "small-v0"
TEAMMATES = "local-first"
torch.set_num_threads(1)
torch.manual_seed(0)
np.random.seed(0)  # noqa: NPY002 (Tianshou explores with it)


class ArmValues(torch.nn.Sequential):
    """One small network gives each arm its value."""

    def forward(self, observations: Any, state: Any = None, info: Any = None) -> Any:
        return super().forward(torch.as_tensor(observations)).squeeze(-1), state


def make() -> gymnasium.Env:
    options = {"observation_mode": "arms", "reward_mode": "regret", "teammates": TEAMMATES}
    return gymnasium.make(f"fccma2b/{TASK}", **options)


envs = DummyVectorEnv([make] * 8)
envs.seed(0)
network = ArmValues(torch.nn.Linear(9, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
policy = DiscreteQLearningPolicy(model=network, action_space=make().action_space, eps_training=0.1)
dqn = DQN(policy=policy, optim=AdamOptimizerFactory(lr=3e-3), gamma=0.8, target_update_freq=200)
collector = Collector(dqn, envs, VectorReplayBuffer(50_000, 8), exploration_noise=True)
dqn.run_training(
    OffPolicyTrainerParams(
        training_collector=collector,
        max_epochs=1,
        epoch_num_steps=steps,
        collection_step_num_env_steps=40,
        update_step_num_gradient_steps_per_sample=0.1,
        batch_size=128,
        show_progress=False,
        verbose=False,
    )
)


class Learned:
    """The trained actor, as a policy that `evaluate` can score."""

    observation_mode = "arms"

    def __init__(self, context: Any) -> None:
        self.rng = context.rng

    @torch.no_grad()
    def act(self, observation: Any) -> int:
        values = network(observation)[0].numpy()
        return int((values + 1e-6 * self.rng.random(len(values))).argmax())


print(f"The team's mean regret on {runs} test episodes, by what agent 0 plays:")
seed = fccma2b_env.Study.load("rl-tasks").seed
for name, first in {"dqn": Learned, TEAMMATES: TEAMMATES, "random": "random"}.items():
    regret = fccma2b_env.evaluate([first, TEAMMATES, TEAMMATES], TASK, runs=runs, seed=seed).regret
    print(f"{name:12} {regret.mean():6.1f} ± {regret.std(ddof=1) / runs**0.5:.1f}")
