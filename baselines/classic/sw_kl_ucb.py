import math

import numpy as np

from baselines.classic._changing import ChangeParameters
from fccma2b_env.policy import (
    Array1D,
    Array2D,
    Context,
    PerArm,
    RuleState,
    View,
    arm_with_largest_own_bound,
    compiled_policy,
)


@compiled_policy
class SWKLUCB(ChangeParameters):
    """KL-UCB on a sliding window, for means that change.

    Pull the arm with the largest KL upper bound at level ln min(t, τ), from the observations of the
    last τ = 2·sqrt(T·ln T / Y) slots.

    An observation, own or shared, is dated by the first decision at which the agent has it, so a
    late one stays for a whole window (ours: the source has one agent).

    Source: Garivier and Moulines, "On Upper-Confidence Bound Policies for Non-Stationary Bandit
    Problems", 2008 and ALT 2011, https://arxiv.org/abs/0805.3415, with KL bounds as in Besson et
    al., JMLR 2022.
    """

    class State(RuleState):
        """What the agent knew at each of its latest decisions, in a ring, and the window's part."""

        window: int  # τ
        past_slots: Array1D[int]
        past_counts: Array2D[int]  # [place in the ring, arm]
        past_sums: Array2D[float]
        oldest: int  # the place of the last decision before the window
        newest: int
        counts: PerArm[float]
        sums: PerArm[float]
        levels: PerArm[float]

    def start(self, context: Context, state: State) -> None:
        horizon = context.horizon
        window = 2 * math.sqrt(horizon * math.log(horizon) / self.expected_changes)
        state.window = max(1, int(window))
        n_places = state.window + 2
        state.past_slots = np.zeros(n_places, dtype=int)
        state.past_counts = np.zeros((n_places, context.n_arms), dtype=int)
        state.past_sums = np.zeros((n_places, context.n_arms))

    def choose(self, view: View, state: State) -> int:
        n_places = len(state.past_slots)
        state.newest = (state.newest + 1) % n_places
        state.past_slots[state.newest] = view.slot
        while state.past_slots[(state.oldest + 1) % n_places] <= view.slot - state.window:
            state.oldest = (state.oldest + 1) % n_places

        counts_now = state.past_counts[state.newest]
        sums_now = state.past_sums[state.newest]
        counts_then = state.past_counts[state.oldest]
        sums_then = state.past_sums[state.oldest]
        counts = state.counts
        sums = state.sums
        for arm in view.allowed_arms:
            count = view.counts[arm]
            total = view.counts[arm] * view.means[arm]
            counts_now[arm] = count
            sums_now[arm] = total
            counts[arm] = count - counts_then[arm]
            sums[arm] = total - sums_then[arm]
        state.levels[:] = math.log(min(view.slot, state.window))
        return arm_with_largest_own_bound(view, counts, sums, state.levels)
