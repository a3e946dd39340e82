import math
from typing import Any

import numpy as np

from baselines.classic._changing import ChangeParameters
from fccma2b_env.policy import (
    NO_ARM,
    Array3D,
    Context,
    PerArm,
    RuleState,
    View,
    arm_with_largest_own_bound,
    compiled_helper,
    compiled_policy,
    divergence,
)

_STRIDE = 10  # every tenth count is tested, and kept as a split
_MOST_SPLITS = 512
_EXPLORATION = 0.05  # the factor in w


@compiled_policy
class GLRKLUCB(ChangeParameters):
    """KL-UCB that restarts an arm when a likelihood-ratio test finds that its mean has changed.

    Pull the arm with the largest KL upper bound at level ln u + 3·ln ln u, where u is the slots
    since the arm's restart. Once in every ⌊K/w⌋ decisions, pull each local arm instead, with
    w = 0.05·sqrt(KY·ln T / T). Restart an arm when some split s of its n observations has
    s·KL(first mean, mean) + (n − s)·KL(second mean, mean) ≥ ln(3·n^1.5/δ), with δ = 1/sqrt(KYT).
    Every tenth n and s is tried.

    Ours, for a team: shared observations count in the order in which they land, and past 512
    splits of an arm, every second one of the older half is dropped.

    Attributes:
        shares_exploration: Ours. An arm's holders take turns at the forced pulls, so that the team
            makes about as many as one agent would. Otherwise every agent makes them all.

    Source: Besson, "Multi-players bandit algorithms for Internet of Things networks", PhD thesis,
    2019, with local restarts, https://github.com/Naereen/phd-thesis
    """

    shares_exploration: bool = False

    class State(RuleState):
        """Each arm's statistics since its restart."""

        n_decisions: int
        restart: PerArm[int]  # the last slot before it
        old_counts: PerArm[int]  # what the agent knew then
        old_sums: PerArm[float]
        counts: PerArm[int]
        sums: PerArm[float]
        levels: PerArm[float]
        n_splits: PerArm[int]
        splits: Array3D[float]  # [arm, split]: the count and the sum up to it

    def start(self, context: Context, state: State) -> None:
        state.splits = np.zeros((context.n_arms, _MOST_SPLITS, 2))

    def choose(self, view: View, state: State) -> int:
        _take_in_observations(self, view, state)
        forced = _forced_arm(self, view, state)
        if forced != NO_ARM:
            return forced
        return arm_with_largest_own_bound(view, state.counts, state.sums, state.levels)


@compiled_helper
def _take_in_observations(policy: GLRKLUCB, view: View, state: GLRKLUCB.State) -> None:
    counts = state.counts
    sums = state.sums
    restart = -1
    level = 0.0
    for arm in view.allowed_arms:
        count = view.counts[arm]
        total = view.counts[arm] * view.means[arm]
        count_before = counts[arm]
        counts[arm] = count - state.old_counts[arm]
        sums[arm] = total - state.old_sums[arm]
        is_due = counts[arm] // _STRIDE > count_before // _STRIDE
        if is_due and _has_changed(policy, view, state, arm):
            state.restart[arm] = view.slot - 1
            state.old_counts[arm] = count
            state.old_sums[arm] = total
            counts[arm] = sums[arm] = state.n_splits[arm] = 0
        if state.restart[arm] != restart:  # most arms share theirs, and so their level
            restart = state.restart[arm]
            level = math.log(view.slot - restart)
            level += 3 * math.log(max(1.0, level))
        state.levels[arm] = level


@compiled_helper
def _forced_arm(policy: GLRKLUCB, view: View, state: GLRKLUCB.State) -> int:
    state.n_decisions += 1
    scale = view.n_arms * policy.expected_changes
    forced_share = _EXPLORATION * math.sqrt(scale * math.log(1 + view.horizon) / view.horizon)
    turn, place = divmod(state.n_decisions, max(1, int(view.n_arms / forced_share)))
    arm = place - 1
    if not (0 <= arm < view.n_arms and view.local[arm]):
        return NO_ARM
    n_holders = max(1, view.n_agents * len(view.local_arms) // view.n_arms)
    if policy.shares_exploration and (turn - view.index) % n_holders != 0:
        return NO_ARM
    return arm


@compiled_helper
def _has_changed(policy: GLRKLUCB, view: View, state: GLRKLUCB.State, arm: int) -> bool:
    """Try each of an arm's splits, and keep the present one for later."""
    count = float(state.counts[arm])
    total = state.sums[arm]
    splits = state.splits[arm]
    n_splits = state.n_splits[arm]
    delta = 1 / math.sqrt(view.n_arms * policy.expected_changes * view.horizon)
    mean = _mean(view, total, count)
    threshold = math.log(3 * count**1.5 / delta)
    # KL(p, q) is at most (p − q)² over this, which spares nearly all the logarithms.
    spread = 2 * view.reward_scale**2 if view.is_gaussian else mean * (1 - mean)
    for split in range(n_splits):
        first = splits[split, 0]
        first_total = splits[split, 1]
        second = count - first
        if (first_total - first * mean) ** 2 * count > threshold * spread * first * second:
            evidence = first * divergence(view, _mean(view, first_total, first), mean)
            evidence += second * divergence(view, _mean(view, total - first_total, second), mean)
            if evidence >= threshold:
                return True
    if n_splits == _MOST_SPLITS:
        n_splits = _thin_out(splits)
    splits[n_splits, 0] = count
    splits[n_splits, 1] = total
    state.n_splits[arm] = n_splits + 1
    return False


@compiled_helper
def _mean(view: View, total: float, count: float) -> float:
    """Noise can push an average out of [0, 1], where the Bernoulli divergence ends."""
    return total / count if view.is_gaussian else min(max(total / count, 1e-9), 1 - 1e-9)


@compiled_helper
def _thin_out(splits: Any) -> int:
    n_kept = 0
    for split in range(len(splits)):
        if split % 2 == 0 or 2 * split >= len(splits):
            splits[n_kept, 0], splits[n_kept, 1] = splits[split, 0], splits[split, 1]
            n_kept += 1
    return n_kept
