"""Safe intervals, verdicts, ranges of ranks, `compare` and `precision`."""

import dataclasses
import functools
import itertools
import json
import math

import numpy as np
import pytest
from helpers import assert_same_runs, dask_client
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.collections import Collection
from scipy import stats

from baselines import COUCB
from fccma2b_env import Problem, Study, cli, compare, evaluate, load_results, run_study, tune
from fccma2b_env.evaluation import compare as comparing
from fccma2b_env.evaluation.guards import Caution
from fccma2b_env.metrics.definitions import REGRET
from fccma2b_env.metrics.statistics import Imagined, safe_interval, sample_of
from fccma2b_env.metrics.verdicts import Difference
from fccma2b_env.reports import plots, rankings
from fccma2b_env.reports.findings import findings
from fccma2b_env.reports.look import Look, house_style

# Always pulling arm i loses 10·i, so the imagined run, which stays on arm 1, loses 10.
TINY = Problem(means=[1, 0.5, 0], n_agents=2, horizon=10)
SMALL = Problem(n_arms=5, n_agents=3, horizon=200)
BOLD_AND_CAUTIOUS = {"bold": COUCB(alpha=0.1), "cautious": COUCB(alpha=0.5)}
EXAMPLE = Problem(n_arms=10, arms_per_agent=10, n_agents=6, horizon=3000)


class Slips:
    """Pulls the best arm, but for its first few pulls. In a share of the runs it never does."""

    metrics = {"slips": "lower"}  # noqa: RUF012

    def __init__(self, context, slips=0, locks=0.0):
        self.context, self.slips = context, slips
        self.is_locked = context.rng.random() < locks

    def act(self, observation):
        self.context.record("slips", self.slips)
        return int(self.is_locked or observation["slot"][0] <= self.slips)


class BatchedSlips:
    batched = True

    def __init__(self, context, slips=0):
        self.slips = slips

    def act(self, observations):
        return (observations["slot"][:, 0] <= self.slips).astype(int)


def slips(count, locks=0.0):
    return functools.partial(Slips, slips=count, locks=locks)


@pytest.mark.parametrize("size", [20, 300])
@pytest.mark.parametrize("locked", [0, 0.03, 0.5])
def test_the_safe_interval_is_the_quantile_that_sampling_finds(size, locked):
    rng = np.random.default_rng(size)
    values = rng.gamma(3, 10, size) + 900 * (rng.random(size) < locked)
    _, low, high = safe_interval(sample_of(values), Imagined(0, 600))
    weights = rng.dirichlet(np.ones(size + 1), 40_000)
    expected_low = np.quantile(weights @ np.append(values, 0), 0.025)
    expected_high = np.quantile(weights @ np.append(values, max(600, values.max())), 0.975)
    assert (low, high) == pytest.approx((expected_low, expected_high), abs=0.03 * (high - low))


def test_with_equal_runs_the_safe_interval_is_clopper_and_pearsons():
    summary = evaluate(slips(0), TINY, runs=100).summary().iloc[0]
    exact = stats.binomtest(0, 100).proportion_ci().high * 10
    assert summary.regret_safe_low == 0 and not {"regret_low", "regret_high"} & {*summary.index}
    assert summary.regret_safe_high == pytest.approx(exact, rel=0.005)


@given(st.lists(st.floats(0, 1e6) | st.just(0.0), min_size=2, max_size=30), st.floats(0, 1e6))
def test_the_safe_interval_holds_the_mean_and_stays_within_the_imagined_runs(values, high):
    interval = safe_interval(sample_of(values), Imagined(0, high))
    assert 0 <= interval.low <= interval.mean <= interval.high <= max(high, *values) * (1 + 1e-12)
    assert interval.low > 0 or max(values) < 1e-300


def test_a_summary_has_the_standard_error_and_the_tail():
    result = evaluate("co-ucb", SMALL, runs=50)
    summary = result.summary().iloc[0]
    assert summary.regret_standard_error == pytest.approx(stats.sem(result.regret))
    assert summary.regret_tail == pytest.approx(np.sort(result.regret)[-3:].mean())


