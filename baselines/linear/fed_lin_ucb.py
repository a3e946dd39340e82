import math

import numpy as np

from baselines._models import NO_DISTORTION
from baselines._teams import WholeTeam
from baselines.linear._linear import LinearBound, add_observation, factorise, most_hopeful_arm
from fccma2b_env import Problem
from fccma2b_env.policy import (
    Array2D,
    Assumption,
    Context,
    Message,
    View,
    compiled_helper,
    compiled_policy,
    send,
    unmet_assumption,
)


@compiled_policy
class FedLinUCB(LinearBound, WholeTeam):
    """LinUCB on a server's table, which a client exchanges only when it has learnt enough.

    A client acts on its last download V and b alone. With ΔV what it has not yet uploaded, it
    uploads once det(V + ΔV) > (1 + α)·det V. The server adds that to its table, and replies with
    the whole. Under delay, the client acts on its old download until the reply lands (ours).

    A client starts with V = I, as the server does (ours). In the authors' code it starts with
    V = 0, and so uploads at its first pull.

    Source: He, Wang, Min and Gu, "A Simple and Provably Efficient Algorithm for Asynchronous
    Federated Contextual Linear Bandits", NeurIPS 2022, https://arxiv.org/abs/2207.03106

    Attributes:
        alpha: α. More sends fewer messages.
    """

    alpha: float = 1.0

    sharing = "own"

    class State(LinearBound.State):
        """A client's table is its last download."""

        server: int
        log_determinant: float
        unsent: Array2D[float]
        joined: Array2D[float]  # work space

    def __post_init__(self) -> None:
        LinearBound.__post_init__(self)
        if not self.alpha > 0:
            raise ValueError(f"alpha must be above 0; got {self.alpha}.")

    def unsuited(self, problem: Problem) -> str | None:
        if len(problem.servers) != 1:
            return "It needs one server."
        if np.ndim(getattr(problem.payoff, "theta", 0)) == 2:
            return "It assumes one θ for all agents."
        needs = Assumption.ANY_MESSAGES | Assumption.RELIABLE_LINKS | NO_DISTORTION
        return LinearBound.unsuited(self, problem) or unmet_assumption(problem, needs)

    def start(self, context: Context, state: State) -> None:  # type: ignore[override]
        LinearBound.start(self, context, state)
        state.server = context.servers[0]
        state.unsent = state.joined = np.zeros(state.table.shape)

    def choose(self, view: View, state: State) -> int:
        return most_hopeful_arm(view, state, self.beta)

    def after_pull(self, view: View, state: State) -> None:
        if not view.last_observed:
            return
        add_observation(state.unsent, view.features[view.last_arm], view.last_reward)
        if _log_growth(state) > math.log(1 + self.alpha):
            send(view, values=state.unsent.ravel(), to=state.server)
            state.unsent[:] = 0

    def on_message(self, message: Message, view: View, state: State) -> None:
        table = state.table.ravel()
        is_server = view.index == state.server
        for item in range(len(table)):
            table[item] = message.values[item] + (table[item] if is_server else 0)
        if is_server:
            send(view, values=table, to=message.sender)
        else:
            state.log_determinant = factorise(state.table, state.root)


@compiled_helper
def _log_growth(state: FedLinUCB.State) -> float:
    """ln det(V + ΔV) − ln det V."""
    joined = state.joined.ravel()
    table = state.table.ravel()
    unsent = state.unsent.ravel()
    for item in range(len(joined)):
        joined[item] = table[item] + unsent[item]
    return factorise(state.joined, state.joined) - state.log_determinant
