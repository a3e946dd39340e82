from fccma2b_env.policy import View, best_arm, compiled_policy, divergences, log_count


@compiled_policy
class IMED:
    """Indexed minimum empirical divergence, on the shared statistics.

    Pull the arm, local or not, with the smallest n·KL(m, m*) + ln n, where m* is the largest mean.

    Source: Honda and Takemura, JMLR 2015, with the Bernoulli divergence.
    """

    def choose(self, view: View) -> int:
        evidence = divergences(view, view.means.max())
        for arm in range(view.n_arms):
            view.scores[arm] = -(evidence[arm] + log_count(view, arm))
        return best_arm(view, view.all_arms, view.scores)
