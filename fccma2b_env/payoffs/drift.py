import math

from fccma2b_env import Problem
from fccma2b_env.policy import (
    Assumption,
    RuleState,
    World,
    compiled_payoff,
    random_normal,
    unmet_assumption,
)


@compiled_payoff
class Drift:
    """Each arm's mean takes a random walk from the problem's, and is reflected at 0 and 1.

    Regret is against the best arm of each slot.

    Source: Slivkins and Upfal, "Adapting to a Changing Environment: the Brownian Restless Bandits",
    COLT 2008.

    Attributes:
        step: The standard deviation of one slot's step.
    """

    step: float = 0.01

    class State(RuleState):
        """Slots without deciders are skipped, and then walked at once."""

        last_slot: int = 1

    def __post_init__(self) -> None:
        if self.step < 0:
            raise ValueError(f"step must be at least 0; got {self.step}.")

    def unsuited(self, problem: Problem) -> str | None:
        if problem.changes or problem.outcomes:
            return "It writes the means, so give no changes or outcomes."
        if problem.means is not None and not 0 <= problem.means.min() <= problem.means.max() <= 1:
            return "Its means lie between 0 and 1."
        return unmet_assumption(problem, Assumption.SHARED_MEANS)

    def show(self, world: World, state: State) -> None:
        size = self.step * math.sqrt(world.slot - state.last_slot)
        state.last_slot = world.slot
        for arm in range(world.n_arms):
            place = (world.means[0, arm] + size * random_normal(world)) % 2
            for agent in range(world.n_agents):
                world.means[agent, arm] = min(place, 2 - place)
