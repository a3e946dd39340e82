"""From a name, a class or an object, with parameters, to a policy that is ready to play."""

import dataclasses
import functools
import importlib.machinery
import importlib.util
import inspect
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from fccma2b_env.policy.declarations import (
    Policy,
    WithSharing,
    distinct,
    forget_declarations,
    name_of,
    without_sharing,
)
from fccma2b_env.policy.machine_code import look_for_edits
from fccma2b_env.problem import checks

GROUP = "fccma2b.policies"


@functools.cache
def registered() -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group=GROUP)}


def built_in_names() -> dict[str, str]:
    """The registered names of our own baselines, by their classes' names."""
    return {each.attr: name for name, each in registered().items() if each.module == "baselines"}


def load_registered(name: str) -> Any:
    if name not in registered():
        raise ValueError(
            f"{checks.unknown('policy', name, registered())} For your own, or with parameters, "
            "give module:Object,KEY=VALUE on the command line, and the object itself in Python."
        )
    entry = registered()[name]
    if entry.module == "baselines":
        _refuse_shadow()
    return entry.load()


def is_our_baselines(spec: Any) -> bool:
    folders = list(spec.submodule_search_locations or ())
    return importlib.machinery.PathFinder.find_spec("_teams", folders) is not None


def _refuse_shadow() -> None:
    spec = importlib.util.find_spec("baselines")
    if spec and not is_our_baselines(spec):
        raise ImportError(
            f"The name 'baselines' clashes: {spec.origin or 'another folder'} shadows the "
            "baselines package of fccma2b_env. Rename that module, or, if it is OpenAI's "
            "baselines, use a separate virtual environment."
        )


def _is_factory(policy: object) -> bool:
    """Whether this is a class whose instances are policies, rather than agents."""
    while isinstance(policy, functools.partial):
        policy = policy.func
    return inspect.isclass(policy) and not hasattr(policy, "act") and "__call__" in dir(policy)


def parameter_names(policy: object) -> list[str] | None:
    """The parameters that `as_policy` can set, or None if any name will do."""
    if isinstance(policy, str):
        policy = load_registered(policy)
    policy = without_sharing(policy)
    if dataclasses.is_dataclass(policy) and not inspect.isclass(policy):
        return [field.name for field in dataclasses.fields(policy)]
    parameters = list(inspect.signature(policy).parameters.values())
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return [parameter.name for parameter in parameters[0 if _is_factory(policy) else 1 :]]


def as_policy(policy: object, parameters: Mapping[str, Any] | None = None) -> Policy:
    """A callable that takes a context."""
    look_for_edits()
    forget_declarations()
    if isinstance(policy, str):
        policy = load_registered(policy)
    if isinstance(policy, WithSharing) and parameters:
        return WithSharing(as_policy(policy.policy, parameters), policy.sharing)
    if not callable(policy):
        raise TypeError(
            "A policy is a registered name, or a callable that takes a context and returns an "
            f"object with act(observation); got {checks.shown(policy)}."
        )
    if parameters and (valid := parameter_names(policy)) is not None:
        for name in parameters:
            checks.choice(f"{name_of(policy)} parameter", name, valid)
    if _is_factory(policy):
        return policy(**parameters or {})
    if not parameters:
        return policy
    if dataclasses.is_dataclass(policy) and not inspect.isclass(policy):
        return dataclasses.replace(policy, **parameters)  # type: ignore[type-var, return-value]
    return functools.partial(policy, **parameters)


def with_sharing(policy: object, sharing: str) -> Any:
    """The same policy, with its observations sent by this protocol instead of the problem's.

    Protocols can so be compared in pairs, on one problem. If the policy speaks for itself, the
    protocol speaks in its place: its hooks still run, and what it sends is dropped.

    Args:
        policy: A policy, a registered name, or a list with one of those per agent.
        sharing: "immediate", "none", "periodic", "doubling", "on-demand" or "own".
    """
    if isinstance(policy, list | tuple):
        return [with_sharing(member, sharing) for member in policy]
    return WithSharing(as_policy(policy), sharing)


def as_team(policy: object, n_agents: int) -> list[Policy]:
    """One policy for each agent, from one for all or from a list."""
    if not isinstance(policy, list | tuple):
        return [as_policy(policy)] * n_agents
    if len(policy) != n_agents:
        raise ValueError(
            f"A list needs one policy per agent that it plays: {n_agents}; got {len(policy)}."
        )
    ready = {id(member): as_policy(member) for member in distinct(policy)}
    return [ready[id(member)] for member in policy]
