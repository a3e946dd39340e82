"""The names of a graph's nodes, and the node that a user means by a name."""

import re
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import networkx as nx

from fccma2b_env.problem import checks
from fccma2b_env.readers.cells import folded, label, natural_order
from fccma2b_env.readers.notes import quoted

_FLOAT = re.compile(r"(0|[1-9]\d{0,20})([.,]0+|\.\d+e\+\d\d)")


def attribute(attributes: Mapping[Any, Any], *names: str) -> Any:
    """The value of the first of these attributes that is set, in any letter case."""
    present = {key: value for key, value in attributes.items() if value is not None and value != ""}
    for name in names:
        if name in present:
            return present[name]
        for key, value in present.items():
            if folded(key) == folded(name):
                return value
    return None


def node_id(cell: object) -> str:
    """A form in which letter case does not count, and 2 is the 2.0 of a column of floats."""
    text = folded(cell)
    if _FLOAT.fullmatch(text) and (number := Decimal(text.replace(",", "."))) == int(number):
        return str(int(number))
    return text


def merged(graph: nx.Graph, merge: Any) -> nx.Graph:
    if not isinstance(merge, Mapping):
        raise ValueError(f"merge must map nodes to nodes; got {checks.shown(merge)}.")
    nodes = Nodes(graph)
    node_of = {name: node for node, name in nodes.names.items()}
    pairs = ([node_of[nodes.find("In merge,", end)] for end in pair] for pair in merge.items())
    return nx.relabel_nodes(graph, dict(pairs))  # type: ignore[arg-type]


class Nodes:
    """Names for nodes: the label, else the id, and label#id where labels repeat."""

    def __init__(self, graph: nx.Graph) -> None:
        labels = {}
        for node, attributes in graph.nodes(data=True):
            own = attribute(attributes, "label", "name")
            labels[node] = label(node if own is None else own)
        times = Counter(labels.values())
        self.names = {n: own if times[own] == 1 else f"{own}#{n}" for n, own in labels.items()}
        if len(set(self.names.values())) < len(labels):
            raise ValueError(
                "Two nodes have ids that read the same, such as 1 and '1'. Write each id one way."
            )
        # From the most exact way to name a node to the least.
        self._lookups: list[dict[str, list[str]]] = [{}, {}, {}]
        for node, name in self.names.items():
            keys = (name, label(node), node_id(labels[node]))
            for lookup, key in zip(self._lookups, keys, strict=True):
                lookup.setdefault(key, []).append(name)

    def find(self, option: str, given: object) -> str:
        keys = (label(given), label(given), node_id(given))
        for lookup, key in zip(self._lookups, keys, strict=True):
            found = lookup.get(key, [])
            if len(found) > 1:
                raise ValueError(
                    f"{option} {given!r} names several nodes. Choose: {quoted(found)}."
                )
            if found:
                return found[0]
        names = quoted(sorted(self.names.values(), key=natural_order), 50) or "none"
        raise ValueError(f"{option} {checks.shown(given)} is not a node. The nodes: {names}.")
