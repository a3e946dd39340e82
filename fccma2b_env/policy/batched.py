"""What a policy with `batched = True` is given. It decides for many agents in one call."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.streams import in_slot, uniform
from fccma2b_env.jit.compiling import kernel
from fccma2b_env.jit.fields import Floats2D, Keys
from fccma2b_env.policy.declarations import Policy, declarations_of
from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import Stream, keys


@kernel
def _fill(row_keys: Keys, slot: int, first_draw: int, out: Floats2D) -> None:
    for row in range(len(out)):
        key = in_slot(row_keys[row], slot)
        for number in range(out.shape[1]):
            out[row, number] = uniform(key, first_draw + number)


class BatchContext:
    """What a batched policy knows of its block of runs. Row `run * n_agents + agent` is one agent.

    Attributes:
        external_pulls: By row, whether an external pull earns its reward.
    """

    def __init__(self, instances: Sequence[Instance[Problem]], seeds: Sequence[int]) -> None:
        problem = instances[0].problem
        self.n_arms = problem.n_arms
        self.n_agents = problem.n_agents
        self.horizon = problem.horizon
        self.n_rows = len(instances) * self.n_agents
        flags = [instance.problem.external_pulls for instance in instances]
        self.external_pulls = np.repeat(flags, self.n_agents)
        self._keys = np.concatenate([keys(seed, Stream.POLICY, self.n_agents) for seed in seeds])
        self._open(0)

    def _open(self, slot: int) -> None:
        self._slot = slot
        self._n_draws = 0

    def uniform(self, n: int = 1) -> NDArray[np.float64]:
        """n_rows × n draws from [0, 1). A row's depend on its run, agent and slot alone."""
        out = np.empty((self.n_rows, checks.whole("n", n, 0)))
        _fill(self._keys, self._slot, self._n_draws, out)
        self._n_draws += out.shape[1]
        return out


def is_batched(policy: Policy) -> bool:
    return declarations_of(policy).batched
