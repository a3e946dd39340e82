"""Plain objects whose fields compiled code reads and writes by name.

Numba's tuples, jitclasses and structrefs cost microseconds to pass in and count a reference at
every field access. A struct is one pointer to its scalars and to the addresses and shapes of its
arrays. The Python object owns those arrays, and it copies and pickles like any other.
"""

import ctypes
import math
import typing
import weakref
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, signature
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.numpy_support import as_dtype
from numpy.typing import NDArray

from fccma2b_env.engine.compiling import JIT_ENABLED


def array_type(dtype: Any, ndim: int = 1, *, readonly: bool = False) -> Any:
    return types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C", readonly=readonly)


Ints = Annotated[NDArray[np.int64], array_type(np.int64)]
Ints2D = Annotated[NDArray[np.int64], array_type(np.int64, 2)]
Ints3D = Annotated[NDArray[np.int64], array_type(np.int64, 3)]
Floats = Annotated[NDArray[np.float64], array_type(np.float64)]
Floats2D = Annotated[NDArray[np.float64], array_type(np.float64, 2)]
Floats3D = Annotated[NDArray[np.float64], array_type(np.float64, 3)]
Flags = Annotated[NDArray[np.bool_], array_type(np.bool_)]
Flags2D = Annotated[NDArray[np.bool_], array_type(np.bool_, 2)]
Keys = Annotated[NDArray[np.uint64], array_type(np.uint64)]
Keys2D = Annotated[NDArray[np.uint64], array_type(np.uint64, 2)]
Key = Annotated[Any, types.uint64]
# An index is unsigned, so that Numba does not test each use for a negative one. `as_int` keeps
# Numba from compiling a callee again for a literal or for another width.
as_index = typing.cast(Callable[[Any], int], np.uint32)
as_int = typing.cast(Callable[[Any], int], np.int64)
Index = Annotated[int, types.uint32]
Indices = Annotated[NDArray[np.uint32], array_type(np.uint32)]
Indices2D = Annotated[NDArray[np.uint32], array_type(np.uint32, 2)]

_OPTIONAL_FLOAT = types.Optional(types.float64)  # stored with NaN for None
SCALARS = {
    int: types.int64,
    float: types.float64,
    bool: types.boolean,
    float | None: _OPTIONAL_FLOAT,
}
_C_TYPES = {
    types.int64: ctypes.c_int64,
    types.uint32: ctypes.c_uint32,
    types.uint64: ctypes.c_uint64,
    types.float64: ctypes.c_double,
    types.boolean: ctypes.c_bool,
    _OPTIONAL_FLOAT: ctypes.c_double,
}


_Setter = Callable[[Any, dict[str, Any], Any], None]  # raw fields, Python attributes, value


class StructType(types.Type):
    """A struct as Numba sees it: each field's name, type and offset. A property has no offset."""

    def __init__(
        self, name: str, layout: tuple[tuple[str, Any, int | None], ...], frozen: bool
    ) -> None:
        self.layout, self.frozen = layout, frozen
        self.fields = {field: (kind, offset) for field, kind, offset in layout}
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.name, self.layout, self.frozen


class Struct:
    """Subclass this with annotated fields. A field that is not given is zero, or empty.

    Compiled code may set scalar fields and write in arrays. It may also read properties, which
    are compiled in place and need a return annotation.
    """

    _numba_type_: ClassVar[StructType]
    _raw_type: ClassVar[Any]
    _setters: ClassVar[dict[str, _Setter]]
    _raw: Any
    address: int

    def __init_subclass__(cls, frozen: bool = False) -> None:
        kinds = {name: _numba_type(hint) for name, hint in cls.__annotations__.items()}
        fields = [(name, _c_type(kind)) for name, kind in kinds.items()]
        cls._raw_type = type(cls.__name__, (ctypes.Structure,), {"_fields_": fields})
        layout = [(name, kind, getattr(cls._raw_type, name).offset) for name, kind in kinds.items()]
        for name, member in vars(cls).items():
            if isinstance(member, property):
                _PROPERTIES[cls.__name__, name] = member.fget
                layout.append((name, _numba_type(member.fget.__annotations__["return"]), None))
        cls._numba_type_ = StructType(cls.__name__, tuple(layout), frozen)
        cls._setters = {name: _setter(name, kind) for name, kind in kinds.items()}
        for name, kind in kinds.items():
            if kind in _C_TYPES:
                setattr(cls, name, _scalar_reader(name, kind))

    def __init__(self, **fields: Any) -> None:
        raw, own, setters = self._raw_type(), vars(self), self._setters
        own.update(_raw=raw, address=ctypes.addressof(raw))
        if not JIT_ENABLED:
            BY_ADDRESS[self.address] = self
        for name, value in fields.items():
            setters[name](raw, own, value)

    def __setattr__(self, name: str, value: Any) -> None:
        self._setters[name](self._raw, vars(self), value)

    def __getstate__(self) -> dict[str, Any]:
        names = (name for name, _ in self._raw_type._fields_)
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        Struct.__init__(self, **fields)


