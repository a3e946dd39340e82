"""The PettingZoo parallel form: one step plays one slot."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from fccma2b_env.engine import stepping
from fccma2b_env.engine.episode import Episode
from fccma2b_env.engine.rewards import still_owed
from fccma2b_env.envs.base import new_metadata, refuse_settings_in
from fccma2b_env.envs.multi_agent import MultiAgentEnv
from fccma2b_env.players.actions import set_action
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem

_ByAgent = dict[str, Any]


class ParallelBandit(MultiAgentEnv, ParallelEnv):  # type: ignore[misc]
    """PettingZoo's parallel form: a step is one slot."""

    metadata = new_metadata(is_parallelizable=True)

    def __init__(self, problem: Problem | str | None = None, **options: Any) -> None:
        super().__init__(problem, **options)
        self._flat_shape = (len(self._names), 0 if self._spec.is_dict else self._spec.size)
        self._packed_actions = f"{len(self._names)}q"
        # Copying a dict is several times as fast as building one.
        self._no_actions = dict.fromkeys(self._names, -1)
        self._all_false = dict.fromkeys(self._names, False)

    def reset(self, seed: int | None = None, options: object = None) -> tuple[_ByAgent, _ByAgent]:
        refuse_settings_in(options)
        episode = self._reset(seed)
        self._show_if_human()
        observations = self._spec.of_each_agent(episode.observable)
        return dict(zip(self._names, observations, strict=True)), self._infos(episode)

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[_ByAgent, _ByAgent, _ByAgent, _ByAgent, _ByAgent]:
        episode = self._running_episode()
        names = self._names
        form = self._spec.flat_form
        observations: Any = np.empty(self._flat_shape, np.float32)
        if not (
            self._took_plain_actions(episode, actions)
            and self._play(stepping.step, episode, form, observations)
        ):
            self._take_checked_actions(episode, actions)
            self._play(stepping.step, episode, form, observations)
        if self._spec.is_dict:
            observations = self._spec.of_each_agent(episode.observable)
        elif self.observation_mode == "arms":
            observations = observations.reshape(-1, *self._spec.shape)
        terminations = self._all_false.copy()
        truncations = self._all_false.copy()
        terminated, truncated = self._ending(episode)
        paid = episode.rewards.unpaid
        if terminated or truncated:
            self.agents = []
            paid = paid + still_owed(episode.rewards)
            terminations = dict.fromkeys(names, terminated)
            truncations = dict.fromkeys(names, truncated)
        self._show_if_human()
        return (
            dict(zip(names, observations)),  # noqa: B905
            dict(zip(names, paid.tolist())),  # noqa: B905
            terminations,
            truncations,
            self._infos(episode),
        )

    def _took_plain_actions(self, episode: Episode, actions: Any) -> bool:
        """The quick way, for a dict of integers. The engine checks their range."""
        try:
            values = (self._no_actions | actions).values()
            struct.pack_into(self._packed_actions, episode.actions.data, 0, *values)
        except (TypeError, struct.error):
            return False
        return self.action_mode == "arm" and bool not in map(type, values)

    def _take_checked_actions(self, episode: Episode, actions: Any) -> None:
        if not isinstance(actions, Mapping):
            raise TypeError(f"actions must map agents' names to arms; got {checks.shown(actions)}.")
        if unknown := actions.keys() - self._no_actions.keys():
            raise ValueError(checks.unknown("agent", unknown.pop(), self._names))
        slot = episode.clock.slot
        for agent in np.flatnonzero(episode.clock.active).tolist():
            name = self._names[agent]
            if name not in actions:
                raise ValueError(f"{name} decides in slot {slot}, but its action is missing.")
            set_action(episode, agent, actions[name], self.action_mode)


def parallel_env(problem: Problem | str | None = None, **options: Any) -> ParallelBandit:
    """The environment in PettingZoo's parallel form: one step plays one slot.

    Args:
        problem: A `Problem` or a scenario's name.
        **options: Any setting of `Problem`, and `observation_mode` ("flat", "arms" or
            "dict"), `reward_mode` ("masked", "earned", "observed", "team" or "regret"),
            `action_mode` ("arm", "broadcast", "address", or "signal" with `n_symbols`),
            `running_totals`, `common_reward`, `by_sender`, `regret_in_infos`, `max_cycles` and
            `render_mode` ("ansi", "rgb_array" or "human"). A task's name brings the options that
            the task needs.

    Example:
        >>> env = parallel_env(n_arms=5, n_agents=2, horizon=10)
        >>> observations, infos = env.reset(seed=0)
        >>> observations, rewards, terminations, truncations, infos = env.step(
        ...     {"agent_0": 3, "agent_1": 0}
        ... )
        >>> env.stats().pulls
        array([[0, 0, 0, 1, 0],
               [1, 0, 0, 0, 0]])
    """
    return ParallelBandit(problem, **options)
