"""The result folder on disk. Every file appears whole or not at all, and no run is deleted.

study.json              the format, the resolved study, its seeds and the package versions
runs/KEY/*.npz          finished runs; KEY is a digest of the problem, the policy and the seed
shipped/*.runs          a copy of the archive from which the baselines' runs were taken
arrays/*.npz            the problems' large arrays, for which study.json has only digests
copied-source/          on request, the study file and the user's code
summary.csv, ...        what is derived from those
history/N/              study.json and what was derived, of each earlier study in this folder
"""

import collections
import contextlib
import errno
import hashlib
import io
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from fccma2b_env.evaluation.result import Result
from fccma2b_env.metrics.runs import BY_NAME, PER_RUN
from fccma2b_env.problem.json_form import Arrays, as_json, from_json
from fccma2b_env.problem.problem import Problem

FORMAT = 1
MANIFEST = "study.json"
SOURCE_COPY = "copied-source"
_DERIVED = ("summary.csv", "regret.png", "failures.txt", "report", "traces", SOURCE_COPY)


def write_atomically(path: Path, content: bytes | str) -> None:
    temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = (
            f"the disk is full, or a quota is reached ({error.strerror})"
            if is_full
            else error.strerror
        )
        raise OSError(f"Cannot write {path}: {cause}. What was saved is kept.") from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


class DamagedFolder(ValueError):
    """A result folder whose manifest cannot be read."""


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise FileNotFoundError(f"{folder} is not a result folder: it has no {MANIFEST}.")
    try:
        manifest = json.loads(path.read_bytes())
        is_newer = manifest["format"] > FORMAT
    except (ValueError, KeyError, TypeError):
        raise DamagedFolder(
            f"{path} is damaged. Run the study again: its finished runs are reused."
        ) from None
    if is_newer:
        raise ValueError(
            f"{folder} has result format {manifest['format']}, newer than this fccma2b_env's "
            f"{FORMAT}. Upgrade the package, or use another folder."
        )
    return manifest


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold a folder for one run. The system frees it even if the process is killed."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Results need a folder.")
    with contextlib.suppress(FileNotFoundError, DamagedFolder):
        read_manifest(folder)
    if not (folder / MANIFEST).exists() and not (folder / "runs").exists():
        for name in _DERIVED:
            if (folder / name).exists():
                raise FileExistsError(
                    f"{folder} is no result folder, but has a {name}. Use another folder."
                )
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        try:
            # A mere lock file, the fallback, would outlive a job that is killed.
            held.enter_context(
                filelock.FileLock(folder / ".lock", timeout=0, fallback_to_soft=False)
            )
        except filelock.Timeout:
            raise RuntimeError(
                f"Another run is using {folder}. Wait for it, or use another folder."
            ) from None
        except OSError:
            pass  # some clusters have no locks; runs are safe without, as each write is whole
        else:
            for leftover in [*folder.glob(".*.partial"), *folder.glob("runs/*/.*.partial")]:
                leftover.unlink()
        yield


def _as_json_value(value: Any) -> Any:
    """The same in every process, which an object's address is not."""
    if isinstance(value, np.ndarray | np.generic) and value.size <= 1000:
        return value.tolist()
    return str(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"


def _manifest_text(manifest: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT} | manifest, indent=1, default=_as_json_value)


def _as_planned(manifest: dict[str, Any]) -> dict[str, Any]:
    """Without the numbers of runs at which its jobs have stopped, or where its code lies."""
    cells = [job | {"runs": None} for job in manifest["cells"]]
    return manifest | {"cells": cells, "code": None}


def _holds_study(folder: Path, manifest: dict[str, Any]) -> bool:
    try:
        return _as_planned(read_manifest(folder)) == _as_planned(
            json.loads(_manifest_text(manifest))
        )
    except (DamagedFolder, KeyError, TypeError):
        return False


def start_study(folder: Path, manifest: dict[str, Any]) -> Path | None:
    """Describe the folder's study. Returns where an earlier, different one has gone."""
    path = folder / MANIFEST
    earlier = None
    if path.exists():
        if _holds_study(folder, manifest):
            return None
        earlier = next_in_history(folder)
        write_atomically(earlier / MANIFEST, path.read_bytes())
        move_aside(folder, _DERIVED, earlier)
    write_manifest(folder, manifest)
    return earlier


def next_in_history(folder: Path) -> Path:
    numbers = [int(old.name) for old in folder.glob("history/*") if old.name.isdecimal()]
    return folder / "history" / str(max(numbers, default=0) + 1)


def move_aside(folder: Path, names: Iterable[str], target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            (folder / name).rename(target / name)


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    path = folder / MANIFEST
    text = _manifest_text(manifest).encode()
    if not path.exists() or path.read_bytes() != text:
        write_atomically(path, text)


def _save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    write_atomically(path, buffer.getvalue())


def runs_folder(folder: Path, key: str) -> Path:
    return home_of(folder) / "runs" / key


def save_runs(folder: Path, key: str, result: Result) -> None:
    arrays = {name: getattr(result, name) for name in (*PER_RUN, "slots")} | {"format": FORMAT}
    for attribute in BY_NAME:
        kind = attribute.removesuffix("s")
        if by_name := getattr(result, attribute):
            arrays |= {f"{kind}_names": [*by_name], f"{kind}_values": [*by_name.values()]}
    _save_arrays(runs_folder(folder, key) / f"{result.seeds[0]}-{len(result.seeds)}.npz", arrays)


def save_large_arrays(folder: Path, problem: Problem) -> None:
    arrays: Arrays = {}
    as_json(problem.as_data, arrays)
    name = hashlib.sha256(" ".join(arrays).encode()).hexdigest()[:24]
    if arrays and not (path := folder / "arrays" / f"{name}.npz").exists():
        _save_arrays(path, arrays)


def load_problem(folder: Path, point: dict[str, Any]) -> dict[str, Any]:
    """The settings of one of a manifest's points."""
    with contextlib.ExitStack() as files:
        paths = (home_of(folder) / "arrays").glob("*.npz")
        saved: list[Any] = [files.enter_context(np.load(path)) for path in paths]
        try:
            return from_json(point["problem"], collections.ChainMap(*saved))
        except KeyError:
            raise ValueError("The folder lacks the problem's outcomes or large arrays.") from None


def home_of(folder: Path) -> Path:
    """An earlier study's runs are in the folder whose history holds it."""
    is_earlier = folder.resolve().parent.name == "history" and not (folder / "runs").is_dir()
    return folder.resolve().parents[1] if is_earlier else folder


def load_runs(folder: Path, key: str) -> tuple[list[Result], list[Path]]:
    """A key's saved batches, and the files that cannot be read."""
    parts = []
    damaged = []
    for path in sorted(runs_folder(folder, key).glob("*.npz")):
        content = path.read_bytes()
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as saved:
                names = {*PER_RUN, "slots"} & {*saved}  # older versions recorded fewer
                arrays = {name: saved[name] for name in names}
                arrays |= {name: _by_name(saved, name.removesuffix("s")) for name in BY_NAME}
                parts.append(Result(**arrays))
        except Exception:  # cut short, or failing its checksum
            damaged.append(path)
    return parts, damaged


def _by_name(saved: Any, kind: str) -> dict[str, Any]:
    names = saved.get(f"{kind}_names", ())
    return dict(zip(map(str, names), saved.get(f"{kind}_values", ()), strict=True))
