"""Random graphs, written as people write them, read back the same or not in silence."""

import io
import json
import random
from collections import Counter
from itertools import pairwise, permutations

import networkx as nx
import openpyxl
import pytest
import scipy.io
from hypothesis import settings

from fccma2b_env import from_network

MANY_FILES = 5 * settings().max_examples
TITLES = [["Round trips"], ["Round trip latency"], ["Links", "March"], ["Survey 2 of 4"], ["2024"]]
HEADERS = [["from", "to", "km"], ["Source", "Target", "Weight"], ["here", "there", "km"]]
NAMES = ["elm", "fir", "oak", "yew", "ash", "box"]


def random_graph(rng, names, is_weighted=True):
    """A chain through all nodes, and further links. Small lengths look like nodes."""
    graph = nx.empty_graph(names, rng.choice([nx.Graph, nx.DiGraph]))
    chain = rng.sample(names, len(names))
    graph.add_edges_from(pairwise(chain))
    graph.add_edges_from(pair for pair in permutations(names, 2) if rng.random() < 0.25)
    lengths = rng.choice([range(1, 5), range(1, 40), [0.5, 1.25, 2.0, 7.75]])
    for *_, own in graph.edges(data=True):
        own["weight"] = rng.choice(lengths) if is_weighted else 1
    graph.graph.update(source=chain[0], target=rng.choice(chain[1:]))
    return graph


def random_names(rng):
    size = rng.randint(3, 6)
    return rng.choice([NAMES, range(6), range(1, 7), range(10, 70, 10)])[:size]


def edge_list(rng):
    """Like the other layouts: the graph, the rows above it, its rows, and those below it."""
    width = rng.choice([2, 3])
    graph = random_graph(rng, random_names(rng), is_weighted=width == 3)
    rows = [list(link[:width]) for link in graph.edges(data="weight")]
    rng.shuffle(rows)
    for column in rng.choice([[], [], [1], [0, 1]]):  # as a column with a gap is saved
        for row in rows:
            row[column] = row[column] if row[column] in NAMES else float(row[column])
    n, m, options = len(graph), len(rows), {"layout": "edge list"}
    above = rng.choice([[], [], [[n, m]], [[n, 2 * m]], [[n], [m]], [[n]], [[n, n, m]]])
    total = sum(length for *_, length in graph.edges(data="weight"))
    below = rng.choice([[], [], [], [["Total", "", total][:width]], [["Total", m, total][:width]]])
    if rng.random() < 0.5:
        header = rng.choice(HEADERS)[:width]
        if rng.random() < 0.3:
            header = [rng.choice(["id", "cable", "cableNum"]), *header]
            rows = [[number, *row] for number, row in enumerate(rows, 1)]
        options["ends"] = header[-width:][:2]
        if rng.random() < 0.3:
            rows.insert(0, ["int"] * len(header))
            options["skip_rows"] = [2]
        rows.insert(0, header)
    return graph, above, rows, below, options


def square(rng, graph):
    no_link = rng.choice([0, 0, "", "-", "inf"])
    diagonal = rng.choice([[0], [no_link], [0, "0.0"], [0, 0, 0, 0.3], [0.1, 0.2], [0, "-"]])
    rows = [[graph[a].get(b, {"weight": no_link})["weight"] for b in graph] for a in graph]
    for place, row in enumerate(rows):
        row[place] = rng.choice(diagonal)
    return rows


def with_totals(rng, rows):
    def total(cells):
        return sum(cell for cell in cells if not isinstance(cell, str))

    if rng.random() < 0.1:
        rows = [[*row, total(row)] for row in rows]
    return rows, [[*map(total, zip(*rows, strict=True))]] if rng.random() < 0.2 else []


def bare_matrix(rng):
    graph = random_graph(rng, range(rng.randint(3, 6)))
    rows, below = with_totals(rng, square(rng, graph))
    n = len(graph)
    above = rng.choice([[], [], [[n]], [[n, n]], [[*range(n)]]])
    return graph, above, rows, below, {"layout": "bare matrix"}


def named_matrix(rng):
    graph = random_graph(rng, random_names(rng))
    rows, below = with_totals(rng, square(rng, graph))
    header = [*rng.choice([[""], ["site"], []]), *graph, *["Total"][: len(rows[0]) - len(graph)]]
    written = rng.choice([str, lambda name: name if name in NAMES else float(name)])
    rows = [[written(name), *row] for name, row in zip(graph, rows, strict=True)]
    above, below = rng.choice([[], [], [[len(graph)]]]), [["Total", *row] for row in below]
    return graph, above, [header, *rng.sample(rows, len(rows))], below, {"layout": "named matrix"}


