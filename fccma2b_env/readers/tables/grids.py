"""From a file to rows of cells: each way to split a text file, or each sheet of a workbook."""

import csv
import re
import warnings
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

from fccma2b_env.problem import checks
from fccma2b_env.readers.notes import Notes
from fccma2b_env.readers.tables.cells import Cell, as_cell
from fccma2b_env.readers.tables.files import find_encoding, first_bytes, open_text

Rows = Generator[list[Any], None, None]  # of cells

ALIGNED = "  "  # two or more spaces, or tabs, so that a label may hold single spaces
_SEPARATORS = (",", ";", "\t", "|", ALIGNED, " ")
_GAP = re.compile(r" {2,}[ \t]*| ?\t[ \t]*")
_HEAD_ROWS = 200


@dataclass
class Grid:
    """One reading of a file. `separator` is None for a sheet."""

    name: str
    separator: str | None
    rows: Callable[[], Rows]

    @property
    def spaced(self) -> bool:
        return self.separator in (ALIGNED, " ")

    @cached_property
    def head(self) -> list[list[Cell]]:
        """The first rows, up to any that this separator cannot split."""
        head: list[list[Cell]] = []
        with closing(self.rows()) as rows:
            try:
                for row in islice(rows, _HEAD_ROWS):
                    head.append(row)
            except QuoteError:
                pass
        return head


class QuoteError(ValueError):
    """A row's quotes do not pair up."""


def grids(path: Path, sheet: Any, encoding: Any, notes: Notes) -> list[Grid]:
    if first_bytes(path) == b"PK\x03\x04":
        return _sheets(path, sheet)
    if sheet is not None:
        raise ValueError(f"sheet is for .xlsx workbooks, and {path.name} is not one.")
    encoding = find_encoding(path, encoding, notes)
    return [Grid(path.name, mark, partial(_split, path, encoding, mark)) for mark in _SEPARATORS]


def _split(path: Path, encoding: str, separator: str) -> Rows:
    with open_text(path, encoding) as text:
        if separator == ALIGNED:
            lines: Any = (_GAP.sub("\t", line.strip()) + "\n" for line in text)
        elif separator == " ":
            lines = (line.strip().replace("\t", " ") + "\n" for line in text)
        else:
            lines = text
        delimiter = "\t" if separator == ALIGNED else separator
        # Strict, or a stray quote would swallow the rows after it.
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield from reader
        except csv.Error as error:
            raise QuoteError(
                f"{path.name} has a stray quote at or above line {reader.line_num:,} ({error}). "
                "Close it or remove it."
            ) from None


def _sheets(path: Path, sheet: Any) -> list[Grid]:
    import openpyxl

    try:
        # Opened here, since openpyxl would judge a path by its extension.
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            names = [each.title for each in openpyxl.load_workbook(stream, True).worksheets]
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
        raise ValueError(
            f"{path.name} is not a readable .xlsx workbook ({error}). Save it as .xlsx or CSV."
        ) from None
    if sheet is not None:
        names = [checks.choice("sheet", str(sheet), names)]
    return [
        Grid(f"sheet {name!r} of {path.name}", None, partial(_sheet_rows, path, name))
        for name in names
    ]


def _sheet_rows(path: Path, name: str) -> Rows:
    import openpyxl

    with path.open("rb") as stream:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            sheet = openpyxl.load_workbook(stream, read_only=True, data_only=True)[name]
        sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table
        for row in sheet.iter_rows():
            yield [_as_shown(cell) for cell in row]


def _as_shown(cell: Any) -> Cell:
    """A cell's value; 7 in the format 000 is the label 007."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return as_cell(cell.value)
