"""Policies playing an episode: compiled rules inside the engine, the others through `act`."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine import rollout as engine
from fccma2b_env.engine.episode import DispatchingEpisode, n_curves, payoff_of
from fccma2b_env.engine.model.clock import NEVER
from fccma2b_env.engine.payoff import blame_payoff
from fccma2b_env.engine.plans import start_plan
from fccma2b_env.engine.simulator import Simulator
from fccma2b_env.engine.spec import EpisodeSpec, agent_name
from fccma2b_env.engine.view_setup import NO_RULE, AgentSetup, new_view, shape_of, start_view
from fccma2b_env.players.actions import set_action
from fccma2b_env.players.player import HOOKS, Player, can_play_again, new_players
from fccma2b_env.policy.contract import invalid_arm
from fccma2b_env.policy.declarations import Policy
from fccma2b_env.policy.machine_code import machine_code_of
from fccma2b_env.policy.plans import Plan
from fccma2b_env.problem.checks import frozen
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import rule_key

_SECONDS_PER_CALL = 0.02  # compiled code cannot hear Ctrl-C, so it returns this often
_FIRST_BUDGET = 2**10
_MOST_WORK_PER_CALL = 2**19
_MOST_KEPT = 1_000  # players, of the problems that `vary` draws


class Team:
    """One policy for each agent, which start episode after episode in the same memory."""

    def __init__(self, policies: Sequence[Policy], checkpoints: Any = ()) -> None:
        self._policies = policies
        self._checkpoints = checkpoints
        self._simulator = Simulator()
        self._can_play_again = can_play_again(policies)
        self._kept: dict[Problem, tuple[list[Player], EpisodeSpec]] = {}

    def start(self, instance: Instance[Problem]) -> "EpisodeRunner":
        """An episode at slot 1. The last one is gone."""
        players, spec = self._kept.get(instance.problem) or self._new_players(instance)
        if self._can_play_again:
            for player in players:
                player.agent.key = rule_key(instance.seed, player.index)
        self._simulator.start(instance, spec)
        return EpisodeRunner(self._simulator, players, self._checkpoints)

    def _new_players(self, instance: Instance[Problem]) -> tuple[list[Player], EpisodeSpec]:
        players = new_players(self._policies, instance, instance.seed)
        comm_specs = tuple(player.comm_spec for player in players)
        spec = EpisodeSpec(
            instance.problem, comm_specs, any(player.by_sender for player in players)
        )
        if self._can_play_again and len(self._kept) * len(players) < _MOST_KEPT:
            self._kept[instance.problem] = players, spec
        return players, spec


class EpisodeRunner:
    """An episode and its players. A player of None is a learner, whose turns `advance` stops at."""

    def __init__(
        self, simulator: Simulator, players: Sequence[Player | None], checkpoints: Any = ()
    ) -> None:
        self.episode = simulator.episode
        self.players = players
        self._problem = simulator.spec.problem
        for player in filter(None, players):
            player.join(self.episode)
        self._learners = [index for index, player in enumerate(players) if player is None]
        self._compiled = {
            player.index: player.compiled for player in players if player and player.compiled
        }
        setups = [
            player.compiled.setup() if player and player.compiled else NO_RULE for player in players
        ]
        self._checkpoints = np.asarray(checkpoints, dtype=np.int64)
        shape = shape_of(setups), self._checkpoints.tobytes(), self._learners
        self.rollout = simulator.fitting(shape, lambda: self._new_rollout(setups))
        start_view(self.rollout.shown, setups)
        if isinstance(self.episode, DispatchingEpisode):
            self.rollout.shown._outbox = self.episode.dispatcher.outbox
            self.episode.dispatcher.hooks.call.shown = self.rollout.shown
        self._budget = _FIRST_BUDGET
        self._link_rules()

    def _new_rollout(self, setups: list[AgentSetup]) -> engine.Rollout:
        episode = self.episode
        n_agents = len(setups)
        view = new_view(
            episode.observable,
            setups,
            deciders=episode.clock.deciders,
            chosen=episode.actions,
            answers=episode.answers,
            n_agents=n_agents,
            horizon=episode.clock.horizon,
            external_pulls=self._problem.external_pulls,
            reward_sd=self._problem.gaussian_sd,
        )
        return engine.Rollout(
            shown=view,
            rules=np.zeros(n_agents, dtype=np.int64),
            parameters=np.zeros(n_agents, dtype=np.int64),
            last_alike=np.zeros(n_agents, dtype=np.uint32),
            has_python_agents=len(self._compiled) < n_agents,
            is_learner=frozen(np.array([player is None for player in self.players])),
            waiting=np.zeros(n_agents, dtype=np.uint32),
            checkpoints=frozen(np.append(self._checkpoints, NEVER)),
            curves=np.zeros((n_curves(episode), len(self._checkpoints))),
            is_paid=bool(self._learners),
        )

    def _link_rules(self) -> None:
        rules = self.rollout.rules
        parameters = self.rollout.parameters
        for index, agent in self._compiled.items():
            rule = machine_code_of(agent.policy)
            rules[index] = rule.address("choose")
            parameters[index] = rule.parameters.address
            player = self.players[index]
            if player and isinstance(self.episode, DispatchingEpisode):
                hooks = self.episode.dispatcher.hooks
                hooks.parameters[index] = parameters[index]
                for hook in filter(player.has_hook, HOOKS):
                    getattr(hooks, hook)[index] = rule.address(hook)
        engine.find_alike(self.rollout)
        self._is_linked = True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_is_linked": False}  # the addresses are this process's

    def advance(self, last_slot: int, on_progress: Callable[[int], None] | None = None) -> None:
        """Play through `last_slot`, or until a learner must decide. Before the next call, its
        action must then be set, and `ask_python_agents` be called."""
        episode = self.episode
        rollout = self.rollout
        if not self._is_linked:
            self._link_rules()
        next_report = time.perf_counter() + _SECONDS_PER_CALL
        while True:
            started = time.perf_counter()
            try:
                status = engine.play(episode, rollout, last_slot, self._budget)
            except Exception as error:
                blame_payoff(error, [payoff_of(episode)])
                raise
            now = time.perf_counter()
            if status == engine.FINISHED:
                return
            if status == engine.INVALID_ARM:
                agent = rollout.shown.index
                raise invalid_arm(
                    agent_name(agent),
                    episode.actions[agent],
                    rollout.shown.n_arms,
                    episode.clock.slot,
                )
            if status == engine.PAUSED:
                growth = min(16.0, _SECONDS_PER_CALL / max(now - started, 1e-9))
                self._budget = min(_MOST_WORK_PER_CALL, 1 + int(self._budget * growth))
            elif self._learners and any(episode.clock.active[self._learners]):
                return
            else:
                self.ask_python_agents()
            if on_progress is not None and now > next_report:
                next_report = now + _SECONDS_PER_CALL
                on_progress(episode.clock.slot - 1)

    def records(self) -> dict[str, NDArray[np.float64]]:
        """Return each agent's last value of each record, or NaN."""
        compiled = self.rollout.shown._records
        records = dict(zip(compiled.names, compiled.values, strict=True))
        for player in filter(None, self.players):
            for name, value in player.backend.records.items():
                by_agent = records.setdefault(name, np.full(len(self.players), np.nan))
                if np.isnan(by_agent[player.index]):  # a rule records later than its `start`
                    by_agent[player.index] = value
        return records

    def ask_python_agents(self) -> None:
        """Fill in this slot's actions, or plans, of the players that wait to be asked."""
        episode = self.episode
        rollout = self.rollout
        players = self.players
        actions = episode.actions
        n_arms = self._problem.n_arms
        for index in rollout.waiting[: rollout.n_waiting].tolist():
            if (player := players[index]) is None:
                continue
            action = player.act()
            action_mode = player.comm_spec.action_mode
            if type(action) is int and 0 <= action < n_arms and action_mode == "arm":  # for speed
                actions[index] = action
            elif isinstance(action, Plan):
                start_plan(episode.plans, index, *player.checked_plan(action))
            else:
                set_action(episode, index, action, action_mode)
