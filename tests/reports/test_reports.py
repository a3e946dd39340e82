import csv
import math
import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib
import pytest
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from pylatexenc.latexencode import get_builtin_uni2latex_dict

from fccma2b_env import Study, run_study
from fccma2b_env.evaluation.run_loop import Progress
from fccma2b_env.reports import formats, plots, tables
from fccma2b_env.reports.latex import as_latex
from fccma2b_env.reports.look import Look, house_style
from fccma2b_env.reports.naming import Names
from fccma2b_env.studies.appendix import reproduce_all

LABELS = ["<b>", "=1+1", "$x_1$", "50%", "_a|b", r"$\oops$ & {#}", "α=0.1 ≤ é 中"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    study = Study(
        title="<script>alert(1)</script>",
        problem={"n_arms": 4, "agent_labels": LABELS, "horizon": 60, "message_cost": 0.5},
        policies=dict.fromkeys(LABELS, "aae-lcb"),
        cases={"@x": {}, "$y^$": {"malicious": {0: "flip"}}},
        sweep={"delay": [0, 5]},
        runs=3,
        ranked=True,
    )
    results = run_study(study, tmp_path_factory.mktemp("labels"))
    results.report(theory=True)
    return results


@pytest.mark.slow
def test_every_figure_and_table_is_written(results):
    names = {path.name for path in (results.folder / "report").iterdir()}
    figures = (
        "regret",
        "worst-agent",
        "message-curves",
        "agents",
        "messages",
        "ranks",
        "sweep-1-case",
        "sweep-2-delay",
    )
    expected = {f"{name}.{kind}" for name in figures for kind in ("png", "pdf")}
    tables = ("summary", "differences", "agents", "ranking", "ranks")
    expected |= {f"{table}.{kind}" for table in tables for kind in ("csv", "md", "tex")}
    assert names == expected | {"index.html", "table.tex"}


@pytest.mark.slow
def test_labels_stay_text_on_a_page_that_needs_no_other_file(results):
    class Page(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            links.extend(value for name, value in attributes if name in ("src", "href"))

        def handle_data(self, data):
            texts.add(data)

    tags, links, texts = set(), [], set()
    Page().feed((results.folder / "report/index.html").read_text(encoding="utf-8"))
    assert {*LABELS, results.study["title"]} <= texts and not tags & {"b", "script"}
    assert links and all(link.startswith("data:image/png") for link in links)


@pytest.mark.slow
def test_labels_stay_text_in_tables(results):
    for path in (results.folder / "summary.csv", results.folder / "report/summary.csv"):
        rows = list(csv.DictReader(path.read_text().splitlines()))
        assert [row["policy"] for row in rows[:4]] == ["<b>", "'=1+1", "$x_1$", "50%"]
        assert (
            rows[0]["case"] == "'@x"
            and float(rows[0]["cost_mean"]) == float(rows[0]["messages_mean"]) / 2
        )
        assert float(rows[-1]["honest_regret_mean"]) < float(rows[-1]["regret_mean"])
    latex, markdown = (
        (results.folder / f"report/summary.{kind}").read_text() for kind in ("tex", "md")
    )
    assert all(
        text in latex for text in (r"\textless{}b\textgreater{} &", r"\$x\_1\$ &", r"50\% &")
    )
    assert all(text in markdown for text in (r"| \<b\> |", r"| \$x\_1\$ |", r"| \_a\|b |"))


EVERY_LETTER = [*map(chr, get_builtin_uni2latex_dict())]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize(
    "labels",
    [["plain_%"], LABELS, ["Wąż", "þing"], ["Москва"], EVERY_LETTER],
    ids=lambda own: own[0],
)
def test_a_latex_table_compiles_with_the_packages_that_it_names(labels, tmp_path):
    table = as_latex(
        [{"policy": "".join(labels[at : at + 20])} for at in range(0, len(labels), 20)]
    )
    preamble = table.splitlines()[0].removeprefix("% Needs ")
    document = rf"\documentclass{{article}}{preamble}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "table.tex").write_text(document)
    command = ["pdflatex", "-halt-on-error", "-draftmode", "table.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout[-1000:]


@pytest.mark.slow
def test_a_plot_shows_the_results_under_their_labels(results):
    figure = next(plots.curve_plots(results, Look(theory=True))).figure
    shown = [text.get_text().strip().replace(r"\$", "$") for text in figure.legends[0].get_texts()]
    assert shown[2:] == LABELS and "asymptotic shape" in shown[0] and "upper bound" in shown[1]
    expected = results.result("<b>", case="@x", delay=5).regret_curve.mean(axis=0)
    assert figure.axes[1].lines[2].get_ydata() == pytest.approx(expected)


def figures_of(results, **look):
    with house_style(look.get("width")):
        return {plot.name: plot.figure for plot in plots.all_plots(results, Look(**look))}


def test_figures_take_a_width_scales_and_the_users_style():
    results = run_study(Study(problem={"horizon": 50}, sweep={"delay": [1, 2]}, runs=2))
    style = {"font.size": 6.5, "axes.prop_cycle": cycler(color=["#123456", "red"])}
    with matplotlib.rc_context(style):
        figures = figures_of(results, width=3.3, xscale="log", yscale="log", metric="hops")
    assert {figure.get_figwidth() for figure in figures.values()} == {3.3}
    plot = figures["sweep-1-delay"].axes[0]
    assert (plot.get_xscale(), plot.get_yscale()) == ("log", "log")
    assert plot.get_ylabel().startswith("Links crossed") and plot.title.get_fontsize() == 6.5
    assert plot.lines[0].get_color() == "#123456"


def test_many_policies_are_drawn_in_groups():
    labels = [f"p{index}" for index in range(17)]
    study = Study(problem={"horizon": 5}, policies=dict.fromkeys(labels, "random"), runs=1)
    figures = figures_of(run_study(study))
    legends = (figures[name].legends[0] for name in ("regret", "regret-policies-10-to-17"))
    assert [text.get_text() for legend in legends for text in legend.get_texts()] == labels
    assert len(figures["messages"].axes[0].texts) == 17


def test_a_figure_for_one_column_fits_on_a_page():
    study = Study(problem={"horizon": 5}, sweep={"delay": [0, 1, 2, 3]}, runs=1)
    figures = figures_of(run_study(study), width=3.3)
    assert max(figure.get_figheight() for figure in figures.values()) < 9
    assert len(figures["regret"].axes) + len(figures["regret-2"].axes) == 4


def test_a_value_stays_under_its_own_column():
    rows = [{"a": 1, "b": 2}, {"c": 3, "a": 4}]
    assert formats.as_csv(rows) == "a,b,c\n1,2,\n4,,3\n"
    assert formats.as_markdown(formats.readable(rows)).endswith("| 1 | 2 |  |\n| 4 |  | 3 |\n")


def test_the_messages_figure_names_each_point_and_rings_the_unbeaten():
    sweep = {"sharing": ["immediate", "doubling", "none"], "alpha": [0.1, 1, 3]}
    study = Study(problem={"horizon": 300}, policies=["aae-lcb", "co-ucb"], sweep=sweep, runs=2)
    results = run_study(study)
    (plot,) = figures_of(results, width=3.3)["messages"].axes
    plot.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(text) for text in plot.texts]
    assert len(boxes) == 18 and "doubling, 0.1" in {text.get_text() for text in plot.texts}
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    front, lowest = [], math.inf
    for point in sorted(results.summary()[["messages_mean", "regret_mean"]].values.tolist()):
        if point[1] < lowest:
            front, lowest = [*front, point], point[1]
    assert sorted(plot.lines[-1].get_xydata().tolist()) == front


def test_a_point_is_not_named_by_another_policys_parameter():
    sweep = {"co-ucb.alpha": [0.1, 3]}
    study = Study(problem={"horizon": 50}, policies=["aae-lcb", "co-ucb"], sweep=sweep, runs=2)
    plot = run_study(study).plot("messages", "regret")
    assert sorted(text.get_text() for text in plot.texts) == ["0.1", "3", "aae-lcb"]


@pytest.mark.slow
def test_reproduce(tmp_path):
    delay, poor, best, lemma = reproduce_all(tmp_path, runs=12, workers=1, progress=Progress())
    assert "every step of the delay: the runs cannot tell" in delay.verdict
    assert "no" not in f"{delay.verdict} {poor.verdict} {lemma.verdict}".replace(".", " ").split()
    assert "aae-lcb grows as the holder slows: yes" in best.verdict
    assert poor.rows[-1]["aae-aae"] > 10 * poor.rows[-1]["aae-lcb"]
    assert len(list(tmp_path.glob("*.png"))) == 4


@pytest.fixture(scope="module")
def far_apart():
    """Random pulls lose over ten times what the other two do."""
    problem = {"means": [0.9, 0.1], "n_agents": 2, "arms_per_agent": 2, "horizon": 2_000}
    policies = ["thompson", "kl-ucb", "random"]
    return run_study(Study(problem=problem, policies=policies, sweep={"delay": [0]}, runs=100))


def test_regret_has_linear_axes_that_are_scaled_to_the_serious_policies(far_apart):
    *serious, floor = far_apart.summary().regret_mean
    (in_report,) = next(plots.curve_plots(far_apart, Look())).figure.axes
    for axes in (in_report, far_apart.plot()):
        axes.figure.draw_without_rendering()
        assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "linear")
        assert axes.get_ylim()[0] == 0 and max(serious) < axes.get_ylim()[1] < floor / 10
    (on_request,) = next(plots.curve_plots(far_apart, Look(yscale="log"))).figure.axes
    assert on_request.get_ylim()[1] > floor


def test_labels_reach_the_summary(far_apart):
    labels = {"thompson": "TS & $a|b<c$", "delay": "$d$", "regret": "Loss"}
    assert far_apart.summary(labels=labels)[["policy", "$d$"]].values[0, 0] == "TS & $a|b<c$"
    rows = formats.readable(tables.summary_rows(far_apart), Names(labels))
    assert r"$d$ & policy & runs & Loss & " in as_latex(rows)
    assert r"TS \& $a|b<c$ & 100" in as_latex(rows)
    assert r"| TS \& $a\|b\<c$ | 100" in formats.as_markdown(rows)
    assert "TS &amp; $a|b&lt;c$" in formats.as_html(rows)
