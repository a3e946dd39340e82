import math

import numpy as np

from baselines.collisions._collisions import unsuited_to_collisions
from fccma2b_env import Problem
from fccma2b_env.policy import (
    Assumption,
    PerArm,
    RuleState,
    View,
    best_arm,
    compiled_helper,
    compiled_policy,
    random_below,
    unmet_assumption,
)


@compiled_policy
class MusicalChairs:
    """Learn the best arms and the number of agents from random pulls, and then find a free seat.

    Pull uniformly for T₀ slots, and count the C collisions. Take the number of agents to be
    min(K, round(ln(1 − C/T₀) / ln(1 − 1/K) + 1)), or K if C = T₀. Then draw among that many best
    arms until a pull does not collide, and stay there. It sends nothing.

    Under the feedback "sensing", it learns from collided pulls too (ours). SMPyBandits' does not.

    Source: Rosenski, Shamir and Szlak, "Multi-Player Bandits - a Musical Chairs Approach", ICML
    2016, https://proceedings.mlr.press/v48/rosenski16.html

    Attributes:
        exploration_slots: T₀.
    """

    exploration_slots: int = 3_000

    sharing = "none"
    _model = "Collisions"

    class State(RuleState):
        """The collisions so far, and then the arms to draw among."""

        n_collisions: int
        n_chairs: int
        chairs: PerArm[int]
        is_seated: bool

    def __post_init__(self) -> None:
        if self.exploration_slots < 1:
            raise ValueError(f"exploration_slots must be at least 1; got {self.exploration_slots}.")

    def unsuited(self, problem: Problem) -> str | None:
        reason = unsuited_to_collisions(problem, ("sensing", "flag"))
        return reason or unmet_assumption(problem, Assumption.EVERY_SLOT)

    def choose(self, view: View, state: State) -> int:
        has_collided = view.last_signal > 0
        if view.slot <= self.exploration_slots + 1:
            state.n_collisions += has_collided
        if view.slot <= self.exploration_slots:
            return random_below(view, view.n_arms)
        if view.slot == self.exploration_slots + 1:
            _find_chairs(view, state, state.n_collisions / self.exploration_slots)
        elif state.is_seated or not has_collided:
            state.is_seated = True
            return view.last_arm
        return state.chairs[random_below(view, state.n_chairs)]


@compiled_helper
def _find_chairs(view: View, state: MusicalChairs.State, share_collided: float) -> None:
    state.n_chairs = view.n_arms
    if share_collided < 1 and view.n_arms > 1:
        n_agents = math.log(1 - share_collided) / math.log(1 - 1 / view.n_arms) + 1
        state.n_chairs = min(view.n_arms, round(n_agents))
    for arm in range(view.n_arms):
        view.scores[arm] = view.means[arm]
    for chair in range(state.n_chairs):
        state.chairs[chair] = best_arm(view, view.all_arms, view.scores)
        view.scores[state.chairs[chair]] = -np.inf
