from baselines._bounds import ConfidenceParameters
from fccma2b_env.policy import (
    View,
    arm_with_largest_upper_bound,
    compiled_policy,
    confidence_radius,
)


@compiled_policy
class COUCB(ConfidenceParameters):
    """The paper's second baseline: UCB on the shared statistics.

    Pull the arm with the largest m + c of all arms, local or not (inferred from the name and
    the authors' follow-up work).

    Source: Yang et al., "Cooperative Stochastic Bandits with Asynchronous Agents and Constrained
    Feedback", NeurIPS 2021,
    https://papers.neurips.cc/paper/2021/hash/4a5876b450b45371f6cfe5047ac8cd45-Abstract.html
    """

    def choose(self, view: View) -> int:
        return arm_with_largest_upper_bound(view, confidence_radius(view, self.alpha, self.delta))
