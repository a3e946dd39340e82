"""A user's state: named numbers and arrays, which compiled code keeps in one row of 64-bit words.

A row starts with its numbers, and with each array's offset and shape. The arrays' items follow. It
holds no address, so it can be copied and pickled like any other array.
"""

import functools
import inspect
import math
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numba
import numpy as np
from numba import types
from numba.core import cgutils, errors, ir, rewrites
from numpy.typing import NDArray

from fccma2b_env.jit.compiling import compiled_as
from fccma2b_env.jit.fields import array_type
from fccma2b_env.jit.struct_types import StructType

Item = TypeVar("Item", bool, int, float)
Shape = tuple[int, ...]

_WORD = 8
_DTYPES: dict[Any, Any] = {bool: np.dtype(bool), int: np.dtype(np.int64), float: np.dtype(float)}


class StateArray(Generic[Item]):
    """The annotation of an array. An axis is named for its length, or is None if that is free."""

    axes: ClassVar[tuple[str | None, ...]]

    if TYPE_CHECKING:

        def __get__(self, state: object, owner: type) -> NDArray[Any]: ...

        def __set__(self, state: object, value: Any) -> None: ...


class _Field(NamedTuple):
    """A number, which has no axes, or an array."""

    kind: type
    axes: tuple[str | None, ...]
    default: float


class _Layout(NamedTuple):
    """A row while its free arrays are empty: its first words, its length, and its fields."""

    head: NDArray[np.int64]
    n_words: int
    places: dict[str, tuple[int, Shape]]  # the first byte, and the shape


class _WithoutFloats(np.ndarray):
    """An array of ints or flags, which refuses a float where NumPy would round it."""

    def __setitem__(self, where: Any, value: Any) -> None:
        if np.asarray(value).dtype.kind == "f" and self.dtype.kind != "f" and np.size(value):
            raise TypeError(_not_a_float("An array of the state"))
        super().__setitem__(where, value)


_ARRAYS: dict[Any, Any] = {bool: _WithoutFloats, int: _WithoutFloats, float: np.ndarray}


def _not_a_float(what: str) -> str:
    return f"{what} holds no floats. Declare it as float, or convert with int(...) or bool(...)."


class FlatState:
    """The fields that a subclass annotates, as Python reads and writes them."""

    _fields: ClassVar[dict[str, _Field]] = {}
    # In words of the row's head: a number takes one, and an array one more for each axis.
    _offsets: ClassVar[dict[str, int]] = {}
    _row: NDArray[np.int64]
    _places: dict[str, tuple[int, Shape]]
    _free_arrays: dict[str, NDArray[Any]]  # those that were given, which the row has no room for

    def __init_subclass__(cls) -> None:
        hints = typing.get_type_hints(cls)
        cls._fields = dict(cls._fields)
        for name in inspect.get_annotations(cls):
            cls._fields[name] = _field(cls, name, hints[name])
            if name in vars(cls):
                delattr(cls, name)  # a default would hide the value
        sizes = [1 + len(field.axes) for field in cls._fields.values()]
        cls._offsets = dict(zip(cls._fields, np.cumsum([0, *sizes]).tolist(), strict=False))

    def __init__(self, **lengths: int) -> None:
        head, n_words, places = _layout(type(self), tuple(lengths.items()))  # type: ignore[arg-type]
        row = np.zeros(n_words, np.int64)
        row[: len(head)] = head
        vars(self).update(_row=row, _places=places, _free_arrays={})

    def __getattr__(self, name: str) -> Any:
        array = self._array(name, self._field(name).kind)
        return array if array.ndim else array[()]

    def __setattr__(self, name: str, value: Any) -> None:
        kind, axes, _ = self._field(name)
        given = np.asarray(value)
        if given.dtype.kind not in "biuf":
            raise TypeError(f"state.{name} holds numbers; got {type(value).__name__}.")
        if given.dtype.kind == "f" and kind is not float and given.size:
            raise TypeError(_not_a_float(f"state.{name}"))
        if None in axes:
            if given.ndim != len(axes):
                raise ValueError(f"state.{name} needs {len(axes)} axes; got shape {given.shape}.")
            array = self._free_arrays[name] = _ARRAYS[kind](given.shape, _DTYPES[kind])
        else:
            array = self._array(name, kind)
            if given.ndim and given.shape != array.shape:
                raise ValueError(f"state.{name} needs the shape {array.shape}; got {given.shape}.")
        np.ndarray.__setitem__(array, ..., given)

    def _field(self, name: str) -> _Field:
        if name not in self._fields:
            raise AttributeError(f"The state has no field {name}, only {', '.join(self._fields)}.")
        return self._fields[name]

    def _array(self, name: str, kind: type) -> NDArray[Any]:
        if name in self._free_arrays:
            return self._free_arrays[name]
        start, shape = self._places[name]
        return _ARRAYS[kind](shape, _DTYPES[kind], self._row, start)


