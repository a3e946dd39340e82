import math

import numpy as np

from baselines._models import PLAIN_BANDIT
from baselines._teams import ReadsNotes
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
    record,
    send,
    unmet_assumption,
)

ASK, ANSWER = range(2)  # the kinds of its notes


@compiled_policy
class GosInE(ReadsNotes):
    """Gossiping insert-eliminate: UCB on a few arms, which neighbours' recommendations replace.

    With S = ⌈K/M⌉, agent j keeps arms jS to jS + S − 1 (mod K) for good, and the next two in
    replaceable places. It plays m + sqrt(α·ln t / n) on these, with its own observations alone.
    Phase p ends in slot p³. The agent then asks a random neighbour, who answers with its
    most-played arm of that phase. A new arm replaces the less-played of the replaceable two.

    Attributes:
        phase_power: The 3 in p³.
        fixed_arms: S, if it is not 0.
        lies: Answer with a uniformly random arm, as Vial et al.'s malicious agents do.

    Source: Chawla, Sankararaman, Ganesh and Shakkottai, "The Gossiping Insert-Eliminate Algorithm
    for Multi-Agent Bandits", AISTATS 2020, https://arxiv.org/abs/2001.05452
    """

    alpha: float = 4.0
    phase_power: float = 3.0
    fixed_arms: int = 0
    lies: bool = False

    sharing = "own"
    _dialect = "gosine"

    class State(RuleState):
        """The arms that an agent holds, and its account of the phase."""

        is_fixed: PerArm[bool]
        stronger: int  # of the two replaceable arms, the one played more in the last phase
        weaker: int
        plays: PerArm[int]  # in this phase
        n_phases: int  # that have ended
        phase_has_ended: bool  # in this slot
        favourite: int  # the most-played arm of the last phase
        advice: int  # the last answer
        n_answers: int

    def __post_init__(self) -> None:
        if not (self.alpha > 0 and self.phase_power >= 1 and self.fixed_arms >= 0):
            raise ValueError(
                "alpha must be above 0, phase_power at least 1 and fixed_arms at least 0; "
                f"got {self.alpha}, {self.phase_power} and {self.fixed_arms}."
            )

    def unsuited(self, problem: Problem) -> str | None:
        needs = (
            PLAIN_BANDIT
            | Assumption.ALL_ARMS_LOCAL
            | Assumption.EVERY_SLOT
            | Assumption.FIXED_LINKS
            | Assumption.NO_ATTACKS  # which would leave its notes untouched, and so flatter it
        )
        return unmet_assumption(problem, needs)

    def start(self, context: Context, state: State) -> None:
        size = min(context.n_arms, self.fixed_arms or math.ceil(context.n_arms / context.n_agents))
        arms = (context.index * size + np.arange(size + 2)) % context.n_arms
        state.is_fixed[arms[:size]] = True
        state.stronger, state.weaker = arms[size:]

    def choose(self, view: View, state: State) -> int:
        scores = view.scores
        radius = 2 * view.reward_scale * math.sqrt(self.alpha * view.log_slot)
        radius = max(radius, 1e-300)  # in slot 1 it is 0, and 0·∞ is no bound
        for arm in range(view.n_arms):
            bound = view.means[arm] + radius * view.inverse_roots[arm]
            scores[arm] = bound if _is_held(state, arm) else -math.inf
        chosen = best_arm(view, np.flatnonzero(scores > -math.inf), scores)
        state.plays[chosen] += 1
        # A phase ends here, and not after the pull, so that it has ended for all before any asks.
        state.phase_has_ended = view.slot >= (state.n_phases + 1.0) ** self.phase_power
        if state.phase_has_ended:
            _end_phase(view, state)
        return chosen

    def after_pull(self, view: View, state: State) -> None:
        if state.phase_has_ended and len(view.neighbours) > 0:
            send(view, ASK, to=view.neighbours[random_below(view, len(view.neighbours))])

    def on_message(self, message: Message, view: View, state: State) -> None:
        if message.kind == ASK:
            arm = random_below(view, view.n_arms) if self.lies else state.favourite
            send(view, ANSWER, arm, to=message.sender)
        elif message.kind == ANSWER:
            state.n_answers += 1
            record(view, "answers", state.n_answers)
            state.advice = message.arm
            if not _is_held(state, message.arm):
                state.weaker = message.arm


@compiled_helper
def _is_held(state: GosInE.State, arm: int) -> bool:
    return state.is_fixed[arm] or arm == state.stronger or arm == state.weaker


@compiled_helper
def _end_phase(view: View, state: GosInE.State) -> None:
    state.n_phases += 1
    state.favourite = best_arm(view, view.all_arms, state.plays)
    if state.plays[state.stronger] < state.plays[state.weaker]:
        state.stronger, state.weaker = state.weaker, state.stronger
    state.plays[:] = 0
