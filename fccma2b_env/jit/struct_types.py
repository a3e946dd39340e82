"""A struct as Numba sees it, and the machine code that reads and writes its fields."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from fccma2b_env.jit.fields import OPTIONAL_FLOAT

PROPERTIES: dict[tuple[str, str], Any] = {}  # getters, by the struct's name and their own


class StructType(types.Type):
    """Each field's name, type and offset. A property has no offset.

    In a struct that `is_one_row`, an array is found by its offset and not by its address.
    """

    def __init__(
        self,
        name: str,
        layout: tuple[tuple[str, Any, int | None], ...],
        growing: tuple[str, ...],
        why_frozen: str,
        is_one_row: bool = False,
    ) -> None:
        self.layout = layout
        self.growing = growing
        self.why_frozen = why_frozen
        self.is_one_row = is_one_row
        self.fields = {field: (kind, offset) for field, kind, offset in layout}
        super().__init__(name)

    def __hash__(self) -> int:
        return hash(self.name)  # the key holds the whole tree of structs

    @property
    def key(self) -> Any:
        return self.name, self.layout, self.growing, self.why_frozen, self.is_one_row


register_model(StructType)(models.OpaqueModel)


@unbox(StructType)
def _unbox(_: StructType, struct: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(struct, "address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    """Tells Numba the type of each field."""

    key = StructType

    def generic_resolve(self, struct_type: StructType, name: str) -> Any:
        return struct_type.fields.get(name, (None,))[0]


def _pointer(builder: Any, struct: Any, offset: int, to: Any) -> Any:
    return builder.bitcast(
        builder.gep(struct, [cgutils.intp_t(offset)], inbounds=True), to.as_pointer()
    )


def _load(builder: Any, struct: Any, offset: int, kind: Any, is_fixed: bool = True) -> Any:
    """Load an address or a length. Told that it is fixed, LLVM does not reload it after stores."""
    value = builder.load(_pointer(builder, struct, offset, kind))
    if is_fixed:
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@lower_getattr_generic(StructType)
def _load_field(context: Any, builder: Any, struct_type: StructType, struct: Any, name: str) -> Any:
    kind, offset = struct_type.fields[name]
    if offset is None:
        getter = numba.typeof(PROPERTIES[struct_type.name, name])
        call = getter.get_call_type(context.typing_context, (struct_type,), {})
        value = context.get_function(getter, call)(builder, [struct])
        return context.cast(builder, value, call.return_type, kind)
    if kind == OPTIONAL_FLOAT:
        optional = context.make_helper(builder, kind)
        optional.data = builder.load(_pointer(builder, struct, offset, ir.DoubleType()))
        optional.valid = builder.fcmp_ordered("ord", optional.data, optional.data)
        return optional._getvalue()
    if isinstance(kind, StructType):
        return _load(builder, struct, offset, cgutils.voidptr_t)
    if not isinstance(kind, types.Array):
        pointer = _pointer(builder, struct, offset, context.get_data_type(kind))
        return context.unpack_value(builder, kind, pointer)

    item = context.get_data_type(kind.dtype)
    is_fixed = name not in struct_type.growing
    shape = [
        _load(builder, struct, offset + 8 * (1 + axis), cgutils.intp_t, is_fixed)
        for axis in range(kind.ndim)
    ]
    strides = [cgutils.intp_t(context.get_abi_sizeof(item))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    if struct_type.is_one_row:
        start = builder.gep(struct, [_load(builder, struct, offset, cgutils.intp_t)], inbounds=True)
        data = builder.bitcast(start, item.as_pointer())
    else:
        data = _load(builder, struct, offset, item.as_pointer(), is_fixed)
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


@lower_setattr_generic(StructType)
def _store_field(context: Any, builder: Any, call: Any, arguments: Any, name: str) -> None:
    struct_type, value_type = call.args
    struct, value = arguments
    kind, offset = struct_type.fields[name]
    if struct_type.why_frozen:
        raise numba.errors.NumbaTypeError(f"{name} cannot be set. {struct_type.why_frozen}")
    if offset is None or not isinstance(kind, types.Number | types.Boolean):
        raise numba.errors.NumbaTypeError(f"{name} cannot be set in compiled code.")
    pointer = _pointer(builder, struct, offset, context.get_data_type(kind))
    context.pack_value(builder, kind, context.cast(builder, value, value_type, kind), pointer)
