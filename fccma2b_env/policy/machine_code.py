"""From a compiled policy's or payoff's methods to machine code that the engine can call."""

import dataclasses
import functools
import inspect
import re
import types
import typing
from pathlib import Path
from typing import Any

from fccma2b_env.engine import hooks, payoff
from fccma2b_env.jit.fields import SCALARS, ReadFloats2D
from fccma2b_env.jit.snapshots import Snapshot
from fccma2b_env.jit.structs import Struct
from fccma2b_env.jit.templates import CompileError, compiled_address
from fccma2b_env.policy.state import state_class
from fccma2b_env.problem.payoff_setting import OUR_MODULES

_BASELINES = Path(__file__).resolve().parents[2] / "baselines"
_TEMPLATES: dict[str, Any] = hooks.TEMPLATES | payoff.TEMPLATES
_WHY_FROZEN = (
    "It is a parameter, which all agents and runs share. "
    "Keep what changes in a `class State(RuleState)`."
)


def parameter_values(policy: Any) -> dict[str, Any]:
    return {field.name: getattr(policy, field.name) for field in dataclasses.fields(policy)}


def parameter_types(cls: type) -> dict[str, Any]:
    """Of the parameters that compiled code can read."""
    hints = typing.get_type_hints(cls, include_extras=True)
    kinds = {field.name: hints[field.name] for field in dataclasses.fields(cls)}
    for name in kinds:
        if name == "address" or name.startswith("_"):
            raise TypeError(f"{cls.__name__} cannot have a parameter named {name}.")
    return {name: kind for name, kind in kinds.items() if kind in (*SCALARS, ReadFloats2D)}


def is_built_in(cls: type) -> bool:
    """Whether this is the class of one of our own baselines or payoffs."""
    if cls.__module__.startswith(OUR_MODULES):
        return True
    module = inspect.getmodule(cls)
    file = getattr(module, "__file__", None)
    return getattr(module, cls.__name__, None) is cls and is_among_baselines(file)


@functools.cache
def is_among_baselines(file: str | None) -> bool:
    return file is not None and Path(file).resolve().is_relative_to(_BASELINES)


@functools.cache
def _parameters_class(name: str, kinds: tuple[tuple[str, Any], ...]) -> type[Struct]:
    return type(name, (Struct,), {"__annotations__": dict(kinds)}, why_frozen=_WHY_FROZEN)


@functools.cache  # a running episode knows them by their address alone, so they are never freed
def _parameters(cls: type, values: tuple[tuple[str, Any], ...]) -> Struct:
    return cls(**dict(values))


class MachineCode:
    """A policy's parameters and methods by their addresses, which do not outlive this process.

    A payoff's matrix is read where it is, so an episode keeps the rule that it plays.
    """

    def __init__(self, policy: Any) -> None:
        self._class = type(policy)
        self._addresses = dict[str, int]()
        kinds = tuple(parameter_types(self._class).items())
        struct: Any = _parameters_class(self._class.__name__, kinds)
        values = tuple((name, getattr(policy, name)) for name, _ in kinds)
        has_matrix = any(kind is ReadFloats2D for _, kind in kinds)
        self.parameters = struct(**dict(values)) if has_matrix else _parameters(struct, values)

    def address(self, method: str) -> int:
        """Compile a method, unless the same code has been compiled before."""
        if method not in self._addresses:
            self._addresses[method] = self._compiled(method)
        return self._addresses[method]

    def _compiled(self, method: str) -> int:
        template, second_argument, arguments = _TEMPLATES[method]
        structs = type(self.parameters), second_argument
        return _compile_method(self._class, method, ("self", *arguments), template, structs)


def _compile_method(
    cls: type, method: str, arguments: tuple[str, ...], template: Any, structs: Any
) -> int:
    """The address of a method that takes these arguments, and perhaps its class's state."""
    function = getattr(cls, method)
    name = f"{cls.__name__}.{method}"
    state = state_class(cls)
    if _takes(function, arguments):
        state = None
    elif not _takes(function, (*arguments, "state")):
        expected = arguments if state is None else (*arguments, "state")
        raise TypeError(f"{name} must take ({', '.join(expected)}).")
    elif state is None:
        raise TypeError(
            f"{name} must take ({', '.join(arguments)}). To take a state too, {cls.__name__} "
            "needs a `class State(RuleState)` inside it."
        )
    snapshot = Snapshot(function, _refuse_global_generator)
    try:
        return compiled_address(template, snapshot, structs, state, is_built_in(cls))
    except CompileError as error:
        cause = str(error)
        if re.search(rf"Unknown attribute '\w+' of type {cls.__name__}\b", cause):
            cause += "\nA parameter needs a type, as in `epsilon: float = 0.1`."
            if method in payoff.TEMPLATES:
                cause += " One that is no number or Matrix is for `start`, to put into the state."
        if re.search(r"Unknown attribute '(uniform|normal)' of type \w*World", cause):
            cause += (
                "\nCompiled, draw one number with random_uniform(world) or random_normal(world)."
            )
        raise TypeError(f"Numba cannot compile {name}. {cause}") from None


def _takes(function: Any, arguments: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


_checked_at = object()


def look_for_edits() -> None:
    """Have every policy check its code again, which a notebook may have changed."""
    global _checked_at
    _checked_at = object()


def machine_code_of(policy: object) -> MachineCode:
    if vars(policy).get("_checked_at") is not _checked_at:
        vars(policy).update(_rule=MachineCode(policy), _checked_at=_checked_at)
    return vars(policy)["_rule"]


def _refuse_global_generator(value: object, names: frozenset[str]) -> None:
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