def saved_table(rng, layout, folder):
    """The graph, its file, and the keywords that say all about the file."""
    graph, above, rows, below, options = layout(rng)
    above = rng.choice([[], [rng.choice(TITLES)]]) + above
    end = len(above) + len(rows)
    skipped = [*range(1, len(above) + 1), *range(end + 1, end + len(below) + 1)]
    options["skip_rows"] = skipped + [len(above) + row for row in options.get("skip_rows", [])]
    rows, separator = above + rows + below, rng.choice([",", ",", ";", "\t", " ", "   ", "|"])
    if rng.random() < 0.05:
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(folder / "network.xlsx")
        return graph, folder / "network.xlsx", options
    text = "".join(separator.join(map(str, row)) + "\n" for row in rows)
    if separator == ";" and layout is not edge_list:
        text = text.replace(".", ",")
    (folder / "network.txt").write_text(text)
    return graph, folder / "network.txt", options


def pajek(rng, graph):
    number = {node: place for place, node in enumerate(graph, 1)}
    sections = {"*Edges": [], "*Arcs": []}
    for a, b, length in graph.edges(data="weight"):
        is_both = graph[b].get(a) == graph[a][b]
        if not (is_both and graph.is_directed() and number[a] > number[b]):
            weight = "" if length == 1 else length
            sections["*Edges" if is_both else "*Arcs"].append(f"{number[a]} {number[b]} {weight}")
    lines = [f"*Vertices {len(graph)}", *(f'{number[node]} "{node}"' for node in graph)]
    for name in rng.sample([*sections], 2):
        lines += [name, *sections[name]]
    return "\n".join(lines)


def matrix_market(rng, graph):
    scipy.io.mmwrite(stream := io.BytesIO(), nx.to_scipy_sparse_array(graph))
    return stream.getvalue().decode()


FORMATS = {
    "graphml": lambda rng, graph: "\n".join(nx.generate_graphml(graph)),
    "gexf": lambda rng, graph: "\n".join(nx.generate_gexf(graph, version=rng.choice(GEXF))),
    "gml": lambda rng, graph: "\n".join(nx.generate_gml(graph)),
    "json": lambda rng, graph: json.dumps(nx.node_link_data(graph, edges="links")),
    "edgelist": lambda rng, graph: "\n".join(nx.generate_edgelist(graph)),
    "net": pajek,
    "mtx": matrix_market,
}
GEXF = ["1.1draft", "1.2draft", "1.3"]


def outcome(graph, path, **options):
    """How a file is read: "same", "different" or "refused"."""
    ends = {end: graph.graph[end] for end in ("source", "target")}
    try:
        problem = from_network(path, **ends, paths=99, deadline=1000, groups=1, **options)
    except ValueError:
        return "refused"
    expected = {
        " > ".join(map(str, nodes)): nx.path_weight(graph, nodes, "weight")
        for nodes in nx.all_simple_paths(graph, *ends.values())
    }
    names = [label.replace(".0", "").replace(",0", "") for label in problem.arm_labels]
    found = dict(zip(names, ((1 - problem.means) * 1000).round(6).tolist(), strict=True))
    return "same" if found == expected else "different"


@pytest.mark.parametrize("n_files", [100, pytest.param(MANY_FILES, marks=pytest.mark.slow)])
@pytest.mark.parametrize("layout", [edge_list, bare_matrix, named_matrix])
def test_no_table_differs_in_silence(tmp_path, layout, n_files):
    unaided, aided = Counter(), Counter()
    for seed in range(n_files):
        graph, path, keywords = saved_table(random.Random(seed), layout, tmp_path)
        unaided[outcome(graph, path, directed=graph.is_directed())] += 1
        aided[outcome(graph, path, directed=graph.is_directed(), **keywords)] += 1
        assert "different" not in unaided + aided, (seed, path.read_bytes())
    # Refusing every file would pass otherwise. Some stay unreadable, as blanks between spaces do.
    assert unaided["same"] > 0.15 * n_files and aided["same"] > 0.65 * n_files


@pytest.mark.parametrize("n_files", [10, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("suffix", FORMATS)
def test_every_format_reads_back(tmp_path, suffix, n_files):
    for seed in range(n_files):
        rng = random.Random(seed)
        names = range(1, rng.randint(4, 7)) if suffix == "mtx" else random_names(rng)
        graph = random_graph(rng, names)
        (path := tmp_path / f"network.{suffix}").write_text(FORMATS[suffix](rng, graph))
        directed = suffix == "edgelist" and graph.is_directed()
        assert outcome(graph, path, directed=directed) == "same", (seed, path.read_text())
