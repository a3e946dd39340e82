"""Pajek's .net files. NetworkX misreads their mixed sections, lists and repeated labels."""

import re
import shlex
from itertools import product
from typing import Any

import networkx as nx

from fccma2b_env.readers.numbers import is_number

# Comments, the network's name, and lists of a value for each vertex.
_ASIDES = r"(?im)^[ \t]*(%.*|\*network.*|\*(partition|vector|permutation)[^*]*\*vertices[^*]*)"


def read_pajek(text: str) -> nx.Graph:
    """Edges run both ways and arcs one way, in whatever order their sections come."""
    parts = re.split(r"(?m)^[ \t]*\*(\w+)(.*)", re.sub(_ASIDES, "", text))
    graph = nx.MultiGraph()
    size = 0
    edges = list[Any]()
    arcs = list[Any]()
    for name, heading, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        section = name.lower()
        rows = [*filter(None, map(shlex.split, body.split("\n")))]
        if section == "vertices" and not size:
            size = int(heading.split()[0])
            for number, *rest in rows:  # a label, a place and a shape, and then names with values
                fixed = zip(("label", "x", "y"), rest if len(rest) > 3 else rest[:1], strict=False)
                graph.add_nodes_from([(number, dict(fixed) | _named(rest[4:]))])
        else:
            (edges if section.startswith("edges") else arcs).extend(_links(section, rows, size))
    if arcs:
        graph = graph.to_directed()
        edges = edges + arcs + [(b, a, own) for a, b, own in edges]
    numbers = {own: node for node, own in graph.nodes(data="label") if own not in graph}
    graph.add_edges_from((numbers.get(a, a), numbers.get(b, b), own) for a, b, own in edges)
    if len(graph) > size:
        raise ValueError(f"it declares {size:,} vertices, but has {len(graph):,}")
    return graph


def _links(section: str, rows: list[list[str]], size: int) -> list[Any]:
    if section in ("edges", "arcs"):
        return [(*row[:2], _named(row[2:])) for row in rows if len(row) > 1]
    if section in ("edgeslist", "arcslist"):
        return [(row[0], neighbour, {}) for row in rows for neighbour in row[1:]]
    if section != "matrix":
        raise ValueError(f"only one network's vertices and links are read; remove *{section}")
    if len(cells := [cell for row in rows for cell in row]) != size**2:
        raise ValueError(f"*Matrix has {len(cells):,} cells for {size:,} vertices")
    pairs = zip(product(map(str, range(1, size + 1)), repeat=2), cells, strict=True)
    return [(a, b, {"weight": cell}) for (a, b), cell in pairs if float(cell)]


def _named(cells: list[str]) -> dict[str, str]:
    """Names with their values. A link's weight comes first, and has no name."""
    if cells and (is_number(cells[0]) or len(cells) % 2):
        cells = ["weight", *cells]
    return dict(zip(cells[::2], cells[1::2], strict=False))
