"""Studies from Python: planning, statistics, resuming and the result folder."""

import errno
import functools
import json
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, assert_same_runs
from pinned import RESULT_ARRAYS
from scipy import stats

from baselines import AAELCB
from fccma2b_env import Problem, Study, evaluate, load_results, run_study
from fccma2b_env.reports.rankings import ranking_rows
from fccma2b_env.studies import store
from fccma2b_env.studies.study import BUILT_IN
from fccma2b_env.studies.study_plan import make_plan

TINY = {"n_arms": 5, "n_agents": 3, "horizon": 120}


class Fixed:
    def __init__(self, context, arm=0):
        self.arm = arm

    def act(self, observation):
        return self.arm


class Fragile(Fixed):
    def __init__(self, context):
        self.arm, self.breaks = 0, context.index == 0 and context.rng.random() < 0.5

    def act(self, observation):
        return 1 // int(not self.breaks or observation["slot"][0] != 17)


def study(**changes):
    return Study(**{"problem": TINY, "policies": ["aae-lcb", "co-ucb"], "runs": 4} | changes)


def test_a_study_is_evaluate_at_every_point(tmp_path):
    policies = {
        "aae-lcb": {},
        "fixed": {"use": Fixed, "arm": 2},
        "team": ["random", Fixed, AAELCB(1)],
    }
    sweep = {"delay": [0, 9], "aae-lcb": {"alpha": [0.1, 3]}}
    run_study(
        study(policies=policies, sweep=sweep, seed=3, cases={"a": {}, "b": {"rates": 0.5}}),
        tmp_path,
    )
    results = load_results(tmp_path)
    point, settings = (
        {"case": "b", "delay": 9, "aae-lcb.alpha": 0.1},
        TINY | {"delay": 9, "rates": 0.5},
    )
    for label, policy in (
        ("aae-lcb", AAELCB(0.1)),
        ("fixed", functools.partial(Fixed, arm=2)),
        ("team", policies["team"]),
    ):
        assert_same_runs(
            results.result(label, **point), evaluate(policy, runs=4, seed=3, **settings)
        )
    assert len(results.frame()) == 3 * 8 * 4
    assert pd.read_csv(tmp_path / "summary.csv").columns.equals(results.summary().columns)
    with pytest.raises(ValueError, match="names 4 points"):
        results.result("team", delay=0)


def test_statistics_match_scipy(tmp_path):
    results = run_study(study(runs=12), tmp_path)
    one, other = (results.result(policy) for policy in results.policies)
    row, difference = results.summary().iloc[0], results.differences().iloc[0]
    assert row.regret_standard_error == pytest.approx(stats.sem(one.regret))
    assert (row.regret_worst, row.messages_mean) == (one.regret.max(), one.messages.mean())
    assert difference.difference_mean == pytest.approx(np.mean(one.regret - other.regret))
    assert np.isnan(run_study(study(runs=1), tmp_path).summary().regret_safe_low).all()


def test_the_ranking_is_by_geometric_mean_and_leaves_the_oracle_out(tmp_path):
    policies = {"oracle": {}, "second": {"use": Fixed, "arm": 1}, "third": {"use": Fixed, "arm": 2}}
    problem = {"n_agents": 1, "horizon": 100}
    results = run_study(
        study(problem=problem, policies=policies, sweep={"means": [[1, 0.5, 0.99], [1, 0.5, 0]]}),
        tmp_path,
    )
    assert [
        (row["policy"], round(row["geometric_mean_regret"])) for row in ranking_rows(results)
    ] == [("third", 10), ("second", 50)]


