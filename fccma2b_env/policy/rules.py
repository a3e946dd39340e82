"""From a policy's `choose` to machine code that the engine can call."""

import dataclasses
import hashlib
import re
import types
import typing
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import numba

from fccma2b_env.engine import view
from fccma2b_env.engine.calls import PYTHON_RULES
from fccma2b_env.engine.compiling import JIT_ENABLED, compile_function
from fccma2b_env.engine.structs import SCALARS, Struct
from fccma2b_env.policy.fingerprint import fingerprint
from fccma2b_env.policy.helpers import with_fresh_helpers


class Rule(NamedTuple):
    """A rule's machine code and parameter values. Neither address outlives this process."""

    address: int
    parameters: Struct


def parameter_values(policy: Any) -> dict[str, Any]:
    return {field.name: getattr(policy, field.name) for field in dataclasses.fields(policy)}


def parameter_types(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls)
    kinds = {field.name: hints[field.name] for field in dataclasses.fields(cls)}
    for name, kind in kinds.items():
        if name == "address" or name.startswith("_"):
            raise TypeError(f"{cls.__name__} cannot have a parameter named {name}.")
        if kind not in SCALARS:
            raise TypeError(f"{cls.__name__}.{name} must be a float, int, bool or float | None.")
    return kinds


# A running episode knows a rule by its addresses alone, so what owns them is never freed.
_COMPILED: dict[Any, tuple[int, type[Struct], Any]] = {}
_RULES: dict[Any, Rule] = {}
_checked_at = object()


def look_for_edits() -> None:
    """Have every policy check its code again, which a notebook may have changed."""
    global _checked_at
    _checked_at = object()


def rule_of(policy: Any) -> Rule:
    """Compile a policy's rule, unless the same code has been compiled before."""
    if vars(policy).get("_checked_at") is not _checked_at:
        cls, kinds, values = type(policy), parameter_types(type(policy)), parameter_values(policy)
        stamp = fingerprint(cls.choose)
        code = (cls.__name__, *kinds.items(), stamp or object())
        if code not in _COMPILED:
            struct = type(cls.__name__, (Struct,), {"__annotations__": kinds}, frozen=True)
            address, owner = _compile(cls, struct, stamp)
            _COMPILED[code] = address, struct, owner
        address, struct, _ = _COMPILED[code]
        rule = _RULES.setdefault((code, *values.values()), Rule(address, struct(**values)))
        vars(policy).update(_rule=rule, _checked_at=_checked_at)
    return vars(policy)["_rule"]


def _deciding_with(rule: Any, stamp: str | None) -> Any:
    """A copy of the engine's `decide` that calls this rule, under a name of its own."""
    choose = compile_function(with_fresh_helpers(rule), None, boundscheck=True, forceinline=True)
    function = types.FunctionType(view.decide.__code__, vars(view) | {"choose": choose})
    place = hashlib.sha256(f"{rule.__code__.co_filename} {rule.__qualname__}".encode()).hexdigest()
    # Numba names machine code after its function, and two loaded from the cache must not clash.
    function.__qualname__ = f"decide_{stamp or uuid.uuid4().hex}"
    is_kept = "<locals>" not in rule.__qualname__ and Path(rule.__code__.co_filename).is_file()
    return compile_function(function, stamp if is_kept else None, f"rule-{place[:16]}")


def _compile(cls: Any, parameters: type[Struct], stamp: str | None) -> tuple[int, Any]:
    function = _deciding_with(cls.choose, stamp)
    if not JIT_ENABLED:
        PYTHON_RULES[id(function)] = function
        return id(function), function
    arguments = (parameters._numba_type_, view.View._numba_type_)
    try:
        function.compile(arguments)
    except numba.errors.NumbaError as error:
        raise TypeError(f"Numba cannot compile {cls.__name__}.choose. {_cause(error)}") from None
    compiled = function.overloads[arguments]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name), function


def _cause(error: Exception) -> str:
    """Numba's message, without its account of the passes and of our own frames."""
    text = re.split(r'File "[^"]*view.py"', str(error))[0]
    noise = ("Failed in nopython", "During:")
    lines = dict.fromkeys(
        line for line in text.splitlines() if line.strip() and not any(n in line for n in noise)
    )
    hint = ["A parameter needs a type, as in `epsilon: float = 0.1`."] * (
        "Unknown attribute" in text
    )
    return "\n".join([*lines, *hint])
