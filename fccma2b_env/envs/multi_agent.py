"""What the two PettingZoo forms share."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.utils import seeding
from numpy.typing import NDArray

from fccma2b_env.engine.episode import Episode
from fccma2b_env.envs import spaces
from fccma2b_env.envs.base import BaseEnv
from fccma2b_env.problem.problem import Problem


class MultiAgentEnv(BaseEnv):
    """What PettingZoo's two forms share: agents by name, their spaces, and the state."""

    def __init__(self, problem: Problem | str | None = None, **options: Any) -> None:
        super().__init__(problem, **options)
        names = self._names
        self.possible_agents = list(names)
        self.agents: list[str] = []
        self.observation_spaces = {name: spaces.observation_space(self._spec) for name in names}
        self.action_spaces = {
            name: spaces.action_space(self._spec, self.action_mode) for name in names
        }
        self.state_space = spaces.state_space(self._state_spec)
        self._np_random: np.random.Generator | None = None

    @property
    def np_random(self) -> np.random.Generator:
        """For wrappers that draw. A reset seeds it; the episode never uses it."""
        if self._np_random is None:
            self._np_random = seeding.np_random(self._last_seed)[0]
        return self._np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._np_random = generator

    def _reset(self, seed: int | None) -> Episode:
        if seed is not None or self._last_seed is None:
            self._np_random = None
        episode = self._start(self._next_instance(seed))
        self.agents = list(self._names)
        return episode

    def observation_space(self, agent: str) -> Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> NDArray[np.float32]:
        """For centralised critics: the true means, then every agent's flat observation."""
        return self._state_now()

    def _infos(self, episode: Episode) -> dict[str, dict[str, Any]]:
        if self.regret_in_infos:
            return {name: self._info(episode, agent) for agent, name in enumerate(self._names)}
        flags = episode.clock.active.tolist()
        return {name: {"active": flag} for name, flag in zip(self._names, flags)}  # noqa: B905
