import math

import numpy as np

from baselines.messaging._on_demand import OnDemand, answer, buffer_last_pull, next_radius
from fccma2b_env import Problem
from fccma2b_env.policy import (
    SHARED,
    Assumption,
    Message,
    PerAgent,
    PerArm,
    View,
    best_arm,
    compiled_helper,
    compiled_policy,
    send,
    unmet_assumption,
)

_DROPPED, _SETTLED = range(2)  # the kinds of its notes


@compiled_policy
class AAEODC(OnDemand):
    """Arm elimination with on-demand communication, for agents of any speeds.

    Drop an arm for good once its upper bound is below another's lower bound, and announce that to
    the arm's holders. Pull the least-observed survivor, and exchange observations as `OnDemand`
    says. With one survivor, stop sending after pulls.

    Where local sets differ, an announcement drops the arm only for agents with the same set. A peer
    with another set is sent to until it has dropped every arm that both hold, or has one survivor.
    So that this can be known, an agent names its last survivor to that arm's holders (*inferred*).

    Source: Chen et al., "On-Demand Communication for Asynchronous Multi-Agent Bandits",
    AISTATS 2023, algorithms 3 and 5, https://proceedings.mlr.press/v206/chen23c.html
    """

    _dialect = "aae-odc"

    class State(OnDemand.State):
        """What the agent has dropped, and what it knows of its peers' drops."""

        is_dropped: PerArm[bool]
        n_dropped: int
        n_dropped_by: PerAgent[int]  # of the arms that both hold
        needs_nothing: PerAgent[bool]

    def unsuited(self, problem: Problem) -> str | None:
        # An attack would leave its announcements untouched, and so flatter it.
        return super().unsuited(problem) or unmet_assumption(problem, Assumption.NO_ATTACKS)

    def choose(self, view: View, state: State) -> int:
        radius = next_radius(self, view, state)
        largest_lower_bound = -math.inf
        if radius > 0:  # after one decision, ln 1 would make every mean certain
            for arm in view.allowed_arms:
                lower_bound = view.means[arm] - radius * view.inverse_roots[arm]
                largest_lower_bound = max(largest_lower_bound, lower_bound)
        for arm in view.allowed_arms:
            upper_bound = view.means[arm] + radius * view.inverse_roots[arm]
            if upper_bound < largest_lower_bound and _may_drop(view, state, arm):
                _drop(view, state, arm)
                holders = np.flatnonzero(view.local_sets[:, arm])
                send(view, _DROPPED, arm, to=holders[holders != view.index])
            view.scores[arm] = -math.inf if state.is_dropped[arm] else -view.counts[arm]
        return best_arm(view, view.allowed_arms, view.scores)

    def after_pull(self, view: View, state: State) -> None:
        for peer in range(view.n_agents):
            if _n_survivors(view, state) > 1 or not _needs_nothing(view, state, peer):
                buffer_last_pull(self, view, state, peer)

    def on_message(self, message: Message, view: View, state: State) -> None:
        if message.kind == SHARED:
            answer(self, view, state, message.sender)
        elif message.kind == _SETTLED:
            state.needs_nothing[message.sender] = True
        else:
            state.n_dropped_by[message.sender] += 1
            if _holds_the_same(view, message.sender) and _may_drop(view, state, message.arm):
                _drop(view, state, message.arm)


@compiled_helper
def _n_survivors(view: View, state: AAEODC.State) -> int:
    return len(view.allowed_arms) - state.n_dropped


@compiled_helper
def _may_drop(view: View, state: AAEODC.State, arm: int) -> bool:
    return not state.is_dropped[arm] and _n_survivors(view, state) != 1


@compiled_helper
def _drop(view: View, state: AAEODC.State, arm: int) -> None:
    state.is_dropped[arm] = True
    state.n_dropped += 1
    if _n_survivors(view, state) == 1:
        _name_the_survivor(view, state)


@compiled_helper
def _name_the_survivor(view: View, state: AAEODC.State) -> None:
    for arm in view.allowed_arms:
        if not state.is_dropped[arm]:
            for peer in range(view.n_agents):
                if view.local_sets[peer, arm] and not _holds_the_same(view, peer):
                    send(view, _SETTLED, arm, to=peer)


@compiled_helper
def _holds_the_same(view: View, peer: int) -> bool:
    return bool((view.local_sets[peer] == view.local).all())


@compiled_helper
def _needs_nothing(view: View, state: AAEODC.State, peer: int) -> bool:
    """Of an agent that has one survivor. Once true it stays so, which spares the search."""
    if not state.needs_nothing[peer]:
        peers_arms = view.local_sets[peer]
        most_drops = min((peers_arms & view.local).sum(), peers_arms.sum() - 1)
        has_dropped_all = state.n_dropped_by[peer] >= most_drops
        state.needs_nothing[peer] = has_dropped_all or _holds_the_same(view, peer)
    return state.needs_nothing[peer]
