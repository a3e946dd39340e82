import math

from baselines._bounds import ConfidenceParameters
from fccma2b_env import Problem
from fccma2b_env.payoffs import Matching
from fccma2b_env.policy import (
    Assumption,
    View,
    best_arm,
    compiled_policy,
    confidence_radius,
    random_uniform,
    unmet_assumption,
)


@compiled_policy
class CAUCB(ConfidenceParameters):
    """Conflict-avoiding UCB: apply only where the last slot's winner would not have beaten you.

    With the chance λ, apply to the same arm again; that breaks cycles. Otherwise apply to the
    *plausible* arm with the largest m + c. An arm is plausible if, in the last slot, it accepted
    nobody whom it likes better than this agent. It sends nothing.

    We checked it against the code of Kong, Yin and Li (IJCAI 2022), and did not have the paper.
    The default α is *inferred*. That code has unit Gaussian rewards and c = 2·sqrt(ln t / n), which
    is α = 2 here. Ties break at random, and the first slot repeats nothing (ours).

    Source: Liu, Ruan, Mania and Jordan, "Bandit Learning in Decentralized Matching Markets", JMLR
    2021, https://arxiv.org/abs/2012.07348

    Attributes:
        repeat: λ.
    """

    repeat: float = 0.1

    sharing = "none"
    _model = "Matching markets"

    def __post_init__(self) -> None:
        ConfidenceParameters.__post_init__(self)
        if not 0 <= self.repeat < 1:
            raise ValueError(f"repeat must be at least 0 and below 1; got {self.repeat}.")

    def unsuited(self, problem: Problem) -> str | None:
        if not (isinstance(problem.payoff, Matching) and problem.payoff.is_public):
            return "It needs the payoff matching, with is_public=True."
        needs = Assumption.ALL_ARMS_LOCAL | Assumption.EVERY_SLOT | Assumption.PROMPT_FEEDBACK
        return unmet_assumption(problem, needs)

    def choose(self, view: View) -> int:
        if random_uniform(view) < self.repeat and view.last_arm >= 0:
            return view.last_arm
        radius = confidence_radius(view, self.alpha, self.delta)
        for arm in range(view.n_arms):
            bound = math.inf
            if view.counts[arm] > 0:
                bound = view.means[arm] + radius * view.inverse_roots[arm]
            view.scores[arm] = bound if view.features[arm, 0] > 0 else -math.inf
        return best_arm(view, view.all_arms, view.scores)
