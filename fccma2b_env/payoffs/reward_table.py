from typing import Any

import numpy as np

from fccma2b_env import Problem
from fccma2b_env.policy import Array2D, Instance, RuleState, World, compiled_payoff


@compiled_payoff
class RewardTable:
    """Rewards that an adversary has fixed in advance: a pull pays its slot's entry for its arm.

    Regret is against the arm with the largest sum, so it may be negative. An arm's mean, on which
    answers are scored, is the average of its column.

    Source: Auer, Cesa-Bianchi, Freund and Schapire, "The Nonstochastic Multiarmed Bandit Problem",
    SIAM Journal on Computing 2002, https://doi.org/10.1137/S0097539701398375

    Attributes:
        table: T×K. Its entries lie in [0, 1], unless the problem's rewards are Gaussian.
    """

    table: Any

    class State(RuleState):
        """The table, and its best arm."""

        table: Array2D[float]
        best_arm: int

    def __post_init__(self) -> None:
        table = np.array(self.table, dtype=float, order="C")
        if table.ndim != 2 or table.size == 0:
            raise ValueError(f"table must be a T×K matrix; got the shape {table.shape}.")
        if not np.isfinite(table).all():
            slot, arm = np.argwhere(~np.isfinite(table))[0]
            raise ValueError(f"table[{slot}][{arm}] must be a number; got {table[slot, arm]}.")
        table.flags.writeable = False
        object.__setattr__(self, "table", table)

    def unsuited(self, problem: Problem) -> str | None:
        if self.table.shape != (problem.horizon, problem.n_arms):
            return "Its table needs horizon={} and n_arms={}.".format(*self.table.shape)
        is_bounded = self.table.min() >= 0 and self.table.max() <= 1
        if not is_bounded and problem.reward_distribution != "gaussian":
            return 'For entries outside [0, 1], give reward_distribution="gaussian".'
        if problem.changes or problem.means is not None or problem.means_spread:
            return "It fixes the rewards, so give no means, means_spread, outcomes or changes."
        if not problem.external_pulls:
            return "It pays every pull, so it needs external_pulls=True."
        return None

    def start(self, world: World, state: State) -> None:
        world.means[:] = self.table.mean(axis=0)
        state.table, state.best_arm = self.table, world.means[0].argmax()

    def pay(self, world: World, state: State) -> None:
        entries = state.table[world.slot - 1]
        for agent in world.deciders:
            arm = world.arms[agent]
            world.rewards[agent] = entries[arm]
            world.regrets[agent] = entries[state.best_arm] - entries[arm]
            if world.local[agent, arm]:
                world.observed[agent] = entries[arm]

    def random_regret(self, instance: Instance, slots: np.ndarray, n_deciders: np.ndarray) -> float:
        rows = self.table[slots - 1]
        best_arm = self.table.mean(axis=0).argmax()
        return float((n_deciders * (rows[:, best_arm] - rows.mean(axis=1))).sum())
