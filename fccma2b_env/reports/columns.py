"""Keeping the columns that users name apart from ours.

In a row, our columns have plain names, and a user's has a key of its own. So none can replace
another, and names are settled only when a table is shown.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Rows = list[dict[Any, Any]]

_PREFIX = "param_"


class UsersColumn(NamedTuple):
    """A swept key or a tuned parameter. Its name and its values are shown as they are."""

    name: str
    is_tuned: bool = False
    label: str = ""  # shown in place of the name


def swept(values: Mapping[str, Any]) -> dict[Any, Any]:
    return {UsersColumn(name): value for name, value in values.items()}


def tuned(parameters: Mapping[str, Any]) -> dict[Any, Any]:
    return {UsersColumn(name, is_tuned=True): value for name, value in parameters.items()}


def columns_of(rows: Rows) -> list[Any]:
    return list(dict.fromkeys(column for row in rows for column in row))


def named(rows: Rows, title: Callable[[str], str] = str) -> list[dict[str, Any]]:
    """With a name for each column. A user's that clashes with another gets a prefix."""
    columns = columns_of(rows)
    users = [column for column in columns if isinstance(column, UsersColumn)]
    users_names = {column.label or column.name for column in users}
    names: dict[Any, str] = {column: title(column) for column in columns if column not in users}
    for own in sorted(users, key=lambda column: column.is_tuned):
        name = wanted = own.label or own.name
        while name in names.values() or (name != wanted and name in users_names):
            name = _PREFIX + name
        names[own] = name
    return [{names[column]: value for column, value in row.items()} for row in rows]


def without_blank(rows: Rows, *columns: str) -> Rows:
    """Some columns of remarks are there only if a row has one."""
    blank = [column for column in columns if not any(row[column] for row in rows)]
    return [{name: value for name, value in row.items() if name not in blank} for row in rows]
