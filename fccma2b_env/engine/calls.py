"""Reaching structs and rules by their addresses, each beside its meaning in Python."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numba import types
from numba.core import cgutils, errors

from fccma2b_env.engine.compiling import compiled_as
from fccma2b_env.engine.structs import BY_ADDRESS, Struct

AnyStruct = TypeVar("AnyStruct", bound=Struct)

PYTHON_RULES: dict[int, Callable[[Any, Any], int]] = {}  # by id, when the JIT is off


def _struct_at(_: Any, address: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return like(types.int64, like), generate


@compiled_as(_struct_at)
def struct_at(address: int, like: AnyStruct) -> AnyStruct:
    """The struct at an address, which must be of the same class as `like`."""
    return BY_ADDRESS[address]  # type: ignore[return-value]


def _call_rule(_: Any, rule: Any, parameters: Any, view: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention, argument_types = context.call_conv, (types.voidptr, view)
        function_type = convention.get_function_type(types.int64, argument_types)
        function = builder.inttoptr(arguments[0], function_type.as_pointer())
        values = (builder.inttoptr(arguments[1], cgutils.voidptr_t), arguments[2])
        status, arm = convention.call_function(
            builder, function, types.int64, argument_types, values
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return arm

    return types.int64(types.int64, types.int64, view), generate


@compiled_as(_call_rule)
def call_rule(rule: int, parameters: int, view: Struct) -> int:
    """Call a compiled rule by its address, so that one cached engine serves every rule."""
    return PYTHON_RULES[rule](BY_ADDRESS[parameters], view)


def _whole_arm(_: Any, arm: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], arm, types.int64)

    if not isinstance(arm, types.Integer):  # or 1.5 would silently become arm 1
        raise errors.TypingError(f"An arm must be an integer; got {arm}.")
    return types.int64(arm), generate


@compiled_as(_whole_arm)
def whole_arm(arm: Any) -> int:
    if not isinstance(arm, int | np.integer):
        raise TypeError(f"An arm must be an integer; got {arm}.")
    return int(arm)
