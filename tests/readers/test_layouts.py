"""Small made-up files in the layouts of real ones, read from Python, a study file and a command."""

import gzip
import json
import math
import re
import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from test_networks import EXPECTED, OPTIONS, diamond
from test_tables import COUNTS, EVENTS, means
from typer.testing import CliRunner

from fccma2b_env import Problem, Study, cli, from_network, from_table
from fccma2b_env.cli import commands
from fccma2b_env.readers import files
from fccma2b_env.studies.study_plan import make_plan

pytestmark = pytest.mark.filterwarnings("error")
FILES = Path(__file__).with_name("files")
RATINGS = {"header": False, "arm": 1, "outcome": 2, "rescale": [1, 5]}, {"10": 0.75, "20": 0.125}
TABLES = {
    "no_header.tsv": RATINGS,
    "colons.dat": RATINGS,
    "comment_header.tsv": RATINGS,
    "answers.tsv": (
        {
            "header": False,
            "arm": 0,
            "item": 1,
            "answer": 2,
            "gold_file": str(FILES / "answers_gold.tsv"),
        },
        {"w1": 1, "w2": 0.5},
    ),
    "column_per_arm.csv": ({"wide": True}, {"red": 0.75, "green": 0.25, "blue": 0.25}),
    "column_per_arm_ratings.csv": (
        {"header": False, "wide": True, "arm": [1, 2, 3], "missing": 99, "rescale": [-10, 10]},
        {"1": 0.875, "2": 0.6, "3": 0.125},
    ),
    "row_per_arm.csv": (
        {"successes": "liked", "trials": "shown"},
        {"row 2": 0.75, "row 3": 0, "row 4": 0.5},
    ),
    "frequencies.csv": (
        {"arm": "drug", "outcome": "result", "success": "cured", "weight": "Freq"},
        {"A": 0.9, "B": 0.2},
    ),
    "row_names.txt": ({"arm": "drug", "outcome": "cured"}, {"A": 1, "B": 0.5}),
    "side_by_side.csv": (
        {
            "arm": ["drug1", "drug2"],
            "successes": ["ok1", "ok2"],
            "trials": ["n1", "n2"],
            "agent": "trial",
        },
        {"A": 0.3, "B": 0.6, "C": 0.1},
    ),
    "units.csv": (
        {"arm": "mirror", "outcome": "ping", "rescale": [0, 100], "minimize": True},
        {"north": 0.795, "south": 0.2},
    ),
    "log.parquet": ({"arm": "ad", "outcome": "click"}, {"a": 1, "b": 0.5}),
}
NETWORKS = {
    "link_id_first.csv": (1, 3, [10, 20]),
    "count_line.txt": (0, 2, [10, 20]),
    "matrix.csv": ("north", "south", [25, 50]),
    "bare_matrix.tsv": (0, 3, [30, 55, 70, 70, 125]),
    "pattern.mtx": (1, 3, [1, 2]),
    "pajek.net": ("a", "c", [10, 20]),
    "gephi.gexf": ("a", "c", [10, 20]),
    "defaults.graphml": ("a", "c", [2, 5]),
}


@pytest.fixture(params=["python", "study file", "command"])
def read(request, tmp_path, monkeypatch):
    def through_one_door(kind, path, **options):
        if request.param == "python":
            return (from_table if kind == "table" else from_network)(path, **options)
        pairs = [f"{key}={json.dumps(value)}" for key, value in options.items()]
        if request.param == "study file":
            lines = [f"[problem.{kind}]", f"path = {json.dumps(str(path))}", *pairs]
            (tmp_path / "study.toml").write_text("\n".join(lines))
            return make_plan(Study.load(tmp_path / "study.toml")).points[0].problem
        plans, words = [], ["run", "--data" if kind == "table" else "--graph", str(path)]
        for pair, (key, value) in zip(pairs, options.items(), strict=True):
            words += [f"--{key}", str(value)] if key in ("source", "target") else ["--read", pair]
        monkeypatch.setattr(commands, "run", lambda *given: plans.append(make_plan(*given[:2])))
        CliRunner().invoke(cli.app, words, catch_exceptions=False)
        return plans[0].points[0].problem

    return through_one_door


