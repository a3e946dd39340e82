import math
from typing import Any

from fccma2b_env import Problem
from fccma2b_env.policy import Array1D, RuleState, World, array_of, compiled_payoff, random_uniform


@compiled_payoff
class Linear:
    """Each decision shows a fresh vector for each arm, whose mean is that vector times θ.

    Each entry of a vector is uniform on ±1/√d. Rewards must be Gaussian.

    Source: He, Wang, Min and Gu, "A Simple and Provably Efficient Algorithm for Asynchronous
    Federated Contextual Linear Bandits", NeurIPS 2022, https://arxiv.org/abs/2207.03106

    Attributes:
        dimension: d.
        theta: d numbers. By default each episode draws a unit vector.
    """

    dimension: int
    theta: Any = None

    class State(RuleState):
        """This episode's θ."""

        theta: Array1D[float]

    def __post_init__(self) -> None:
        if self.dimension < 1:
            raise ValueError(f"dimension must be at least 1; got {self.dimension}.")
        if self.theta is not None:
            theta = array_of("theta", self.theta, 1)
            if theta.shape != (self.dimension,):
                raise ValueError(f"theta must be {self.dimension} numbers; got {theta}.")
            object.__setattr__(self, "theta", tuple(theta.tolist()))

    @property
    def n_features(self) -> int:
        return self.dimension

    def unsuited(self, problem: Problem) -> str | None:
        if problem.reward_distribution != "gaussian":
            return 'It needs reward_distribution="gaussian".'
        if problem.changes or problem.means is not None or problem.means_spread:
            return "It writes the means, so give no means, means_spread or changes."
        if problem.personal < 1:
            return "Agents see different vectors, so it needs personal=1."
        if "promote" in problem.malicious.values():
            return "An arm's vector is fresh in each slot, so a liar has no worst arm to promote."
        return None

    def start(self, world: World, state: State) -> None:
        direction = world.normal(self.dimension)
        state.theta = self.theta or direction / math.hypot(*direction)
        world.means[:] = 0  # until an agent is first shown its vectors

    def show(self, world: World, state: State) -> None:
        reach = 1 / math.sqrt(self.dimension)
        for agent in world.deciders:
            for arm in range(world.n_arms):
                mean = 0.0
                for entry in range(self.dimension):
                    feature = reach * (2 * random_uniform(world) - 1)
                    world.features[agent, arm, entry] = feature
                    mean += feature * state.theta[entry]
                world.means[agent, arm] = mean
