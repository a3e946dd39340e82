import numpy as np

from fccma2b_env import Problem
from fccma2b_env.policy import (
    Array1D,
    Array2D,
    Assumption,
    Instance,
    PerArm,
    RuleState,
    World,
    compiled_payoff,
    unmet_assumption,
)


@compiled_payoff
class Collisions:
    """Agents that pull the same arm in a slot earn 0.

    A slot's regret is the value of the best assignment of arms to its deciders, less their expected
    rewards. The deciders bear equal parts of it.

    Source: Besson and Kaufmann, "Multi-Player Bandits Revisited", ALT 2018,
    https://arxiv.org/abs/1711.02317

    Attributes:
        feedback: "sensing": an agent observes its draw even after a collision, and its signal is
            then 1. "flag": it gets that signal, and observes nothing after a collision. "blind": it
            observes its reward, and has no signal.
    """

    feedback: str = "sensing"

    has_best_arm = False  # what an arm is worth depends on who else pulls it

    class State(RuleState):
        """The feedback, the value of the best assignments, and work space."""

        is_flag: bool
        is_blind: bool
        external_pulls: bool
        segment: int  # each change of the means starts one
        segment_ends: Array1D[int]
        best_values: Array2D[float]  # [segment, number of deciders]
        crowds: PerArm[int]

    def __post_init__(self) -> None:
        if self.feedback not in ("sensing", "flag", "blind"):
            raise ValueError(f"feedback must be sensing, flag or blind; got {self.feedback!r}.")

    @property
    def has_signal(self) -> bool:
        return self.feedback != "blind"

    def unsuited(self, problem: Problem) -> str | None:
        first = 0 if problem.means is None else np.min(problem.means)
        spread = problem.means_spread if problem.reward_distribution == "gaussian" else 0
        if min(first - spread, *map(np.min, problem.changes.values()), 0) < 0:
            return "A mean may be negative, and then a collision would be a gain."
        if not _agents_differ(problem):
            return None
        if problem.personal < 1 and unmet_assumption(problem, Assumption.SHARED_MEANS):
            return "With agents' own means it needs personal=1."
        n_deciders = problem.n_agents - len(problem.servers)
        if unmet_assumption(problem, Assumption.EVERY_SLOT) or n_deciders > problem.n_arms:
            return (
                "With agents' own means or without external pulls, it knows the best assignment "
                "only if every agent decides in every slot, and there is an arm for each."
            )
        return None

    def start(self, world: World, state: State) -> None:
        state.is_flag = self.feedback == "flag"
        state.is_blind = self.feedback == "blind"
        state.external_pulls = world.problem.external_pulls
        later = _later_means(world.problem)
        state.segment_ends = [*later, world.horizon + 1]
        state.best_values = [
            _best_values(world.problem, world.local, means)
            for means in (world.means, *later.values())
        ]

    def pay(self, world: World, state: State) -> None:
        for agent in world.deciders:
            state.crowds[world.arms[agent]] += 1
        while state.segment_ends[state.segment] <= world.slot:
            state.segment += 1
        regret = state.best_values[state.segment, len(world.deciders)]
        for agent in world.deciders:
            arm = world.arms[agent]
            if state.crowds[arm] == 1:
                if state.external_pulls or world.local[agent, arm]:
                    regret -= world.means[agent, arm]
                continue
            world.rewards[agent] = 0
            if state.is_blind:
                world.observed[agent] *= 0  # an external arm's NaN stays
            else:
                world.signals[agent] = 1
                world.known_rewards[agent] = 0
            if state.is_flag:
                world.observed[agent] = np.nan
        share = regret / len(world.deciders) if regret > 1e-12 else 0.0  # less is rounding
        for agent in world.deciders:
            world.regrets[agent] = share
            state.crowds[world.arms[agent]] = 0

    def random_regret(self, instance: Instance, slots: np.ndarray, n_deciders: np.ndarray) -> float:
        problem = instance.problem
        later = _later_means(problem)
        segments = np.searchsorted([*later], slots, side="right")
        all_means = [instance.agent_means, *later.values()]
        regret = 0.0
        for segment in np.unique(segments):
            means = all_means[segment]
            best = _best_values(problem, instance.local, means)
            gaps = best - _random_values(problem, instance.local, means)
            regret += gaps[n_deciders[segments == segment]].sum()
        return max(regret, 0.0)


def _later_means(problem: Problem) -> dict[int, np.ndarray]:
    return {slot: means for slot, means in problem.changes.items() if slot > 1}


def _agents_differ(problem: Problem) -> bool:
    needs = Assumption.SHARED_MEANS | Assumption.EXTERNAL_PULLS
    return unmet_assumption(problem, needs) is not None


def _best_values(problem: Problem, local: np.ndarray, means: np.ndarray) -> np.ndarray:
    """What the best assignment earns in a slot, by the number of deciders."""
    n_arms = problem.n_arms
    means = np.broadcast_to(means, local.shape)
    if _agents_differ(problem):
        from scipy.optimize import linear_sum_assignment

        worths = np.delete(means * (local | problem.external_pulls), [*problem.servers], axis=0)
        best = worths[linear_sum_assignment(worths, maximize=True)].sum()
        return np.full(problem.n_agents + 1, best)
    totals = np.append(0, np.sort(means[0])[::-1].cumsum())
    # With more deciders than arms, the spare ones all go to the worst arm.
    return totals[[n if n <= n_arms else n_arms - 1 for n in range(problem.n_agents + 1)]]


def _random_values(problem: Problem, local: np.ndarray, means: np.ndarray) -> np.ndarray:
    """What uniform pulls earn in a slot in expectation, by the number of deciders."""
    means = np.broadcast_to(means, local.shape)
    if not _agents_differ(problem):
        counts = np.arange(problem.n_agents + 1)
        chance_alone = (1 - 1 / problem.n_arms) ** np.maximum(counts - 1, 0)
        return counts * chance_alone * means[0].mean()
    pays = np.delete(local | problem.external_pulls, [*problem.servers], axis=0)
    worths = np.delete(means, [*problem.servers], axis=0) * pays
    may_pull = pays | ~pays.any(axis=1, keepdims=True)
    chances = may_pull / may_pull.sum(axis=1, keepdims=True)
    # By arm, as the agents join one at a time: the chance that it is free, and what it earns.
    chance_free = np.ones(problem.n_arms)
    value = np.zeros(problem.n_arms)
    for chance, worth in zip(chances, worths, strict=True):
        value = value * (1 - chance) + chance_free * chance * worth
        chance_free *= 1 - chance
    return np.full(problem.n_agents + 1, value.sum())
