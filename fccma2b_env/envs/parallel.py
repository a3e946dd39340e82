"""The PettingZoo parallel form: one step plays one slot."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from fccma2b_env.envs import kernels
from fccma2b_env.envs.actions import as_arm
from fccma2b_env.envs.base import METADATA, MultiAgentEnv
from fccma2b_env.envs.observations import flat_size
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem

_ByAgent = dict[str, Any]


class ParallelBandit(MultiAgentEnv, ParallelEnv):  # type: ignore[misc]
    metadata = METADATA | {"is_parallelizable": True}

    def __init__(self, problem: Problem | str | None = None, **options: Any) -> None:
        super().__init__(problem, **options)
        width = flat_size(self.problem, self.by_sender) if self.observation_mode == "flat" else 0
        self._flat_shape = (len(self._names), width)
        self._packed_actions = f"{len(self._names)}q"
        # Copying a dict is several times as fast as building one.
        self._no_actions = dict.fromkeys(self._names, -1)
        self._all_false = dict.fromkeys(self._names, False)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[_ByAgent, _ByAgent]:
        table = self._begin(self._next_instance(seed))
        self.agents = list(self._names)
        self._show_if_human()
        return dict(zip(self._names, self._observe_all(table), strict=True)), self._infos(table)

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[_ByAgent, _ByAgent, _ByAgent, _ByAgent, _ByAgent]:
        table, names = self._running_table(), self._names
        observations: Any = np.empty(self._flat_shape, np.float32)
        if not self._took_plain_actions(table, actions) or kernels.step(table, observations) >= 0:
            self._take_checked_actions(table, actions)
            kernels.step(table, observations)
        if self.observation_mode != "flat":
            observations = self._observe_all(table)
        terminations, truncations = self._all_false.copy(), self._all_false.copy()
        terminated, truncated = self._ending(table)
        if terminated or truncated:
            self.agents = []
            terminations, truncations = (
                dict.fromkeys(names, terminated),
                dict.fromkeys(names, truncated),
            )
        self._show_if_human()
        return (
            dict(zip(names, observations)),  # noqa: B905
            dict(zip(names, table.rewards.tolist())),  # noqa: B905
            terminations,
            truncations,
            self._infos(table),
        )

    def _took_plain_actions(self, table: kernels.Table, actions: Any) -> bool:
        """The quick way, for a dict of integers. The engine checks their range."""
        try:
            values = (self._no_actions | actions).values()
            struct.pack_into(self._packed_actions, table.episode.actions.data, 0, *values)
        except (TypeError, struct.error):
            return False
        return bool not in map(type, values)

    def _take_checked_actions(self, table: kernels.Table, actions: Any) -> None:
        if not isinstance(actions, Mapping):
            raise TypeError(f"actions must map agents' names to arms; got {checks.shown(actions)}.")
        for name in actions.keys() - self._no_actions.keys():
            raise ValueError(checks.unknown("agent", name, self._names))
        episode, slot = table.episode, table.episode.clock.slot
        for agent in np.flatnonzero(episode.clock.active).tolist():
            name = self._names[agent]
            if name not in actions:
                raise ValueError(f"{name} decides in slot {slot}, but its action is missing.")
            episode.actions[agent] = as_arm(actions[name], agent, self.problem.n_arms, slot)


def parallel_env(problem: Problem | str | None = None, **options: Any) -> ParallelBandit:
    """The environment in PettingZoo's parallel form: one step plays one slot.

    Args:
        problem: A `Problem` or a scenario's name.
        **options: Any setting of `Problem`, and `observation_mode` ("flat" or "dict"),
            `reward_mode` ("earned", "observed" or "team"), `by_sender`, `max_cycles` and
            `render_mode` ("ansi", "rgb_array" or "human").
    """
    return ParallelBandit(problem, **options)
