"""A digest of everything that a policy's behaviour depends on, to tell when it has changed.

It covers the code in memory, the functions, classes and values that the code names, and an object's
state. Installed libraries count by version and file. A file that a policy opens is not covered.
"""

import dis
import functools
import hashlib
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numba.extending import is_jitted

from fccma2b_env.engine.compiling import source_digest

_PLAIN = (
    type(None),
    type(...),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    slice,
    np.generic,
    np.dtype,
)
_CACHED_FUNCTION: Any = type(functools.cache(id))
_BOOKKEEPING = {
    "__dict__",
    "__weakref__",
    "__doc__",
    "__module__",
    "__firstlineno__",
    "__annotations__",
    "__slotnames__",
    "__dataclass_fields__",
    "__dataclass_params__",
    "_abc_impl",
}


def fingerprint(policy: Any, *, with_source: bool = False) -> str | None:
    """The digest, or None if some part cannot be read.

    With `with_source`, the source text of the policy's own class or function must be readable too.
    """
    try:
        owners = [_owner(member) for member in (policy if isinstance(policy, list) else [policy])]
        walk = _Walk({_package(owner) for owner in owners})
        walk.add(policy)
        if with_source:
            walk.add([inspect.getsource(owner) for owner in owners])
        return walk.digest.hexdigest()
    except Exception:  # what cannot be read is never reused
        return None


def _owner(policy: Any) -> Any:
    while isinstance(policy, functools.partial):
        policy = policy.func
    return policy if inspect.isclass(policy) or inspect.isroutine(policy) else type(policy)


def _package(thing: Any) -> str:
    return (getattr(thing, "__module__", None) or "").partition(".")[0]


