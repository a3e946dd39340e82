"""The JAX form's interface, which is that of JaxMARL's `MultiAgentEnv`."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from fccma2b_env.envs.base import BaseEnv
from fccma2b_env.jax import observation, rules, spaces
from fccma2b_env.jax.model import model_of
from fccma2b_env.jax.state import State, draw_instance, state_before_slot_1
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem

ByAgent = Any  # a dict by agent's name; or, if stacked, an array with the agent as first axis
Step = tuple[ByAgent, State, ByAgent, ByAgent, dict[str, Array]]

_jitted = functools.partial(jax.jit, static_argnums=0)


class JaxBandit:
    """One problem as pure functions of a key and a state. `make` builds it.

    Attributes:
        problem: The `Problem`.
        agents: Their names, in the order of any array's agent axis.
        n_send_options: What an action may say after its arm, silence included; 1 if nothing.
    """

    name = "fccma2b_v0"

    def __init__(
        self, problem: Problem | str | None = None, *, stacked: bool = False, **options: Any
    ) -> None:
        checked = BaseEnv(problem, **options)
        self.model = model = model_of(checked)
        self.problem = checked.problem
        self.action_mode = checked.action_mode
        self.n_send_options = model.n_send_options
        self.stacked = checks.flag("stacked", stacked)
        self.agents = list(checked._names)
        self.num_agents = len(self.agents)
        kinds = spaces.classes()
        actions = kinds.Discrete(model.n_arms)
        if self.action_mode != "arm":
            actions = kinds.MultiDiscrete([model.n_arms, model.n_send_options])
        self.action_spaces = dict.fromkeys(self.agents, actions)
        self.observation_spaces = dict.fromkeys(self.agents, kinds.Box(0, 1, checked._spec.shape))
        self._world_state_size = checked._n_true_means + self.num_agents * checked._state_spec.size

    def observation_space(self, agent: str = "agent_0") -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str = "agent_0") -> Any:
        return self.action_spaces[agent]

    def world_state_size(self) -> int:
        return self._world_state_size

    @property
    def agent_classes(self) -> dict[str, list[str]]:
        return {"agent": self.agents}

    @_jitted
    def reset(self, key: Array) -> tuple[ByAgent, State]:
        """Draw an instance. Return the observations of slot 1, and the state."""
        state = self._first_state(key)
        return self.get_obs(state), state

    @_jitted
    def step(
        self, key: Array, state: State, actions: ByAgent, reset_state: State | None = None
    ) -> Step:
        """Play a slot. If it is the last, go on to a new episode, or to `reset_state`.

        The rewards, `regret` and `cost` are then those of the episode that has ended. The
        observations and `active` are those of the new one.
        """
        for_slot, for_reset = jax.random.split(key)
        _, played, rewards, dones, infos = self.step_env(for_slot, state, actions)
        if reset_state is None:
            # Slot 1 reads nothing that is in flight, so a long delay's ring need not be cleared.
            reset_state = self._first_state(for_reset)._replace(in_flight=played.in_flight)
        state = jax.tree.map(
            lambda new, old: old if new is old else jnp.where(self._is_over(played), new, old),
            reset_state,
            played,
        )
        return self.get_obs(state), state, rewards, dones, infos | {"active": state.active}

    @_jitted
    def step_env(self, key: Array, state: State, actions: ByAgent) -> Step:
        """Play a slot, without a reset. Each info is an array with the agent as its axis."""
        arms, choices = self._arms_and_choices(actions)
        luck = rules.draw_luck(self.model, key)
        state, rewards = rules.play_slot(self.model, state, arms, choices, luck)
        is_over = self._is_over(state)
        dones = self._by_agent(jnp.full(self.num_agents, is_over))
        if not self.stacked:
            dones["__all__"] = is_over
        infos = {"active": state.active, "regret": state.regret, "cost": state.cost}
        return self.get_obs(state), state, self._by_agent(rewards), dones, infos

    def get_obs(self, state: State) -> ByAgent:
        return self._by_agent(observation.observations(self.model, state))

    def get_world_state(self, state: State) -> Array:
        """For central critics: the true means, then every agent's flat observation."""
        return observation.world_state(self.model, state)

    def get_avail_actions(self, state: State) -> ByAgent:
        """Every arm, always. The action of an agent that does not decide is ignored."""
        return self._by_agent(jnp.ones((self.num_agents, self.model.n_arms), bool))

    def _first_state(self, key: Array) -> State:
        for_instance, for_slot = jax.random.split(key)
        state = state_before_slot_1(self.model, draw_instance(self.model, for_instance))
        return rules.open_next_slot(self.model, state, rules.draw_luck(self.model, for_slot))

    def _is_over(self, state: State) -> Array:
        return state.slot > self.model.last_slot

    def _by_agent(self, values: Array) -> ByAgent:
        return values if self.stacked else dict(zip(self.agents, values, strict=True))

    def _arms_and_choices(self, actions: ByAgent) -> tuple[Array, Array]:
        if isinstance(actions, Mapping) == self.stacked:
            wanted = "one array" if self.stacked else "a dict by agent"
            raise TypeError(f"With stacked={self.stacked}, actions must be {wanted}.")
        if not self.stacked:
            if missing := [agent for agent in self.agents if agent not in actions]:
                raise ValueError(f"The action of {missing[0]} is missing.")
            actions = [actions[agent] for agent in self.agents]
        actions = jnp.asarray(actions)
        shape = (self.num_agents, *self.action_space().shape)
        if actions.shape == (*shape, 1):  # as JaxMARL's trainers give them
            actions = actions[..., 0]
        if actions.shape != shape or not jnp.issubdtype(actions.dtype, jnp.integer):
            raise ValueError(
                f"The actions of all agents must be integers of shape {shape}; got "
                f"{actions.dtype} of shape {actions.shape}. For many copies, use jax.vmap."
            )
        actions = actions.astype(jnp.int32)
        if self.action_mode == "arm":
            return actions, jnp.zeros_like(actions)
        return actions[:, 0], actions[:, 1]


def make(
    problem: Problem | str | None = None, *, stacked: bool = False, **options: Any
) -> JaxBandit:
    """The environment in pure JAX. It refuses, by name, a setting or an option that it lacks.

    Args:
        problem: A `Problem` or a task's name.
        stacked: Give and take arrays with the agent as first axis, in place of dicts by agent.
        **options: Those of `parallel_env`, with the same defaults.
    """
    return JaxBandit(problem, stacked=stacked, **options)
