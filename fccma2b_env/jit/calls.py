"""Reaching structs and functions by their addresses, each beside its meaning in Python."""

import functools
import hashlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core import cgutils, errors
from numba.extending import overload_method

from fccma2b_env.jit.compiling import JIT_ENABLED, compiled_as
from fccma2b_env.jit.dispatchers import call_address
from fccma2b_env.jit.struct_types import StructType
from fccma2b_env.jit.structs import BY_ADDRESS, Struct

AnyStruct = TypeVar("AnyStruct", bound=Struct)

PYTHON_FUNCTIONS: dict[int, Callable[[Any, Any], int]] = {}  # by id, when the JIT is off


def _struct_at(_: Any, address: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return like(types.int64, like), generate


@compiled_as(_struct_at)
def struct_at(address: int, like: AnyStruct) -> AnyStruct:
    """The struct at an address, which must be of the same class as `like`."""
    return BY_ADDRESS[address]  # type: ignore[return-value]


def _optional_field(_: Any, struct: Any, name: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if kind == types.none:
            return context.get_dummy_value()
        return context.get_getattr(struct, field)(context, builder, struct, arguments[0], field)

    field = name.literal_value
    kind = struct.fields.get(field, (types.none,))[0]
    return kind(struct, name), generate


@compiled_as(_optional_field)
def optional_field(struct: Struct, name: str) -> Any:
    """A field, or None if the struct's class lacks it.

    Passed to a function that tests it with `is None`, it keeps the other branch from compiling.
    """
    return getattr(struct, name, None)


def _call_at(_: Any, address: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        structs = builder.inttoptr(arguments[1], cgutils.voidptr_t), arguments[2]
        return call_address(context, builder, function, types.int64(types.voidptr, second), structs)

    return types.int64(types.int64, types.int64, second), generate


@compiled_as(_call_at)
def call_at(address: int, first: int, second: Struct) -> int:
    """Call a compiled function of two structs, of which the first is given by its address too.
    The caller's machine code then serves every such function."""
    return PYTHON_FUNCTIONS[address](BY_ADDRESS[first], second)


def _call_method(_: Any, struct: Any, name: Any, numbers: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        python = context.get_python_api(builder)
        owner = builder.load(builder.bitcast(arguments[0], python.pyobj.as_pointer()))
        objects = [
            python.long_from_longlong(context.cast(builder, value, kind, types.int64))
            for value, kind in zip(
                cgutils.unpack_tuple(builder, arguments[2]), numbers, strict=True
            )
        ]
        answer = python.call_method(owner, name.literal_value, objects)
        for each in objects:
            python.decref(each)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, answer)):
            context.call_conv.return_exc(builder)
        python.decref(answer)

    return types.none(struct, name, numbers), generate


@compiled_as(_call_method)
def call_method(struct: Struct, name: str, numbers: tuple[int, ...]) -> None:
    """Leave compiled code for a Python method of a struct. What it raises passes through."""
    getattr(struct, name)(*map(int, numbers))


def as_struct_method(name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Let compiled code call a function as a method of any struct. Constant text stays constant."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        if JIT_ENABLED:
            choose = functools.wraps(function)(lambda *_, **__: function)
            overload_method(StructType, name, prefer_literal=True)(choose)
        return function

    return register


def key_of_text(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:7])


def _numbers_of(text: str) -> tuple[int, ...]:
    """A digest of some text and then its bytes. In compiled code the text must be a constant."""
    return key_of_text(text), *text.encode()


def _text_as_numbers(_: Any, text: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_tuple(builder, kind, [*map(cgutils.intp_t, numbers)])

    if not isinstance(text, types.StringLiteral):
        raise errors.TypingError('A name must be written out in the call, as in "restarts".')
    numbers = _numbers_of(text.literal_value)
    kind = types.UniTuple(types.int64, len(numbers))
    return kind(text), generate


text_as_numbers = compiled_as(_text_as_numbers)(_numbers_of)


def _whole(_: Any, value: Any, what: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], value, types.int64)

    if not isinstance(what, types.StringLiteral):
        return None
    if not isinstance(value, types.Integer):
        raise errors.TypingError(f"{what.literal_value} must be an integer; got {value}.")
    return types.int64(value, what), generate


@compiled_as(_whole)
def whole(value: Any, what: str) -> int:
    """Refuse, when it compiles, a value that is no integer: 1.5 would silently become 1."""
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{what} must be an integer; got {value}.")
    return int(value)
