"""An instance: what one episode's seed makes of the settings that a problem leaves open."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem.checks import frozen
from fccma2b_env.problem.limits import require_memory
from fccma2b_env.problem.seeds import Stream, checked_seed, generator
from fccma2b_env.problem.settings import Settings

AnyProblem = TypeVar("AnyProblem", bound=Settings)


@dataclass(frozen=True, eq=False)
class Instance(Generic[AnyProblem]):
    """The ground truth of one episode. Policies never see it.

    Attributes:
        means: μ(i), one per arm.
        local: M×K, true where the arm is local to the agent.
    """

    problem: AnyProblem
    seed: int
    means: NDArray[np.float64] = field(repr=False)
    local: NDArray[np.bool_] = field(repr=False)

    @cached_property
    def local_arms(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(np.flatnonzero(row).tolist()) for row in self.local)

    @property
    def best_arm(self) -> int:
        """The first arm with the largest mean."""
        return int(self.means.argmax())

    @property
    def gaps(self) -> NDArray[np.float64]:
        """Δ_i = μ* − μ(i)."""
        return self.means.max() - self.means

    @property
    def rates(self) -> NDArray[np.float64]:
        """θ_j; under a schedule, its average over the slots."""
        return self.problem.rates

    @cached_property
    def delays(self) -> NDArray[np.float64]:
        """Delays [sender][receiver] after spread, before jitter; infinite without a route."""
        delays, spread = self.problem.delays, self.problem.delay_spread
        if spread:
            shifts = generator(self.seed, Stream.DELAYS).integers(-spread, spread + 1, delays.shape)
            delays = np.maximum(delays + shifts, 0)
            np.fill_diagonal(delays, 0)
        return frozen(delays)

    @property
    def max_delay_to(self) -> NDArray[np.float64]:
        """The paper's d_j: the largest delay from any agent to agent j, before jitter."""
        return self.delays.max(axis=0)

    @property
    def max_delay(self) -> float:
        """The paper's D: the largest delay between any two agents, before jitter."""
        return float(self.delays.max())


def instance_bytes(problem: Settings) -> int:
    """With what drawing the local arms takes for a moment."""
    return problem.n_agents * problem.n_arms * (17 if problem.local_arms is None else 1)


def draw_instance(problem: AnyProblem, seed: int) -> Instance[AnyProblem]:
    seed, shape = checked_seed(seed), (problem.n_agents, problem.n_arms)
    require_memory(
        instance_bytes(problem),
        f"An instance with {shape[0]:,} agents and {shape[1]:,} arms",
        "Use fewer agents or arms.",
    )
    means = problem.means
    if means is None:
        means = frozen(generator(seed, Stream.MEANS).random(problem.n_arms))
    local = np.zeros(shape, dtype=np.bool_)
    if problem.local_arms is None:
        rng = generator(seed, Stream.LOCAL_ARMS)
        dealt, priority = rng.permutation(problem.n_arms), rng.random(shape)
        priority[np.arange(problem.n_arms) % problem.n_agents, dealt] = -1
        np.put_along_axis(
            local, priority.argsort(axis=1)[:, : problem.arms_per_agent], True, axis=1
        )
    else:
        for agent, arms in enumerate(problem.local_arms):
            local[agent, list(arms)] = True
    return Instance(problem, seed, means, frozen(local))
