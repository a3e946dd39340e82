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

    Source: the rule of Yang et al., NeurIPS 2021, with the bounds of Garivier and Cappé, COLT 2011.
    """

    alpha: float = 1.0

    def choose(self, view: View) -> int:
        level = self.alpha * confidence_level(view, self.delta)
        safest = arm_with_largest_kl_bound(view, level, upper=False)
        bar = divergence_bound(view, view.means[safest], view.counts[safest], level, upper=False)
        evidence = divergences(view, bar)
        for arm in view.local_arms:
            is_candidate = view.means[arm] >= bar or evidence[arm] <= level
            view.scores[arm] = -view.counts[arm] if is_candidate else -math.inf
        arm = best_arm(view, view.local_arms, view.scores)
        return safest if arm == NO_ARM or view.scores[arm] == -math.inf else arm
