"""The user's own code: telling it from libraries', importing it, and sending it to workers.

A worker may lack the user's files, and the files lack what the script has set since it imported
them. So that code travels by value.
"""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import io
import os
import pickle
import sys
import types
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from fccma2b_env.evaluation.batch import RunSpec
from fccma2b_env.jit.cache import SOURCE_DIGEST, digest_of_code
from fccma2b_env.jit.snapshots import reduced_if_jitted
from fccma2b_env.policy.declarations import distinct, without_sharing
from fccma2b_env.policy.machine_code import is_among_baselines, is_built_in
from fccma2b_env.policy.registry import is_our_baselines
from fccma2b_env.problem import checks

_PACKAGE = Path(__file__).parents[1]
_CLASHING = "baselines"
_RENAMED = "users_baselines"  # what the user's module of that name is called once it is loaded


def users_modules() -> dict[str, types.ModuleType]:
    """The loaded source modules that are neither installed, nor ours, nor the running script."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if isinstance(module, types.ModuleType)
        and vars(module).get("__name__") == name != "__main__"
        and isinstance(file := vars(module).get("__file__"), str)
        and is_users(name, file)
    }


@functools.cache
def baselines_digest() -> str:
    """Digest the `baselines` package that this process imports, wherever that is."""
    spec = importlib.util.find_spec("baselines")
    folders = map(Path, (spec and spec.submodule_search_locations) or ())
    files = (file for folder in folders for file in folder.rglob("*"))
    return digest_of_code(file for file in files if file.suffix in (".py", ".json"))


@functools.cache
def playing_digest() -> str:
    """Digest all our code that decides a run: what compiles, draws instances and plays."""
    files = [*_PACKAGE.glob("problem/*.py"), *_PACKAGE.glob("players/*.py")]
    return SOURCE_DIGEST + digest_of_code(files)


def is_baseline(policy: object) -> bool:
    owner = _owner(policy)
    return inspect.isclass(owner) and is_built_in(owner)


@functools.cache
def is_users(name: str, file: str) -> bool:
    path = Path(file).absolute()
    depth = name.count(".") + (path.name == "__init__.py")
    if path.suffix != ".py" or depth >= len(path.parents) or is_among_baselines(file):
        return False
    # A module may rename itself, as collections.abc does, and then lies less deep than its name.
    is_installed = any(map(_holds_libraries, path.parents[: depth + 1]))
    return name.partition(".")[0] != "fccma2b_env" and not is_installed


@functools.cache
def _holds_libraries(folder: Path) -> bool:
    """Judged by what is in it, since libraries can be anywhere on the path."""
    is_pythons = folder.resolve() == Path(os.__file__).parent.resolve()
    is_named = not {"site-packages", "dist-packages"}.isdisjoint(folder.parts)
    return is_pythons or is_named or any(folder.glob("*.dist-info"))


def source_digest(file: Path) -> str | None:
    """Digest a file's code, whatever its comments and layout. Return None if it is unreadable."""
    source = _read(file)
    return source and source.digest


def digest_of_text(text: bytes) -> str | None:
    """Digest the code of a file that has been read."""
    with contextlib.suppress(SyntaxError, ValueError):
        return _parsed(text).digest
    return None


_IMPORTERS = ("import_module", "__import__")


class _Import(NamedTuple):
    """A module that some source may import, such as "a.b" or ".b"."""

    name: str
    is_late: bool  # it stands in a function


class _Source(NamedTuple):
    """What matters of a file."""

    digest: str
    imports: list[_Import]


def _read(file: Path) -> _Source | None:
    try:
        return _parsed(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None


@functools.lru_cache(maxsize=1024)
def _parsed(text: bytes) -> _Source:
    tree = ast.parse(text)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    in_functions = {node for function in functions for node in ast.walk(function)}
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = ""
            if isinstance(node, ast.ImportFrom):
                package = "." * node.level + (f"{node.module}." if node.module else "")
            imports += [_Import(package + alias.name, node in in_functions) for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_IMPORTERS):
            written = [arg.value for arg in node.args[:1] if isinstance(arg, ast.Constant)]
            imports += [_Import(str(name), node in in_functions) for name in written]
    return _Source(hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:24], imports)


