"""Edge lists: a link on each row, with or without a header and a length."""

import ast
import re
from contextlib import suppress
from typing import Any

import networkx as nx

from fccma2b_env.problem import checks
from fccma2b_env.readers.cells import folded, is_missing, label
from fccma2b_env.readers.networks.lengths import LENGTHS, WEIGHTS
from fccma2b_env.readers.networks.nodes import attribute, node_id
from fccma2b_env.readers.networks.paths import Doubt
from fccma2b_env.readers.networks.readings import TOP, LinkRows, Reading
from fccma2b_env.readers.notes import quoted
from fccma2b_env.readers.numbers import is_number

_END_WORDS = (
    ("source", "target"),
    ("source", "destination"),
    ("origin", "destination"),
    ("from", "to"),
    ("src", "dst"),
    ("node1", "node2"),
)
_LINK_ID = r"((link|edge)\W?_?)?(id|no|index)?"


def edge_list(table: LinkRows, options: Any) -> Reading:
    header, start = _header(table, options.ends)
    names = header or _unnamed_columns(table.rows[start : start + TOP], options.ends)
    columns = _end_columns(names, options.ends) or (0, 1)
    links = [_link(table, position, names, columns) for position in range(start, len(table.rows))]
    nodes = {node: node_id(node) for node in {node for link in links for node in link[:2]}}
    if len({*nodes.values()}) < len(nodes) and all(map(str.isdecimal, nodes.values())):
        links = [(nodes[a], nodes[b], own) for a, b, own in links]  # 2 and 2.0 are one node
    graph = nx.MultiDiGraph() if options.directed else nx.MultiGraph()
    graph.add_edges_from(links)
    doubts = []
    is_open = links and options.skip_rows is None
    first = int(len(links) > 1 and not is_number(links[0][0]))  # a title may stand above counts
    if (
        is_open
        and not header
        and _may_be_counts(table.rows[start + first], links[first][:2], graph)
    ):
        number = table.numbers[start + first]
        sentence = (
            f"Row {number} of {table.grid.name} may be a link, or the counts of nodes and links. "
            f"For counts, give skip_rows=[{number}]; else skip_rows=[]."
        )
        doubts.append(Doubt(sentence, links[first][:2]))
    if header and not (options.ends or _end_columns(header)):
        _refuse_doubtful_ends(table, header, table.rows[start:], options.length)
    for gap in filter(is_missing, graph) if is_open and any(map(is_number, graph)) else ():
        sentence = f"{gap!r} may be a node or a gap. List its rows in skip_rows=, or give []."
        doubts.append(Doubt(sentence, (gap,)))
    kinds = {folded(attribute(own, "type")) for *_, own in links}
    if "directed" in kinds and not (options.directed or options.undirected):
        doubts.append(
            Doubt("Some links have the type Directed. Give directed= or undirected=True.")
        )
    return Reading(graph, start - bool(header), doubts)


def _header(table: LinkRows, ends: Any) -> tuple[list[str], int]:
    """The columns' names, if a row has them, and the position of the first link."""
    rows = table.rows
    by_name = ends if ends and not isinstance(ends[0], int) else None
    for position, row in enumerate(rows[:TOP]):
        if _end_columns(row, by_name):
            return [*map(label, row)], position + 1
    start = next((position for position, row in enumerate(rows[:TOP]) if len(row) > 1), 0)
    width = max(map(len, rows[start : start + TOP]))
    n_below = len(rows) - start - 1
    if len(rows[start]) == 2 < width and _may_count_links(rows[start], n_below):
        start += 1
    first = rows[start]
    if ends and (by_name or not _end_columns([""] * width, ends)):
        raise ValueError(f"ends is {checks.shown(ends)}, but the columns are {quoted(first)}.")
    is_worded = len(first) > 2 and not str(first[2]).startswith("{")
    if is_worded and not any(is_missing(cell) or is_number(cell) for cell in first[2:]):
        below = {cell for row in rows[start + 1 :] for cell in row[:2]}
        if {*table.ends, *map(node_id, below)}.isdisjoint(map(node_id, first[:2])):
            return [*map(label, first)], start + 1
    return [], start


