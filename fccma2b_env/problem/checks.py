"""Checks on single values. Each error names the setting, what was given and what would work."""

import difflib
import math
import numbers
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem.limits import MAX_LISTED, require_memory

_LARGEST = float(np.finfo(np.float64).max)


def shown(value: object) -> str:
    """A short form of a value, for a message."""
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def unknown(kind: str, name: Any, valid: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    names = list(valid)
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return f"Unknown {kind} {name!r}.{hint} Valid names: {', '.join(names) or 'none'}."


def choice(setting: str, value: Any, valid: Iterable[str]) -> str:
    if not isinstance(value, str) or value not in valid:
        raise ValueError(unknown(setting, value, valid))
    return value


def _is_number(value: object) -> bool:
    return type(value) is int or (isinstance(value, numbers.Real) and not isinstance(value, bool))


def _span(low: float, high: float) -> str:
    if high >= _LARGEST:
        return "that is finite" if low <= -_LARGEST else f"of at least {low:,}"
    return f"from {low:,} to {high:,}"


def whole(setting: str, value: Any, low: int, high: float = math.inf) -> int:
    """A whole number in [low, high]. A float such as 1e6 passes."""
    if type(value) is int and low <= value <= high:  # large local sets have millions
        return value
    if not (_is_number(value) and low <= value <= high and value != math.inf and value % 1 == 0):
        raise ValueError(
            f"{setting} must be a whole number {_span(low, high)}; got {shown(value)}."
        )
    return int(value)


def real(setting: str, value: Any, low: float, high: float = math.inf) -> float:
    """A finite number in [low, high]."""
    if not (_is_number(value) and low <= value <= high and math.isfinite(value)):
        raise ValueError(f"{setting} must be a number {_span(low, high)}; got {shown(value)}.")
    return float(value)


def positive(setting: str, value: Any, high: float = math.inf) -> float:
    if real(setting, value, 0, high) == 0:
        raise ValueError(f"{setting} must be above 0; got {shown(value)}.")
    return float(value)


def flag(setting: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{setting} must be true or false; got {shown(value)}.")
    return bool(value)


def lists_a_flag(value: object) -> bool:
    """Among integers, NumPy would read True as 1."""
    return isinstance(value, list | tuple) and not {bool, np.bool_}.isdisjoint(map(type, value))


def is_listing(value: object) -> bool:
    """Whether a value holds several items, as a list, a range or an array does."""
    if isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0:
        return False
    if hasattr(value, "nnz"):  # a sparse matrix refuses to tell its length
        return False
    return hasattr(value, "__len__") and hasattr(value, "__iter__")


def refuse_if_too_long(setting: str, value: object, most: int = MAX_LISTED) -> None:
    """A range costs nothing until it is listed, so this comes first."""
    if isinstance(value, range) and value[most:]:
        raise ValueError(f"{setting} is {shown(value)}, above the limit of {most:,} values.")


def listing(setting: str, value: Any, of: str, most: int = MAX_LISTED) -> list[Any]:
    if not is_listing(value):
        raise ValueError(f"{setting} must be a list of {of}; got {shown(value)}.")
    refuse_if_too_long(setting, value, most)
    refuse_mask(setting, value)
    return list(value)


def has_index(value: object) -> bool:
    """Whether it is a Series or a DataFrame. pandas is slow to import, and may not be in use."""
    return hasattr(value, "axes") and hasattr(value, "iloc")


def is_unnamed(index: Any) -> bool:
    """Whether it is the index that pandas gives by itself."""
    return type(index).__name__ == "RangeIndex" and [*index[:2]] == [0, 1][: len(index)]


def in_numbered_order(value: Any, axis: int = 0) -> Any:
    """A Series or a DataFrame whose index only numbers its items, from 0 or 1, in that order."""
    if not has_index(value):
        return value
    index = value.axes[axis]
    is_whole = index.dtype.kind in "iu" and len(index) > 0 and index.is_unique
    if is_whole and index.min() in (0, 1) and index.max() - index.min() == len(index) - 1:
        return value.take(index.argsort(), axis=axis)
    if index.dtype.kind == "M":  # dates
        return value.take(index.argsort(kind="stable"), axis=axis)
    return value


def without_names(value: Any) -> NDArray[Any]:
    """The values of a Series or a DataFrame, with NaN for any kind of blank."""
    if value.isna().to_numpy().any():
        return value.astype(object).to_numpy(na_value=np.nan)
    return value.to_numpy()


def refuse_row_numbers(setting: str, frame: Any) -> None:
    """pandas writes its index as a first column, which it reads back as data."""
    name = str(frame.columns[0])
    first = frame.iloc[:, 0].tolist()
    counts_up = len(first) > 2 and sorted(first) in ([*range(n, n + len(first))] for n in (0, 1))
    if name.startswith("Unnamed: ") or (counts_up and frame.shape[1] > 1):
        raise ValueError(
            f"The first column of {setting}, {name!r}, seems to number the rows. Read the file "
            "with index_col=0, or if that column is data, give to_numpy() of the frame."
        )


def densified(setting: str, value: Any) -> Any:
    """A sparse matrix as an array. Anything else stays as it is."""
    if not (hasattr(value, "toarray") and hasattr(value, "nnz")):
        return value
    if setting == "delay":
        raise ValueError(
            "delay is a sparse matrix, whose empty cells may mean no delay or no link. Give "
            'delay.toarray() for the first, or give it as network, with link_delay="weight".'
        )
    require_memory(8 * math.prod(value.shape), f"{setting}, as a full matrix,", "Make it smaller.")
    return value.toarray()


def numeric(setting: str, value: object, ndim: int) -> NDArray[np.float64]:
    """A float copy of a non-empty list (ndim 1) or matrix (ndim 2) of numbers.

    Every array that a user gives enters here.
    """
    form = "a list of numbers" if ndim == 1 else "a matrix of numbers, with rows of one length"
    value = in_numbered_order(densified(setting, value))
    if has_index(value):
        if value.ndim == 2 and value.size:
            refuse_row_numbers(setting, value)
        value = without_names(value)
    has_rows = ndim == 2 and isinstance(value, list | tuple)
    for number, row in enumerate(value if has_rows else [value]):
        refuse_if_too_long(setting, row)
        refuse_mask(f"{setting}[{number}]" if has_rows else setting, row)
    try:
        given = np.asarray(value)
        if given.dtype.kind in "iufbO" and given.ndim == ndim and given.size:
            return np.array(given, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{setting} must be {form}; got {shown(value)}.")


def refuse_mask(setting: str, value: object) -> None:
    """NumPy would use what is under the mask."""
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        place = "".join(f"[{index}]" for index in np.argwhere(np.ma.getmaskarray(value))[0])
        raise ValueError(f"{setting}{place} is masked. Say what it is, as with filled().")


def array(
    setting: str, value: object, ndim: int, low: float, high: float, *, integral: bool = False
) -> NDArray[Any]:
    """A read-only copy of a list or matrix whose entries lie in [low, high]."""
    values = numeric(setting, value, ndim)
    valid = (values >= low) & (values <= high)
    if integral:
        valid &= values == np.floor(values)
    if not valid.all():
        where = np.unravel_index(valid.argmin(), valid.shape)
        name = setting + "".join(f"[{index}]" for index in where)
        noun = "whole number" if integral else "number"
        given = "nan or a blank" if np.isnan(values[where]) else f"{values[where]:.12g}"
        raise ValueError(f"{name} must be a {noun} {_span(low, high)}; got {given}.")
    return frozen(values.astype(np.int64) if integral else values)


def array_of(name: str, value: object, ndim: int) -> NDArray[np.float64]:
    """A payoff's parameter as a read-only array of finite floats, with 1 or 2 axes.

    It refuses masked values, blanks and a column of row numbers, and reads a sparse matrix. A
    DataFrame's first column of text names its rows, and is left out.
    """
    return array(name, in_numbered_order(_with_index(value), ndim - 1), ndim, -_LARGEST, _LARGEST)


def directions(name: str, value: Any) -> dict[str, str]:
    """By metric, whether a higher or a lower value is better."""
    if not isinstance(value, Mapping) or not all(isinstance(metric, str) for metric in value):
        raise ValueError(f'{name} must be a table such as {{"welfare": "higher"}}.')
    return {
        metric: choice(f"{name}[{metric!r}]", better, ("higher", "lower"))
        for metric, better in value.items()
    }


def names_of(value: object) -> tuple[str, ...] | None:
    """The names of the columns that `array_of` gives; None if they have only numbers."""
    if not hasattr(value, "columns"):
        return None
    columns = in_numbered_order(_with_index(value), 1).columns
    return None if [*columns] == [*range(len(columns))] else labels("The columns", columns)


def row_names_of(value: object) -> tuple[str, ...] | None:
    """The same for its rows."""
    if not hasattr(value, "columns"):
        return None
    rows = _with_index(value).index
    return None if [*rows] == [*range(len(rows))] else labels("The rows", rows)


def _with_index(value: Any) -> Any:
    has_names = hasattr(value, "columns") and value.size and isinstance(value.iloc[0, 0], str)
    return value.set_index(value.columns[0]) if has_names else value


def frozen(values: NDArray[Any]) -> NDArray[Any]:
    values.flags.writeable = False
    return values


def labels(setting: str, value: object) -> tuple[str, ...]:
    names = tuple(str(name) for name in listing(setting, value, "names"))
    for name, times in Counter(names).items():
        if times > 1:
            raise ValueError(f"{setting} has {name!r} {times} times; labels must differ.")
    return names
