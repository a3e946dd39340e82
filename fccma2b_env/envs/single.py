"""The Gymnasium form: one learner among teammates that follow a policy."""

from typing import Any

import gymnasium
from gymnasium import spaces

from fccma2b_env.envs.actions import as_arm
from fccma2b_env.envs.base import METADATA, BaseEnv
from fccma2b_env.envs.match import Match, Player, wants_senders
from fccma2b_env.policy.contract import declared
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem


class SingleAgentBandit(BaseEnv, gymnasium.Env[Any, Any]):  # type: ignore[misc]
    """A step is one decision of the learner, and pays all that it is paid until its next.

    Args:
        learner: The learner's index, or its name, such as "agent_2".
        teammates: A policy for all the others, or a list with one for each of them.
        **options: As for `parallel_env`.
    """

    metadata = METADATA

    def __init__(
        self,
        problem: Problem | str | None = None,
        *,
        learner: int | str = 0,
        teammates: Any = "aae-lcb",
        **options: Any,
    ) -> None:
        super().__init__(problem, **options)
        if isinstance(learner, str):
            learner = self._names.index(checks.choice("learner", learner, self._names))
        self.learner = checks.whole("learner", learner, 0, self.problem.n_agents - 1)
        self._policies = as_team(teammates, self.problem.n_agents - 1)
        self._policies.insert(self.learner, None)
        if any(declared(policy, "by_sender") for policy in self._policies):
            self._require_room(by_sender=True)
        self.observation_space = self._new_observation_space()
        self.action_space = spaces.Discrete(self.problem.n_arms)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        instance = self._next_instance(seed)
        super().reset(seed=None if seed is None else instance.seed)
        players = [
            None if policy is None else Player(policy, instance, index)
            for index, policy in enumerate(self._policies)
        ]
        self._match = Match(self._begin(instance, wants_senders(players)), players)
        self._match.advance(self._last_slot)
        return self._outlook()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        table = self._running_table()
        episode, slot = table.episode, table.episode.clock.slot
        if slot <= self._last_slot:  # else the learner never got a slot
            episode.actions[self.learner] = as_arm(action, self.learner, self.problem.n_arms, slot)
            self._match.ask_outsiders()
            self._match.advance(self._last_slot)
        reward = float(table.rewards[self.learner])
        table.rewards[:] = 0
        observation, info = self._outlook()
        return observation, reward, *self._ending(table), info

    def _outlook(self) -> tuple[Any, dict[str, Any]]:
        table = self._match.table
        self._show_if_human()
        return self._observe(table, self.learner), {
            "active": bool(table.episode.clock.active[self.learner])
        }
