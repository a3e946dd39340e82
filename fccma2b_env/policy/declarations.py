"""What a policy may declare about itself, as attributes.

`observation_mode`, `by_sender`, `action_mode` and `batched` shape its observations and actions.
`sharing` is its protocol, `knows` lists what it is told, `is_oracle` tells it everything,
and `unsuited(problem)` names the problems that break its assumptions.
"""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

from fccma2b_env.engine.briefing import FACTS
from fccma2b_env.engine.lineup import ACTION_MODES, PROTOCOLS
from fccma2b_env.problem import checks
from fccma2b_env.problem.problem import Problem


class WithSharing:
    """A policy under another protocol than it declares, or than the problem's."""

    def __init__(self, policy: Any, sharing: str) -> None:
        self.policy = without_sharing(policy)
        self.sharing = checks.choice("sharing", sharing, PROTOCOLS)

    def __call__(self, context: Any) -> Any:
        return self.policy(context)

    def __repr__(self) -> str:
        return f"with_sharing({self.policy!r}, {self.sharing!r})"


_WRAPPERS = functools.partial, WithSharing
_LISTINGS = str, tuple, list, set, frozenset


def distinct(policies: Iterable[Any]) -> list[Any]:
    """A team lists one object for many agents."""
    return list({id(policy): policy for policy in policies}.values())


def without_sharing(policy: Any) -> Any:
    return policy.policy if isinstance(policy, WithSharing) else policy


def declared(policy: Any, attribute: str, default: Any = False) -> Any:
    """One of a policy's attributes, also from behind `functools.partial` and `with_sharing`."""
    while isinstance(policy, _WRAPPERS) and not hasattr(policy, attribute):
        policy = policy.policy if isinstance(policy, WithSharing) else policy.func
    return getattr(policy, attribute, default)


def name_of(policy: Any) -> str:
    return declared(policy, "__name__", None) or type(without_sharing(policy)).__name__


def _declared_name(policy: Any, attribute: str, valid: Iterable[str]) -> str | None:
    """Only text is a declaration: a policy may use the attribute's name for something else."""
    value = declared(policy, attribute, None)
    if not isinstance(value, str):
        return None
    return (
        value if value in valid else checks.choice(f"{name_of(policy)}.{attribute}", value, valid)
    )


def declared_sharing(policy: Any) -> str | None:
    return _declared_name(policy, "sharing", PROTOCOLS)


def declared_action_mode(policy: Any) -> str | None:
    return _declared_name(policy, "action_mode", ACTION_MODES)


def declared_facts(policy: Any) -> list[str]:
    knows = declared(policy, "knows", None)
    if not isinstance(knows, _LISTINGS):
        return []
    names = [knows] if isinstance(knows, str) else knows
    return sorted({checks.choice(f"name in {name_of(policy)}.knows", n, FACTS) for n in names})


def why_unsuited(policies: Iterable[Any], problem: Problem) -> str | None:
    """The sentence of the first of some policies whose assumptions the problem breaks."""
    for policy in distinct(policies):
        unsuited = declared(policy, "unsuited", None)
        if not callable(unsuited):
            continue
        try:
            inspect.signature(unsuited).bind(problem)
        except TypeError:
            raise TypeError(
                f"{name_of(policy)}.unsuited must take the problem alone. It is called before any "
                "agent exists, so in an agent's class make it a @staticmethod."
            ) from None
        reason = next(filter(None, map(unsuited, problem._alternatives)), None)
        if reason and not isinstance(reason, str):
            raise TypeError(
                f"{name_of(policy)}.unsuited must return a sentence or None; got "
                f"{checks.shown(reason)}."
            )
        if reason:
            return reason
    return None


def refuse_if_unsuited(policies: Iterable[Any], problem: Problem) -> None:
    for policy in distinct(policies):
        if reason := why_unsuited([policy], problem):
            raise ValueError(f"{name_of(policy)} does not apply to this problem. {reason}")
