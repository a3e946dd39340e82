"""Whole stretches of an episode in one compiled call, with the agents' compiled rules."""

import numpy as np

from fccma2b_env.engine.comms.log import EVERYONE, log_sending, new_decision
from fccma2b_env.engine.comms.payloads import NUMBERS_PER_ARM, SHARED
from fccma2b_env.engine.episode import Episode, end_slot, pull, settle, take_in, write_checkpoint
from fccma2b_env.engine.model.knowledge import row_of
from fccma2b_env.engine.plans import take_planned_arm
from fccma2b_env.engine.rewards import charge, pay, set_stand_ins
from fccma2b_env.engine.view import View, show_slot
from fccma2b_env.jit.calls import call_at
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Flags, Floats2D, Indices, Ints, as_index, as_int
from fccma2b_env.jit.intrinsics import count_up_to
from fccma2b_env.jit.structs import Struct

# Why `play` returned.
FINISHED, PAUSED, NEEDS_ACTIONS, INVALID_ARM = range(4)


class Rollout(Struct):
    """The agents' compiled rules in an episode, and the curves that their play has given."""

    shown: View  # of the deciding agent; Numba reserves the attribute name "view"
    rules: Ints  # each agent's rule by address; 0 for an agent that decides in Python
    parameters: Ints
    last_alike: Indices  # up to this agent, the next ones have the same rule and parameters
    has_python_agents: bool
    is_learner: Flags  # its actions come from outside, even if it has a plan
    waiting: Indices  # the first n_waiting are the agents in Python that must now be asked
    n_waiting: int
    answered_slot: int  # the last slot for which the Python agents' actions were filled in

    checkpoints: Ints  # ends with one that is never reached
    curves: Floats2D  # a row for each value of `write_checkpoint`
    n_recorded: int
    is_paid: bool


@kernel
def find_alike(rollout: Rollout) -> None:
    rules = rollout.rules
    parameters = rollout.parameters
    last = len(rules) - 1
    for agent in range(last, -1, -1):
        if rules[agent] != rules[last] or parameters[agent] != parameters[last]:
            last = agent
        rollout.last_alike[agent] = last


@inlined
def _awaits_python_agent(episode: Episode, rollout: Rollout) -> bool:
    clock = episode.clock
    n_waiting = 0
    if rollout.has_python_agents and rollout.answered_slot != clock.slot:
        for turn in range(clock.n_deciders):
            agent = clock.deciders[as_index(turn)]
            if rollout.rules[agent] == 0 and not _follows_plan(episode, rollout, agent):
                rollout.waiting[n_waiting] = agent
                n_waiting = n_waiting + 1
        rollout.n_waiting = n_waiting
    return n_waiting > 0


@inlined
def _follows_plan(episode: Episode, rollout: Rollout, agent: int) -> bool:
    return (episode.plans.pulls_left[agent] > 0) & (not rollout.is_learner[agent])


@inlined
def _decide(episode: Episode, rollout: Rollout) -> bool:
    """Let the deciding agents' rules and plans choose, and stop at one that returns no arm."""
    clock = episode.clock
    view = rollout.shown
    turn = 0
    show_slot(view, clock.slot)
    while turn < clock.n_deciders:
        agent = clock.deciders[as_index(turn)]
        view._turn = turn
        last_alike = rollout.last_alike[agent]
        turn = clock.n_deciders
        if last_alike < clock.deciders[as_index(turn - 1)]:
            turn = count_up_to(clock.deciders[:turn], last_alike)
        view._end_turn = turn
        if rollout.rules[agent] == 0:
            for other in clock.deciders[view._turn : turn]:
                if _follows_plan(episode, rollout, other):
                    episode.actions[other] = take_planned_arm(episode.plans, other)
        elif call_at(rollout.rules[agent], rollout.parameters[agent], view):
            return False
    return True


@kernel
def play(episode: Episode, rollout: Rollout, last_slot: int, budget: int) -> int:
    """Play through `last_slot`, or until about `budget` units of work are done."""
    clock = episode.clock
    channel = episode.channel
    budget += channel.work
    while True:
        while rollout.checkpoints[rollout.n_recorded] < clock.slot:
            write_checkpoint(episode, rollout.curves, rollout.n_recorded)
            rollout.n_recorded += 1
        if clock.slot > last_slot:
            return FINISHED
        if _awaits_python_agent(episode, rollout):
            rollout.answered_slot = clock.slot  # as it will be at the next call
            return NEEDS_ACTIONS
        if channel.work >= budget:
            return PAUSED
        n_deciders = clock.n_deciders
        if n_deciders > 0 and not _decide(episode, rollout):
            return INVALID_ARM
        if rollout.is_paid:
            _set_stand_ins(episode)
        settle(episode)
        for turn in range(n_deciders):
            pull(episode, clock.deciders[turn])
            take_in(episode, clock.deciders[turn])
        if channel.is_logged:
            _log_turns(episode)
        if rollout.is_paid:
            _pay(episode)
        end_slot(episode, last_slot + 1)
        if rollout.is_paid:
            _charge(episode)
        channel.work += 1 + n_deciders


# Only a learner is paid, so these three are compiled apart.


@kernel
def _set_stand_ins(episode: Episode) -> None:
    clock = episode.clock
    set_stand_ins(episode.rewards, episode.observable, clock.deciders[: clock.n_deciders], True)


@kernel
def _pay(episode: Episode) -> None:
    pay(episode.rewards, episode.clock.deciders[: episode.clock.n_deciders])


@kernel
def _charge(episode: Episode) -> None:
    charge(episode.rewards, episode.channel.traffic)


@kernel
def _log_turns(episode: Episode) -> None:
    """Once all of a slot's turns are played."""
    log = episode.channel.log
    clock = episode.clock
    knowledge = episode.observable.knowledge
    best_arm = log.best_arms[episode.arms.segment]
    rewards = episode.rewards
    for agent in clock.deciders[: clock.n_deciders]:
        arm = episode.actions[agent]
        is_observed = rewards.was_observed[agent]
        if log.follows[agent]:
            position = new_decision(log)
            row = log.decisions[position]
            cell = (row_of(knowledge, agent), best_arm)
            row.slot = clock.slot
            row.agent = agent
            row.arm = arm
            row.observed = is_observed
            row.reward = rewards.earned[agent]
            row.regret = rewards.lost[agent]
            row.count = knowledge.counts[cell]
            row.mean = knowledge.means[cell]
        if is_observed and knowledge.is_common:  # such a message needs no payload
            content = SHARED, arm, NUMBERS_PER_ARM
            log_sending(log, clock.slot, as_int(agent), EVERYONE, content, np.uint64(0))
