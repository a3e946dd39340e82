"""Roots and logarithms of whole numbers. A look-up is faster, and gives the same bits."""

import functools
import math
from typing import Any

import numpy as np

from fccma2b_env.engine.compiling import JIT_ENABLED, inlined, kernel
from fccma2b_env.engine.structs import Floats, Struct

_SIZE = 2**19 if JIT_ENABLED else 2**8


class Tables(Struct):
    inverse_roots: Floats
    logs: Floats

    def __reduce__(self) -> Any:
        return shared_tables, ()


@inlined
def _inverse_root(count: int) -> float:
    return 1 / math.sqrt(count) if count > 0 else math.inf


@kernel
def _fill(tables: Tables) -> None:
    for number in range(len(tables.logs)):
        tables.inverse_roots[number] = _inverse_root(number)
        tables.logs[number] = math.log(number) if number > 0 else -math.inf


@functools.cache
def shared_tables() -> Tables:
    tables = Tables(inverse_roots=np.empty(_SIZE), logs=np.empty(_SIZE))
    _fill(tables)
    return tables


@inlined
def inverse_root(tables: Tables, count: int) -> float:
    """1/√count, and +∞ for 0."""
    return (
        tables.inverse_roots[np.uint64(count)] if np.uint64(count) < _SIZE else _inverse_root(count)
    )


@inlined
def log(tables: Tables, number: int) -> float:
    """ln number, and −∞ for 0."""
    return tables.logs[np.uint64(number)] if np.uint64(number) < _SIZE else math.log(number)
