import math

import numpy as np

from baselines._models import NO_DISTORTION
from baselines._teams import WholeTeam
from fccma2b_env import Problem
from fccma2b_env.policy import (
    Assumption,
    Context,
    Message,
    PerArm,
    RuleState,
    View,
    best_arm,
    compiled_helper,
    compiled_policy,
    random_below,
    random_uniform,
    send,
    unmet_assumption,
)

_COUNTS, _OFFER, _AVERAGE = range(3)  # the kinds of notes


@compiled_policy
class GossipUCB(WholeTeam):
    """UCB on estimates that pairs of neighbours average, so that all find the best arm on average.

    Pull each arm once. Then, in the t-th slot after that:

    1. Add each change of the agent's own means to its estimates ϑ.
    2. Send all neighbours ñ, the largest count of each arm that it has heard of or had.
    3. If any arm has n < ñ − M, pull one of those at random. Else pull the arm with the largest
       ϑ + sqrt(α·M·ln t / (2n)). For Gaussian rewards, that width is times twice their sd (ours).
    4. Two neighbours that gossip both take the average of their ϑ.

    We checked it against the paper's algorithm 1 and its equations 2 and 11. Equation 11 adds one
    constant to all bounds, which changes no choice. In the paper one link gossips in each slot.
    Here each does with the chance 1/E, of E links, so that no agents need common draws (ours).
    A link that is down skips its turn, and ñ never falls (ours).

    Source: Zhu, Zhu, Liu and Liu, "Federated Bandit: A Gossiping Approach", SIGMETRICS 2021,
    https://arxiv.org/abs/2010.12763

    Attributes:
        alpha: α.
    """

    alpha: float = 4.0

    sharing = "own"
    knows = ("links",)
    _model = "Agents' own means"

    class State(RuleState):
        """ϑ and ñ."""

        estimates: PerArm[float]
        last_means: PerArm[float]
        largest_counts: PerArm[float]
        next_largest_counts: PerArm[float]
        n_link_ends: int
        link_end: int  # drawn in each slot; the agent gossips if it is one of its own

    def __post_init__(self) -> None:
        if not self.alpha > 0:
            raise ValueError(f"alpha must be above 0; got {self.alpha}.")

    def unsuited(self, problem: Problem) -> str | None:
        needs = (
            Assumption.NO_PAYOFF
            | Assumption.NO_SERVERS
            | Assumption.ALL_ARMS_LOCAL
            | Assumption.EVERY_SLOT
            | Assumption.ANY_MESSAGES
            | Assumption.TWO_WAY_LINKS
            | Assumption.KNOWN_DELAYS
            | Assumption.PROMPT_FEEDBACK
            | NO_DISTORTION
        )
        if reason := unmet_assumption(problem, needs):
            return reason
        if problem.has_own_means and problem.personal > 0:
            return "It seeks the best arm on average, so it needs personal=0."
        if np.any(problem.loss):
            return "It assumes that every message that is sent arrives."
        if problem.delay_spread or problem.delays[problem.links].any():
            return "Neighbours average within a slot, so it needs a delay, or link_delay, of 0."
        return None

    def start(self, context: Context, state: State) -> None:
        state.n_link_ends = context.links.sum()

    def choose(self, view: View, state: State) -> int:
        if view.slot <= view.n_arms:
            return view.slot - 1
        for arm in range(view.n_arms):
            state.estimates[arm] += view.means[arm] - state.last_means[arm]
            state.last_means[arm] = view.means[arm]
            state.largest_counts[arm] = state.next_largest_counts[arm]
            state.next_largest_counts[arm] = max(state.largest_counts[arm], view.counts[arm])
        send(view, _COUNTS, values=state.largest_counts, to=view.neighbours)
        state.link_end = int(random_uniform(view) * state.n_link_ends)
        return _arm_to_pull(self, view, state)

    def after_pull(self, view: View, state: State) -> None:
        if view.slot > view.n_arms and state.link_end < len(view.neighbours):
            send(view, _OFFER, values=state.estimates, to=view.neighbours[state.link_end])

    def on_message(self, message: Message, view: View, state: State) -> None:
        for arm in range(view.n_arms):
            heard = message.values[arm]
            if message.kind == _COUNTS:
                state.next_largest_counts[arm] = max(state.next_largest_counts[arm], heard)
            elif message.kind == _OFFER:
                state.estimates[arm] = (state.estimates[arm] + heard) / 2
            else:
                state.estimates[arm] = heard
        if message.kind == _OFFER:
            send(view, _AVERAGE, values=state.estimates, to=message.sender)


@compiled_helper
def _arm_to_pull(self: GossipUCB, view: View, state: GossipUCB.State) -> int:
    n_lagging = 0
    for arm in range(view.n_arms):
        n_lagging += view.counts[arm] < state.largest_counts[arm] - view.n_agents
    if n_lagging > 0:
        lagging = np.flatnonzero(view.counts < state.largest_counts - view.n_agents)
        return lagging[random_below(view, n_lagging)]
    level = self.alpha * view.n_agents * math.log(view.slot - view.n_arms)
    radius = 2 * view.reward_scale * math.sqrt(level / 2)
    for arm in range(view.n_arms):
        view.scores[arm] = state.estimates[arm] + radius * view.inverse_roots[arm]
    return best_arm(view, view.all_arms, view.scores)
