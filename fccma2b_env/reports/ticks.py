"""Swept values as short names, and as numbers where they can be. Lists and tables come as JSON."""

import contextlib
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from fccma2b_env.reports.naming import Names


def _parsed(value: object) -> Any:
    if isinstance(value, str) and value.startswith(("[", "{")):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return value


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def short_value(value: object) -> str:
    """As in "2×1, 2×10" for [1, 1, 10, 10], and "pareto 1.5" for a table."""
    parsed = _parsed(value)
    if isinstance(parsed, dict):
        return ", ".join(f"{key} {item}" for key, item in parsed.items()) or "none"
    if not isinstance(parsed, list):
        return str(value)
    stretches = [(len([*same]), item) for item, same in itertools.groupby(parsed)]
    return ", ".join(f"{count}×{item}" if count > 1 else str(item) for count, item in stretches)


def named_value(value: object, names: Names) -> str:
    """Only words can be renamed: a number may be a value of several keys."""
    return names(value, short_value(value)) if isinstance(value, str) else short_value(value)


def short_name(values: Mapping[str, Any], names: Names) -> str:
    return ", ".join(
        ("" if key == "case" else f"{names.of_key(key)} = ") + named_value(value, names)
        for key, value in values.items()
    )


def as_numbers(key: str, values: Sequence[Any]) -> tuple[str, list[float]] | None:
    """An axis's title and places, if the values are numbers or differ in just one number."""
    parsed = [*map(_parsed, values)]
    if all(map(_is_number, parsed)):
        return key, parsed
    if not all(isinstance(each, list | dict) for each in parsed):
        return None
    tables = [each if isinstance(each, dict) else dict(enumerate(each)) for each in parsed]
    if any(table.keys() != tables[0].keys() for table in tables):
        return None
    columns = {name: [table[name] for table in tables] for name in tables[0]}
    varying = [name for name, column in columns.items() if column != column[:1] * len(column)]
    if not varying or any(columns[name] != columns[varying[0]] for name in varying):
        return None
    if not all(map(_is_number, places := columns[varying[0]])):
        return None
    first = varying[0]
    last = varying[-1]
    is_stretch = isinstance(first, int) and last - first + 1 == len(varying) > 2
    which = f"{first} to {last}" if is_stretch else ", ".join(map(str, varying))
    if key in ("periods", "rates"):
        noun = "agents" if len(varying) > 1 else "agent"
        return f"{key[:-1]} of {noun} {which}", places
    return f"{key} [{which}]", places
