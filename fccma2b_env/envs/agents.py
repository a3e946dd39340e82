"""Agents for a loop that the user writes."""

from typing import Any

import numpy as np

from fccma2b_env.engine.comms.outbox import discard
from fccma2b_env.engine.episode import Episode
from fccma2b_env.engine.plans import planned_arm, start_plan, take_planned_arm
from fccma2b_env.engine.spec import n_send_choices
from fccma2b_env.envs.base import BaseEnv
from fccma2b_env.envs.vector import VectorBandit
from fccma2b_env.players.player import Player, new_players
from fccma2b_env.policy.declarations import refuse_if_unsuited
from fccma2b_env.policy.plans import Plan
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem.seeds import checked_seed, run_seeds


class EpisodeAgent:
    """A policy's agent, which refuses to carry what it has learnt into another episode."""

    def __init__(self, player: Player, env: BaseEnv) -> None:
        self.unwrapped = player.agent
        self._player = player
        self._env = env
        self._start = env._n_starts
        self._slot = 0
        self._planned = (0, 0)  # the last slot in which a plan decided, and its arm

    def act(self, observation: Any) -> Any:
        env = self._env
        player = self._player
        observation = env._corrected(observation)
        episode = env._started().episode
        clock = episode.clock
        slot = observation["slot"][0] if isinstance(observation, dict) else self._slot
        if env._n_starts != self._start or slot < self._slot:
            raise RuntimeError(
                "This agent belongs to an earlier episode. Call make_agents after each reset()."
            )
        if player.comm_spec.speaks and isinstance(observation, dict) and slot != clock.slot:
            raise RuntimeError(
                f"This observation is of slot {slot}, but the agent's environment is in slot "
                f"{clock.slot}. Agents that send belong to one environment: copy them with it."
            )
        self._slot = slot
        action = self._decide(episode, observation)
        if player.declares_sharing and player.comm_spec.action_mode != env.action_mode:
            return np.append(action, [0] * n_send_choices(env.action_mode, env.problem.n_agents))
        return action

    def _decide(self, episode: Episode, observation: Any) -> Any:
        plans = episode.plans
        clock = episode.clock
        index = self._player.index
        if self._planned[0] == clock.slot:
            return self._planned[1]
        if plans.pulls_left[index] == 0:
            action = self._ask(episode, observation)
            if not isinstance(action, Plan):
                return action
            if not clock.active[index]:  # it has begun a phase, on what it will not decide on
                raise RuntimeError(
                    f"Agent {index} was asked while asleep in slot {clock.slot}, and made a plan. "
                    'Ask such a policy only where infos[agent]["active"] is true.'
                )
            start_plan(plans, index, *self._player.checked_plan(action))
        if not clock.active[index]:
            return int(planned_arm(plans, index))
        self._planned = clock.slot, int(take_planned_arm(plans, index))
        return self._planned[1]

    def _ask(self, episode: Episode, observation: Any) -> Any:
        player = self._player
        answers = episode.answers
        index = self._player.index
        self._empty_outbox()  # if it is asked twice, the last answer counts
        answer = answers.arms[index], answers.slots[index]
        try:
            action = player.act() if player.batched else self.unwrapped.act(observation)
        except IndexError as error:
            if not isinstance(observation, dict):
                error.add_note('The observation is flat. For dicts, set observation_mode="dict".')
            raise
        if not episode.clock.active[index]:  # asking a sleeping agent changes nothing
            self._empty_outbox()
            answers.arms[index], answers.slots[index] = answer
        return action

    def _empty_outbox(self) -> None:
        if self._player.backend.outbox is not None:
            discard(self._player.backend.outbox, self._player.index)

    def __getattr__(self, name: str) -> Any:
        if name == "unwrapped" or name.startswith("__"):  # asked while a copy is still empty
            raise AttributeError(name)
        return getattr(self.unwrapped, name)


def make_agents(policy: object, env: object, seed: int | None = None) -> dict[Any, EpisodeAgent]:
    """One agent for each of an environment's, for the episode that it is playing.

    A policy that declares `sharing` is tied to the episode: the environment follows its protocol,
    sends its messages and calls its hooks. For such a policy, call this before the first step.
    A batched policy reads all agents' observations from the episode itself, once in a slot.

    Args:
        policy: A policy, a registered name, or a list with one of those per agent.
        env: An environment that has been reset, wrapped or not.
        seed: The seed of the agents' generators; the episode's by default.

    Returns:
        Objects with `act(observation)`, by agent name, or by row for the vector form. Each passes
        on other attributes to the policy's own agent, which is its `unwrapped`.
    """
    env = getattr(env, "unwrapped", env)
    if not isinstance(env, BaseEnv | VectorBandit):
        raise TypeError(f"make_agents needs one of our environments; got {type(env).__name__}.")
    team = as_team(policy, env.problem.n_agents)
    instances = [env.instance] if isinstance(env, BaseEnv) else env.instances
    refuse_if_unsuited(team, env.problem, [instance.seed for instance in instances])
    if isinstance(env, BaseEnv):
        return dict(zip(env._names, _admitted(team, env, seed), strict=True))
    seeds = [None] * env.n_copies if seed is None else run_seeds(seed, env.n_copies).tolist()
    try:
        by_copy = [_admitted(team, *copy) for copy in zip(env._copies, seeds, strict=True)]
    finally:
        env._link()
    return dict(enumerate(agent for agents in by_copy for agent in agents))


def _admitted(team: list[Any], env: BaseEnv, seed: int | None) -> list[EpisodeAgent]:
    instance = env.instance
    seed = instance.seed if seed is None else checked_seed(seed)
    players = new_players(team, instance, seed)
    env._admit(players)
    for player in players:
        player.watch(env._started().episode)
    return [EpisodeAgent(player, env) for player in players]