def test_a_sample_without_the_rare_run_gives_no_verdict():
    # The bold policy's mean is 0.03·10 = 0.3, and the other's 0.2, yet it wins almost every run.
    policies = {"bold": slips(0, locks=0.03), "steady": slips(1)}
    problem = TINY.replace(means=[1, 0.8, 0], n_agents=1, horizon=50)
    rows = [
        run_study(Study(problem=problem, policies=policies, seed=seed, runs=20))
        .differences()
        .iloc[0]
        for seed in range(8)
    ]
    assert sum(row.share_ahead == 1 for row in rows) >= 3
    assert {row.verdict for row in rows} == {"undecided"}
    assert min(row.share_ahead for row in rows) >= 0.8


def test_verdicts_follow_the_metric_and_are_corrected_for_the_pairs():
    def differences(labels, metric="regret"):
        policies = {str(count): slips(count) for count in labels}
        study = Study(problem=TINY, policies=policies, runs=48)
        return run_study(study).differences(metric).set_index(["policy", "minus"]).loc["0", "1"]

    # Each run differs by 1, so the first is ahead unless the imagined run weighs 1/11 or more.
    alone, among_four = differences([0, 1]), differences([0, 1, 2, 3])
    assert 0.05 / 2 > (10 / 11) ** 48 > 0.05 / 2 / 6
    assert (alone.verdict, among_four.verdict) == ("better", "undecided")
    assert alone.safe_high < 0 < among_four.safe_high and alone.share_ahead == 1
    by_score = differences([0, 1], "score")
    assert by_score.verdict == "better" and by_score.difference_mean == pytest.approx(0.1)
    assert differences([0, 1], "slips").verdict == "better"
    with pytest.raises(ValueError, match="Did you mean 'messages'"):
        differences([0, 1], "mesages")


def test_the_further_runs_of_the_better_policy_count():
    # The rival loses 0.2 in each run. The other policy loses nothing, but for the imagined 6.
    problem = TINY.replace(means=[1, 0.8, 0.2], n_agents=1, horizon=30)
    rival = evaluate(slips(1), problem, runs=20)
    few, many = (evaluate(slips(0), problem, runs=runs) for runs in (20, 250))
    undecided, decided = (Difference(REGRET, runs, rival) for runs in (few, many))
    assert (undecided.verdict, decided.verdict) == ("undecided", "better")
    assert Difference(REGRET, rival, many).verdict == "worse"
    # Each of the four ends has an eighth of the 5%.
    highest = 6 * stats.beta.isf(0.05 / 8, 1, 250)
    lowest = 0.2 * stats.beta.ppf(0.05 / 8, 20, 1)
    assert decided.safe.high == pytest.approx(highest - lowest, abs=0.002)
    enough = math.log(0.05 / 8) / math.log(1 - lowest / 6)
    assert undecided.runs_needed_alone == pytest.approx(enough, rel=0.15)


def test_no_further_runs_are_promised_to_settle_a_rival_that_has_too_few():
    problem = TINY.replace(means=[1, 0.8, 0.2], n_agents=1, horizon=30)
    rival, many = evaluate(slips(1), problem, runs=19), evaluate(slips(0), problem, runs=500)
    difference = Difference(REGRET, many, rival)
    assert (difference.verdict, difference.runs_needed_alone) == ("undecided", None)


@pytest.mark.parametrize("counts", [(20, 400), (400, 20), (100, 125)])
def test_uneven_runs_seldom_tell_equal_means_apart(counts):
    # Both means are 1. One policy has half of its regret in a rare run, which is the imagined one.
    rng, template = np.random.default_rng(0), evaluate(slips(0), TINY, runs=2)

    def played(regret):
        arrays = {"regret": regret, "random_regret": np.full(len(regret), 50.0)}
        return dataclasses.replace(template, seeds=np.arange(len(regret)), **arrays)

    verdicts = [
        Difference(
            REGRET,
            played(rng.gamma(2, 0.25, counts[0]) + 50 * (rng.random(counts[0]) < 0.01)),
            played(rng.gamma(2, 0.5, counts[1])),
        ).verdict
        for _ in range(400)
    ]
    assert verdicts.count("undecided") >= 0.95 * 400


