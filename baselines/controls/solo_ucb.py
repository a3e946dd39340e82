import math

from baselines._bounds import ConfidenceParameters
from fccma2b_env import Problem
from fccma2b_env.policy import (
    NO_ARM,
    Assumption,
    PerArm,
    RuleState,
    View,
    best_arm,
    compiled_policy,
    confidence_radius,
    random_below,
    unmet_assumption,
)


@compiled_policy
class SoloUCB(ConfidenceParameters):
    """A control that does not cooperate: UCB on the agent's own observations and local arms.

    Its regret is linear for every agent that lacks the best arm. Without local arms it guesses.

    Source: Auer, Cesa-Bianchi and Fischer, "Finite-time Analysis of the Multiarmed Bandit Problem",
    Machine Learning 2002, whose UCB1 has α = 4, https://doi.org/10.1023/A:1013689704352
    """

    class State(RuleState):
        """The agent's own observations."""

        counts: PerArm[int]
        sums: PerArm[float]

    def unsuited(self, problem: Problem) -> str | None:
        """It takes in one observation at each decision, and at uneven gaps two may be due."""
        has_even_gaps = problem.periods is not None and problem.activation == "periodic"
        return None if has_even_gaps else unmet_assumption(problem, Assumption.PROMPT_FEEDBACK)

    def choose(self, view: View, state: State) -> int:
        counts = state.counts
        sums = state.sums
        if view.last_observed:
            counts[view.last_arm] += 1
            sums[view.last_arm] += view.last_reward
        radius = confidence_radius(view, self.alpha, self.delta)
        for arm in view.local_arms:
            count = counts[arm]
            view.scores[arm] = sums[arm] / count + radius / math.sqrt(count) if count else math.inf
        arm = best_arm(view, view.local_arms, view.scores)
        return random_below(view, view.n_arms) if arm == NO_ARM else arm
