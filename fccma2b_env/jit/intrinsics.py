"""The few arithmetic instructions that Numba lacks, each beside its meaning in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fccma2b_env.jit.compiling import compiled_as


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


BLOCK = 16


def _block_reaching(_: Any, bases: Any, slopes: Any, start: Any, factor: Any, bar: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), BLOCK)

        def load(position: int) -> Any:
            data = context.make_array(signature.args[position])(
                context, builder, arguments[position]
            ).data
            return builder.load(
                builder.bitcast(builder.gep(data, [arguments[2]]), vector.as_pointer()), align=8
            )

        def repeat(value: Any) -> Any:
            first = builder.insert_element(vector(ir.Undefined), value, cgutils.int32_t(0))
            return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, BLOCK)(None))

        sums = builder.fadd(load(0), builder.fmul(repeat(arguments[3]), load(1)))
        reaching = builder.fcmp_ordered(">=", sums, repeat(arguments[4]))
        return builder.zext(builder.bitcast(reaching, ir.IntType(BLOCK)), ir.IntType(64))

    return types.uint64(bases, slopes, types.int64, types.float64, types.float64), generate


@compiled_as(_block_reaching)
def block_reaching(bases: Any, slopes: Any, start: int, factor: float, bar: float) -> Any:
    """For BLOCK items from `start`, one bit each: whether base + factor·slope reaches the bar."""
    reaching = (bases + factor * slopes)[start : start + BLOCK] >= bar
    return np.uint64(reaching @ 2 ** np.arange(BLOCK))
