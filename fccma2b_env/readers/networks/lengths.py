"""The length of each link: from an attribute, from coordinates, or as one hop."""

import math
import re
import statistics
from collections.abc import Mapping
from itertools import groupby
from typing import Any

import networkx as nx

from fccma2b_env.problem.description import counted
from fccma2b_env.readers.cells import Cell, folded, natural_order
from fccma2b_env.readers.networks.nodes import attribute
from fccma2b_env.readers.networks.paths import Doubt
from fccma2b_env.readers.notes import Notes, quoted
from fccma2b_env.readers.numbers import CellError, Numbers, is_number

_EARTH_RADIUS_KM = 6371.0
LENGTHS = ("length", "distance", "dist", "km", "latency", "delay")
WEIGHTS = ("weight", "cost")  # after coordinates, since drawing tools write a weight of 1
_LIKE_A_LENGTH = re.compile(rf"(?<![a-z])({'|'.join(LENGTHS)}|rtt)(?![a-z])", re.IGNORECASE)
REPEATS: dict[str, Any] = {"min": min, "mean": statistics.fmean, "median": statistics.median}
_LATITUDE = ("latitude", "lat")
_LONGITUDE = ("longitude", "lon", "long", "lng")

_Link = tuple[str, str, Mapping[Any, Any]]


def measured(
    graph: nx.Graph, names: Mapping[Any, str], is_one_way: bool, options: Any, notes: Notes
) -> nx.Graph:
    """A simple graph on the nodes' names, with a `length` on every link.

    Nodes that cannot be placed are left out, and listed in its attribute `unplaced`.
    """
    links = [(names[a], names[b], own) for a, b, own in graph.edges(data=True) if a != b]
    nodes = {names[node]: own for node, own in graph.nodes(data=True)}
    keys = sorted({str(key) for *_, own in links for key in own})
    length = _default_length(nodes, links) if options.length is None else str(options.length)
    unplaced: list[str] = []
    if folded(length) in map(folded, keys):
        numbers = Numbers("length", options.decimal, graph.graph.get("point_is_usual", True))
        lengths = _given_lengths(links, length, numbers)
        notes.add(f"Lengths are the links' {length!r}.")
    elif length == "coordinates":
        places = {name: _place(name, own) for name, own in nodes.items()}
        known = {name: place for name, place in places.items() if place is not None}
        unplaced = sorted(places.keys() - known.keys(), key=natural_order)
        links = [link for link in links if link[0] in known and link[1] in known]
        lengths = [_great_circle(known[a], known[b]) for a, b, _ in links]
        notes.add("Lengths are great-circle kilometres.")
        if unplaced:
            notes.warn(
                f"Left out {counted(len(unplaced), 'node')} without coordinates: "
                f"{quoted(unplaced, 100)}. To keep every node, give length='hops'."
            )
    elif length == "hops":
        lengths = [1.0] * len(links)
        notes.add("Lengths are hops: every link counts 1.")
    else:
        raise ValueError(
            f"No link has the attribute {length!r}. For length, give one of "
            f"{quoted([*keys, 'coordinates', 'hops'], 50)}."
        )

    simple = (nx.DiGraph if is_one_way else nx.Graph)(unplaced=unplaced, doubts=[])
    simple.add_nodes_from(sorted(nodes.keys() - unplaced))
    ends = [(a, b) if is_one_way else (min(a, b), max(a, b)) for a, b, _ in links]
    # Sorted, so that the order in the file cannot decide between paths of equal length.
    for (a, b), listed in groupby(sorted(zip(ends, lengths, strict=True)), lambda link: link[0]):
        own = [each for _, each in listed]
        simple.add_edge(a, b, length=REPEATS[options.repeats or "min"](own))
        if own[0] < own[-1] and options.repeats is None:
            sentence = (
                f"The link between {a} and {b} is listed with lengths from {own[0]:g} to "
                f"{own[-1]:g}. Give repeats='min', 'mean' or 'median'; or directed=True."
            )
            simple.graph["doubts"].append(Doubt(sentence, (a, b)))
    if repeated := len(links) - simple.number_of_edges():
        notes.add(
            f"Joined {counted(repeated, 'repeated link')} by their {options.repeats or 'min'}."
        )
    return simple


def _default_length(nodes: Mapping[str, Any], links: list[_Link]) -> str:
    keys = {key for *_, own in links for key in own if folded(key) not in ("id", "key")}
    with_numbers = {key for *_, own in links for key in keys & own.keys() if is_number(own[key])}
    numeric = sorted(str(key) for key in keys if key in with_numbers or folded(key) in WEIGHTS)
    named = [str(key) for key in keys if folded(key) in LENGTHS]
    if not named and any(attribute(own, *_LATITUDE) is not None for own in nodes.values()):
        named = ["coordinates"]
    # Without those, a number under any other name could be a length or a capacity.
    rivals = sorted({*named, *filter(_LIKE_A_LENGTH.search, numeric)}) if named else numeric
    if len(rivals) == 1 and (named or folded(rivals[0]) in WEIGHTS):
        return rivals[0]
    if rivals:
        raise ValueError(
            f"It is not clear how long the links are; they have {quoted(rivals)}. "
            "Name your choice in length=, or give length='hops'."
        )
    if any(attribute(own, "pos", "x") is not None for own in nodes.values()):
        raise ValueError(
            "The nodes' pos or x and y could be a drawing or a map. Give them latitude and "
            "longitude, give the links a length, or give length='hops'."
        )
    return "hops"


def _given_lengths(links: list[_Link], name: str, numbers: Numbers) -> list[float]:
    values = [attribute(own, name) for *_, own in links]
    cells: list[Cell] = [value if isinstance(value, float) else str(value) for value in values]
    try:
        lengths = numbers.read(cells)
    except CellError as error:
        a, b, _ = links[cells.index(error.cell)]
        raise ValueError(f"The {name} of the link from {a} to {b}: {error}") from None
    for (a, b, _), value, own in zip(links, values, lengths, strict=True):
        if not 0 <= own < math.inf:
            raise ValueError(
                f"The {name} of the link from {a} to {b} is "
                f"{'missing' if value is None else repr(value)}. Give every link a number of at "
                "least 0, or choose another length=, such as 'coordinates' or 'hops'."
            )
    return lengths


def _place(name: str, attributes: Mapping[Any, Any]) -> tuple[float, float] | None:
    given = attribute(attributes, *_LATITUDE), attribute(attributes, *_LONGITUDE)
    try:
        latitude, longitude = Numbers("length", None, point_is_usual=True).read(
            [value if isinstance(value, float) else str(value) for value in given]
        )
    except CellError as error:
        raise ValueError(f"The coordinates of {name}: {error}") from None
    # Exports write 0, 0 for a place that they do not know.
    if math.isnan(latitude) or math.isnan(longitude) or latitude == longitude == 0:
        return None
    if abs(latitude) > 90 or abs(longitude) > 360:
        raise ValueError(
            f"{name} has latitude {latitude:g} and longitude {longitude:g}, which is not on "
            "Earth. Give degrees, and check that the two are not swapped."
        )
    return math.radians(latitude), math.radians(longitude)


def _great_circle(one: tuple[float, float], other: tuple[float, float]) -> float:
    """The haversine formula, which stays accurate for short links."""
    north, east = (math.sin((a - b) / 2) ** 2 for a, b in zip(one, other, strict=True))
    haversine = north + math.cos(one[0]) * math.cos(other[0]) * east
    return 2 * _EARTH_RADIUS_KM * math.asin(math.sqrt(min(1.0, haversine)))
