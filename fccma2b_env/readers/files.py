"""From a path to bytes, and from bytes to text."""

import gzip
import os
import zlib
from pathlib import Path
from typing import IO, Any

from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_FILE_BYTES, MAX_LINE_BYTES, require_memory, size_text
from fccma2b_env.readers.notes import Notes

# Among more code pages, a few accents are too often taken for another script.
_CODE_PAGES = ["cp1252", "cp1251", "gb18030", "cp932", "cp949", "big5"]
_WIDE = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", *_CODE_PAGES, *_WIDE]


def existing_file(given: object, expected: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"Expected {expected}; got {checks.shown(given)}.")
    path = Path(given).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path} (the current folder is {Path.cwd()}).")
    if not path.is_file():
        raise ValueError(f"{path} is a folder or a pipe. Give the path of a file.")
    if path.stat().st_size == 0:
        raise ValueError(f"{path.name} is empty.")
    return path


def starts_with(path: Path, *starts: bytes) -> bool:
    with path.open("rb") as stream:
        return stream.read(8).startswith(starts)


def opened(path: Path) -> IO[bytes] | Any:
    return gzip.open(path) if starts_with(path, b"\x1f\x8b") else path.open("rb")


def require_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"{path.name} passes the limit of {size_text(MAX_FILE_BYTES)}, unpacked.")


def unpacked(path: Path) -> bytes:
    """The limits are checked on a first pass, which holds one block at a time."""
    size = line_length = 0
    require_size(path, path.stat().st_size)
    try:
        with opened(path) as stream:
            while block := stream.read(2**20):
                last_end = max(block.rfind(b"\n"), block.rfind(b"\r"))
                line_length = len(block) + (line_length if last_end < 0 else -last_end - 1)
                require_size(path, size := size + len(block))
                if line_length > MAX_LINE_BYTES:
                    limit = size_text(MAX_LINE_BYTES)
                    raise ValueError(f"A line of {path.name} passes the limit of {limit}.")
            require_memory(2 * size, f"Reading {path.name}", "Keep only the columns that you need.")
            stream.seek(0)
            return stream.read(size)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path.name} is a damaged gzip file: {error}.") from None


def encoding_of(path: Path, data: bytes, given: Any, formats: str, notes: Notes) -> str:
    import chardet

    limits: dict[str, Any] = {"include_encodings": _ENCODINGS, "max_bytes": MAX_FILE_BYTES}
    name = given or chardet.detect(data, **limits)["encoding"]
    if name is None:
        raise unknown_format(path, f"{formats}. If it is text, give its encoding=")
    try:
        data.decode(name)
    except (LookupError, TypeError):
        raise ValueError(f"Unknown encoding {name!r}. Try 'utf-8' or 'cp1252'.") from None
    except UnicodeError:
        raise ValueError(f"{path.name} is not {name} text. Give its encoding=.") from None
    if given is None and not name.lower().startswith(("utf", "ascii")):
        notes.add(f"Read {path.name} as {name} text. If labels look wrong, give encoding=.")
    return name


def unknown_format(path: Path, formats: str) -> ValueError:
    return ValueError(f"{path.name} is not in a known format. Save it as {formats}.")
