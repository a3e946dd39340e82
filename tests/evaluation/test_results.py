"""What a result holds and shows: curves, records, checkpoints, summaries, plots and tuning."""

import functools
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, assert_same_runs

from baselines import AAELCB
from fccma2b_env import (
    Problem,
    Study,
    compiled_policy,
    evaluate,
    load_results,
    run_study,
    tune,
    with_sharing,
)
from fccma2b_env.policy import record
from fccma2b_env.problem.seeds import run_seeds
from fccma2b_env.studies.study_plan import make_plan

TWO = Problem(means=[1, 0], local_arms=[[0], [1], [1]], periods=[1, 2, 5], horizon=20)


class Fixed:
    knows = ("rates",)

    def __init__(self, context, arm=1, delay=0):
        self.context, self.arm = context, arm

    def act(self, observation):
        if self.context.index != 1:
            self.context.record("slot", observation["slot"])
            self.context.record("α", -1)
        return self.arm


@compiled_policy
class CompiledFixed:
    def choose(self, view):
        if view.index != 1:
            record(view, "slot", view.slot)
            record(view, "α", -1)
        return 1


@pytest.mark.parametrize("policy", [Fixed, CompiledFixed, lambda c: CompiledFixed()(c)])
def test_a_result_worked_out_by_hand(policy):
    result = evaluate(policy, TWO, horizon=19, runs=2, checkpoints=[10, 4, 1])
    assert result.slots.tolist() == [1, 4, 10, 19]
    assert result.regret_curve[1].tolist() == [1, 6, 17, 31]
    assert result.worst_agent_curve[1].tolist() == [1, 4, 10, 19]
    assert result.message_curve[1].tolist() == [0, 4, 14, 24]
    assert result.pulls.tolist() == [[0, 31]] * 2 and result.score.tolist() == [-1, -1]
    expected = {"slot": [[19, np.nan, 15]] * 2, "α": [[-1, np.nan, -1]] * 2}
    np.testing.assert_equal(result.records, expected)
    assert result.frame().record_slot.tolist() == [17, 17]
    assert_same_runs(pickle.loads(pickle.dumps(result)), result)


def test_log_checkpoints_are_spaced_by_ratio_and_change_no_run():
    even, log = (
        evaluate("co-ucb", TWO, horizon=10**5, runs=2, checkpoints=c) for c in ("even", "log")
    )
    assert log.slots[:3].tolist() == [1, 2, 3] and log.slots[-1] == 10**5
    assert np.diff(np.log(log.slots[-50:])) == pytest.approx(np.log(10**5) / 199, rel=0.01)
    assert (even.regret == log.regret).all() and log.plot().get_xscale() == "log"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate("random", TWO, checkpoints=[21]), "A checkpoint must be .* 1 to 20"),
        (lambda: evaluate("random", TWO, checkpoints="logs"), "Did you mean 'log'"),
        (lambda: evaluate(lambda c: c.record("x", "y"), TWO), "record's value"),
        (lambda: evaluate("random", TWO).plot(y="regrets"), "Did you mean 'regret'"),
        (lambda: evaluate("random", TWO).plot(y="hops"), "horizon only"),
        (lambda: tune("aae-lcb", TWO, {"alfa": [1]}), "Did you mean 'alpha'"),
        (lambda: tune("aae-lcb", TWO, {"alpha": []}), "combinations"),
        (lambda: run_study(Study(problem=TWO, runs=1)).report(), "no folder"),
    ],
)
def test_slips_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_records_and_checkpoints_survive_a_resume(tmp_path, played):
    def study(runs, checkpoints):
        policies = {"plain": Fixed, "compiled": CompiledFixed}
        return Study(problem=TWO, policies=policies, runs=runs, checkpoints=checkpoints)

    played(study(2, [3]), tmp_path)
    assert played(study(3, [3]), tmp_path, resume=True)[1] == 2
    for name in ("plain", "compiled"):
        stored = load_results(tmp_path).result(name)
        assert_same_runs(stored, evaluate(Fixed, TWO, runs=3, checkpoints=[3]))
    assert played(study(3, "log"), tmp_path)[1] == 6


