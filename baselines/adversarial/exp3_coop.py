import math

import numpy as np

from baselines._models import NO_DISTORTION
from baselines._teams import WholeTeam
from fccma2b_env import Problem
from fccma2b_env.payoffs import RewardTable
from fccma2b_env.policy import (
    Array1D,
    Array2D,
    Assumption,
    Context,
    Message,
    PerArm,
    RuleState,
    View,
    compiled_helper,
    compiled_policy,
    random_uniform,
    send,
    unmet_assumption,
)


@compiled_policy
class Exp3Coop(WholeTeam):
    """Exponential weights on the pulls of all agents within d hops.

    Draw an arm from the distribution p, and send the arm, its loss 1 − r, and p to those agents.
    After slot t, update for slot t − d. An arm that one of them pulled then has its weight
    multiplied by exp(−η·loss/q), with q the chance that any of them would have pulled it, and
    η = γ/(K·e·(d + 1)). A hop is a slot of delay, and the engine forwards a note along its route.

    Source: Cesa-Bianchi, Gentile, Mansour and Minora, "Delay and Cooperation in Nonstochastic
    Bandits", COLT 2016, figure 3, https://proceedings.mlr.press/v49/cesa-bianchi16.html

    Attributes:
        reach: d. By default the least with which every agent hears another (ours).
        gamma: γ. By default the one that minimises Theorem 3's bound, with a greedy independent
            set in place of the largest (ours; the paper's agents find theirs by doubling).
    """

    reach: float | None = None
    gamma: float | None = None

    sharing = "own"
    knows = ("delays",)
    _model = "Adversarial rewards"

    class State(RuleState):
        """The distribution, and a row for each of the last d + 1 slots."""

        rate: float
        audience: Array1D[int]
        chances: PerArm[float]
        log_weights: PerArm[float]
        note: Array1D[float]  # the loss, and then the distribution
        losses: Array2D[float]  # 0 for an arm that nobody pulled
        chances_of_none: Array2D[float]  # that nobody would have pulled it

    def __post_init__(self) -> None:
        if self.reach is not None and (self.reach < 0 or self.reach % 1):
            raise ValueError(f"reach must be a whole number of at least 0; got {self.reach}.")
        if self.gamma is not None and not self.gamma > 0:
            raise ValueError(f"gamma must be above 0; got {self.gamma}.")

    def unsuited(self, problem: Problem) -> str | None:
        needs = (
            Assumption.SHARED_MEANS
            | Assumption.NO_SERVERS
            | Assumption.ALL_ARMS_LOCAL
            | Assumption.EVERY_SLOT
            | Assumption.BOUNDED_REWARDS
            | Assumption.ANY_MESSAGES
            | Assumption.PROMPT_FEEDBACK
            | Assumption.RELIABLE_LINKS
            | Assumption.KNOWN_DELAYS
            | NO_DISTORTION
        )
        is_table = isinstance(problem.payoff, RewardTable)
        return unmet_assumption(problem, needs if is_table else needs | Assumption.NO_PAYOFF)

    def start(self, context: Context, state: State) -> None:
        n_arms = context.n_arms
        others = ~np.eye(context.n_agents, dtype=bool)
        nearest = np.where(others, context.delays, np.inf).min(axis=0)
        reach = nearest[np.isfinite(nearest)].max(initial=0) if self.reach is None else self.reach
        reach = int(min(reach, context.horizon))
        is_near = context.delays <= reach
        state.audience = np.flatnonzero(is_near[context.index] & others[context.index])
        gamma = self.gamma or _best_gamma(context, reach, _n_independent(is_near))
        state.rate = gamma / (n_arms * math.e * (reach + 1))
        state.note = np.zeros(1 + n_arms)
        state.losses = np.zeros((reach + 1, n_arms))
        state.chances_of_none = np.ones((reach + 1, n_arms))

    def choose(self, view: View, state: State) -> int:
        _update(state, view.slot % len(state.losses))  # the row of slot t − 1 − d
        luck = random_uniform(view)
        arm = 0
        while arm < view.n_arms - 1 and luck >= state.chances[arm]:
            luck -= state.chances[arm]
            arm += 1
        return arm

    def after_pull(self, view: View, state: State) -> None:
        state.note[0] = 1 - view.last_reward
        for arm in range(view.n_arms):
            state.note[1 + arm] = state.chances[arm]
        _take_in(state, view.slot, view.last_arm, state.note)
        send(view, arm=view.last_arm, values=state.note, to=state.audience)

    def on_message(self, message: Message, view: View, state: State) -> None:
        if view.slot - message.sent_slot < len(state.losses):  # a teammate may reach further
            _take_in(state, message.sent_slot, message.arm, message.values)


@compiled_helper
def _take_in(state: Exp3Coop.State, slot: int, pulled: int, note: np.ndarray) -> None:
    row = slot % len(state.losses)
    state.losses[row, pulled] = note[0]
    for arm in range(len(state.chances)):
        state.chances_of_none[row, arm] *= 1 - note[1 + arm]


@compiled_helper
def _update(state: Exp3Coop.State, row: int) -> None:
    """Learn from a row, and clear it."""
    largest = -math.inf
    total = 0.0
    for arm in range(len(state.chances)):
        if state.losses[row, arm] > 0:
            chance_of_any = max(1 - state.chances_of_none[row, arm], 1e-16)  # rounding may give 0
            state.log_weights[arm] -= state.rate * state.losses[row, arm] / chance_of_any
        state.losses[row, arm] = 0.0
        state.chances_of_none[row, arm] = 1.0
        largest = max(largest, state.log_weights[arm])
    for arm in range(len(state.chances)):
        state.chances[arm] = math.exp(state.log_weights[arm] - largest)
        total += state.chances[arm]
    for arm in range(len(state.chances)):
        state.chances[arm] /= total


def _n_independent(is_near: np.ndarray) -> int:
    """The size of a set of agents of which none is near another."""
    is_free = np.full(len(is_near), True)
    count = 0
    for agent in is_near.sum(axis=1).argsort(kind="stable"):
        if is_free[agent]:
            is_free &= ~is_near[agent]
            count += 1
    return count


def _best_gamma(context: Context, reach: int, n_independent: int) -> float:
    """The bound is 2d + A/γ + B·γ."""
    n_arms = context.n_arms
    a = n_arms * math.e * (reach + 1) * math.log(n_arms)
    b = n_independent / (2 * (1 - 1 / math.e) * (reach + 1) * context.n_agents)
    b = (b + 3 / (n_arms * math.e)) * context.horizon
    return min(1.0, math.sqrt(a / b))
