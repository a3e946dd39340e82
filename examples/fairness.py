"""Fairness as a payoff's own metric: the Nash welfare, which is low if any one agent is left out.

The model is that of Hossain, Micha and Shah, "Fair Algorithms for Multi-Agent Multi-Armed Bandits",
NeurIPS 2021, where a pull gives every agent its own reward.
"""

from typing import ClassVar

import numpy as np

import fccma2b_env
from fccma2b_env.policy import Context, World


class NashWelfare:
    """An agent's utility is its mean of the arms that the team pulls in a slot."""

    metrics: ClassVar = {"nash_welfare": "higher"}

    def pay(self, world: World) -> None:
        pulled = world.arms[world.deciders]
        utilities = world.means[:, pulled].mean(axis=1)
        world.add("nash_welfare", utilities.prod() ** (1 / world.n_agents))


class Fair:
    """UCB on the product of what each agent has seen of an arm."""

    by_sender = True

    def __init__(self, context: Context) -> None:
        self.context = context

    def act(self, observation: dict[str, np.ndarray]) -> int:
        widths = np.sqrt(0.5 / (observation["sender_counts"] + 1e-9))
        hopes = np.minimum(1, observation["sender_means"] + widths).prod(axis=0)
        return (hopes + 1e-6 * self.context.rng.random(self.context.n_arms)).argmax()


# Each agent has a favourite that is worthless to the others. The last arm suits all.
means = [[0.9, 0.1, 0.1, 0.6], [0.1, 0.9, 0.1, 0.6], [0.1, 0.1, 0.9, 0.6]]
problem = fccma2b_env.Problem(means=means, arms_per_agent=4, horizon=500, payoff=NashWelfare)
selfish = fccma2b_env.with_sharing("kl-ucb", "none")
print(problem.describe())
print(fccma2b_env.compare(Fair, selfish, problem, metric="nash_welfare", max_runs=80))
