"""Plain objects whose fields compiled code reads and writes by name.

Numba's tuples, jitclasses and structrefs cost microseconds to pass in and count a reference at
every field access. A struct is one pointer to its scalars and to the addresses and shapes of its
arrays. The Python object owns those arrays, and it copies and pickles like any other.
"""

import ctypes
import inspect
import math
import pickle
import typing
import weakref
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Self

from numba import types
from numba.np.numpy_support import as_dtype
from numpy.typing import NDArray

from fccma2b_env.jit.cache import SOURCE_DIGEST
from fccma2b_env.jit.compiling import JIT_ENABLED, compile_function
from fccma2b_env.jit.dispatchers import Inlined
from fccma2b_env.jit.fields import GROWS, OPTIONAL_FLOAT, SCALARS
from fccma2b_env.jit.struct_types import PROPERTIES, StructType

_C_TYPES = {
    types.int64: ctypes.c_int64,
    types.uint32: ctypes.c_uint32,
    types.uint64: ctypes.c_uint64,
    types.float64: ctypes.c_double,
    types.boolean: ctypes.c_bool,
    OPTIONAL_FLOAT: ctypes.c_double,
}


IS_CHANGED = "is changed"  # among a struct's attributes, once Python has set a field anew
_Setter = Callable[[Any, dict[str, Any], Any], None]  # raw fields, Python attributes, value


class Struct:
    """Subclass this with annotated fields. A field that is not given is zero, or empty.

    Compiled code may set scalar fields, unless the class gives `why_frozen`, and write in arrays.
    It may also read properties, which are compiled in place and need a return annotation.
    """

    _numba_type_: ClassVar[StructType]
    _raw_type: ClassVar[Any]
    _setters: ClassVar[dict[str, _Setter]]
    _raw: Any
    address: int

    def __init_subclass__(cls, why_frozen: str = "") -> None:
        lineage = [base for base in reversed(cls.__mro__) if base not in Struct.__mro__]
        hints = dict(item for base in lineage for item in inspect.get_annotations(base).items())
        kinds = {name: _numba_type(hint) for name, hint in hints.items()}
        cls._setters = {name: _setter(name, kind) for name, kind in kinds.items()}
        kinds = {name: kind for name, kind in kinds.items() if kind is not None}
        fields = [(name, _c_type(kind)) for name, kind in kinds.items()]
        fields.insert(0, ("_object", ctypes.c_uint64))  # for `call_method`
        cls._raw_type = type(cls.__name__, (ctypes.Structure,), {"_fields_": fields})
        layout = [(name, kind, getattr(cls._raw_type, name).offset) for name, kind in kinds.items()]
        for name, member in dict(item for base in lineage for item in vars(base).items()).items():
            if isinstance(member, property) and member.fget and name not in kinds:
                PROPERTIES[cls.__name__, name] = compile_function(Inlined, member.fget)
                layout.append((name, _numba_type(member.fget.__annotations__["return"]), None))
        growing = tuple(name for name in kinds if GROWS in typing.get_args(hints[name]))
        cls._numba_type_ = StructType(cls.__name__, tuple(layout), growing, why_frozen)
        for name, kind in kinds.items():
            if kind in _C_TYPES:
                setattr(cls, name, _scalar_reader(name, kind))

    def __new__(cls, **_: Any) -> Self:
        struct = super().__new__(cls)
        raw = cls._raw_type(id(struct))
        vars(struct).update(_raw=raw, address=ctypes.addressof(raw))
        if not JIT_ENABLED:
            BY_ADDRESS[struct.address] = struct
        return struct

    def __init__(self, **fields: Any) -> None:
        raw = self._raw
        own = vars(self)
        setters = self._setters
        for name, value in fields.items():
            setters[name](raw, own, value)

    def __setattr__(self, name: str, value: Any) -> None:
        self._setters[name](self._raw, vars(self), value)
        vars(self)[IS_CHANGED] = True

    def __reduce__(self) -> Any:
        fields = {name: getattr(self, name) for name in self._setters if hasattr(self, name)}
        return Struct.__new__, (type(self),), stamped(fields)

    def __setstate__(self, state: dict[str, Any]) -> None:
        Struct.__init__(self, **checked_stamp(state))


# What stands behind an address when the JIT is off, as it is for coverage.
BY_ADDRESS: weakref.WeakValueDictionary[int, Struct] = weakref.WeakValueDictionary()


def stamped(state: dict[str, Any]) -> dict[str, Any]:
    """A state to pickle. Compiled code trusts it, so only the code that wrote it may load it."""
    return state | {"source digest": SOURCE_DIGEST}


def checked_stamp(state: dict[str, Any]) -> dict[str, Any]:
    state = dict(state)
    if state.pop("source digest", None) != SOURCE_DIGEST:
        raise from_another_version()
    return state


def from_another_version() -> pickle.UnpicklingError:
    return pickle.UnpicklingError(
        "This was pickled by another version of fccma2b_env, and only that version can go on "
        "with it. A Problem or a Result loads in every later version."
    )


def address_of_items(array: NDArray[Any]) -> int:
    """`array.ctypes.data`, in a fifth of the time. NumPy's ABI puts it after the object's head."""
    return ctypes.c_size_t.from_address(id(array) + object.__basicsize__).value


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
        setattr(raw, name, (address_of_items(array), *array.shape))

    if kind is None:
        return lambda _, own, value: own.update({name: value})
    if not isinstance(kind, types.Array):
        return set_struct if isinstance(kind, StructType) else set_scalar
    dtype = as_dtype(kind.dtype)
    return set_array


def _scalar_reader(name: str, kind: Any) -> property:
    if kind == OPTIONAL_FLOAT:
        return property(lambda self: None if math.isnan(v := getattr(self._raw, name)) else v)
    return property(lambda self: getattr(self._raw, name))
