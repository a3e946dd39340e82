from baselines._bounds import ConfidenceParameters
from fccma2b_env.policy import (
    NO_ARM,
    View,
    arm_with_largest_lower_bound,
    compiled_policy,
    confidence_radius,
    least_observed_candidate,
)


@compiled_policy
class AAELCB(ConfidenceParameters):
    """The paper's algorithm: eliminate among local arms, else follow the best lower bound.

    The candidates are the arms whose m + c reaches the largest m − c of all arms. Pull the
    least-observed local candidate (inferred from eq. 20). If there is none, pull the arm with
    the largest m − c (appendix E.1, case II).

    Source: Yang et al., "Cooperative Stochastic Bandits with Asynchronous Agents and Constrained
    Feedback", NeurIPS 2021,
    https://papers.neurips.cc/paper/2021/hash/4a5876b450b45371f6cfe5047ac8cd45-Abstract.html
    """

    def choose(self, view: View) -> int:
        radius = confidence_radius(view, self.alpha, self.delta)
        arm = least_observed_candidate(view, radius, local_only=True)
        if arm == NO_ARM:
            arm = arm_with_largest_lower_bound(view, radius)
        return arm
