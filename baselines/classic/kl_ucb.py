from baselines._bounds import ConfidenceParameters
from fccma2b_env.policy import View, arm_with_largest_kl_bound, compiled_policy, confidence_level


@compiled_policy
class KLUCB(ConfidenceParameters):
    """KL-UCB on the shared statistics.

    Pull the arm, local or not, with the largest q such that n·KL(m, q) ≤ α·ln(1/δ_t). The
    default level is ln t.

    Source: Garivier and Cappé, "The KL-UCB Algorithm for Bounded Stochastic Bandits and Beyond",
    COLT 2011, https://arxiv.org/abs/1102.2490
    """

    alpha: float = 1.0

    def choose(self, view: View) -> int:
        level = self.alpha * confidence_level(view, self.delta)
        return arm_with_largest_kl_bound(view, level, upper=True)
