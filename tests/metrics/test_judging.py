"""What decides a verdict by default, and what a metric cannot judge."""

import functools
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import baselines
from fccma2b_env import Problem, Study, cli, compare, evaluate, load_results, run_study, tune
from fccma2b_env.evaluation.guards import Caution
from fccma2b_env.evaluation.result import Result
from fccma2b_env.metrics.definitions import REGRET
from fccma2b_env.metrics.exact_law import chance_above_zero, is_surely_negative
from fccma2b_env.metrics.statistics import Imagined, safe_interval, sample_of
from fccma2b_env.metrics.verdicts import Difference
from fccma2b_env.policy import Plan
from fccma2b_env.reports import rankings

pytestmark = pytest.mark.filterwarnings("ignore:Tuning")
TWO = Problem(means=[0.9, 0.1], n_agents=2, arms_per_agent="all", horizon=20)


class Earner:
    sharing = "none"

    def __init__(self, context, arm=0):
        self.context, self.arm = context, arm

    def act(self, observation):
        self.context.record("welfare", observation["means"] @ observation["counts"])
        return self.arm


class Declaring(Earner):
    metrics = {"welfare": "higher"}  # noqa: RUF012


def earners(cls):
    return {f"arm {arm}": {"use": cls, "arm": arm} for arm in (1, 0)}


@given(st.lists(st.integers(-60, 60).filter(bool), min_size=2, max_size=8, unique=True))
def test_the_exact_law_has_its_closed_form(values):
    # A sum of exponentials with distinct scales, by partial fractions.
    exact = sum(math.prod(x / (x - y) for y in values if y != x) for x in values if x > 0)
    if min(values) < 0 < max(values) and sum(values) < 0:
        assert chance_above_zero(np.array(values, float)) == pytest.approx(exact, rel=1e-3)
        assert is_surely_negative(np.array(values, float), 1.01 * exact)
    assert not is_surely_negative(np.array(values, float), min(0.99 * exact, 0.3)) or exact == 0


@pytest.mark.parametrize(("n_above", "n_below"), [(1, 20), (30, 80), (900, 1_500)])
def test_the_exact_law_of_two_values_is_a_beta(n_above, n_below):
    values = np.repeat([1.5, -1.0], [n_above, n_below])
    exact = stats.beta.sf(0.4, n_above, n_below)
    assert chance_above_zero(values) == pytest.approx(exact, rel=1e-3)


def result_with(regret):
    zeros = np.zeros(len(regret))
    arrays = dict.fromkeys(["agent_regret", "regret_curve", "messages", "cost"], zeros)
    arrays |= {"regret": regret, "honest_regret": regret, "random_regret": zeros + 1}
    return Result(seeds=np.arange(len(regret)), slots=np.array([1]), **arrays)


def test_a_verdict_that_only_the_fitted_curve_gives_is_withheld():
    # One huge gain skews the curve to the left, while the exact law's right tail stays heavy.
    gains, error = np.repeat([-30.0, -1.0, 3.0], [1, 60, 13]), 0.005
    assert safe_interval(sample_of(gains), Imagined(-1, 1), error).high < 0
    weights = np.random.default_rng(0).exponential(size=(200_000, len(gains) + 1))
    assert np.mean(weights @ np.append(gains, 3) > 0) > 1.2 * error / 2
    difference = Difference(REGRET, result_with(30 + gains), result_with(30 + 0 * gains), error)
    assert (difference.verdict, difference.safe.high) == ("undecided", 0)


def test_without_runs_it_plays_to_a_quarter_and_keeps_the_first_runs():
    problem = Problem(n_arms=5, n_agents=3, horizon=200)
    result = evaluate("thompson", problem)
    row = result.summary().iloc[0]
    assert 20 < row.runs < 1_000 and row.regret_safe_high <= 1.25 * row.regret_mean
    assert result.regret[:20].tolist() == evaluate("thompson", problem, runs=20).regret.tolist()
    study = Study(problem=problem, policies=["thompson", "random", "oracle"])
    assert run_study(study).summary().runs.tolist() == [row.runs, 20, 20]


class Best:
    def __init__(self, context):
        self.plan = Plan(0, context.horizon)

    def act(self, observation):
        return self.plan


@pytest.mark.parametrize(("horizon", "runs"), [(10, 1_000), (1_000_000, 25)])
def test_without_runs_it_stops_at_a_cap_and_says_so(horizon, runs):
    problem = TWO.replace(horizon=horizon, sharing="none")
    with pytest.warns(Caution, match=f"precision of 25% in {runs:,} runs"):
        assert len(evaluate(Best, problem).seeds) == runs
    with pytest.warns(Caution, match=f"precision of 25% in {runs:,} runs"):
        assert run_study(Study(problem=problem, policies=[Best]), workers=1).is_complete


