"""from_table: each form of table, the ways that people save one, and what is refused."""

import gzip
from collections import defaultdict

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fccma2b_env import Problem, from_table
from fccma2b_env.readers import grids

pytestmark = pytest.mark.filterwarnings("error")

LOG = """site,drug,score
Zürich,Café crème,0.25
Oslo,B,0.5
Oslo,Café crème,0.125
Oslo,B,1
"""
LOG_OPTIONS = {"arm": "drug", "outcome": "score", "agent": "site"}
LOG_PROBLEM = Problem(
    outcomes=[[0.5, 1], [0.125, 0.25]],
    arm_labels=["B", "Café crème"],
    agent_labels=["Oslo", "Zürich"],
    local_arms=[[0, 1], [1]],
    rates=[1, 1 / 3],
)
EVENTS = {"arm": "a", "outcome": "y"}
COUNTS = {"arm": "a", "successes": "s", "trials": "n"}


def means(problem):
    return dict(zip(problem.arm_labels, problem.means.tolist(), strict=True))


def aligned(text):
    rows = (line.split(",") for line in text.splitlines())
    return "\n".join("".join(cell.ljust(14) for cell in row) for row in rows)


SAVED = {
    "clean": LOG,
    "semicolons": LOG.replace(",", ";"),
    "decimal commas": LOG.replace(",", ";").replace(".", ","),
    "tabs": LOG.replace(",", "\t"),
    "bars": LOG.replace(",", " | "),
    "aligned": aligned(LOG),
    "single spaces": LOG.replace("Café crème", '"Café crème"').replace(",", " "),
    "byte-order mark": LOG.encode("utf-8-sig"),
    "utf-16": LOG.replace(",", "\t").encode("utf-16"),
    "utf-16 unmarked": LOG.encode("utf-16-le"),
    "windows-1252": LOG.replace("\n", "\r\n").encode("cp1252"),
    "old mac": LOG.replace("\n", "\r"),
    "gzip": gzip.compress(LOG.encode(), mtime=0),
    "header case": LOG.replace("site,drug,score", "Site ,DRUG, Score"),
    "title": "Table of site drug score\nExported:,today\n\n" + LOG,
    "blank rows": LOG.replace("0.5\n", "0.5\n\n,,\n  \n") + "\n\n",
    "percentages": LOG.replace("0.25", "25%")
    .replace("0.125", "12.5 %")
    .replace("0.5", "50%")
    .replace("B,1", "B,100%"),
    "decomposed accent": LOG.replace("é", "e\u0301", 1),
    "other row order": "\n".join([LOG.splitlines()[0], *LOG.splitlines()[:0:-1]]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_is_the_same_problem(save, form):
    assert from_table(save(SAVED[form]), **LOG_OPTIONS) == LOG_PROBLEM


def test_a_frame_is_the_same_problem_also_with_arms_in_its_index(save):
    frame = pd.read_csv(save(LOG))
    assert from_table(frame, **LOG_OPTIONS) == LOG_PROBLEM
    assert from_table(frame.set_index(["site", "drug"]), **LOG_OPTIONS) == LOG_PROBLEM


def test_missing_values_in_a_frame_are_skipped_and_do_not_change_labels():
    frame = pd.DataFrame({"a": [1, 2, None, 2], "y": pd.array([True, False, True, None])})
    with pytest.warns(UserWarning, match="Skipped 1 row") as caught:
        assert means(from_table(frame, **EVENTS)) == {"1": 1, "2": 0}
    assert len(caught) == 2


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "trial.XLSX"
    book.active.append(["Notes on the trial"])
    sheet = book.create_sheet("May")
    for row in (["Results"], [], [None, "a", "y"], [None, 7, 0.5], [None, 7, "0.25"], [None, 7, 1]):
        sheet.append(row)
    sheet["B6"].number_format = "000"
    book.save(path)
    assert means(from_table(path, **EVENTS)) == {"007": 1, "7": 0.375}
    book.copy_worksheet(sheet)["C6"] = 0
    book.save(path)
    with pytest.raises(ValueError, match="sheet="):
        from_table(path, **EVENTS)
    assert means(from_table(path, sheet="May Copy", **EVENTS))["007"] == 0


def test_a_late_accent_decides_the_encoding(save):
    text = "a,y,remark\n" + f"A,1,{'plain words ' * 90}\n" * 1000 + "Café,0,\n"
    assert from_table(save(text.encode("cp1252")), **EVENTS).arm_labels == ("A", "Café")
    assert means(from_table(save("a,y\nЯ,1".encode("cp1251")), encoding="cp1251", **EVENTS))["Я"]


def test_a_log_in_many_batches_agrees_with_plain_loops(save, monkeypatch):
    monkeypatch.setattr(grids, "_CELLS_AT_ONCE", 500)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.integers(40, size=900), "y": rng.random(900)})
    frame["site"] = rng.geometric(0.3, 900)
    scores, used = defaultdict(list), defaultdict(list)
    for arm, score, site in frame.itertuples(index=False):
        scores[arm].append(score)
        used[site].append(arm)
    busiest = max(map(len, used.values()))
    expected = Problem(
        outcomes=[scores[arm] for arm in range(40)],
        agent_labels=sorted(used),
        local_arms=[set(used[site]) for site in sorted(used)],
        rates=[len(used[site]) / busiest for site in sorted(used)],
    )
    for source in (frame, save(frame.to_csv(index=False))):
        assert from_table(source, agent="site", **EVENTS) == expected
    with pytest.raises(ValueError, match=r"row 902, column 'y'.*decimal mark"):
        from_table(save(frame.to_csv(index=False, sep=";") + "1;0,5;1"), **EVENTS)