def _unnamed_columns(rows: list[list[Any]], ends: Any) -> list[str]:
    width = max(map(len, rows))
    if ends and width > 3:  # of several other columns, only length= can tell the length
        return [*map(str, range(width))]
    names = dict(zip(ends or (0, 1), ("source", "target"), strict=True))
    return [names.get(column, "length") for column in range(min(max(2, width), 3))]


def _end_columns(row: list[Any], ends: Any = None) -> tuple[int, ...] | None:
    """By the given names or numbers, or else by whole names and then by words in them."""
    names = [folded(cell) for cell in row]
    if ends:
        places = {key: c for c in reversed(range(len(row))) for key in (c, names[c])}
        found = [end if isinstance(end, int) else folded(end) for end in ends]
        return tuple(places[end] for end in found) if places.keys() >= {*found} else None
    worded = [re.sub(r"[\W_]|node(?!\d)|id$|name$", "", name) for name in names]
    pairs = ((own, pair) for own in (names, worded) for pair in _END_WORDS if {*pair} <= {*own})
    return next((tuple(map(own.index, pair)) for own, pair in pairs), None)


def _link(table: LinkRows, position: int, names: list[str], columns: tuple[int, ...]) -> Any:
    row = table.rows[position]
    attributes = _written_attributes(row, table.grid.separator)
    # Between spaces, a missing cell would shift the others.
    fits = len(row) == len(names) if table.grid.is_spaced else len(row) <= len(names)
    if attributes is None and fits:
        attributes = {names[c]: cell for c, cell in enumerate(row) if c not in columns}
    ends = [label(row[column]) for column in columns if column < len(row)]
    if attributes is None or len(ends) < 2 or not all(ends):
        raise ValueError(
            f"row {table.numbers[position]:,} is not a link of the form {quoted(names)}: "
            f"{quoted(row)}. Put quotes around names that hold the separator, and a header above "
            "further columns. To leave out rows, list them in skip_rows=. For a node with all its "
            "neighbours in each row, give networkx.read_adjlist of the file."
        )
    return *ends, attributes


def _written_attributes(row: list[Any], separator: str | None) -> dict[Any, Any] | None:
    """The dictionary that ends each row that NetworkX's `write_edgelist` writes."""
    if len(row) > 2 and str(row[2]).startswith("{"):
        with suppress(ValueError, SyntaxError, TypeError):
            return dict(ast.literal_eval((separator or " ").join(map(str, row[2:]))))
    return None


def _may_count_links(row: list[Any], n_links: int) -> bool:
    return str(n_links) in row[1:] and str(row[0]).isdecimal() and 1 < int(row[0]) <= 2 * n_links


def _may_be_counts(row: Any, link: Any, graph: nx.Graph) -> bool:
    """Whether the first link could count the nodes or the other links."""
    if not all(str(cell).isdecimal() for cell in row):
        return False
    only_here = {node for node in link if graph.degree(node) == link.count(node)}
    others = [float(node) for node in map(node_id, graph.nodes - only_here) if node.isdecimal()]
    counts_nodes = bool(others) and (float(row[0]) == len(others) or float(row[0]) >= max(others))
    signs = (counts_nodes, _may_count_links(row, graph.number_of_edges() - 1))
    return any(signs) if len(row) == 2 else all(signs)


def _refuse_doubtful_ends(table: LinkRows, header: list[str], rows: Any, length: Any) -> None:
    """The first two columns are taken for the ends, but further ones may hold nodes too."""
    names = [*map(folded, header)]
    lengths = (*LENGTHS, *WEIGHTS, folded(length))
    columns = [c for c in range(2, len(names)) if names[c] not in lengths]
    first, second = ({*map(node_id, {row[c] for row in rows})} for c in (0, 1))
    further = {*map(node_id, {row[c] for row in rows for c in columns if c < len(row)})}
    others_fit = table.ends <= second | further and further & (first | second | table.ends)
    if others_fit or (len(names) > 3 and re.fullmatch(_LINK_ID, names[0])):
        raise ValueError(f"the links' ends are unclear. Of {quoted(header)}, name two in ends=.")
