"""Playing a slot at a time with given actions, in one episode or in many copies at once.

Copies are given as one episode, for its class, and the addresses of all.
"""

from typing import Any

import numpy as np

from fccma2b_env.engine.episode import (
    Episode,
    end_slot,
    is_arm,
    pull,
    settle,
    take_in,
    write_checkpoint,
)
from fccma2b_env.engine.observation_parts import FlatForm, Singles2D, write_exact, write_flat
from fccma2b_env.engine.rewards import charge, pay, set_stand_ins
from fccma2b_env.jit.calls import struct_at
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Flags2D, Floats2D, Ints, Ints3D

ALL_VALID = -1


@inlined
def _copy(source: Any, target: Any) -> None:
    for position in range(len(source)):
        target[np.uint64(position)] = source[position]


@inlined
def play_turns(episode: Episode, first_turn: int, end_turn: int, latest: int) -> None:
    """Play some turns, and end the slot after its last. The rewards hold just what they pay."""
    clock = episode.clock
    rewards = episode.rewards
    rewards.unpaid[:] = 0
    is_last = end_turn == clock.n_deciders
    if episode.has_payoff:  # it needs all of the slot's arms
        if not is_last:
            return
        first_turn = 0
    if first_turn == 0:
        set_stand_ins(rewards, episode.observable, clock.deciders[: clock.n_deciders], is_last)
        settle(episode)
    for agent in clock.deciders[first_turn:end_turn]:
        pull(episode, agent)
    pay(rewards, clock.deciders[first_turn:end_turn])
    # A hook must not run before all of the slot's arms are chosen.
    if is_last or not episode.has_hooks:
        first_unseen = 0 if episode.has_hooks else first_turn
        for agent in clock.deciders[first_unseen:end_turn]:
            take_in(episode, agent)
    if is_last:
        end_slot(episode, latest)
    charge(rewards, episode.channel.traffic)


@inlined
def _play_slot(episode: Episode, form: FlatForm, observations: Singles2D) -> None:
    play_turns(episode, 0, episode.clock.n_deciders, episode.clock.slot + 1)
    if observations.shape[1] > 0:
        write_flat(form, episode.observable, 0, observations)


@kernel
def step(episode: Episode, form: FlatForm, observations: Singles2D) -> bool:
    """Play one slot, unless a deciding agent has no valid arm. Width 0 skips observations."""
    for agent in episode.clock.deciders[: episode.clock.n_deciders]:
        if not is_arm(episode, episode.actions[agent]):
            return False
    _play_slot(episode, form, observations)
    return True


@kernel
def step_copies(
    first: Episode,
    addresses: Ints,
    form: FlatForm,
    actions: Ints3D,
    observations: Any,
    paid: Floats2D,
) -> int:
    """Play one slot of every copy. If a row's action is invalid, return that row and play none."""
    for copy, address in enumerate(addresses):
        episode = struct_at(address, first)
        for agent in episode.clock.deciders[: episode.clock.n_deciders]:
            episode.actions[agent] = actions[copy, agent, 0]
            is_valid = is_arm(episode, episode.actions[agent])
            highest = episode.highest_choices[agent]
            for position in range(1, actions.shape[2]):
                episode.send_choices[agent, position - 1] = actions[copy, agent, position]
                is_valid = is_valid and 0 <= actions[copy, agent, position] <= highest
            if not is_valid:
                return copy * actions.shape[1] + agent
    for copy, address in enumerate(addresses):
        episode = struct_at(address, first)
        _play_slot(episode, form, observations[copy])
        _copy(episode.rewards.unpaid, paid[copy])
    return ALL_VALID


@kernel
def write_flat_copies(first: Episode, addresses: Ints, form: FlatForm, out: Any) -> None:
    for copy, address in enumerate(addresses):
        write_flat(form, struct_at(address, first).observable, 0, out[copy])


@kernel
def write_exact_copies(first: Episode, addresses: Ints, form: FlatForm, out: Any) -> None:
    for copy, address in enumerate(addresses):
        write_exact(form, struct_at(address, first).observable, out[copy])


@kernel
def write_states(
    first: Episode, addresses: Ints, form: FlatForm, n_means: int, out: Singles2D
) -> None:
    """The true means, with a shared row as often as it fits, and each agent's flat observation."""
    for copy, address in enumerate(addresses):
        episode = struct_at(address, first)
        means = episode.arms.means
        n_agents = len(episode.actions)
        for start in range(0, n_means, means.size):
            _copy(means.reshape(-1), out[copy, start:])
        rows = out[copy, n_means:].reshape(n_agents, (out.shape[1] - n_means) // n_agents)
        write_flat(form, episode.observable, 0, rows)


@kernel
def read_standing(first: Episode, addresses: Ints, active: Flags2D, regret: Floats2D) -> None:
    for copy, address in enumerate(addresses):
        _copy(struct_at(address, first).clock.active, active[copy])
        _copy(struct_at(address, first).agent_regret, regret[copy])


@kernel
def read_checkpoints(first: Episode, addresses: Ints, out: Floats2D) -> None:
    for copy, address in enumerate(addresses):
        write_checkpoint(struct_at(address, first), out, copy)
