"""Train one PPO policy for all agents with Stable-Baselines3, and score it against the baselines.

pip install ".[train]"
python examples/train_sb3.py            # --short only checks that everything runs
"""

import argparse
import time

import numpy as np
import supersuit
import torch
from numpy.typing import NDArray
from stable_baselines3 import PPO
from stable_baselines3.common.utils import set_random_seed

import fccma2b_env
from fccma2b_env.policy import Context

parser = argparse.ArgumentParser(description="Train PPO with Stable-Baselines3, and score it.")
parser.add_argument("--short", action="store_true", help="train for two episodes of each copy")
parser.add_argument("--seed", type=int, default=0, help="the seed of the training")
parser.add_argument("--reward-mode", default="masked")
args = parser.parse_args()
episodes, runs = (2, 10) if args.short else (100, 500)
copies = 16
torch.set_num_threads(1)  # the network is too small to gain from more

# Means and local arms are drawn anew for each episode, so no best arm can be memorised.
problem = fccma2b_env.Problem(n_arms=5, arms_per_agent=2, periods=[1, 2, 3], delay=2, horizon=200)
env = fccma2b_env.parallel_env(problem, reward_mode=args.reward_mode)
env = supersuit.pettingzoo_env_to_vec_env_v1(env)
env = supersuit.concat_vec_envs_v1(env, copies, base_class="stable_baselines3")

# PPO(seed=...) fails under SuperSuit. SuperSuit gives copy i the seed plus i.
set_random_seed(args.seed)
env.venv.reset(seed=args.seed * copies)
model = PPO(
    "MlpPolicy",
    env,
    n_steps=problem.horizon,
    batch_size=480,
    n_epochs=4,
    learning_rate=lambda remaining: 2e-3 * remaining,
    gamma=0.9,
    gae_lambda=0.3,  # rewards are noisy, so lean on the critic
    ent_coef=0.01,
    device="cpu",
)
started = time.perf_counter()
model.learn(episodes * problem.horizon * env.num_envs)
print(f"Trained on {episodes * copies:,} episodes in {time.perf_counter() - started:.0f} s.")
network = torch.nn.Sequential(model.policy.mlp_extractor.policy_net, model.policy.action_net)


class Learned:
    """One agent of one episode. It samples from the network with its own generator."""

    observation_mode = "flat"

    def __init__(self, context: Context) -> None:
        self.rng = context.rng

    @torch.no_grad()
    def act(self, observation: NDArray[np.float32]) -> int:
        logits = network(torch.tensor(observation)).numpy()
        return int(np.argmax(logits + self.rng.gumbel(size=problem.n_arms)))


row = fccma2b_env.evaluate(Learned, problem, runs=runs).summary().iloc[0]
interval = f"{row.regret_safe_low:.1f} to {row.regret_safe_high:.1f}"
print(f"Mean regret on {runs} unseen episodes: {row.regret_mean:.1f} (safely {interval})")
for rival in ("local-first", "thompson", "aae-lcb"):
    print(fccma2b_env.compare(Learned, rival, problem, max_runs=runs))