def test_a_summary_names_what_was_played_and_keeps_intervals_above_zero(tmp_path, monkeypatch):
    class Rare(Fixed):
        def act(self, observation):
            return int(self.context.index == 0 and self.context.rng.random() < 0.01)

    monkeypatch.chdir(tmp_path)
    policies = {
        "<b>": functools.partial(Rare, delay=2),
        "bold": with_sharing(AAELCB(alpha=0.5), "doubling"),
        "team": ["random", AAELCB(), "random"],
    }
    results = run_study(Study(problem=TWO, policies=policies, runs=8))
    summary, regret = results.summary().set_index("policy"), results.result("<b>").regret
    assert results.folder is None and not [*tmp_path.iterdir()]
    assert summary.parameters.tolist() == [
        "arm=1, delay=2",
        "alpha=0.5",
        "Random + AAELCB(alpha=3)",
    ]
    assert summary.protocol.tolist() == ["immediate", "doubling", "immediate"]
    assert summary.knows.tolist() == ["rates", "", ""]
    assert regret.mean() < 2.36 * regret.std(ddof=1) / 8**0.5 and regret.any()
    assert summary.regret_safe_low["<b>"] > summary.regret_median["<b>"] == 0
    bold = results.result("bold")
    assert summary.worst_agent_regret_mean["bold"] == bold.agent_regret.max(axis=1).mean()
    assert summary.numbers_mean["bold"] == 3 * summary.hops_mean["bold"] == 3 * bold.messages.mean()
    assert bold.summary().regret_mean[0] == summary.regret_mean["bold"]
    assert "&lt;b&gt;" in results._repr_html_() and "<table" in bold._repr_html_()


def drawn(plot):
    return {line.get_label(): line.get_xydata().tolist() for line in plot.lines}


def test_plots_draw_a_metric_against_slots_a_key_or_a_metric():
    sweep = {"periods": [[1, 4, 4], [1, 2, 2]], "arm": [0, 1]}
    results = run_study(Study(problem=TWO, policies={"p": Fixed}, sweep=sweep, runs=2))
    by_slot = drawn(results.plot(y="messages", periods=[1, 2, 2]))
    assert by_slot["p, arm = 0"][-1] == by_slot["p, arm = 1"][-1] == [20, 40]
    by_key = results.plot(x="periods", y="regret", ax=(given := plt.subplots()[1]))
    assert by_key is given and given.get_xlabel() == "period of agents 1, 2"
    assert drawn(given)["p, arm = 1"] == [[2, 40], [4, 30]]
    by_metric = results.plot(x="messages", y="worst_agent_regret")
    assert drawn(by_metric)["no other is better on both"] == [[40, 0], [20, 20], [40, 0]]
    assert "1, 2×4, 0" in {text.get_text() for text in by_metric.texts}
    assert drawn(results.plot(x="arm", y="slot", periods=[1, 2, 2]))["p"] == [[0, 20], [1, 20]]


@pytest.mark.filterwarnings("error")
def test_a_plot_keeps_the_users_log_scale_and_order_of_policies():
    results = run_study(Study(problem=TWO, policies=["random", "co-ucb"], runs=2))
    plot = plt.subplots(subplot_kw={"yscale": "log"})[1]
    results.plot(ax=plot, policies=["co-ucb", "random"])
    assert plot.get_yscale() == "log" and [*drawn(plot)] == ["co-ucb", "random"]


def test_an_axis_that_becomes_logarithmic_says_so():
    study = Study(problem=TWO, policies=["random"], sweep={"horizon": [10, 1_000]}, runs=2)
    results = run_study(study)
    wide = results.plot(x="horizon")
    assert wide.get_xscale() == "log" and "log scale" in wide.get_xlabel()
    assert wide.get_yscale() == "log" and "log scale" in wide.get_ylabel()
    assert "log scale" not in results.plot(horizon=10).get_ylabel()


def test_results_share_one_axes_under_their_own_names():
    plot = evaluate("co-ucb", TWO).plot()
    evaluate(AAELCB(alpha=0.5), TWO).plot(ax=plot)
    assert [*drawn(plot)] == ["co-ucb", "AAELCB(alpha=0.5)"]
    assert len({line.get_color() for line in plot.lines}) == 2


def test_tuning_chooses_on_seeds_that_it_does_not_score():
    seen = {0: set(), 1: set()}

    class Spy(Fixed):
        is_oracle = True

        def __init__(self, context, arm=1):
            super().__init__(context, arm)
            seen[arm].add(context.instance.seed)

    tuned = tune(Spy, TWO, {"arm": [1, 0]}, runs=5, seed=3)
    scored = set(run_seeds(3, 5).tolist())
    assert tuned.best == {"arm": 0} and set(tuned.result.seeds) == scored
    assert len(seen[1]) == 5 and seen[1].isdisjoint(scored) and seen[0] == seen[1] | scored
    assert tuned.tried.regret_mean.tolist() == [34, 0] and "<table" in tuned._repr_html_()


