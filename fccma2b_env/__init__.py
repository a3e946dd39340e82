"""Cooperative bandits with asynchronous agents and constrained feedback (FC-CMA2B)."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fccma2b_env.problem.problem import Problem

# Loaded on first use, so that importing the package loads neither Numba nor pandas.
_HOMES = {
    "Problem": "problem.problem",
    "from_table": "problem.tables",
    "from_network": "problem.networks",
}
__all__ = ["Problem"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
