"""A policy as a study lists it, and the policy that some parameters make of it."""

import functools
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fccma2b_env.evaluation.tune import combinations
from fccma2b_env.evaluation.user_code import load_object
from fccma2b_env.policy.declarations import WithSharing, distinct
from fccma2b_env.policy.machine_code import is_built_in
from fccma2b_env.policy.parameters import parameters_of
from fccma2b_env.policy.registry import (
    as_policy,
    built_in_names,
    load_registered,
    parameter_names,
    with_sharing,
)
from fccma2b_env.problem import checks


@dataclass(frozen=True)
class PolicySpec:
    """One policy for all agents, or one for each."""

    given: list[Any]
    members: list[Any]
    is_team: bool
    parameters: dict[str, Any]
    grid: dict[str, Any]  # the values to tune among, by parameter

    def own_names(self) -> list[str]:
        by_member = (parameter_names(member) for member in self.members)
        given = [*self.parameters, *self.grid]
        return [name for own in by_member for name in (given if own is None else own)]

    def takes(self) -> list[str]:
        return list(dict.fromkeys([*self.own_names(), "sharing"]))

    def ready(self, parameters: dict[str, Any]) -> Any:
        """The policy with these parameters. In a team, each goes to the members that have it."""
        if self.is_team:
            for name in parameters:
                checks.choice("parameter", name, self.takes())
        members = distinct(self.members)
        ready = {id(each): _ready(each, self._share_of(each, parameters)) for each in members}
        team = [ready[id(member)] for member in self.members]
        return team if self.is_team else team[0]

    def recipes(self, parameters: dict[str, Any]) -> list[dict[str, Any]]:
        """For each member, a policy spec that makes it again in another process, if any can."""
        return [
            _spelled(given) | self._share_of(member, parameters)
            for given, member in zip(self.given, self.members, strict=True)
        ]

    def table(self) -> dict[str, Any]:
        """The entry of a study file that makes this spec again, if any can."""
        spelled = [*map(_spelled, self.given)]
        team = {"use": [own if len(own) > 1 else own["use"] for own in spelled]}
        table = (team if self.is_team else spelled[0]) | self.parameters
        if not self.grid:
            return table
        grid = {name: list(values) for name, values in self.grid.items()}
        return {name: own for name, own in table.items() if name not in grid} | {"tune": grid}

    def _share_of(self, member: object, parameters: dict[str, Any]) -> dict[str, Any]:
        names = parameter_names(member) if self.is_team and parameters else None
        return {n: v for n, v in parameters.items() if names is None or n in (*names, "sharing")}


def _ready(member: object, parameters: dict[str, Any]) -> Any:
    names = parameter_names(member) if "sharing" in parameters else None
    if "sharing" in parameters and names is None:
        raise ValueError(
            "It takes any keyword, so sharing may be its parameter or its protocol. Name its "
            "parameters in its signature."
        )
    if names is None or "sharing" in names:
        return as_policy(member, parameters)
    others = {name: value for name, value in parameters.items() if name != "sharing"}
    return with_sharing(as_policy(member, others), parameters["sharing"])


def _spelled(policy: object) -> dict[str, Any]:
    if isinstance(policy, str):
        return {"use": policy}
    if isinstance(policy, Mapping):
        return dict(policy)
    if isinstance(policy, WithSharing):
        return _spelled(policy.policy) | {"sharing": policy.sharing}
    if isinstance(policy, functools.partial):
        return _spelled(policy.func) | policy.keywords
    if not (inspect.isclass(policy) or inspect.isroutine(policy)):
        return _spelled(type(policy)) | parameters_of(policy)
    if inspect.isclass(policy) and is_built_in(policy) and policy.__name__ in built_in_names():
        return {"use": built_in_names()[policy.__name__]}
    return {"use": f"{policy.__module__}:{policy.__qualname__}"}


def new_policy_spec(label: str, given: Any, folders: Sequence[Path]) -> PolicySpec:
    """A module is looked for in `folders`."""
    parameters = dict(given) if isinstance(given, Mapping) else {"use": given}
    use = parameters.pop("use", label)
    listed = list(use) if isinstance(use, list | tuple) else [use]

    def found(member: object) -> Any:
        if isinstance(member, Mapping):  # a team's member with parameters of its own
            spec = new_policy_spec(label, member, folders)
            return spec.ready(spec.parameters)
        if not isinstance(member, str):
            return member
        return load_object(member, [*folders]) if ":" in member else load_registered(member)

    members = [*map(found, listed)]
    grid = parameters.pop("tune", {})
    candidates = combinations(grid)
    if both := parameters.keys() & grid.keys():
        raise ValueError(f"Give {min(both)} or tune it, not both.")
    policy_spec = PolicySpec(listed, members, isinstance(use, list | tuple), parameters, dict(grid))
    policy_spec.ready(parameters | candidates[0])
    return policy_spec
