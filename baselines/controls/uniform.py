from fccma2b_env.policy import View, compiled_policy, random_below


@compiled_policy
class Random:
    """The floor: pull any allowed arm with equal probability, and learn nothing."""

    def choose(self, view: View) -> int:
        return view.allowed_arms[random_below(view, len(view.allowed_arms))]
