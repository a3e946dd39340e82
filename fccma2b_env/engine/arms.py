"""What a pull pays."""

import numpy as np

from fccma2b_env.engine.compiling import inlined, kernel
from fccma2b_env.engine.streams import below, beta, in_slot, uniform
from fccma2b_env.engine.structs import Floats, Ints, Keys, Struct, as_int
from fccma2b_env.problem.instance import Instance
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


def new_arms(instance: Instance) -> Arms:
    problem = instance.problem
    arms = Arms(
        means=instance.means,
        gaps=instance.gaps,
        keys=keys(instance.seed, Stream.REWARDS, problem.n_agents),
        distribution=DISTRIBUTIONS.index(problem.reward_distribution),
        concentration=problem.beta_concentration,
    )
    if arms.distribution == _RESAMPLE and problem.outcomes is not None:
        arms.values = np.concatenate([arm.values for arm in problem.outcomes])
        arms.records_through = np.concatenate([arm.counts for arm in problem.outcomes]).cumsum()
        arms.first_record = np.cumsum([0, *(arm.counts.sum() for arm in problem.outcomes)])
    return arms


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
