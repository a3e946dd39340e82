"""The chosen columns of a table as compact arrays, with codes merged and gaps reported."""

from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem import checks
from fccma2b_env.problem.description import counted
from fccma2b_env.readers.notes import Notes, quoted
from fccma2b_env.readers.tables.cells import Cell, as_cell, label
from fccma2b_env.readers.tables.layout import Table
from fccma2b_env.readers.tables.numbers import CellError, Kind, Numbers


@dataclass
class Labels:
    """A column of text: row r holds `names[codes[r]]`."""

    codes: NDArray[np.int32]
    names: list[str]

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.names)

    def each(self, function: Callable[[str], Any], dtype: Any = bool) -> NDArray[Any]:
        """A function's value in every row, computed once for each name."""
        return np.array([function(name) for name in self.names], dtype=dtype)[self.codes]

    def used(self) -> list[str]:
        seen = np.zeros(len(self.names), dtype=bool)
        seen[self.codes] = True
        return [self.names[code] for code in np.flatnonzero(seen)]


@dataclass
class Columns:
    """Text and number columns by index, and the number of each row in the table."""

    table: Table
    notes: Notes
    rows: NDArray[np.uint32]
    text: dict[int, Labels]
    numbers: dict[int, NDArray[np.float64]]
    with_percent: set[int]

    def keep(self, rows: Any) -> None:
        self.rows = self.rows[rows]
        self.text = {column: values[rows] for column, values in self.text.items()}
        self.numbers = {column: values[rows] for column, values in self.numbers.items()}

    def skip(self, rows: NDArray[np.bool_], reason: str) -> None:
        """Drop the marked rows, and say so."""
        if rows.all():
            raise ValueError(f"No row of {self.table.name} is left after skipping: {reason}.")
        if rows.any():
            first = self.table.row_name(int(self.rows[rows.argmax()]))
            self.notes.warn(
                f"Skipped {counted(int(rows.sum()), 'row')} of {self.table.name} ({reason}), "
                f"from {first}."
            )
            self.keep(~rows)

    def skip_blank(self, columns: Sequence[int]) -> None:
        for column in columns:
            self.skip(self.text[column].each(lambda name: not name), self.lacking(column))

    def lacking(self, column: int) -> str:
        return f"no value in {self.table.header[column]!r}"

    def refuse(self, rows: NDArray[np.bool_], column: int, reason: str) -> None:
        """Raise for the first marked row of a number column, if there is one."""
        if rows.any():
            row = rows.argmax()
            place = self.table.place(int(self.rows[row]), column)
            raise ValueError(f"{place}: {self.numbers[column][row]:.12g} {reason}.")


def load(
    table: Table,
    notes: Notes,
    text: Sequence[int],
    numbers: Mapping[int, Kind],
    merge: Any = None,
    decimal: str | None = None,
) -> Columns:
    """Read a table in one pass. A row costs 4 bytes, 4 for each label and 8 for each number."""
    chosen = [*text, *numbers]
    merges = _Merges(table, merge, chosen)
    names: dict[int, dict[str, int]] = {column: {} for column in text}
    readers = {
        column: Numbers(kind, decimal, point_is_usual=table.point_is_usual)
        for column, kind in numbers.items()
    }
    # These grow in place, where joining batches would need the memory twice.
    stored: dict[int, Any] = {column: array("i" if column in names else "d") for column in chosen}
    rows = array("I")
    for row_numbers, batch in table.batches(chosen):
        rows.extend(row_numbers)
        for column, cells in zip(chosen, batch, strict=True):
            distinct = list(dict.fromkeys(cells))
            merged = merges.apply(column, distinct)
            values: Sequence[float]
            if column in names:
                codes = names[column]
                values = [codes.setdefault(label(cell), len(codes)) for cell in merged]
            else:
                try:
                    values = readers[column].read(merged)
                except CellError as error:
                    row = row_numbers[cells.index(distinct[merged.index(error.cell)])]
                    raise ValueError(f"{table.place(row, column)}: {error}") from None
            meaning = dict(zip(distinct, values, strict=True))
            stored[column].fromlist([meaning[cell] for cell in cells])
    if not rows:
        raise ValueError(f"There are no data rows below the header of {table.name}.")
    merges.finish(notes)
    return Columns(
        table,
        notes,
        np.asarray(rows),
        {column: Labels(np.asarray(stored[column]), list(names[column])) for column in text},
        {column: np.asarray(stored[column]) for column in numbers},
        {column for column, reader in readers.items() if reader.has_percent},
    )


class _Merges:
    """The codes to replace in each column, and which of them were met."""

    def __init__(self, table: Table, merge: Any, chosen: Sequence[int]) -> None:
        merge = {} if merge is None else merge
        if not isinstance(merge, Mapping) or not all(
            isinstance(m, Mapping) for m in merge.values()
        ):
            raise ValueError(
                "merge must map columns to replacements, as in {'dose': {'H': 'M'}}; "
                f"got {checks.shown(merge)}."
            )
        self._table = table
        self._codes = {
            table.find(name): {label(as_cell(old)): label(as_cell(new)) for old, new in own.items()}
            for name, own in merge.items()
        }
        self._met: dict[int, set[str]] = {column: set() for column in self._codes}
        for column in self._codes.keys() - chosen:
            raise ValueError(f"merge names {table.header[column]!r}, a column that is not used.")

    def apply(self, column: int, cells: list[Cell]) -> list[Cell]:
        if column not in self._codes:
            return cells
        codes, met = self._codes[column], self._met[column]
        # Some other values too, for the message about a code that never occurs.
        met.update(name for name in map(label, cells) if name in codes or len(met) < 12)
        return [codes.get(label(cell), cell) for cell in cells]

    def finish(self, notes: Notes) -> None:
        for column, codes in self._codes.items():
            name, met = self._table.header[column], self._met[column]
            for old in codes.keys() - met:
                raise ValueError(
                    f"merge replaces {old!r}, which is not in column {name!r}. "
                    f"Its values include {quoted(sorted(met))}."
                )
            pairs = ", ".join(f"{old!r} as {new!r}" for old, new in codes.items())
            notes.add(f"In {name!r}, read {pairs}.")
