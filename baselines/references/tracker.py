from typing import Any

import numpy as np

from fccma2b_env import Problem
from fccma2b_env.payoffs import Drift
from fccma2b_env.policy import BatchContext


class Tracker:
    """Ours, for drift-v0: a Kalman filter for each arm, and sometimes a look at a local one."""

    batched = True
    _model = "One task each"
    running_totals = False

    def __init__(self, context: BatchContext, drift: float = 3e-4, optimism: float = 1.6) -> None:
        self.context = context
        self.drift = drift
        self.optimism = optimism
        self.means = np.full((context.n_rows, context.n_arms), 0.5)
        self.variances = np.full_like(self.means, 1 / 12)
        self.slot = np.zeros((context.n_rows, 1))

    @staticmethod
    def unsuited(problem: Problem) -> str | None:
        if not isinstance(problem.payoff, Drift) or problem.gaussian_sd:
            return "It needs the payoff drift, and rewards between 0 and 1."
        return None

    def act(self, seen: dict[str, Any]) -> Any:
        elapsed = (seen["slot"] - self.slot) * seen["active"]
        self.slot += elapsed
        kept = np.exp(-6 * self.drift * elapsed)  # a mean that is not seen goes back to 1/2
        self.means = 0.5 + kept * (self.means - 0.5)
        self.variances = 1 / 12 + kept**2 * (self.variances - 1 / 12)
        precision = seen["counts"] * seen["active"] / 0.2
        self.variances = 1 / (1 / self.variances + precision)
        self.means += self.variances * precision * (seen["means"] - self.means)
        courage = self.optimism * seen["local"] * self.context.uniform(self.context.n_arms) ** 2
        return (self.means + courage * np.sqrt(self.variances)).argmax(axis=1)