def test_tuning_takes_300_runs_unless_told_otherwise():
    assert len(tune("aae-lcb", TWO, {"alpha": [0.1, 1]}).result.seeds) == 300
    study = Study(problem=TWO, policies={"aae-lcb": {"tune": {"alpha": [0.1, 1]}}}, runs=2)
    assert run_study(study).study["tuning_runs"] == 300


class LookThenName:
    sharing = "none"

    def __init__(self, context, looks=1):
        self.context, self.looks = context, looks

    def act(self, observation):
        if observation["slot"][0] == 1 and self.looks:
            return Plan(np.arange(self.context.n_arms), repeats=self.looks)
        self.context.recommend(arm := int(observation["means"].argmax()))
        return Plan(arm, repeats=self.context.horizon)


IDENTIFY = Problem(means=[0.1, 0.1, 0.4, 0.6], n_agents=2, arms_per_agent="all", horizon=801)


@pytest.mark.parametrize(
    ("ranked", "looks"), [(False, 10), (["wrong"], 150), (["last_answer_slot"], 150)]
)
def test_a_study_tunes_by_the_metric_that_it_ranks_by(ranked, looks):
    policies = {"p": {"use": LookThenName, "tune": {"looks": [0, 10, 150]}}}
    tried = run_study(
        Study(problem=IDENTIFY, policies=policies, ranked=ranked, runs=2, tuning_runs=40), workers=1
    ).tried()
    assert tried.looks[tried.chosen].item() == looks


def test_an_instant_guess_is_not_ranked_by_the_slot_of_its_answer():
    policies = {str(looks): {"use": LookThenName, "looks": looks} for looks in (0, 100, 150)}
    study = functools.partial(
        Study, problem=IDENTIFY, policies=policies, ranked=["last_answer_slot"], runs=40
    )
    results = run_study(study(), workers=1)
    assert [row["policy"] for row in rankings.ranking_rows(results)] == ["100", "150"]
    assert "100% of its answers are wrong" in results.summary().unranked[0]
    assert rankings.ranking_rows(run_study(study(max_wrong=1), workers=1))[0]["policy"] == "0"
    guess, careful = (functools.partial(LookThenName, looks=looks) for looks in (0, 100))
    assert compare(guess, careful, IDENTIFY, metric="last_answer_slot").winner is None
    assert compare(guess, careful, IDENTIFY, metric="last_answer_slot", max_wrong=1).winner == 0


def test_a_doubted_choice_carries_its_doubt_into_tables():
    policies = {"tuned": {"use": Earner, "tune": {"arm": [0, 1]}}, "random": {}}
    results = run_study(Study(problem=TWO, policies=policies, runs=20, tuning_runs=2))
    doubt = "arm=0 ends its grid; 1 other candidate may be better"
    assert results.summary().doubt.tolist() == [doubt, ""]
    assert results.differences().doubt[0] == f"tuned: {doubt}."
    assert results.latex().count("\\dagger") == 1 and doubt in results.latex()


def test_the_cost_of_messages_counts_by_default():
    # The same pulls, with and without 40 messages at 0.5.
    policies = {"talks": Best, "quiet": {"use": Best, "sharing": "none"}}
    problem = TWO.replace(message_cost=0.5)
    results = run_study(Study(problem=problem, policies=policies, ranked=True, runs=40))
    assert results.table().to_numpy().ravel().tolist() == [20, 0]
    assert results.differences().verdict[0] == "worse"
    assert rankings.ranking_rows(results)[0]["policy"] == "quiet"
    assert "quiet & \\textbf{0}" in results.latex() and "talks & 20" in results.latex()
    assert compare(Best, Earner, problem).winner == 1
    assert compare(Best, Earner, problem, metric="regret", max_runs=20).winner is None


def test_a_metric_without_a_limit_shows_its_standard_error_by_that_name(tmp_path):
    problem = Problem(n_arms=4, n_agents=2, horizon=50)
    results = run_study(Study(problem=problem, policies=["random", "co-ucb"], runs=20))
    messages = results.result("random").messages
    plot = results.result("random").plot(y="messages")
    vertices = plot.collections[0].get_paths()[0].vertices
    expected = messages.mean() + np.array([-1, 1]) * stats.sem(messages)
    assert sorted({*vertices[vertices[:, 0] == 50, 1]}) == pytest.approx(expected)
    assert "standard error" in plot.get_ylabel()
    row = results.differences("messages").iloc[0]
    gaps = messages - results.result("co-ucb").messages
    assert row.difference_standard_error == pytest.approx(stats.sem(gaps)) and "safe_low" not in row
    assert "safe" not in results.latex("messages", band="safe")
    assert "safe" not in str(compare("random", "solo-ucb", problem, metric="messages"))


