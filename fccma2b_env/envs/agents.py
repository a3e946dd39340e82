"""Agents for a loop that the user writes."""

from typing import Any

from fccma2b_env.envs.base import BaseEnv
from fccma2b_env.policy.contract import Agent, new_agent
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem.seeds import checked_seed


class EpisodeAgent:
    """A policy's agent, which refuses to carry what it has learnt into another episode."""

    def __init__(self, agent: Agent, env: BaseEnv) -> None:
        self.unwrapped, self._env, self._instance, self._slot = agent, env, env.instance, 0

    def act(self, observation: Any) -> int:
        slot = observation["slot"][0] if isinstance(observation, dict) else self._slot
        if self._env.instance is not self._instance or slot < self._slot:
            raise RuntimeError(
                "This agent belongs to an earlier episode. Call make_agents after each reset()."
            )
        self._slot = slot
        try:
            return self.unwrapped.act(observation)
        except IndexError as error:
            if not isinstance(observation, dict):
                error.add_note('The observation is flat. For dicts, set observation_mode="dict".')
            raise

    def __getattr__(self, name: str) -> Any:
        if name == "unwrapped" or name.startswith("__"):  # asked while a copy is still empty
            raise AttributeError(name)
        return getattr(self.unwrapped, name)


def make_agents(policy: Any, env: Any, seed: int | None = None) -> dict[str, EpisodeAgent]:
    """One agent for each of an environment's, for the episode that it is playing.

    Args:
        policy: A policy, a registered name, or a list with one of those per agent.
        env: An environment that has been reset, wrapped or not.
        seed: The seed of the agents' generators; the episode's by default.

    Returns:
        Objects with `act(observation)`, by agent name. Each passes on other attributes to the
        policy's own agent, which is its `unwrapped`.
    """
    env = getattr(env, "unwrapped", env)
    if not isinstance(env, BaseEnv):
        raise TypeError(
            f"make_agents needs a parallel, AEC or Gymnasium environment; got {type(env).__name__}."
        )
    instance = env.instance
    seed = instance.seed if seed is None else checked_seed(seed)
    return {
        env._names[index]: EpisodeAgent(new_agent(member, instance, index, seed), env)
        for index, member in enumerate(as_team(policy, env.problem.n_agents))
    }
