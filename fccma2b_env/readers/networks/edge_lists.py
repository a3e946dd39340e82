"""Edge lists: a link on each row, with or without a header and a length."""

import ast
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import networkx as nx

from fccma2b_env.readers.notes import Notes, quoted
from fccma2b_env.readers.tables.cells import folded, is_missing, label
from fccma2b_env.readers.tables.grids import Grid, QuoteError, grids
from fccma2b_env.readers.tables.numbers import parse

_END_NAMES = (
    ("source", "target"),
    ("source", "destination"),
    ("origin", "destination"),
    ("from", "to"),
    ("src", "dst"),
    ("node1", "node2"),
)
_Rows = list[tuple[int, list[Any]]]  # with their numbers in the file


def read_edge_list(
    path: Path, ends: Collection[str], directed: bool, encoding: str | None, notes: Notes
) -> nx.Graph:
    """The graph of the reading in which the wanted ends are cells of their own."""
    names = set(map(folded, ends))
    # The encoding was noted when the format was looked for.
    readings = [(grid, _rows(grid)) for grid in grids(path, None, encoding, Notes())]
    grid, rows = max(readings, key=lambda reading: _fit(reading[1], names))
    if not rows:
        raise ValueError(f"There are no links in {path.name}: it is blank, or has a stray quote.")
    header, start = _header(rows, names)
    columns = _end_columns(header) or (0, 1)
    if start > 1:
        notes.add(f"The header of {grid.name} is in row {rows[start - 1][0]}.")

    graph = nx.MultiDiGraph() if directed else nx.MultiGraph()
    graph.graph["point_is_usual"] = grid.spaced or grid.separator == ","
    for number, row in rows[start:]:
        attributes = _written_attributes(row)
        if attributes is None:
            attributes = dict(zip(header, row, strict=False))
            if len(row) > len(header) or (grid.spaced and len(row) < len(header)):
                attributes = None
        if attributes is None or not all(c < len(row) and label(row[c]) for c in columns):
            raise ValueError(
                f"In {grid.name}, row {number:,} is not a link of the form {quoted(header)}: "
                f"{quoted(row)}. Put quotes around names that hold the separator, a header above "
                "further columns, and # before comments."
            )
        for column in columns:
            attributes.pop(header[column], None)
        graph.add_edges_from([(*(label(row[column]) for column in columns), attributes)])
    return graph


def _rows(grid: Grid) -> _Rows:
    rows = []
    try:
        for number, row in enumerate(grid.rows(), start=1):
            if grid.spaced and "#" in row:
                del row[row.index("#") :]
            while row and not label(row[-1]):
                row.pop()
            if row and not label(row[0]).startswith(("#", "%")):
                rows.append((number, row))
    except QuoteError:
        return []
    return rows


def _fit(rows: _Rows, names: set[str]) -> tuple[int, int]:
    links = [row for _, row in rows if len(row) > 1]
    cells = {cell for row in links for cell in row}
    alike = max(Counter(map(len, links)).values(), default=0)
    return len(names.intersection(map(folded, cells))), alike


def _end_columns(row: list[Any]) -> tuple[int, int] | None:
    names = [folded(cell) for cell in row]
    for one, other in _END_NAMES:
        if one in names and other in names:
            return names.index(one), names.index(other)
    return None


def _header(rows: _Rows, ends: set[str]) -> tuple[list[str], int]:
    """The columns' names, and the position of the first link."""
    for position, (_, row) in enumerate(rows[:20]):
        if _end_columns(row):
            return [label(cell) for cell in row], position + 1
    first = rows[0][1]
    nodes = ends | {folded(cell) for _, row in rows[1:] for cell in row[:2]}
    worded = len(first) > 2 and _written_attributes(first) is None
    if worded and not any(map(_is_value, first[2:])) and nodes.isdisjoint(map(folded, first[:2])):
        return [label(cell) for cell in first], 1
    weighted = any(len(row) > 2 for _, row in rows[:20])
    return ["source", "target", "length"][: 2 + weighted], 0


def _is_value(cell: Any) -> bool:
    return is_missing(cell) or any(parse(str(cell), mark) is not None for mark in ".,")


def _written_attributes(row: list[Any]) -> dict[Any, Any] | None:
    """The dictionary that ends each row that NetworkX's `write_edgelist` writes."""
    if len(row) > 2 and str(row[2]).startswith("{"):
        with suppress(ValueError, SyntaxError, TypeError):
            return dict(ast.literal_eval(" ".join(map(str, row[2:]))))
    return None
