from fccma2b_env.policy import View, compiled_policy, random_below


@compiled_policy
class Random:
    """The floor: pull any arm with equal probability, and learn nothing."""

    def choose(self, view: View) -> int:
        return random_below(view, view.n_arms)
