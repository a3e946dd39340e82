"""From a file to rows of cells: each way to split a text, or each sheet of a workbook."""

import csv
import io
import re
import warnings
import zipfile
from collections import deque
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_COLUMNS, MAX_LINE_BYTES
from fccma2b_env.readers.cells import Cell, as_cell, label
from fccma2b_env.readers.files import opened, require_size, starts_with

IsData = Callable[[int, list[Cell]], bool]  # of a row and its number, from 1
_ZIP = b"PK\x03\x04"
ALIGNED = "  "  # two or more spaces, or tabs, so that a label may hold single spaces
SEPARATORS = (",", ";", "\t", "|", ALIGNED, " ", "::")
_GAPS = {ALIGNED: r" {2,}[ \t]*| ?\t[ \t]*", " ": r"\t", "::": "::"}
_END = "\x1e"  # fills each line, since pandas cannot tell a short row from one with blank cells
# Each quote is in a pair around a cell, or follows a letter, as in 5" wide.
_PLAIN_QUOTES = r'[^"]*+(?:(?:(?<![^{0}\n" ])"[^"]*+"(?=[{0}\n"])|(?<=\w)")[^"]*+)*+'
_CELLS_AT_ONCE = 2_000_000
_STRICT_NAMES = rb"purl\.oclc\.org/ooxml/(spreadsheetml|officeDocument)/"
_USUAL_NAMES = rb"schemas.openxmlformats.org/\1/2006/"


class Unreadable(ValueError):
    """With this separator. Another may do."""


@dataclass
class Text:
    """A text file, split at one separator."""

    path: Path
    encoding: str
    separator: str

    def __post_init__(self) -> None:
        self.name = self.path.name
        self.is_spaced = self.separator in (ALIGNED, " ")
        self._delimiter = self.separator if len(self.separator) == 1 else "\t"

    def _blocks(self) -> Iterator[str]:
        """Whole lines, without the last line's end."""
        with io.TextIOWrapper(opened(self.path), self.encoding) as text:
            while block := text.read(2**20) + text.readline():
                block = block.removeprefix("\ufeff").removesuffix("\n").replace("\0", "")
                if self.is_spaced:
                    block = "\n".join(map(str.strip, block.split("\n")))
                gap = _GAPS.get(self.separator)
                yield re.sub(gap, self._delimiter, block) if gap else block

    def rows(self) -> Iterator[list[Any]]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        lines = (line + "\n" for block in self._blocks() for line in block.split("\n"))
        # Strict, or a stray quote would swallow the rows after it.
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                if len(row) > MAX_COLUMNS:
                    raise Unreadable(f"{self.name} passes the limit of {MAX_COLUMNS:,} columns.")
                yield row
        except csv.Error as error:
            raise Unreadable(
                f"{self.name} has a stray quote at or above line {reader.line_num:,} ({error}). "
                "Close it or remove it."
            ) from None

    def frames(self, header: list[str], columns: list[int], is_data: IsData) -> Iterator[Any]:
        """pandas parses the columns. Only the rows that look unusual there are read in full."""
        width = len(header)
        rows = enumerate(self.rows(), start=1)
        n_read = 0
        ending = (self._delimiter + _END) * (width + 1) + "\n"
        blocks = self._blocks()
        plain_quotes = re.compile(_PLAIN_QUOTES.format(self._delimiter))
        is_plain = True

        def read(_: int) -> str:
            nonlocal is_plain
            block = "".join(each + "\n" for each in islice(blocks, 1))
            if '"' in block and not plain_quotes.fullmatch(block):
                is_plain = False
            return block.replace("\n", ending)

        for frame in self._parsed(SimpleNamespace(read=read, __iter__=None), width, columns, rows):
            frame.index += 1
            for column in (c for c in columns if "\n" in "".join(frame[c].to_numpy())):
                frame[column] = frame[column].str.replace(ending, "\n")
            codes, distinct = pd.factorize(frame[columns[0]].to_numpy())
            frame[columns[0]] = pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object))
            is_odd = np.array([cell.strip() in ("", header[columns[0]]) for cell in distinct])
            last, after = (
                frame[c].to_numpy() == (_END if c in columns else _END.encode())
                for c in (width - 1, width)
            )
            dropped = []
            for number in frame.index[is_odd[codes] | last | ~after]:
                n_read, row = next(islice(rows, number - n_read - 1, None))
                if not is_data(number, row):
                    dropped.append(number)
            yield frame[columns].drop(dropped)
        if not is_plain:  # pandas passes over a stray quote, which the strict reader refuses
            deque(rows, maxlen=0)

    def _parsed(self, stream: Any, width: int, columns: list[int], rows: Any) -> Iterator[Any]:
        dialect = {"sep": self._delimiter, "skipinitialspace": True, "skip_blank_lines": False}
        kinds = {width - 1: "S1", width: "S1"} | dict.fromkeys(columns, "object")
        shape = {"header": None, "usecols": [*kinds], "dtype": kinds, "low_memory": False}
        size = 1 + _CELLS_AT_ONCE // width
        try:
            yield from pd.read_csv(stream, na_filter=False, chunksize=size, **dialect, **shape)
        except pd.errors.ParserError:
            deque(rows, maxlen=0)  # which names the line
            raise


