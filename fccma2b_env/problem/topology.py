"""A network of agents: its links, and the delay and length of each pair's route."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.problem import checks
from fccma2b_env.problem.limits import MAX_AGENTS, MAX_SLOTS, require_memory

SHAPES = ("ring", "line", "star", "complete")
_MAY_BE_DELAYS = ("weight", "latency", "length", "distance")


def plain_network(setting: str, network: object) -> Any:
    """A shape's name, or a graph as plain data: `nodes`, `links` and `directed`.

    A link is (sender, receiver) or (sender, receiver, delay), with agents as indices.
    """
    if isinstance(network, str):
        return checks.choice(setting, network, SHAPES)
    if checks.is_listing(network):
        network = {"links": network}
    if not isinstance(network, Mapping) or "links" not in network:
        raise ValueError(
            f"network must be one of {', '.join(SHAPES)}, a NetworkX graph or a list of links; "
            f"got {checks.shown(network)}."
        )
    for key in network:
        checks.choice("network key", key, ("links", "directed", "nodes"))
    directed = network.get("directed", False)
    if not isinstance(directed, bool):
        raise ValueError(f"network's directed must be true or false; got {directed!r}.")
    nodes = network.get("nodes")
    return {
        "nodes": None if nodes is None else checks.labels("network's nodes", nodes),
        "links": tuple(map(_link, checks.listing("network", network["links"], "links"))),
        "directed": directed,
    }


def _link(link: Any) -> tuple[int, ...]:
    if hasattr(link, "is_directed"):  # its nodes would pass for a link's ends
        raise ValueError(
            "network is a list of graphs, but it takes one graph, which holds for a whole episode. "
            "To draw one for each episode, give vary={'network': [...]}."
        )
    if not checks.is_listing(link) or len(link) not in (2, 3):
        raise ValueError(
            "A link of network is [sender, receiver] or [sender, receiver, delay]; "
            f"got {checks.shown(link)}."
        )
    sender, receiver, *delay = link
    name = f"network link {checks.shown(link)}"
    ends = (checks.whole(f"An end of {name}", end, 0, MAX_AGENTS) for end in (sender, receiver))
    return (*ends, *(checks.whole(f"The delay of {name}", d, 0, MAX_SLOTS) for d in delay))


def graph_if_matrix(network: Any) -> Any:
    """The graph of an adjacency matrix. Anything else stays as it is."""
    if (
        isinstance(network, str)
        or hasattr(network, "is_directed")
        or not checks.is_listing(network)
    ):
        return network
    nodes = None
    size = len(network)
    if hasattr(network, "columns"):
        if network.shape[1] == size + 1:
            network = network.set_index(network.columns[0])
        nodes = [*map(str, network.columns)]
        rows = nodes if checks.is_unnamed(network.index) else [*map(str, network.index)]
        if len(nodes) != size or sorted(rows) != sorted(nodes):
            raise ValueError(
                "network is a DataFrame whose rows and columns do not name the same agents. For a "
                "link in each row, give networkx.from_pandas_edgelist of it."
            )
        network = network.to_numpy()[[*map(rows.index, nodes)]]
    elif size < 2 or not all(checks.is_listing(row) and len(row) == size for row in network):
        return network
    elif size < 4:
        _refuse_if_like_a_matrix(network)
        return network
    return graph_of_matrix(network, nodes)


def graph_of_matrix(given: Any, nodes: list[str] | None = None) -> Any:
    """Its entries are the links' `weight`. Links run both ways if it is symmetric."""
    import networkx as nx

    matrix = checks.array("network", given, 2, 0, MAX_SLOTS)
    if (size := len(matrix)) != matrix.shape[1]:
        raise ValueError(f"network as a matrix must be square; got the shape {matrix.shape}.")
    kind = nx.Graph if (matrix == matrix.T).all() else nx.DiGraph
    return nx.from_numpy_array(
        matrix * ~np.eye(size, dtype=bool), create_using=kind, nodelist=nodes
    )


def _refuse_if_like_a_matrix(square: Any) -> None:
    """Two or three links make a square too."""
    if any(hasattr(row, "is_directed") for row in square):
        return
    matrix = checks.numeric("network", square, 2)
    looks_square = isinstance(square, np.ndarray) or (matrix == matrix.T).all()
    signs = [looks_square, np.isin(matrix, (0, 1)).all(), not matrix.diagonal().any()]
    may_be_matrix = sum(map(bool, signs)) > 1
    if may_be_matrix and matrix.tolist() != [[0, 1], [1, 0]]:  # which is the same either way
        raise ValueError(
            f"network may be {len(matrix)} links or an adjacency matrix. Give {{'links': ...}} for "
            "the first, or networkx.from_numpy_array of it for the second."
        )


