"""The user's own files: telling them from libraries', which of them a policy needs, and digests."""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fccma2b_env.jit.cache import SOURCE_DIGEST, digest_of_code
from fccma2b_env.policy.declarations import distinct, without_sharing
from fccma2b_env.policy.machine_code import is_among_baselines, is_built_in

_PACKAGE = Path(__file__).parents[1]
CLASHING = "baselines"
RENAMED = "users_baselines"  # what the user's module of that name is called once it is loaded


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


def _owner(part: object) -> Any:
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
            module = function.__globals__.get("__name__", "").replace(RENAMED, CLASHING)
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