def test_labels_stay_as_typed(save):
    problem = from_table(save("a,y\n007,yes\n7,No\nNA,TRUE\nNA,0\n10,y\n"), **EVENTS)
    assert list(means(problem).items()) == [("007", 1), ("7", 0), ("10", 1), ("NA", 0.5)]
    assert problem.reward_distribution == "bernoulli"
    assert problem.local_arms is None


def test_counts_add_up_by_arm_and_weigh_agents_by_trials(save):
    path = save('site,a,s,n\nX,A,300,"1,000"\nX,B,10,"1,000"\nY,A,0,500\n')
    problem = from_table(path, agent="site", minimize=True, **COUNTS)
    assert means(problem) == {"A": 0.8, "B": 0.99}
    assert (problem.local_arms, problem.rates.tolist()) == (((0, 1), (0,)), [1, 0.25])


@pytest.mark.parametrize("trials", ["1.200", "1 200", "1\u202f200", "1'200", "1200,0", "1,2E3"])
def test_thousands_in_counts(save, trials):
    assert means(from_table(save(f"a;s;n\nA;300;{trials}\n"), **COUNTS)) == {"A": 0.25}


def test_five_thousand_arms(save):
    path = save("a,s,n\n" + "".join(f"ad {arm},{arm},5000\n" for arm in range(5000)))
    instance = from_table(path, **COUNTS).instance(seed=0)
    assert instance.means.tolist() == [arm / 5000 for arm in range(5000)]
    assert instance.local.any(axis=0).all()


def test_arms_span_columns_and_codes_merge(save):
    path = save("p,q,y\nY,H,dead\nY,M,alive\nY,M,Cured\nY,M,alive\nN,M,dead\n")
    problem = from_table(
        path, arm=["p", "q"], outcome="y", success=["alive", "cured"], merge={"q": {"H": "M"}}
    )
    assert means(problem) == {"N/M": 0, "Y/M": 0.75}
    assert "'dead' as 0" in problem.describe()
    slashes = from_table(save("p,q,y\na/b,c,1\na,b/c,0\n"), arm=["p", "q"], outcome="y")
    assert slashes.n_arms == 2


def test_rescaling_is_on_request(save):
    path = save("a,y\nA,10\nA,20\nB,50\nB,30\n")
    assert means(from_table(path, rescale=True, **EVENTS)) == {"A": 0.125, "B": 0.75}
    lowest = from_table(path, rescale=[0, 80], minimize=True, **EVENTS)
    assert lowest.outcomes[0].values.tolist() == [0.75, 0.875]


def test_the_decimal_option_settles_an_ambiguous_number(save):
    path = save("a;y\nA;1.500\n")
    assert from_table(path, rescale=[0, 3000], decimal=",", **EVENTS).means[0] == 0.5
    assert from_table(path, rescale=[0, 3], decimal=".", **EVENTS).means[0] == 0.5


def test_a_table_of_rates_gives_noisy_rewards(save):
    problem = from_table(save("a,y\nA,1.1%\nB,3%\n"), **EVENTS)
    assert (means(problem), problem.reward_distribution) == ({"A": 0.011, "B": 0.03}, "bernoulli")


