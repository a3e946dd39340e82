"""From a file to a NetworkX graph, in a format that its content or its suffix tells."""

import io
import json
import re
import warnings
from pathlib import Path
from typing import Any

import networkx as nx
import scipy.io

from fccma2b_env.readers import files
from fccma2b_env.readers.grids import SEPARATORS, Text, sheets
from fccma2b_env.readers.networks.edge_lists import edge_list
from fccma2b_env.readers.networks.matrices import bare_matrix, named_matrix
from fccma2b_env.readers.networks.pajek import read_pajek
from fccma2b_env.readers.networks.readings import read_table
from fccma2b_env.readers.notes import Notes

_GML_GRAPH = r"(?m)^[ \t]*graph\s*\["
_DECLARED = rb"""<\?xml[^>]*encoding=["'](?!(?i:utf))([\w-]+)"""


def _graphml(text: str) -> nx.Graph:
    reader = nx.GraphMLReader(force_multigraph=True)
    graphs = [*reader(string=text.replace("<graphml>", f'<graphml xmlns="{reader.NS_GRAPHML}">'))]
    if not graphs:
        raise ValueError("it has no <graph> in GraphML's namespace")
    graph = graphs[0]
    n_links = len(reader.xml.findall(".//{*}edge"))
    if graph.number_of_edges() < n_links and len(reader.xml.findall(".//{*}graph")) > 1:
        raise ValueError("only one flat graph is read, and it has links in a nested or second one")
    keys, defaults = reader.find_graphml_keys(reader.xml)
    for kind in ("node", "edge"):  # NetworkX drops the defaults that are for all
        own = [key for key in defaults if keys[key]["for"] in (kind, "all", None)]
        graph.graph[f"{kind}_default"] = {keys[key]["name"]: defaults[key] for key in own}
    return graph


def _gml(text: str) -> nx.Graph:
    # NetworkX would read 1e-05 as 1, followed by an attribute e.
    exponent = r'"[^"]*"|(?<=\s)([-+]?\d+)([eE][-+]?\d+)\b'
    text = re.sub(exponent, lambda m: f"{m[1]}.0{m[2]}" if m[1] else m[0], text)
    # Most of the Topology Zoo repeats a label or a link, which NetworkX refuses by default.
    return nx.parse_gml(re.sub(_GML_GRAPH, "graph [ multigraph 1 ", text, count=1), label=None)


def _node_link(text: str) -> nx.Graph:
    data: Any = json.loads(text)
    if not isinstance(data, dict) or not data.keys() & {"edges", "links"}:
        raise ValueError("it needs an object with 'nodes', and 'edges' or 'links'")
    edges = "edges" if "edges" in data else "links"
    return nx.node_link_graph({"nodes": []} | data | {"multigraph": True}, edges=edges)


def _matrix_market(text: str) -> nx.Graph:
    matrix = scipy.sparse.coo_array(scipy.io.mmread(io.StringIO(text + "\n")))
    kind = nx.DiGraph if (matrix != matrix.T).nnz else nx.Graph
    graph = nx.from_scipy_sparse_array(matrix, create_using=kind)
    return nx.convert_node_labels_to_integers(graph, first_label=1)


# By name: the suffix, how the text starts or what it holds, and the reader.
_FORMATS: dict[str, tuple[str | None, str, Any]] = {
    "GEXF": (".gexf", r"\A(?=<)(?s:.{0,2000})<gexf", lambda text: nx.read_gexf(io.StringIO(text))),
    "GraphML": (".graphml", r"\A(?=<)(?s:.*)<(\w+:)?graphml", _graphml),
    "node-link JSON": (".json", r"\A[{\[]", _node_link),
    "GML": (".gml", _GML_GRAPH, _gml),
    "Pajek": (None, r"(?im)^[ \t]*\*vertices", read_pajek),
    "Matrix Market": (None, r"\A%%MatrixMarket", _matrix_market),
}
# The layouts of a table, in the order that decides where several fit.
LAYOUTS = {"bare matrix": bare_matrix, "named matrix": named_matrix, "edge list": edge_list}
_KNOWN = f"{', '.join(_FORMATS)}, or an edge list or a matrix in text or .xlsx"


def read_graph(path: Path, options: Any, notes: Notes) -> nx.Graph:
    if workbook := sheets(path, options.sheet):
        return read_table(workbook, LAYOUTS, options, notes)
    data = files.unpacked(path)
    given = options.encoding or ((found := re.match(_DECLARED, data)) and found[1].decode())
    encoding = files.encoding_of(path, data, given, _KNOWN, notes)
    text = io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff").strip()
    names = [name for name, (_, sign, _) in _FORMATS.items() if re.search(sign, text)]
    names += [name for name, (suffix, _, _) in _FORMATS.items() if suffix == path.suffix.lower()]
    if not names:
        if re.match(r"[<?]|(strict )?(di)?graph\b.*\{", text):
            raise files.unknown_format(path, _KNOWN)
        return read_table([Text(path, encoding, s) for s in SEPARATORS], LAYOUTS, options, notes)
    if options.skip_rows or options.layout:
        raise ValueError(f"layout and skip_rows are for tables, and {path.name} is {names[0]}.")
    try:
        with warnings.catch_warnings(action="ignore"):  # about untyped values
            return _with_defaults(_FORMATS[names[0]][2](text), names[0])
    except Exception as error:  # NetworkX lets its parsers' own errors through
        cause = f"it lacks or misuses {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path.name} is not valid {names[0]}: {cause}.") from None


def _with_defaults(graph: nx.Graph, name: str) -> nx.Graph:
    """NetworkX reads a file's defaults, but does not apply them."""
    # Where no link has a weight, the default of these formats is no sign of a length.
    if name in ("GEXF", "Pajek") and nx.get_edge_attributes(graph, "weight"):
        graph.graph.setdefault("edge_default", {}).setdefault("weight", 1.0)
    for kind, items in (("node", graph.nodes(data=True)), ("edge", graph.edges(data=True))):
        for *_, attributes in items:
            attributes.update(graph.graph.get(f"{kind}_default", {}) | attributes)
    return graph
