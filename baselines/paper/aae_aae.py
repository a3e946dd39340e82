from baselines._bounds import ConfidenceParameters
from fccma2b_env.policy import (
    NO_ARM,
    View,
    compiled_policy,
    confidence_radius,
    least_observed_candidate,
)


@compiled_policy
class AAEAAE(ConfidenceParameters):
    """The paper's first baseline: eliminate among local arms, else among all arms.

    Pull the least-observed local candidate, as AAE-LCB does. If there is none, pull the
    least-observed candidate of all (inferred from appendix D.4).

    Source: Yang et al., "Cooperative Stochastic Bandits with Asynchronous Agents and Constrained
    Feedback", NeurIPS 2021,
    https://papers.neurips.cc/paper/2021/hash/4a5876b450b45371f6cfe5047ac8cd45-Abstract.html
    """

    def choose(self, view: View) -> int:
        radius = confidence_radius(view, self.alpha, self.delta)
        arm = least_observed_candidate(view, radius, local_only=True)
        if arm == NO_ARM:
            arm = least_observed_candidate(view, radius, local_only=False)
        return arm
