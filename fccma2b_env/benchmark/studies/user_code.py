"""Finding `module:Object` in the user's folder."""

import contextlib
import functools
import importlib
import importlib.machinery
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fccma2b_env.policy.registry import is_our_baselines
from fccma2b_env.problem import checks

_CLASHING = "baselines"
_users_clashing_modules: dict[str, Any] = {}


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
    names = [name for name in sys.modules if name.partition(".")[0] == _CLASHING]
    return {name: sys.modules.pop(name) for name in names}


@contextlib.contextmanager
def _looking_first_in(paths: list[str]) -> Iterator[None]:
    """While the user's code is imported, `baselines` means their module, if they have one."""
    importlib.invalidate_caches()
    theirs = importlib.machinery.PathFinder.find_spec(_CLASHING, paths)
    is_shadowed = bool(theirs and theirs.origin) and not is_our_baselines(theirs)
    ours = _take_clashing_modules() if is_shadowed else {}
    sys.modules.update(_users_clashing_modules if is_shadowed else {})
    sys.path[:0] = paths
    try:
        yield
    finally:
        for path in paths:
            sys.path.remove(path)
            # Last, so that an import inside a function works, and shadows nothing.
            if path not in sys.path:
                sys.path.append(path)
        if is_shadowed:
            for name, module in _take_clashing_modules().items():
                # Under a name that cannot be imported, a module travels to workers whole.
                module.__name__ = f"users_{name}"
                _users_clashing_modules[name] = module
            sys.modules.update(ours)
