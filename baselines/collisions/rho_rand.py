from baselines.collisions._collisions import IndexOrder, sort_arms
from fccma2b_env.policy import View, compiled_policy, random_below


@compiled_policy
class RhoRand(IndexOrder):
    """ρ-Rand: hold a rank from 1 to M, and pull the arm whose index has that rank.

    Draw the rank uniformly at first, and again after each collision. It sends nothing. Its source
    has every agent decide in every slot, but the rule needs no such thing.

    Source: Anandkumar, Michael, Tang and Swami, "Distributed Algorithms for Learning and Cognitive
    Medium Access with Logarithmic Regret", IEEE JSAC 2011, https://arxiv.org/abs/1006.1673, as
    given in chapter 5 of Besson's thesis (2019).
    """

    class State(IndexOrder.State):
        """The rank counts from 0."""

        rank: int

    def choose(self, view: View, state: State) -> int:
        if view.last_arm < 0 or view.last_signal > 0:
            state.rank = random_below(view, view.n_agents)
        sort_arms(view, state, self.kl)
        return state.order[state.rank]
