"""The result folder on disk. Every file appears whole or not at all, and no run is deleted.

study.json              the format, the resolved study, its seeds and the package versions
runs/KEY/*.npz          finished runs; KEY is a digest of the problem, the policy and the seed
runs/KEY/sources.json   for a user's policy, the source files that those runs may depend on
summary.csv, ...        what is derived from those
history/N/              study.json and what was derived, of each earlier study in this folder
"""

import contextlib
import errno
import io
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from fccma2b_env.benchmark.results import PER_RUN, Result

FORMAT = 1
MANIFEST = "study.json"
_DERIVED = ("summary.csv", "regret.png", "failures.txt", "report")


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
        raise OSError(
            f"Cannot write {path}: {cause}. "
            "What was saved is kept; run the same command again to go on."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


class DamagedFolder(ValueError):
    pass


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
        if _took_lock(folder / ".lock", held):
            for leftover in [*folder.glob(".*.partial"), *folder.glob("runs/*/.*.partial")]:
                leftover.unlink()
        elif _has_locks(folder):
            raise RuntimeError(
                f"Another run is using {folder}. Wait for it, or use another folder."
            )
        yield


def _took_lock(path: Path, held: contextlib.ExitStack) -> bool:
    try:
        held.enter_context(filelock.FileLock(path, timeout=0))
    except (OSError, NotImplementedError):
        return False
    return True


def _has_locks(folder: Path) -> bool:
    """Some clusters' file systems have none. Runs are safe without, as every write is whole."""
    path = folder / f".{uuid.uuid4().hex}.lock"
    with contextlib.ExitStack() as held:
        held.callback(path.unlink, missing_ok=True)
        return _took_lock(path, held)


def write_manifest(folder: Path, manifest: dict[str, Any]) -> Path | None:
    """Describe the folder's study. Returns where an earlier, different one has gone."""
    path, text = (
        folder / MANIFEST,
        json.dumps({"format": FORMAT} | manifest, indent=1, default=repr),
    )
    earlier = None
    if path.exists():
        if path.read_bytes() == text.encode():
            return None
        numbers = [int(old.name) for old in folder.glob("history/*") if old.name.isdecimal()]
        earlier = folder / "history" / str(max(numbers, default=0) + 1)
        write_atomically(earlier / MANIFEST, path.read_bytes())
        for name in _DERIVED:
            with contextlib.suppress(FileNotFoundError):
                (folder / name).rename(earlier / name)
    write_atomically(path, text)
    return earlier


def save_runs(folder: Path, key: str, result: Result) -> None:
    buffer = io.BytesIO()
    np.savez(buffer, format=FORMAT, **vars(result))
    write_atomically(
        folder / "runs" / key / f"{result.seeds[0]}-{len(result.seeds)}.npz", buffer.getvalue()
    )


def load_runs(folder: Path, key: str) -> tuple[list[Result], list[Path]]:
    """A key's saved batches, and the files that cannot be read."""
    is_earlier = folder.resolve().parent.name == "history" and not (folder / "runs").is_dir()
    home = folder.resolve().parents[1] if is_earlier else folder
    parts, damaged = [], []
    for path in sorted((home / "runs" / key).glob("*.npz")):
        content = path.read_bytes()
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as saved:
                names = {*PER_RUN, "slots"} & {*saved}  # older versions recorded fewer
                parts.append(Result(**{name: saved[name] for name in names}))
        except Exception:  # cut short, or failing its checksum
            damaged.append(path)
    return parts, damaged
