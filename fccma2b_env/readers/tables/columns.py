"""The chosen columns of a table as compact arrays, with codes merged and gaps reported."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from fccma2b_env.problem import checks
from fccma2b_env.problem.description import counted
from fccma2b_env.readers.cells import answer, as_cell, label
from fccma2b_env.readers.notes import Notes, quoted, refuse_lookalikes
from fccma2b_env.readers.numbers import CellError, Numbers, parse
from fccma2b_env.readers.tables.layout import Table

Labels = Any  # a pandas Categorical of text
ROW, GROUP = -1, -2  # beside the table's own columns


def labels(codes: Any, names: Sequence[str]) -> Labels:
    """Row r holds `names[codes[r]]`. Names may repeat."""
    places, distinct = pd.factorize(np.array(names, dtype=object))
    return pd.Categorical.from_codes(
        places.astype(np.int32)[codes], pd.Index(distinct, dtype=object)
    )


def each(column: Labels, function: Callable[[str], Any], dtype: type = bool) -> Any:
    """A function's value in every row, computed once for each name."""
    return np.array([*map(function, column.categories)], dtype=dtype)[column.codes]


def joined(parts: Sequence[Any]) -> Any:
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else union_categoricals(parts)


class Columns(dict[int, Any]):
    """Labels, or numbers where a column has a reader, by the column's index."""

    def __init__(
        self,
        table: Table,
        notes: Notes,
        readers: Mapping[int, Numbers | None],
        merge: Any = None,
        missing: Mapping[int, set[str]] | None = None,
    ) -> None:
        self.table = table
        self.notes = notes
        self._groups = list[Sequence[int]]()
        self.merges = merges = _merges(table, merge, readers)
        parts: dict[int, list[Any]] = {key: [] for key in (ROW, *readers)}
        met: dict[int, set[str]] = {column: set() for column in merges}
        for frame in table.frames([*readers]):
            parts[ROW].append(frame.index.to_numpy(np.uint32))
            for column, reader in readers.items():
                codes, distinct = pd.factorize(frame[column])
                cells = distinct.tolist()
                if column in merges:
                    met[column].update(
                        n for n in map(label, cells) if n in merges[column] or len(met[column]) < 12
                    )
                    cells = [merges[column].get(label(cell), cell) for cell in cells]
                try:
                    own = _values(codes, cells, reader, (missing or {}).get(column, set()))
                except CellError as error:
                    row = frame.index[(codes == cells.index(error.cell)).argmax()]
                    raise ValueError(f"{table.place(row, column)}: {error}") from None
                parts[column].append(own)
        self.update((key, joined(parts.pop(key))) for key in [*parts])
        if not len(self[ROW]):
            raise ValueError(
                f"There are no data rows in {table.name} with the columns of its header, "
                f"{quoted(table.header)}.{table.header_advice()}"
            )
        for column, codes in (pair for pair in merges.items() if pair[1]):
            if absent := codes.keys() - met[column]:
                raise ValueError(
                    f"merge replaces {min(absent)!r}, which is not in column "
                    f"{table.header[column]!r}. Its values include {quoted(sorted(met[column]))}."
                )
            pairs = ", ".join(f"{old!r} as {new!r}" for old, new in codes.items())
            notes.add(f"In {table.header[column]!r}, read {pairs}.")

    def keep(self, rows: np.ndarray) -> None:
        self.update((column, self[column][rows]) for column in [*self])

    def stack(
        self, groups: Sequence[Sequence[int]], is_filled: Callable[[Sequence[int]], Any]
    ) -> None:
        """Put the filled rows of some groups of columns end to end, under the first group."""
        rows = [np.flatnonzero(is_filled(group)) for group in groups]
        stacked = {
            same[0]: joined([self.pop(column)[own] for column, own in zip(same, rows, strict=True)])
            for same in zip(*groups, strict=True)
        }
        self.keep(np.concatenate(rows))
        names = [self.table.header[group[0]] for group in groups]
        self[GROUP] = labels(np.repeat(range(len(groups)), [*map(len, rows)]), names)
        self.update(stacked)
        self._groups = [*groups]

    def skip(self, rows: np.ndarray, reason: str, noun: str = "row") -> None:
        """Drop the marked rows, and say so."""
        if rows.all():
            raise ValueError(f"No {noun} of {self.table.name} is left after skipping: {reason}.")
        if rows.any():
            count = counted(int(rows.sum()), noun)
            first = self.table.row_name(int(self[ROW][rows].min()))
            self.notes.warn(f"Skipped {count} of {self.table.name} ({reason}), from {first}.")
            self.keep(~rows)

    def skip_blank(self, columns: Sequence[int]) -> None:
        for column in (column for column in columns if column >= 0):
            values = self[column]
            blank = np.isnan(values) if isinstance(values, np.ndarray) else values == ""
            if not isinstance(values, np.ndarray) and column not in self.merges:
                self._refuse_merged_cells(column, blank)
            self.skip(blank, f"no value in {self.table.header[column]!r}")

    def _refuse_merged_cells(self, column: int, blank: np.ndarray) -> None:
        """A spreadsheet writes a merged cell's label once, above its blanks."""
        written = self[column][~blank]
        if not blank[0] and blank.sum() > 1 and len(written.unique()) == len(written):
            name = self.table.header[column]
            raise ValueError(
                f"The blanks in {name!r} may stand for the label above, as in merged cells. Fill "
                f"them in, or to skip those rows give merge={{{name!r}: {{}}}}."
            )

    def names(self, columns: Sequence[int], role: str) -> list[Labels]:
        """Of the arms or the agents. Lookalikes are refused, unless merge has spoken."""
        for column in (each for each in columns if each >= 0 and each not in self.merges):
            refuse_lookalikes(self[column].unique(), role, self.table.header[column])
        return [self[column] for column in columns]

    def refuse(self, rows: np.ndarray, column: int, reason: str) -> None:
        """Raise for the first marked row of a number column, if there is one."""
        if rows.any():
            row = rows.argmax()
            home = column
            if self._groups and column in self._groups[0]:
                home = self._groups[self[GROUP].codes[row]][self._groups[0].index(column)]
            place = self.table.place(int(self[ROW][row]), home)
            raise ValueError(f"{place}: {self[column][row]:.12g} {reason}.")


def _values(codes: np.ndarray, cells: list[Any], reader: Numbers | None, absent: set[str]) -> Any:
    if absent:
        cells = ["" if answer(cell) in absent else cell for cell in cells]
    if reader is None:
        return labels(codes, [*map(label, cells)])
    numbers = np.array(reader.read(cells))
    for code in absent:  # 99 is missing however it is written: 99.000 or 9.9e1
        numbers[numbers == parse(code, ".")] = np.nan
    return numbers[codes]


def _merges(table: Table, merge: object, chosen: Any) -> dict[int, dict[str, str]]:
    merge = {} if merge is None else merge
    if not isinstance(merge, Mapping) or not all(isinstance(m, Mapping) for m in merge.values()):
        raise ValueError(
            "merge must map columns to replacements, as in {'dose': {'H': 'M'}}; "
            f"got {checks.shown(merge)}."
        )
    merges = {
        table.find(name): {label(as_cell(old)): label(as_cell(new)) for old, new in own.items()}
        for name, own in merge.items()
    }
    if unused := merges.keys() - chosen:
        raise ValueError(f"merge names {table.header[min(unused)]!r}, a column that is not used.")
    return merges
