import dataclasses
from typing import Any, Self

import numpy as np

from fccma2b_env import Problem
from fccma2b_env.policy import (
    Array2D,
    PerAgent,
    PerArm,
    RuleState,
    World,
    array_of,
    compiled_payoff,
    row_names_of,
)


@compiled_payoff
class Matching:
    """A matching market: each arm accepts the applicant that it likes best.

    A rejected agent earns 0 and observes nothing, and its signal is 1. Regret is against each
    agent's arm in the stable matching that is best for the agents, so it may be negative.

    Source: Liu, Mania and Jordan, "Competing Bandits in Matching Markets", AISTATS 2020,
    https://arxiv.org/abs/1906.05363

    Attributes:
        preferences: For each arm, the agents' indices from the best down; or one such list for all
            arms. By default each episode draws each arm's.
        is_public: Agents see whom each arm last accepted. An arm's one feature is 1 if it then had
            nobody whom it likes better than this agent, and else 0.
        arm_labels: The names of the rows of `preferences`; by default those of a DataFrame.
    """

    preferences: Any = None
    is_public: bool = False
    arm_labels: Any = None

    has_signal = True
    has_best_arm = False  # what an arm is worth depends on who else applies

    class State(RuleState):
        """A rank is an agent's place in an arm's list, from 0."""

        ranks: Array2D[int]  # [arm, agent]
        stable_means: PerAgent[float]
        accepted_ranks: PerArm[int]  # M if the arm has nobody

    def __post_init__(self) -> None:
        labels = self.arm_labels or row_names_of(self.preferences)
        object.__setattr__(self, "arm_labels", labels and tuple(labels))
        if self.preferences is None:
            return
        is_by_arm = np.asarray(self.preferences, dtype=object).ndim == 2
        lists = np.atleast_2d(array_of("preferences", self.preferences, 1 + is_by_arm))
        if (np.sort(lists, axis=1) != np.arange(lists.shape[1])).any():
            raise ValueError(
                "preferences must list each agent's index once, from the best down, as in "
                f"[2, 0, 1]; got {lists.tolist()[:3]}. For scores, give numpy.argsort(-scores)."
            )
        rows = tuple(map(tuple, lists.astype(int).tolist()))
        object.__setattr__(self, "preferences", rows if is_by_arm else rows[0])

    @property
    def n_features(self) -> int:
        return int(self.is_public)

    def implied_settings(self) -> dict[str, Any]:
        shape = np.shape(self.preferences)
        return {
            "n_arms": shape[0] if len(shape) == 2 else None,
            "n_agents": shape[-1] if shape else None,
            "arm_labels": self.arm_labels,
        }

    def with_arms(self, order: list[int]) -> Self:
        lists = [self.preferences[arm] for arm in order]
        labels = [self.arm_labels[arm] for arm in order]
        return dataclasses.replace(self, preferences=lists, arm_labels=labels)  # type: ignore[type-var]

    def unsuited(self, problem: Problem) -> str | None:
        if len(problem.clients) > problem.n_arms:
            return "It needs an arm for each agent."
        if problem.changes:
            return "Its stable matching is that of fixed means, so give no changes."
        if problem.personal < 1:
            return "Agents rank the arms by their own means, so it needs personal=1."
        if not problem.external_pulls:
            return "Any agent may apply to any arm, so it needs external_pulls=True."
        least = 0 if problem.means is None else np.min(problem.means)
        if problem.gaussian_sd and least - problem.means_spread < 0:
            return "A mean may be negative, and then a rejection would be a gain."
        return None

    def start(self, world: World, state: State) -> None:
        shape = (world.n_arms, world.n_agents)
        lists = np.argsort(-world.uniform(shape), kind="stable")
        if self.preferences is not None:
            lists = np.broadcast_to(self.preferences, shape)
        state.ranks = ranks = lists.argsort()
        state.accepted_ranks = world.n_agents
        for arm, agent in _stable_matching(world.means, ranks, world.problem.clients).items():
            state.stable_means[agent] = world.means[agent, arm]

    def show(self, world: World, state: State) -> None:
        if self.is_public:
            for agent in world.deciders:
                for arm in range(world.n_arms):
                    is_open = state.ranks[arm, agent] <= state.accepted_ranks[arm]
                    world.features[agent, arm, 0] = is_open

    def pay(self, world: World, state: State) -> None:
        for arm in range(world.n_arms):
            state.accepted_ranks[arm] = world.n_agents
        for agent in world.deciders:
            arm = world.arms[agent]
            state.accepted_ranks[arm] = min(state.accepted_ranks[arm], state.ranks[arm, agent])
        for agent in world.deciders:
            arm = world.arms[agent]
            world.regrets[agent] = state.stable_means[agent]
            if state.ranks[arm, agent] == state.accepted_ranks[arm]:
                world.regrets[agent] -= world.means[agent, arm]
            else:
                world.rewards[agent] = 0
                world.observed[agent] = np.nan
                world.signals[agent] = 1
                world.known_rewards[agent] = 0  # the signal tells it so


def _stable_matching(means: np.ndarray, ranks: np.ndarray, agents: np.ndarray) -> dict[int, int]:
    """Each arm's agent, by Gale and Shapley: a rejected agent applies to its next best arm."""
    wishes = {agent: iter(np.argsort(-means[agent], kind="stable")) for agent in agents}
    matched: dict[int, int] = {}
    free = [*agents]
    while free:
        agent = free.pop()
        arm = next(wishes[agent])
        applicants = sorted({agent, matched.get(arm, agent)}, key=ranks[arm].__getitem__)
        matched[arm] = applicants[0]
        free += applicants[1:]
    return matched
