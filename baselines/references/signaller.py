from typing import Any

import numpy as np

from fccma2b_env import Problem
from fccma2b_env.policy import BatchContext


class Signaller:
    """Ours, for signal-v0: explore local arms, and send the rounded mean of each pulled arm."""

    batched = True
    _model = "One task each"
    action_mode = "signal"
    n_symbols = 8

    def __init__(self, context: BatchContext, optimism: float = 0.6) -> None:
        self.context = context
        self.optimism = optimism
        self.rows = np.arange(context.n_rows)
        self.heard = np.zeros((context.n_rows, context.n_arms))

    @staticmethod
    def unsuited(problem: Problem) -> str | None:
        if problem.n_symbols != Signaller.n_symbols or problem.gaussian_sd:
            return "It needs a channel of 8 symbols, and rewards between 0 and 1."
        return None

    def act(self, seen: dict[str, Any]) -> Any:
        rows, senders = seen["inbox_symbol"].nonzero()
        told = (seen["inbox_symbol"][rows, senders] - 0.5) / self.n_symbols
        self.heard[rows, seen["inbox_arm"][rows, senders]] = told
        counts = seen["counts"]
        is_local = seen["local"] > 0
        means = (counts * seen["means"] + 1) / (counts + 2)
        hopes = np.where(is_local, means + self.optimism / np.sqrt(counts + 0.1), self.heard)
        luck = 1e-6 * self.context.uniform(self.context.n_arms)  # for ties
        arms = (hopes + luck).argmax(axis=1)
        symbols = np.ceil(self.n_symbols * means[self.rows, arms]).astype(int)
        return np.stack([arms, symbols * is_local[self.rows, arms]], axis=1)
