"""What a researcher would write instead of using this package. Each returns its decisions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

Floats = NDArray[np.float64]
N_SEEDS = 100


def aae_lcb_loop(truth: Floats, local: NDArray[np.bool_], slots: int) -> int:
    """AAE-LCB without delay, one decision at a time. Ties go to the first arm, which is cheaper."""
    rng = np.random.default_rng(0)
    counts = np.full(len(truth), 1e-12)
    sums = np.zeros(len(truth))
    for slot in range(2, slots + 2):
        pulls = []
        for own in local:
            means = sums / counts
            widths = np.sqrt(1.5 * np.log(slot) / counts)
            lower = means - widths
            open_arms = (means + widths >= lower.max()) & own
            pulls.append(
                np.where(open_arms, counts, np.inf).argmin() if open_arms.any() else lower.argmax()
            )
        for own, arm in zip(local, pulls):  # noqa: B905
            if own[arm]:
                counts[arm] += 1
                sums[arm] += rng.random() < truth[arm]
    return len(local) * slots


class Seeds:
    """One agent's statistics for many seeds at once, [seed, arm], with means and roots cached."""

    def __init__(self, truth: Floats) -> None:
        self.rng = np.random.default_rng(0)
        self.shape = (N_SEEDS, len(truth))
        self.counts, self.sums, self.means, self.index = np.zeros((4, *self.shape))
        self.inverse_roots = np.full(self.shape, 1e9)

    def ucb(self, slot: int) -> Floats:
        np.multiply(self.inverse_roots, np.sqrt(1.5 * np.log(slot)), out=self.index)
        self.index += self.means
        return self.index

    def thompson(self, slot: int) -> Floats:
        return self.rng.beta(1 + self.sums, 1 + self.counts - self.sums)

    def kl_ucb(self, slot: int) -> Floats:
        """Three Newton steps from a close start: several times as fast as the usual bisection."""
        allowed = np.log(slot) * self.inverse_roots**2
        mean = self.means.clip(1e-9, 1 - 1e-9)
        rest = 1 - mean
        target = allowed - mean * np.log(mean) - rest * np.log(rest)
        bound = np.minimum(mean + np.sqrt(2 * allowed * rest), 1 - np.exp(-target / rest)).clip(
            max=1 - 1e-12
        )
        for _ in range(3):
            excess = -mean * np.log(bound) - rest * np.log(1 - bound) - target
            bound -= excess.clip(0) * bound * (1 - bound) / (bound - mean)
        return bound


def over_seeds(index: Callable[[Seeds, int], Floats], truth: Floats, slots: int) -> int:
    """One agent that pulls the arm with the largest index, vectorised over seeds."""
    seeds = Seeds(truth)
    row_starts = np.arange(N_SEEDS) * len(truth)
    counts, sums, means, roots = (
        a.ravel() for a in (seeds.counts, seeds.sums, seeds.means, seeds.inverse_roots)
    )
    rng = seeds.rng
    for slot in range(2, slots + 2):
        arms = index(seeds, slot).argmax(1)
        cells = row_starts + arms
        counts[cells] = pulls = counts[cells] + 1
        sums[cells] = won = sums[cells] + (rng.random(N_SEEDS) < truth[arms])
        means[cells] = won / pulls
        roots[cells] = 1 / np.sqrt(pulls)
    return N_SEEDS * slots


class DoNothing(ParallelEnv):
    """An environment that only returns fresh outputs of the same shapes."""

    def __init__(self, observations: dict[str, Any]) -> None:
        self.observations = observations
        self.agents = list(observations)

    def step(self, actions: Any) -> tuple[dict[str, Any], ...]:
        observations = self.observations
        agents = self.agents
        return (
            {a: observations[a].copy() for a in agents},
            {a: 0.0 for a in agents},  # noqa: C420
            {a: False for a in agents},  # noqa: C420
            {a: False for a in agents},  # noqa: C420
            {a: {"active": True} for a in agents},
        )


def _upper_bounds(seen: dict[str, Any]) -> Floats:
    return seen["means"] + np.sqrt(np.log(seen["slot"]) / (seen["counts"] + 1e-9))


class PlainUCB:
    """UCB in NumPy, called for each decision."""

    def __init__(self, context: Any) -> None:
        pass

    def act(self, observation: dict[str, Any]) -> Any:
        return _upper_bounds(observation).argmax(axis=-1)


class BatchedUCB(PlainUCB):
    """The same, called once in a slot for all agents of many runs."""

    batched = True
