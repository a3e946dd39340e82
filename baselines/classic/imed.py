from fccma2b_env.policy import View, best_arm, compiled_policy, divergences, largest_mean, log_count


@compiled_policy
class IMED:
    """Indexed minimum empirical divergence, on the shared statistics.

    Pull the arm, local or not, with the smallest n·KL(m, m*) + ln n, where m* is the largest mean.

    Source: Honda and Takemura, "Non-Asymptotic Analysis of a New Bandit Algorithm for Semi-Bounded
    Rewards", JMLR 2015, https://jmlr.org/papers/v16/honda15a.html
    """

    def choose(self, view: View) -> int:
        evidence = divergences(view, largest_mean(view))
        scores = view.scores
        for arm in range(view.n_arms):
            scores[arm] = -(evidence[arm] + log_count(view, arm))
        return best_arm(view, view.allowed_arms, scores)
