"""What an agent tells others of an observation: the truth, a noisy value or a lie."""

import numpy as np

from fccma2b_env.engine.compiling import inlined
from fccma2b_env.engine.streams import in_slot, normal, uniform
from fccma2b_env.engine.structs import Indices, Ints, Keys, Struct
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.seeds import Stream, keys
from fccma2b_env.problem.settings import ATTACKS

_HONEST = -1
_FLIP, _RANDOM, _PROMOTE = map(ATTACKS.index, ("flip", "random", "promote"))


class Reporter(Struct):
    noise: float
    noise_keys: Keys
    has_liars: bool
    attacks: Ints
    attack_keys: Keys
    worst_local_arm: Indices


def new_reporter(instance: Instance) -> Reporter:
    problem = instance.problem
    reporter = Reporter(noise=problem.noise, has_liars=bool(problem.malicious))
    if problem.noise:
        reporter.noise_keys = keys(instance.seed, Stream.NOISE, problem.n_agents)
    if problem.malicious:
        reporter.attack_keys = keys(instance.seed, Stream.ATTACKS, problem.n_agents)
        reporter.attacks = np.full(problem.n_agents, _HONEST, dtype=np.int64)
        reporter.worst_local_arm = np.zeros(problem.n_agents, dtype=np.uint32)
        for agent, attack in problem.malicious.items():
            reporter.attacks[agent] = ATTACKS.index(attack)
            reporter.worst_local_arm[agent] = np.where(
                instance.local[agent], instance.means, 2
            ).argmin()
    return reporter


@inlined
def report(reporter: Reporter, agent: int, slot: int, arm: int, value: float) -> tuple[int, float]:
    """The arm and value that the others are told."""
    if reporter.has_liars:
        attack = reporter.attacks[agent]
        if attack == _FLIP:
            value = 1 - value
        elif attack == _RANDOM:
            value = np.float64(uniform(in_slot(reporter.attack_keys[agent], slot), 0) < 0.5)
        elif attack == _PROMOTE:
            arm, value = reporter.worst_local_arm[agent], 1.0
    if reporter.noise > 0:
        value += reporter.noise * normal(in_slot(reporter.noise_keys[agent], slot), 0)
    return arm, value
