"""Where the table is: its separator or sheet, its header, and which rows hold data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from fccma2b_env.problem.description import counted
from fccma2b_env.readers import files
from fccma2b_env.readers.cells import as_cell, folded, label
from fccma2b_env.readers.grids import SEPARATORS, Grid, Text, filled_rows, sheets
from fccma2b_env.readers.notes import Notes, quoted
from fccma2b_env.readers.numbers import is_number

_FORMATS = ".xlsx, Parquet, or text with separators such as CSV, plain or gzipped"
_HEAD_ROWS = 200
_NO_HEADER = "If it has none, give header=False, and number the columns from 0."


@dataclass
class Table:
    """A header, and a way to read the columns under it."""

    name: str
    header: list[str]
    frames: Callable[[list[int]], Iterator[Any]]  # of some columns' cells, by row number
    top: Callable[[int], list[Any]]  # a column's first cells
    point_is_usual: bool = True  # whether 1.234 can be taken for a fraction without more evidence
    row_name: Callable[[int], str] = "row {:,}".format
    n_index_columns: int = 0

    def place(self, row: int, column: int) -> str:
        return f"In {self.name}, {self.row_name(row)}, column {self.header[column]!r}"

    def header_advice(self) -> str:
        """For an error, where the header looks like data or like a comment."""
        is_doubtful = any(is_number(name) or name.startswith("#") for name in self.header)
        return f" That may be no header. {_NO_HEADER}" if is_doubtful else ""

    def find(self, name: str) -> int:
        """The index of a column. An exact name goes before one in another letter case."""
        for form in (label, folded):
            found = [index for index, own in enumerate(self.header) if form(own) == form(name)]
            if len(found) > 1:
                raise ValueError(
                    f"There are {len(found)} columns named {name!r} in {self.name}. Rename one."
                    f"{self.header_advice()}"
                )
            if found:
                return found[0]
        columns = quoted(filter(None, self.header), 50) or "none"
        raise ValueError(
            f"There is no column {name!r} in {self.name}. Its columns: {columns}."
            f"{self.header_advice()}"
        )


def open_table(source: object, wanted: Sequence[str], options: Any, notes: Notes) -> Table:
    """The table that has the wanted columns. `options` are those of `from_table`."""
    if isinstance(source, pd.DataFrame):
        if options.sheet is not None or options.encoding is not None:
            raise ValueError("sheet and encoding are for files, not for a DataFrame.")
        return _of_frame("the DataFrame", source, options)
    path = files.existing_file(source, "a file's path or a pandas DataFrame")
    if workbook := sheets(path, options.sheet):
        return _of_grids(path, workbook, wanted, options, notes)
    if files.starts_with(path, b"PAR1"):
        try:
            return _of_frame(path.name, pd.read_parquet(path), options)
        except ImportError:
            raise ImportError(f"{path.name} is a Parquet file: pip install pyarrow.") from None
    encoding = files.encoding_of(path, files.unpacked(path), options.encoding, _FORMATS, notes)
    separators = [*SEPARATORS]
    if not wanted or options.header is False:  # only names rule out decimal commas
        separators.remove(",")
        if options.decimal != ",":
            separators.append(",")
    texts = [Text(path, encoding, separator) for separator in separators]
    return _of_grids(path, texts, wanted, options, notes)


def _of_frame(name: str, frame: pd.DataFrame, options: Any) -> Table:
    index = frame.index  # after groupby, it holds the arms
    levels = [level for level in index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels) if levels else frame

    def frames(columns: list[int]) -> Iterator[Any]:
        cells = frame.iloc[:, columns].astype(object).set_axis(columns, axis=1)
        cells = cells.where(cells.notna(), None).map(as_cell).set_axis(range(1, len(cells) + 1))
        yield cells.drop(list(options.skip_rows or ()), errors="ignore")

    def top(column: int) -> list[Any]:
        return [*map(as_cell, frame.iloc[:_HEAD_ROWS, column].dropna())]

    def row_name(row: int) -> str:
        return f"row {index[row - 1 : row].tolist()[0]!r}"

    header = [*map(label, range(frame.shape[1]) if options.header is False else frame.columns)]
    return Table(name, header, frames, top, True, row_name, len(levels))


def _of_grids(
    path: Path, grids: Sequence[Grid], wanted: Sequence[str], options: Any, notes: Notes
) -> Table:
    has_header = options.header is not False
    skipped = options.skip_rows or set()
    names = {*map(folded, wanted if has_header else ())}
    heads = [filled_rows(grid, skipped, _HEAD_ROWS) for grid in grids]
    found = [
        (*_first_row(g, head, names, has_header), g, head)
        for g, (head, _) in zip(grids, heads, strict=True)
    ]
    fit, start, grid, head = max(found, key=lambda reading: reading[0])
    having = [own.name for each, _, own, _ in found if not own.separator and each[0] == len(names)]
    if len(having) > 1:
        raise ValueError(f"These columns are in {' and in '.join(having)}. Choose one with sheet=.")
    if fit[0] < len(names) and files.starts_with(path, b"{", b"[", b"<"):
        raise files.unknown_format(path, _FORMATS)
    is_lost = fit[0] < len(names) or not fit[1]
    for own, (_, error) in zip(grids, heads, strict=True):
        if error and (own is grid or (is_lost and own.separator == ",")):
            raise error
    if start is None:
        raise ValueError(f"There is no table in {path.name}: it is blank.")
    header = [*map(label, head[start] if has_header else range(len(head[start])))]
    _check_rows_above(grid.name, head, start, options, notes)
    if has_header and _has_row_names(grid, head, start):
        header.insert(0, "")
    rows = _Rows(grid, header, start + has_header, options, notes)
    body = [row for number, row in head.items() if number > start and len(row) >= len(header)]
    return Table(
        grid.name,
        header,
        rows.frames,
        lambda column: [row[column] for row in body],
        grid.separator == ",",
    )


def _first_row(
    grid: Grid, head: dict[int, Any], names: set[str], has_header: bool
) -> tuple[Any, Any]:
    """How well the row most like a table's first one fits, and its number.

    Looking for the names asked for finds the separator and passes title rows in one step,
    where a sniffer would guess.
    """
    best = (-1, False, False, 0.0)
    where = None
    for number, row in head.items():
        alike = 1.0  # a sheet's cells cannot be split wrongly
        if grid.separator:
            below = [len(other) == len(row) for later, other in head.items() if later > number]
            alike = sum(below) / max(1, len(below))
        several = sum(map(bool, row)) > 1 if has_header else len(row) > 1 and not _is_comment(row)
        # Spaces split any sentence, so a title can look like a header.
        delimited = several and not grid.is_spaced and alike > 0.5
        fit = (len(names.intersection(map(folded, row))), several, delimited, alike)
        # Within one reading, the first likely row is the header and later ones are data.
        if (*fit[:3], alike > 0.5) > (*best[:3], best[3] > 0.5):
            best = fit
            where = number
    return best, where


def _is_comment(row: list[Any]) -> bool:
    return label(row[0]).startswith("#")


def _check_rows_above(
    name: str, head: dict[int, Any], start: int, options: Any, notes: Notes
) -> None:
    """Titles and comments may stand there, but nothing that could be data."""
    first = head[start]
    above = {number: row for number, row in head.items() if number < start}
    is_numbers = all(map(is_number, first)) and first != [*map(str, range(len(first)))]
    if is_numbers and options.header is None:
        raise ValueError(
            f"Row {start} of {name} may be a header or data. Give header=True or False."
        )
    least = 1 if options.header is False else sum(map(bool, first))
    for number, row in above.items():
        if sum(map(bool, row)) >= least and any(map(is_number, row)) and not _is_comment(row):
            raise ValueError(
                f"Row {number} of {name} looks like data, but the table starts in row {start}. To "
                f"leave out all above that, give skip_rows={[*above]}. {_NO_HEADER}"
            )
    if above:
        notes.add(f"The table in {name} starts in row {start}.")


def _has_row_names(grid: Grid, head: dict[int, Any], start: int) -> bool:
    """R writes no header above them. It quotes them, unless they are numbers that rise."""
    below = [row for number, row in head.items() if number > start]
    are_wider = all(len(row) == len(head[start]) + 1 and row[-1] for row in below)
    names = [row[0] for row in below]
    if not (below and are_wider and isinstance(grid, Text)) or len({*names}) < len(names):
        return False
    rise = all(map(str.isdecimal, names)) and names == sorted(names, key=int)
    # After a comma, a cell too many may be a decimal.
    return files.starts_with(grid.path, b'"') or (
        rise and (grid.is_spaced or grid.separator == "\t")
    )


class _Rows:
    """Tells data from other rows, and reports the others."""

    def __init__(
        self, grid: Grid, header: list[str], first: int, options: Any, notes: Notes
    ) -> None:
        self._grid = grid
        self._header = header
        self._first = first
        self._notes = notes
        self._repeat = None if options.header is False else header
        self._skipped = options.skip_rows or set()
        self._title = self._title_ends = 0  # the last lone cell's row, and the last blank after it
        self._unusual: dict[str, list[int]] = {}  # by kind, the first such row and their count

    def frames(self, columns: list[int]) -> Iterator[Any]:
        for frame in self._grid.frames(self._header, columns, self._is_data):
            yield frame[(frame.index >= self._first) & ~frame.index.isin(self._skipped)]
        for kind, (first, count) in self._unusual.items():
            rows = f"{counted(count, 'row')} of {self._grid.name}"
            what = f"Skipped {rows} ({kind})"
            if kind == "short":
                what = f"Filled up with blanks {rows} shorter than the header"
            tell = self._notes.add if kind == "blank" else self._notes.warn
            tell(f"{what}, from row {first:,}.")

    def _is_data(self, number: int, row: list[Any]) -> bool:
        if number < self._first or number in self._skipped:
            return False
        if kind := self._kind_of(number, [*map(label, row)]):
            self._unusual.setdefault(kind, [number, 0])[1] += 1
        return kind in (None, "short")

    def _kind_of(self, number: int, row: list[str]) -> str | None:
        grid = self._grid
        width = len(self._header)
        if not any(row):
            self._title_ends += number == self._title_ends + 1
            return "blank"
        if row[:width] == self._repeat:
            if self._title and number == self._title_ends + 1:
                raise ValueError(
                    f"In {grid.name}, a second table has its title in row {self._title:,}. "
                    f"Save each alone, or to join them give skip_rows=[{self._title}]."
                )
            return "the header again"
        if not any(row[1:]):
            self._title = self._title_ends = number
        if not grid.separator:
            return None
        if len(row) == 1 < width:
            return "a single cell"
        # A cell too many, or a gap between spaces, shifts values into the wrong column.
        if any(row[width:]) or (grid.is_spaced and len(row) < width):
            raise ValueError(
                f"In {grid.name}, row {number:,} has {len(row)} cells and the header has {width}: "
                f"{quoted(row)}. Give every column a name and a value, and put quotes around "
                "values that hold the separator, such as decimal commas."
            )
        return "short" if any(self._header[len(row) :]) else None
