"""The PettingZoo turn-based form: one step is one deciding agent's pull."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pettingzoo import AECEnv

from fccma2b_env.engine import stepping
from fccma2b_env.engine.episode import Episode
from fccma2b_env.engine.rewards import still_owed
from fccma2b_env.envs.base import new_metadata, refuse_settings_in
from fccma2b_env.envs.multi_agent import MultiAgentEnv
from fccma2b_env.players.actions import set_action
from fccma2b_env.players.player import Player
from fccma2b_env.problem.problem import Problem


class TurnBasedBandit(MultiAgentEnv, AECEnv):  # type: ignore[misc]
    """PettingZoo's turn-based form: a step is one deciding agent's turn."""

    metadata = new_metadata(is_parallelizable=False)

    def reset(self, seed: int | None = None, options: object = None) -> None:
        refuse_settings_in(options)
        self._batched: list[Player] = []
        self._after_start(self._reset(seed))
        self._show_if_human()

    def _admit(self, players: Sequence[Player]) -> None:
        super()._admit(players)
        self._batched += [player for player in players if player.batched]

    def _after_start(self, episode: Episode) -> None:
        self.rewards = dict.fromkeys(self._names, 0.0)
        self._cumulative_rewards = dict(self.rewards)
        self._skip_agent_selection = None
        self._play(self._skip_empty_slots, episode)
        self._first_slot = episode.clock.slot
        self._open_slot(episode, (False, False))  # if nobody ever decides, one step ends it

    @property
    def _has_stepped(self) -> bool:
        return self._turn > 0 or super()._has_stepped

    def _skip_empty_slots(self, episode: Episode) -> NDArray[np.float64]:
        """Move to the next slot in which somebody decides, and return what was paid on the way."""
        clock = episode.clock
        paid = episode.rewards.unpaid.copy()
        while clock.n_deciders == 0 and clock.slot <= self._last_slot:
            stepping.play_turns(episode, 0, 0, self._last_slot + 1)
            paid += episode.rewards.unpaid
        return paid

    def _open_slot(self, episode: Episode, ending: tuple[bool, bool]) -> None:
        clock = episode.clock
        self.terminations, self.truncations = (dict.fromkeys(self._names, each) for each in ending)
        self.infos = self._infos(episode)
        # Decisions are simultaneous, so nobody sees a turn before the slot ends.
        self._seen = dict(
            zip(self._names, self._spec.of_each_agent(episode.observable), strict=True)
        )
        self._state = super().state()
        self._turn = 0
        self.agent_selection = self._names[
            clock.deciders[0] if clock.slot <= self._last_slot else 0
        ]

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

    def step(self, action: object) -> None:
        name = self.agents and self.agent_selection
        if name and (self.terminations[name] or self.truncations[name]):
            self._was_dead_step(action)
            return
        episode = self._running_episode()
        clock = episode.clock
        turn = self._turn
        has_turn = clock.slot <= self._last_slot
        ends_slot = not has_turn or turn + 1 == clock.n_deciders
        if has_turn:
            # A batched policy reads the episode itself, so it must decide before any turn shows.
            for player in self._batched:
                if turn == 0 and clock.active[player.index]:
                    player.act()
            set_action(episode, int(clock.deciders[turn]), action, self.action_mode)
            self._play(stepping.play_turns, episode, turn, turn + 1, self._last_slot + 1)
        self._cumulative_rewards[self.agent_selection] = 0.0
        if ends_slot:
            paid = self._play(self._skip_empty_slots, episode)
            ending = self._ending(episode)
            if any(ending):
                paid += still_owed(episode.rewards)
            self._open_slot(episode, ending)
            self._show_if_human()
        else:
            paid = episode.rewards.unpaid
            self._turn = turn + 1
            self.infos = self._infos(episode) if self.regret_in_infos else self.infos
            self.agent_selection = self._names[clock.deciders[turn + 1]]
        self.rewards = dict(zip(self._names, paid.tolist(), strict=True))
        self._accumulate_rewards()


def env(problem: Problem | str | None = None, **options: Any) -> TurnBasedBandit:
    """The environment in PettingZoo's AEC form. It takes the same arguments as `parallel_env`.

    Only deciding agents are selected, and each is paid at once; with a payoff, in the slot's last
    step. Observations change when the slot ends.
    """
    return TurnBasedBandit(problem, **options)
