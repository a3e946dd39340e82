"""Which stored runs can be used again.

Runs are filed under a key, which holds the problem, the seed, and what can be read of the policy.
They can be used if the source that played them is unchanged, and if some of them, played again now,
give the same bits. Otherwise the job gets the next free key of KEY, KEY-2, KEY-3 and so on, so that
no run is lost, and none is mixed with another policy's.
"""

import ast
import collections
import contextlib
import functools
import hashlib
import inspect
import io
import itertools
import json
import os
import pickle
import sys
import threading
import traceback
import types
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fccma2b_env._start import _is_the_command
from fccma2b_env.benchmark import replays
from fccma2b_env.benchmark.runs import RunSpec
from fccma2b_env.benchmark.user_code import users_modules
from fccma2b_env.engine.version import RULES_VERSION
from fccma2b_env.jit.cache import SOURCE_DIGEST
from fccma2b_env.jit.snapshots import code_facts
from fccma2b_env.metrics.runs import joined
from fccma2b_env.policy.declarations import without_sharing
from fccma2b_env.policy.rules import is_among_baselines
from fccma2b_env.studies import store
from fccma2b_env.studies.jobs import Job

_PACKAGE = Path(__file__).parents[1]


def run_key(run_spec: RunSpec, policy_digest: str, seed: int) -> str:
    # NumPy draws the instances, and may change its streams.
    parts = (
        RULES_VERSION,
        np.__version__,
        run_spec.problem._digest,
        run_spec.checkpoints,
        policy_digest,
        seed,
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def source_digest(path: Path) -> str | None:
    """Of a file's code, whatever its comments, layout and line endings. None if unreadable."""
    try:
        return _code_digest(path.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return None


@functools.lru_cache(maxsize=4096)
def _code_digest(source: bytes) -> str:
    return hashlib.sha256(ast.unparse(ast.parse(source)).encode()).hexdigest()[:24]


def policy_digest(policies: list[Any]) -> str | None:
    """Of some policies' parameters and of the files that define them; None if any is unreadable."""
    files = sorted({file for policy in policies for file in _defining_files(policy)})
    sources, state = [source_digest(file) for file in files], io.BytesIO()
    try:
        _StateWriter(state).dump([sorted(map(str, sources)), policies])
    except Exception:  # what cannot be read is never reused
        return None
    return None if None in sources else hashlib.sha256(state.getvalue()).hexdigest()


def _functions_of(owner: Any) -> list[types.FunctionType]:
    """Without those that we or `dataclasses` add to a class."""
    members = [each for cls in getattr(owner, "__mro__", ()) for each in vars(cls).values()]
    return [
        function
        for function in filter(inspect.isfunction, [owner, *members])
        if not Path(function.__code__.co_filename).is_relative_to(_PACKAGE)
        and (function.__name__ in ("__init__", "__call__") or function.__name__[:2] != "__")
        and not (function.__name__ == "__init__" and function.__code__.co_filename[0] == "<")
    ]


def _defining_files(policy: Any) -> set[Path]:
    policy = without_sharing(policy)
    while isinstance(policy, functools.partial):
        policy = without_sharing(policy.func)
    policy = getattr(policy, "__func__", policy)
    owner = policy if inspect.isclass(policy) or inspect.isfunction(policy) else type(policy)
    files = {Path(function.__code__.co_filename) for function in _functions_of(owner)}
    return {each for file in files for each in _with_helpers(file)}


def _with_helpers(file: Path) -> set[Path]:
    """All that a baseline imports of its package counts as its own source."""
    if not is_among_baselines(str(file)):
        return {file}
    files = [file]
    for each in files:
        for node in ast.walk(ast.parse(each.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
                paths = {each.with_name(name.rpartition(".")[2] + ".py") for name in names}
                files += [path for path in paths if path not in files and path.exists()]
    return set(files)


class _StateWriter(pickle.Pickler):
    """Writes equal bytes for equal parameters in every process. Globals are not followed."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)
        self._seen: dict[int, Any] = {}

    def persistent_id(self, thing: Any) -> Any:
        if inspect.isclass(thing) or inspect.isfunction(thing):
            if thing.__module__ == "__main__" and not hasattr(sys.modules["__main__"], "__file__"):
                raise pickle.PicklingError("A notebook's code has no source to watch.")
            is_new, self._seen[id(thing)] = id(thing) not in self._seen, thing
            code = repr([code_facts(function.__code__) for function in _functions_of(thing)])
            cells = getattr(thing, "__closure__", None) or ()
            values = [getattr(thing, "__defaults__", None), *(c.cell_contents for c in cells)]
            return [thing.__qualname__, code, values if is_new else None]
        if isinstance(thing, types.ModuleType):
            return thing.__name__
        if isinstance(thing, set | frozenset):
            return sorted(thing, key=repr)
        if hasattr(type(thing), "detach") and hasattr(type(thing), "numpy"):
            return [thing.detach().cpu().numpy()]  # a tensor's pickle holds its address
        return None


Sources = dict[str, list[Any]]  # by name: a file's path from the folder, and its digest

_SOURCES, _SCRIPT = "sources.json", "__main__"
_KEYS_REPLAYED = 3  # of each baseline, while the package's code is the very same
_first_seen: dict[str, tuple[Any, str | None]] = {}


class _DamagedSources(Exception):
    """What played a key's runs cannot be read."""


def _loaded_sources() -> dict[str, tuple[Path, str | None]]:
    """By module name. A module that is not reloaded keeps its digest, as it keeps its code."""
    sources = {}
    for name, module in users_modules().items():
        path = Path(module.__file__ or "")
        if name not in _first_seen or _first_seen[name][0] is not module.__spec__:
            _first_seen[name] = module.__spec__, source_digest(path)
        sources[name] = path, _first_seen[name][1]
    return sources


def _script_digest() -> str | None:
    """Of the script that is running, which is not the one on disk after an edit since its start."""
    script = getattr(sys.modules.get(_SCRIPT), "__file__", None)
    if script is None:
        return None
    for frame, _ in traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0]):
        code = frame.f_code
        if (code.co_filename, code.co_name) == (script, "<module>") and _was_edited(code):
            return hashlib.sha256(repr(code_facts(code)).encode()).hexdigest()[:24]
    return source_digest(Path(script))


def _was_edited(code: types.CodeType) -> bool:
    try:
        saved = compile(Path(code.co_filename).read_bytes(), code.co_filename, "exec")
    except (OSError, SyntaxError, ValueError):
        return True
    return code_facts(saved) != code_facts(code)


def _read_sources(folder: Path, key: str) -> Sources | None:
    """None for the runs of a baseline from version 0.2, which recorded none."""
    try:
        sources = json.loads((folder / "runs" / key / _SOURCES).read_bytes())
        return {name: [os.fspath(path), digest] for name, (path, digest) in sources.items()}
    except FileNotFoundError:
        return None
    except (OSError, ValueError, TypeError, AttributeError):
        raise _DamagedSources from None


class Module(NamedTuple):
    """One of the user's, as it was when it played."""

    name: str
    file: Path
    digest: str | None


def modules_of(folder: Path, key: str) -> list[Module]:
    try:
        sources = _read_sources(folder, key) or {}
    except _DamagedSources:
        return []
    return [
        Module(name, (folder.resolve() / path).resolve(), digest)
        for name, (path, digest) in sources.items()
        if path
    ]


class Reuse:
    """Judges the stored runs of one folder, and records what new ones depend on."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._n_replayed = folder, collections.Counter[str]()
        # Another release may differ, since it promises the same runs. An edit promises nothing.
        self._package = {f"fccma2b_env {metadata.version('fccma2b_env')}": ["", SOURCE_DIGEST]}
        self._script = {_SCRIPT: ["", None if _is_the_command else _script_digest()]}

    def usable_key(self, job: Job) -> tuple[str, bool]:
        """The key for a job's runs, and whether stored runs had to be passed over."""
        replayed = functools.cache(functools.partial(self._replayed, job))
        for number in itertools.count(1):
            key = f"{job.key}-{number}" if number > 1 else job.key
            if not (self.folder / "runs" / key).exists():
                break
            with contextlib.suppress(_DamagedSources):
                recorded = _read_sources(self.folder, key)
                if self._plays_the_same(job, key, recorded, replayed) and self._is_unchanged(
                    job, recorded
                ):
                    self._write(key, self._always_recorded(job) | (recorded or {}))
                    return key, False
        return key, number > 1

    def _replayed(self, job: Job, seed: int) -> Any:
        return replays.replay(job.run_spec, seed).result

    def _plays_the_same(self, job: Job, key: str, recorded: Sources | None, replayed: Any) -> bool:
        is_same_code = job.is_baseline and recorded is not None and _holds(recorded, self._package)
        if is_same_code and self._n_replayed[job.label] >= _KEYS_REPLAYED:
            return True
        if not (parts := store.load_runs(self.folder, key)[0]):
            return True
        stored = joined(parts)
        for seed in replays.telling_seeds(stored):
            if not replays.has_run(stored, run := replayed(seed)):
                if run is not None:
                    replays.repeats(job.run_spec, run)
                return False
        self._n_replayed[job.label] += 1
        return True

    def _always_recorded(self, job: Job) -> Sources:
        return self._package if job.is_baseline else self._package | self._script

    def _is_unchanged(self, job: Job, recorded: Sources | None) -> bool:
        if recorded is None:
            return job.is_baseline
        now = {
            name: digest
            for name, (_, digest) in (_loaded_sources() | self._always_recorded(job)).items()
        }
        return all(
            digest == (now[name] if name in now else source_digest(self.folder.resolve() / path))
            for name, (path, digest) in recorded.items()
            if path or name in now
        )

    def save_sources(self, job: Job, imported: dict[str, str]) -> None:
        """Before a job's runs are saved, record the files that this process or a worker loaded."""
        loaded = {}
        if not job.is_baseline:
            loaded = _loaded_sources()
            for name in imported.keys() - loaded.keys():
                loaded[name] = Path(imported[name]), source_digest(Path(imported[name]))
        sources = {name: [self._relative(path), digest] for name, (path, digest) in loaded.items()}
        with contextlib.suppress(_DamagedSources):  # it stays so, and costs these runs next time
            before = _read_sources(self.folder, job.key) or {}
            self._write(job.key, sources | self._always_recorded(job) | before)

    def _write(self, key: str, sources: Sources) -> None:
        if sources != _read_sources(self.folder, key):
            path = self.folder / "runs" / key / _SOURCES
            store.write_atomically(path, json.dumps(sources, indent=1))

    def _relative(self, path: Path) -> str:
        """So that a project can move with its results."""
        with contextlib.suppress(ValueError):  # on another drive
            return os.path.relpath(path.resolve(), self.folder.resolve())
        return str(path)


def _holds(recorded: Sources, sources: Sources) -> bool:
    return all(recorded.get(name) == source for name, source in sources.items())
