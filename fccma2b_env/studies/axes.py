"""The keys of sweeps, cases and `--set`. Each is a setting or some policies' parameter."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_SWEEP_POINTS
from fccma2b_env.studies.policy_specs import PolicySpec
from fccma2b_env.studies.problems import PROBLEM_KEYS, RIVALS, is_problem_key

PolicySpecs = Mapping[str, PolicySpec]
_OF_PROBLEM = "problem."  # as in problem.delay, where a policy has a delay too


def setting_of(key: str) -> str:
    """The name of the setting that a key stands for. Any other key stays as it is."""
    name = key.removeprefix(_OF_PROBLEM)
    return name if is_problem_key(name) else key


def is_setting(key: str) -> bool:
    """Whether a key goes to the problem."""
    return is_problem_key(setting_of(key))


def _parameters_named(key: str, policy_specs: PolicySpecs) -> list[tuple[str, str]]:
    return [pair for pair in _parameters(policy_specs) if key in (pair[1], ".".join(pair))]


def _parameters(policy_specs: PolicySpecs) -> list[tuple[str, str]]:
    return [(label, name) for label, own in policy_specs.items() for name in own.takes()]


def flattened(section: Mapping[str, Any], policy_specs: PolicySpecs) -> dict[str, Any]:
    """TOML reads the key aae-lcb.alpha as a table inside a table."""
    flat: dict[str, Any] = {}
    for key, value in section.items():
        is_nested = isinstance(value, Mapping) and (
            "use" not in value if key == "payoff" else _is_label(key, policy_specs)
        )
        flat |= (
            {f"{key}.{name}": inner for name, inner in value.items()} if is_nested else {key: value}
        )
    return flat


def _is_label(key: str, policy_specs: PolicySpecs) -> bool:
    return f"{key}." == _OF_PROBLEM or (key in policy_specs and key not in PROBLEM_KEYS)


def targets(key: str, policy_specs: PolicySpecs) -> list[tuple[str, str]]:
    """The (label, parameter) pairs that a key stands for; none if it is a problem's setting."""
    if is_setting(key):
        _refuse_two_meanings(key, policy_specs)
        return []
    pairs = _parameters(policy_specs)
    named = _parameters_named(key, policy_specs)
    if not named:
        valid = [*PROBLEM_KEYS, *dict.fromkeys(name for _, name in pairs), *map(".".join, pairs)]
        raise ValueError(checks.unknown("setting or parameter", key, valid))
    return named


def _refuse_two_meanings(key: str, policy_specs: PolicySpecs) -> None:
    for label, policy_spec in policy_specs.items():
        if key in policy_spec.own_names():
            raise ValueError(
                f"{key} names both a setting of the problem and a parameter of {label}. Write "
                f"{_OF_PROBLEM}{key} for the setting, or {label}.{key} for the parameter."
            )


def unplayed(
    axes: Iterable[str], cases: Mapping[str, Any], policy_specs: PolicySpecs
) -> Iterator[str]:
    """What a study asks for, and a swept key takes from it."""
    for key in axes:
        reach = _reach(key, policy_specs)
        for name, case in cases.items():
            if any(_reach(own, policy_specs) <= reach for own in case):
                yield f"The sweep of {key} replaces the value that case {name} gives it."
        for label, name in targets(key, policy_specs):
            if name in policy_specs[label].grid:
                yield f"The sweep of {key} fixes {name}, so {label} is not tuned over it."


def _reach(key: str, policy_specs: PolicySpecs) -> set[Any]:
    """All that setting a key would replace."""
    name = setting_of(key)
    return {*targets(key, policy_specs)} or {*next((own for own in RIVALS if name in own), [name])}


def free_axes(
    sweep: Mapping[str, Any], overrides: Mapping[str, Any], policy_specs: PolicySpecs
) -> dict[str, list[Any]]:
    """The axes that no override fixes. No table may show a value that was not played."""
    fixed = {target for key in overrides for target in _reach(key, policy_specs)}
    swept: set[Any] = set()
    axes = {}
    for key, given in flattened(sweep, policy_specs).items():
        reach = _reach(key, policy_specs)
        values = checks.listing(key, given, "values", MAX_SWEEP_POINTS)
        if not values:
            raise ValueError(f"{key} has no values.")
        if not reach <= fixed:
            if reach & (fixed | swept):
                raise ValueError(f"{key} is also set by another swept key, or by --set.")
            axes[key] = values
            swept |= reach
    return axes


def shown_values(key: str, values: Iterable[Any]) -> list[Any]:
    """Values as tables show them: numbers and names as they are, the rest as text."""
    shown = []
    for position, value in enumerate(values):
        plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        try:
            shown.append(plain if isinstance(plain, str | int | float) else json.dumps(plain))
        except TypeError:
            shown.append(f"#{position + 1}")
    if len(set(shown)) < len(shown):
        raise ValueError(f"{key} has the same value twice.")
    return shown