def test_only_what_is_missing_is_computed(tmp_path, played):
    assert played(study(), tmp_path)[1] == 8
    assert played(study(), tmp_path)[1] == 0
    assert played(study(runs=6), tmp_path)[1] == 4
    assert played(study(runs=2), tmp_path)[0].summary().runs.tolist() == [2, 2]
    grown = study(runs=6, policies=["aae-lcb", "co-ucb", Fixed], sweep={"delay": [0, 5]})
    assert played(grown, tmp_path)[1] == 6 + 18
    played(grown, tmp_path / "fresh")
    assert (tmp_path / "summary.csv").read_bytes() == (tmp_path / "fresh/summary.csv").read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"problem": TINY | {"jitter": 1}},
        {"policies": {"aae-lcb": {"alpha": 1}, "co-ucb": {"delta": 0.1}}},
    ],
)
def test_a_change_is_recomputed_and_the_old_results_stay(tmp_path, played, change):
    before = played(study(), tmp_path)[0].frame()
    assert played(study(**change), tmp_path)[1] == 8
    pd.testing.assert_frame_equal(load_results(tmp_path / "history/1").frame(), before)
    assert (tmp_path / "history/1/summary.csv").exists()
    assert played(study(), tmp_path)[1] == 0


def test_changed_data_is_recomputed(tmp_path, played):
    from_file = study(
        problem={"table": {"path": "log.csv", "arm": "a", "outcome": "y"}, "horizon": 50},
        folder=tmp_path,
    )
    for last_row, computed in (("B,0", 8), ("B,0", 0), ("B,1", 8)):
        (tmp_path / "log.csv").write_text(f"a,y\nA,1\nA,0\nB,0\n{last_row}\n")
        assert played(from_file, tmp_path / "out")[1] == computed


def test_a_policys_state_counts(tmp_path, played):
    def with_weights(weights):
        return study(policies={"net": lambda context: Fixed(context, weights.argmax())})

    assert [
        played(with_weights(np.array(w)), tmp_path, resume=True)[1]
        for w in ([0, 1], [0, 1], [1, 0])
    ] == [
        4,
        0,
        4,
    ]


@pytest.mark.slow
def test_a_class_without_source_works_in_workers_and_is_always_recomputed(tmp_path, played):
    notebook = {"__name__": "__main__"}
    exec(
        "class Cell:\n def __init__(self, c): self.c = c\n"
        " def act(self, o): return self.c.rng.integers(5)",
        notebook,
    )
    in_workers = run_study(study(policies=[notebook["Cell"]]), tmp_path, workers=2)
    again, computed = played(study(policies=[notebook["Cell"]]), tmp_path, resume=True)
    assert computed == 4
    assert_same_runs(again.result("Cell"), in_workers.result("Cell"))


def test_a_policy_that_raises_is_named_and_the_rest_is_kept(tmp_path):
    with pytest.raises(
        RuntimeError, match=r"Policy Fragile raised with seed \d+ in slot 17: ZeroDivisionError"
    ):
        run_study(study(policies=[Fragile, "random"], runs=12), tmp_path)
    fragile, sound = pd.read_csv(tmp_path / "summary.csv").runs
    assert 0 < fragile < sound == 12
    assert (tmp_path / "failures.txt").read_text().count("raised with seed") == 12 - fragile


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:3000] + b"\xff" * 8 + b[3008:]],
)
def test_a_damaged_file_is_recomputed(tmp_path, played, damage):
    played(study(), tmp_path)
    summary, victim = (tmp_path / "summary.csv").read_bytes(), next(tmp_path.glob("runs/*/*.npz"))
    victim.write_bytes(damage(victim.read_bytes()))
    with pytest.warns(UserWarning, match="damaged"):
        assert not load_results(tmp_path).is_complete
    (tmp_path / "study.json").write_text('{"form')
    assert played(study(), tmp_path)[1] == 4
    assert (tmp_path / "summary.csv").read_bytes() == summary


def contents(folder):
    return {
        path: path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def test_a_full_disk_loses_nothing(tmp_path, played, monkeypatch):
    played(study(), tmp_path)
    saved, writes, fsync = contents(tmp_path / "runs"), iter(range(99)), os.fsync

    def filling_up(descriptor):
        if next(writes) >= 4:  # the earlier study, the new one, its summary and one batch fit
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="the disk is full"):
        patch.setattr(os, "fsync", filling_up)
        played(study(runs=6), tmp_path)
    assert saved.items() < contents(tmp_path).items() and not list(tmp_path.rglob("*.partial"))
    assert played(study(runs=6), tmp_path)[1] == 2


