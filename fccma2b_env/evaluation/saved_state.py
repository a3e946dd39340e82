"""Saving what a user's policy keeps outside its agents, and putting it back after a trial.

That is what its classes, closures and globals hold, as far as it is made of Python's containers
and NumPy's arrays. The random generators among it are seeded for the trial, with the global ones.
"""

import collections
import functools
import inspect
import operator
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from fccma2b_env.evaluation.user_files import users_modules

_MOST_OBJECTS = 100_000
_LARGEST_ARRAY = 50_000_000  # bytes; a larger one is taken for data that nobody writes
_MISSING = object()


class SavedState:
    """All that can be reached from some policies or payoffs, as it is now."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self._undo: list[Callable[[], None]] = []
        self._seeders: list[Callable[[int], Any]] = []
        self._packages = {"__main__", *(name.partition(".")[0] for name in users_modules())}
        waiting = [*roots, *_global_generators()]
        self._packages |= {_package_of(root) for root in map(_unwrapped, roots)}
        self._packages -= {"baselines", "builtins", "fccma2b_env"}
        seen: dict[int, Any] = {}
        while waiting and len(seen) < _MOST_OBJECTS:
            thing = waiting.pop()
            if id(thing) not in seen and not isinstance(thing, int | float | str | bytes):
                seen[id(thing)] = thing
                waiting += self._save(thing)

    def restore(self) -> None:
        for undo in self._undo:
            undo()

    def seed_generators(self, seed: int) -> None:
        for seeder in self._seeders:
            seeder(seed)

    def _save(self, thing: object) -> Iterable[Any]:
        """Returns what the thing holds."""
        if self._save_generator(thing):
            return ()
        if isinstance(thing, np.ndarray):
            if thing.flags.writeable and thing.nbytes <= _LARGEST_ARRAY:
                self._undo.append(functools.partial(np.copyto, thing, thing.copy()))
            return ()
        if isinstance(thing, dict | list | set | collections.deque):
            items = [*thing.items()] if isinstance(thing, dict) else [*thing]
            self._undo.append(functools.partial(_refill, thing, items))
            return thing.values() if isinstance(thing, dict) else items
        if isinstance(thing, tuple):
            return thing
        if isinstance(thing, functools.partial):
            return thing.func, thing.args, thing.keywords
        if isinstance(thing, staticmethod | classmethod | types.MethodType):
            return thing.__func__, getattr(thing, "__self__", None)
        if isinstance(thing, types.CellType):
            return self._save_attributes(thing, ["cell_contents"])
        if _package_of(thing) not in self._packages:
            return [getattr(thing, "policy", None)] if _package_of(thing) == "fccma2b_env" else ()
        if inspect.isfunction(thing):
            return self._save_function(thing)
        names = [name for name in getattr(thing, "__dict__", ()) if not _is_pythons(thing, name)]
        kin = thing.__bases__ if inspect.isclass(thing) else [type(thing)]
        return [*self._save_attributes(thing, names), *kin]

    def _save_function(self, function: Any) -> list[Any]:
        known = function.__globals__
        used = {name: known[name] for name in _names_in(function.__code__) if name in known}
        self._undo.append(functools.partial(known.update, used))
        cells = function.__closure__ or ()
        return [*used.values(), *cells, function.__defaults__, function.__kwdefaults__]

    def _save_attributes(self, owner: object, names: list[str]) -> list[Any]:
        values = {name: _attribute(owner, name) for name in names}

        def undo() -> None:
            for name, value in values.items():
                if _attribute(owner, name) is value or value is _MISSING:
                    continue
                if inspect.isclass(owner) or isinstance(owner, types.CellType):
                    setattr(owner, name, value)
                else:
                    vars(owner)[name] = value  # even if it is frozen

        self._undo.append(undo)
        return [*values.values()]

    def _save_generator(self, thing: Any) -> bool:
        if isinstance(thing, np.random.Generator):
            bits = thing.bit_generator
            self._undo.append(functools.partial(setattr, bits, "state", bits.state))
            self._seeders.append(lambda seed: setattr(bits, "state", type(bits)(seed).state))
        elif isinstance(thing, np.random.RandomState):
            self._undo.append(functools.partial(thing.set_state, thing.get_state()))
            self._seeders.append(thing.seed)
        elif type(thing) is random.Random:
            self._undo.append(functools.partial(thing.setstate, thing.getstate()))
            self._seeders.append(thing.seed)
        elif _package_of(thing) == "torch" and type(thing).__name__ == "Generator":
            self._undo.append(functools.partial(thing.set_state, thing.get_state()))
            self._seeders.append(thing.manual_seed)
        else:
            return False
        return True


def _global_generators() -> Iterator[Any]:
    yield np.random.random.__self__  # type: ignore[attr-defined]
    yield random.random.__self__  # type: ignore[attr-defined]
    yield getattr(sys.modules.get("torch"), "default_generator", None)


def _unwrapped(policy: object) -> Any:
    while isinstance(policy, functools.partial):
        policy = policy.func
    return policy


def _package_of(thing: object) -> str:
    if isinstance(thing, types.ModuleType):
        return thing.__name__.partition(".")[0]
    owner = thing if inspect.isclass(thing) or inspect.isfunction(thing) else type(thing)
    return str(owner.__module__).partition(".")[0]


def _is_pythons(owner: object, name: str) -> bool:
    """Such as `__builtins__`, but not a method such as `__init__`."""
    return name.startswith("__") and not inspect.isfunction(vars(owner)[name])


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _attribute(owner: object, name: str) -> Any:
    if not isinstance(owner, types.CellType):
        return vars(owner).get(name, _MISSING)
    try:
        return owner.cell_contents
    except ValueError:
        return _MISSING


def _refill(container: Any, items: list[Any]) -> None:
    """One that has not changed is left untouched."""
    now = [*container]
    before = items
    if isinstance(container, dict):
        now = [part for item in container.items() for part in item]
        before = [part for item in items for part in item]
    if len(now) == len(before) and all(map(operator.is_, now, before)):
        return
    container.clear()
    if isinstance(container, dict):
        for key, value in items:
            container[key] = value
    elif isinstance(container, set):
        container.update(items)
    else:
        container.extend(items)
