"""From a path to bytes, and from bytes to text."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO, cast

from fccma2b_env.problem import checks
from fccma2b_env.readers.notes import Notes

_BLOCK = 2**20
_FOREIGN_WORD = re.compile(rb"[\x80-\xff]{4}")
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old .xls or a password-protected workbook. Save it as .xlsx or CSV",
    b"PAR1": "a Parquet file. Load it with pandas and pass the DataFrame, or save it as CSV",
}


def existing_file(given: Any, expected: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise TypeError(f"Expected {expected}; got {checks.shown(given)}.")
    path = Path(given).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path} (the current folder is {Path.cwd()}).")
    if not path.is_file():
        raise ValueError(f"{path} is a folder or a pipe. Give the path of a file.")
    start = first_bytes(path)
    if not start:
        raise ValueError(f"{path.name} is empty.")
    if start in _NOT_READ:
        raise ValueError(f"{path.name} is {_NOT_READ[start]}.")
    return path


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


@contextmanager
def _open_bytes(path: Path) -> Iterator[BinaryIO]:
    try:
        with (gzip.open if first_bytes(path)[:2] == b"\x1f\x8b" else open)(path, "rb") as stream:
            yield cast(BinaryIO, stream)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path.name} is a damaged gzip file: {error}.") from None


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """The text of a plain or gzipped file, without a byte-order mark."""
    try:
        with _open_bytes(path) as stream, io.TextIOWrapper(stream, encoding) as text:
            if text.read(1) != "\ufeff":
                text.seek(0)
            yield text
    except UnicodeError:
        raise ValueError(
            f"{path.name} is not {encoding} text. Give its encoding=, or save it as UTF-8."
        ) from None


def find_encoding(path: Path, given: Any, notes: Notes) -> str:
    if given is not None:
        try:
            "".encode(given)
        except (LookupError, TypeError):
            raise ValueError(f"Unknown encoding {given!r}. Try 'utf-8' or 'cp1252'.") from None
        return given
    sample = _first_block_not_utf8(path)
    if sample is None:
        return "utf-8"

    import charset_normalizer

    matches = charset_normalizer.from_bytes(sample)
    best = matches.best()
    if best and best.encoding.startswith("utf") and (best.bom or b"\0" in sample):
        return best.encoding
    # A few accents fit many code pages, and a wrong multi-byte one would swallow separators.
    # So Windows-1252, by far the commonest, yields only to whole words in another script.
    encoding = "cp1252"
    western = any(encoding in match.could_be_from_charset for match in matches)
    if best and not western and _FOREIGN_WORD.search(sample):
        encoding = best.encoding
    notes.add(f"Read {path.name} as {encoding} text. If labels look wrong, give encoding=.")
    return encoding


def _first_block_not_utf8(path: Path) -> bytes | None:
    """The whole file is checked, since a log's first accent can come after a million rows."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    with _open_bytes(path) as stream:
        while block := stream.read(_BLOCK):
            try:
                decoder.decode(block, final=len(block) < _BLOCK)
            except UnicodeDecodeError:
                return block
            if block.count(0) > len(block) / 4:  # UTF-16 without a byte-order mark
                return block
    return None
