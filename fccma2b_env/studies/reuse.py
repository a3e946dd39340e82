"""Which stored runs of a user's policy can be used again.

They can if the user's source files that were loaded when they were played are unchanged, and if
one of them, played again now, gives the same bits. Otherwise the cell gets the next free key of
KEY, KEY-2, KEY-3 and so on, so that no run is lost, and none is mixed with another policy's.
"""

import contextlib
import functools
import itertools
import json
import os
from pathlib import Path
from typing import Any

from fccma2b_env.benchmark import replays
from fccma2b_env.benchmark.runs import Batch
from fccma2b_env.benchmark.user_modules import users_modules
from fccma2b_env.studies import store
from fccma2b_env.studies.keys import source_digest

_SOURCES = "sources.json"
_first_seen: dict[str, tuple[Any, str | None]] = {}


def _loaded_sources() -> dict[str, tuple[Path, str | None]]:
    """By module name. A module that is not reloaded keeps its digest, as it keeps its code."""
    sources = {}
    for name, module in users_modules().items():
        path = Path(module.__file__ or "")
        if name not in _first_seen or _first_seen[name][0] is not module.__spec__:
            _first_seen[name] = module.__spec__, source_digest(path)
        sources[name] = path, _first_seen[name][1]
    return sources


def _read_sources(folder: Path, key: str) -> dict[str, list[str]] | None:
    try:
        return dict(json.loads((folder / "runs" / key / _SOURCES).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def note_sources(folder: Path, key: str, imported: dict[str, str]) -> None:
    """Before a key's runs are saved, record the files that this process or their worker loaded."""
    before, loaded = _read_sources(folder, key), _loaded_sources()
    for name in imported.keys() - loaded.keys():
        loaded[name] = Path(imported[name]), source_digest(Path(imported[name]))
    sources = {name: [_relative(path, folder), digest] for name, (path, digest) in loaded.items()}
    if (merged := sources | (before or {})) != before:
        store.write_atomically(folder / "runs" / key / _SOURCES, json.dumps(merged, indent=1))


def source_folders(folder: Path, key: str) -> list[Path]:
    """Those from which a key's modules were imported."""
    folders: list[Path] = []
    for name, (path, _) in (_read_sources(folder, key) or {}).items():
        depth = name.count(".") + (Path(path).name == "__init__.py")
        folders += (folder.resolve() / path).resolve().parents[depth : depth + 1]
    return list(dict.fromkeys(folders))


def _relative(path: Path, folder: Path) -> str:
    """So that a project can move with its results."""
    with contextlib.suppress(ValueError):  # on another drive
        return os.path.relpath(path.resolve(), folder.resolve())
    return str(path)


def _has_same_sources(folder: Path, key: str) -> bool:
    recorded, loaded = _read_sources(folder, key), _loaded_sources()
    return recorded is not None and all(
        digest == (loaded[name][1] if name in loaded else source_digest(folder.resolve() / path))
        for name, (path, digest) in recorded.items()
    )


def usable_key(folder: Path, base: str, batch: Batch) -> tuple[str, bool]:
    """The key for a cell's runs, and whether stored runs had to be passed over."""
    replayed = functools.cache(functools.partial(replays.replayed, batch))
    repeats = functools.cache(lambda seed: (run := replayed(seed)) and replays.repeats(batch, run))
    for number in itertools.count(1):
        key = f"{base}-{number}" if number > 1 else base
        if not (folder / "runs" / key).exists():
            break
        parts = store.load_runs(folder, key)[0]
        stored = {seed: part for part in parts for seed in part.seeds.tolist()}
        seed = next((seed for seed in [*batch.seeds, *stored] if seed in stored), None)
        if seed is not None and not replays.has_run(stored[seed], replayed(seed)):
            repeats(seed)
        elif _has_same_sources(folder, key):
            return key, False
    return key, number > 1
