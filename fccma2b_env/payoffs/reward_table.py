from typing import Any, Self

import numpy as np

from fccma2b_env import Problem
from fccma2b_env.policy import (
    Instance,
    Matrix,
    RuleState,
    World,
    array_of,
    compiled_payoff,
    names_of,
)


@compiled_payoff
class RewardTable:
    """Rewards that an adversary has fixed in advance: a pull pays its slot's entry for its arm.

    Regret is against the arm with the largest sum, so it may be negative. An arm's mean, on which
    answers are scored, is the average of its column.

    Source: Auer, Cesa-Bianchi, Freund and Schapire, "The Nonstochastic Multiarmed Bandit Problem",
    SIAM Journal on Computing 2002, https://doi.org/10.1137/S0097539701398375

    Attributes:
        table: T×K, which fixes the horizon and the arms. Its entries lie in [0, 1], unless the
            problem's rewards are Gaussian.
        arm_labels: The names of its columns; by default those of a DataFrame.
    """

    table: Matrix
    arm_labels: Any = None

    class State(RuleState):
        """The arm with the largest sum."""

        best_arm: int

    def __post_init__(self) -> None:
        labels = names_of(self.table) if self.arm_labels is None else tuple(self.arm_labels)
        object.__setattr__(self, "arm_labels", labels)
        object.__setattr__(self, "table", array_of("table", self.table, 2))

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # nothing in it can change, and it may be large

    def implied_settings(self) -> dict[str, Any]:
        horizon, n_arms = self.table.shape
        means = self.table.mean(axis=0)
        return {"horizon": horizon, "n_arms": n_arms, "means": means, "arm_labels": self.arm_labels}

    def with_arms(self, order: list[int]) -> Self:
        return type(self)(self.table[:, order], [self.arm_labels[arm] for arm in order])

    def unsuited(self, problem: Problem) -> str | None:
        is_bounded = self.table.min() >= 0 and self.table.max() <= 1
        if not is_bounded and problem.reward_distribution != "gaussian":
            return 'For entries outside [0, 1], give reward_distribution="gaussian".'
        if problem.changes or problem.outcomes or problem.means_spread:
            return "It fixes the rewards, so give no means_spread, outcomes or changes."
        if not problem.external_pulls:
            return "It pays every pull, so it needs external_pulls=True."
        return None

    def start(self, world: World, state: State) -> None:
        state.best_arm = world.means[0].argmax()

    def pay(self, world: World, state: State) -> None:
        entries = self.table[world.slot - 1]
        for agent in world.deciders:
            arm = world.arms[agent]
            world.rewards[agent] = entries[arm]
            world.regrets[agent] = entries[state.best_arm] - entries[arm]
            if world.local[agent, arm]:
                world.observed[agent] = entries[arm]

    def random_regret(self, instance: Instance, slots: np.ndarray, n_deciders: np.ndarray) -> float:
        rows = self.table[slots - 1]
        return float((n_deciders * (rows[:, instance.best_arm] - rows.mean(axis=1))).sum())