def graph_as_data(graph: Any, nodes: list[Any], link_delay: Any) -> dict[str, Any]:
    """`nodes` are the graph's, in the order of the agents."""
    if link_delay is None:
        _refuse_unread_weights(graph)
    index = {node: position for position, node in enumerate(nodes)}
    attribute = link_delay if isinstance(link_delay, str) else "delay"
    links = []
    for sender, receiver, delay in graph.edges(data=attribute):
        if delay is None and isinstance(link_delay, str):
            raise ValueError(
                f"link_delay={link_delay!r}: link {sender}-{receiver} has no such value."
            )
        links.append((index[sender], index[receiver], *([] if delay is None else [delay])))
    return {"nodes": [*map(str, nodes)], "links": links, "directed": graph.is_directed()}


def _refuse_unread_weights(graph: Any) -> None:
    for *_, attributes in graph.edges(data=True):
        for name in () if "delay" in attributes else _MAY_BE_DELAYS:
            if attributes.get(name, 1) != 1:
                raise ValueError(
                    f"The links of network have a {name}, which may be their delay. Give "
                    f"link_delay={name!r} if it is, and else a number, such as link_delay=1."
                )


def route_delays(network: object, link_delay: int, n_agents: int) -> NDArray[np.float64]:
    """Delays [sender][receiver] along the quickest routes; infinite where there is none."""
    require_memory(32 * n_agents**2, f"A network of {n_agents:,} agents", "Use fewer agents.")
    if isinstance(network, str):
        return _shape_hops(network, n_agents).astype(np.float64) * link_delay

    from scipy.sparse import csgraph

    direct = _link_delays(network, link_delay, n_agents)
    return csgraph.shortest_path(csgraph.csgraph_from_dense(direct, null_value=np.inf))


def direct_delays(network: object, link_delay: int, n_agents: int) -> NDArray[np.float64]:
    """The same where a message crosses one link at most."""
    links = link_matrix(network, n_agents)
    own = link_delay if isinstance(network, str) else _link_delays(network, link_delay, n_agents)
    delays = np.where(links, own, np.inf)
    np.fill_diagonal(delays, 0)
    return delays


def is_directed(network: Any) -> bool:
    return isinstance(network, Mapping) and network["directed"]


def _link_delays(network: Any, link_delay: int, n_agents: int) -> NDArray[np.float64]:
    direct = np.full((n_agents, n_agents), np.inf)
    for sender, receiver, *own in network["links"]:
        if max(sender, receiver) >= n_agents:
            raise ValueError(
                f"network links agent {max(sender, receiver)}, but n_agents is {n_agents}. "
                "Agents are numbered from 0."
            )
        direct[sender, receiver] = min(direct[sender, receiver], own[0] if own else link_delay)
    np.fill_diagonal(direct, np.inf)
    return direct if network["directed"] else np.minimum(direct, direct.T)


def link_matrix(network: object, n_agents: int) -> NDArray[np.bool_]:
    """[sender][receiver]: whether one link joins them. Without a network, every pair has one."""
    require_memory(32 * n_agents**2, f"A network of {n_agents:,} agents", "Use fewer agents.")
    if network is None or isinstance(network, str):
        return _shape_hops(network or "complete", n_agents) == 1
    return np.isfinite(_link_delays(network, 0, n_agents))


def route_hops(network: object, link_delay: int, delays: NDArray[np.float64]) -> NDArray[np.int64]:
    """The fewest links on any quickest route [sender][receiver]; 0 where there is none."""
    if isinstance(network, str):
        return _shape_hops(network, len(delays))

    from scipy.sparse import csgraph, csr_matrix

    direct = _link_delays(network, link_delay, len(delays))
    hops = np.zeros(delays.shape)
    starts, ends = np.isfinite(direct).nonzero()
    for sender, reached in enumerate(delays):
        is_quickest = reached[starts] + direct[starts, ends] == reached[ends]
        links = (np.ones(is_quickest.sum()), (starts[is_quickest], ends[is_quickest]))
        hops[sender] = csgraph.dijkstra(csr_matrix(links, delays.shape), indices=sender)
    return np.where(np.isfinite(delays), hops, 0).astype(np.int64)


def _shape_hops(shape: str, n_agents: int) -> NDArray[np.int64]:
    senders, receivers = np.ogrid[:n_agents, :n_agents]
    apart = np.abs(senders - receivers)
    if shape == "line":
        return apart
    if shape == "ring":
        return np.minimum(apart, n_agents - apart)
    if shape == "star":  # agent 0 is the hub
        return (apart > 0) * (1 + ((senders > 0) & (receivers > 0)))
    return np.minimum(apart, 1)
