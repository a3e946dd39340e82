"""The decorators by which functions are compiled."""

import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic, overload

from fccma2b_env.jit.cache import keep_on_disk
from fccma2b_env.jit.dispatchers import Inlined, Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

JIT_ENABLED = not numba.config.DISABLE_JIT


def compile_function(kind: type[Inlined | Kernel], function: Function, **options: Any) -> Function:
    """Compile on first call, and keep nothing on disk."""
    if not JIT_ENABLED:
        return function
    compiled: Any = kind(function, options)
    return compiled


def _kept(compiled: Function) -> Function:
    if JIT_ENABLED:
        keep_on_disk(compiled)
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function by itself, when a run first reaches it: one that Python calls, that is
    large, or that only some problems need. If compiled code calls it, it must return what its
    annotation says."""
    return _kept(compile_function(Kernel, function))


def inlined(function: Function) -> Function:
    """Compile a small function into each compiled caller."""
    return _kept(compile_function(Inlined, function))


def wrapping(function: Function) -> Function:
    """`inlined` for arithmetic modulo 2⁶⁴, of which NumPy would warn in the debug mode."""
    return inlined(function) if JIT_ENABLED else np.errstate(over="ignore")(function)


def inlined_closure(function: Any, name: str) -> Any:
    """`inlined` for a closure or a lambda. Numba names machine code after its function, and links
    two of one name as one, so each needs a name of its own."""
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__qualname__ = name
    return compile_function(Inlined, copy)


def compiled_as(definition: Callable[..., Any]) -> Callable[[Function], Function]:
    """Replace a function by an intrinsic that means the same, unless the JIT is off."""
    return lambda meaning: intrinsic(prefer_literal=True)(definition) if JIT_ENABLED else meaning


def in_turn(functions: Sequence[Any]) -> Callable[[tuple[Any, ...]], None]:
    """A function for compiled code that calls each of these with one tuple of arguments."""

    def definition(typing: Any, arguments: Any) -> Any:
        kinds = [numba.typeof(function) for function in functions]
        calls = [(kind, kind.get_call_type(typing, tuple(arguments), {})) for kind in kinds]

        def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
            for call in calls:
                context.get_function(*call)(builder, cgutils.unpack_tuple(builder, values[0]))

        return numba.types.none(arguments), generate

    @compiled_as(definition)
    def call_each(arguments: tuple[Any, ...]) -> None:
        for function in functions:
            function(*arguments)

    return call_each


_NOTHING = numba.types.NoneType, numba.types.Omitted


def as_sequence(given: Any) -> Any:
    """Something to loop over: nothing for None, one item for a number, and else what was given."""
    return () if given is None else given if hasattr(given, "__len__") else (given,)


@overload(as_sequence, strict=False)
def _as_sequence(given: Any) -> Any:
    if isinstance(given, _NOTHING) or given == numba.types.Tuple(()):
        return lambda given: range(0)
    if isinstance(given, numba.types.Number | numba.types.Boolean):
        return lambda given: (given,)
    if isinstance(given, numba.types.Tuple):  # of mixed types, which Numba cannot loop over
        return lambda given: np.array(given)
    return lambda given: given
