import math

from fccma2b_env.policy import View, best_arm, compiled_policy, divergences, log_count

_LOG_LONG = math.log(3000)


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

    memory_rows = 2

    def __post_init__(self) -> None:
        if not self.exploration > 0:
            raise ValueError(f"exploration must be above 0; got {self.exploration}.")

    def choose(self, view: View) -> int:
        counts, means, outlook = view.counts, view.means, view.scores

        # A reward's variance is m(1 − m), a coin's, less the average of r(1 − r).
        saved, coin_variance = view.memory[0], view.memory[1]
        if view.last_observed:
            saved[0] += view.last_reward * (1 - view.last_reward)
            coin_variance[0] += means[view.last_arm] * (1 - means[view.last_arm])
        dispersion = max(0.02, 1 - saved[0] / (coin_variance[0] + 0.25))
        made_up = dispersion
        if view.is_gaussian:  # the divergence has their variance already
            dispersion, made_up = 1.0, 4 * view.reward_scale**2

        for arm in range(view.n_arms):
            outlook[arm] = (counts[arm] * means[arm] + made_up / 2) / (counts[arm] + made_up)
        leader = best_arm(view, view.allowed_arms, outlook)
        top = outlook[leader]

        left = (view.horizon - view.slot + 1) * view.n_agents / view.n_arms
        log_budget = math.log(min(left, counts[leader] + 10))
        long_run = max(0.0, 1 - self.exploration) * max(0.0, log_budget - _LOG_LONG)
        evidence, n_open = divergences(view, top), 0
        for arm in view.local_arms:
            against = evidence[arm] / dispersion if means[arm] < top else 0.0
            needed = self.exploration * (log_budget - log_count(view, arm)) + long_run
            if arm != leader and against < needed:
                n_open += 1
            else:
                outlook[arm] = -math.inf
        return best_arm(view, view.local_arms, outlook) if n_open else leader
