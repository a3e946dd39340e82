"""What a policy is given and must return.

A policy is any callable that takes one agent's `Context` and returns an `Agent`. It may set three
attributes: `observation_mode = "flat"`, `by_sender = True` and `is_oracle = True`.
"""

import functools
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fccma2b_env.problem import checks
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.seeds import Stream, generator


@dataclass(frozen=True)
class Context:
    """What one agent knows before its episode starts. `rng` is its own."""

    index: int
    local_arms: tuple[int, ...]
    n_arms: int
    n_agents: int
    horizon: int
    rng: np.random.Generator


@dataclass(frozen=True)
class OracleContext(Context):
    """The context of a policy that sets `is_oracle`. Such a policy is never ranked."""

    instance: Instance


class Agent(Protocol):
    def act(self, observation: Any) -> int:
        """The arm to pull. It is called in the agent's decision slots only."""


def declared(policy: Any, attribute: str, default: Any = False) -> Any:
    """One of a policy's attributes, also from behind `functools.partial`."""
    while isinstance(policy, functools.partial) and not hasattr(policy, attribute):
        policy = policy.func
    return getattr(policy, attribute, default)


def name_of(policy: Any) -> str:
    return declared(policy, "__name__", None) or type(policy).__name__


def new_agent(policy: Any, instance: Instance, index: int, seed: int) -> Agent:
    problem, rng = instance.problem, generator(seed, Stream.POLICY, index)
    known = (
        index,
        instance.local_arms[index],
        problem.n_arms,
        problem.n_agents,
        problem.horizon,
        rng,
    )
    agent = policy(
        OracleContext(*known, instance) if declared(policy, "is_oracle") else Context(*known)
    )
    if not callable(getattr(agent, "act", None)):
        raise TypeError(
            f"The policy {name_of(policy)} returned {checks.shown(agent)}, which has no "
            "act(observation) method."
        )
    return agent


def invalid_arm(who: str, arm: Any, n_arms: int, slot: int) -> ValueError:
    return ValueError(
        f"{who} chose {checks.shown(arm)} in slot {slot}, which is not a valid action: "
        f"an arm is an int from 0 to {n_arms - 1}."
    )