def place_of(module: str, file: Path) -> Path:
    """A module's path from the folder in which Python looks for it."""
    parts = module.split(".")
    return Path(*parts, file.name) if file.name == "__init__.py" else Path(*parts[:-1], file.name)


def home_of(module: str, file: Path) -> Path:
    """Return the folder in which Python looks for a module."""
    depth = len(place_of(module, file).parts)
    return file.parents[min(depth, len(file.parents)) - 1]


def find_file(module: str, folders: Sequence[str]) -> Path | None:
    """The user's source file of a module, without importing it or its packages."""
    spec = None
    for part in module.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, folders)
        if spec is None:
            return None
        folders = [*(spec.submodule_search_locations or ())]
    return Path(spec.origin) if spec and spec.origin and is_users(module, spec.origin) else None


def _imported_by(module: str, file: Path, only_late: bool = False) -> dict[str, Path]:
    """The user's modules that a file names in its imports, with their packages and its own."""
    source = _read(file)
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    names = set() if only_late else {package}
    for name, is_late in source.imports if source else ():
        if is_late or not only_late:
            with contextlib.suppress(ImportError):  # a relative import outside any package
                names.add(importlib.util.resolve_name(name, package))
    names = {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)}
    folders = [str(home_of(module, file.absolute())), *sys.path]
    files = {name: find_file(name, folders) for name in names - {""}}
    return {name: file for name, file in files.items() if file}


def with_imports(files: Mapping[str, Path]) -> dict[str, Path]:
    """Some modules' files, and those of the user's that they import, directly or not."""
    found = dict(files)
    waiting = [*found]
    while waiting:
        module = waiting.pop()
        for name, file in _imported_by(module, found[module]).items():
            if name not in found:
                found[name] = file
                waiting.append(name)
    return found


def _owner(part: Any) -> Any:
    """The class or the function that a policy or a payoff comes from."""
    part = without_sharing(part)
    while isinstance(part, functools.partial):
        part = without_sharing(part.func)
    part = getattr(part, "__func__", part)
    return part if inspect.isclass(part) or inspect.isfunction(part) else type(part)


def functions_of(owner: Any) -> list[types.FunctionType]:
    """A function, or a class's methods without those that we or `dataclasses` add."""
    members = [member for cls in getattr(owner, "__mro__", ()) for member in vars(cls).values()]
    return [
        function
        for function in filter(inspect.isfunction, [owner, *members])
        if not Path(function.__code__.co_filename).is_relative_to(_PACKAGE)
        and (function.__name__ in ("__init__", "__call__") or function.__name__[:2] != "__")
        and not (function.__name__ == "__init__" and function.__code__.co_filename[0] == "<")
    ]


def defining_files(parts: Iterable[object]) -> dict[str, Path]:
    """Return the user's files in which some policies or payoffs are written, by module name."""
    files: dict[str, Path] = {}
    for owner in dict.fromkeys(map(_owner, parts)):
        for function in functions_of(owner):
            # Not its __module__, which a decorator copies from the function that it wraps.
            module = function.__globals__.get("__name__", "").replace(_RENAMED, _CLASHING)
            file = function.__code__.co_filename
            # Code from a notebook or from exec has no file, and so no digest.
            is_unsaved = not (file.endswith(".py") or file.startswith("<frozen"))
            if is_unsaved or is_users(module, file):
                files.setdefault(module, Path(file))
        home = getattr(sys.modules.get(owner.__module__), "__file__", None)
        if home and is_users(owner.__module__, home):
            files[owner.__module__] = Path(home)
    return files


def _with_parameters(parts: Iterable[object]) -> Iterator[object]:
    """Yield each part, and those of its keywords that are written in the user's files."""
    for part in map(without_sharing, parts):
        yield part
        for value in part.keywords.values() if isinstance(part, functools.partial) else ():
            if any(file.is_file() for file in defining_files([value]).values()):
                yield value


def needed_files(parts: Iterable[object]) -> dict[str, Path]:
    return with_imports(defining_files(_with_parameters(distinct(parts))))


def late_imports(parts: Iterable[object]) -> set[str]:
    """The user's modules that some policies may import while they play."""
    files = needed_files(parts).items()
    return {name for module, file in files for name in _imported_by(module, file, only_late=True)}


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
                module.__name__ = name.replace(_CLASHING, _RENAMED, 1)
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
