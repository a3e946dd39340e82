from fccma2b_env.policy import View, compiled_policy, largest_posterior_draw


@compiled_policy
class Thompson:
    """Thompson sampling on the shared statistics.

    Draw from each arm's posterior Beta(1 + n·m, 1 + n − n·m), and pull the arm, local or not,
    with the largest draw. A reward between 0 and 1 counts as that part of a success. Gaussian
    rewards get a normal posterior, from a normal prior with the mean and variance of Beta(1, 1).

    Source: Thompson, "On the Likelihood that One Unknown Probability Exceeds Another in View of the
    Evidence of Two Samples", Biometrika 1933, https://doi.org/10.1093/biomet/25.3-4.285
    """

    def choose(self, view: View) -> int:
        arm, _ = largest_posterior_draw(view, view.allowed_arms)
        return arm
