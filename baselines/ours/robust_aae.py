import math

import numpy as np

from baselines._bounds import ConfidenceParameters
from fccma2b_env.policy import (
    NO_ARM,
    PerArm,
    RuleState,
    View,
    best_arm,
    compiled_policy,
    confidence_radius,
)


@compiled_policy
class RobustAAE(ConfidenceParameters):
    """AAE-LCB with bounds that are trimmed across senders, so that a few liars cannot move them.

    Each sender's observations of an arm give their own bounds m ± c. An arm's lower bound is the
    largest of the senders' once the `liars` largest are dropped, and its upper bound the smallest
    once the `liars` smallest are dropped. What is left is no tighter than some honest sender's.
    Pull the local candidate that this agent has observed least, or else the arm with the largest
    lower bound.

    It assumes that at most `liars` agents lie, that none can pose as another, and that each arm
    is local to more than `liars` honest agents whose messages arrive. Honest observations are not
    pooled, so without liars it learns more slowly than AAE-LCB. The rule is ours, with no proof.
    """

    liars: int = 2

    by_sender = True

    class State(RuleState):
        """Work space for one decision."""

        lower_bounds: PerArm[float]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.liars < 0:
            raise ValueError(f"liars must be at least 0; got {self.liars}.")

    def choose(self, view: View, state: State) -> int:
        radius = confidence_radius(view, self.alpha, self.delta)
        lower = state.lower_bounds
        counts = view.sender_counts
        means = view.sender_means
        trimmed = min(self.liars, view.n_agents - 1)
        largest = np.empty(trimmed + 1)
        lower[:] = -math.inf
        for arm in view.allowed_arms:
            largest[:] = -math.inf
            for sender in range(view.n_agents):
                if counts[sender, arm] > 0:
                    bound = means[sender, arm] - radius / math.sqrt(counts[sender, arm])
                    for rank in range(trimmed + 1):
                        largest[rank], bound = max(largest[rank], bound), min(largest[rank], bound)
            lower[arm] = largest[trimmed]

        bar = lower.max()
        for arm in view.local_arms:
            n_against = 0
            for sender in range(view.n_agents):
                if counts[sender, arm] > 0:
                    n_against += means[sender, arm] + radius / math.sqrt(counts[sender, arm]) < bar
            view.scores[arm] = -counts[view.index, arm] if n_against <= trimmed else -math.inf
        arm = best_arm(view, view.local_arms, view.scores)
        if arm == NO_ARM or view.scores[arm] == -math.inf:
            arm = best_arm(view, view.allowed_arms, lower)
        return arm
