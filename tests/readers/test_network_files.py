"""Network files that could be read in two ways, or that NetworkX alone would misread."""

from pathlib import Path

import networkx as nx
import openpyxl
import pytest

from fccma2b_env import from_network

pytestmark = pytest.mark.filterwarnings("error")
FILES = Path(__file__).with_name("files")


def lengths(path, source, target, **options):
    problem = from_network(path, source=source, target=target, deadline=1000, **options)
    return ((1 - problem.means) * 1000).round(6).tolist()


@pytest.mark.parametrize(
    ("name", "source", "target", "options", "expected"),
    [
        ("pajek_sections.net", "ash", "cedar", {}, [9, 30]),
        ("pajek_lists.net", "a", "d", {}, [1, 2]),
        ("pajek_same_label.net", "a", "d", {}, [22]),
        ("gexf_default_weight.gexf", "a", "c", {}, [4, 9]),
        ("drawn_as_directed.graphml", "a", "c", {"undirected": True}, [2]),
        ("link_number_first.csv", 1, 3, {"ends": ["near", "far"]}, [11, 40]),
        ("matrix_title.tsv", 1, 3, {"paths": 2}, [3, 5]),
        ("matrix_diagonal.tsv", 0, 3, {"paths": 2}, [33, 56]),
        ("count_lines_two.txt", 1, 3, {}, [1, 2]),
        ("float_node_ids.csv", 1, 3, {}, [10, 20]),
    ],
)
def test_a_sample(name, source, target, options, expected):
    assert lengths(FILES / name, source, target, **options) == expected


def test_a_first_column_that_numbers_the_links_is_not_taken_for_nodes(save):
    with pytest.raises(ValueError, match=r"'cableNum', 'near', 'far', 'km'.*ends="):
        lengths(FILES / "link_number_first.csv", 1, 3)
    rows = "1,2,3,6\n2,3,1,5\n3,1,2,40\n"
    with pytest.raises(ValueError, match="ends="):
        lengths(save("u,v,lanes,km\n" + rows), 1, 3)
    assert lengths(save("u,v,lanes,km\n" + rows), 1, 3, ends=["u", "v"]) == [11, 40]
    assert lengths(save("node_id,peer,mbit,km\n1,2,100,6\n2,3,100,5\n"), 1, 3) == [11]
    with pytest.raises(ValueError, match=r"'km', 'u', 'v'.*ends="):
        lengths(save("km,u,v\n6,a,b\n5,b,c\n"), "a", "c")


def test_a_gap_among_numbered_nodes_is_refused(save):
    with pytest.raises(ValueError, match="'NA' may be a node or a gap"):
        lengths(save("from,to\n1,NA\n3,NA\n1,3\n"), 1, 3)
    assert lengths(save("from,to\nZA,NA\nAO,NA\n"), "ZA", "AO") == [2]


@pytest.mark.parametrize(
    ("name", "source", "target", "row"),
    [("count_line_off.txt", 0, 2, 1), ("type_row.csv", 1, 3, 2)],
)
def test_a_doubtful_row_that_no_path_uses_needs_no_keyword(name, source, target, row):
    without = lengths(FILES / name, source, target, skip_rows=[row])
    assert lengths(FILES / name, source, target) == without


def test_rows_and_columns_of_other_sites_are_named():
    path = FILES / "matrix_names_differ.csv"
    with pytest.raises(ValueError, match=r"rows 'pine' are not among the columns .*'yew'"):
        lengths(path, "elm", "oak")
    with pytest.raises(ValueError, match=r"'yew'.*layout="):
        lengths(path, "elm", "oak", skip_rows=[5])
    assert lengths(path, "elm", "oak", skip_rows=[5], layout="matrix") == [25, 50]


def test_zero_may_be_spelt_in_two_ways(save):
    text = (FILES / "matrix_title.tsv").read_text().replace("\t0\t2", "\t0.0\t2")
    assert lengths(save(text.partition("\n")[2]), 1, 3, paths=2) == [3, 5]
    assert lengths(save("0 5 9\n5 0.3 2\n9 2 0.0\n"), 0, 2) == [7, 9]


@pytest.mark.parametrize(
    ("text", "ends", "first", "second"),
    [
        ("0 1 7\n1 0 5\n2 1 0\n", (0, 1), ("bare matrix", 1), ("edge list", 5)),
        ("0 1 2\n1 2 4\n2 4 0\n", (0, 2), ("edge list", 6), ("bare matrix", 2)),
        ("0 1 2 3\n1 0 7 9\n2 7 0 8\n3 9 8 0\n", (1, 3), ("bare matrix", 4), ("named matrix", 9)),
        ("- 1 2 3\n1 0 7 9\n2 7 0 8\n3 9 8 0\n", (1, 3), ("named matrix", 9), ("bare matrix", 4)),
    ],
)
def test_two_layouts_that_fit_are_both_named(save, text, ends, first, second):
    with pytest.raises(ValueError, match="two ways") as refusal:
        lengths(save(text), *ends, paths=1)
    for layout, shortest in (first, second):
        assert layout in str(refusal.value)
        assert lengths(save(text), *ends, paths=1, layout=layout, repeats="min") == [shortest]


def test_nodes_that_are_floats_throughout_keep_their_names(save):
    path = save("1.0 2.0 5\n2.0 3.0 5\n")
    assert from_network(path, source=1, target=3.0).arm_labels == ("1.0 > 2.0 > 3.0",)
    assert from_network(save("1 1.1\n1.1 1.10\n"), source=1, target="1.10").n_arms == 1


