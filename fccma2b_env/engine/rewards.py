"""The rewards that an environment pays. They are a training signal, and no part of the regret.

The default, "masked", hides what the model hides. A pull that the agent does not observe pays a
*stand-in*, which follows from what the agent knew before it. The last step pays what is still owed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.comms.traffic import Traffic, n_sent_by
from fccma2b_env.engine.model.knowledge import Observable, row_of
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import Flags, Floats, Floats2D, Indices, Ints, ReadInts, as_index
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.problem import Problem

REWARD_MODES = ("masked", "earned", "observed", "team", "regret")
_MASKED = REWARD_MODES.index("masked")
_OBSERVED = REWARD_MODES.index("observed")
_TEAM = REWARD_MODES.index("team")
_REGRET = REWARD_MODES.index("regret")


class RewardMode(NamedTuple):
    """What an agent's own reward is, and whether all are paid the mean of those instead."""

    name: str
    is_common: bool = False


EARNED = RewardMode("earned")


class Rewards(Struct):
    """What each agent's last pull earned and lost, and what the environment owes it."""

    mode: int
    is_common: bool
    clients: ReadInts  # the team, without its servers
    unpaid: Floats  # by agent: what has not yet been handed over
    earned: Floats  # by each agent's last pull
    lost: Floats  # its regret
    observed: Floats  # what it showed: the very array `earned`, unless a payoff says otherwise
    was_observed: Flags
    signals: Floats  # a payoff's
    known: Floats  # what a payoff lets the agent tell that it earned, or else NaN
    message_cost: float
    charged: Ints  # the messages of each agent that have been paid for

    # For "masked".
    stand_ins: Floats2D  # [agent, arm]; empty in the other modes
    owed: Floats  # by agent: what it has earned, less what it was paid
    is_prompt: bool  # else no pull is observed in its own slot
    is_gaussian: bool
    external_pulls: bool
    chosen: Ints  # the episode's actions


def new_rewards(problem: Problem, reward_mode: RewardMode, actions: Ints) -> Rewards:
    earned = np.zeros(problem.n_agents)
    n_stand_ins = problem.n_arms if reward_mode.name == "masked" else 0
    return Rewards(
        mode=REWARD_MODES.index(reward_mode.name),
        is_common=reward_mode.is_common,
        clients=problem.clients,
        unpaid=np.zeros(problem.n_agents),
        earned=earned,
        lost=np.zeros(problem.n_agents),
        observed=earned if problem.payoff is None else earned.copy(),
        signals=earned.copy(),
        known=np.full(problem.n_agents, np.nan),
        was_observed=np.zeros(problem.n_agents, dtype=np.bool_),
        message_cost=problem.message_cost,
        charged=np.zeros(problem.n_agents, dtype=np.int64),
        stand_ins=np.zeros((problem.n_agents, n_stand_ins)),
        owed=np.zeros(problem.n_agents),
        is_prompt=problem.feedback_delay == 0,
        is_gaussian=problem.gaussian_sd is not None,
        external_pulls=problem.external_pulls,
        chosen=actions,
    )


@inlined
def set_stand_ins(
    rewards: Rewards, observable: Observable, agents: Indices, all_have_chosen: bool
) -> None:
    """Before anybody learns or forgets anything in a slot. Until all have chosen, for every arm.

    An arm with n observations of mean m has (n·m + 1)/(n + 2), or m if rewards are Gaussian.
    """
    if rewards.mode != _MASKED:
        return
    knowledge = observable.knowledge
    for agent in agents:
        row = row_of(knowledge, agent)
        first_arm = rewards.chosen[agent] if all_have_chosen else 0
        end_arm = first_arm + 1 if all_have_chosen else rewards.stand_ins.shape[1]
        for index in range(first_arm, end_arm):
            arm = as_index(index)
            count = knowledge.counts[row, arm]
            stand_in = knowledge.means[row, arm]
            if not rewards.is_gaussian:
                stand_in = (count * stand_in + 1) / (count + 2)
            if not (rewards.external_pulls | observable.local[agent, arm]):
                stand_in = 0.0  # the agent knows that this pull earns nothing
            rewards.stand_ins[agent, arm] = stand_in


@inlined
def pay(rewards: Rewards, agents: Indices) -> None:
    """Add what these agents' pulls of this slot pay."""
    unpaid = rewards.unpaid
    for_all = 0.0
    for agent in agents:
        if rewards.mode == _MASKED:
            paid = rewards.stand_ins[agent, as_index(rewards.chosen[agent])]
            if rewards.is_prompt and rewards.was_observed[agent]:
                paid = rewards.observed[agent]
            if rewards.is_prompt and not np.isnan(rewards.known[agent]):
                paid = rewards.known[agent]
            unpaid[agent] += paid
            rewards.owed[agent] += rewards.earned[agent] - paid
        elif rewards.mode == _TEAM:
            for_all += rewards.earned[agent] / len(rewards.clients)
        elif rewards.mode == _REGRET:
            unpaid[agent] -= rewards.lost[agent]
        elif rewards.mode != _OBSERVED or rewards.was_observed[agent]:
            unpaid[agent] += rewards.earned[agent]
    if for_all != 0:
        for anyone in rewards.clients:
            unpaid[anyone] += for_all


@inlined
def charge(rewards: Rewards, traffic: Traffic) -> None:
    """Take off the cost of the messages sent since the last charge, and pool if all share."""
    if rewards.message_cost > 0:
        for agent in range(len(rewards.unpaid)):
            sent = n_sent_by(traffic, agent)
            rewards.unpaid[agent] -= rewards.message_cost * (sent - rewards.charged[agent])
            rewards.charged[agent] = sent
    if rewards.is_common:
        total = 0.0
        for agent in range(len(rewards.unpaid)):
            total = total + rewards.unpaid[agent]
            rewards.unpaid[agent] = 0.0
        for client in rewards.clients:
            rewards.unpaid[client] = total / len(rewards.clients)


def still_owed(rewards: Rewards) -> NDArray[np.float64]:
    """What the last step adds for each agent, so that its return is what it has earned."""
    owed = rewards.owed.copy()
    if rewards.is_common:
        owed[rewards.clients] = owed.sum() / len(rewards.clients)
    return owed
