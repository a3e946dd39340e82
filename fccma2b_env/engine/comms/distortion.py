"""What an agent tells others of an observation: the truth, a noisy value or a lie."""

import numpy as np

from fccma2b_env.engine.streams import in_slot, normal, uniform
from fccma2b_env.jit.compiling import inlined
from fccma2b_env.jit.fields import Floats2D, Indices, Ints, Keys, as_index
from fccma2b_env.jit.structs import Struct
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import Stream, keys
from fccma2b_env.problem.validation import ATTACKS

_HONEST = -1
_FLIP, _RANDOM, _PROMOTE = map(ATTACKS.index, ("flip", "random", "promote"))


class Distortion(Struct):
    """The noise on shared values, and each malicious agent's attack."""

    noise: float
    noise_keys: Keys
    has_liars: bool
    attacks: Ints
    attack_keys: Keys
    worst_local_arm: Indices


def new_distortion(problem: Problem) -> Distortion:
    distortion = Distortion(noise=problem.noise, has_liars=bool(problem.malicious))
    if problem.malicious:
        distortion.attacks = np.full(problem.n_agents, _HONEST, dtype=np.int64)
        distortion.worst_local_arm = np.zeros(problem.n_agents, dtype=np.uint32)
        for agent, attack in problem.malicious.items():
            distortion.attacks[agent] = ATTACKS.index(attack)
    return distortion


def start_distortion(distortion: Distortion, instance: Instance[Problem], means: Floats2D) -> None:
    """`means` are those of slot 1: a row for each agent, or one for all."""
    problem = instance.problem
    if problem.noise:
        distortion.noise_keys = keys(instance.seed, Stream.NOISE, problem.n_agents)
    if problem.malicious:
        distortion.attack_keys = keys(instance.seed, Stream.ATTACKS, problem.n_agents)
    for agent in problem.malicious:
        local_means = np.where(instance.local[agent], means[agent % len(means)], np.inf)
        distortion.worst_local_arm[agent] = local_means.argmin()


@inlined
def promotes(distortion: Distortion, agent: int) -> bool:
    return distortion.has_liars and distortion.attacks[agent] == _PROMOTE


@inlined
def told_arm(distortion: Distortion, agent: int, arm: int) -> int:
    """The arm to which an agent ascribes its observations of this one."""
    return distortion.worst_local_arm[agent] if promotes(distortion, agent) else as_index(arm)


@inlined
def told_value(distortion: Distortion, agent: int, slot: int, value: float) -> float:
    if distortion.has_liars:
        attack = distortion.attacks[agent]
        if attack == _FLIP:
            value = 1 - value
        elif attack == _RANDOM:
            value = np.float64(uniform(in_slot(distortion.attack_keys[agent], slot), 0) < 0.5)
        elif attack == _PROMOTE:
            value = 1.0
    if distortion.noise > 0:
        value += distortion.noise * normal(in_slot(distortion.noise_keys[agent], slot), 0)
    return value
