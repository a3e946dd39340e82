"""Policies playing an episode: compiled rules inside the engine, the others through `act`."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fccma2b_env.engine import team as engine
from fccma2b_env.engine.clock import NEVER
from fccma2b_env.engine.view import new_view
from fccma2b_env.envs.actions import agent_name, as_arm
from fccma2b_env.envs.kernels import Table
from fccma2b_env.envs.observations import OBSERVATION_MODES, observe
from fccma2b_env.policy.contract import declared, invalid_arm, new_agent
from fccma2b_env.policy.rule_agent import RuleAgent
from fccma2b_env.policy.rules import rule_of
from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance

_SECONDS_PER_CALL = 0.02  # compiled code cannot hear Ctrl-C, so it returns this often
_MOST_WORK_PER_CALL = 2**19


class Player:
    """An agent, and the observations that it asks for."""

    def __init__(self, policy: Any, instance: Instance, index: int) -> None:
        self.agent = agent = new_agent(policy, instance, index, instance.seed)
        mode = declared(policy, "observation_mode", declared(agent, "observation_mode", "dict"))
        self.mode = checks.choice("observation_mode", mode, OBSERVATION_MODES)
        self.by_sender = bool(declared(policy, "by_sender") or declared(agent, "by_sender"))


def wants_senders(players: Sequence[Player | None]) -> bool:
    return any(player is not None and player.by_sender for player in players)


class Match:
    """An episode and its players. A player of None is a learner, whose turns `advance` stops at."""

    def __init__(
        self,
        table: Table,
        players: Sequence[Player | None],
        checkpoints: Any = (),
    ) -> None:
        self.table, self.players = table, players
        episode = table.episode
        n_agents, n_arms = episode.local.shape
        self._compiled = {
            index: player.agent
            for index, player in enumerate(players)
            if player is not None and type(player.agent) is RuleAgent
        }
        compiled = [self._compiled.get(index) for index in range(n_agents)]
        view = new_view(
            episode.knowledge,
            episode.last_pulls,
            episode.local,
            [0 if agent is None else agent.key for agent in compiled],
            [np.zeros((0, n_arms)) if agent is None else agent.memory for agent in compiled],
            seats=episode.clock.deciders,
            chosen=episode.actions,
            n_agents=n_agents,
            horizon=episode.clock.horizon,
        )
        self.team = engine.Team(
            shown=view,
            has_outsiders=len(self._compiled) < n_agents,
            checkpoints=np.append(np.asarray(checkpoints, dtype=np.int64), NEVER),
            curve=np.zeros(len(checkpoints)),
            is_paid=None in players,
            reward_mode=table.reward_mode,
            rewards=table.rewards,
        )
        self._budget = 256
        self._link_rules()

    def _link_rules(self) -> None:
        rules, parameters = np.zeros((2, len(self.players)), dtype=np.int64)
        for index, agent in self._compiled.items():
            rule = rule_of(agent.policy)
            rules[index], parameters[index] = rule.address, rule.parameters.address
        self.team.rules, self.team.parameters = rules, parameters
        ends = np.flatnonzero(np.append(parameters[1:] != parameters[:-1], True))
        self.team.last_alike = ends[ends.searchsorted(np.arange(len(rules)))].astype(np.uint32)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._link_rules()

    def advance(self, last_slot: int, on_progress: Callable[[int], None] | None = None) -> None:
        """Play through `last_slot`, or until a learner must decide."""
        episode, team = self.table.episode, self.team
        next_report = time.perf_counter() + _SECONDS_PER_CALL
        while True:
            started = time.perf_counter()
            status = engine.play(episode, team, last_slot, self._budget)
            now = time.perf_counter()
            if status == engine.FINISHED:
                return
            if status == engine.INVALID_ARM:
                agent = team.shown.index
                raise invalid_arm(
                    agent_name(agent), episode.actions[agent], team.shown.n_arms, episode.clock.slot
                )
            if status == engine.PAUSED:
                growth = min(16.0, _SECONDS_PER_CALL / max(now - started, 1e-9))
                self._budget = min(_MOST_WORK_PER_CALL, 1 + int(self._budget * growth))
            elif any(self.players[agent] is None for agent in self._deciders()):
                return
            else:
                self.ask_outsiders()
            if on_progress is not None and now > next_report:
                next_report = now + _SECONDS_PER_CALL
                on_progress(episode.clock.slot - 1)

    def _deciders(self) -> list[int]:
        clock = self.table.episode.clock
        return clock.deciders[: clock.n_deciders].tolist()

    def ask_outsiders(self) -> None:
        """Fill in this slot's actions of the players that are plain Python."""
        episode = self.table.episode
        n_arms, slot = episode.local.shape[1], episode.clock.slot
        for index in self._deciders():
            player = self.players[index]
            if player is not None and index not in self._compiled:
                action = player.agent.act(observe(self.table, index, player.mode, player.by_sender))
                episode.actions[index] = as_arm(action, index, n_arms, slot)
        self.team.answered_slot = slot
