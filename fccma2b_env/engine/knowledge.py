"""What agents know: sufficient statistics for each arm, never the history."""

import numpy as np

from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.intrinsics import larger, smaller
from fccma2b_env.engine.structs import (
    Flags,
    Flags2D,
    Floats,
    Floats2D,
    Floats3D,
    Ints,
    Ints2D,
    Ints3D,
    Struct,
    as_index,
    as_int,
)
from fccma2b_env.engine.tables import Tables, inverse_root, shared_tables
from fccma2b_env.problem.problem import Problem


class Knowledge(Struct):
    is_common: bool  # then one row serves all agents
    counts: Ints2D  # [row, arm]
    sums: Floats2D
    means: Floats2D
    inverse_roots: Floats2D
    tables: Tables
    by_sender: bool
    sender_counts: Ints3D  # [row, sender, arm]
    sender_sums: Floats3D
    sender_means: Floats3D


class LastPulls(Struct):
    """What each agent saw of its last pull."""

    arms: Ints  # −1 before the first
    observed: Flags
    rewards: Floats  # 0 if the arm was external


def new_last_pulls(n_agents: int) -> LastPulls:
    return LastPulls(
        arms=np.full(n_agents, -1, dtype=np.int64),
        observed=np.zeros(n_agents, dtype=np.bool_),
        rewards=np.zeros(n_agents),
    )


def listed_by_row(local: Flags2D) -> tuple[Ints, Ints]:
    """All agents' local arms end to end, and where each agent's start."""
    return local.nonzero()[1], np.concatenate([[0], local.sum(axis=1).cumsum()])


def all_know_the_same(problem: Problem) -> bool:
    """Whether every observation reaches everyone, unchanged, in its own slot."""
    distorted = problem.loss or problem.noise or problem.malicious
    uneven = problem.delay_spread or problem.jitter or problem.sharing != "immediate"
    if problem.n_agents == 1 or distorted or uneven:
        return problem.n_agents == 1
    return problem.delay == 0 if isinstance(problem.delay, int) else not problem.delays.any()


def new_knowledge(n_agents: int, n_arms: int, *, is_common: bool, by_sender: bool) -> Knowledge:
    shape = (1 if is_common else n_agents, n_arms)
    sender_shape = (shape[0], n_agents * by_sender, n_arms)
    return Knowledge(
        is_common=is_common,
        counts=np.zeros(shape, dtype=np.int64),
        sums=np.zeros(shape),
        means=np.zeros(shape),
        inverse_roots=np.full(shape, np.inf),
        tables=shared_tables(),
        by_sender=by_sender,
        sender_counts=np.zeros(sender_shape, dtype=np.int64),
        sender_sums=np.zeros(sender_shape),
        sender_means=np.zeros(sender_shape),
    )


@inlined
def row_of(knowledge: Knowledge, agent: int) -> int:
    return as_index(0 if knowledge.is_common else agent)


@inlined
def _mean(total: float, count: int) -> float:
    """Noise can push an average out of [0, 1]. The sum is kept whole, so no bias builds up."""
    return smaller(larger(total / count, 0.0), 1.0)


@inlined
def cell_of(knowledge: Knowledge, row: int, arm: int) -> int:
    """The position of a row's arm in the flattened tables."""
    return row * knowledge.counts.shape[1] + arm


@inlined
def add_to_cell(knowledge: Knowledge, cell: int, count: int, total: float) -> None:
    count, total = as_int(knowledge.counts.flat[cell]) + count, knowledge.sums.flat[cell] + total
    knowledge.counts.flat[cell], knowledge.sums.flat[cell] = count, total
    knowledge.means.flat[cell] = _mean(total, count)
    knowledge.inverse_roots.flat[cell] = inverse_root(knowledge.tables, count)


@inlined
def learn(knowledge: Knowledge, row: int, sender: int, arm: int, count: int, total: float) -> None:
    """Add `count` observations of an arm, whose values sum to `total`."""
    add_to_cell(knowledge, cell_of(knowledge, row, arm), count, total)
    if knowledge.by_sender:
        cell = (row, sender, arm)
        knowledge.sender_counts[cell] += count
        knowledge.sender_sums[cell] += total
        knowledge.sender_means[cell] = _mean(
            knowledge.sender_sums[cell], knowledge.sender_counts[cell]
        )
