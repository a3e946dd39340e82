"""Whole stretches of an episode in one compiled call, with the agents' compiled rules."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.compiling import inlined, kernel
from fccma2b_env.engine.episode import (
    Episode,
    charge,
    end_slot,
    is_arm,
    last_reward,
    pay,
    play_turn,
)
from fccma2b_env.engine.intrinsics import call_rule
from fccma2b_env.engine.knowledge import row_of
from fccma2b_env.engine.structs import Floats, Floats3D, Ints, Keys, Struct, array_type
from fccma2b_env.engine.view import View, note_new_statistics, show_slot

# Why `play` returned.
FINISHED, PAUSED, NEEDS_ACTIONS, INVALID_ARM = range(4)


class Team(Struct):
    shown: View  # of the deciding agent; Numba reserves the attribute name "view"
    rules: Ints  # each agent's rule by address; 0 for an outsider, who decides in Python
    parameters: Ints
    has_outsiders: bool
    answered_slot: int  # the last slot for which the outsiders' actions were filled in
    keys: Keys
    local_arms: Ints
    local_bits: Annotated[NDArray[np.uint64], array_type(np.uint64, 2)]
    memory: Floats3D
    memory_rows: Ints
    memos: Floats3D

    checkpoints: Ints  # ends with one that is never reached
    curve: Floats
    n_recorded: int
    is_paid: bool
    reward_mode: int
    rewards: Floats


@inlined
def _show_statistics(episode: Episode, team: Team, agent: int) -> None:
    view, knowledge = team.shown, episode.knowledge
    row = row_of(knowledge, agent)
    view.counts, view.means = knowledge.counts[row], knowledge.means[row]
    view.inverse_roots, view._memo = knowledge.inverse_roots[row], team.memos[row]
    if knowledge.by_sender:
        view.sender_counts = knowledge.sender_counts[row]
        view.sender_means = knowledge.sender_means[row]
    note_new_statistics(view)


@inlined
def _show_agent(episode: Episode, team: Team, agent: int) -> None:
    view, starts = team.shown, episode.local_starts
    view.index, view._key, view._n_draws = agent, team.keys[agent], 0
    view.local, view._local_bits = episode.local[agent], team.local_bits[agent]
    view.local_arms = team.local_arms[starts[agent] : starts[agent + 1]]
    view.last_arm, view.last_observed = episode.last_arm[agent], episode.last_observed[agent]
    view.last_reward = last_reward(episode, agent)
    view.memory = team.memory[agent][: team.memory_rows[agent]]


@inlined
def _awaits_outsider(episode: Episode, team: Team) -> bool:
    clock = episode.clock
    if team.has_outsiders and team.answered_slot != clock.slot:
        for turn in range(clock.n_deciders):
            if team.rules[clock.deciders[turn]] == 0:
                return True
    return False


@inlined
def _decide(episode: Episode, team: Team) -> bool:
    """Let the deciding agents' rules choose, and stop at one that returns no arm."""
    clock = episode.clock
    show_slot(team.shown, clock.slot)
    for turn in range(clock.n_deciders):
        agent = clock.deciders[turn]
        if turn == 0 or not episode.knowledge.is_common:
            _show_statistics(episode, team, agent)
        if team.rules[agent] != 0:
            _show_agent(episode, team, agent)
            arm = call_rule(team.rules[agent], team.parameters[agent], team.shown)
            episode.actions[agent] = arm
            if not is_arm(episode, arm):
                return False
    return True


@kernel
def play(episode: Episode, team: Team, last_slot: int, budget: int) -> int:
    """Play through `last_slot`, or until about `budget` units of work are done."""
    clock, post = episode.clock, episode.outbox.post
    budget += post.work
    while True:
        while team.checkpoints[team.n_recorded] < clock.slot:
            team.curve[team.n_recorded] = episode.regret
            team.n_recorded += 1
        if clock.slot > last_slot:
            return FINISHED
        if _awaits_outsider(episode, team):
            return NEEDS_ACTIONS
        if post.work >= budget:
            return PAUSED
        n_deciders = clock.n_deciders
        if n_deciders > 0 and not _decide(episode, team):
            return INVALID_ARM
        for turn in range(n_deciders):
            play_turn(episode, clock.deciders[turn])
        if team.is_paid:
            pay(episode, team.reward_mode, np.int64(0), n_deciders, team.rewards)
        end_slot(episode, last_slot + 1)
        if team.is_paid:
            charge(episode, team.rewards)
        post.work += 1 + n_deciders
