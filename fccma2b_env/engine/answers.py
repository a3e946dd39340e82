"""Each agent's final answer: the arm that it names as the best, once."""

import numpy as np

from fccma2b_env.engine.model.arms import Arms, gap_of
from fccma2b_env.engine.model.knowledge import Knowledge, row_of
from fccma2b_env.engine.spec import who_and_when
from fccma2b_env.engine.streams import below, in_slot
from fccma2b_env.jit.calls import call_method
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Ints, as_index
from fccma2b_env.jit.structs import Struct

NO_ANSWER = -1
NO_BEST_ARM = "Under this payoff no one arm is the best, so answers have no meaning."
_ROUNDING = 1e-12  # averages that are equal may differ by this


class Answers(Struct):
    """By agent: the arm, and the slot in which it was named."""

    arms: Ints
    slots: Ints
    n_arms: int
    have_meaning: bool

    def refuse(self, agent: int, arm: int, slot: int) -> None:
        cause = f"Arms are 0 to {self.n_arms - 1}."
        if not self.have_meaning:
            cause = NO_BEST_ARM
        elif 0 <= arm < self.n_arms:
            cause = f"Its answer has been arm {self.arms[agent]} since slot {self.slots[agent]}."
        raise ValueError(f"{who_and_when('', agent, slot)} recommended arm {arm}. {cause}")


def new_answers(n_agents: int, n_arms: int, have_meaning: bool = True) -> Answers:
    arms = np.full(n_agents, NO_ANSWER, dtype=np.int64)
    return Answers(arms=arms, slots=arms.copy(), n_arms=n_arms, have_meaning=have_meaning)


@inlined
def give_answer(answers: Answers, agent: int, arm: int, slot: int) -> None:
    """Naming the same arm again changes nothing."""
    is_arm = 0 <= arm < answers.n_arms
    if not (answers.have_meaning and is_arm) or answers.arms[agent] not in (NO_ANSWER, arm):
        call_method(answers, "refuse", (agent, arm, slot))
    if answers.arms[agent] == NO_ANSWER:
        answers.arms[agent] = arm
        answers.slots[agent] = slot


@kernel
def score_answers(
    answers: Answers, arms: Arms, knowledge: Knowledge, horizon: int
) -> tuple[float, float, int]:
    """The mean gap, the share that is wrong, and the slot by which all have answered."""
    total_gap = 0.0
    n_wrong = 0
    last_slot = 0
    for client in arms.clients:
        agent = as_index(client)
        arm = answers.arms[agent]
        slot = answers.slots[agent]
        if arm == NO_ANSWER:
            arm = _best_looking(arms, knowledge, agent, horizon)
            slot = horizon
        gap = gap_of(arms, agent, as_index(arm), arms.local[agent, arm])
        total_gap = total_gap + gap
        last_slot = max(last_slot, slot)
        n_wrong += abs(gap) > _ROUNDING
    return total_gap / len(arms.clients), n_wrong / len(arms.clients), last_slot


@inlined
def _best_looking(arms: Arms, knowledge: Knowledge, agent: int, horizon: int) -> int:
    """Of the arms that pay the agent. A tie is drawn, or the order of the arms would matter."""
    row = row_of(knowledge, agent)
    key = in_slot(arms.keys[agent], horizon + 1)
    best = 0
    best_mean = -np.inf
    n_tied = 0
    for arm in range(arms.local.shape[1]):
        mean = knowledge.means[row, arm] if knowledge.counts[row, arm] > 0 else -np.inf
        if mean >= best_mean and (arms.external_pulls or arms.local[agent, arm]):
            n_tied = n_tied + 1 if mean == best_mean else 1
            if below(key, arm, n_tied) == 0:
                best = arm
                best_mean = mean
    return best
