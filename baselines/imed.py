from fccma2b_env.policy import View, best_arm, compiled_policy, divergences, log_counts


@compiled_policy
class IMED:
    """Indexed minimum empirical divergence, on the shared statistics.

    Pull the arm, local or not, with the smallest n·KL(m, m*) + ln n, where m* is the largest mean.

    Source: Honda and Takemura, JMLR 2015, with the Bernoulli divergence.
    """

    def choose(self, view: View) -> int:
        evidence, log_n = divergences(view, view.means.max()), log_counts(view)
        for arm in range(view.n_arms):
            view.scores[arm] = -(evidence[arm] + log_n[arm])
        return best_arm(view, view.all_arms, view.scores)
