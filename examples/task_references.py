"""Short policies that show what three of the tasks ask for: symbols, coordination and memory.

Each is batched, so every array has a row for each agent of each run.
"""

from typing import Any

import numpy as np

import fccma2b_env
from fccma2b_env.policy import BatchContext

Seen = dict[str, Any]


def luck(context: BatchContext) -> Any:
    """For ties."""
    return 1e-6 * context.uniform(context.n_arms)


class Signaller:
    """For signal-v0: explore local arms, and send the mean of each pull's arm, rounded."""

    batched = True
    action_mode = "signal"
    n_symbols = 8

    def __init__(self, context: BatchContext, optimism: float = 0.6) -> None:
        self.context = context
        self.optimism = optimism
        self.rows = np.arange(context.n_rows)
        self.heard = np.zeros((context.n_rows, context.n_arms))

    def act(self, seen: Seen) -> Any:
        rows, senders = seen["inbox_symbol"].nonzero()
        told = (seen["inbox_symbol"][rows, senders] - 0.5) / self.n_symbols
        self.heard[rows, seen["inbox_arm"][rows, senders]] = told
        counts = seen["counts"]
        is_local = seen["local"] > 0
        means = (counts * seen["means"] + 1) / (counts + 2)
        hopes = np.where(is_local, means + self.optimism / np.sqrt(counts + 0.1), self.heard)
        arms = (hopes + luck(self.context)).argmax(axis=1)
        symbols = np.ceil(self.n_symbols * means[self.rows, arms]).astype(int)
        return np.stack([arms, symbols * is_local[self.rows, arms]], axis=1)


class Seated:
    """For collide-v0: keep an arm that was free, and after a collision sometimes give way."""

    batched = True

    def __init__(
        self, context: BatchContext, optimism: float = 0.15, aversion: float = 0.15
    ) -> None:
        self.context = context
        self.optimism = optimism
        self.aversion = aversion
        self.crowding = np.zeros((context.n_rows, context.n_arms))

    def act(self, seen: Seen) -> Any:
        was_last = (np.arange(self.context.n_arms) == seen["last_arm"]) & (seen["active"] > 0)
        has_collided = seen["last_signal"] * 2 * self.context.uniform()
        self.crowding += was_last * self.aversion * (has_collided - self.crowding)
        means = (seen["counts"] * seen["means"] + 1) / (seen["counts"] + 2)
        hopes = (means + self.optimism / np.sqrt(seen["counts"] + 0.1)) * (1 - self.crowding)
        return (hopes + luck(self.context)).argmax(axis=1)


class Tracker:
    """For drift-v0: a Kalman filter for each arm, and now and then a look at a local one."""

    batched = True
    running_totals = False

    def __init__(self, context: BatchContext, drift: float = 3e-4, optimism: float = 1.6) -> None:
        self.context = context
        self.drift = drift
        self.optimism = optimism
        self.means = np.full((context.n_rows, context.n_arms), 0.5)
        self.variances = np.full_like(self.means, 1 / 12)
        self.slot = np.zeros((context.n_rows, 1))

    def act(self, seen: Seen) -> Any:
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


REFERENCES = {"signal-v0": Signaller, "collide-v0": Seated, "drift-v0": Tracker}

if __name__ == "__main__":
    for task, policy in REFERENCES.items():
        print(f"{task}:", fccma2b_env.compare(policy, "thompson", task, max_runs=80))
