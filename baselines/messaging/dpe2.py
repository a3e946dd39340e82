import math
from collections.abc import Sequence
from typing import Any

from baselines._models import PLAIN_BANDIT
from baselines._teams import ReadsNotes, sends_no_notes
from fccma2b_env import Problem
from fccma2b_env.policy import (
    Assumption,
    Message,
    PerArm,
    RuleState,
    View,
    compiled_policy,
    divergence_bound,
    send,
    unmet_assumption,
)

_LEADER = 0


@compiled_policy
class DPE2(ReadsNotes):
    """One leader explores, on its own observations, and the others pull the arm that it announces.

    When its list is empty, the leader finds its best-looking arm, and announces it to its
    neighbours with a version number if it has changed. It lists the arms whose KL upper bound, at
    level α·(ln t + 4·ln ln t), exceeds that arm's mean. It then pulls the announced arm once, and
    each listed arm once. Followers start on arm 0 and adopt the highest version. They forward it
    once, to those of their neighbours that are not the sender's too.

    Source: Wang, Proutiere, Ariu, Jedra and Russo, "Optimal Algorithms for Multiplayer Multi-Armed
    Bandits", AISTATS 2020, whose α is 1, https://proceedings.mlr.press/v108/wang20m.html
    """

    alpha: float = 1.0

    sharing = "own"
    _notes_are_harmless = True  # under noise: their one value is a counter
    _dialect = "dpe2"
    knows = ("links",)

    class State(RuleState):
        """The newest announcement, and the leader's plan."""

        announced: int
        version: float  # as a note carries it
        next_arm: int
        is_listed: PerArm[bool]

    def __post_init__(self) -> None:
        if not self.alpha > 0:
            raise ValueError(f"alpha must be above 0; got {self.alpha}.")

    def unsuited(self, problem: Problem) -> str | None:
        needs = (
            PLAIN_BANDIT
            | Assumption.ALL_ARMS_LOCAL
            | Assumption.EVERY_SLOT
            | Assumption.RELIABLE_LINKS
            | Assumption.NO_ATTACKS  # which would leave its notes untouched, and so flatter it
        )
        return unmet_assumption(problem, needs)

    def unsuited_team(self, team: Sequence[Any]) -> str | None:
        if sends_no_notes(team[_LEADER]):
            return (
                f"Agent {_LEADER} must lead, and {type(team[_LEADER]).__name__} announces nothing."
            )
        return super().unsuited_team(team)

    def choose(self, view: View, state: State) -> int:
        return state.next_arm if view.index == _LEADER else state.announced

    def after_pull(self, view: View, state: State) -> None:
        if view.index != _LEADER:
            return
        for arm in range(view.n_arms):
            if state.is_listed[arm]:
                state.is_listed[arm] = False
                state.next_arm = arm
                return
        means = view.means
        best = state.announced
        for arm in range(view.n_arms):
            if view.counts[arm] > 0 and means[arm] > means[best]:
                best = arm
        if best != state.announced:
            state.announced = best
            state.version += 1
            send(view, 0, best, state.version, view.neighbours)
        state.next_arm = best
        level = self.alpha * (view.log_slot + 4 * math.log(max(1.0, view.log_slot)))
        for arm in range(view.n_arms):
            bound = divergence_bound(view, means[arm], view.counts[arm], level, upper=True)
            state.is_listed[arm] = bound > means[best]

    def on_message(self, message: Message, view: View, state: State) -> None:
        if len(message.values) == 1 and message.values[0] > state.version:
            state.announced = message.arm
            state.version = message.values[0]
            others = view.neighbours[view.neighbours != message.sender]
            unreached = others[~view.links[message.sender][others]]
            send(view, 0, message.arm, message.values, unreached)
