"""A user's function with all that Numba would freeze into its machine code, as it is now.

Numba freezes the globals and closure variables that a function names, and the same for each helper
that it calls. A helper that was compiled earlier keeps the values of that time, and checks no
bounds. So a snapshot holds fresh copies of them all, and a digest that tells two snapshots apart.
"""

import builtins
import dis
import functools
import hashlib
import pkgutil
import sys
import types
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba.core import imputils
from numba.core.registry import cpu_target
from numba.core.typing import templates as typing_templates
from numba.extending import is_jitted, overload

from fccma2b_env.jit.dispatchers import Inlined

# Not all of Python's own modules, since a user's file may have the name of one.
_LIBRARIES = {"fccma2b_env", "llvmlite", "numba", "numpy"}
_LIBRARIES |= {"builtins", "cmath", "math", "operator", "_operator"}
_CONSTANTS = (type(None), bool, int, float, complex, str, bytes, np.number, np.bool_, np.dtype)

Check = Callable[[Any, frozenset[str]], None]  # a value, and the names that its reader uses


class Snapshot:
    """A function, with copies of all that it names.

    Attributes:
        digest: Equal only for snapshots that compile to the same code.
        is_portable: Whether that holds in other processes too. It does if the function names only
            numbers, text, tuples, arrays, modules, compiled helpers and what the libraries offer.
    """

    def __init__(self, function: Any, check: Check) -> None:
        self._check = check
        # A module may be passed to any helper, so it is read under all the names that any uses.
        self._all_names = frozenset[str]()
        self._take(function)
        while self._has_modules and not self._names_met <= self._all_names:
            self._all_names |= self._names_met
            self._take(function)
        self.digest = hashlib.sha256(repr(self._facts).encode()).hexdigest()

    def _take(self, function: Any) -> None:
        self.is_portable = True
        self._has_modules = False
        self._names_met = set[str]()
        self._facts: list[Any] = []
        self._copies: dict[Any, Any] = {}
        self._kept: list[Any] = []
        self._last_steps: list[Callable[[], Any]] = []
        self._function = self._plain_copy(function)

    def function(self) -> Any:
        """The copy, ready to compile. Ask once."""
        # Numba names machine code after its function, and links two of one name as one.
        for number, copy in enumerate(self._copies.values()):
            if isinstance(copy, types.FunctionType):
                copy.__qualname__ += f"_{number}_{self.digest[:16]}"
        for step in self._last_steps:
            step()
        return self._function

    def _copy(self, value: Any, names: frozenset[str]) -> Any:
        self._check(value, names)
        if isinstance(value, _CONSTANTS):
            self._facts.append((type(value), value))
        elif isinstance(value, tuple):
            self._facts.append((type(value), len(value), getattr(value, "_fields", ())))
            return tuple.__new__(type(value), [self._copy(item, names) for item in value])
        elif isinstance(value, np.ndarray):
            content = hashlib.sha256(value.tobytes()).digest()
            self._facts.append((value.dtype, value.shape, value.flags.f_contiguous, content))
            return value.copy(order="K")
        elif _is_from_library(value):
            self._facts.append((getattr(value, "__module__", ""), value.__name__))
            if isinstance(value, types.ModuleType):
                self._note_values(value, names)
        elif isinstance(value, types.ModuleType):
            return self._module_copy(value, names)
        elif is_jitted(value):
            return self._jitted_copy(value)
        elif isinstance(value, types.FunctionType):
            return self._overloaded_copy(value)
        else:
            self._by_identity(value)
        return value

    def _note_values(self, library: types.ModuleType, names: frozenset[str]) -> None:
        """A library's functions do not change, but anybody may set a value in it."""
        if self._was_copied((library, names)):
            return
        self._copies[library, names] = library
        for name in sorted(vars(library).keys() & names):
            value = vars(library)[name]
            if isinstance(value, (*_CONSTANTS, tuple, np.ndarray)) or is_jitted(value):
                self._facts.append(name)
                self._copy(value, names)
            elif _is_from_library(value) and isinstance(value, types.ModuleType):
                self._note_values(value, names)
            elif not callable(value) or _is_users(value):
                self.is_portable = False

    def _by_identity(self, value: Any) -> None:
        """A class or a ufunc stays what it is. Any other object may have changed."""
        self.is_portable = False
        self._kept.append(value)
        self._facts.append(id(value) if callable(value) else uuid.uuid4())

    def _was_copied(self, key: Any) -> bool:
        self._facts.append(list(self._copies).index(key) if key in self._copies else "new")
        return key in self._copies

    def _module_copy(self, module: types.ModuleType, names: frozenset[str]) -> Any:
        if not self._was_copied((module, names)):
            copy = self._copies[module, names] = types.ModuleType(module.__name__)
            vars(copy).update(vars(module))
            self._has_modules = True
            self._replace(vars(copy), names | self._all_names, names)
        return self._copies[module, names]

    def _replace(self, namespace: dict[str, Any], wanted: Any, names: frozenset[str]) -> None:
        for name in sorted(namespace.keys() & wanted):
            self._facts.append(name)
            namespace[name] = self._copy(namespace[name], names)

    def _plain_copy(self, function: Any, wrap: Callable[[Any], None] = lambda _: None) -> Any:
        """`wrap` is given the copy before it is filled, since the function may call itself."""
        code = function.__code__
        facts, used_globals, names = _read_code(function.__code__)
        texts = (text for each in _codes_in(code) for text in each.co_consts)  # as for getattr
        self._names_met |= names | {text for text in texts if isinstance(text, str)}
        cells = tuple(types.CellType() for _ in code.co_freevars)
        copy = types.FunctionType(code, dict(function.__globals__), None, None, cells)
        copy.__module__ = __name__  # loading machine code imports the modules of its functions
        self._copies[function, "plain"] = copy
        wrap(copy)
        self._facts.append(facts)
        self._replace(copy.__globals__, used_globals, names)
        self._note_values(builtins, used_globals.difference(copy.__globals__))
        copy.__defaults__ = self._copy(function.__defaults__, names)
        copy.__annotations__ = function.__annotations__  # an overload's must match its own
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self._copy(original.cell_contents, names)
        return copy

    def _jitted_copy(self, helper: Any) -> Any:
        def wrap(copy: Any) -> None:
            self._copies[helper] = _jitted(
                copy, options, helper.locals, isinstance(helper, Inlined)
            )

        if not self._was_copied(helper):
            options = helper.targetoptions | {"boundscheck": True}
            signatures = _signatures(helper)
            self._facts.append((options, helper.locals, signatures))
            self._plain_copy(helper.py_func, wrap)
            self._last_steps.append(functools.partial(_keep_to, self._copies[helper], signatures))
        return self._copies[helper]

    def _overloaded_copy(self, function: Any) -> Any:
        """A plain function, which compiled code can call only through its overloads."""
        self.is_portable = False  # an overload runs any Python as it compiles
        cpu_target.typing_context.refresh()
        kind = cpu_target.typing_context._get_global_type(function)
        templates = getattr(kind, "templates", ())
        if not all(hasattr(template, "_overload_func") for template in templates):
            self._by_identity(function)
            return function
        if not self._was_copied((function, "plain")):
            copy = self._plain_copy(function)
            for template in templates:
                options = template._jit_options | {"boundscheck": True}
                self._facts.append(options)
                register = overload(
                    copy, options, template._strict, prefer_literal=template.prefer_literal
                )
                chooser = self._plain_copy(template._overload_func)
                self._last_steps.insert(0, functools.partial(register, chooser))
        return self._copies[function, "plain"]


