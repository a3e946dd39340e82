"""The few machine-level operations that Numba lacks, each beside its meaning in Python."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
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
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


@_compiled_as(_lowest_bit)
def lowest_bit(word: Any) -> int:
    """The position of the lowest set bit of a word that has one."""
    return (int(word) & -int(word)).bit_length() - 1


def _count_bits(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@_compiled_as(_count_bits)
def count_bits(word: Any) -> int:
    return int(word).bit_count()


def _drop_bits(_: Any, word: Any, count: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, count = arguments
        if "+bmi2" not in context.codegen().magic_tuple()[2]:
            return context.compile_internal(builder, _drop_bits_in_turn, signature, arguments)
        deposit_type = ir.FunctionType(word.type, [word.type] * 2)
        deposit = cgutils.get_or_insert_function(
            builder.module, deposit_type, "llvm.x86.bmi.pdep.64"
        )
        return builder.call(deposit, [builder.shl(word.type(-1), count), word])

    return types.uint64(types.uint64, types.int64), generate


def _drop_bits_in_turn(word: Any, count: int) -> Any:
    """A word without its lowest `count` set bits; it must have more than that."""
    for _ in range(count):
        word &= word - np.uint64(1)
    return word


drop_bits = _compiled_as(_drop_bits)(_drop_bits_in_turn)
