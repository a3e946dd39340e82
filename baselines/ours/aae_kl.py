import math

from baselines._bounds import ConfidenceParameters
from fccma2b_env.policy import (
    NO_ARM,
    View,
    arm_with_largest_kl_bound,
    best_arm,
    compiled_policy,
    confidence_level,
    divergence_bound,
    divergences,
)


@compiled_policy
class AAEKL(ConfidenceParameters):
    """AAE-LCB with KL bounds: an arm's interval holds each q with n·KL(m, q) ≤ α·ln(1/δ_t).

    Pull the least-observed local arm whose upper bound reaches the largest lower bound. If there
    is none, pull the arm with the largest lower bound. At equal α these intervals lie inside the
    paper's. The default level is KL-UCB's, ln t.

    Source: the rule of `AAELCB`, with the bounds of
    Garivier and Cappé, "The KL-UCB Algorithm for Bounded Stochastic Bandits and Beyond",
    COLT 2011, https://arxiv.org/abs/1102.2490
    """

    alpha: float = 1.0

    def choose(self, view: View) -> int:
        counts = view.counts
        means = view.means
        scores = view.scores
        level = self.alpha * confidence_level(view, self.delta)
        safest = arm_with_largest_kl_bound(view, level, upper=False)
        bar = divergence_bound(view, means[safest], counts[safest], level, upper=False)
        evidence = divergences(view, bar)
        for arm in range(view.n_arms):
            is_candidate = (means[arm] >= bar) | (evidence[arm] <= level)
            scores[arm] = -counts[arm] if is_candidate else -math.inf
        arm = best_arm(view, view.local_arms, scores)
        return safest if arm == NO_ARM or scores[arm] == -math.inf else arm