_PROPERTIES: dict[tuple[str, str], Any] = {}
# What stands behind an address when the JIT is off, as it is for coverage.
BY_ADDRESS: weakref.WeakValueDictionary[int, Struct] = weakref.WeakValueDictionary()


def _numba_type(hint: Any) -> Any:
    if typing.get_origin(hint) is Annotated:
        return hint.__metadata__[0]
    return SCALARS.get(hint) or hint._numba_type_


def _c_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return ctypes.c_int64 * (1 + kind.ndim)
    return ctypes.c_int64 if isinstance(kind, StructType) else _C_TYPES[kind]


def _setter(name: str, kind: Any) -> _Setter:
    def set_scalar(raw: Any, _: dict[str, Any], value: Any) -> None:
        setattr(raw, name, math.nan if value is None else value)

    def set_struct(raw: Any, own: dict[str, Any], struct: Struct) -> None:
        setattr(raw, name, struct.address)
        own[name] = struct

    def set_array(raw: Any, own: dict[str, Any], array: NDArray[Any]) -> None:
        if array.dtype != dtype or array.ndim != kind.ndim:
            raise TypeError(f"{name} must be {kind}; got {array.ndim}-d {array.dtype}.")
        own[name] = array = array if array.flags.c_contiguous else array.copy()
        setattr(raw, name, (array.ctypes.data, *array.shape))

    if not isinstance(kind, types.Array):
        return set_struct if isinstance(kind, StructType) else set_scalar
    dtype = as_dtype(kind.dtype)
    return set_array


def _scalar_reader(name: str, kind: Any) -> property:
    if kind == _OPTIONAL_FLOAT:
        return property(lambda self: None if math.isnan(v := getattr(self._raw, name)) else v)
    return property(lambda self: getattr(self._raw, name))


register_model(StructType)(models.OpaqueModel)


@unbox(StructType)
def _unbox(_: StructType, struct: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(struct, "address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> Any:
        return struct_type.fields.get(name, (None,))[0]


def _pointer(builder: Any, struct: Any, offset: int, to: Any) -> Any:
    return builder.bitcast(
        builder.gep(struct, [cgutils.intp_t(offset)], inbounds=True), to.as_pointer()
    )


def _load_fixed(builder: Any, struct: Any, offset: int, kind: Any) -> Any:
    """Load an address or a length. Told that it is fixed, LLVM does not reload it after stores."""
    value = builder.load(_pointer(builder, struct, offset, kind))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_getattr_generic(StructType)
def _load_field(context: Any, builder: Any, struct_type: StructType, struct: Any, name: str) -> Any:
    kind, offset = struct_type.fields[name]
    if offset is None:
        getter = _PROPERTIES[struct_type.name, name]
        return context.compile_internal(builder, getter, signature(kind, struct_type), [struct])
    if kind == _OPTIONAL_FLOAT:
        optional = context.make_helper(builder, kind)
        optional.data = builder.load(_pointer(builder, struct, offset, ir.DoubleType()))
        optional.valid = builder.fcmp_ordered("ord", optional.data, optional.data)
        return optional._getvalue()
    if isinstance(kind, StructType):
        return _load_fixed(builder, struct, offset, cgutils.voidptr_t)
    if not isinstance(kind, types.Array):
        pointer = _pointer(builder, struct, offset, context.get_data_type(kind))
        return context.unpack_value(builder, kind, pointer)

    item = context.get_data_type(kind.dtype)
    shape = [
        _load_fixed(builder, struct, offset + 8 * (1 + axis), cgutils.intp_t)
        for axis in range(kind.ndim)
    ]
    strides = [cgutils.intp_t(context.get_abi_sizeof(item))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    data = _load_fixed(builder, struct, offset, item.as_pointer())
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


@lower_setattr_generic(StructType)
def _store_field(context: Any, builder: Any, call: Any, arguments: Any, name: str) -> None:
    (struct_type, value_type), (struct, value) = call.args, arguments
    kind, offset = struct_type.fields[name]
    if struct_type.frozen:
        raise numba.errors.NumbaTypeError(
            f"The parameter {name} is shared by all agents and runs, and cannot be set. "
            "Keep state in view.memory, with memory_rows = 1."
        )
    if offset is None or not isinstance(kind, types.Number | types.Boolean):
        raise numba.errors.NumbaTypeError(f"{name} cannot be set in compiled code.")
    pointer = _pointer(builder, struct, offset, context.get_data_type(kind))
    context.pack_value(builder, kind, context.cast(builder, value, value_type, kind), pointer)
