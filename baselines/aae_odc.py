import math

from baselines._on_demand import N_PEER_ROWS, OnDemand, answer, buffer_last_pull, radius
from fccma2b_env.policy import (
    SHARED,
    Message,
    View,
    best_arm,
    compiled_helper,
    compiled_policy,
    send,
)

_DECISIONS, _N_DROPPED, _IS_DROPPED = range(3)  # rows of the memory
_PEER_DROPPED, _PEER_IS_DONE = N_PEER_ROWS, N_PEER_ROWS + 1


@compiled_policy
class AAEODC(OnDemand):
    """Arm elimination with on-demand communication, for agents of any speeds.

    Drop an arm for good once its upper bound is below another's lower bound, and announce that.
    Pull the least-observed survivor, and exchange observations as `OnDemand` says. With one
    survivor, stop sending after pulls.

    Where local sets differ, an announcement drops the arm only for agents with the same set, and a
    peer with another set is sent to until it has announced all but one of its arms.

    Source: Chen, Yang, Wang, Liu, Hajiesmaili, Lui and Towsley, AISTATS 2023, algorithms 3 and 5.
    """

    memory_rows = 3
    peer_memory_rows = N_PEER_ROWS + 2

    def choose(self, view: View) -> int:
        memory, bar = view.memory, -math.inf
        width = radius(self, view, memory[_DECISIONS, 0])
        memory[_DECISIONS, 0] += 1
        if width > 0:  # after one decision, ln 1 would make every mean certain
            for arm in view.allowed_arms:
                bar = max(bar, view.means[arm] - width * view.inverse_roots[arm])
        for arm in view.allowed_arms:
            if view.means[arm] + width * view.inverse_roots[arm] < bar and _drop(view, arm):
                send(view, 0, arm)
            view.scores[arm] = -math.inf if memory[_IS_DROPPED, arm] else -view.counts[arm]
        return best_arm(view, view.allowed_arms, view.scores)

    def after_pull(self, view: View) -> None:
        for peer in range(view.n_agents):
            if _n_survivors(view) > 1 or not _is_done(view, peer):
                buffer_last_pull(self, view, peer)

    def on_message(self, message: Message, view: View) -> None:
        if message.kind == SHARED:
            answer(self, view, message.sender)
        else:
            view.peer_memory[_PEER_DROPPED, message.sender] += 1
            if _holds_the_same(view, message.sender):
                _drop(view, message.arm)


@compiled_helper
def _n_survivors(view: View) -> float:
    return len(view.allowed_arms) - view.memory[_N_DROPPED, 0]


@compiled_helper
def _drop(view: View, arm: int) -> bool:
    """Whether the arm was a survivor, and not the last."""
    is_dropped = not view.memory[_IS_DROPPED, arm] and _n_survivors(view) > 1
    view.memory[_IS_DROPPED, arm] += is_dropped
    view.memory[_N_DROPPED, 0] += is_dropped
    return is_dropped


@compiled_helper
def _holds_the_same(view: View, peer: int) -> bool:
    return bool((view.local_sets[peer] == view.local).all())


@compiled_helper
def _is_done(view: View, peer: int) -> bool:
    memory = view.peer_memory
    if not memory[_PEER_IS_DONE, peer]:
        n_left = view.local_sets[peer].sum() - memory[_PEER_DROPPED, peer]
        memory[_PEER_IS_DONE, peer] = n_left <= 1 or _holds_the_same(view, peer)
    return memory[_PEER_IS_DONE, peer] > 0
