"""Comparing BLOCK floats in one step. Each function gives one bit for each item from `start`."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from fccma2b_env.jit.compiling import compiled_as

BLOCK = 16
_VECTOR = ir.VectorType(ir.DoubleType(), BLOCK)
_ROWS_OF_FLOATS = [types.Array(types.float64, 1, "C", readonly=flag) for flag in (False, True)]


def _as_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments after `start`: an array's items from there, or a number repeated."""
    vectors = []
    for kind, value in zip(signature.args[1:], arguments[1:], strict=True):
        if isinstance(kind, types.Array):
            first = builder.gep(
                context.make_array(kind)(context, builder, value).data, arguments[:1]
            )
            vectors.append(builder.load(builder.bitcast(first, _VECTOR.as_pointer()), align=8))
        else:
            one = builder.insert_element(_VECTOR(ir.Undefined), value, cgutils.int32_t(0))
            everywhere = ir.VectorType(cgutils.int32_t, BLOCK)(None)
            vectors.append(builder.shuffle_vector(one, one, everywhere))
    return vectors


def _comparison(compare: Any, *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = compare(builder, *_as_vectors(context, builder, signature, arguments))
        return builder.zext(builder.bitcast(flags, ir.IntType(BLOCK)), ir.IntType(64))

    return types.uint64(types.int64, *kinds), generate


def _as_bits(flags: Any, start: int) -> Any:
    return np.uint64(flags[start : start + BLOCK] @ 2 ** np.arange(BLOCK))


def _block_reaching(_: Any, start: Any, bases: Any, factor: Any, slopes: Any, bar: Any) -> Any:
    def compare(builder: Any, base: Any, factor: Any, slope: Any, bar: Any) -> Any:
        return builder.fcmp_ordered(">=", builder.fadd(base, builder.fmul(factor, slope)), bar)

    return _comparison(compare, bases, types.float64, slopes, types.float64)


@compiled_as(_block_reaching)
def block_reaching(start: int, bases: Any, factor: float, slopes: Any, bar: float) -> Any:
    return _as_bits(bases + factor * slopes >= bar, start)


def _block_not_below(_: Any, start: Any, values: Any, bar: Any) -> Any:
    if values not in _ROWS_OF_FLOATS:
        return types.uint64(start, values, bar), lambda *_: ir.IntType(64)(2**BLOCK - 1)
    return _comparison(lambda b, *pair: b.fcmp_unordered(">=", *pair), values, types.float64)


@compiled_as(_block_not_below)
def block_not_below(start: int, values: Any, bar: float) -> Any:
    """NaN is not below. If the values are no plain row of floats, all bits may be set."""
    return _as_bits(~(np.asarray(values) < bar), start)


def _block_unequal(_: Any, start: Any, values: Any, others: Any) -> Any:
    return _comparison(lambda b, *pair: b.fcmp_unordered("!=", *pair), values, others)


@compiled_as(_block_unequal)
def block_unequal(start: int, values: Any, others: Any) -> Any:
    return _as_bits(values != others, start)
