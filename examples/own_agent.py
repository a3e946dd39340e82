"""Write an agent, play one episode in the PettingZoo loop, then score it against the baselines."""

from typing import Any

import fccma2b_env
from fccma2b_env.policy import Context


class LocalExplorer:
    """Now and then try a local arm, since only those teach anything; else follow the best mean."""

    def __init__(self, context: Context, epsilon: float = 0.05) -> None:
        self.context = context
        self.epsilon = epsilon

    def act(self, observation: dict[str, Any]) -> int:
        if self.context.rng.random() < self.epsilon:
            return self.context.rng.choice(self.context.local_arms)
        return observation["means"].argmax()


problem = fccma2b_env.Problem(n_arms=8, periods=[1, 3, 7], delay=5, horizon=2_000)

env = fccma2b_env.parallel_env(problem, observation_mode="dict")
observations, infos = env.reset(seed=0)
agents = fccma2b_env.make_agents(LocalExplorer, env)
while env.agents:
    actions = {a: agents[a].act(observations[a]) for a in env.agents if infos[a]["active"]}
    observations, rewards, terminations, truncations, infos = env.step(actions)
print(f"Regret in one episode: {env.stats().regret:.1f}")

for name, policy in {"mine": LocalExplorer, "aae-lcb": "aae-lcb", "random": "random"}.items():
    print(f"{name:8} {fccma2b_env.evaluate(policy, problem, runs=20).regret.mean():7.1f}")
