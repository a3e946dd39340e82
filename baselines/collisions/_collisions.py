"""What the algorithms for collisions share: their assumptions, and the arms in order of index."""

import math
from dataclasses import dataclass

import numpy as np

from fccma2b_env import Problem
from fccma2b_env.payoffs import Collisions
from fccma2b_env.policy import (
    Assumption,
    Context,
    PerArm,
    RuleState,
    View,
    compiled_helper,
    divergence_bound,
    unmet_assumption,
)


def unsuited_to_collisions(problem: Problem, feedbacks: tuple[str, ...]) -> str | None:
    if not (isinstance(problem.payoff, Collisions) and problem.payoff.feedback in feedbacks):
        return f"It needs the payoff collisions, with the feedback {' or '.join(feedbacks)}."
    if problem.n_agents > problem.n_arms:
        return "It needs an arm for each agent."
    needs = Assumption.ALL_ARMS_LOCAL | Assumption.SHARED_MEANS | Assumption.NO_SERVERS
    return unmet_assumption(problem, needs | Assumption.PROMPT_FEEDBACK)


@dataclass(frozen=True)
class IndexOrder:
    """An arm's index is m + sqrt(2·ln t / n). Each agent breaks ties in a random order of its own.

    Attributes:
        kl: Use the largest q with n·KL(m, q) ≤ ln t instead.
    """

    kl: bool = False

    sharing = "none"
    _model = "Collisions"

    class State(RuleState):
        """The arms from the largest index down."""

        indices: PerArm[float]
        luck: PerArm[float]
        order: PerArm[int]

    def unsuited(self, problem: Problem) -> str | None:
        return unsuited_to_collisions(problem, ("sensing",))

    def start(self, context: Context, state: State) -> None:
        state.luck = context.rng.random(context.n_arms)
        state.order = np.argsort(-state.luck)


@compiled_helper
def sort_arms(view: View, state: IndexOrder.State, kl: bool) -> None:
    indices = state.indices
    luck = state.luck
    order = state.order
    radius = 2 * view.reward_scale * math.sqrt(2 * view.log_slot)
    for arm in range(view.n_arms):
        mean = view.means[arm]
        count = view.counts[arm]
        if count == 0:
            indices[arm] = math.inf
        elif kl:
            indices[arm] = divergence_bound(view, mean, count, view.log_slot, True)
        else:
            indices[arm] = mean + radius * view.inverse_roots[arm]
    for place in range(1, view.n_arms):  # by insertion, since the last order is nearly right
        arm = order[place]
        while place > 0:
            ahead = order[place - 1]
            is_tied = indices[ahead] == indices[arm]
            if indices[ahead] > indices[arm] or (is_tied and luck[ahead] > luck[arm]):
                break
            order[place] = ahead
            order[place - 1] = arm
            place -= 1
