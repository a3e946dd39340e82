from typing import Any

import numpy as np

from fccma2b_env import Problem
from fccma2b_env.payoffs import Collisions
from fccma2b_env.policy import Assumption, BatchContext, unmet_assumption


class Seated:
    """Ours, for collide-v0: keep an arm that was free, and sometimes give way in a collision."""

    batched = True
    _model = "One task each"

    def __init__(
        self, context: BatchContext, optimism: float = 0.15, aversion: float = 0.15
    ) -> None:
        self.context = context
        self.optimism = optimism
        self.aversion = aversion
        self.crowding = np.zeros((context.n_rows, context.n_arms))

    @staticmethod
    def unsuited(problem: Problem) -> str | None:
        if not (isinstance(problem.payoff, Collisions) and problem.has_signal):
            return "It needs the payoff collisions, with the feedback sensing or flag."
        return unmet_assumption(problem, Assumption.PROMPT_FEEDBACK)

    def act(self, seen: dict[str, Any]) -> Any:
        was_last = (np.arange(self.context.n_arms) == seen["last_arm"]) & (seen["active"] > 0)
        has_collided = seen["last_signal"] * 2 * self.context.uniform()
        self.crowding += was_last * self.aversion * (has_collided - self.crowding)
        means = (seen["counts"] * seen["means"] + 1) / (seen["counts"] + 2)
        hopes = (means + self.optimism / np.sqrt(seen["counts"] + 0.1)) * (1 - self.crowding)
        luck = 1e-6 * self.context.uniform(self.context.n_arms)  # for ties
        return (hopes + luck).argmax(axis=1)
