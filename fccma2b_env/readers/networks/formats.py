"""From a file to a NetworkX graph: GraphML, GML or node-link JSON, told apart by content."""

import json
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx

from fccma2b_env.readers.notes import Notes
from fccma2b_env.readers.tables.files import find_encoding, first_bytes, open_text

_GML_GRAPH = re.compile(r"^[ \t]*graph\s*\[", re.MULTILINE)
_GML_TEXT_OR_EXPONENT = re.compile(r'"[^"]*"|(?<=\s)([-+]?\d+)([eE][-+]?\d+)\b')


def read_graph(path: Path, encoding: str | None, notes: Notes) -> nx.Graph | None:
    """The file's graph, or None if it is in none of these formats and so is an edge list."""
    if first_bytes(path) == b"PK\x03\x04":
        return None
    with open_text(path, find_encoding(path, encoding, notes)) as stream:
        text = stream.read().strip()
    suffix = path.suffix.lower()
    parse: Callable[[str], nx.Graph]
    if text.startswith("<") or suffix == ".graphml":
        name, parse = "GraphML", _graphml
    elif text.startswith(("{", "[")) or suffix == ".json":
        name, parse = "node-link JSON", _node_link
    elif _GML_GRAPH.search(text) or suffix == ".gml":
        name, parse = "GML", _gml
    else:
        return None
    try:
        return parse(text)
    except Exception as error:  # NetworkX lets its parsers' own errors through
        cause = f"it lacks or misuses {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path.name} is not valid {name}: {cause}.") from None


def _graphml(text: str) -> nx.Graph:
    with warnings.catch_warnings(action="ignore"):  # about untyped values, read here as numbers
        graph = nx.parse_graphml(text, force_multigraph=True)
    defaults = graph.graph.get("edge_default", {})  # NetworkX reads them but does not apply them
    for *_, attributes in graph.edges(data=True):
        attributes.update(defaults | attributes)
    return graph


def _gml(text: str) -> nx.Graph:
    # NetworkX would read 1e-05 as 1, followed by an attribute e.
    text = _GML_TEXT_OR_EXPONENT.sub(lambda m: f"{m[1]}.0{m[2]}" if m[1] else m[0], text)
    # Most of the Topology Zoo repeats a label or a link, which NetworkX refuses by default.
    return nx.parse_gml(_GML_GRAPH.sub("graph [ multigraph 1 ", text, count=1), label=None)


def _node_link(text: str) -> nx.Graph:
    data: Any = json.loads(text)
    if not isinstance(data, dict) or not data.keys() & {"edges", "links"}:
        raise ValueError("it needs an object with 'nodes', and 'edges' or 'links'")
    edges = "edges" if "edges" in data else "links"
    return nx.node_link_graph({"nodes": []} | data | {"multigraph": True}, edges=edges)
