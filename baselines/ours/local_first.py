import math

from fccma2b_env.policy import RuleState, View, best_arm, compiled_policy, divergences, log_count

_LEADERS_EXTRA = 10  # added to the leader's count in N, so that others get their first looks
_LOG_LONG = math.log(3000)  # the N past which a run counts as long
_LEAST_DISPERSION = 0.02  # however steady the rewards, one counts as 50 coin flips at most


@compiled_policy
class LocalFirst:
    """Our heuristic: explore among local arms only, and otherwise follow the arm that looks best.

    An external pull teaches nothing, so optimism about an external arm is wasted.

    1. The leader is the arm with the largest mean m*, after adding one made-up reward of 1/2.
    2. A local arm is still worth a look while n·KL(m, m*) < exploration·ln(N/n). N is the
       leader's count plus 10, or the team's decisions left for each arm if that is fewer. Past
       N = 3,000 the right side grows with the whole of ln N, so that the chance of giving up on
       the best arm falls as fast as its price rises.
    3. Pull the best-looking such arm, or else the leader.

    Rewards between 0 and 1 vary less than coin flips do. The agent measures by how much on its
    own rewards, and counts each observation that much more.

    Step 2 is IMED's test (Honda and Takemura, JMLR 2015), made bolder and aware of the horizon.
    There is no proof, and a rare run stays on a wrong arm.
    """

    exploration: float = 0.6

    class State(RuleState):
        """A reward's variance is m(1 − m), a coin's, less the average of r(1 − r)."""

        spared_variance: float  # the sum of r(1 − r) over the agent's own rewards
        coin_variance: float  # and that of m(1 − m)

    def __post_init__(self) -> None:
        if not self.exploration > 0:
            raise ValueError(f"exploration must be above 0; got {self.exploration}.")

    def choose(self, view: View, state: State) -> int:
        counts = view.counts
        means = view.means
        estimates = view.scores

        if view.last_observed:
            state.spared_variance += view.last_reward * (1 - view.last_reward)
            state.coin_variance += means[view.last_arm] * (1 - means[view.last_arm])
        spared = state.spared_variance / (state.coin_variance + 0.25)  # with one fair coin flip
        dispersion = max(_LEAST_DISPERSION, 1 - spared)
        made_up = dispersion
        if view.is_gaussian:  # the divergence has their variance already
            dispersion = 1.0
            made_up = 4 * view.reward_scale**2

        for arm in range(view.n_arms):
            estimates[arm] = (counts[arm] * means[arm] + made_up / 2) / (counts[arm] + made_up)
        leader = best_arm(view, view.allowed_arms, estimates)
        top = estimates[leader]

        left = (view.horizon - view.slot + 1) * view.n_agents / view.n_arms
        log_budget = math.log(min(left, counts[leader] + _LEADERS_EXTRA))
        long_run = max(0.0, 1 - self.exploration) * max(0.0, log_budget - _LOG_LONG)
        evidence = divergences(view, top)
        n_open = 0
        for arm in view.local_arms:
            against = evidence[arm] / dispersion if means[arm] < top else 0.0
            needed = self.exploration * (log_budget - log_count(view, arm)) + long_run
            if arm != leader and against < needed:
                n_open += 1
            else:
                estimates[arm] = -math.inf
        return best_arm(view, view.local_arms, estimates) if n_open else leader
