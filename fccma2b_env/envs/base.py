"""What the forms of the environment share: options, seeding, totals and rendering."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from fccma2b_env.engine.episode import REWARD_MODES, Stats, require_room, stats_of
from fccma2b_env.envs import observations
from fccma2b_env.envs.actions import agent_name
from fccma2b_env.envs.kernels import Table
from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import episode_seed
from fccma2b_env.problem.settings import CHECKS

RENDER_MODES = ("ansi", "rgb_array", "human")
METADATA = {"name": "fccma2b_v0", "render_modes": list(RENDER_MODES), "render_fps": 10}

_OPTIONS = ("problem", "observation_mode", "reward_mode", "by_sender", "max_cycles", "render_mode")


class _SetOnce:
    """An attribute from which buffers are sized, so that it must not change."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, env: Any, value: Any) -> None:
        if self.name in vars(env):
            raise AttributeError(f"{self.name} cannot be changed. Build a new environment.")
        vars(env)[self.name] = value


def set_once() -> Any:
    return _SetOnce()


class BaseEnv:
    """One problem, played one episode at a time.

    Args:
        problem: A `Problem` or a scenario's name. Its settings can also be given as keywords.
        observation_mode: "flat" for one float32 Box, or "dict" for exact values.
        reward_mode: "earned", "observed" (0 for external pulls) or "team" (shared equally).
        by_sender: Add each sender's counts and means to the observation.
        max_cycles: Truncate after this many slots, if that is before the horizon.
        render_mode: None, "ansi", "rgb_array" or "human".
    """

    problem: Problem = set_once()
    observation_mode: str = set_once()
    reward_mode: str = set_once()
    by_sender: bool = set_once()

    def __init__(
        self,
        problem: Problem | str | None = None,
        *,
        observation_mode: str = "flat",
        reward_mode: str = "earned",
        by_sender: bool = False,
        max_cycles: int | None = None,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        for name in settings.keys() - CHECKS:
            raise TypeError(checks.unknown("keyword", name, [*CHECKS, *_OPTIONS]))
        if not isinstance(by_sender, bool):
            raise ValueError(f"by_sender must be True or False; got {by_sender!r}.")
        self.problem = as_problem(problem, **settings)
        self.observation_mode = checks.choice(
            "observation_mode", observation_mode, observations.OBSERVATION_MODES
        )
        self.reward_mode = checks.choice("reward_mode", reward_mode, REWARD_MODES)
        self.render_mode = (
            None if render_mode is None else checks.choice("render_mode", render_mode, RENDER_MODES)
        )
        self.by_sender = by_sender
        self.max_cycles = max_cycles
        self._require_room(by_sender)
        self.last_episode: Stats | None = None
        self._names = tuple(map(agent_name, range(self.problem.n_agents)))
        self._current: tuple[Instance, Table] | None = None
        self._is_running = False
        self._renderer: Any = None

    def _require_room(self, by_sender: bool, copies: int = 1) -> None:
        # Observations, their spaces' bounds and the state's.
        beside = 32 * self.problem.n_agents * observations.flat_size(self.problem, by_sender)
        require_room(self.problem, by_sender, copies=copies, beside=beside // min(copies, 2))

    @property
    def max_cycles(self) -> int | None:
        return self._max_cycles

    @max_cycles.setter
    def max_cycles(self, value: int | None) -> None:
        self._max_cycles = None if value is None else checks.whole("max_cycles", value, 1)
        self._last_slot = min(self.problem.horizon, self._max_cycles or self.problem.horizon)

    def _started(self) -> tuple[Instance, Table]:
        if self._current is None:
            raise RuntimeError("No episode has started. Call reset() first.")
        return self._current

    def _running_table(self) -> Table:
        table = self._started()[1]
        if not self._is_running:
            raise RuntimeError("The episode has ended. Call reset() before the next step().")
        return table

    @property
    def instance(self) -> Instance:
        """The ground truth of this episode."""
        return self._started()[0]

    def stats(self) -> Stats:
        """This episode's totals so far."""
        return stats_of(self._started()[1].episode, self.problem)

    def _next_instance(self, seed: int | None) -> Instance:
        return self.problem.instance(episode_seed(seed, self._current and self._current[0].seed))

    def _begin(self, instance: Instance, by_sender: bool = False) -> Table:
        table = observations.new_table(
            instance,
            self.by_sender or by_sender,
            is_flat=self.observation_mode == "flat",
            reward_mode=REWARD_MODES.index(self.reward_mode),
        )
        self._current, self._is_running = (instance, table), True
        return table

    def _ending(self, table: Table) -> tuple[bool, bool]:
        """Whether the episode is now terminated and truncated; if either, its totals are kept."""
        slot = table.episode.clock.slot
        if slot <= self._last_slot:
            return False, False
        self._is_running, self.last_episode = False, self.stats()
        return slot > self.problem.horizon, slot <= self.problem.horizon

    def _observe(self, table: Table, agent: int) -> Any:
        return observations.observe(table, agent, self.observation_mode, self.by_sender)

    def _observe_all(self, table: Table) -> Any:
        if table.is_flat:
            return observations.flat_observations(table, 0, len(self._names), self.by_sender)
        return [self._observe(table, agent) for agent in range(len(self._names))]

    def _new_observation_space(self) -> spaces.Space[Any]:
        return observations.observation_space(self.problem, self.observation_mode, self.by_sender)

    def _show_if_human(self) -> None:
        if self.render_mode == "human":
            self.render()

    def render(self, *_: Any) -> Any:  # RLlib passes an argument
        """Text for "ansi", an image for "rgb_array", and a window for "human"."""
        if self.render_mode is None:
            return None
        if self._renderer is None:
            from fccma2b_env.envs.rendering import Renderer

            self._renderer = Renderer(self.render_mode)
        instance, table = self._started()
        return self._renderer.render(instance, table.episode)

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_renderer": None}


class MultiAgentEnv(BaseEnv):
    """What the two PettingZoo forms share."""

    def __init__(self, problem: Problem | str | None = None, **options: Any) -> None:
        super().__init__(problem, **options)
        self.possible_agents = list(self._names)
        self.agents: list[str] = []
        self.observation_spaces = {name: self._new_observation_space() for name in self._names}
        self.action_spaces = {name: spaces.Discrete(self.problem.n_arms) for name in self._names}
        size = self.problem.n_arms + len(self._names) * observations.flat_size(self.problem, False)
        self.state_space = spaces.Box(0, 1, (size,), np.float32)

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> NDArray[np.float32]:
        """For centralised critics: the true means, then every agent's flat observation."""
        instance, table = self._started()
        rows = observations.flat_observations(table, 0, len(self._names), False)
        return np.concatenate([instance.means, rows.ravel()], dtype=np.float32)

    def _infos(self, table: Table) -> dict[str, dict[str, Any]]:
        flags = table.episode.clock.active.tolist()
        return {name: {"active": flag} for name, flag in zip(self._names, flags)}  # noqa: B905