@functools.cache
def _library_folders() -> tuple[str, ...]:
    return (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def is_installed(module: types.ModuleType) -> bool:
    """Whether a module is part of Python or of an installed library, not of the user's own code."""
    if module.__name__.partition(".")[0] in sys.builtin_module_names:
        return True
    return any(place.startswith(_library_folders()) for place in _places(module))


def _places(module: types.ModuleType) -> list[str]:
    file = vars(module).get("__file__")
    return [file] if isinstance(file, str) else list(vars(module).get("__path__") or ())


def users_modules() -> dict[str, types.ModuleType]:
    """The loaded modules that are neither installed, nor ours, nor the running script."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if isinstance(module, types.ModuleType)
        and name.partition(".")[0] not in ("fccma2b_env", "baselines", "__main__")
        and vars(module).get("__name__") == name
        and _places(module)
        and not is_installed(module)
    }


def names_in(code: types.CodeType) -> tuple[str, ...]:
    """The globals and attributes that some code names."""
    return tuple(sorted({name for inner in _codes(code) for name in inner.co_names}))


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)


class _Walk:
    def __init__(self, own_packages: set[str]) -> None:
        # Code that calls itself `baselines` may be ours or the user's, so it is always read.
        self.own_packages = own_packages - {"builtins"} | {"baselines"}
        self.digest = hashlib.sha256()
        self.seen: dict[Any, tuple[int, Any]] = {}

    def write(self, *parts: Any) -> None:
        self.digest.update(repr(parts).encode())

    def is_new(self, thing: Any, key: Any = None) -> bool:
        """Whether this is the first visit. Holding the thing keeps its id from being reused."""
        size = len(self.seen)
        self.write(self.seen.setdefault((id(thing), key), (size, thing))[0])
        return len(self.seen) > size

    def add(self, thing: Any) -> None:
        if isinstance(thing, _PLAIN):
            self.write(thing)
        elif type(thing) is tuple:
            self.write("tuple", len(thing))
            for item in thing:
                self.add(item)
        elif isinstance(thing, set | frozenset):
            self.add(("set", *sorted(thing, key=repr)))
        elif isinstance(thing, types.ModuleType):
            self.add_module(thing, tuple(sorted(name for name in vars(thing) if name[:2] != "__")))
        elif self.is_new(thing):
            self.add_object(thing)

    def add_object(self, thing: Any) -> None:
        if inspect.isclass(thing):
            if not self.added_as_library(thing.__module__, thing.__qualname__):
                members = [item for item in vars(thing).items() if item[0] not in _BOOKKEEPING]
                self.add((thing.__bases__, *members))
        elif inspect.isfunction(thing):
            self.add_function(thing)
        elif type(thing) is list:
            self.add(("list", *thing))
        elif type(thing) in (dict, types.MappingProxyType):
            self.add(("dict", *thing.items()))
        elif isinstance(thing, np.ndarray) and thing.dtype != object:
            self.write(thing.dtype, thing.shape, hashlib.sha256(thing.tobytes()).digest())
        elif hasattr(type(thing), "detach") and hasattr(type(thing), "numpy"):
            self.add(thing.detach().cpu().numpy())  # a tensor's pickle holds its address
        elif isinstance(thing, property):
            self.add((thing.fget, thing.fset))
        elif isinstance(thing, functools.cached_property):
            self.add(thing.func)
        elif is_jitted(thing):
            self.add((thing.py_func, repr(thing.targetoptions.get("fastmath"))))
        elif isinstance(thing, (staticmethod, classmethod, _CACHED_FUNCTION)):
            self.add(thing.__wrapped__)
        elif inspect.ismemberdescriptor(thing):
            self.write(thing.__name__)
        else:
            reduced = (thing.__name__,) if isinstance(thing, np.ufunc) else thing.__reduce_ex__(4)
            parts = [reduced] if isinstance(reduced, str) else reduced
            self.add((type(thing), *(list(p) if isinstance(p, Iterator) else p for p in parts)))

    def added_as_library(self, module_name: str | None, name: str) -> bool:
        self.write(name)
        package = (module_name or "").partition(".")[0]
        if package == "fccma2b_env":
            self.write(source_digest())
            return True
        module = sys.modules.get(module_name or "")
        if module is None or package in self.own_packages or not is_installed(module):
            return False
        self.write(module_name, str(getattr(sys.modules[package], "__version__", "")))
        self.add_file(getattr(module, "__file__", None))
        return True

    def add_file(self, path: str | None) -> None:
        if path is not None and path.endswith(".py"):
            self.digest.update(Path(path).read_bytes())

    def add_function(self, function: types.FunctionType) -> None:
        self.add(tuple(cell.cell_contents for cell in function.__closure__ or ()))
        if self.added_as_library(function.__module__, function.__qualname__):
            return
        self.add((function.__defaults__, function.__kwdefaults__, vars(function)))
        names = names_in(function.__code__)
        for code in _codes(function.__code__):
            if "environ" in names or "getenv" in names:
                self.add(
                    tuple(
                        os.environ.get(c)
                        for c in code.co_consts
                        if isinstance(c, str) and c.isidentifier()
                    )
                )
            constants = (c for c in code.co_consts if not isinstance(c, types.CodeType))
            self.add((code.co_code, code.co_names, code.co_varnames, *constants))
            for step in dis.get_instructions(code):
                if step.opname == "IMPORT_NAME":
                    self.add_import(step.argval, function.__globals__.get("__package__"), names)
        self.add_named(function.__globals__, names)

    def add_import(self, name: str, package: str | None, names: tuple[str, ...]) -> None:
        """A module that a function imports: by its name, or beside the function's own."""
        for full_name in (name, package and f"{package}.{name}".rstrip(".")):
            try:
                if full_name and importlib.util.find_spec(full_name):
                    self.add_module(importlib.import_module(full_name), names)
            except ImportError:
                self.write("missing", name)

    def add_named(self, namespace: Mapping[str, Any], names: tuple[str, ...]) -> None:
        for name in names:
            if name in namespace:
                self.write(name)
                if isinstance(namespace[name], types.ModuleType):
                    self.add_module(namespace[name], names)
                else:
                    self.add(namespace[name])

    def add_module(self, module: types.ModuleType, names: tuple[str, ...]) -> None:
        if not self.added_as_library(module.__name__, "module") and self.is_new(module, names):
            self.add_file(getattr(module, "__file__", None))
            self.add_named(vars(module), names)
