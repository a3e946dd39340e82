"""What agents know: sufficient statistics for each arm, never the history."""

import math

import numpy as np

from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.intrinsics import larger
from fccma2b_env.engine.structs import Floats2D, Floats3D, Ints2D, Ints3D, Struct
from fccma2b_env.problem.problem import Problem


class Knowledge(Struct):
    is_common: bool  # then one row serves all agents
    counts: Ints2D  # [row, arm]
    sums: Floats2D
    means: Floats2D
    inverse_roots: Floats2D
    by_sender: bool
    sender_counts: Ints3D  # [row, sender, arm]
    sender_sums: Floats3D
    sender_means: Floats3D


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
def learn(knowledge: Knowledge, row: int, sender: int, arm: int, count: int, total: float) -> None:
    """Add `count` observations of an arm, whose values sum to `total`."""
    new_count, new_sum = knowledge.counts[row, arm] + count, knowledge.sums[row, arm] + total
    knowledge.counts[row, arm], knowledge.sums[row, arm] = new_count, new_sum
    knowledge.means[row, arm] = _mean(new_sum, new_count)
    knowledge.inverse_roots[row, arm] = inverse_root(new_count)
    if knowledge.by_sender:
        cell = (row, sender, arm)
        knowledge.sender_counts[cell] += count
        knowledge.sender_sums[cell] += total
        knowledge.sender_means[cell] = _mean(
            knowledge.sender_sums[cell], knowledge.sender_counts[cell]
        )
