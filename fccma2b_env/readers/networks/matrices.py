"""A square of lengths as a graph. A blank, 0 or negative length is no link."""

import re
from typing import Any

import networkx as nx

from fccma2b_env.readers.cells import folded, is_missing, label
from fccma2b_env.readers.notes import Notes


def matrix_graph(rows: list[list[Any]], directed: bool, notes: Notes) -> nx.Graph | None:
    """None unless the rows stand under their own names, or are bare with an empty diagonal."""
    is_square = len(rows) > 2 and {*map(len, rows)} == {len(rows)}
    if is_square and all(
        row[n] == rows[0][0] and _is_no_link(row[n]) for n, row in enumerate(rows)
    ):
        tell = notes.warn if len(rows) == 3 else notes.add
        tell("Read the rows as a matrix. If each is a link, give ends=[0, 1].")
        return _graph([*map(str, range(len(rows)))], rows, directed)
    width = max(map(len, rows[-20:]))
    for start in range(1, min(20, len(rows) - 2)):
        header, body = [*map(folded, rows[start - 1])], rows[start:]
        places = {name: place for place, name in enumerate(header, len(header) == len(body))}
        names = {folded(row[0]) for row in body}
        if width > len(body) == len(names) and all(map(places.get, names)):
            columns = [places[folded(row[0])] for row in body]
            square = [[row[c] if c < len(row) else "" for c in columns] for row in body]
            return _graph([label(row[0]) for row in body], square, directed)
    return None


def _is_no_link(cell: Any) -> bool:
    return is_missing(cell) or bool(re.fullmatch(r"0*[.,]?0*(e.*)?|[-–—].*|inf", folded(cell)))


def _graph(names: list[str], rows: list[list[Any]], directed: bool) -> nx.Graph:
    """Links run both ways if the square is symmetric, or if only one triangle is filled."""
    links = {
        (a, b): cell
        for a, row in enumerate(rows)
        for b, cell in enumerate(row)
        if a != b and not _is_no_link(cell)
    }
    is_triangle = len({a < b for a, b in links}) == 1
    is_even = is_triangle or all(links.get((b, a)) == cell for (a, b), cell in links.items())
    graph = nx.empty_graph(names, nx.Graph if is_even and not directed else nx.DiGraph)
    graph.add_edges_from((names[a], names[b], {"length": cell}) for (a, b), cell in links.items())
    return graph