@pytest.mark.parametrize(
    ("rows", "sentence"),
    [
        ("A,1,\nA,1,NA\n", r"Skipped 2 rows .*no value in 'n'.*row 4"),
        (",1,5\n", r"Skipped 1 row .*no value in 'a'"),
        ("A,0,0\n", "0 trials"),
        ("a,s,n\n", "the header again"),
        ("Source: our records\n", "a single cell"),
        ("Total,4,14\n", "a total of the others"),
    ],
)
def test_skipped_rows_are_counted_and_reported(save, rows, sentence):
    with pytest.warns(UserWarning, match=sentence) as caught:
        problem = from_table(save("a,s,n\nA,1,4\nB,3,10\n" + rows), **COUNTS)
    assert means(problem) == {"A": 0.25, "B": 0.3}
    assert str(caught[0].message) in problem.notes
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("text", "sentence", "n_arms"),
    [
        ("a,s,n\nA,1,4\nB,0,0\nC,0,5\n", "No row is left for 'B'", 2),
        ("a,s,n,year\nA,1,4,2020\nB,10,2021\n", "shorter than the header, from row 3", 2),
    ],
)
def test_lost_arms_and_short_rows_are_pointed_out(save, text, sentence, n_arms):
    with pytest.warns(UserWarning) as caught:
        assert from_table(save(text), **COUNTS).n_arms == n_arms
    assert sentence in str(caught[-1].message)


@pytest.mark.parametrize("row", ["B,,10", "B,3,"])
def test_an_arm_with_half_a_count_is_left_out_only_on_request(save, row):
    path = save(f"a,s,n\nA,1,4\n{row}\nC,0,5\n")
    with pytest.raises(ValueError, match=r"(?i)row 3.*missing="):
        from_table(path, **COUNTS)
    with pytest.warns(UserWarning):
        assert means(from_table(path, missing="", **COUNTS)) == {"A": 0.25, "C": 0}
    with pytest.warns(UserWarning):
        problem = from_table(save(f"a,s,n\nA,1,4\n{row}\nB,1,2\nC,0,5\n"), **COUNTS)
    assert means(problem) == {"A": 0.25, "B": 0.5, "C": 0}


CROWDS = {
    "long": (
        "w,i,said,gold\nAl,1,yes,1\nAl,2,yes,0\nAl,3,No,0\nAl,4,no,0\nBo,1,1.0,1\nBo,2,0,0\n",
        {"arm": "w", "answer": "said"},
    ),
    "long, gold given once": (
        "w,i,said,gold\nAl,1,1,1\nAl,2,1,0\nAl,3,0,0\nAl,4,0,0\nBo,1,1,\nBo,2,0,\n",
        {"arm": "w", "answer": "said", "item": "i"},
    ),
    "long, gold file": (
        "w,i,said\nAl,1,1\nAl,2,1\nAl,3,0\nAl,4,0\nBo,2,0\nBo,1,1\n",
        {"arm": "w", "answer": "said", "item": "i", "gold_file": True},
    ),
    "columns": ("i,Bo,Al,gold\n1,1,1,1\n2,0,1,0\n3,,0,0\n4,,0,0\n", {"wide": True, "item": "i"}),
    "listed columns": (
        "i,Bo,Al,gold\n1,1,1,1\n2,0,1,0\n3,,0,0\n4,,0,0\n",
        {"wide": True, "arm": ["Al", "Bo"]},
    ),
    "columns, gold file": (
        "i,Al,Bo\n1,1,1\n2,1,0\n3,0,\n4,0,\n",
        {"wide": True, "item": "i", "gold_file": True},
    ),
    "rows": ("w,1,2,3,4\nAl,1,1,0,0\nGold,1,0,0,0\nBo,1,0,,\n", {"wide": "rows", "arm": "w"}),
    "rows, gold file": (
        "w,1,2,3,4\nAl,1,1,0,0\nBo,1,0,,\n",
        {"wide": "rows", "arm": "w", "item": "i", "gold_file": True},
    ),
}


@pytest.mark.parametrize("shape", CROWDS)
def test_answers_in_every_shape(save, shape):
    text, options = CROWDS[shape]
    if "gold_file" in options:
        options = options | {"gold_file": save("gold;i\n0;4\n0;3\n0;2\n1;1\n", "gold.csv")}
    assert means(from_table(save(text), gold="gold", **options)) == {"Al": 0.75, "Bo": 1}


def test_answers_without_gold_and_columns_of_ids_are_left_out(save):
    path = save("id,Al,gold\nq1,cat,cat\nq2,dog,dog\nq3,cat,\n")
    with pytest.warns(UserWarning) as caught:
        assert means(from_table(path, wide=True, gold="gold")) == {"Al": 1}
    assert "Skipped 1 answer" in str(caught[0].message)


def test_settings_override_what_was_derived(save):
    path = save(LOG)
    assert from_table(path, periods=[2, 5], **LOG_OPTIONS).rates.tolist() == [0.5, 0.2]
    assert from_table(path, schedule=np.ones((2, 9)), **LOG_OPTIONS).horizon == 9
    for typo, meant in (("minimise", "minimize"), ("horizn", "horizon")):
        with pytest.raises(TypeError, match=f"Did you mean '{meant}'"):
            from_table(path, **LOG_OPTIONS, **{typo: 1})