def test_folders_that_are_not_ours_to_write_are_left_alone(tmp_path):
    run_study(study(), tmp_path / "busy")
    shutil.copytree(tmp_path / "busy", tmp_path / "newer")
    (tmp_path / "newer/study.json").write_text(json.dumps({"format": store.FORMAT + 1}))
    (tmp_path / "summary.csv").write_text("my own notes")
    before = contents(tmp_path)
    with (
        store.claimed(tmp_path / "busy"),
        pytest.raises(RuntimeError, match="Another run is using"),
    ):
        run_study(study(runs=9), tmp_path / "busy")
    for use in (load_results, functools.partial(run_study, study())):
        with pytest.raises(ValueError, match="newer"):
            use(tmp_path / "newer")
    with pytest.raises(FileExistsError, match="no result folder"):
        run_study(study(), tmp_path)
    assert contents(tmp_path) == before


def test_the_first_result_format_still_opens(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "old")
    results, written = load_results(folder), pd.read_csv(folder / "summary.csv")
    written = written.drop(columns=["regret_low", "regret_high"])
    pd.testing.assert_frame_equal(results.summary()[written.columns], written)
    assert results.is_complete and results.result("co-ucb", delay=4).regret_curve.shape == (3, 20)
    assert results.report(theory=True).exists()


