from baselines.collisions._collisions import IndexOrder, sort_arms
from fccma2b_env.policy import PerArm, View, compiled_helper, compiled_policy, random_below


@compiled_policy
class MCTopM(IndexOrder):
    """Musical chairs among the M arms with the largest index, which are called Top.

    Pull each arm once. Then, in this order:

    1. After a collision while not seated, draw an arm from Top.
    2. If the last arm has left Top, stand up, and draw among the arms of Top whose last index was
       at most that arm's.
    3. Otherwise stay, and be seated.

    That is the order of the authors' code. It sends nothing. Its source has every agent decide in
    every slot, but the rule needs no such thing.

    Source: Besson and Kaufmann, "Multi-Player Bandits Revisited", ALT 2018,
    https://arxiv.org/abs/1711.02317, and chapter 5 of Besson's thesis (2019).

    Attributes:
        paper_order: Take step 2 before step 1, as the paper's text does.
    """

    paper_order: bool = False

    class State(IndexOrder.State):
        """The seat, and the indices of the last decision."""

        is_seated: bool
        last_indices: PerArm[float]

    def choose(self, view: View, state: State) -> int:
        for arm in range(view.n_arms):
            state.last_indices[arm] = state.indices[arm]
        sort_arms(view, state, self.kl)
        top = state.order[: view.n_agents]
        if view.counts[top[0]] == 0:
            return top[0]
        is_in_top = False
        for arm in top:
            is_in_top |= arm == view.last_arm
        must_yield = view.last_signal > 0 and not state.is_seated
        if must_yield and (is_in_top or not self.paper_order):
            return top[random_below(view, len(top))]
        state.is_seated = is_in_top
        return view.last_arm if is_in_top else _draw_a_newcomer(view, state)


@compiled_helper
def _draw_a_newcomer(view: View, state: MCTopM.State) -> int:
    top = state.order[: view.n_agents]
    bar = state.last_indices[view.last_arm]
    # The last arm was in the last Top, so there is at least the one that has replaced it.
    newcomers = [arm for arm in top if state.last_indices[arm] <= bar]
    return newcomers[random_below(view, len(newcomers))]
