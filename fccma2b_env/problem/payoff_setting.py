"""The setting `payoff`: from the forms in which it is given, to an object and to plain data.

It is a registered name, a class, an object, or a table with one of those as `use`, and parameters.
"""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import numpy as np

from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_FEATURES

GROUP = "fccma2b.payoffs"
OUR_MODULES = "fccma2b_env.payoffs"
METHODS = ("unsuited", "start", "show", "redirect", "pay")


@functools.cache
def registered() -> dict[str, metadata.EntryPoint]:
    return {entry.name: entry for entry in metadata.entry_points(group=GROUP)}


def is_ours(payoff: object) -> bool:
    return type(payoff).__module__.startswith(OUR_MODULES)


def checked(setting: str, value: object) -> Any:
    """A copy, so that no later change to the user's object reaches the problem."""
    if isinstance(value, Mapping) and "use" not in value:
        raise ValueError(
            f"{setting} has the parameters {checks.shown([*value])}, but no payoff to give them "
            'to. Name one, as in {"use": "collisions", "feedback": "flag"}.'
        )
    try:
        return copy.deepcopy(dict(value) if isinstance(value, Mapping) else value)
    except TypeError as error:
        raise ValueError(f"{setting} cannot be copied, as each episode needs: {error}.") from None


def with_parameters(old: object, new: object) -> Any:
    """A table without `use` changes the parameters of the payoff that is there."""
    if old is None or not isinstance(new, Mapping) or "use" in new:
        return new
    return {**(old if isinstance(old, Mapping) else {"use": old}), **new}


def _parts(given: object) -> tuple[Any, dict[str, Any]]:
    parameters = dict(given) if isinstance(given, Mapping) else {"use": given}
    return parameters.pop("use"), parameters


def built(given: object) -> Any:
    """The object, of which each episode plays a copy."""
    use, parameters = _parts(given)
    if isinstance(use, str):
        use = _load_registered(use)
    cls = use if inspect.isclass(use) else type(use)
    if not any(callable(getattr(cls, method, None)) for method in METHODS):
        raise ValueError(
            "payoff is a registered name, or a class or an object with any of the methods "
            f"{', '.join(METHODS)}; got {checks.shown(use)}."
        )
    payoff = use
    if use is cls:
        payoff = _new(cls, parameters)
    elif parameters:
        payoff = _new(cls, _parameters_to_keep(use, parameters) | parameters)
    checks.whole(f"{cls.__name__}.n_features", getattr(payoff, "n_features", 0), 0, MAX_FEATURES)
    checks.flag(f"{cls.__name__}.has_signal", getattr(payoff, "has_signal", False))
    checks.flag(f"{cls.__name__}.has_best_arm", getattr(payoff, "has_best_arm", True))
    checks.flag(f"{cls.__name__}.hides_redirects", getattr(payoff, "hides_redirects", False))
    metrics_of(payoff)
    return payoff


def metrics_of(payoff: object) -> dict[str, str]:
    """By name, whether a higher or a lower total is better."""
    return checks.directions(f"{type(payoff).__name__}.metrics", getattr(payoff, "metrics", {}))


def sees_pulls(payoff: object) -> bool:
    return hasattr(payoff, "redirect") or hasattr(payoff, "pay")


def implies_settings(given: object) -> bool:
    """Whether the payoff fixes other settings, as a table of rewards fixes the horizon."""
    if isinstance(given, Mapping) and "use" not in given:
        return False
    use, _ = _parts(given)
    return hasattr(_load_registered(use) if isinstance(use, str) else use, "implied_settings")


def _load_registered(name: str) -> Any:
    if name not in registered():
        raise ValueError(
            f"{checks.unknown('payoff', name, registered())} For your own, give module:Object in a "
            "study file or on the command line, and the object itself in Python."
        )
    return registered()[name].load()


def _new(cls: type, parameters: dict[str, Any]) -> Any:
    signature = inspect.signature(cls)
    if not any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
        for name in parameters:
            checks.choice(f"{cls.__name__} parameter", name, signature.parameters)
    try:
        signature.bind(**parameters)
    except TypeError as error:
        raise ValueError(f"The payoff {cls.__name__} is {error}.") from None
    return cls(**parameters)


def _parameters_of(payoff: object) -> dict[str, Any]:
    """Those that it keeps under their own names."""
    names = inspect.signature(type(payoff)).parameters
    return {name: getattr(payoff, name) for name in names if hasattr(payoff, name)}


def _parameters_to_keep(payoff: Any, changed: Mapping[str, Any]) -> dict[str, Any]:
    kept = _parameters_of(payoff)
    if lost := inspect.signature(type(payoff)).parameters.keys() - kept.keys() - changed.keys():
        raise ValueError(
            f"The payoff {type(payoff).__name__} has no attribute {min(lost)}, so it cannot be "
            "made again with other parameters. Give its class as use, with all its parameters."
        )
    return kept


def label_of(payoff: object) -> str:
    parameters = _parameters_of(payoff).items()
    listed = (f"{name}={checks.shown(value)}" for name, value in parameters if value is not None)
    return f"{type(payoff).__name__}({', '.join(listed)})"


def as_data(given: object) -> dict[str, Any]:
    """A table for JSON, from which a study can make the payoff again."""
    use, parameters = _parts(given)
    if not (isinstance(use, str) or inspect.isclass(use)):
        use, parameters = type(use), _parameters_of(use) | parameters
    if not isinstance(use, str):
        reference = f"{use.__module__}:{use.__qualname__}"
        names = (name for name, entry in registered().items() if entry.value == reference)
        use = next(names, reference)
    return {"use": use} | {name: _plain(value) for name, value in parameters.items()}


def identity_of(payoff: object) -> dict[str, Any]:
    """Equal for payoffs of one class whose attributes are equal."""
    attributes = getattr(payoff, "__dict__", {})
    if dataclasses.is_dataclass(payoff):
        attributes = {each.name: getattr(payoff, each.name) for each in dataclasses.fields(payoff)}
    shown = {name: getattr(payoff, name, 0) for name in ("n_features", "has_signal")}
    return as_data(type(payoff)) | {"attributes": _plain(attributes | shown)}


def _plain(value: object) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if hasattr(value, "__array__") and (array := np.asarray(value)).dtype.kind in "biuf":
        return np.ascontiguousarray(array) if array.ndim else array.item()
    if isinstance(value, str | int | float | None):
        return value
    return f"<{getattr(value, '__qualname__', type(value).__qualname__)}>"