def lengths(problem):
    return pytest.approx(((1 - problem.means) * 1000).tolist())


@pytest.mark.parametrize("name", TABLES)
def test_a_table(read, name):
    options, expected = TABLES[name]
    assert means(read("table", FILES / name, **options)) == pytest.approx(expected)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network(read, name):
    source, target, expected = NETWORKS[name]
    assert (
        lengths(read("graph", FILES / name, source=source, target=target, deadline=1000))
        == expected
    )


def test_the_keywords_that_settle_a_reading(read):
    options = {"source": 1, "target": 3, "deadline": 1000, "layout": "edge list", "skip_rows": [2]}
    assert lengths(read("graph", FILES / "type_row.csv", undirected=True, **options)) == [10]


def test_graphml_defaults_and_its_declared_encoding(read):
    problem = read("graph", FILES / "defaults.graphml", source="a", target="c", groups="region")
    assert problem.arm_labels[0] == "a > Łódź > c" and problem.agent_labels == ("east", "west")


def test_what_may_be_misread_is_refused(read):
    with pytest.raises(ValueError, match="header="):
        read("table", FILES / "numbers_like_names.tsv", arm="2", outcome="3", rescale=[1, 5])
    with pytest.raises(ValueError, match=r"counts of nodes and links.*skip_rows="):
        read("graph", FILES / "count_line_unweighted.txt", source=4, target=3)
    with pytest.raises(ValueError, match=r"'BERGEN' and 'Bergen' look alike.*merge"):
        read("graph", FILES / "lookalike_nodes.csv", source="Oslo", target="Rome")


@pytest.mark.parametrize("name", ["sndlib.txt", "roads.tntp"])
def test_an_unknown_network_format_is_told_so(read, name):
    with pytest.raises(ValueError, match=f"{name} is not in a known format.*GraphML.*Pajek"):
        read("graph", FILES / name, source=1, target=3)


@pytest.mark.parametrize(
    "content", [b"\x89PNG\r\n\x1a\n" + bytes(99), b'[{"a": "A", "y": 1}]', b"<html>\n<p>a y</p>"]
)
def test_an_unknown_table_format_is_told_so(save, content):
    with pytest.raises(ValueError, match=r"not in a known format.*\.xlsx, Parquet"):
        from_table(save(content), **EVENTS)


def test_ends_name_the_columns_of_nodes(save):
    rows, ends = "7,1,2,5\n8,2,3,5\n9,1,3,20\n", {"source": 1, "target": 3, "deadline": 1000}
    assert lengths(from_network(save(rows), ends=np.array([1, 2]), length="3", **ends)) == [10, 20]
    assert lengths(from_network(save("5,1,2\n5,2,3\n20,1,3\n"), ends=[1, 2], **ends)) == [10, 20]
    with pytest.raises(ValueError, match="length="):
        from_network(save(rows), ends=[1, 2], **ends)
    assert lengths(from_network(save("id,u,v,km\n" + rows), ends=["U", "v"], **ends)) == [10, 20]
    for options, message in (({}, "in ends="), ({"ends": ["u", "w"]}, "the columns are 'id'")):
        with pytest.raises(ValueError, match=message):
            from_network(save("id,u,v,km\n" + rows), **ends | options)


def test_a_matrix_is_read_by_its_names_and_a_short_edge_list_is_none(save):
    ends = {"source": "a", "target": "c", "deadline": 1000}
    assert lengths(
        from_network(save("Pings\n;c;a;b\na;50;1;10\nb;15;10;2\nc;1;9;15\n"), **ends)
    ) == [25, 50]
    assert lengths(
        from_network(save("0 1 2\n1 2 5\n2 0 3\n"), source=0, target=2, deadline=1000)
    ) == [3, 7]


def test_a_frame_of_latencies_serves_as_delays():
    expected = [[0, 10, 50], [10, 0, 15], [50, 15, 0]]
    frame = pd.read_csv(FILES / "matrix.csv", index_col=0)
    for given in (frame, frame.reset_index(), frame[["south", "north", "middle"]]):
        assert Problem(delay=given).delays.tolist() == expected


