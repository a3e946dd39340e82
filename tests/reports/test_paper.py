"""A paper's table and figure: chosen cells, labels, and a setting as an axis."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from typer.testing import CliRunner

from fccma2b_env import Problem, Study, run_study
from fccma2b_env.cli import app
from fccma2b_env.problem.seeds import run_seeds

SIZES = {"small": {"n_arms": 2}, "medium": {"n_arms": 4}, "large": {"n_arms": 8}}
LABELS = {"bold": r"UCB, $\alpha=0.1$", "n_arms": "$K$", "twin": "50% & more"}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    bold = {"use": "co-ucb", "alpha": 0.1}
    study = Study(
        problem={"arms_per_agent": "all", "n_agents": 3, "horizon": 300},
        policies={"bold": bold, "twin": bold, "random": {}},
        cases=SIZES,
        runs=60,
    )
    return run_study(study, tmp_path_factory.mktemp("paper"), workers=1)


def test_every_agent_may_hold_every_arm_at_any_size():
    problem = Problem(n_arms=3, arms_per_agent="all")
    assert problem == Problem(n_arms=3, arms_per_agent=3)
    assert problem.replace(n_arms=7).instance(0).local.all()
    with pytest.raises(ValueError, match="all"):
        Problem(arms_per_agent="every")


def test_a_table_has_the_chosen_cells(results):
    table = results.table(columns="n_arms", labels=LABELS)
    assert [*table.index] == [LABELS["bold"], LABELS["twin"], "random"]
    assert (table.columns.name, [*table.columns]) == ("$K$", [2, 4, 8])
    assert table.loc["random", 4] == results.result("random", case="medium").regret.mean()
    turned = results.table(["regret", "messages"], "case", "policy", policies=["random"])
    assert turned.loc["large", ("messages", "random")] == 3 * 300 * 2


def test_the_best_and_all_it_does_not_beat_are_bold_and_only_labels_hold_math(results):
    latex = results.latex(columns="n_arms", labels=LABELS)
    rows = {line.partition(" & ")[0]: line for line in latex.splitlines()}
    counts = [rows[name].count("textbf") for name in (LABELS["bold"], r"50\% \& more", "random")]
    assert counts == [3, 3, 0]
    regrets = results.result("random", case="small").regret
    mean, error = map(float, re.findall(r"\d[\d.]*", rows["random"])[:2])
    assert mean == pytest.approx(regrets.mean(), rel=0.005)
    assert error == pytest.approx(regrets.std(ddof=1) / 60**0.5, abs=0.5)
    unlabelled = run_study(Study(problem={"horizon": 5}, policies={"$x$": "random"}, runs=2))
    assert r"\$x\$" in unlabelled.latex()


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"labels": {"bolt": "B"}}, "bold"),
        ({"columns": "horizon"}, "in which the points differ"),
        ({"metrics": "regrets"}, "regret"),
        ({"columns": "policy"}, "different keys"),
    ],
)
def test_a_choice_without_meaning_is_refused(results, choices, message):
    with pytest.raises(ValueError, match=message):
        results.latex(**choices)


def test_cases_are_drawn_along_a_setting(results):
    plot = results.plot(x="n_arms", policies=["random"], labels=LABELS)
    means = [results.result("random", case=case).regret.mean() for case in SIZES]
    assert plot.get_xlabel() == "$K$"
    assert any(np.array_equal(line.get_xydata().T, [[2, 4, 8], means]) for line in plot.lines)


@pytest.mark.slow
def test_the_command_has_the_same_choices(results):
    labels = [f"--label={name}={label}" for name, label in LABELS.items()]
    done = CliRunner().invoke(app, ["report", str(results.folder), "--columns=n_arms", *labels])
    assert done.exception is None
    written = (results.folder / "report/table.tex").read_text()
    assert written == results.latex(columns="n_arms", labels=LABELS, band="safe")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
@pytest.mark.parametrize("band", ["standard_error", "safe"])
def test_three_policies_at_three_points_fit_a_column(results, band, tmp_path):
    table = results.latex(columns="n_arms", labels=LABELS, band=band)
    (tmp_path / "table.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\setbox0\hbox{%"
        f"\n{table}" + r"}\typeout{width \the\wd0}\box0\end{document}"
    )
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "table"], cwd=tmp_path, text=True)
    assert float(re.search(r"width ([\d.]+)pt", log)[1]) <= 230


class Recorder:
    """It records `mean` ± `spread`. Two runs of each sign have the error spread / √3."""

    is_oracle = True

    def __init__(self, context, mean, spread):
        sign = 1 if context.instance.seed in run_seeds(0, 2) else -1
        context.record("value", mean + sign * spread)

    def act(self, observation):
        return 0


@pytest.mark.parametrize(
    ("mean", "spread", "cell"),
    [
        (12, 0.9, ("12.0", "0.5")),
        (1_473, 0.07, ("1,473.00", "0.04")),
        (0.5, 30, ("0.500", "17.321")),
        (20_000, 900, ("20,000", "520")),
    ],
)
def test_a_cell_rounds_its_mean_and_its_error_alike(mean, spread, cell):
    policy = {"use": Recorder, "mean": mean, "spread": spread}
    problem = {"n_arms": 2, "n_agents": 1, "horizon": 1}
    results = run_study(Study(problem=problem, policies={"mine": policy}, runs=4), workers=1)
    assert r"{}{{\scriptsize$\,\pm$\,{}}}".format(*cell) in results.latex("value")
