"""Fresh copies of the Numba helpers that a rule calls.

A helper that was compiled earlier, or that has a cache of its own, keeps the constants of that
time. Linked into a rule, it would be stale without a sign.
"""

import types
from typing import Any

import numba
from numba.extending import is_jitted

from fccma2b_env.policy.fingerprint import is_installed, names_in


def with_fresh_helpers(function: Any) -> Any:
    """A copy of a function, which calls copies of the user's helpers that are not yet compiled."""
    copy = _copy_of(function)
    _Refresher().refresh(copy)
    return copy


def _copy_of(function: Any) -> Any:
    cells = tuple(types.CellType(cell.cell_contents) for cell in function.__closure__ or ())
    copy = types.FunctionType(
        function.__code__, dict(function.__globals__), None, function.__defaults__, cells or None
    )
    copy.__qualname__ = function.__qualname__
    return copy


def _refuse_global_generator(value: Any, names: tuple[str, ...]) -> None:
    home = (
        value.__name__
        if isinstance(value, types.ModuleType)
        else type(getattr(value, "__self__", None)).__module__
    )
    if (
        home == "random"
        or home.startswith("numpy.random")
        or (home == "numpy" and "random" in names)
    ):
        raise TypeError(
            "A compiled rule must not draw from a global generator, or its runs would not repeat. "
            "Use random_uniform(view) and its kin from fccma2b_env.policy."
        )


class _Refresher:
    def __init__(self) -> None:
        self.copies: dict[Any, Any] = {}

    def refresh(self, function: Any) -> None:
        names = names_in(function.__code__)
        self.refresh_named(function.__globals__, names)
        for cell in function.__closure__ or ():
            cell.cell_contents = self.fresh(cell.cell_contents, names)

    def refresh_named(self, namespace: dict[str, Any], names: tuple[str, ...]) -> None:
        for name in namespace.keys() & names:
            namespace[name] = self.fresh(namespace[name], names)

    def fresh(self, value: Any, names: tuple[str, ...]) -> Any:
        _refuse_global_generator(value, names)
        if isinstance(value, types.ModuleType):
            if is_installed(value) or value.__name__.startswith("fccma2b_env"):
                return value
            if (value, names) not in self.copies:
                module = self.copies[value, names] = types.ModuleType(value.__name__)
                vars(module).update(vars(value))
                self.refresh_named(vars(module), names)
            return self.copies[value, names]
        if not is_jitted(value) or value.py_func.__module__.startswith("fccma2b_env."):
            return value
        if value not in self.copies:
            plain = _copy_of(value.py_func)
            helper = self.copies[value] = numba.jit(locals=value.locals, **value.targetoptions)(
                plain
            )
            self.refresh(plain)
            if not value._can_compile:  # it was given signatures, which decide how it casts
                for signature in value.nopython_signatures:
                    helper.compile(signature)
                helper.disable_compile()
        return self.copies[value]
