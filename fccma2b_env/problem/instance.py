"""An instance: what one episode's seed makes of the settings that a problem leaves open."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem.checks import frozen, whole
from fccma2b_env.problem.limits import require_memory
from fccma2b_env.problem.seeds import Stream, generator
from fccma2b_env.problem.settings import Settings

_SMALL = 10**5  # agents times arms; below it, even estimating the memory is worth saving
AnyProblem = TypeVar("AnyProblem", bound=Settings)


@dataclass(frozen=True, eq=False)
class Instance(Generic[AnyProblem]):
    """The ground truth of one episode. Policies never see it.

    Attributes:
        problem: With the values that `vary` drew.
        means: μ(i), one per arm, before any change; the agents' average, if they have their own.
            `best_arm` and `gaps` follow from these, and so say nothing once a payoff writes others.
        local: M×K, true where the arm is local to the agent.
    """

    problem: AnyProblem
    seed: int
    means: NDArray[np.float64] = field(repr=False)
    local: NDArray[np.bool_] = field(repr=False)
    _own_means: NDArray[np.float64] | None = field(default=None, repr=False)

    @property
    def agent_means(self) -> NDArray[np.float64]:
        """M×K: the means from which each agent draws. A server's row holds the average."""
        if self._own_means is None:
            return np.broadcast_to(self.means, self.local.shape)
        return self._own_means

    @cached_property
    def local_arms(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(row.nonzero()[0].tolist()) for row in self.local)

    @property
    def best_arm(self) -> int:
        """The first arm with the largest mean."""
        return int(self.means.argmax())

    @property
    def gaps(self) -> NDArray[np.float64]:
        """Δ_i = μ* − μ(i)."""
        return self.means.max() - self.means

    def means_at(self, slot: int) -> NDArray[np.float64]:
        """The means in a slot, which `changes` may have replaced."""
        return self._segment_means[self._segment_at(whole("slot", slot, 1))]

    def _segment_at(self, slot: int) -> int:
        return int(self.problem.change_slots.searchsorted(slot, side="right"))

    @cached_property
    def _segment_means(self) -> NDArray[np.float64]:
        """[segment, arm]. Each change starts a segment."""
        first = self.means[None]
        later = self.problem.later_means
        return frozen(np.concatenate([first, later])) if len(later) else first

    @property
    def rates(self) -> NDArray[np.float64]:
        """θ_j; under a schedule, its average over the slots."""
        return self.problem.rates

    @cached_property
    def delays(self) -> NDArray[np.float64]:
        """Delays [sender][receiver] after spread, before jitter; infinite without a route."""
        delays = self.problem.delays
        spread = self.problem.delay_spread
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


def draw_instance(problem: AnyProblem, seed: int) -> Instance[AnyProblem]:
    if problem.n_agents * problem.n_arms > _SMALL:
        bytes_per_cell = 49 if problem.has_own_means else 17  # with what drawing takes
        what = f"An instance with {problem.n_agents:,} agents and {problem.n_arms:,} arms"
        require_memory(
            bytes_per_cell * problem.n_agents * problem.n_arms, what, "Use fewer agents or arms."
        )
    means = problem.means
    if means is None:
        means = frozen(generator(seed, Stream.MEANS).random(problem.n_arms))
    local = frozen(_draw_local_sets(problem, seed))
    if not problem.has_own_means:
        return Instance(problem, seed, means, local)
    own = _draw_own_means(problem, seed, means)
    average = frozen(own.mean(axis=0))
    agent_means = np.tile(average, (problem.n_agents, 1))
    agent_means[problem.clients] = own
    return Instance(problem, seed, average, local, frozen(agent_means))


def _draw_own_means(
    problem: Settings, seed: int, means: NDArray[np.float64]
) -> NDArray[np.float64]:
    """A row for each agent that is no server."""
    own = np.broadcast_to(means, (problem.n_agents, problem.n_arms))[problem.clients]
    if spread := problem.means_spread:
        own = own + generator(seed, Stream.MEANS_SPREAD).uniform(-spread, spread, own.shape)
    return own if problem.gaussian_sd else own.clip(0, 1)


def _draw_local_sets(problem: Settings, seed: int) -> NDArray[np.bool_]:
    """The arms are dealt out in turn, so that each is local to somebody. Others fill the sets."""
    n_agents = problem.n_agents
    n_arms = problem.n_arms
    local = np.zeros((n_agents, n_arms), dtype=np.bool_)
    if problem.local_arms is not None:
        for agent, arms in enumerate(problem.local_arms):
            local[agent, list(arms)] = True
        return local
    rng = generator(seed, Stream.LOCAL_ARMS)
    clients = problem.clients
    dealt = rng.permutation(n_arms)
    priority = rng.random((len(clients), n_arms))
    priority[_dealing(len(clients), n_arms), dealt] = -1
    local[clients[:, None], priority.argsort(axis=1)[:, : problem.arms_per_agent]] = True
    return local


@lru_cache(maxsize=1)
def _dealing(n_agents: int, n_arms: int) -> NDArray[np.int64]:
    return np.arange(n_arms) % n_agents
