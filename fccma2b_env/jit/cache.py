"""A disk cache for machine code that is never stale and never fatal.

Numba's own cache watches only the file of the function itself, so it would serve old machine code
after an edit to a callee or a constant. It also runs damaged code, and raises when no folder is
writable.
"""

import contextlib
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile

from fccma2b_env.jit.libraries import mutually_recursive

MOST_RULES = 500  # on disk, where each edit of a rule adds one
_RULE = "rule-"
_PACKAGE = Path(__file__).parents[1]
# All that compiles, and the files from which it takes constants.
COMPILED = (
    "engine/**/*.py",
    "jit/*.py",
    "payoffs/*.py",
    "policy/**/*.py",
    "problem/limits.py",
    "problem/seeds.py",
    "problem/settings.py",
    "problem/validation.py",
)
# A pattern is enough for formatted code, and parsing it all would slow every start.
_DOCSTRING = re.compile(r'(?ms)^ *r?""".*?"""$')
_COMMENT = re.compile(r"(?m)(^ *#| {2}# ).*")


def without_comments(source: str) -> str:
    """Also without docstrings and blank lines."""
    code = _COMMENT.sub("", _DOCSTRING.sub("", source))
    return "\n".join(filter(str.strip, code.splitlines()))


def digest_of_code(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in sorted(files, key=lambda file: file.parts):
        digest.update(without_comments(file.read_text(encoding="utf-8")).encode())
    return digest.hexdigest()


# Taken now, so that it is that of the code in memory.
SOURCE_DIGEST = digest_of_code(file for pattern in COMPILED for file in _PACKAGE.glob(pattern))


class _StampedFiles(IndexDataCacheFile):
    """Each data file carries its stamp, its key and a checksum. The index alone cannot be trusted:
    it is written first, so after a kill or a full disk it may point at older code."""

    def save(self, key: Any, data: Any) -> None:
        content = self._dump(data)
        super().save(key, (self._source_stamp, key, hashlib.sha256(content).digest(), content))

    def load(self, key: Any) -> Any:
        saved = super().load(key)
        if saved and saved[:3] == (self._source_stamp, key, hashlib.sha256(saved[3]).digest()):
            return pickle.loads(saved[3])
        return None


class _StampedCache(FunctionCache):
    """Numba's cache of one function, kept in stamped files."""

    def __init__(self, function: Callable[..., Any], digest: str | None) -> None:
        super().__init__(function)
        self._is_rule = digest is not None
        name = self._impl.filename_base
        if self._is_rule:
            name = f"{_RULE}{digest}.{sys.implementation.cache_tag}"
        if numba.config.BOUNDSCHECK:
            name += "-checked"
        self._cache_file = _StampedFiles(self._cache_path, name, (SOURCE_DIGEST, np.__version__))

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            os.utime(self._cache_file._index_path)  # the rules that are in use stay
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged entry is compiled again
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals or mutually_recursive(compiled.library):
            return  # it holds addresses of this process
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)
            if self._is_rule:
                _drop_oldest_rules(Path(self._cache_path))


def _drop_oldest_rules(folder: Path) -> None:
    indexes = sorted(folder.glob(f"{_RULE}*.nbi"), key=os.path.getmtime)
    for index in indexes[:-MOST_RULES]:
        for file in folder.glob(f"{index.stem}.*"):
            file.unlink()


def keep_on_disk(compiled: Any, digest: str | None = None) -> None:
    """A rule needs a `digest` of all that it depends on outside this package's source."""
    with contextlib.suppress(RuntimeError, OSError):  # no source file, or no writable folder
        compiled._cache = _StampedCache(compiled.py_func, digest)