def test_a_record_has_a_winner_only_if_its_direction_is_declared(tmp_path):
    rich, poor = (functools.partial(Earner, arm=arm) for arm in (0, 1))
    silent = compare(rich, poor, TWO, metric="welfare")
    assert silent.winner is None and "(arm=1) is lower than" in str(silent)
    results = run_study(Study(problem=TWO, policies=earners(Earner), runs=20))
    assert "textbf" not in results.latex("welfare")
    assert results.differences("welfare").verdict[0] == "lower"
    with pytest.raises(ValueError, match=r'metrics = \{"welfare": "higher"\}'):
        tune(Earner, TWO, {"arm": [0, 1]}, metric="welfare")

    assert compare(poor, Declaring, TWO, metric="welfare").winner == 1
    assert tune(Declaring, TWO, {"arm": [1, 0]}, metric="welfare", runs=9).best == {"arm": 0}
    study = Study(problem=TWO, policies=earners(Declaring), ranked=["welfare"], runs=20)
    run_study(study, tmp_path)
    results = load_results(tmp_path)
    assert "arm 0 & \\textbf" in results.latex("welfare")
    first = rankings.ranking_rows(results)[0]
    assert (first["policy"], first["rank_high"]) == ("arm 0", 1)


def test_policies_that_disagree_on_a_direction_are_refused():
    contrary = type("Contrary", (Earner,), {"metrics": {"welfare": "lower"}})
    with pytest.raises(ValueError, match="higher welfare"):
        compare(Declaring, contrary, TWO, metric="welfare")


class Shy:
    """Without running totals it must answer, and it does so in a tenth of its runs."""

    running_totals = False

    def __init__(self, context):
        self.context, self.answers = context, context.rng.random() < 0.1

    def act(self, observation):
        if self.answers:
            self.context.recommend(2)
        return Plan(0, 99)


@pytest.mark.parametrize("ranked", [["wrong"], ["regret", "wrong"]])
def test_no_run_is_dropped_for_lacking_a_value(ranked, tmp_path):
    problem = Problem(means=[0.4, 0.45, 0.5], n_agents=1, horizon=30)
    policies = {"shy": Shy, "random": {}, "co-ucb": {}}
    results = run_study(Study(problem=problem, policies=policies, ranked=ranked, runs=60), tmp_path)
    assert np.isnan(results.table("wrong").loc["shy"].item())
    assert "shy & n/a" in results.latex("wrong")
    assert "gave no answer" in results.summary().unranked[0]
    assert results.differences("wrong").verdict.tolist()[:2] == ["n/a", "n/a"]
    ranks = pd.DataFrame(rankings.rank_rows(results)).set_index("policy").rank_by_wrong
    assert {*ranks.dropna().index} == {"random", "co-ucb"}
    verdict = compare(Shy, "random", problem, metric="wrong")
    assert verdict.winner is None and "gave no answer" in str(verdict)


def test_answers_under_collisions_are_refused():
    problem = IDENTIFY.replace(payoff="collisions")
    assert np.isnan(evaluate("random", problem, runs=2).wrong).all()
    for call in (
        lambda: evaluate(LookThenName, problem),
        lambda: compare("random", "imed", problem, metric="simple_regret"),
        lambda: run_study(Study(problem=problem, ranked=["wrong"])),
    ):
        with pytest.raises(ValueError, match="answers have no meaning"):
            call()


def test_a_policy_on_the_command_line_meets_strong_rivals(tmp_path, capsys):
    arguments = ["run", "small-v0", "--policy", f"{__name__}:Best", "--runs", "20"]
    cli.app([*arguments, "--workers", "1", "--out", str(tmp_path)], standalone_mode=False)
    means = load_results(tmp_path).summary().set_index("policy").regret_mean
    assert means[["aae-lcb-tuned", "thompson", "near-far"]].max() < means["aae-lcb"] / 2


@pytest.mark.parametrize(
    ("cls", "parameters"), [(baselines.AAEKL, {"alpha": 0.2}), (baselines.Learned, {})]
)
def test_a_partial_of_a_baselines_class_is_that_baseline(cls, parameters):
    given, problem = functools.partial(cls, **parameters), Problem(n_arms=5, horizon=60)
    expected = evaluate(cls(**parameters), problem, runs=2).regret.tolist()
    assert evaluate(given, problem, runs=2).regret.tolist() == expected
    results = run_study(Study(problem=problem, policies={"p": given}, runs=2))
    assert results.result("p").regret.tolist() == expected


def test_learned_refuses_payoffs():
    with pytest.raises(ValueError, match="no payoff"):
        evaluate("learned", "collide-v0")
