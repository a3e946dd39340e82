"""from_network: paths, lengths, gateways, file formats, and what is refused."""

import json
import math

import networkx as nx
import numpy as np
import pytest

from fccma2b_env import Problem, from_network

pytestmark = pytest.mark.filterwarnings("error")

LINKS = [("A", "Bø", 1.5), ("Bø", "D", 2.5), ("A", "C", 3.0), ("C", "D", 5.0), ("Bø", "C", 1.0)]
ENDS = {"source": "A", "target": "D"}
OPTIONS = ENDS | {"deadline": 16, "groups": {"north": ["Bø", "D"], "south": ["A", "C"]}}
EXPECTED = Problem(
    arm_labels=["A > Bø > D", "A > C > Bø > D", "A > Bø > C > D", "A > C > D"],
    means=[1 - length / 16 for length in (4, 6.5, 7.5, 8)],
    reward_distribution="beta",
    agent_labels=["north", "south"],
    # The third path has no link inside a group, so both groups that it touches see it.
    local_arms=[[0, 1, 2], [1, 2, 3]],
)


def diamond(kind=nx.Graph, name="length"):
    graph = kind()
    graph.add_weighted_edges_from(LINKS, weight=name)
    return graph


def listed(separator, header=""):
    return header + "".join(separator.join(map(str, link)) + "\n" for link in LINKS)


