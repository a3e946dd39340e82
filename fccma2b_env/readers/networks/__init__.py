"""Routing problems from network topologies."""

from collections.abc import Mapping, Sequence
from typing import Any

import networkx as nx

from fccma2b_env.problem import checks
from fccma2b_env.problem.description import counted
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.routing import checked_deadline, routing_settings
from fccma2b_env.readers.files import existing_file
from fccma2b_env.readers.networks.formats import LAYOUTS, read_graph
from fccma2b_env.readers.networks.groups import node_groups
from fccma2b_env.readers.networks.lengths import REPEATS, measured
from fccma2b_env.readers.networks.nodes import Nodes, merged
from fccma2b_env.readers.networks.paths import shortest_routes
from fccma2b_env.readers.notes import Notes, options_of

_MOST_PATHS = 5_000  # listing takes time that grows with the square of their number


def from_network(
    source_graph: object,
    /,
    *,
    source: int | str,
    target: object,
    paths: int = 20,
    groups: int | str | Mapping[str, Sequence[Any]] | None = None,
    length: str | None = None,
    repeats: str | None = None,
    merge: Mapping[Any, Any] | None = None,
    deadline: float | None = None,
    directed: bool = False,
    undirected: bool = False,
    ends: Sequence[str | int] | None = None,
    layout: str | None = None,
    skip_rows: Sequence[int] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    **settings: Any,
) -> Problem:
    """Build a routing problem: paths are the arms, and gateways are the agents.

    A path pays 1 − latency/deadline, a Beta reward with mean 1 − length/deadline. It is local to
    each gateway that has both ends of one of its links in its group.

    Args:
        source_graph: A NetworkX graph, or the path of an edge list, a matrix of lengths, or a
            GraphML, GEXF, GML, Pajek, Matrix Market or node-link JSON file.
        source: The label or id of the node where paths start.
        target: The label or id of the node where they end.
        paths: How many of the shortest simple paths become arms.
        groups: `{gateway: [nodes]}`, a node attribute, or a number of regions (4 by default).
        length: A link attribute, "coordinates" or "hops". By default, what the graph has.
        repeats: The length of a link that is listed with several: "min", "mean" or "median".
        merge: Nodes to read as others, as in `{"OSLO": "Oslo"}`. It says that the rest differ.
        deadline: The length at which a path pays 0; by default 1.25 times the longest arm's.
        directed: Whether an edge list's links run one way. Other inputs say so themselves.
        undirected: Whether every link runs both ways, whatever the input says.
        ends: An edge list's two columns of nodes, by name or from 0, if their names do not tell.
        layout: "edge list", "matrix", "named matrix" or "bare matrix", where several fit a table.
        skip_rows: The rows of a table to leave out, numbered from 1 as in the messages.
        sheet: The name of the sheet, if several have the nodes.
        decimal: "." or ",", for lengths in which 1.234 could be either.
        encoding: The text encoding, if detection gets it wrong.
        **settings: Settings of `Problem`, which override those derived from the graph.

    Raises:
        ValueError: If the graph is wrong or ambiguous. The message names the cause and the fix.
    """
    options = options_of(from_network, locals())
    notes = Notes()
    options.source = source
    options.target = target
    paths = checks.whole("paths", paths, 1, _MOST_PATHS)
    if directed and undirected:
        raise ValueError("Give directed or undirected, not both.")
    if layout is not None:
        checks.choice("layout", layout, ["edge list"] if ends is not None else [*LAYOUTS, "matrix"])
    if repeats is not None:
        checks.choice("repeats", repeats, REPEATS)
    if ends is not None:
        listed = checks.listing("ends", ends, "two columns")
        options.ends = [
            end if isinstance(end, str) else checks.whole("ends", end, 0) for end in listed
        ]
        if len(set(options.ends)) != 2 or len(listed) != 2:
            raise ValueError(f"ends must name two columns; got {checks.shown(ends)}.")
    graph = source_graph
    name = "the graph"
    if not isinstance(graph, nx.Graph):
        path = existing_file(source_graph, "a file's path or a NetworkX graph")
        graph = read_graph(path, options, notes)
        name = path.name
    if directed and not graph.is_directed():
        raise ValueError(f"directed is for edge lists; {name} says that its links run both ways.")
    is_one_way = graph.is_directed() and not undirected
    size = counted(graph.number_of_edges(), "one-way link" if is_one_way else "link")
    notes.add(f"Read {counted(len(graph), 'node')} and {size} from {name}.")
    if merge:
        graph = merged(graph, merge)
    nodes = Nodes(graph)
    start = nodes.find("source", source)
    end = nodes.find("target", target)
    links = measured(graph, nodes.names, is_one_way, options, notes)
    routes = shortest_routes(links, start, end, paths, notes)
    for doubt in (*graph.graph.get("doubts", ()), *links.graph["doubts"]):
        doubt.refuse_if_on(routes)
    deadline = checked_deadline(deadline, routes)
    notes.add(f"A path's mean is 1 − length/{deadline:.6g}. Its noise is assumed, not measured.")
    groups = settings.get("n_agents") if groups is None else groups
    members = node_groups(groups, graph, nodes, routes, notes)
    return notes.problem(routing_settings(routes, members, deadline), settings)