def reduced_if_jitted(thing: Any) -> Any:
    """For a pickler: a jitted function by its name if it is a library's, else as its plain one.

    Numba's own pickle finds an older copy again, with the values of that time.
    """
    if not is_jitted(thing):
        return None
    if _is_from_library(thing):
        return pkgutil.resolve_name, (f"{thing.__module__}:{thing.__name__}",)
    return (
        _jitted,
        (thing.py_func, thing.targetoptions, thing.locals, isinstance(thing, Inlined)),
        _signatures(thing),
        None,
        None,
        _keep_to,
    )


def _jitted(function: Any, options: dict[str, Any], local_types: Any, is_inlined: bool) -> Any:
    if is_inlined:
        return Inlined(function, options)
    return numba.jit(locals=local_types, **options)(function)


def _signatures(helper: Any) -> list[Any]:
    """Those that it was given, which decide how it casts."""
    return [] if helper._can_compile else helper.nopython_signatures


def _keep_to(helper: Any, signatures: list[Any]) -> None:
    for signature in signatures:
        helper.compile(signature)
    helper.disable_compile(bool(signatures))


def _is_from_library(value: Any) -> bool:
    """Whether this is one of the modules that do not change, or what one holds under its name."""
    name = getattr(value, "__name__", None)
    if not isinstance(name, str):
        return False
    is_module = isinstance(value, types.ModuleType)
    home = name if is_module else getattr(value, "__module__", None) or ""
    holder = value if is_module else getattr(sys.modules.get(home), name, None)
    return home.partition(".")[0] in _LIBRARIES and holder is value


def _is_users(thing: Any) -> bool:
    home = getattr(thing, "__module__", None) or "builtins"
    return home.partition(".")[0] not in _LIBRARIES


def is_numba_extended() -> bool:
    """Whether anybody else has told Numba what a library's function, an operator or an attribute
    means. No snapshot can see that."""
    typing = typing_templates.builtin_registry
    lowering = imputils.builtin_registry
    templates = [*typing.functions, *typing.attributes]
    meanings = [
        (template.key, template._overload_func)
        for template in templates
        if hasattr(template, "_overload_func")
    ]
    meanings += [(key, generate) for generate, key, _ in [*lowering.functions, *lowering.getattrs]]
    return any(
        _is_users(meaning) and not (isinstance(key, types.FunctionType) and _is_users(key))
        for key, meaning in meanings
    )


def code_facts(code: types.CodeType) -> Any:
    """What some code does, without where it stands."""
    return _read_code(code)[0]


@functools.lru_cache(maxsize=1024)
def _read_code(code: types.CodeType) -> tuple[Any, frozenset[str], frozenset[str]]:
    """What some code does, the globals that it reads, and all the names that it uses."""
    codes = list(_codes_in(code))
    facts = [
        (
            (each.co_code, each.co_exceptiontable, each.co_argcount),
            (each.co_names, each.co_varnames, [*map(_constant, each.co_consts)]),
        )
        for each in codes
    ]
    steps = (step for each in codes for step in dis.get_instructions(each))
    used_globals = frozenset(step.argval for step in steps if step.opname == "LOAD_GLOBAL")
    return facts, used_globals, frozenset(name for each in codes for name in each.co_names)


def _constant(value: Any) -> Any:
    if isinstance(value, types.CodeType):
        return value.co_name
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes_in(constant)
