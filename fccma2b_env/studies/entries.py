"""A policy as a study lists it, and the policy that some parameters make of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fccma2b_env.policy.registry import as_policy, load_registered, parameter_names, with_sharing
from fccma2b_env.problem import checks
from fccma2b_env.studies.user_code import load_object


@dataclass(frozen=True)
class Entry:
    """One policy for all agents, or one for each."""

    members: list[Any]
    is_team: bool
    parameters: dict[str, Any]

    def takes(self) -> list[str]:
        by_member = (parameter_names(member) for member in self.members)
        names = [name for own in by_member for name in (self.parameters if own is None else own)]
        return list(dict.fromkeys([*names, "sharing"]))

    def ready(self, parameters: dict[str, Any]) -> Any:
        """The policy with these parameters. In a team, each goes to the members that have it."""
        for name in parameters if self.is_team else ():
            checks.choice("parameter", name, self.takes())
        team = [self._ready_member(member, parameters) for member in self.members]
        return team if self.is_team else team[0]

    def _ready_member(self, member: Any, parameters: dict[str, Any]) -> Any:
        names = parameter_names(member) if parameters else None
        if names is None:
            return as_policy(member, parameters)
        own = {
            name: value for name, value in parameters.items() if name in names or not self.is_team
        }
        if "sharing" in names or "sharing" not in parameters:
            return as_policy(member, own)
        own.pop("sharing", None)
        return with_sharing(as_policy(member, own), parameters["sharing"])


def new_entry(label: str, given: Any, folder: Path) -> Entry:
    parameters = dict(given) if isinstance(given, Mapping) else {"use": given}
    use = parameters.pop("use", label)
    is_team = isinstance(use, list | tuple)

    def found(member: Any) -> Any:
        if not isinstance(member, str):
            return member
        return load_object(member, [Path(), folder]) if ":" in member else load_registered(member)

    entry = Entry([found(member) for member in (use if is_team else [use])], is_team, parameters)
    entry.ready(parameters)
    return entry
