"""On-demand communication (ODC), which UCB-ODC and AAE-ODC share."""

import math
from dataclasses import dataclass

from baselines._models import PLAIN_BANDIT
from baselines._teams import ReadsNotes
from fccma2b_env import Problem
from fccma2b_env.policy import (
    Assumption,
    PerAgent,
    RuleState,
    View,
    compiled_helper,
    share,
    unmet_assumption,
)


@dataclass(frozen=True)
class OnDemand(ReadsNotes):
    """After a pull, send to each peer whose flag is set and whose threshold of unsent observations
    is reached, and clear its flag. On a message, reply if the threshold is reached, else set the
    flag. Only observations of arms that the peer holds count.

    Attributes:
        alpha: The width is sqrt(α·ln(own decisions so far) / (2n)).
        doubling: The threshold doubles with each message to a peer, instead of staying at 1.
        on_demand: If false there are no flags, which is the paper's broadcast, IBC.
    """

    alpha: float = 3.0
    doubling: bool = False
    on_demand: bool = True

    sharing = "own"
    knows = ("local_sets",)

    class State(RuleState):
        """An agent's own count of decisions, and its exchange with each peer."""

        n_decisions: int
        n_unsent: PerAgent[int]
        n_sent: PerAgent[int]
        awaits_reply: PerAgent[bool]  # the paper's flag, negated

    def __post_init__(self) -> None:
        if not self.alpha > 0:
            raise ValueError(f"alpha must be above 0; got {self.alpha}.")

    def unsuited(self, problem: Problem) -> str | None:
        if problem.external_pulls and unmet_assumption(problem, Assumption.ALL_ARMS_LOCAL):
            return "It assumes that every agent holds every arm, or else pulls only its own."
        needs = PLAIN_BANDIT | (
            Assumption.RELIABLE_LINKS if self.on_demand else Assumption.FIXED_LINKS
        )
        return unmet_assumption(problem, needs)


@compiled_helper
def next_radius(policy: OnDemand, view: View, state: OnDemand.State) -> float:
    """The width at n = 1 for this decision, which it counts."""
    level = math.log(max(1.0, state.n_decisions))
    state.n_decisions += 1
    return 2 * view.reward_scale * math.sqrt(policy.alpha * level / 2)


@compiled_helper
def _send_if_due(policy: OnDemand, view: View, state: OnDemand.State, peer: int) -> bool:
    threshold = 1 << state.n_sent[peer] if policy.doubling else 1
    if state.n_unsent[peer] < threshold:
        return False
    share(view, to=peer)
    state.n_unsent[peer] = 0
    state.n_sent[peer] += 1
    return True


@compiled_helper
def buffer_last_pull(policy: OnDemand, view: View, state: OnDemand.State, peer: int) -> None:
    if peer != view.index and view.last_observed and view.local_sets[peer, view.last_arm]:
        state.n_unsent[peer] += 1
        if not state.awaits_reply[peer] and _send_if_due(policy, view, state, peer):
            state.awaits_reply[peer] = policy.on_demand


@compiled_helper
def answer(policy: OnDemand, view: View, state: OnDemand.State, peer: int) -> None:
    if policy.on_demand and not _send_if_due(policy, view, state, peer):
        state.awaits_reply[peer] = False
