"""The PettingZoo turn-based form: one step is one deciding agent's pull."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pettingzoo import AECEnv

from fccma2b_env.envs import kernels
from fccma2b_env.envs.actions import as_arm
from fccma2b_env.envs.base import METADATA, MultiAgentEnv
from fccma2b_env.problem.problem import Problem


class TurnBasedBandit(MultiAgentEnv, AECEnv):  # type: ignore[misc]
    metadata = METADATA | {"is_parallelizable": False}

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        table = self._begin(self._next_instance(seed))
        self.agents = list(self._names)
        self.rewards = dict.fromkeys(self._names, 0.0)
        self._cumulative_rewards = dict(self.rewards)
        self._skip_agent_selection = None
        self._open_slot(table)
        self._show_if_human()

    def _open_slot(self, table: kernels.Table) -> NDArray[np.float64]:
        """Move to the next slot in which somebody decides, and return what was paid on the way."""
        clock, paid = table.episode.clock, table.rewards.copy()
        while clock.n_deciders == 0 and clock.slot <= self._last_slot:
            kernels.play_turns(table, 0, 0, self._last_slot + 1)
            paid += table.rewards
        terminated, truncated = self._ending(table)
        self.terminations = dict.fromkeys(self._names, terminated)
        self.truncations = dict.fromkeys(self._names, truncated)
        self.infos = self._infos(table)
        # Decisions are simultaneous, so nobody sees a turn before the slot ends.
        self._seen = dict(zip(self._names, self._observe_all(table), strict=True))
        self._state = super().state()
        self._turn = 0
        self.agent_selection = self._names[clock.deciders[0] if self._is_running else 0]
        return paid

    def observe(self, agent: str) -> Any:
        self._started()
        seen = self._seen[agent]
        return (
            {part: value.copy() for part, value in seen.items()}
            if isinstance(seen, dict)
            else seen.copy()
        )

    def state(self) -> NDArray[np.float32]:
        self._started()
        return self._state.copy()

    def last(self, observe: bool = True) -> Any:
        self._started()
        return super().last(observe)

    def step(self, action: Any) -> None:
        if self.agents and not self._is_running:
            self._was_dead_step(action)
            return
        table = self._running_table()
        episode, clock, turn = table.episode, table.episode.clock, self._turn
        agent, ends_slot = int(clock.deciders[turn]), turn + 1 == clock.n_deciders
        episode.actions[agent] = as_arm(action, agent, self.problem.n_arms, clock.slot)
        self._cumulative_rewards[self.agent_selection] = 0.0
        kernels.play_turns(table, turn, turn + 1, self._last_slot + 1)
        if ends_slot:
            paid = self._open_slot(table)
            self._show_if_human()
        else:
            paid, self._turn = table.rewards, turn + 1
            self.agent_selection = self._names[clock.deciders[turn + 1]]
        self.rewards = dict(zip(self._names, paid.tolist(), strict=True))
        self._accumulate_rewards()


def env(problem: Problem | str | None = None, **options: Any) -> TurnBasedBandit:
    """The environment in PettingZoo's AEC form. It takes the same arguments as `parallel_env`.

    Only deciding agents are selected, and each is paid at once. Observations change when the
    slot ends.
    """
    return TurnBasedBandit(problem, **options)