ANSWERS = {"arm": "w", "answer": "said", "gold": "g"}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Title\n\nb;y;z\nA;1;2\n", EVENTS, "no column 'a'.*'b', 'y', 'z'"),
        ("a,y,y\nA,1,0\n", EVENTS, "2 columns named 'y'"),
        ("a,s,n\nA,1,2\n\nB,7,5\n", COUNTS, "row 4.*7 successes.*5 trials"),
        ("a,s,n\nA,0.5,2\n", COUNTS, "row 2.*not a count"),
        ("a,s,n\nA,-1,2\n", COUNTS, "row 2.*not a count"),
        ("a,s,n\nA,100%,2\n", COUNTS, "row 2.*not a whole number"),
        ("a,y\nA,1\nB,45\n", EVENTS, r"row 3.*45 is outside \[0, 1\].*rescale"),
        ("a,y\nA,1\nB,45\n", EVENTS | {"rescale": [0, 10]}, "row 3.*outside rescale"),
        ("a,y\nA,45%\nB,50%\n", EVENTS | {"rescale": [0, 100]}, "45% is read as 0.45"),
        ("a,y\nA,3\nB,3\n", EVENTS | {"rescale": True}, "Every value"),
        ("a,y\nA,1\nB,inf\n", EVENTS | {"rescale": True}, "row 3.*finite"),
        ("a;y\nA;1.234\nB;7\n", EVENTS | {"rescale": True}, "row 2.*1.234 or 1234.*decimal="),
        ("a,y\nA,0,5\nB,0,25\n", EVENTS, "row 2 has 3 cells"),
        ("a   x   y\nA   1   0\nB   0   1\nC       1\n", EVENTS, "row 4 has 2 cells"),
        ('a,y\nA,1\n"B,0\nC,1\n', EVENTS, "stray quote"),
        ("a,y\nA,1\nA,cured\n", EVENTS, "row 3.*'cured'.*success="),
        ("a,y\nA,cured\n", EVENTS | {"success": "curd"}, "values in 'y' are 'cured'"),
        ("a,y\nA,1\n", EVENTS | {"merge": {"a": {"Z": "A"}}}, "'Z', which is not in column"),
        ("a,y,z\nA,1,1\n", EVENTS | {"merge": {"z": {1: 0}}}, "not used"),
        ("a,y\nA,1\n", EVENTS | {"trials": "y"}, "trials has no meaning"),
        ("a,y\nA,1\n", EVENTS | {"minimize": "false"}, "true or false"),
        ("a,y\nA,1\n", EVENTS | {"agent": "A"}, "named twice"),
        ("a,y\nA,1\n", {"arm": "a"}, "outcome="),
        ("a,y\nA,1\n", {"outcome": "y"}, "needs arm"),
        ("a,y\nA,\n", EVENTS, "No row"),
        ("a,y\n", EVENTS, "no data rows"),
        ("", EVENTS, "empty"),
        ("\n \n", EVENTS, "blank"),
        (b"\xd0\xcf\x11\xe0\xa1", EVENTS, "Save it as .xlsx"),
        (b"PK\x03\x04cut short", EVENTS, "not a readable .xlsx"),
        (gzip.compress(LOG.encode(), mtime=0)[:-9], EVENTS, "damaged gzip"),
        (b"a,y\n\xe9,1\n", EVENTS | {"encoding": "utf-8"}, "not utf-8 text"),
        ("w,said,g\nAl,Y,1\nAl,N,0\n", ANSWERS, "merge="),
        ("w,i,said,g\nAl,1,1,1\nBo,1,1,0\n", ANSWERS | {"item": "i"}, "row 3.*item '1'"),
        ("w,said\nAl,1\n", ANSWERS | {"gold_file": "gold.csv"}, "needs item"),
    ],
)
def test_a_refusal_names_its_cause(save, content, options, message):
    with pytest.raises(ValueError, match=message):
        from_table(save(content), **options)


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        from_table(tmp_path / "absent.csv", **EVENTS)


@pytest.mark.parametrize("name", ["Bø", "Œuf €", "Ação", "“x”", "Größe", "Åre–Umeå"])
def test_a_short_windows_1252_file_keeps_its_labels(save, name):
    path = save(f"a;y\n{name};1\n{name};0\nC;1\n".encode("cp1252"))
    assert means(from_table(path, **EVENTS)) == {name: 0.5, "C": 1}


@pytest.mark.parametrize("name", ["Ñ", "5 µg"])
def test_a_doubtful_encoding_is_noted(save, name):
    path = save(f"a;y\n{name};1\n{name};0\nC;1\n".encode("cp1252"))
    problem = from_table(path, **EVENTS)
    assert sorted(problem.means) == [0.5, 1]
    assert "encoding=" in problem.describe()
    assert means(from_table(path, encoding="cp1252", **EVENTS)) == {name: 0.5, "C": 1}
