import dataclasses
import math
from typing import Any, Self

import numpy as np

from fccma2b_env import Problem
from fccma2b_env.policy import (
    Array2D,
    RuleState,
    World,
    array_of,
    compiled_payoff,
    names_of,
    random_uniform,
    row_names_of,
)


@compiled_payoff
class Linear:
    """Each arm shows a vector, and its mean is that vector times θ. Rewards must be Gaussian.

    Unless `vectors` fixes them, each decision shows fresh ones, with entries uniform on ±1/√d.

    Source: He, Wang, Min and Gu, "A Simple and Provably Efficient Algorithm for Asynchronous
    Federated Contextual Linear Bandits", NeurIPS 2022, https://arxiv.org/abs/2207.03106

    Attributes:
        dimension: d.
        theta: d numbers, or M×d for each agent's own. By default each episode draws a unit vector.
        vectors: K×d.
        arm_labels: The names of the rows of `vectors`; by default those of a DataFrame.
        agent_labels: The same for `theta`.
    """

    dimension: int
    theta: Any = None
    vectors: Any = None
    arm_labels: Any = None
    agent_labels: Any = None

    class State(RuleState):
        """This episode's θ, by agent."""

        thetas: Array2D[float]
        has_fixed_vectors: bool

    def __post_init__(self) -> None:
        if self.dimension < 1:
            raise ValueError(f"dimension must be at least 1; got {self.dimension}.")
        plain = {
            "arm_labels": tuple(self.arm_labels or row_names_of(self.vectors) or ()) or None,
            "agent_labels": tuple(self.agent_labels or row_names_of(self.theta) or ()) or None,
        }
        if self.theta is not None:
            theta = _in_the_order_of(self.vectors, self.theta)
            is_matrix = np.asarray(theta, dtype=object).ndim == 2
            plain["theta"] = self._checked("theta", theta, 2 if is_matrix else 1)
        if self.vectors is not None:
            plain["vectors"] = self._checked("vectors", self.vectors, 2)
        for name, value in plain.items():
            object.__setattr__(self, name, value)

    def _checked(self, name: str, given: Any, ndim: int) -> tuple[Any, ...]:
        values = array_of(name, given, ndim)
        if values.shape[-1] != self.dimension:
            rows = " in each row" if ndim == 2 else ""
            raise ValueError(f"{name} must be {self.dimension} numbers{rows}; got {values}.")
        return tuple(values.tolist() if ndim == 1 else map(tuple, values.tolist()))

    @property
    def n_features(self) -> int:
        return self.dimension

    def implied_settings(self) -> dict[str, Any]:
        return {
            "n_arms": None if self.vectors is None else len(self.vectors),
            "n_agents": len(self.theta) if np.ndim(self.theta) == 2 else None,
            "arm_labels": self.arm_labels,
            "agent_labels": self.agent_labels,
        }

    def with_arms(self, order: list[int]) -> Self:
        labels = [self.arm_labels[arm] for arm in order]
        return dataclasses.replace(self, vectors=np.array(self.vectors)[order], arm_labels=labels)  # type: ignore[type-var]

    def with_agents(self, order: list[int]) -> Self:
        labels = [self.agent_labels[agent] for agent in order]
        return dataclasses.replace(self, theta=np.array(self.theta)[order], agent_labels=labels)  # type: ignore[type-var]

    def unsuited(self, problem: Problem) -> str | None:
        if problem.reward_distribution != "gaussian":
            return 'It needs reward_distribution="gaussian".'
        if problem.changes or problem.means is not None or problem.means_spread:
            return "It writes the means, so give no means, means_spread or changes."
        if self.vectors is not None:
            return None
        if problem.personal < 1:
            return "Agents see different vectors, so it needs personal=1."
        if "promote" in problem.malicious.values():
            return "An arm's vector is fresh in each slot, so a liar has no worst arm to promote."
        return None

    def start(self, world: World, state: State) -> None:
        direction = world.normal(self.dimension)
        theta = self.theta or direction / math.hypot(*direction)
        state.thetas = np.broadcast_to(theta, (world.n_agents, self.dimension))
        state.has_fixed_vectors = self.vectors is not None
        if self.vectors is None:
            world.means[:] = 0  # until an agent is first shown its vectors
        else:
            world.features[:] = self.vectors
            # Not a matrix product, whose rounding differs by machine.
            for entry in range(self.dimension):
                terms = world.features[:, :, entry] * np.array(state.thetas)[:, entry, None]
                world.means[:] = terms if entry == 0 else world.means + terms

    def show(self, world: World, state: State) -> None:
        if state.has_fixed_vectors:
            return
        reach = 1 / math.sqrt(self.dimension)
        for agent in world.deciders:
            theta = state.thetas[agent]
            for arm in range(world.n_arms):
                mean = 0.0
                for entry in range(self.dimension):
                    feature = reach * (2 * random_uniform(world) - 1)
                    world.features[agent, arm, entry] = feature
                    mean += feature * theta[entry]
                world.means[agent, arm] = mean


def _in_the_order_of(vectors: Any, theta: Any) -> Any:
    """If both name their entries, those are matched by name."""
    by_row = theta.to_frame().T if hasattr(theta, "to_frame") else theta
    wanted = names_of(vectors)
    given = names_of(by_row)
    if wanted is None or given is None:
        return theta
    if sorted(wanted) != sorted(given):
        raise ValueError(f"theta names the entries {given}, but vectors names {wanted}.")
    rows = array_of("theta", by_row, 2)[:, [given.index(name) for name in wanted]]
    return rows[0] if by_row is not theta else rows
