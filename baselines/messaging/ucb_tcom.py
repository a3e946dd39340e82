import math

from baselines._models import NO_DISTORTION, PLAIN_BANDIT
from baselines._teams import ReadsNotes
from fccma2b_env import Problem
from fccma2b_env.policy import (
    Assumption,
    Message,
    PerArm,
    RuleState,
    View,
    compiled_helper,
    compiled_policy,
    send,
    unmet_assumption,
)


@compiled_policy
class UCBTCOM(ReadsNotes):
    """UCB on what was broadcast, where only arms that may be suboptimal are broadcast, and rarely.

    Pull the arm with the largest m + sqrt(α·ln t / n) (*inferred*). Ties go to the first arm, so
    all agents pull the same. With w = a·sqrt(ln t / n), an arm is worth sharing while some other
    arm's m + w exceeds its m − w, and only such pulls are recorded. Broadcast an arm when the count
    of those reaches ⌈b × that count at the last broadcast⌉. With a ≤ −√α nothing is worth sharing.

    Source: Wang et al., "Achieving Near-Optimal Individual Regret & Low Communications in
    Multi-Agent Bandits", ICLR 2023, https://openreview.net/forum?id=QTXKTXJKIh
    """

    alpha: float = 2.0
    a: float = 1.2
    b: float = 2.0

    sharing = "own"
    _dialect = "ucb-tcom"

    class State(RuleState):
        """What anybody has broadcast, and what this agent has not."""

        counts: PerArm[float]  # as notes carry them
        sums: PerArm[float]
        n_broadcast: PerArm[int]  # of its own observations
        n_unsent: PerArm[int]
        unsent_sums: PerArm[float]
        is_worth_sharing: bool  # this slot's pull

    def __post_init__(self) -> None:
        if not (self.alpha > 0 and self.b >= 1):
            raise ValueError(
                f"alpha must be above 0, and b at least 1; got {self.alpha}, {self.b}."
            )

    def unsuited(self, problem: Problem) -> str | None:
        needs = (
            PLAIN_BANDIT
            | Assumption.ALL_ARMS_LOCAL
            | Assumption.EVERY_SLOT
            | Assumption.RELIABLE_LINKS
            | NO_DISTORTION
        )
        return unmet_assumption(problem, needs)

    def choose(self, view: View, state: State) -> int:
        for arm in range(view.n_arms):
            view.scores[arm] = _bound(view, state, arm, math.sqrt(self.alpha))
        chosen = int(view.scores.argmax())
        state.is_worth_sharing = _is_worth_sharing(self, view, state, chosen)
        return chosen

    def after_pull(self, view: View, state: State) -> None:
        if not state.is_worth_sharing:
            return
        arm = view.last_arm
        state.n_unsent[arm] += 1
        state.unsent_sums[arm] += view.last_reward
        count = state.n_unsent[arm]
        total = state.unsent_sums[arm]
        if state.n_broadcast[arm] + count >= self.b * state.n_broadcast[arm]:
            send(view, 0, arm, (float(count), total))
            _learn(state, arm, count, total)
            state.n_broadcast[arm] += count
            state.n_unsent[arm] = state.unsent_sums[arm] = 0

    def on_message(self, message: Message, view: View, state: State) -> None:
        if len(message.values) == 2:
            _learn(state, message.arm, message.values[0], message.values[1])


@compiled_helper
def _bound(view: View, state: UCBTCOM.State, arm: int, factor: float) -> float:
    count = state.counts[arm]
    total = state.sums[arm]
    if count == 0:
        return math.inf
    return total / count + factor * 2 * view.reward_scale * math.sqrt(view.log_slot / count)


@compiled_helper
def _is_worth_sharing(policy: UCBTCOM, view: View, state: UCBTCOM.State, arm: int) -> bool:
    if state.counts[arm] == 0:
        return policy.a > -math.sqrt(policy.alpha)
    lower_bound = _bound(view, state, arm, -policy.a)
    for other in range(view.n_arms):
        if other != arm and _bound(view, state, other, policy.a) > lower_bound:
            return True
    return False


@compiled_helper
def _learn(state: UCBTCOM.State, arm: int, count: float, total: float) -> None:
    state.counts[arm] += count
    state.sums[arm] += total
