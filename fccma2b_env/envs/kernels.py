"""What the environments do in compiled code: check actions, step, and write flat observations."""

from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.calls import struct_at
from fccma2b_env.engine.compiling import inlined, kernel
from fccma2b_env.engine.episode import (
    Episode,
    charge,
    end_slot,
    is_arm,
    pay,
    play_turn,
)
from fccma2b_env.engine.knowledge import row_of
from fccma2b_env.engine.structs import (
    Flags2D,
    Floats,
    Floats2D,
    Ints,
    Ints2D,
    Struct,
    array_type,
    as_index,
    as_int,
)
from fccma2b_env.engine.tables import log

ALL_VALID = -1
N_SCALARS = 5

Singles2D = Annotated[NDArray[np.float32], array_type(np.float32, 2)]


class Table(Struct):
    """An episode, with what an environment needs beside it."""

    episode: Episode
    reward_mode: int
    rewards: Floats
    is_flat: bool
    count_scale: float
    # Logarithms are dear and few counts change in a slot, so the last ones are kept.
    scaled_counts: Singles2D
    counts_scaled: Ints2D


@inlined
def _scale_counts(table: Table, row: int) -> None:
    counts, before = table.episode.knowledge.counts[row], table.counts_scaled[row]
    scaled, tables = table.scaled_counts[row], table.episode.knowledge.tables
    for arm in range(len(counts)):
        if counts[arm] != before[arm]:
            before[arm], scaled[arm] = counts[arm], log(tables, 1 + counts[arm]) * table.count_scale


@inlined
def _copy(source: Any, target: Any, start: int) -> None:
    for position in range(len(source)):
        target[np.uint64(start + position)] = source[position]


@kernel
def write_flat(table: Table, first_agent: int, out: Singles2D) -> None:
    """Write the flat observations of as many agents as `out` has rows."""
    episode, knowledge, clock = table.episode, table.episode.knowledge, table.episode.clock
    n_agents, n_arms = episode.local.shape
    for offset in range(len(out)):
        agent, flat = as_index(first_agent + offset), out[offset]
        row, scalars = row_of(knowledge, agent), 3 * n_arms
        if offset == 0 or not knowledge.is_common:
            _scale_counts(table, row)
        _copy(knowledge.means[row], flat, 0)
        _copy(table.scaled_counts[row], flat, n_arms)
        _copy(episode.local[agent], flat, 2 * n_arms)
        flat[scalars] = clock.active[agent]
        flat[scalars + 1] = (clock.slot - 1) / clock.horizon
        flat[scalars + 2] = (episode.last_pulls.arms[agent] + 1) / n_arms
        flat[scalars + 3] = episode.last_pulls.rewards[agent]
        flat[scalars + 4] = episode.last_pulls.observed[agent]
        for sender in range(n_agents * knowledge.by_sender):
            start = scalars + N_SCALARS + 2 * n_arms * sender
            _copy(knowledge.sender_means[row, sender], flat, start)
            for arm, count in enumerate(knowledge.sender_counts[row, sender]):
                flat[start + n_arms + arm] = log(knowledge.tables, 1 + count) * table.count_scale


@inlined
def _first_invalid(episode: Episode) -> int:
    clock = episode.clock
    for agent in clock.deciders[: clock.n_deciders]:
        if not is_arm(episode, episode.actions[agent]):
            return int(agent)
    return ALL_VALID


@kernel
def play_turns(table: Table, first_turn: int, end_turn: int, latest: int) -> None:
    """Play some turns, and end the slot after its last. `table.rewards` gets what they pay."""
    episode, clock = table.episode, table.episode.clock
    table.rewards[:] = 0
    for turn in range(first_turn, end_turn):
        play_turn(episode, clock.deciders[turn])
    pay(episode, table.reward_mode, first_turn, end_turn, table.rewards)
    if end_turn == clock.n_deciders:
        end_slot(episode, latest)
    charge(episode, table.rewards)


@kernel
def step(table: Table, observations: Singles2D) -> int:
    """Play one slot. If a deciding agent has no valid action, return that agent instead."""
    clock, first = table.episode.clock, as_int(0)
    invalid = _first_invalid(table.episode)
    if invalid == ALL_VALID:
        play_turns(table, first, clock.n_deciders, clock.slot + 1)
        if table.is_flat:
            write_flat(table, first, observations)
    return invalid


@kernel
def step_copies(
    first: Table,
    addresses: Ints,
    actions: Ints2D,
    observations: Any,
    rewards: Floats2D,
    active: Flags2D,
) -> int:
    """Play one slot of every copy. If a row's action is invalid, return that row and play none."""
    for copy, address in enumerate(addresses):
        episode = struct_at(address, first).episode
        _copy(actions[copy], episode.actions, 0)
        invalid = _first_invalid(episode)
        if invalid != ALL_VALID:
            return copy * actions.shape[1] + invalid
    for copy, address in enumerate(addresses):
        table = struct_at(address, first)
        step(table, observations[copy])
        _copy(table.rewards, rewards[copy], 0)
        _copy(table.episode.clock.active, active[copy], 0)
    return ALL_VALID
