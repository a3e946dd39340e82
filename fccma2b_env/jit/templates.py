"""Compiling a user's function into a template, for `call_at` to reach by its address."""

import hashlib
import re
import types
from pathlib import Path
from typing import Any

import numba

from fccma2b_env.jit.cache import keep_on_disk
from fccma2b_env.jit.calls import PYTHON_FUNCTIONS
from fccma2b_env.jit.compiling import JIT_ENABLED, compile_function
from fccma2b_env.jit.dispatchers import Inlined, Kernel
from fccma2b_env.jit.snapshots import Snapshot, is_numba_extended
from fccma2b_env.jit.states import FlatState, state_argument, state_type
from fccma2b_env.jit.structs import Struct

# Running code knows a function by its address alone, so what owns one is never freed.
_COMPILED: dict[str, tuple[int, Any, Snapshot]] = {}


class CompileError(Exception):
    """Numba's message, without its account of the passes and of the template."""


def method(*arguments: Any) -> Any:
    """In a template, the user's function."""
    raise NotImplementedError


def state_of(row: Any) -> tuple[Any, ...]:
    """In a template, a tuple with the state in this row; empty if the function takes none."""
    raise NotImplementedError


def compiled_address(
    template: Any,
    snapshot: Snapshot,
    structs: tuple[type[Struct], type[Struct]],
    state: type[FlatState] | None,
    is_ours: bool,
) -> int:
    """The machine code of a template in which `method` means the snapshot, and `state_of` gives
    this kind of state.

    The template takes the two structs and returns an integer. The code is also kept on disk, if
    the snapshot means the same in another process.
    """
    arguments = tuple(struct._numba_type_ for struct in structs)
    fields = "" if state is None else state_type(state).name
    facts = template.__module__, template.__name__, snapshot.digest, fields, arguments[0].key
    digest = hashlib.sha256(repr(facts).encode()).hexdigest()
    if digest not in _COMPILED:
        inner = compile_function(Inlined, snapshot.function(), boundscheck=True)
        names = {"method": inner, "state_of": state_argument(state)}
        outer = types.FunctionType(template.__code__, template.__globals__ | names)
        # Numba names machine code after its function, and two loaded from the cache must not clash.
        outer.__qualname__ = f"{template.__name__}_{digest}"
        function = compile_function(Kernel, outer, no_cpython_wrapper=True)
        if JIT_ENABLED and snapshot.is_portable and (is_ours or not is_numba_extended()):
            keep_on_disk(function, digest)
        _COMPILED[digest] = address_of(function, arguments), function, snapshot
    return _COMPILED[digest][0]


def address_of(function: Any, arguments: tuple[Any, ...]) -> int:
    """Of a compiled function's machine code for these Numba types."""
    if not JIT_ENABLED:
        PYTHON_FUNCTIONS[id(function)] = function
        return id(function)
    try:
        function.compile(arguments)
    except numba.errors.NumbaError as error:
        template_file = re.escape(Path(function.__code__.co_filename).name)
        lines = re.split(rf'File "[^"]*{template_file}"', str(error))[0].splitlines()
        kept = (line for line in lines if not re.search(r"Failed in nopython|During:|^\s*$", line))
        raise CompileError("\n".join(dict.fromkeys(kept))) from None
    compiled = function.overloads[arguments]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
