"""What agents know: sufficient statistics for each arm, never the history."""

import math
from typing import Any

import numpy as np

from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.intrinsics import larger
from fccma2b_env.engine.structs import Floats, Floats2D, Floats3D, Ints2D, Ints3D, Struct
from fccma2b_env.problem.problem import Problem


# A look-up is three times as fast as a root and a division, and gives the same bits.
_INVERSE_ROOTS = np.append(np.inf, 1 / np.sqrt(np.arange(1, 2**17)))


class Knowledge(Struct):
    is_common: bool  # then one row serves all agents
    counts: Ints2D  # [row, arm]
    sums: Floats2D
    means: Floats2D
    inverse_roots: Floats2D
    known_inverse_roots: Floats
    by_sender: bool
    sender_counts: Ints3D  # [row, sender, arm]
    sender_sums: Floats3D
    sender_means: Floats3D

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"known_inverse_roots": None}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        super().__setstate__(fields | {"known_inverse_roots": _INVERSE_ROOTS})


def all_know_the_same(problem: Problem) -> bool:
    """Whether every observation reaches everyone, unchanged, in its own slot."""
    distorted = problem.loss or problem.noise or problem.malicious
    uneven = problem.delay_spread or problem.jitter or problem.sharing != "immediate"
    if problem.n_agents == 1 or distorted or uneven:
        return problem.n_agents == 1
    return not np.any(problem.delays if problem.delay is None else problem.delay)


def new_knowledge(problem: Problem, by_sender: bool) -> Knowledge:
    is_common = all_know_the_same(problem)
    shape = (1 if is_common else problem.n_agents, problem.n_arms)
    sender_shape = (shape[0], problem.n_agents * by_sender, problem.n_arms)
    return Knowledge(
        is_common=is_common,
        counts=np.zeros(shape, dtype=np.int64),
        sums=np.zeros(shape),
        means=np.zeros(shape),
        inverse_roots=np.full(shape, np.inf),
        known_inverse_roots=_INVERSE_ROOTS,
        by_sender=by_sender,
        sender_counts=np.zeros(sender_shape, dtype=np.int64),
        sender_sums=np.zeros(sender_shape),
        sender_means=np.zeros(sender_shape),
    )


@inlined
def row_of(knowledge: Knowledge, agent: int) -> int:
    return np.uint32(0 if knowledge.is_common else agent)  # type: ignore[return-value]


@inlined
def inverse_root(count: int) -> float:
    return 1 / math.sqrt(count) if count > 0 else math.inf


@inlined
def _mean(total: float, count: int) -> float:
    """Noise can push an average out of [0, 1]. The sum is kept whole, so no bias builds up."""
    return -larger(-larger(total / count, 0.0), -1.0)


@inlined
def cell_of(knowledge: Knowledge, row: int, arm: int) -> int:
    """The position of a row's arm in the flattened tables."""
    return row * knowledge.counts.shape[1] + arm


@inlined
def add_to_cell(knowledge: Knowledge, cell: int, count: int, total: float) -> None:
    count, total = knowledge.counts.flat[cell] + count, knowledge.sums.flat[cell] + total
    knowledge.counts.flat[cell], knowledge.sums.flat[cell] = count, total
    knowledge.means.flat[cell] = _mean(total, count)
    known = knowledge.known_inverse_roots
    root = known[np.uint64(count)] if count < len(known) else inverse_root(count)
    knowledge.inverse_roots.flat[cell] = root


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