def test_weights_count_graded_outcomes_and_units_must_agree(save):
    weighted = from_table(save("a,y,n\nA,0.5,2\nA,1,1\nB,0,1\nA,0.5,1\n"), weight="n", **EVENTS)
    assert weighted == Problem(outcomes=[[0.5, 0.5, 0.5, 1], [0]], arm_labels=["A", "B"])
    with pytest.raises(ValueError, match=r"row 3.*mixes the units ms and s"):
        from_table(save("a,y\nA,20ms\nB,1.5 s\n"), rescale=True, **EVENTS)
    with pytest.raises(ValueError, match=r"row 4.*mixes the units none and k"):
        from_table(save("a,y\nA,0\nA,1.5k\nB,500\n"), rescale=True, **EVENTS)
    with pytest.raises(ValueError, match="mix the units none and k"):
        from_table(save("p,q\n2k,500\n"), wide=True, rescale=True)


@pytest.mark.parametrize("ids", [(1, 2, 3), (101, 107, 250)])
def test_a_column_that_may_number_the_rows_is_no_arm(save, ids):
    path = save("user,p,q\n{},5,1\n{},,3\n{},5,2\n".format(*ids))
    with pytest.raises(ValueError, match=r"'user' may number the rows.*arm="):
        from_table(path, wide=True, rescale=True)
    assert means(from_table(path, wide=True, rescale=True, arm=["p", "q"])) == {"p": 1, "q": 0.25}


def test_row_numbers_that_cannot_be_results_need_no_keyword(save):
    path = save("user,p,q\n1,1,0\n2,1,1\n3,0,0\n4,1,0\n")
    assert means(from_table(path, wide=True)) == {"p": 0.75, "q": 0.25}


def test_totals_are_no_arm_where_each_row_is_one(read):
    with pytest.warns(UserWarning, match="a total of the others.*row 5"):
        problem = read("table", FILES / "total_as_arm.csv", successes="opened", trials="sent")
    assert problem.means.tolist() == [0.3, 0.1, 0.1]


@pytest.mark.parametrize(
    ("rows", "row"),
    [("x,1,10\ny,3,10\nboth,4,20\n", 4), ("x,1,10\nSubtotal,1,10\ny,3,10\nz,5,10\n", 3)],
)
def test_a_row_that_may_be_a_total_needs_skip_rows(save, rows, row):
    path = save("a,s,n\n" + rows)
    with pytest.raises(ValueError, match=rf"may be a total.*skip_rows=\[{row}\]"):
        from_table(path, **COUNTS)
    assert from_table(path, skip_rows=[], **COUNTS).n_arms == rows.count("\n")
    assert from_table(path, skip_rows=[row], **COUNTS).n_arms == rows.count("\n") - 1


def test_a_total_on_top_that_adds_up_is_left_out(save):
    with pytest.warns(UserWarning, match="a total of the others"):
        problem = from_table(save("a,s,n\nTotal,4,20\nx,1,10\ny,3,10\n"), **COUNTS)
    assert means(problem) == {"x": 0.1, "y": 0.3}


def test_a_wide_table_loses_its_names_of_rows_and_its_totals(save):
    problem = from_table(save("who,p,q\nx,up,up\ny,up,no\nz,up,\n"), wide=True, success="up")
    assert means(problem) == {"p": 1, "q": 0.5}
    path = save("p,q\n5,1\n5,3\n10,4\n")
    with pytest.raises(ValueError, match=r"skip_rows=\[4\]"):
        from_table(path, wide=True, rescale=True, arm=["p", "q"])
    problem = from_table(path, wide=True, rescale=True, skip_rows=[4])
    assert means(problem) == {"p": 1, "q": 0.25}
    assert means(from_table(save("p,q\n0,1\n1,0\n1,1\n0,0\n"), wide=True)) == {"p": 0.5, "q": 0.5}


