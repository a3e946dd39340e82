"""Loading the user's own code: in this process, and in workers.

A worker may lack the user's files, and the files lack what the script has set since it imported
them. So that code travels by value.
"""

import contextlib
import functools
import importlib
import importlib.machinery
import importlib.util
import io
import pickle
import sys
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import cloudpickle

from fccma2b_env.evaluation.batch import RunSpec
from fccma2b_env.evaluation.user_files import CLASHING, RENAMED, users_modules
from fccma2b_env.jit.snapshots import reduced_if_jitted
from fccma2b_env.policy.registry import is_our_baselines
from fccma2b_env.problem import checks

_users_clashing_modules: dict[str, Any] = {}
_imported: dict[str, tuple[Path, bytes]] = {}  # by a study, with the source as it was then
_added_to_path: list[str] = []


def _is_unchanged(path: Path, source: bytes) -> bool:
    return path.is_file() and path.read_bytes() == source


@contextlib.contextmanager
def importing_afresh() -> Iterator[None]:
    """Around a study, so that it gets no stale module from an earlier one."""
    sys.path[:] = [path for path in sys.path if path not in _added_to_path]
    _added_to_path.clear()
    _users_clashing_modules.clear()
    if not all(_is_unchanged(*file) for file in _imported.values()):
        while _imported:
            sys.modules.pop(_imported.popitem()[0], None)
    before = users_modules()
    try:
        yield
    finally:
        for name, module in users_modules().items():
            path = Path(vars(module).get("__file__") or "")
            if before.get(name) is not module and path.is_file():
                _imported[name] = path, path.read_bytes()


def _forget_namesakes(paths: list[str]) -> None:
    """Drop loaded modules that have the name of another file in these folders."""
    for name, module in users_modules().items():
        spec = importlib.machinery.PathFinder.find_spec(name.partition(".")[0], paths)
        home = spec and spec.origin and Path(spec.origin).parent
        if home and module.__file__ and not Path(module.__file__).resolve().is_relative_to(home):
            del sys.modules[name]


def load_object(reference: str, folders: list[Path]) -> Any:
    """Import an object, looking in these folders first."""
    module_name, _, name = reference.partition(":")
    module_name = module_name.removesuffix(".py")
    if not all(part.isidentifier() for part in f"{module_name}.{name}".split(".")):
        raise ValueError(f"{reference!r} must be module:Object, as in my_agents:Greedy.")
    paths = [str(folder.resolve()) for folder in folders]
    with _looking_first_in(paths):
        try:
            module = importlib.import_module(module_name)
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and error.name == module_name:
                raise ImportError(
                    f"There is no module {module_name!r} in {' or '.join(dict.fromkeys(paths))}."
                ) from None
            raise ImportError(
                f"Importing {module_name} failed. {type(error).__name__}: {error}"
            ) from error
    try:
        return functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        names = [n for n, value in vars(module).items() if callable(value) and n[0] != "_"]
        raise ImportError(checks.unknown(f"object in {module_name}:", name, names)) from None


def _take_clashing_modules() -> dict[str, Any]:
    names = [name for name in sys.modules if name.partition(".")[0] == CLASHING]
    return {name: sys.modules.pop(name) for name in names}


@contextlib.contextmanager
def _looking_first_in(paths: list[str]) -> Iterator[None]:
    """While the user's code is imported, `baselines` means their module, if they have one."""
    importlib.invalidate_caches()
    theirs = importlib.machinery.PathFinder.find_spec(CLASHING, paths)
    is_shadowed = bool(theirs and theirs.origin) and not is_our_baselines(theirs)
    ours = _take_clashing_modules() if is_shadowed else {}
    sys.modules.update(_users_clashing_modules if is_shadowed else {})
    _forget_namesakes(paths)
    sys.path[:0] = paths
    try:
        yield
    finally:
        for path in paths:
            sys.path.remove(path)
            # Last, so that an import inside a function works, and shadows nothing.
            if path not in sys.path:
                sys.path.append(path)
                _added_to_path.append(path)
        if is_shadowed:
            for name, module in _take_clashing_modules().items():
                # Under a name that cannot be imported, a module travels to workers whole.
                module.__name__ = name.replace(CLASHING, RENAMED, 1)
                _users_clashing_modules[name] = module
            sys.modules.update(ours)


class _Pickler(cloudpickle.Pickler):
    """Sends a jitted function as its plain one."""

    def reducer_override(self, thing: Any) -> Any:
        return reduced_if_jitted(thing) or super().reducer_override(thing)


def packed(batch: RunSpec, module_names: Collection[str]) -> bytes:
    """The batch, after those of the modules that can be pickled. Workers import the others."""
    modules = users_modules()
    registered = cloudpickle.list_registry_pickle_by_value()
    by_value = [module for name, module in modules.items() if name not in registered]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        sent = {name: modules[name] for name in module_names if _pickles(modules.get(name))}
        return _dumps(sent, batch)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise TypeError(
            f"The policy cannot be sent to a worker: {error}. Use one worker."
        ) from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)


def _dumps(*things: Any) -> bytes:
    buffer = io.BytesIO()
    pickler = _Pickler(buffer)
    for thing in things:
        pickler.dump(thing)
    return buffer.getvalue()


def _pickles(module: Any) -> bool:
    with contextlib.suppress(pickle.PicklingError, TypeError, AttributeError):
        return module is not None and bool(_dumps(module))
    return False


@contextlib.contextmanager
def unpacked(content: bytes) -> Iterator[RunSpec]:
    """Give a worker the batch, while the modules that came with it can be imported."""
    unpickler = pickle.Unpickler(io.BytesIO(content))
    modules = unpickler.load()
    sys.modules.update(modules)
    try:
        yield unpickler.load()
    finally:
        for name in modules:
            sys.modules.pop(name, None)


def forget_users_modules() -> None:
    """Drop the last call's modules from a worker that outlives it, as Dask's do."""
    for name in users_modules():
        del sys.modules[name]
    importlib.invalidate_caches()