def test_a_few_runs_give_no_verdict_on_messages():
    study = functools.partial(Study, problem=SMALL, policies=["random", "solo-ucb"])
    verdicts = [run_study(study(runs=n)).differences("messages").verdict[0] for n in (1, 3, 20)]
    assert verdicts == ["undecided", "undecided", "better"]


@pytest.mark.slow
def test_the_bold_policy_is_not_called_better_and_loses_in_the_end():
    verdicts = [
        run_study(Study(problem=EXAMPLE, policies=BOLD_AND_CAUTIOUS, seed=seed, runs=20), workers=1)
        .differences()
        .verdict[0]
        for seed in range(60)
    ]
    assert verdicts.count("better") <= 3
    found = compare(*BOLD_AND_CAUTIOUS.values(), EXAMPLE, workers=2)
    assert found.winner == 1 and "alpha=0.1) is ahead in" in str(found)


@pytest.mark.parametrize("rule", [Slips, BatchedSlips])
@pytest.mark.parametrize("metric", ["regret", "score", "worst_agent_regret"])
def test_compare_stops_at_the_first_look_that_tells(rule, metric):
    worse, better = (functools.partial(rule, slips=count) for count in (2, 1))
    found = compare(worse, better, TINY, metric=metric)
    # Ten looks leave 0.0025 for each side, and (10/11)ⁿ falls below that between 40 and 80 runs.
    assert (found.winner, found.runs) == (1, 80) and len(found.results[0].regret) == 80
    assert str(found).count(". ") == 0 and "(slips=1" in str(found).partition("beats")[0]


def test_compare_says_what_it_would_take():
    found = compare(slips(0), slips(1), TINY.replace(horizon=100), max_runs=30)
    assert found.winner is None and "is ahead in 30 of 30 runs; the means need about" in str(found)
    needed = int(str(found).split()[-2])
    assert needed == pytest.approx(np.log(0.05 / 2 / 2) / np.log(100 / 101), rel=0.15)
    assert "they tie in every run" in str(compare("random", "random", TINY, max_runs=20))


def test_compare_takes_records_and_names_slips():
    assert compare(slips(1), slips(2), TINY, metric="slips").winner == 0
    assert "random cannot be judged. It has no slips in 20 of 20" in str(
        compare(slips(1), "random", TINY, metric="slips")
    )
    with pytest.raises(ValueError, match="Did you mean 'slips'"):
        compare(slips(1), slips(2), TINY, metric="slip")


def test_only_a_long_compare_shows_progress(capsys, monkeypatch):
    for seconds, expected in ((1000, False), (0, True)):
        monkeypatch.setattr(comparing, "_QUIET_SECONDS", seconds)
        compare(slips(1), slips(2), TINY)
        assert ("of at most 20,000 runs" in capsys.readouterr().err) == expected


@pytest.mark.slow
@pytest.mark.parametrize("rival", ["thompson", "learned", Slips])
def test_compare_does_not_depend_on_the_workers(rival):
    one, two = (compare("local-first", rival, SMALL, max_runs=160, workers=n) for n in (1, 2))
    assert (str(one), one.runs) == (str(two), two.runs)
    assert_same_runs(one.results[1], two.results[1])


def margin(result):
    row = result.summary().iloc[0]
    return max(
        row.regret_safe_high / row.regret_mean - 1, 1 - row.regret_safe_low / row.regret_mean
    )