@dataclass
class Sheet:
    """One sheet of a workbook."""

    name: str
    sheet: Any

    separator = None
    is_spaced = False

    def rows(self) -> Iterator[list[Any]]:
        self.sheet.reset_dimensions()  # some programs record a wrong size, which would cut it
        return ([*map(_as_shown, row)] for row in self.sheet.iter_rows())

    def frames(self, header: list[str], columns: list[int], is_data: IsData) -> Iterator[Any]:
        padded = (
            (n, row + [""] * len(header)) for n, row in enumerate(self.rows(), 1) if is_data(n, row)
        )
        cells = {number: [row[column] for column in columns] for number, row in padded}
        yield pd.DataFrame([*cells.values()], [*cells], columns, dtype=object)


def _as_shown(cell: Any) -> Cell:
    """A cell's value; 7 in the format 000 is the label 007."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return as_cell(cell.value)


def sheets(path: Path, chosen: object) -> list[Sheet]:
    """Those of a workbook, and none of any other file."""
    if not starts_with(path, _ZIP):
        if chosen is not None:
            raise ValueError(f"sheet is for .xlsx workbooks, and {path.name} is not one.")
        return []
    import openpyxl

    try:
        with zipfile.ZipFile(path) as given, zipfile.ZipFile(copy := io.BytesIO(), "w") as usual:
            require_size(path, sum(part.file_size for part in given.infolist()))
            for name in given.namelist():  # Strict Open XML differs only in its namespaces
                usual.writestr(name, re.sub(_STRICT_NAMES, _USUAL_NAMES, given.read(name)))
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            book = openpyxl.load_workbook(copy, read_only=True, data_only=True)
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
        raise ValueError(
            f"{path.name} is not a readable .xlsx workbook ({error}). Save it as .xlsx or CSV."
        ) from None
    names = [each.title for each in book.worksheets]
    names = names if chosen is None else [checks.choice("sheet", str(chosen), names)]
    return [Sheet(f"sheet {name!r} of {path.name}", book[name]) for name in names]


Grid = Text | Sheet


def filled_rows(
    grid: Grid, skipped: Container[int], most: int | None = None
) -> tuple[dict[int, list[Any]], Unreadable | None]:
    """Rows by number, but for blank and skipped ones, up to any that cannot be split."""
    rows: dict[int, list[Any]] = {}
    try:
        numbered = enumerate(islice(grid.rows(), most), start=1)
        rows.update((n, row) for n, row in numbered if any(map(label, row)) and n not in skipped)
    except Unreadable as error:
        return rows, error
    return rows, None