def _field(cls: type, name: str, hint: Any) -> _Field:
    where = f"{cls.__qualname__}.{name}"
    origin = typing.get_origin(hint)
    is_array = isinstance(origin, type) and issubclass(origin, StateArray)
    kind = typing.get_args(hint)[0] if is_array else hint
    if name.startswith("_"):
        raise TypeError(f"{where}: a field's name cannot start with an underscore.")
    if kind not in _DTYPES:
        raise TypeError(f"{where} must be an int, a float, a bool, or an array as in PerArm[int].")
    default = vars(cls).get(name, kind())
    if name in vars(cls) and (is_array or type(default) not in (kind, int)):
        raise TypeError(f"{where} cannot have the default {default!r}. Set it in start.")
    return _Field(kind, origin.axes if is_array else (), default)


def _words_for(n_bytes: int) -> int:
    return math.ceil(n_bytes / _WORD)


@functools.lru_cache(maxsize=256)
def _layout(cls: type[FlatState], lengths: tuple[tuple[str, int], ...]) -> _Layout:
    head = np.zeros(sum(1 + len(field.axes) for field in cls._fields.values()), np.int64)
    n_words = len(head)
    places = dict[str, tuple[int, Shape]]()
    for name, word in cls._offsets.items():
        field = cls._fields[name]
        dtype = _DTYPES[field.kind]
        if field.axes:
            shape = tuple(0 if axis is None else dict(lengths)[axis] for axis in field.axes)
            head[word : word + 1 + len(shape)] = _WORD * n_words, *shape
            places[name] = _WORD * n_words, shape
            n_words += _words_for(math.prod(shape) * dtype.itemsize)
        else:
            head[word:].view(dtype)[0] = field.default
            places[name] = _WORD * word, ()
    return _Layout(head, n_words, places)


def has_free_shapes(cls: type[FlatState]) -> bool:
    return any(None in field.axes for field in cls._fields.values())


def n_words(state: FlatState) -> int:
    return len(state._row) + sum(_words_for(array.nbytes) for array in state._free_arrays.values())


def write_state(state: FlatState, row: NDArray[np.int64]) -> None:
    end = len(state._row)
    row[:end] = state._row
    for name, array in state._free_arrays.items():
        word = state._offsets[name]
        row[word : word + 1 + array.ndim] = _WORD * end, *array.shape
        np.ndarray(array.shape, array.dtype, row, _WORD * end)[...] = array
        end += _words_for(array.nbytes)


def state_in(cls: type[FlatState], row: NDArray[np.int64]) -> Any:
    """The state whose fields are the row's own memory."""
    places = {}
    for name, word in cls._offsets.items():
        n_axes = len(cls._fields[name].axes)
        start = int(row[word]) if n_axes else _WORD * word
        places[name] = start, tuple(row[word + 1 : word + 1 + n_axes].tolist())
    state = cls.__new__(cls)
    vars(state).update(_row=row, _places=places, _free_arrays={})
    return state


def state_type(cls: type[FlatState]) -> StructType:
    """Its name lists the fields, so Numba's message on a misspelt one shows the right ones."""
    layout = []
    listed = []
    for name, word in cls._offsets.items():
        kind, axes, _ = cls._fields[name]
        dtype = _DTYPES[kind]
        numba_type = array_type(dtype, len(axes)) if axes else numba.from_dtype(dtype)
        layout.append((name, numba_type, _WORD * word))
        listed.append(f"{name}: {kind.__name__}{'[]' * len(axes)}")
    return StructType(f"State({', '.join(listed)})", tuple(layout), (), "", is_one_row=True)


def state_argument(cls: type[FlatState] | None) -> Callable[[Any], tuple[Any, ...]]:
    """A function for compiled code, from a row to a tuple that holds its state, or is empty."""
    kinds = () if cls is None else (state_type(cls),)

    def definition(_: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            data = context.make_array(row)(context, builder, arguments[0]).data
            pointers = [builder.bitcast(data, cgutils.voidptr_t) for _ in kinds]
            return context.make_tuple(builder, signature.return_type, pointers)

        return types.Tuple(kinds)(row), generate

    @compiled_as(definition)
    def arguments(row: Any) -> tuple[Any, ...]:
        return () if cls is None else (state_in(cls, row),)

    return arguments


@rewrites.register_rewrite("after-inference")
class _RefuseRounding(rewrites.Rewrite):
    """Numba rounds a float that is put into an int. A function that takes a state may not do so."""

    def match(self, function: Any, block: Any, kinds: Any, _: Any) -> bool:
        arguments = (kinds.get(f"arg.{name}") for name in function.arg_names)
        if any(getattr(kind, "is_one_row", False) for kind in arguments):
            for store in block.find_insts((ir.SetAttr, ir.SetItem, ir.StaticSetItem)):
                _check_store(store, kinds[store.target.name], kinds[store.value.name])
        return False


def _check_store(store: Any, target: Any, value: Any) -> None:
    what = "This array"
    if isinstance(store, ir.SetAttr) and getattr(target, "is_one_row", False):
        what = f"state.{store.attr}"
        target = target.fields[store.attr][0]
        if isinstance(target, types.Array):
            raise errors.TypingError(f"To fill an array, write {what}[:] = ...", store.loc)
    is_float = isinstance(getattr(value, "dtype", value), types.Float)
    if is_float and isinstance(getattr(target, "dtype", target), types.Integer | types.Boolean):
        raise errors.TypingError(_not_a_float(what), store.loc)
