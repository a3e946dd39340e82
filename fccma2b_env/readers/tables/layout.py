"""Where the table is: its header row, its columns, and its data rows in batches."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any

from fccma2b_env.problem.description import counted
from fccma2b_env.readers.notes import Notes, quoted
from fccma2b_env.readers.tables.cells import Cell, as_cell, folded, label
from fccma2b_env.readers.tables.files import existing_file
from fccma2b_env.readers.tables.grids import Grid, grids

Batch = tuple[Sequence[int], list[list[Cell]]]  # row numbers, and cells column by column

_BATCH_CELLS = 200_000
_ROWS_AT_ONCE = 200  # holding more rows as lists makes the garbage collector slow


class Table(ABC):
    """Named columns, read once.

    Attributes:
        point_is_usual: Whether 1.234 can be taken for a fraction without further evidence.
    """

    name: str
    header: list[str]
    point_is_usual: bool

    @abstractmethod
    def batches(self, columns: Sequence[int]) -> Iterator[Batch]: ...

    def row_name(self, row: int) -> str:
        return f"row {row:,}"

    def place(self, row: int, column: int) -> str:
        return f"In {self.name}, {self.row_name(row)}, column {self.header[column]!r}"

    def find(self, name: str) -> int:
        """The index of a column. An exact name goes before one in another letter case."""
        for form in (label, folded):
            found = [index for index, own in enumerate(self.header) if form(own) == form(name)]
            if len(found) > 1:
                raise ValueError(
                    f"There are {len(found)} columns named {name!r} in {self.name}. Rename one."
                )
            if found:
                return found[0]
        columns = quoted(filter(None, self.header), 50) or "none"
        raise ValueError(f"There is no column {name!r} in {self.name}. Its columns: {columns}.")


def open_table(
    source: Any, wanted: Sequence[str], sheet: Any, encoding: Any, notes: Notes
) -> Table:
    """The table of a DataFrame or a file that has the wanted columns."""
    pandas = sys.modules.get("pandas")  # nobody has a DataFrame without it
    if pandas is not None and isinstance(source, pandas.DataFrame):
        if sheet is not None or encoding is not None:
            raise ValueError("sheet and encoding are for files, not for a DataFrame.")
        return _FrameTable(source)
    path = existing_file(source, "a file's path or a pandas DataFrame")
    names = {folded(name) for name in wanted}
    found = [(*_header(grid, names), grid) for grid in grids(path, sheet, encoding, notes)]
    _, row, grid = max(found, key=lambda reading: reading[0])
    sheets = [own.name for fit, _, own in found if own.separator is None and fit[0] == len(names)]
    if len(sheets) > 1:
        raise ValueError(f"These columns are in {' and in '.join(sheets)}. Choose one with sheet=.")
    if row is None:
        raise ValueError(f"There is no table in {path.name}: it is blank, or has a stray quote.")
    return _FileTable(grid, row, notes)


def _header(grid: Grid, names: set[str]) -> tuple[tuple[int, bool, bool, float], int | None]:
    """The row most like a header, and how well it fits.

    Looking for the names asked for finds the separator and passes title rows in one step,
    where a sniffer would guess.
    """
    filled = [(index, row) for index, row in enumerate(grid.head) if any(map(label, row))]
    best, where = (-1, False, False, 0.0), None
    for position, (index, row) in enumerate(filled):
        below = [other for _, other in filled[position + 1 :]]
        if grid.separator is None:  # a sheet's cells cannot be split wrongly
            alike = 1.0
        else:
            alike = sum(len(other) == len(row) for other in below) / max(1, len(below))
        several = sum(map(bool, row)) > 1
        named = len(names.intersection(map(folded, row)))
        # Spaces split any sentence, so a title can look like a header.
        delimited = several and not grid.spaced and alike > 0.5
        fit = (named, several, delimited, alike)
        # Within one reading, the first likely row is the header and later ones are data.
        if (*fit[:3], alike > 0.5) > (*best[:3], best[3] > 0.5):
            best, where = fit, index
    return best, where


class _FileTable(Table):
    def __init__(self, grid: Grid, header_row: int, notes: Notes) -> None:
        self.name = grid.name
        self.header = [label(cell) for cell in grid.head[header_row]]
        self.point_is_usual = grid.separator == ","
        self._grid, self._header_row, self._notes = grid, header_row, notes
        self._first_short_row, self._short_rows = 0, 0

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        header, width = self._grid.head[self._header_row], len(self.header)
        skipped: dict[str, list[int]] = {}
        numbers: list[int] = []
        cells: list[list[Cell]] = [[] for _ in columns]
        if any(map(any, self._grid.head[: self._header_row])):
            self._notes.add(f"The header of {self.name} is in row {self._header_row + 1}.")
        with closing(self._grid.rows()) as all_rows:
            numbered = enumerate(all_rows, start=1)
            next(islice(numbered, self._header_row, None))
            while lot := list(islice(numbered, _ROWS_AT_ONCE)):
                rows = []
                for number, row in lot:
                    unusual = len(row) != width or not row[0] or row == header
                    if unusual and (reason := self._mend(number, row, header)):
                        skipped.setdefault(reason, [number, 0])[1] += 1
                    else:
                        numbers.append(number)
                        rows.append(row)
                for column, kept in zip(columns, cells, strict=True):
                    kept += [row[column] for row in rows]
                if len(numbers) * len(columns) >= _BATCH_CELLS:
                    yield numbers, cells
                    numbers, cells = [], [[] for _ in columns]
        yield numbers, cells
        for reason, (first, count) in skipped.items():
            tell = self._notes.add if reason == "blank" else self._notes.warn
            tell(f"Skipped {counted(count, 'row')} of {self.name} ({reason}), from row {first:,}.")
        if self._short_rows:
            self._notes.warn(
                f"Found {counted(self._short_rows, 'row')} of {self.name} shorter than the header, "
                f"from row {self._first_short_row:,}. The last cells are taken to be blank."
            )

    def _mend(self, number: int, row: list[Cell], header: list[Cell]) -> str | None:
        """Give a row the header's width, or say why it holds no data."""
        width = len(header)
        if not any(map(label, row)):
            return "blank"
        if row == header:
            return "the header again"
        if len(row) == 1 < width and self._grid.separator is not None:
            return "a single cell"
        # A cell too many, or a gap between spaces, shifts values into the wrong column.
        too_long = self._grid.separator is not None and any(map(label, row[width:]))
        if too_long or (self._grid.spaced and len(row) < width):
            raise ValueError(
                f"In {self.name}, row {number:,} has {len(row)} cells and the header has {width}: "
                f"{quoted(row)}. Give every column a name and a value, and put quotes around "
                "values that hold the separator, such as decimal commas."
            )
        if self._grid.separator is not None and any(self.header[len(row) :]):
            self._first_short_row = self._first_short_row or number
            self._short_rows += 1
        row += [""] * (width - len(row))
        return None


class _FrameTable(Table):
    name = "the DataFrame"
    point_is_usual = True

    def __init__(self, frame: Any) -> None:
        self._index = frame.index
        # After groupby, the arms are in the index.
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        self._frame = frame.reset_index(levels) if levels else frame
        self.header = [label(name) for name in self._frame.columns]

    def row_name(self, row: int) -> str:
        return f"row {self._index[row : row + 1].tolist()[0]!r}"

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        size = max(1, _BATCH_CELLS // len(columns))
        for start in range(0, len(self._frame), size):
            part = self._frame.iloc[start : start + size]
            values = (part.iloc[:, column].astype(object) for column in columns)
            cells = [list(map(as_cell, own.where(own.notna(), None))) for own in values]
            yield range(start, start + len(part)), cells