@pytest.mark.parametrize("separator", [";", "\t", "|", "::", " "])
def test_decimal_commas_without_a_header(save, separator):
    text, mark = "A 0,5\nB 0,25\n".replace(" ", separator), "," if separator == " " else None
    problem = from_table(save(text), header=False, arm=0, outcome=1, decimal=mark)
    assert means(problem) == {"A": 0.5, "B": 0.25}


def test_a_first_row_that_may_be_no_header_gets_the_keyword(read):
    ratings = {"rescale": [1, 5], "arm": "book", "outcome": "stars"}
    with pytest.raises(ValueError, match=r"'#reader', 'book', 'stars'.*header=False"):
        read("table", FILES / "two_comments.tsv", **ratings)
    problem = read("table", FILES / "two_comments.tsv", **RATINGS[0])
    assert means(problem) == {"10": 0.75, "20": 0}
    with pytest.raises(ValueError, match="header=True or False"):
        read("table", FILES / "wide_no_header.csv", wide=True)
    problem = read("table", FILES / "wide_no_header.csv", wide=True, header=False)
    assert problem.means == pytest.approx([0.4, 0.3, 0.8])


def test_no_row_without_a_header_is_lost_in_silence(save):
    options = {"header": False, "wide": True}
    assert means(from_table(save("1,\n0,1\n0,0\n1,0\n"), **options))["0"] == 0.5
    with pytest.raises(ValueError, match=r"skip_rows=\[1\]"):
        from_table(save("1\n0,1\n0,0\n1,0\n"), **options)


@pytest.mark.parametrize("written", ["99", "99.000", "9.9e1", "+99"])
def test_a_missing_number_however_it_is_written(save, written):
    text = f"a,y\nA,1.5\nA,{written}\nB,3.5\n"
    with pytest.warns(UserWarning, match="Skipped 1 row"):
        assert means(from_table(save(text), missing=99, rescale=True, **EVENTS)) == {"A": 0, "B": 1}


def test_long_and_multi_line_cells_in_other_columns(save):
    text = f'a,remark,y\nA,"{"word, " * 25_000}",1\nB,"one\n\ntwo",0\nB,,1\n'
    assert means(from_table(save(text), **EVENTS)) == {"A": 1, "B": 0.5}
    assert (
        "B/one\n\ntwo"
        in from_table(
            save(text), arm=["a", "remark"], outcome="y", merge={"remark": {"": "-"}}
        ).arm_labels
    )
    with pytest.raises(ValueError, match="stray quote"):
        from_table(save("a,y\n" + "A,1\n" * 300 + '"B,0\nC,1\n"D,1\n'), **EVENTS)


@pytest.mark.parametrize("separator", [",", "\t", "|", " "])
@pytest.mark.parametrize("cell", ['"B"x', '""B', '"B,"x', '"B""x"y'])
def test_a_stray_quote_is_refused_however_late(save, cell, separator):
    text = "a,y\n" + '"A",1\n' * 300 + '5",0\n"say ""B""",0\n'
    problem = from_table(save(text.replace(",", separator)), **EVENTS)
    assert means(problem) == {'5"': 0, "A": 1, 'say "B"': 0}
    with pytest.raises(ValueError, match="stray quote at or above line 304"):
        from_table(save(f"{text}{cell},0\n".replace(",", separator)), **EVENTS)


def test_an_edge_list_with_commas_and_two_attributes(tmp_path):
    nx.set_edge_attributes(graph := diamond(), "fibre, old", "kind")
    nx.write_edgelist(graph, tmp_path / "links.csv", delimiter=",")
    assert from_network(tmp_path / "links.csv", **OPTIONS) == EXPECTED


def test_a_strict_open_xml_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "y"], ["A", 1], ["B", 0]):
        book.active.append(row)
    book.save(tmp_path / "usual.xlsx")
    with (
        zipfile.ZipFile(tmp_path / "usual.xlsx") as usual,
        zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as strict,
    ):
        for name in usual.namelist():
            old = rb"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/"
            strict.writestr(name, re.sub(old, rb"purl.oclc.org/ooxml/\1/", usual.read(name)))
    assert means(from_table(tmp_path / "strict.xlsx", **EVENTS)) == {"A": 1, "B": 0}


