"""A square of lengths as a graph. A blank, 0 or negative length is no link."""

from collections.abc import Sequence
from typing import Any

import networkx as nx

from fccma2b_env.readers.cells import is_total, label
from fccma2b_env.readers.networks.nodes import node_id
from fccma2b_env.readers.networks.paths import Doubt
from fccma2b_env.readers.networks.readings import TOP, LinkRows, Reading
from fccma2b_env.readers.notes import quoted
from fccma2b_env.readers.numbers import are_lengths, is_no_link, is_number, length_in

_Rows = list[list[Any]]


def bare_matrix(table: LinkRows, options: Any) -> Reading | None:
    """Lengths alone, between nodes that are numbered from 0."""
    size = max((len(row) for row in table.rows[-TOP:] if are_lengths(row)), default=0)
    above = table.rows[:-size]
    body = table.rows[-size:]
    if not 2 < size == len(body) == max(map(len, body)) or len(above) >= TOP:
        return None
    # Only the columns' numbers may be as wide as the square, or a title that spaces have split.
    wide = [row for row in above if len(row) == size]
    if any(are_lengths(row) or not table.grid.is_spaced for row in wide if not _count_up(row)):
        return None
    square = _square(table, body, range(size), size)
    diagonal = [row[n] for n, row in enumerate(square)]
    has_names = diagonal[0] == "" and (any(diagonal) or _count_up(body[0][1:]))
    if has_names and options.layout != "bare matrix":
        return None
    # These tell a matrix from as many links as columns. A ping to oneself is short, but not 0.
    is_hollow = sum(length_in(cell) < 1 for cell in diagonal) > size / 2
    is_symmetric = square == [*map(list, zip(*square, strict=True))]
    if not options.layout and (len(body[0]) < size or not (is_hollow or is_symmetric)):
        raise ValueError("the diagonal is not 0 or a row is short. To accept it, give layout=.")
    return Reading(_graph([*map(str, range(size))], square, options), len(above), [])


def named_matrix(table: LinkRows, options: Any) -> Reading | None:
    """Each row starts with its node, and a header names the same nodes in any order."""
    misfit = None
    for start in range(1, min(TOP, len(table.rows) - 2)):
        header = table.rows[start - 1]
        body = table.rows[start:]
        if len(body) > 2 * len(header):
            continue
        width = max(map(len, [header, *body]))
        names = [node_id(row[0]) for row in body]
        header = ["", *header] if len(header) == len(body) < width else header  # as R writes it
        places = {node_id(name): place for place, name in enumerate(header) if place}
        absent = [row[0] for row in body if node_id(row[0]) not in places]
        if 0 < len(absent) < len(set(names)) / 2:
            misfit = f"the rows {quoted(absent)} are not among the columns {quoted(header[1:])}"
        if absent or len(set(names)) < len(body):
            continue
        # A symmetric bare matrix always looks named, since its first row is its first column.
        is_bare = is_number(header[0]) and are_lengths(header) and not _count_up(names)
        if is_bare and table.ends <= {*map(str, range(width))} and options.layout != "named matrix":
            raise ValueError(f"the corner, {header[0]!r}, is a length. Else give that layout.")
        columns = [places[name] for name in names]
        unused = [header[c] if c < len(header) else c for c in {*range(1, width)} - {*columns}]
        doubts = []
        if not (options.layout or all(is_total(str(name)) for name in unused)):
            doubts = [Doubt(f"No row is named {quoted(unused)}. To drop it, give layout='matrix'.")]
        square = _square(table, body, columns, width)
        graph = _graph([label(row[0]) for row in body], square, options)
        return Reading(graph, start - 1, doubts)
    if misfit:
        raise ValueError(f"{misfit}. Name them alike, or list those rows in skip_rows=.")
    return None


def _count_up(cells: Sequence[Any]) -> bool:
    """Whether some cells hold each number from 0, or from 1, once."""
    found = set(map(node_id, cells))
    return any(found == {*map(str, range(first, first + len(cells)))} for first in (0, 1))


def _square(table: LinkRows, body: _Rows, columns: Sequence[int], width: int) -> _Rows:
    widths = [*map(len, body)]
    is_triangle = widths == [*range(widths[0], widths[0] + len(body))]
    if table.grid.is_spaced and min(widths) < width and not is_triangle:
        number = table.numbers[widths.index(min(widths)) - len(body)]
        raise ValueError(f"row {number} lacks a cell, and spaces hide which. Write 0 for no link.")
    return [[row[c] if c < len(row) else "" for c in columns] for row in body]


def _graph(names: list[str], square: _Rows, options: Any) -> nx.Graph:
    """Links run both ways if the square is symmetric, or if only one triangle is filled."""
    links = {
        (a, b): cell
        for a, row in enumerate(square)
        for b, cell in enumerate(row)
        if a != b and not is_no_link(cell)
    }
    is_triangle = len({a < b for a, b in links}) == 1
    is_even = is_triangle or all(links.get((b, a)) == cell for (a, b), cell in links.items())
    graph = nx.empty_graph(names, nx.Graph if is_even and not options.directed else nx.DiGraph)
    graph.add_edges_from((names[a], names[b], {"length": cell}) for (a, b), cell in links.items())
    return graph
