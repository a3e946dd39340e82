"""Erased actions as a payoff: an order may not get through, and its learner is not told.

The model is that of Hanna, Karakas, Yang and Fragouli, "Multi-Agent Bandit Learning through
Heterogeneous Action Erasure Channels", AISTATS 2024.
"""

import numpy as np

import fccma2b_env
from fccma2b_env.policy import Context, Plan, World


class ErasedActions:
    """An agent whose order is erased pulls the last arm that did get through."""

    hides_redirects = True  # so its reward is credited to the arm that was ordered

    def __init__(self, erasure: tuple[float, ...] = (0.2, 0.7, 0.95)) -> None:
        self.erasure = erasure

    def unsuited(self, problem: fccma2b_env.Problem) -> str | None:
        return None if len(self.erasure) == problem.n_agents else "It needs one chance per agent."

    def start(self, world: World) -> None:
        self.last_arms = (world.uniform(world.n_agents) * world.n_arms).astype(int)

    def redirect(self, world: World) -> None:
        is_erased = world.uniform(world.n_agents) < self.erasure
        for agent in world.deciders:
            if is_erased[agent]:
                world.arms[agent] = self.last_arms[agent]
            self.last_arms[agent] = world.arms[agent]


class Repeater:
    """UCB that repeats each order, so that most rewards belong to the arm that it named."""

    def __init__(self, context: Context, repeats: int = 20) -> None:
        self.context = context
        self.repeats = repeats

    def act(self, observation: dict[str, np.ndarray]) -> Plan:
        widths = np.sqrt(np.log(self.context.horizon) / (4 * observation["counts"] + 1e-9))
        luck = 1e-6 * self.context.rng.random(self.context.n_arms)
        return Plan([(observation["means"] + widths + luck).argmax()], self.repeats)


problem = fccma2b_env.Problem(
    means=[0.8, 0.6, 0.5, 0.2], n_agents=3, arms_per_agent=4, horizon=1_000, payoff=ErasedActions
)
print(problem.describe())
print(fccma2b_env.compare(Repeater, "thompson", problem, max_runs=80))