@pytest.mark.parametrize("padding", ["", "x"])
@pytest.mark.parametrize(
    ("encoding", "one", "other", "size"),
    [
        ("utf-16-le", "Москва", "Казань", 20),
        ("gbk", "北京市广告", "上海市横幅", 2**20 + 999),
        ("cp932", "東京のバナー", "おおさか広告", 2**20 + 999),
    ],
)
def test_other_scripts(save, encoding, one, other, size, padding):
    pair = f"{one},1,\n{other},0,\n"
    text = f"a,y,z{padding}\n" + pair * math.ceil(size / len(pair.encode(encoding)))
    assert means(from_table(save(text.encode(encoding)), **EVENTS)) == {one: 1, other: 0}


def test_parquet_without_an_engine(monkeypatch):
    monkeypatch.setattr(pd, "read_parquet", lambda path: __import__("no_such_engine"))
    with pytest.raises(ImportError, match="pip install pyarrow"):
        from_table(FILES / "log.parquet", **EVENTS)


def test_each_limit_names_the_file(save, monkeypatch):
    for content, limit in ((b"a" * 22 * 10**6, "20.0 MB"), (b"a,y" + b",z" * 10**5, "100,000 col")):
        with pytest.raises(ValueError, match=f"big.gz passes the limit of {limit}"):
            from_table(save(gzip.compress(content, 1), "big.gz"), **EVENTS)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10**5)
    with pytest.raises(ValueError, match=r"big\.gz passes the limit of 100\.0 kB, unpacked"):
        from_network(save(gzip.compress(b"a b\n" * 10**5), "big.gz"), source="a", target="b")
    for text in ("a." * 99 + "a = 1", "a = " + "[" * 99 + "]" * 99, "#" * 21 * 10**6):
        with pytest.raises(ValueError, match=r"deep\.toml passes the limit"):
            Study.load(save(text, "deep.toml"))
    assert Study.load(save(f'title = "{"[." * 99}"', "flat.toml")).title == "[." * 99


def test_a_cell_too_many_and_a_unit_are_refused(save):
    with pytest.raises(ValueError, match="row 2 has 3 cells and the header has 2"):
        from_table(save("a\ty\nA\t10\t1\nB\t30\t0\n"), **EVENTS)
    with pytest.raises(ValueError, match="unit 'percent'"):
        from_table(save("a,y\nA,0.5 percent\nB,1 percent\n"), **EVENTS)
    problem = from_table(save("a,y\nA,5k\nB,1k\n"), rescale=[0, 10], **EVENTS)
    assert means(problem) == {"A": 0.5, "B": 0.1}


@pytest.mark.parametrize(
    ("text", "keyword"),
    [
        ("source,a\na,target\nsource,target\nsource,b\nb,target\n", "skip_rows="),
        ("from,to\nsource,#1\n#1,target\nsource,target\n", "skip_rows="),
        ("Source,Target,Type\nsource,target,Directed\n", "undirected="),
    ],
)
def test_links_that_may_be_lost_or_turned_are_refused(save, text, keyword):
    with pytest.raises(ValueError, match=keyword):
        from_network(save(text), source="source", target="target")


def test_an_edge_list_that_ends_in_one_nodes_links_is_no_matrix(save):
    rows = "A,C,7,1\nC,E,1,1\nA,B,1,1\nB,C,2,1\nB,D,3,1\nB,E,9,1\n"
    path = save("source,target,weight,ms\n" + rows)
    assert from_network(path, source="A", target="E", length="weight").n_arms == 4


def test_a_log_of_pings_must_say_what_its_repeats_mean(read):
    options = {"source": "ash", "target": "elm", "deadline": 1000}
    with pytest.raises(ValueError, match="repeats="):
        read("graph", FILES / "ping_log.csv", **options)
    assert lengths(read("graph", FILES / "ping_log.csv", repeats="mean", **options)) == [20, 40]
    assert lengths(read("graph", FILES / "ping_log.csv", repeats="min", **options)) == [2, 19]


