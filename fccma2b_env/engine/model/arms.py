"""What a pull pays, and what it loses against the best."""

import numpy as np

from fccma2b_env.engine.model.clock import NEVER
from fccma2b_env.engine.streams import below, beta, in_slot, normal, uniform
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import (
    Flags2D,
    Floats,
    Floats2D,
    Index,
    Ints,
    Ints2D,
    Keys,
    ReadInts,
    as_index,
    as_int,
)
from fccma2b_env.jit.intrinsics import count_up_to, larger
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.checks import frozen
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import Stream, keys
from fccma2b_env.problem.settings import DISTRIBUTIONS

_BERNOULLI, _BETA, _RESAMPLE, _GAUSSIAN = map(
    DISTRIBUTIONS.index, ("bernoulli", "beta", "resample", "gaussian")
)


class Arms(Struct):
    """The arms' means and reward distributions. The means hold still within a segment."""

    has_rows: bool  # then each agent has a row of the next two; else one row serves all
    means: Floats2D  # in this slot
    worths: Floats2D  # what regret is measured on: the very same array, unless `personal` mixes
    best_means: Floats  # by agent: the largest worth of an arm that pays it
    personal: float
    average: Floats  # work space
    clients: ReadInts
    local: Flags2D
    segment: Index  # each change of the means starts one
    segment_ends: Ints  # the first slot after each
    segment_means: Floats2D
    decisions_before: Ints2D  # [segment, agent]
    external_pulls: bool
    keys: Keys
    distribution: int
    concentration: float
    sd: float
    # All arms' recorded outcomes, end to end. Arm i has outcomes first_outcome[i] to [i + 1] − 1.
    values: Floats
    outcomes_through: Ints
    first_outcome: Ints


def _n_rows(problem: Problem) -> int:
    return problem.n_agents if problem.means_may_differ else 1


def new_arms(problem: Problem, local: Flags2D) -> Arms:
    n_segments = 1 + len(problem.change_slots)
    means = np.zeros((_n_rows(problem), problem.n_arms))
    is_mixed = problem.personal < 1 and problem.means_may_differ and not problem.means_are_fixed
    arms = Arms(
        distribution=DISTRIBUTIONS.index(problem.reward_distribution),
        concentration=problem.beta_concentration,
        sd=problem.reward_sd,
        segment_ends=frozen(np.append(problem.change_slots, NEVER)),
        has_rows=len(means) > 1,
        means=means,
        worths=means.copy() if is_mixed else means,
        personal=problem.personal if is_mixed else 1.0,
        average=np.zeros(problem.n_arms if is_mixed else 0),
        clients=problem.clients,
        local=local,
        best_means=np.zeros(problem.n_agents),
        decisions_before=np.zeros((n_segments, problem.n_agents), dtype=np.int64),
        segment_means=np.concatenate([np.zeros((1, problem.n_arms)), problem.later_means]),
        keys=np.zeros(problem.n_agents, dtype=np.uint64),
        external_pulls=problem.external_pulls,
    )
    if arms.distribution == _RESAMPLE and problem.outcomes is not None:
        values, counts = zip(*problem.outcomes, strict=True)
        arms.values = frozen(np.concatenate(values))
        arms.outcomes_through = frozen(np.concatenate(counts).cumsum())
        arms.first_outcome = frozen(np.cumsum([0, *(times.sum() for times in counts)]))
    return arms


def start_arms(arms: Arms, instance: Instance[Problem]) -> None:
    arms.segment_means[0] = instance.means
    _enter_segment(arms)
    arms.keys[:] = keys(instance.seed, Stream.REWARDS, instance.problem.n_agents)
    if instance.problem.has_own_means:
        arms.means[...] = instance.agent_means
        weigh_arms(arms, arms.clients)


@kernel
def weigh_arms(arms: Arms, agents: ReadInts) -> None:
    """Find what each arm is worth to some agents, and the best that each can get."""
    means = arms.means
    n_arms = arms.means.shape[1]
    for arm in range(len(arms.average)):
        total = 0.0
        for client in arms.clients:
            total += means[client, arm]
        arms.average[arm] = total / len(arms.clients)
    for agent in agents:
        row = _row_of(arms, as_index(agent))
        best = -np.inf
        for arm in range(n_arms):
            if arms.personal < 1:
                own = means[row, arm]
                average = arms.average[arm]
                arms.worths[row, arm] = arms.personal * own + (1 - arms.personal) * average
            if arms.external_pulls or arms.local[agent, arm]:
                best = larger(best, arms.worths[row, arm])
        arms.best_means[agent] = best if best > -np.inf else 0.0


@kernel
def _enter_segment(arms: Arms) -> None:
    for row in range(len(arms.means)):
        for arm in range(arms.means.shape[1]):
            arms.means[row, arm] = arms.segment_means[arms.segment, arm]
    weigh_arms(arms, arms.clients)


@kernel
def _change(arms: Arms, pulls: Ints2D) -> None:
    arms.segment += 1
    _enter_segment(arms)
    for agent in range(len(pulls)):
        own = pulls[agent]
        count = 0
        for arm in range(len(own)):
            count += own[arm]
        arms.decisions_before[arms.segment, agent] = count


@inlined
def apply_changes(arms: Arms, pulls: Ints2D, slot: int) -> None:
    while arms.segment_ends[arms.segment] <= slot:
        _change(arms, pulls)


@inlined
def _row_of(arms: Arms, agent: int) -> int:
    return as_index(agent if arms.has_rows else 0)


@inlined
def gap_of(arms: Arms, agent: int, arm: int, is_local: bool) -> float:
    if not (arms.external_pulls | is_local):
        return arms.best_means[agent]
    return arms.best_means[agent] - arms.worths[_row_of(arms, agent), arm]


@inlined
def draw_reward(arms: Arms, agent: int, arm: int, is_local: bool, slot: int) -> float:
    if not (arms.external_pulls | is_local):
        return 0.0
    mean = arms.means[_row_of(arms, agent), arm]
    key = in_slot(arms.keys[agent], slot)
    if arms.distribution == _BERNOULLI:
        return np.float64(uniform(key, 0) < mean)
    return _draw_graded_reward(arms, key, as_int(arm), mean)


@kernel
def _draw_graded_reward(arms: Arms, key: np.uint64, arm: int, mean: float) -> float:
    if arms.distribution == _GAUSSIAN:
        return mean + arms.sd * normal(key, 0)
    if arms.distribution == _BETA:
        return beta(key, 0, mean * arms.concentration, (1 - mean) * arms.concentration)
    first = arms.first_outcome[arm]
    outcome = first + below(key, 0, arms.first_outcome[arm + 1] - first)
    return arms.values[count_up_to(arms.outcomes_through, outcome)]