def test_seeded_results_are_as_they_were_stored():
    results = load_results(ROOT / "tests/stored/format-1")
    for point in results.study["points"]:
        for policy in results.policies:
            now = evaluate(policy, Problem(**point["problem"]), runs=3, seed=results.study["seed"])
            stored = results.result(policy, **point["values"])
            for name in RESULT_ARRAYS:
                np.testing.assert_allclose(getattr(now, name), getattr(stored, name), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rusn = 3", "key 'rusn'. Did you mean 'runs'"),
        ("[problem]\ndealy = 3", r"\[problem\].*'dealy'. Did you mean 'delay'"),
        ("[problem]\nruns = 3", "above the first table"),
        ("[problem]\nscenario = 'rooting'", "Did you mean 'routing'"),
        ("[policies]\naae-lbc = {}", "Did you mean 'aae-lcb'"),
        ("[policies]\naae-lcb = { alpah = 1 }", "aae-lcb.*'alpah'. Did you mean 'alpha'"),
        ("[policies]\nmine = { use = 'no_such_module:X' }", "no module 'no_such_module'"),
        ("[policies]", "is empty"),
        ("[sweep]\ndelays = [1]", r"\[sweep\].*Did you mean 'delay'"),
        ("[sweep]\nco-ucb.alfa = [1]", "Did you mean 'co-ucb.alpha'"),
        ("[sweep]\ndelay = 3", "delay must be a list"),
        ("[sweep]\ndelay = [1, 1]", "same value twice"),
        ("[sweep]\ndelay = [0, -1]", "delay = -1: delay must be"),
        ("[sweep]\nalpha = [1, 0]", "alpha must be above 0"),
        (
            f"[sweep]\ndelay = {list(range(200))}\njitter = {list(range(200))}",
            r"40,000 points.*GB.*limits",
        ),
        ("[cases.slow]\nperiod = 3", r"\[cases.slow\].*Did you mean 'periods'"),
        ("runs = 2.5", "runs must be a whole number"),
        ("runs = ", "not valid TOML"),
        ("", "is empty"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_reported_before_anything_runs(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises((ValueError, ImportError), match=message):
        run_study(tmp_path / "study.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_study_files_as_windows_saves_them(tmp_path, encoding):
    (tmp_path / "study.toml").write_text(
        'title = "Größe"\nruns = 3\n', encoding=encoding, newline="\r\n"
    )
    assert (
        Study.load(tmp_path / "study.toml").title,
        Study.load(tmp_path / "study.toml").runs,
    ) == ("Größe", 3)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_studies_resolve_and_can_be_resumed(name):
    jobs = make_plan(Study.load(name)).jobs
    assert jobs and all(job.is_reusable for job in jobs)


def test_no_table_shows_a_value_that_was_not_played():
    swept = study(sweep={"aae-lcb.alpha": [0.1, 3], "periods": [1, 10]})
    plan = make_plan(swept, {"alpha": 1, "rates": 0.5})
    assert [point.values for point in plan.points] == [
        {}
    ] and "alpha = 1, rates = 0.5" in plan.title
    with pytest.raises(ValueError, match="alpha is also set"):
        make_plan(study(sweep={"alpha": [0.1, 3]}), {"co-ucb.alpha": 1})
    with pytest.raises(ValueError, match="label names alpha"):
        make_plan(study(policies={"alpha=2": AAELCB(2)}), {"alpha": 1})


def test_a_teams_parameter_goes_to_the_members_that_have_it():
    (job,) = make_plan(study(policies={"team": ["aae-lcb", "random", "co-ucb"]}), {"alpha": 1}).jobs
    assert [getattr(policy, "alpha", None) for policy in job.run_spec.policies] == [1, None, 1]


def test_running_in_the_releases_folder_loses_nothing(tmp_path):
    folder = shutil.copytree(ROOT / "tests/stored/format-1", tmp_path / "old")
    before, runs = load_results(folder).frame(), contents(folder / "runs")
    run_study(study(), folder)
    pd.testing.assert_frame_equal(load_results(folder / "history/1").frame(), before)
    assert runs.items() < contents(folder / "runs").items() and before.numbers.isna().all()


def test_zero_regret_hides_no_other_point(tmp_path):
    policies = {"random": {}, "first": {"use": Fixed}, "second": {"use": Fixed, "arm": 1}}
    sweep = {"means": [[0.5, 0.5], [1, 0.9], [0, 1], [0.8, 1]]}
    problem = {"n_agents": 1, "horizon": 100}
    results = run_study(study(problem=problem, policies=policies, sweep=sweep), tmp_path)
    ranking = {row["policy"]: row for row in ranking_rows(results)}
    assert list(ranking) == ["second", "first", "random"]
    # The first point tells nobody apart, and a 0 elsewhere counts as 1.
    assert ranking["second"]["geometric_mean_regret"] == pytest.approx((10 * 1 * 1) ** (1 / 3))
    assert [row["times_best"] for row in ranking.values()] == [2, 1, 0]


@pytest.mark.skipif(sys.platform == "win32", reason="needs flock")
@pytest.mark.parametrize("cause", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_folder_without_locks_works(tmp_path, monkeypatch, played, cause):
    def refuse(*arguments):
        raise OSError(cause, os.strerror(cause))

    monkeypatch.setattr("fcntl.flock", refuse)
    (tmp_path / ".lock").write_text("12345\nanother-node\n")  # as a killed job could leave it
    assert [played(study(), tmp_path)[1] for _ in range(2)] == [8, 0]
    with store.claimed(tmp_path):
        assert played(study(), tmp_path)[1] == 0


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_each_study_plays_the_files_beside_it_as_they_are_now(tmp_path, monkeypatch, workers):
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = "class P:\n def __init__(self, c): pass\n"
    source += " def act(self, o):\n  import choice\n  return choice.ARM + {}"
    problem = {"means": [1, 0.5, 0.25, 0], "n_agents": 1, "horizon": 4}
    for name, offset, arm, regret in (
        ("a", 0, 0, 0),
        ("a", 0, 1, 2),
        ("a", 2, 1, 4),
        ("b", 1, 1, 3),
    ):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "agents.py").write_text(source.format("+1" * offset or 0))
        (tmp_path / name / "choice.py").write_text("ARM = 0" + "+1" * arm)  # or a .pyc would pass
        one = study(problem=problem, policies={"p": "agents:P"}, folder=tmp_path / name)
        assert (
            run_study(one, tmp_path / "out", workers=workers).result("p").regret == regret
        ).all()
