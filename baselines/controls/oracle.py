import numpy as np

from fccma2b_env import Problem
from fccma2b_env.policy import (
    Array1D,
    Array2D,
    Assumption,
    OracleContext,
    RuleState,
    View,
    best_arm,
    compiled_policy,
    unmet_assumption,
)


@compiled_policy
class Oracle:
    """A control that is told the true means, and so scores exactly 0. It is never ranked."""

    is_oracle = True

    class State(RuleState):
        """What each arm is worth to the agent, in each segment between two changes."""

        means: Array2D[float]
        change_slots: Array1D[int]

    def unsuited(self, problem: Problem) -> str | None:
        return unmet_assumption(problem, Assumption.NO_PAYOFF)

    def start(self, context: OracleContext, state: State) -> None:
        instance = context.instance
        personal = context.personal
        changes = [slot for slot in instance.problem.changes if 1 < slot <= context.horizon]
        first = personal * instance.agent_means[context.index] + (1 - personal) * instance.means
        state.means = [first, *map(instance.means_at, changes)]
        state.change_slots = changes

    def choose(self, view: View, state: State) -> int:
        segment = np.searchsorted(state.change_slots, view.slot, side="right")
        return best_arm(view, view.allowed_arms, state.means[segment])