def test_precision_stops_at_the_first_look_that_reaches_it():
    result = evaluate("thompson", SMALL, precision=0.25)
    runs = len(result.seeds)
    assert margin(result) <= 0.25 < margin(evaluate("thompson", SMALL, runs=int(runs / 1.25)))
    assert_same_runs(result, evaluate("thompson", SMALL, runs=runs))
    with pytest.warns(Caution, match=r"did not reach the precision of 5% in 30 runs.*About \d"):
        assert len(evaluate("thompson", SMALL, precision=0.05, runs=30).seeds) == 30
    with pytest.raises(ValueError, match="precision must be"):
        evaluate("thompson", SMALL, precision=25)


def precise_study(**changes):
    policies = ["local-first", "thompson", "random"]
    return Study(**{"problem": SMALL, "policies": policies, "precision": 0.25} | changes)


def test_a_precise_study_does_not_depend_on_what_was_stored(tmp_path, played):
    fresh, count = played(precise_study(), tmp_path / "fresh")
    runs = fresh.summary().runs.tolist()
    assert count == sum(runs) and runs[0] > runs[1] > runs[2] == 20 and fresh.is_complete
    assert_same_runs(fresh.result("thompson"), evaluate("thompson", SMALL, precision=0.25))
    assert fresh.differences().runs.tolist() == [runs[1], 20, 20]
    assert played(precise_study(), tmp_path / "fresh")[1] == 0
    assert not (tmp_path / "fresh/history").exists()
    assert load_results(tmp_path / "fresh").summary().equals(fresh.summary())

    played(precise_study(precision=None, runs=50), tmp_path / "resumed")
    resumed, count = played(precise_study(), tmp_path / "resumed")
    assert resumed.summary().equals(fresh.summary())
    assert count == sum(max(0, own - 50) for own in runs)


def test_a_study_has_its_fewest_runs_and_its_caps():
    study = precise_study(min_runs=60, run_caps={"local-first": 7})
    assert run_study(study).summary().runs.tolist()[::2] == [7, 60]
    with pytest.raises(ValueError, match=r"run_caps.*Did you mean 'random'"):
        run_study(precise_study(run_caps={"randon": 7}))


@pytest.mark.slow
def test_precision_does_not_depend_on_the_workers(tmp_path):
    alone = run_study(precise_study(), workers=1).summary()
    assert run_study(precise_study(), workers=2).summary().equals(alone)
    with dask_client() as client:
        assert run_study(precise_study(), tmp_path, client=client).summary().equals(alone)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runs", "ranges"),
    [(2, [(1, 4)] * 4), (20, [(1, 3)] * 3 + [(4, 4)]), (80, [(1, 1), (2, 3), (2, 3), (4, 4)])],
)
@pytest.mark.parametrize("sweep", [{}, {"delay": [0, 1]}], ids=["one point", "two"])
def test_ranges_of_ranks_narrow_with_the_runs(runs, ranges, sweep):
    policies = {"a": slips(1), "b": slips(2), "twin": slips(2), "c": slips(10), "oracle": {}}
    results = run_study(Study(problem=TINY, policies=policies, sweep=sweep, runs=runs))
    rows = rankings.ranking_rows(results)
    assert [(row["rank_low"], row["rank_high"]) for row in rows] == ranges
    rows = rankings.rank_rows(results)[:4]
    assert [(row["regret_rank_low"], row["regret_rank_high"]) for row in rows] == ranges


def test_policies_that_win_one_point_each_share_their_ranks():
    policies = {"a": {"use": Slips}, "b": {"use": Slips}}
    cases = {"first": {"a.slips": 1, "b.slips": 4}, "second": {"a.slips": 4, "b.slips": 1}}
    results = run_study(Study(problem=TINY, policies=policies, cases=cases, runs=60))
    assert [(row["rank_low"], row["rank_high"]) for row in rankings.ranking_rows(results)] == [
        (1, 2)
    ] * 2
    assert findings(results, 2, 4) == [
        "first: On mean regret, a beats b.",
        "second: On mean regret, b beats a.",
    ]


