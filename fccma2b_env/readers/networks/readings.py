"""The ways to read a table as a network. One counts only if it explains every row and column."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from math import isclose
from typing import Any, NamedTuple

import networkx as nx

from fccma2b_env.readers.cells import is_total, label
from fccma2b_env.readers.grids import Grid, Sheet, filled_rows
from fccma2b_env.readers.networks.nodes import Nodes, node_id
from fccma2b_env.readers.networks.paths import Doubt
from fccma2b_env.readers.notes import Notes, refuse_lookalikes
from fccma2b_env.readers.numbers import are_lengths, is_number, length_in

TOP = 20  # the rows in which titles, counts and a header are looked for
_COMMENT_MARKS = ("#", "%")


class Reading(NamedTuple):
    """What a layout makes of a table. A layout that does not fit raises, or gives None."""

    graph: nx.Graph
    n_above: int  # the rows that it leaves out at the top
    doubts: list[Doubt]


class LinkRows:
    """The rows of a grid that are not blank, comments or skipped, and their numbers in the file."""

    def __init__(self, grid: Grid, options: Any) -> None:
        rows, self.error = filled_rows(grid, options.skip_rows or ())
        self.grid = grid
        self.rows = list[list[Any]]()
        self.numbers = list[int]()
        self.ends = {node_id(options.source), node_id(options.target)}
        self.comments: dict[str, int] = {}  # their rows, by their first cells
        for number, row in rows.items():
            if grid.is_spaced and "#" in row:
                del row[row.index("#") :]
            while row and not label(row[-1]):
                row.pop()
            if row and label(row[0]).startswith(_COMMENT_MARKS):
                self.comments[label(row[0])] = number
            elif row:
                self.rows.append(row)
                self.numbers.append(number)

    def fit(self) -> tuple[bool, bool, int, int]:
        """The right separator makes cells of the source and the target, or of a bare matrix."""
        rows = [row for row in self.rows if len(row) > 1]
        found = self.ends.intersection(map(node_id, {cell for row in rows for cell in row}))
        is_likely = found == self.ends or (bool(rows) and all(map(is_number, rows[-1])))
        n_alike = max(Counter(map(len, rows)).values(), default=0)
        return found == self.ends, is_likely, len(found), n_alike


def read_table(
    grids: Sequence[Grid], layouts: Mapping[str, Any], options: Any, notes: Notes
) -> nx.Graph:
    table = max((LinkRows(grid, options) for grid in grids), key=LinkRows.fit)
    name = table.grid.name
    sheets = [grid for grid in grids if isinstance(grid, Sheet)]
    if table.error or not table.rows:
        raise table.error or ValueError(f"There are no links in {name}.")
    if any(
        LinkRows(own, options).fit()[:2] == table.fit()[:2] for own in sheets if own.name != name
    ):
        raise ValueError(f"Another sheet fits as well as {name}. Choose one with sheet=.")
    if any(re.search("<?[-=]>|→", str(cell)) for cell in table.rows[-1]):
        raise ValueError(f"{name} has arrows. Put commas in their place, and give directed=True.")
    (chosen, (graph, n_above, doubts)), *others = _readings(table, layouts, options).items()
    if others:
        raise ValueError(
            f"{name} can be read in two ways. Give layout={chosen!r} or {others[0][0]!r}."
        )
    notes.add(f"The layout is {chosen!r}, from row {table.numbers[n_above]}.")
    above = zip(table.numbers, table.rows[:n_above], strict=False)
    unsure = [number for number, row in above if not _is_preface(row, table.rows[n_above], graph)]
    if unsure := unsure + [number for cell, number in table.comments.items() if cell in graph]:
        raise ValueError(
            f"Row {unsure[0]} of {name} looks like links, but would be left out. If it is not "
            f"needed, give skip_rows={unsure}. Else put it below a header, and without a #."
        )
    if options.merge is None:
        refuse_lookalikes(graph, "node")
    for node in _likely_totals(table.rows[n_above:], graph) if options.skip_rows is None else ():
        sentence = (
            f"{node!r} may be a node or totals. Give skip_rows= its row's number, or else []."
        )
        # Above a row of sums, an edge list may be a matrix.
        doubts.append(Doubt(sentence, (node,) if is_total(node) or "matrix" in chosen else ()))
    graph.graph["doubts"] = doubts
    graph.graph["point_is_usual"] = table.grid.is_spaced or table.grid.separator == ","
    return graph


def _readings(table: LinkRows, layouts: Mapping[str, Any], options: Any) -> dict[str, Reading]:
    """Those that fit, by layout. Any with a path from the source to the target displace others."""
    readings = {}
    with_path = {}
    misfits = []
    wanted = "edge list" if options.ends else options.layout or ""  # "matrix" is either kind
    for layout, read in layouts.items():
        try:
            if layout.endswith(wanted) and (reading := read(table, options)):
                nodes = Nodes(reading.graph)
                ends = nodes.find("source", options.source), nodes.find("target", options.target)
                readings[layout] = reading
                if nx.has_path(reading.graph.to_undirected(as_view=True), *ends):
                    with_path[layout] = reading
        except ValueError as error:
            misfits.append(f"In {table.grid.name}, with layout={layout!r}, {error}")
    if not readings:
        wrong = f"{table.grid.name} has no {options.layout}. To leave out rows, give skip_rows=."
        raise ValueError("\n".join(misfits) or wrong)
    return with_path or readings


def _is_preface(row: list[Any], first: list[Any], graph: nx.Graph) -> bool:
    """Whether a row above a reading's first is counts that agree with the graph, or a title."""
    if are_lengths(row):
        return len(row) < 3 and label(row[-1]) in (str(len(graph)), str(graph.number_of_edges()))
    words = [word for cell in row for word in re.split(r"[,;|\s]", label(cell))]
    return len(row) != len(first) and sum(word in graph for word in words) < 2


def _likely_totals(rows: list[list[Any]], graph: nx.Graph) -> list[str]:
    """The nodes that are called so, and a matrix's last if its row adds up those above it."""
    is_matrix = len(rows[-1]) > 2 and 3 < len(rows) <= len(rows[-1]) + 2
    columns = [*zip_longest(*rows, fillvalue="")][:TOP] if is_matrix else []
    sums = [[*map(length_in, column)] for column in columns if length_in(column[-1]) > 0]
    fits = ([isclose(own[-1], sum(own[top:-1]), rel_tol=0.005) for own in sums] for top in (0, 1))
    return [*filter(is_total, graph)] + (
        [*graph][-1:] if len(sums) > 1 and any(map(all, fits)) else []
    )
