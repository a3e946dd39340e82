"""The few machine-level operations that Numba lacks, each beside its meaning in Python."""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fccma2b_env.engine.compiling import JIT_ENABLED, Function
from fccma2b_env.engine.structs import BY_ADDRESS, Struct

AnyStruct = TypeVar("AnyStruct", bound=Struct)

PYTHON_RULES: dict[int, Callable[[Any, Any], int]] = {}  # by id, when the JIT is off


def _compiled_as(definition: Callable[..., Any]) -> Callable[[Function], Function]:
    return lambda meaning: intrinsic(definition) if JIT_ENABLED else meaning


def _struct_at(_: Any, address: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return like(types.int64, like), generate


@_compiled_as(_struct_at)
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


@_compiled_as(_call_rule)
def call_rule(rule: int, parameters: int, view: Struct) -> int:
    """Call a compiled rule by its address, so that one cached engine serves every rule."""
    return PYTHON_RULES[rule](BY_ADDRESS[parameters], view)


def _larger(_: Any, one: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = ir.DoubleType()
        maximum = builder.module.declare_intrinsic(
            "llvm.maxnum", [double], ir.FunctionType(double, [double] * 2)
        )
        return builder.call(maximum, arguments, fastmath=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), generate


@_compiled_as(_larger)
def larger(one: float, other: float) -> float:
    """The larger of two numbers that are not NaN. Exact, and unlike `max` it vectorises."""
    return max(one, other)


def _lowest_bit(_: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.cttz(
        arguments[0], cgutils.true_bit
    )


@_compiled_as(_lowest_bit)
def lowest_bit(word: Any) -> int:
    """The position of the lowest set bit of a word that has one."""
    return (int(word) & -int(word)).bit_length() - 1
