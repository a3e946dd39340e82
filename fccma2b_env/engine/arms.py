"""What a pull pays."""

import numpy as np

from fccma2b_env.engine.streams import below, beta, in_slot, uniform
from fccma2b_env.jit.compiling import inlined, kernel
from fccma2b_env.jit.fields import Floats, Ints, Keys, as_int
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.checks import frozen
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import Stream, keys
from fccma2b_env.problem.settings import DISTRIBUTIONS

_BERNOULLI, _BETA, _RESAMPLE = map(DISTRIBUTIONS.index, ("bernoulli", "beta", "resample"))


class Arms(Struct):
    means: Floats
    gaps: Floats
    keys: Keys
    distribution: int
    concentration: float
    # All arms' recorded outcomes, end to end. Arm i has records first_record[i] to [i + 1] − 1.
    values: Floats
    records_through: Ints
    first_record: Ints


def arms_bytes(problem: Problem) -> int:
    n_values = sum(len(arm.values) for arm in problem.outcomes or ())
    return 24 * n_values + 40 * problem.n_arms


def new_arms(problem: Problem) -> Arms:
    arms = Arms(
        distribution=DISTRIBUTIONS.index(problem.reward_distribution),
        concentration=problem.beta_concentration,
    )
    if arms.distribution == _RESAMPLE and problem.outcomes is not None:
        values, counts = zip(*problem.outcomes, strict=True)
        arms.values = frozen(np.concatenate(values))
        arms.records_through = frozen(np.concatenate(counts).cumsum())
        arms.first_record = frozen(np.cumsum([0, *(times.sum() for times in counts)]))
    return arms


def start_arms(arms: Arms, instance: Instance[Problem]) -> None:
    arms.means, arms.gaps = instance.means, instance.gaps
    arms.keys = keys(instance.seed, Stream.REWARDS, instance.problem.n_agents)


@inlined
def draw_reward(arms: Arms, agent: int, arm: int, slot: int) -> float:
    key = in_slot(arms.keys[agent], slot)
    if arms.distribution == _BERNOULLI:
        return np.float64(uniform(key, 0) < arms.means[arm])
    return _draw_graded_reward(arms, key, as_int(arm))


@kernel
def _draw_graded_reward(arms: Arms, key: np.uint64, arm: int) -> float:
    if arms.distribution == _BETA:
        mean = arms.means[arm]
        return beta(key, 0, mean * arms.concentration, (1 - mean) * arms.concentration)
    first = arms.first_record[arm]
    record = first + below(key, 0, arms.first_record[arm + 1] - first)
    return arms.values[np.searchsorted(arms.records_through, record, side="right")]
