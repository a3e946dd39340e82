"""Step RLlib's PettingZoo wrapper through one episode. Ray is not started and nothing is trained.

pip install ".[rllib]"
python examples/rllib_wrapper.py
"""

from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

import fccma2b_env

bandit = fccma2b_env.parallel_env(
    n_arms=5, arms_per_agent=2, periods=[1, 2, 3], delay=2, horizon=200
)
env = ParallelPettingZooEnv(bandit)
observations, infos = env.reset(seed=0)
env.action_space.seed(0)
slots = 0
ended = False
while not ended:
    observations, rewards, terminated, truncated, infos = env.step(env.action_space.sample())
    slots = slots + 1
    ended = terminated["__all__"] or truncated["__all__"]
print(f"Random actions for {slots} slots had regret {bandit.stats().regret:.1f}.")
