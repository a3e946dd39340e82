"""How compiled functions reach each other: an inlined one is copied into its caller, and a kernel
is called by its address. So a kernel compiles once, and only when a run first reaches it."""

import functools
import pkgutil
import typing
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.registry import CPUDispatcher
from numba.core.typing import make_concrete_template

from fccma2b_env.jit.libraries import CalleePipeline, EntryPipeline

Kinds = tuple[Any, ...]  # the Numba types of some arguments

_OPTIONS = {
    "nopython": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "forceinline": False,  # or it would inherit its caller's
}
_RETURN_TYPES = {None: types.none, bool: types.boolean, int: types.int64, float: types.float64}


def _for_any_number(kinds: Kinds) -> Kinds:
    """Numba would compile a function again for each constant number that a caller passes."""
    constants = (types.IntegerLiteral, types.BooleanLiteral)
    return tuple(kind.literal_type if isinstance(kind, constants) else kind for kind in kinds)


class _Callee(CPUDispatcher):
    """An inlined function, as compiled code sees it. Python cannot call it."""

    def get_call_template(self, kinds: Kinds, keywords: dict[str, Any]) -> Any:
        return super().get_call_template(_for_any_number(kinds), keywords)

    def add_overload(self, compiled: Any) -> None:
        key = object()
        self.overloads[compiled.signature.args] = compiled._replace(entry_point=key)
        self.targetctx.insert_user_function(key, compiled.fndesc, [compiled.library])


class Inlined(CPUDispatcher):
    """A function that is compiled into each compiled caller."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, {}, _OPTIONS | options, EntryPipeline)

    @functools.cached_property
    def _callee(self) -> _Callee:
        options = self.targetoptions | {"forceinline": True, "no_cpython_wrapper": True}
        return _Callee(self.py_func, {}, options, CalleePipeline)

    @property
    def _numba_type_(self) -> Any:
        return types.Dispatcher(self._callee)


class Kernel(CPUDispatcher):
    """A function that compiled code calls by its address, and so knows only by its annotations."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, {}, _OPTIONS | options, EntryPipeline)
        self._call_signatures: dict[Kinds, Any] = {}

    def get_call_template(self, kinds: Kinds, keywords: dict[str, Any]) -> Any:
        parameters, kinds = self.fold_argument_types(_for_any_number(kinds), keywords)
        if kinds not in self._call_signatures:
            self._call_signatures[kinds] = self._return_type()(*kinds)
            self.targetctx.insert_func_defn([(self._generate_call, (self, kinds), kinds)])
        name = self.__name__
        template = make_concrete_template(name, name, [self._call_signatures[kinds]])
        return template, parameters, kinds, {}

    def get_overload(self, kinds: Kinds) -> Any:
        return self, kinds

    def _return_type(self) -> Any:
        hint = self.py_func.__annotations__["return"]
        if items := typing.get_args(hint):
            return types.Tuple([_RETURN_TYPES[item] for item in items])
        return _RETURN_TYPES[hint]

    def address(self, kinds: Kinds) -> int:
        """Of the machine code for these types. That is compiled now, or loaded from the cache."""
        self.compile(kinds)
        compiled = self.overloads[kinds]
        if compiled.signature.return_type != self._return_type():
            raise TypeError(f"{self.__name__} returns {compiled.signature.return_type}.")
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    def _generate_call(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        known = cgutils.add_global_variable(builder.module, cgutils.voidptr_t, "address")
        known.linkage = "internal"
        known.initializer = cgutils.voidptr_t(None)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(known))):
            name = f"{self.__module__}:{self.__name__}"
            ask = functools.partial(_address_by_name, name, signature.args)
            builder.store(_ask_python(context, builder, ask), known)
        return call_address(context, builder, builder.load(known), signature, arguments)


def _address_by_name(name: str, kinds: Kinds) -> int:
    return pkgutil.resolve_name(name).address(kinds)


def _ask_python(context: Any, builder: Any, ask: Callable[[], int]) -> Any:
    """Generate a call of a function that pickles, and that returns an address."""
    python = context.get_python_api(builder)
    lock = python.gil_ensure()
    function = python.unserialize(python.serialize_object(ask))
    answer = python.call_function_objargs(function, ())
    python.decref(function)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, answer)):
        python.gil_release(lock)
        context.call_conv.return_exc(builder)
    address = python.long_as_voidptr(answer)
    python.decref(answer)
    python.gil_release(lock)
    return address


def call_address(context: Any, builder: Any, address: Any, signature: Any, arguments: Any) -> Any:
    """Generate a call of the compiled function at a pointer. What it raises passes through."""
    convention = context.call_conv
    kind = convention.get_function_type(signature.return_type, signature.args)
    function = builder.bitcast(address, kind.as_pointer())
    status, answer = convention.call_function(
        builder, function, signature.return_type, signature.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return answer