def test_two_sheets_that_fit_are_refused(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "links.xlsx"
    book.active.append(["a", "b", 3])
    book.create_sheet("new").append(["a", "b", 4])
    book.save(path)
    with pytest.raises(ValueError, match="sheet="):
        lengths(path, "a", "b")
    assert lengths(path, "a", "b", sheet="new") == [4]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a b c\na 1 2\nb 1 3\nc 2 3 0\n", {}, "row 2 lacks a cell"),
        ("1 2 5 9\n2 3 5 9\n3 4 5 9\n1 4 7 9\n", {}, "(?s)diagonal is not 0.*row 1 is not a link"),
        ("Links of March\na b\nb c\n", {}, "row 2 is not a link.*skip_rows="),
        ("a,b\n" * 30 + '"b"x,c\n', {}, "stray quote at or above line 31"),
        ("a b\nb c\n", {"layout": "matrix"}, "has no matrix"),
        ("a b\nb c\n", {"layout": "edges"}, "Did you mean 'edge list'"),
        ("a b\nb c\n", {"skip_rows": 1}, "skip_rows must be a list"),
        ("a b\nb c\n", {"skip_rows": [0]}, "skip_rows must be a whole number of at least 1"),
        ("a b\nb c\n", {"sheet": "new"}, "sheet is for .xlsx"),
        ("*Vertices 2\n", {"skip_rows": [1]}, "are for tables, and table.csv is Pajek"),
    ],
)
def test_a_table_that_no_layout_explains_is_refused(save, text, options, message):
    with pytest.raises(ValueError, match=message):
        lengths(save(text), "a", "c", **options)


@pytest.mark.parametrize(
    ("links", "there", "back"),
    [
        ("*Edges\n2 1 4\n2 3 5\n*Arcs\n1 3 30\n", [9, 30], [9]),
        ("*Arcs\n1 3 30\n*Edges\n2 1 4\n2 3 5\n", [9, 30], [9]),
        ("*Arcslist\n1 2 3\n*Edgeslist\n3 2\n*Arcs\n2 1 7\n", [1, 2], [8]),
        ("*Edges\n% 1 3 1\n1 2 c Blue\n2 3 2.5 c Red\n", [3.5], [3.5]),
        ("*Matrix\n0 1.5 9\n1.5 0 2.25\n0.0 4 0\n", [3.75, 9], [5.5]),
        ("*Edges\n1 3 2\n*Partition kinds\n*Vertices 3\n1\n2\n2\n", [2], [2]),
    ],
)
def test_pajek_sections_under_bare_vertices(save, links, there, back):
    path = save("*Network roads\n*Vertices 3\n" + links)
    assert (lengths(path, 1, 3), lengths(path, 3, 1)) == (there, back)


@pytest.mark.parametrize(
    ("links", "message"),
    [
        ("*Edges\n1 2\n3 4\n", "declares 3 vertices, but has 4"),
        ("*Matrix\n0 1 1\n1 0 1\n", "6 cells for 3 vertices"),
        ("*Edges\n1 3\n*Vertices 2\n*Edges\n1 2\n", r"one network's.*remove \*vertices"),
        ("*Edges\n1 3 far\n", "'far' is not a number"),
    ],
)
def test_pajek_that_does_not_add_up_is_refused(save, links, message):
    with pytest.raises(ValueError, match=message):
        lengths(save("*Vertices 3\n" + links), 1, 3)


def test_one_way_links_are_used_both_ways_on_request():
    with pytest.raises(ValueError, match=r"no path from a to c.*undirected=True"):
        lengths(FILES / "drawn_as_directed.graphml", "a", "c")
    graph = nx.DiGraph([(1, 2, {"km": 3}), (2, 1, {"km": 8})])
    assert lengths(graph, 2, 1) == [8]
    assert lengths(graph, 2, 1, undirected=True, repeats="min") == [3]
    with pytest.raises(ValueError, match="directed or undirected, not both"):
        lengths(graph, 2, 1, directed=True, undirected=True)


def test_gexf_1_3_and_the_default_of_an_attribute(save):
    text = """<gexf xmlns="http://gexf.net/1.3" version="1.3"><graph>
    <attributes class="edge">
      <attribute id="0" title="km" type="double"><default>7</default></attribute>
    </attributes>
    <nodes><node id="a"/><node id="b"/><node id="c"/></nodes>
    <edges><edge source="a" target="b"/><edge source="b" target="c"/></edges>
    </graph></gexf>"""
    assert lengths(save(text), "a", "c") == [14]


def test_a_graphml_key_is_for_all_unless_it_says_otherwise(save):
    path = save("""<graphml>
    <key id="l" attr.name="length" attr.type="double"><default>2</default></key>
    <key id="r" attr.name="region" attr.type="string"><default>west</default></key>
    <graph><node id="a"/><node id="b"/><node id="c"/>
    <edge source="a" target="b"/><edge source="b" target="c"><data key="l">5</data></edge>
    </graph></graphml>""")
    assert lengths(path, "a", "c") == [7]
    assert from_network(path, source="a", target="c", groups="region").agent_labels == ("west",)


def test_links_in_a_nested_graphml_graph_are_not_lost(save):
    text = """<graphml><graph><edge source="a" target="c"/>
    <node id="site"><graph><edge source="a" target="b"/><edge source="b" target="c"/></graph></node>
    </graph></graphml>"""
    with pytest.raises(ValueError, match="links in a nested or second one"):
        lengths(save(text), "a", "c")
    grouped_in_yed = text.replace('"site"', '"site" yfiles.foldertype="group"')
    assert lengths(save(grouped_in_yed), "a", "c") == [1, 2]