FILES = {
    "net.graphml": "\n".join(nx.generate_graphml(diamond())),
    "net.xml": "\n".join(nx.generate_graphml(diamond(name="Distance"))).encode("utf-16"),
    "net.gml": "\r\n".join(nx.generate_gml(diamond())).replace("length 2.5", "length 25e-1"),
    "edges.json": json.dumps(nx.node_link_data(diamond(), edges="edges")),
    "links.JSON": json.dumps(nx.node_link_data(diamond(name="weight"), edges="links")),
    "plain.txt": listed(" ", "# a comment\n\n"),
    "networkx.edgelist": "\n".join(nx.generate_edgelist(diamond())),
    "bare.csv": listed(","),
    "header.csv": listed(",", "Our network\nFrom,To,Latency\n").encode("utf-8-sig"),
    "own header.tsv": listed("\t", "here\tthere\tkm\n"),
    "european.csv": listed(";", "source;target;length\n").replace(".", ",").encode("cp1252"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_problem(tmp_path, name):
    content = FILES[name]
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    assert from_network(tmp_path / name, **OPTIONS) == EXPECTED


def test_the_shortest_of_repeated_links_can_count_and_the_graph_is_untouched():
    graph = diamond(nx.MultiGraph)
    graph.add_edges_from([("D", "Bø", {"length": 9}), ("A", "A", {})])
    before = graph.copy()
    assert from_network(graph, repeats="min", **OPTIONS) == EXPECTED
    assert nx.utils.graphs_equal(graph, before)


def test_one_way_links(tmp_path):
    (path := tmp_path / "links.txt").write_text(listed(" "), encoding="utf-8")
    one_way = from_network(path, directed=True, **ENDS)
    assert one_way == from_network(diamond(nx.DiGraph), **ENDS)
    assert one_way.arm_labels == ("A > Bø > D", "A > Bø > C > D", "A > C > D")


@pytest.mark.parametrize("seed", range(5))
def test_arms_are_the_shortest_of_all_simple_paths(seed):
    graph, rng = nx.gnm_random_graph(8, 20, seed=seed), np.random.default_rng(seed)
    nx.set_edge_attributes(graph, {link: rng.random() for link in graph.edges}, "ms")
    lengths = sorted(nx.path_weight(graph, p, "ms") for p in nx.all_simple_paths(graph, 0, 7))[:12]
    problem = from_network(graph, source=0, target="7", length="ms", paths=12, groups=3)
    assert problem.means == pytest.approx(1 - np.array(lengths) / (1.25 * lengths[-1]))
    assert problem.n_agents == 3


def test_a_dense_graph_is_not_enumerated_and_ties_ignore_the_order_of_links():
    graph = nx.complete_graph(40)  # about 10^45 simple paths
    problem = from_network(graph, source=0, target=1)
    assert problem.means.tolist() == pytest.approx([0.6] + [0.2] * 19)
    assert problem == from_network(nx.Graph(list(graph.edges)[::-1]), source=0, target=1)


def test_lengths_from_coordinates_leave_out_nodes_that_have_none():
    graph = nx.Graph([("A", "pole"), ("pole", "D"), ("A", "D")])
    graph.add_edges_from((end, lost) for end in "AD" for lost in ("lost", "null island"))
    places = {"A": (0, 30), "D": ("0", "90"), "pole": (90, 0), "null island": (0, 0)}
    for node, (latitude, longitude) in places.items():
        graph.add_node(node, Latitude=latitude, lon=longitude)
    with pytest.warns(UserWarning, match="2 nodes without coordinates: 'lost', 'null island'"):
        problem = from_network(graph, deadline=2 * math.pi * 6371, **ENDS)
    assert problem.means == pytest.approx([1 - 60 / 360, 1 - 180 / 360])
    assert from_network(graph, length="hops", **ENDS).n_arms == 4
    with pytest.raises(ValueError, match="lost has no coordinates"):
        from_network(graph, source="A", target="lost")


def test_repeated_labels_in_gml_stay_different_nodes(tmp_path):
    nodes = "".join(f'node [ id {i} label "{name}" ]\n' for i, name in enumerate("AXXD"))
    edges = "".join(f"edge [ source {a} target {b} ]\n" for a, b in ("01", "01", "12", "23"))
    (path := tmp_path / "zoo.gml").write_text(f"graph [\n{nodes}{edges}]")
    assert from_network(path, source="a", target=3).arm_labels == ("A > X#1 > X#2 > D",)
    with pytest.raises(ValueError, match="'X#1', 'X#2'"):
        from_network(path, source="X", target="D")


@pytest.mark.parametrize("name", ["latency (ms)", "Distance_km"])
def test_a_cost_beside_a_length_with_a_unit_is_refused(name):
    graph = diamond(name="cost")
    nx.set_edge_attributes(graph, 1.0, name)
    with pytest.raises(ValueError, match=r"'cost'.*length="):
        from_network(graph, **OPTIONS)
    assert from_network(graph, length="cost", **OPTIONS) == EXPECTED


def test_a_graphml_default_is_a_length(tmp_path):
    graph = diamond()
    graph.graph["edge_default"] = {"length": graph.edges["A", "C"].pop("length")}
    nx.write_graphml(graph, tmp_path / "net.graphml")
    assert from_network(tmp_path / "net.graphml", **OPTIONS) == EXPECTED


def test_groups_from_an_attribute_and_settings_on_top():
    graph = diamond()
    nx.set_node_attributes(graph, {"A": "south", "C": "south", "Bø": "north", "D": "north"}, "vpn")
    problem = from_network(graph, deadline=16, groups="vpn", periods=[1, 4], **ENDS)
    assert problem == EXPECTED.replace(periods=[1, 4])
    assert from_network(graph, n_agents=3, **ENDS).n_agents == 3
    with pytest.raises(TypeError, match="Did you mean 'paths'"):
        from_network(graph, path=3, **ENDS)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("A B\nB C\n", {}, "target 'D' is not a node.*'A', 'B', 'C'"),
        ("A B\nC D\n", {}, "no path from A to D"),
        ("A D\n", {"target": "a"}, "two different nodes"),
        ("A B 1\nB D -2\n", {}, "from B to D is '-2'"),
        ("A B far\nB D 2\n", {}, "from A to B: 'far'"),
        ("A,B,1\nB,D,\n", {}, "from B to D is missing"),
        ("A B 1\nB New York 2\nB D 1\n", {}, "row 2 is not a link"),
        ("A;B;1.200\nB;D;900\n", {}, "1.2 or 1200"),
        ("from,to,capacity\nA,D,10\n", {}, "'capacity'.*length="),
        ("A D 1\n", {"length": "ms"}, "'ms'.*'length', 'coordinates', 'hops'"),
        ("A D 5\n", {"deadline": 4}, "A > D has length 5"),
        ("A D\n", {"paths": 0}, "paths must be"),
        ("A D\n", {"groups": 3}, "from 1 to 2"),
        ("A D\n", {"groups": "vpn"}, "no node has"),
        ("A D\n", {"groups": {"x": ["Q"]}}, "'Q' is not a node"),
        ("A D\nD E\n", {"groups": {"x": ["E"]}}, "A > D passes through none"),
        ("<graphml><graph>", {}, "not valid GraphML"),
        ("graph [ node [ id 0 ]", {}, "not valid GML"),
        ('{"nodes": []}', {}, "'edges' or 'links'"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, text, options, message):
    (path := tmp_path / "network.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        from_network(path, **ENDS | options)