def test_tuning_takes_a_metric_and_says_when_it_is_unsure(recwarn):
    def chosen(grid, runs, **options):
        recwarn.clear()
        best = tune(Slips, TINY, {"slips": grid}, runs=runs, **options).best["slips"]
        return best, " ".join(str(warning.message) for warning in recwarn)

    best, doubts = chosen([1, 2, 3], 80)
    assert best == 1 and "slips=1, at an end of the grid" in doubts and "cannot tell" not in doubts
    assert "3 runs cannot tell that from (slips=3) and (slips=2)" in chosen([1, 2, 3], 3)[1]
    assert chosen([2, 1], 3, metric="score")[0] == chosen([2, 1], 3, metric="slips")[0] == 1
    # Only arm 0 is observed by both agents, so slips to arm 1 save messages.
    assert chosen([1, 2], 3, metric="messages", local_arms=[[0, 1, 2], [0]])[0] == 2


def test_a_choice_that_is_inside_the_grid_and_clear_gets_no_warning(recwarn):
    def shifted(context, centre=0):
        return Slips(context, slips=abs(centre) * 5)

    policies = {"p": {"use": shifted, "tune": {"centre": [-1, 0, 1]}}}
    results = run_study(Study(problem=TINY, policies=policies, runs=5), workers=1)
    assert results.tried().verdict.tolist() == ["worse", "", "worse"] and not recwarn.list
    with pytest.warns(Caution, match="Tuning p chose centre=0, but 2 runs cannot tell"):
        run_study(Study(problem=TINY, policies=policies, runs=5, tuning_runs=2))


def lowest_drawn(plot):
    bands = (each for each in plot.collections if isinstance(each, Collection))
    vertices = [path.vertices for band in bands for path in band.get_paths()]
    return np.nanmin(np.concatenate(vertices), axis=0)


@pytest.mark.slow
@pytest.mark.parametrize("band", ["safe", "standard_error"])
def test_nothing_falls_off_a_logarithmic_axis(band):
    policies = {"rare": slips(0, locks=0.04), "few": slips(1), "random": {}, "oracle": {}}
    study = Study(
        problem=TINY.replace(horizon=200), policies=policies, sweep={"delay": [1, 2]}, runs=20
    )
    for chosen in (policies, ["rare", "random"]):
        with house_style():
            look = Look(yscale="log", band=band)
            drawn = [*plots.all_plots(run_study(study)._only(chosen), look)]
        for plot in itertools.chain.from_iterable(each.figure.axes for each in drawn):
            left, bottom = lowest_drawn(plot)
            assert plot.get_xlim()[0] <= left and min(plot.get_ylim()) <= bottom


def test_bands_are_safe_or_the_standard_error():
    result = evaluate("thompson", SMALL)
    summary = result.summary().iloc[0]
    margins = summary.regret_mean + np.array([-1, 1]) * summary.regret_standard_error
    safe = summary.regret_safe_low, summary.regret_safe_high
    for band, expected in (("safe", safe), ("standard_error", margins)):
        vertices = result.plot(band=band).collections[0].get_paths()[0].vertices
        assert sorted({*vertices[vertices[:, 0] == 200, 1]}) == pytest.approx(expected)
    with pytest.raises(ValueError, match="Did you mean 'standard_error'"):
        result.plot(band="std_error")


@pytest.mark.slow
def test_the_console_and_the_report_say_what_the_runs_cannot_tell(tmp_path, capsys):
    keys = {"policies": ["local-first", "thompson", "random"], "runs": 20}
    text = "\n".join(f"{key} = {json.dumps(value)}" for key, value in keys.items())
    (tmp_path / "study.toml").write_text(text + "\n[problem]\nn_arms = 5\nhorizon = 1000")
    arguments = ["run", str(tmp_path / "study.toml"), "--out", str(tmp_path / "out")]
    cli.app(arguments, standalone_mode=False)
    output = " ".join(capsys.readouterr().out.split())
    page = load_results(tmp_path / "out").report().read_text(encoding="utf-8")
    for shown in (output, page):
        assert all(text in shown for text in ("interval", "ranks", "1 to 2"))
        assert "20 runs cannot tell local-first from thompson: local-first is ahead in" in shown
        assert "the means need about" in shown
