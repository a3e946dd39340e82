from baselines.linear._linear import LinearBound, add_observation, factorise, most_hopeful_arm
from fccma2b_env.policy import View, compiled_policy


@compiled_policy
class LinUCB(LinearBound):
    """LinUCB, which learns alone from the arms' feature vectors.

    With V = I + Σ x·xᵀ and b = Σ r·x over its own pulls, pull the vector x with the largest
    xᵀV⁻¹b + β·sqrt(xᵀV⁻¹x). It sends nothing.

    Source: Abbasi-Yadkori, Pál and Szepesvári, "Improved Algorithms for Linear Stochastic Bandits",
    NeurIPS 2011, with a fixed β as in He et al., NeurIPS 2022, https://arxiv.org/abs/2207.03106
    """

    sharing = "own"  # for `after_pull`, which still sees the vectors of its pull

    def choose(self, view: View, state: LinearBound.State) -> int:
        return most_hopeful_arm(view, state, self.beta)

    def after_pull(self, view: View, state: LinearBound.State) -> None:
        if view.last_observed:
            add_observation(state.table, view.features[view.last_arm], view.last_reward)
            factorise(state.table, state.root)
