"""Compilation with a disk cache that is never stale and never fatal.

Numba's own cache watches only the file of the function itself, so it would serve old machine code
after an edit to a callee or a constant, and it raises when no folder is writable.
"""

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

JIT_ENABLED = not numba.config.DISABLE_JIT

_COMPILED_FILES = ("engine/**/*.py", "policy/*.py", "envs/kernels.py", "problem/settings.py")


@functools.cache
def source_digest(*more_files: str) -> str:
    """A digest of the source of all compiled code, and of any more of the package's files."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for pattern in (*_COMPILED_FILES, *more_files):
        for path in sorted(package.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class _StampedFiles(IndexDataCacheFile):
    """Each data file carries its stamp and key. The index alone cannot be trusted: it is written
    first, so after a kill or a full disk it may point at older code."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        saved = super().load(key)
        return saved[2] if saved and saved[:2] == (self._source_stamp, key) else None


class _StampedCache(FunctionCache):
    def __init__(self, function: Callable[..., Any], stamp: str, name: str | None) -> None:
        super().__init__(function)
        name = f"{name}.{sys.implementation.cache_tag}" if name else self._impl.filename_base
        name += "-checked" * bool(numba.config.BOUNDSCHECK)
        self._cache_file = _StampedFiles(self._cache_path, name, (source_digest(), stamp))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged entry is compiled again
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)


def compile_function(
    function: Function, stamp: str | None, name: str | None = None, **options: Any
) -> Function:
    """Compile on first call. `stamp` must change with all else that the function depends on.

    With a stamp of None, nothing is cached. `name` names the files in the cache.
    """
    compiled = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    if JIT_ENABLED and stamp is not None:
        with contextlib.suppress(RuntimeError, OSError):  # no source file, or no writable folder
            compiled._cache = _StampedCache(function, stamp, name)
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, or that is too large to copy into its callers."""
    return compile_function(function, "")


def inlined(function: Function) -> Function:
    """Compile a small function into each compiled caller."""
    return compile_function(function, "", forceinline=True)


def compiled_as(definition: Callable[..., Any]) -> Callable[[Function], Function]:
    """Replace a function by an intrinsic that means the same, unless the JIT is off."""
    return lambda meaning: intrinsic(definition) if JIT_ENABLED else meaning
