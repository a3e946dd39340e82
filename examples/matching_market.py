"""A matching market as a payoff: each arm accepts the applicant that it likes best.

The model is that of Liu, Mania and Jordan, "Competing Bandits in Matching Markets", AISTATS 2020.
"""

import numpy as np

import fccma2b_env
from fccma2b_env.policy import Context, World


class MatchingMarket:
    """Regret is against each agent's arm in the best stable matching, so it may be negative."""

    has_signal = True  # 1 after a rejection

    def unsuited(self, problem: fccma2b_env.Problem) -> str | None:
        return "It needs an arm for each agent." if problem.n_agents > problem.n_arms else None

    def start(self, world: World) -> None:
        self.liking = world.uniform((world.n_arms, world.n_agents))  # [arm, agent]
        # Gale and Shapley's algorithm: a rejected agent applies to its next best arm.
        wishes = [[*np.argsort(-own)] for own in world.means]
        matched: dict[int, int] = {}
        free = [*range(world.n_agents)]
        while free:
            agent = free.pop()
            arm = wishes[agent].pop(0)
            rivals = sorted({agent, matched.get(arm, agent)}, key=self.liking[arm].__getitem__)
            matched[arm] = rivals.pop()
            free += rivals
        self.stable = {agent: world.means[agent, arm] for arm, agent in matched.items()}

    def pay(self, world: World) -> None:
        for agent in world.deciders:
            arm = world.arms[agent]
            world.regrets[agent] = self.stable[agent] - world.means[agent, arm]
            if self.liking[arm, world.arms == arm].max() > self.liking[arm, agent]:
                world.rewards[agent] = 0
                world.observed[agent] = np.nan
                world.signals[agent] = 1
                world.known_rewards[agent] = 0  # the signal tells it so
                world.regrets[agent] = self.stable[agent]


class ExploreThenApply:
    """Go round the arms, each agent on its own. Then apply in order, until one accepts."""

    sharing = "none"

    def __init__(self, context: Context, rounds: int = 40) -> None:
        self.context = context
        self.last_look = rounds * context.n_arms
        self.wishes: list[int] = []

    def act(self, observation: dict[str, np.ndarray]) -> int:
        if (slot := observation["slot"][0]) <= self.last_look:
            return (self.context.index + slot) % self.context.n_arms
        if not self.wishes:
            self.wishes = [*np.argsort(-observation["means"])]
        elif observation["last_signal"][0]:
            self.wishes.pop(0)
        return self.wishes[0]


problem = fccma2b_env.Problem(
    means=[[0.9, 0.6, 0.3, 0.1], [0.9, 0.3, 0.6, 0.1], [0.6, 0.9, 0.1, 0.3]],
    arms_per_agent=4,
    horizon=1_500,
    payoff=MatchingMarket,
)
print(problem.describe())
alone = fccma2b_env.with_sharing("kl-ucb", "none")
print(fccma2b_env.compare(ExploreThenApply, alone, problem, max_runs=80))
