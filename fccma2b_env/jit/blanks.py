"""Putting structs back as they once were, in the same memory."""

import ctypes
from typing import Any

import numpy as np

from fccma2b_env.jit.structs import Struct


class Blank:
    """The present state of a struct and of all that it holds, to return to later.

    Every field returns, so a new one cannot be forgotten. Read-only arrays are left alone.
    """

    def __init__(self, root: Struct) -> None:
        self._structs: dict[int, tuple[Struct, dict[str, Any], bytes]] = {}
        self._contents: dict[int, tuple[Any, Any]] = {}
        self._record(root)

    def _record(self, struct: Struct) -> None:
        self._structs[id(struct)] = struct, dict(vars(struct)), bytes(struct._raw)
        for name, value in vars(struct).items():
            if isinstance(value, Struct) and id(value) not in self._structs:
                self._record(value)
            elif _is_state(value) and name not in struct._numba_type_.growing:
                self._contents[id(value)] = value, value.copy() if value.any() else 0

    def restore(self) -> None:
        for struct, attributes, raw in self._structs.values():
            vars(struct).clear()
            vars(struct).update(attributes)
            ctypes.memmove(struct.address, raw, len(raw))
        for array, content in self._contents.values():
            array[...] = content


def _is_state(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size > 0 and value.flags.writeable
