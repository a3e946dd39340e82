from baselines.messaging._on_demand import OnDemand, answer, buffer_last_pull, next_radius
from fccma2b_env.policy import Message, View, arm_with_largest_upper_bound, compiled_policy


@compiled_policy
class UCBODC(OnDemand):
    """UCB with on-demand communication, for agents of any speeds.

    Pull the arm with the largest upper bound, and exchange observations as `OnDemand` says.

    Source: Chen et al., "On-Demand Communication for Asynchronous Multi-Agent Bandits",
    AISTATS 2023, algorithms 2 and 4, https://proceedings.mlr.press/v206/chen23c.html
    """

    _dialect = "ucb-odc"

    def choose(self, view: View, state: OnDemand.State) -> int:
        return arm_with_largest_upper_bound(view, next_radius(self, view, state))

    def after_pull(self, view: View, state: OnDemand.State) -> None:
        for peer in range(view.n_agents):
            buffer_last_pull(self, view, state, peer)

    def on_message(self, message: Message, view: View, state: OnDemand.State) -> None:
        answer(self, view, state, message.sender)