def test_a_second_table_is_not_joined_to_the_first(read):
    with pytest.raises(ValueError, match=r"second table.*row 6"):
        read("table", FILES / "two_tables.csv", wide=True)


def test_each_site_can_have_its_own_means(read):
    options = {"arm": "drug", "outcome": "cured", "agent": "site", "personal": 1}
    with pytest.raises(ValueError, match=r"by.agent"):
        read("table", FILES / "sites_differ.csv", **options)
    problem = read("table", FILES / "sites_differ.csv", by_agent=True, **options)
    assert problem.agent_labels == ("north", "south")
    assert problem.means.tolist() == [[1, 0.5], [0, 1]]


def test_a_column_of_dates_names_the_rows(read):
    expected = pytest.approx({"ferry": 0.7, "tram": 0.3})
    assert means(read("table", FILES / "wide_dates.csv", wide=True)) == expected
    frame = pd.read_csv(FILES / "wide_dates.csv", index_col="day", parse_dates=True)
    assert means(from_table(frame, wide=True)) == expected


def test_counts_side_by_side_are_named_after_their_columns(read):
    columns = {"successes": ["cured_drug", "cured_placebo"], "trials": ["n_drug", "n_placebo"]}
    problem = read("table", FILES / "counts_side_by_side.csv", **columns)
    assert means(problem) == {"cured_drug": 0.6, "cured_placebo": 0.3}


def test_the_rows_of_a_wide_table_can_be_replayed(read):
    problem = read("table", FILES / "wide_dates.csv", wide=True, replay=True)
    assert (problem.horizon, problem.arm_labels) == (3, ("ferry", "tram"))
    assert problem.payoff.table.tolist() == [[0.6, 0.2], [0.8, 0.4], [0.7, 0.3]]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["wide_dates.csv", "--wide", "--replay"], [0.7, 0.3]),
        (
            ["sites_differ.csv", "--arm=drug", "--outcome=cured", "--agent=site", "--by-agent"],
            [[1, 0.5], [0, 1]],
        ),
    ],
)
def test_replay_and_by_agent_have_flags(tmp_path, words, expected):
    command = ["run", "--data", str(FILES / words[0]), *words[1:], "--set", "horizon=3"]
    command += ["--runs", "2", "--workers", "1", "--out", str(tmp_path)]
    CliRunner().invoke(cli.app, command, catch_exceptions=False)
    stored = json.loads((tmp_path / "study.json").read_text())["points"][0]["problem"]
    assert np.allclose(Problem(**stored).means, expected)


CLICKS = {"arm": "item", "outcome": "click"}
BLANKS = "item,click\n" + "a,1\n" * 2 + "a,\n" * 98 + "b,1\n" * 30 + "b,\n" * 70
ONE_OSLO = "item,click\n" + "Oslo,0\n" * 3 + "OSLO,1\n" + "Bergen,1\nBergen,0\n"


