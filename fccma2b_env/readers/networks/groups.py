"""The groups of nodes, the paper's VPNs, whose gateways are the agents."""

from collections.abc import Mapping, Sequence

import networkx as nx

from fccma2b_env.problem import checks
from fccma2b_env.problem.routing import Route
from fccma2b_env.readers.cells import as_cell, label, natural_order
from fccma2b_env.readers.networks.nodes import Nodes, attribute
from fccma2b_env.readers.notes import Notes, quoted

_USUAL_COUNT = 4


def node_groups(
    groups: object, graph: nx.Graph, nodes: Nodes, routes: Sequence[Route], notes: Notes
) -> dict[str, set[str]]:
    """The nodes of each gateway, from lists, from a node attribute or from a count."""
    if isinstance(groups, Mapping):
        return {
            str(gateway): {
                nodes.find(f"In groups[{gateway!r}],", node)
                for node in checks.listing(f"groups[{gateway!r}]", members, "nodes")
            }
            for gateway, members in groups.items()
        }
    if isinstance(groups, str):
        return _by_attribute(groups, graph, nodes, notes)
    regions = _regions(groups, routes)
    listed = "; ".join(quoted(sorted(members), 4) for members in list(regions.values())[:6])
    notes.add(f"The groups are assumed, as regions of the paths: {listed}.")
    return regions


def _by_attribute(name: str, graph: nx.Graph, nodes: Nodes, notes: Notes) -> dict[str, set[str]]:
    groups: dict[str, set[str]] = {}
    for node, attributes in graph.nodes(data=True):
        gateway = label(as_cell(attribute(attributes, name)))
        groups.setdefault(gateway, set()).add(nodes.names[node])
    if outside := groups.pop("", None):
        notes.warn(f"Without {name!r}, and so in no group: {quoted(sorted(outside))}.")
    if not groups:
        keys = sorted({str(key) for _, own in graph.nodes(data=True) for key in own})
        raise ValueError(
            f"groups names the attribute {name!r}, which no node has. "
            f"The nodes have: {quoted(keys, 50) or 'none'}."
        )
    return {gateway: groups[gateway] for gateway in sorted(groups, key=natural_order)}


def _regions(count: object, routes: Sequence[Route]) -> dict[str, set[str]]:
    """Each node joins the nearest of some gateways that lie far apart, counted in hops.

    Only nodes on the routes take part, since a gateway elsewhere would observe nothing.
    """
    used = nx.Graph()
    for route in routes:
        nx.add_path(used, route.nodes)
    if count is None:
        count = min(_USUAL_COUNT, len(used) // 2)
    count = checks.whole(f"groups, for the {len(used)} nodes on the paths,", count, 1, len(used))
    names = sorted(used, key=natural_order)
    hops: dict[str, dict[str, int]] = {}
    gateway = routes[0].nodes[0]
    for _ in range(count):
        hops[gateway] = nx.single_source_shortest_path_length(used, gateway)
        gateway = max(names, key=lambda name: min(own[name] for own in hops.values()))
    regions: dict[str, set[str]] = {gateway: set() for gateway in hops}
    for name in names:
        # A tie goes to the smaller region, so that few are left without a link of their own.
        regions[min(hops, key=lambda own: (hops[own][name], len(regions[own])))].add(name)
    return regions
