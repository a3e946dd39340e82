"""A policy's parameters, defaults included, as reports show them."""

import dataclasses
import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fccma2b_env.policy.declarations import declarations_of, distinct, name_of, without_sharing
from fccma2b_env.problem.checks import shown

_PLAIN = bool | int | float | str | np.number


def parameters_of(policy: object) -> dict[str, Any]:
    policy = without_sharing(policy)
    if isinstance(policy, functools.partial):
        return parameters_of(policy.func) | policy.keywords
    if inspect.isclass(policy) or inspect.isroutine(policy):
        try:
            later = list(inspect.signature(policy).parameters.values())[1:]
        except ValueError:  # a built-in
            return {}
        return {each.name: each.default for each in later if each.default is not each.empty}
    if dataclasses.is_dataclass(policy):
        return {field.name: getattr(policy, field.name) for field in dataclasses.fields(policy)}
    attributes = getattr(policy, "__dict__", {}).items()
    return {name: v for name, v in attributes if name[0] != "_" and isinstance(v, _PLAIN)}


def _value_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    is_plain = isinstance(value, _PLAIN | list | tuple | dict | np.ndarray)
    return shown(value) if is_plain else getattr(value, "__name__", type(value).__name__)


def as_text(parameters: Mapping[str, Any]) -> str:
    """Those that are None are left out."""
    listed = (f"{name}={_value_text(v)}" for name, v in parameters.items() if v is not None)
    return ", ".join(listed)


def label_of(policies: Iterable[Any]) -> str:
    """Each of a team's policies, as in "AAELCB(alpha=3) + Random"."""
    labels = []
    for policy in distinct(policies):
        protocol = declarations_of(policy).imposed_sharing
        text = as_text(parameters_of(policy) | {"sharing": protocol})
        labels.append(f"{name_of(policy)}({text})" if text else name_of(policy))
    return " + ".join(dict.fromkeys(labels))


def parameters_text(policies: Iterable[Any]) -> str:
    members = distinct(policies)
    return label_of(members) if len(members) > 1 else as_text(parameters_of(members[0]))