@pytest.mark.parametrize(
    ("text", "options", "settling", "expected"),
    [
        (
            "item,click\na,0.5%\nb,0.8\n",
            CLICKS,
            {"merge": {"click": {"0.8": "0.8%"}}},
            [0.005, 0.008],
        ),
        (
            "item,CTR %\na,0.5\nb,0.8\n",
            {"arm": "item", "outcome": "CTR %"},
            {"rescale": [0, 100]},
            [0.005, 0.008],
        ),
        (BLANKS, CLICKS, {"merge": {"click": {"": 0}}}, [0.02, 0.3]),
        (ONE_OSLO, CLICKS, {"merge": {"item": {"OSLO": "Oslo"}}}, [0.5, 0.25]),
        (ONE_OSLO, CLICKS, {"merge": {"item": {}}}, [0.5, 1, 0]),
        (
            "item,s,n\nnone,1,4\ntotal,5,10\n",
            COUNTS | {"arm": "item"},
            {"skip_rows": []},
            [0.25, 0.5],
        ),
        ("item,s,n\na,1,4\na,,4\n", COUNTS | {"arm": "item"}, {"merge": {"s": {"": 0}}}, [0.125]),
    ],
)
def test_a_table_with_two_readings_names_the_keyword(save, text, options, settling, expected):
    with pytest.raises(ValueError, match=f"{next(iter(settling))}="):
        from_table(save(text), **options)
    assert from_table(save(text), **options, **settling).means == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "ends", "settling", "expected"),
    [
        ("from,to,rtt_ms,cost\nA,B,50,1\nA,C,5,9\nC,B,5,9\n", "AB", {"length": "rtt_ms"}, [10, 50]),
        ("from,to,length\n1,2,10\n2,3,10\n1,NA,1\n3,NA,1\n", "13", {"skip_rows": [4, 5]}, [20]),
        ("5 4\n1 2\n2 3\n3 5\n3 4\n", "14", {"skip_rows": [1]}, [3]),
        (
            ",A,B,D,Total\nA,0,5,0,5\nB,5,0,7,12\nD,0,7,0,7\nTotal,5,12,7,24\n",
            "AD",
            {"skip_rows": [5]},
            [12],
        ),
    ],
)
def test_a_network_with_two_readings_names_the_keyword(save, text, ends, settling, expected):
    options = {"source": ends[0], "target": ends[1], "deadline": 1000}
    with pytest.raises(ValueError, match=f"{next(iter(settling))}="):
        from_network(save(text), **options)
    assert lengths(from_network(save(text), **options, **settling)) == expected


@pytest.mark.parametrize(
    ("text", "advice"),
    [("a -> b\nb -> c\n", "arrows"), ("a b c d\nb c\nc d e\n", "read_adjlist")],
)
def test_arrows_and_adjacency_lists_get_advice_that_fits(save, text, advice):
    with pytest.raises(ValueError, match=advice):
        from_network(save(text), source="a", target="c")


def test_the_note_names_every_column_that_was_rescaled():
    frame = pd.DataFrame({"red": [4.0, 5.0, 4.5], "green": [1.0, 2.5, 2.0], "blue": [9.0, 7.5, 8]})
    notes = from_table(frame, wide=True, rescale=True).notes
    (note,) = (note for note in notes if "[1, 9]" in note)
    assert all(name in note for name in frame)


ROUNDS = pd.DataFrame({"p": [1, 0, 1, 1, 0, 1, 1, 1], "q": [0, 0, 1, 0, 1, 0, 0, 0]})
DAYS = pd.date_range("2024-01-01", periods=8)


@pytest.mark.parametrize(
    "text",
    [
        ROUNDS.assign(round=range(1, 9)).to_csv(index=False),
        ROUNDS.assign(round=range(8, 0, -1)).iloc[:, ::-1].to_csv(index=False),
        ROUNDS.assign(day=DAYS, remarks="checked").to_csv(),
        pd.concat([ROUNDS, ROUNDS.mean().to_frame("mean").T]).to_csv(),
    ],
    ids=["rounds last", "rounds falling", "index and dates", "a row of means"],
)
def test_what_numbers_or_sums_the_rounds_is_no_arm_and_no_slot(save, text, recwarn):
    assert means(from_table(save(text), wide=True, rescale=True)) == {"p": 0.75, "q": 0.25}
    assert from_table(save(text), wide=True, replay=True).horizon == 8


@pytest.mark.parametrize(
    "frame",
    [ROUNDS.assign(Total=ROUNDS.p + ROUNDS.q), ROUNDS.assign(t=ROUNDS.index / 10).iloc[:, ::-1]],
    ids=["total", "time"],
)
def test_a_column_that_may_be_no_arm_is_refused(frame):
    with pytest.raises(ValueError, match="arm="):
        from_table(frame, wide=True, rescale=True)


def test_merged_cells_are_not_skipped(tmp_path):
    index = pd.MultiIndex.from_product([["x", "y"], ["north", "south"]], names=["a", "site"])
    pd.DataFrame({"s": [1, 2, 3, 4], "n": 10}, index).to_excel(tmp_path / "merged.xlsx")
    with pytest.raises(ValueError, match="merged cells"):
        from_table(tmp_path / "merged.xlsx", **COUNTS)
