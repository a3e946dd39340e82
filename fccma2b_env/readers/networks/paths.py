"""The shortest simple paths between two nodes."""

import math
from itertools import islice, pairwise
from typing import NamedTuple

import networkx as nx

from fccma2b_env.problem.description import counted
from fccma2b_env.problem.routing import Route
from fccma2b_env.readers.notes import Notes, quoted


class Doubt(NamedTuple):
    """A second reading, without some node or link, or with a longer one."""

    sentence: str
    nodes: tuple[str, ...] = ()  # none if the other reading could add paths

    def refuse_if_on(self, routes: list[Route]) -> None:
        """Where no path uses it, both readings give the same problem."""
        places = [{*link} for route in routes for link in pairwise(route.nodes)]
        if any(place >= {*self.nodes} for place in places):
            raise ValueError(self.sentence)


def shortest_routes(
    links: nx.Graph, source: str, target: str, most: int, notes: Notes
) -> list[Route]:
    """Yen's algorithm lists paths one by one, however many a dense graph has."""
    unplaced = links.graph["unplaced"]
    if source == target:
        raise ValueError(f"source and target are both {source!r}. Give two different nodes.")
    for end in (source, target):
        if end in unplaced:
            raise ValueError(
                f"{end} has no coordinates, so its links have no length. "
                "Add them, or give length='hops'."
            )
    if not nx.has_path(links, source, target):
        how = ""
        if unplaced:
            how = f" without {quoted(unplaced)}, which lack coordinates. Try length='hops'"
        if links.is_directed():
            how += ". The links run one way; to use them both ways, give undirected=True"
        raise ValueError(f"There is no path from {source} to {target}{how}.")
    routes = sorted(
        Route(math.fsum(links.edges[link]["length"] for link in pairwise(path)), tuple(path))
        for path in islice(nx.shortest_simple_paths(links, source, target, "length"), most)
    )
    notes.add(
        f"The arms are {'all' if len(routes) < most else 'the shortest'} "
        f"{counted(len(routes), 'simple path')} from {source} to {target}, "
        f"of length {routes[0].length:,.5g} to {routes[-1].length:,.5g}."
    )
    return routes
