"""The few instructions that Numba lacks, each beside its meaning in Python."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fccma2b_env.jit.compiling import compiled_as, inlined


def _extreme(instruction: str) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = ir.DoubleType()
        function = builder.module.declare_intrinsic(
            instruction, [double], ir.FunctionType(double, [double] * 2)
        )
        return builder.call(function, arguments, fastmath=("nnan", "nsz"))

    return lambda _, one, other: (types.float64(types.float64, types.float64), generate)


@compiled_as(_extreme("llvm.maxnum"))
def larger(one: float, other: float) -> float:
    """The larger of two numbers that are not NaN. Exact, and unlike `max` it vectorises."""
    return max(one, other)


@compiled_as(_extreme("llvm.minnum"))
def smaller(one: float, other: float) -> float:
    return min(one, other)


def _high_product(_: Any, one: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(word, wide) for word in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.int64(types.uint64, types.uint64), generate


@compiled_as(_high_product)
def high_product(one: Any, other: Any) -> int:
    """The upper half of the 128-bit product of two words."""
    return int(one) * int(other) >> 64


def _lowest_bit(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


@compiled_as(_lowest_bit)
def lowest_bit(word: Any) -> int:
    """The position of the lowest set bit of a word that has one."""
    return (int(word) & -int(word)).bit_length() - 1


def _count_bits(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@compiled_as(_count_bits)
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


drop_bits = compiled_as(_drop_bits)(_drop_bits_in_turn)


def _prefetch(_: Any, array: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        item = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [item.type] + [cgutils.int32_t] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [item, *map(cgutils.int32_t, (0, 3, 1))])

    return types.none(array, types.int64), generate


@compiled_as(_prefetch)
def prefetch(array: Any, position: int) -> None:
    """Ask the CPU to bring an item near. A position past the end does no harm."""


def _copy_bytes(_: Any, target: Any, source: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        ends = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, *ends, arguments[2], 1)

    return types.none(types.int64, types.int64, types.int64), generate


@compiled_as(_copy_bytes)
def copy_bytes(target: int, source: int, size: int) -> None:
    ctypes.memmove(int(target), int(source), int(size))


def _zero_bytes(_: Any, target: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cgutils.memset(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t), arguments[1], 0)

    return types.none(types.int64, types.int64), generate


@compiled_as(_zero_bytes)
def zero_bytes(target: int, size: int) -> None:
    ctypes.memset(int(target), 0, int(size))


def _with_length(_: Any, array: Any, length: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        same = context.make_array(array)(context, builder, arguments[0])
        same.shape = cgutils.pack_array(builder, [arguments[1]])
        same.nitems = arguments[1]
        return same._getvalue()

    return array(array, types.int64), generate


@compiled_as(_with_length)
def with_length(array: Any, length: int) -> Any:
    """A struct's row, whose length this must be. LLVM then drops the bounds checks of a loop up to
    that very number, and can vectorise it."""
    return array


@inlined
def count_up_to(rising: Any, limit: int) -> int:
    """How many of some sorted numbers are at most the limit. `np.searchsorted` compiles slowly."""
    low = 0
    high = len(rising)
    while low < high:
        middle = (low + high) >> 1
        if rising[np.uint64(middle)] <= limit:
            low = middle + 1
        else:
            high = middle
    return low
