"""The Gymnasium form: one learner among teammates that follow a policy."""

from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence

from fccma2b_env.engine.rewards import still_owed
from fccma2b_env.engine.spec import EpisodeSpec
from fccma2b_env.envs import spaces
from fccma2b_env.envs.base import BaseEnv, new_metadata, refuse_settings_in
from fccma2b_env.envs.specs import as_problem_spec
from fccma2b_env.players.actions import set_action
from fccma2b_env.players.player import Player, new_players
from fccma2b_env.players.runner import EpisodeRunner
from fccma2b_env.policy.declarations import episode_spec_of, refuse_if_unsuited
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem

_ASSIGNED = -1  # Gymnasium's `np_random_seed` once a generator has been assigned


class SingleAgentBandit(BaseEnv, gymnasium.Env[Any, Any]):  # type: ignore[misc]
    """A step is one decision of the learner, and pays all that it is paid until its next.

    Args:
        learner: The learner's index, or its name, such as "agent_2"; by default the first
            agent that is no server.
        teammates: A policy for all the others, or a list with one for each of them.
        **options: As for `parallel_env`. `action_mode` and `running_totals` are the learner's.
    """

    metadata = new_metadata()

    def __init__(
        self,
        problem: Problem | str | None = None,
        *,
        learner: int | str | None = None,
        teammates: Any = "aae-lcb",
        **options: Any,
    ) -> None:
        super().__init__(problem, **options)
        if learner is None:
            learner = int(self.problem.clients[0])
        if isinstance(learner, str):
            learner = self._names.index(checks.choice("learner", learner, self._names))
        self.learner = checks.whole("learner", learner, 0, self.problem.n_agents - 1)
        if self.learner in self.problem.servers:
            raise ValueError(f"learner is {self.learner}, a server, which never decides.")
        self._policies: list[Any] = [*as_team(teammates, self.problem.n_agents - 1)]
        self._policies.insert(self.learner, None)
        refuse_if_unsuited(self._policies, self.problem)
        self._require_room(episode_spec_of(self.problem, self._policies))
        self.observation_space = spaces.observation_space(self._spec)
        self.action_space = spaces.action_space(self._spec, self.action_mode)

    @property
    def spec(self) -> EnvSpec | None:
        return vars(self).get("spec")

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        vars(self)["spec"] = spec and as_problem_spec(spec)

    def reset(
        self, *, seed: int | None = None, options: object = None
    ) -> tuple[Any, dict[str, Any]]:
        refuse_settings_in(options)
        is_driven = seed is None and self._np_random_seed == _ASSIGNED
        instance = self._next_instance(int(self.np_random.integers(2**53)) if is_driven else seed)
        if self.problem.vary:
            refuse_if_unsuited(self._policies, instance.problem)
        super().reset(seed=None if seed is None else instance.seed)
        self._start_runner(instance, None)
        return self._observation_and_info()

    def _start_runner(self, instance: Instance[Problem], learner: Player | None) -> None:
        players = new_players(self._policies, instance, instance.seed)
        own_comm_spec = (
            self._comm_spec_here(learner) if learner else self._default_comm_spec(instance.problem)
        )
        comm_specs = tuple(player.comm_spec if player else own_comm_spec for player in players)
        by_sender = self.by_sender or any(each and each.by_sender for each in [*players, learner])
        episode = self._start(instance, EpisodeSpec(instance.problem, comm_specs, by_sender))
        if learner:
            learner.join(episode)
        self._first_is_stale = False
        self._runner = self._play(EpisodeRunner, self._started(), players)
        self._play(self._runner.advance, self._last_slot)
        self._first_slot = episode.clock.slot

    def _admit(self, players: Sequence[Player]) -> None:
        learner = players[self.learner]
        episode_spec = self._started().spec
        comm_spec = self._comm_spec_here(learner)
        lacks_senders = learner.reads_senders and not episode_spec.by_sender
        if comm_spec.speaks or lacks_senders or comm_spec != episode_spec.comm_specs[self.learner]:
            self._refuse_if_stepped()
            before = self._observation()
            self._start_runner(self.instance, learner)
            self._first_is_stale = not data_equivalence(before, self._observation(), exact=True)

    def _corrected(self, observation: Any) -> Any:
        """A learner that answers in its sleep changes the slots that `reset` has played."""
        return (
            self._observation() if self._first_is_stale and not self._has_stepped else observation
        )

    def step(self, action: object) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        episode = self._running_episode()
        if episode.clock.slot <= self._last_slot:  # else the learner never got a slot
            set_action(episode, self.learner, action, self.action_mode)
            self._play(self._runner.ask_python_agents)
            self._play(self._runner.advance, self._last_slot)
        reward = float(episode.rewards.unpaid[self.learner])
        episode.rewards.unpaid[:] = 0
        observation, info = self._observation_and_info()
        terminated, truncated = self._ending(episode)
        if terminated or truncated:
            reward += float(still_owed(episode.rewards)[self.learner])
        return observation, reward, terminated, truncated, info

    def _observation(self) -> Any:
        return self._spec.of_agent(self._runner.episode.observable, self.learner)

    def _observation_and_info(self) -> tuple[Any, dict[str, Any]]:
        self._show_if_human()
        return self._observation(), self._info(self._runner.episode, self.learner)