@pytest.mark.slow
def test_a_study_tunes_at_each_point_and_says_what_it_tried(tmp_path, played):
    grid = {"alpha": [30, 0.3, 1]}
    policies = {"aae-lcb": {"tune": grid}, "fixed": {"use": Fixed, "tune": {"arm": [0, 1]}}}
    cases = {"first": {"means": [0.9, 0.5, 0.1]}, "second": {"means": [0.5, 0.9, 0.1]}}
    study = Study(problem=SMALL, policies=policies, cases=cases, runs=3, tuning_runs=3)
    results, count = played(study, tmp_path)
    assert count == 2 * (5 + 2) * 3 and played(study, tmp_path, resume=True)[1] == 0
    alone = tune("aae-lcb", Problem(**SMALL | cases["second"]), grid, runs=3)
    assert_same_runs(results.result("aae-lcb", case="second"), alone.result)
    tried = load_results(tmp_path).tried()
    assert tried[tried.chosen].arm.dropna().tolist() == [0, 1]
    assert tried[tried.case == "second"].regret_mean[:3].tolist() == [*alone.tried.regret_mean]
    written = pd.read_csv(results.report().with_name("tuning.csv"))
    assert written.columns[:4].tolist() == ["policy", "alpha", "arm", "regret_mean"]
    assert written.alpha.dropna().tolist() == [30, 0.3, 1] * 2
    assert written.arm.dropna().tolist() == [0, 1] * 2
    assert results.summary().parameters[3] == "arm=1, delay=0"
    assert not make_plan(study, {"alpha": 2}).jobs[0].candidates


def test_a_case_sets_a_parameter_and_a_clash_of_names_is_refused(tmp_path):
    (tmp_path / "study.toml").write_text(
        "runs = 1\npolicies = ['aae-lcb', 'co-ucb']\n[problem]\nhorizon = 5\n"
        "[cases]\nall = { alpha = 0.1 }\none = { co-ucb.alpha = 0.2, delay = 3 }"
    )
    shown = run_study(tmp_path / "study.toml").summary().parameters.tolist()
    assert shown == ["alpha=0.1", "alpha=0.1", "alpha=3", "alpha=0.2"]
    study = functools.partial(Study, problem=TWO, policies={"p": Fixed}, runs=1)
    for clash in ({"sweep": {"delay": [1]}}, {"cases": {"late": {"delay": 1}}}):
        with pytest.raises(ValueError, match=r"delay names both .* problem\.delay .* p\.delay"):
            run_study(study(**clash))
    results = run_study(study(sweep={"problem": {"delay": [4]}, "p.delay": [7]}))
    assert results.points == [{"delay": 4, "p.delay": 7}]
    assert results.study["points"][0]["problem"]["delay"] == 4


def test_the_releases_folder_shows_new_metrics_as_not_recorded(tmp_path):
    folder = Path(__file__).parents[1] / "stored" / "format-1"
    results = load_results(folder)
    assert results.summary().hops_mean.isna().all() and results.summary().regret_median.all()
    assert "not recorded" in results.report(tmp_path).read_text(encoding="utf-8")
    with pytest.raises(ValueError, match="message_curve is not recorded"):
        results.plot(y="messages")


def test_tuning_counts_the_cost_of_messages():
    # In each slot, arm 0 costs 6 messages, and arm 1 costs 2 messages and a regret of 0.3.
    team = Problem(means=[1, 0.9], local_arms=[[0, 1], [0], [0]], horizon=20)
    for cost, arm in ((0, 0), (1, 1)):
        assert tune(Fixed, team, {"arm": [1, 0]}, runs=1, message_cost=cost).best == {"arm": arm}


def test_a_sweep_that_replaces_a_case_or_a_grid_warns():
    study = Study(
        policies={"aae-lcb": {"tune": {"alpha": [1, 2]}}},
        cases={"slow": {"delay": 100}, "fast": {}},
        sweep={"alpha": [3], "delay": [0]},
    )
    untuned, replaced = make_plan(study).warnings
    assert "aae-lcb is not tuned" in untuned and "case slow" in replaced
