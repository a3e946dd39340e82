"""The baselines' runs that ship with the package, and the challengers that play against them."""

import dataclasses
import importlib.util
import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, assert_same_runs
from matplotlib.colors import to_rgb

from baselines import Learned
from fccma2b_env import Problem, Study, cli, evaluate, load_results, run_study
from fccma2b_env.evaluation.guards import Caution
from fccma2b_env.evaluation.workers import Workers
from fccma2b_env.metrics.definitions import METRICS
from fccma2b_env.metrics.stopping import is_precise
from fccma2b_env.problem.locked_runs import locked_share
from fccma2b_env.studies import shipped
from fccma2b_env.studies.archive import Archive
from fccma2b_env.studies.study import BUILT_IN, BUILT_IN_FOLDER
from fccma2b_env.studies.study_plan import make_plan

pytestmark = pytest.mark.filterwarnings("ignore:Tuning")
SHIPPED = [name for name in BUILT_IN if Study.load(name).archive]
OF_THE_MANUAL = sorted(ROOT.glob("docs/tools/runs/*.runs"))
SETTINGS = {"n_arms": 4, "n_agents": 2, "arms_per_agent": 4, "horizon": 150}
STUDY = """
ranked = true
min_runs = 60
precision = 0.25
runs = 200
tuning_runs = 10
archive = "small.runs"
[problem]
n_arms = 4
n_agents = 2
arms_per_agent = 4
horizon = 150
[cases]
near = {}
far = { delay = 9 }
[policies]
aae-lcb = {}
gosine = {}
tuned = { use = "co-ucb", tune.alpha = [0.2, 30] }
"""


class Contrary:
    def __init__(self, context):
        pass

    def act(self, observation):
        return observation["means"].argmin()


def script(name):
    spec = importlib.util.spec_from_file_location(name, ROOT / "docs/tools" / f"{name}.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "docs/tools")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    (folder / "small.toml").write_text(STUDY)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        script("ship").ship(Study.load(folder / "small.toml"))
    return folder


@pytest.fixture
def study(made, tmp_path):
    for name in ("small.toml", "small.runs"):
        shutil.copy(made / name, tmp_path)
    return Study.load(tmp_path / "small.toml")


def with_policy(study, policy, **changes):
    return dataclasses.replace(study, policies=study.policies | {"mine": policy}, **changes)


def tamper(study, label, code=None):
    """As if the rule had changed since: its worst run is stored otherwise."""
    archive = Archive.read(path := study.folder / study.archive)
    for entry in archive.entries.values():
        if entry.facts["label"] == label:
            entry.arrays["regret"][entry.arrays["regret"].argmax()] += 1
    path.write_bytes(dataclasses.replace(archive, code=code or archive.code).as_bytes())


@pytest.mark.slow
def test_shipped_runs_give_the_tables_and_figures_of_played_ones(study, tmp_path, played):
    taken, count = played(dataclasses.replace(study, runs=5), tmp_path / "out")
    afresh = run_study(study, play_baselines=True)
    assert count == 0
    for results in (taken, load_results(tmp_path / "out")):
        for table in ("summary", "differences", "tried"):
            expected = getattr(afresh, table)()
            pd.testing.assert_frame_equal(getattr(results, table)(), expected, rtol=1e-6)
    for name in ("regret", "messages", "worst_agent_regret"):
        one, other = (each.result("tuned", case="far") for each in (taken, afresh))
        bands = [METRICS[name].curve_band(result, "safe") for result in (one, other)]
        np.testing.assert_allclose(*bands, rtol=0.01)
    assert taken.report().exists() and len(taken.frame()) == taken.summary().runs.sum()
    assert not any(hasattr(job.result, "_played") for job in taken._jobs)


@pytest.mark.slow
def test_the_other_arrays_are_replayed_when_first_read(study):
    result = run_study(study).result("gosine", case="far")
    expected = evaluate("gosine", Problem(**SETTINGS, delay=9), runs=len(result.seeds))
    assert_same_runs(expected, result)
    assert result.records["answers"].any()
    assert_same_runs(expected, pickle.loads(pickle.dumps(result)))


@pytest.mark.slow
def test_a_folder_opens_whatever_becomes_of_the_archive(study, tmp_path):
    before = run_study(study, tmp_path / "out").summary()
    (tmp_path / "small.runs").unlink()
    assert load_results(tmp_path / "out").summary().equals(before)
    with pytest.raises(ValueError, match=r"no archive small\.runs"):
        run_study(study)


@pytest.mark.slow
def test_a_machine_that_plays_otherwise_uses_no_shipped_run(study, tmp_path, played):
    tamper(study, "aae-lcb")
    with pytest.warns(Caution, match="aae-lcb, gosine and tuned come out otherwise here"):
        results = played(dataclasses.replace(study, runs=5), tmp_path / "out")[0]
    assert results.summary().runs.tolist() == [5] * 6


@pytest.mark.slow
def test_after_an_edit_every_entry_is_tried_once(study, tmp_path, capsys):
    tamper(study, "gosine", code="another")
    command = ["run", str(study.file), "--runs=5", "--workers=1", "--out", str(tmp_path / "out")]
    for is_first in (True, False):
        cli.app(command, standalone_mode=False)
        said = capsys.readouterr().out
        assert "runs of gosine come out otherwise" in said
        assert ("Reusing" in said) != is_first
    runs = load_results(tmp_path / "out").summary().runs
    assert [count == 5 for count in runs] == [False, True, False] * 2
    (memo,) = (tmp_path / "out/shipped").glob("*.json")
    (sound,) = json.loads(memo.read_text()).values()
    assert len(sound) == 4


@pytest.mark.slow
def test_a_difference_that_the_few_replays_miss_stops_a_full_one(study):
    tamper(study, "gosine")
    with pytest.raises(RuntimeError, match="come out otherwise"):
        _ = run_study(study).result("gosine", case="far").pulls


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"seed": 1}, {"problem": SETTINGS | {"jitter": 1}}])
def test_a_changed_study_plays_its_baselines_afresh(study, change):
    with pytest.warns(Caution, match="The study was changed"):
        results = run_study(dataclasses.replace(study, runs=3, **change))
    assert results.summary().runs.tolist() == [3] * 6


@pytest.mark.slow
def test_making_an_archive_again_plays_only_what_is_stale(study, tmp_path, monkeypatch, capsys):
    sound = (tmp_path / "small.runs").read_bytes()
    tamper(study, "gosine", code="another")
    monkeypatch.chdir(tmp_path)
    script("ship").ship(study)
    output = capsys.readouterr().out
    assert ": gosine" in output and ": tuned" not in output
    assert (tmp_path / "small.runs").read_bytes() == sound


@pytest.mark.slow
def test_a_challenger_plays_until_its_place_is_decided(study):
    def runs_of(policy, **changes):
        summary = run_study(with_policy(study, policy, **changes)).summary()
        return summary[summary.policy == "mine"].runs.tolist()

    assert max(runs_of(Contrary)) <= 80
    twin = {"use": "aae-lcb", "alpha": 3.001}
    assert runs_of(twin, challenger_runs=70) == [70, 70] and runs_of(twin, runs=7) == [7, 7]


def test_a_challengers_band_has_its_lines_colour_and_an_oracle_has_no_band(study):
    plot = run_study(with_policy(study, {"use": "oracle"}, runs=3)).plot(case="near")
    assert plot.lines[-1].get_linewidth() > plot.lines[0].get_linewidth()
    assert to_rgb(plot.collections[-1].get_facecolor()[0]) == to_rgb(plot.lines[-1].get_color())
    tops = [band.get_paths()[0].vertices[:, 1].max() for band in plot.collections]
    assert tops[-1] == 0 < min(tops[:-1])


@pytest.mark.slow
def test_the_command_ends_with_the_challengers_place(study, tmp_path, capsys):
    arguments = ["run", str(tmp_path / "small.toml"), "--out", str(tmp_path / "out")]
    cli.app([*arguments, "--policy", "aae-lcb,alpha=2.5", "--runs", "9"], standalone_mode=False)
    ending = " ".join(capsys.readouterr().out.split("\n\n")[-2].split())
    assert ending.count("aae-lcb,alpha=2.5 has rank") == 3  # at two points, and over both
    assert all(text in ending for text in ("9 runs", "cannot tell it from", "settle"))
    cli.app([*arguments, "--play-baselines", "--runs", "2"], standalone_mode=False)
    assert load_results(tmp_path / "out").summary().runs.tolist() == [2] * 6


def test_a_study_that_ranks_by_answers_is_refused_an_archive(study):
    with pytest.raises(ValueError, match="no answers, so its study cannot rank by wrong"):
        run_study(dataclasses.replace(study, ranked=["regret", "wrong"]))


def test_the_archives_fit_in_ten_megabytes():
    assert 0 < sum(path.stat().st_size for path in BUILT_IN_FOLDER.glob("*.runs")) <= 10**7


@pytest.mark.parametrize("name", SHIPPED)
def test_an_archive_holds_what_its_study_asks_for(name):
    plan = make_plan(Study.load(name))
    archive = plan.archive[1]
    suited = {index: job for index, job in enumerate(plan.jobs) if not job.unsuited}
    found = shipped.shipped_jobs(plan, archive)
    assert found.keys() == suited.keys() and plan.tuning_runs >= 300
    for index, job in found.items():
        entry, looks = archive.entries[job.key], suited[index].looks
        assert tuple(entry.facts["looks"]) == looks and job.looks[0] in looks
        share = locked_share(job.run_spec.problem)
        runs = shipped.archived(entry, [], dict)._with_locked_share(share)
        assert job.looks[0] == looks[-1] or is_precise(runs, 0.25)
        assert not [*clear_ends(job.trials)], (job.label, plan.points[job.point].values)


def clear_ends(trials):
    """The parameters whose choice ends the grid, and clearly beats its neighbour there."""
    for chosen in (trial["parameters"] for trial in trials if trial["outcome"]["chosen"]):
        for name, value in chosen.items():
            line = [each for each in trials if each["parameters"] | {name: value} == chosen]
            line.sort(key=lambda trial: trial["parameters"][name])
            for end, neighbour in ((line[0], line[1]), (line[-1], line[-2])):
                is_clear = end["outcome"]["chosen"] and neighbour["outcome"]["verdict"] == "worse"
                if is_clear and not isinstance(value, bool):
                    yield name


@pytest.mark.slow
def test_the_manuals_tables_are_those_of_the_shipped_runs():
    tables = script("tables")
    pages = [path.read_text(encoding="utf-8") for path in tables.PAGES]
    assert {found[2] for page in pages for found in tables.MARKED.finditer(page)} == {
        *tables.TABLES
    }
    for page in pages:
        assert tables.with_tables(page) == page, "Run python docs/tools/tables.py"


@pytest.mark.slow
@pytest.mark.parametrize("name", SHIPPED + [path.stem for path in OF_THE_MANUAL])
def test_every_archived_entry_replays(name):
    plan = make_plan(Study.load(name) if name in SHIPPED else script("manual").STUDIES[name])
    jobs = [*shipped.shipped_jobs(plan, plan.archive[1]).values()]
    assert len(jobs) == sum(not job.unsuited for job in plan.jobs)
    with Workers(1) as workers:
        assert [job.label for job in shipped.differing(jobs, plan.archive[1], workers)] == []


def test_a_study_with_an_archive_may_keep_only_some_of_its_policies():
    study = Study.load("rl-tasks")
    assert "oracle" in study.run_caps
    fewer = dataclasses.replace(study, policies={"thompson": {}})
    assert {job.label for job in make_plan(fewer).jobs} == {"thompson"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("how", ["from a file", "changed in place"])
def test_other_weights_never_get_the_shipped_runs(tmp_path, how):
    (tmp_path / "zeros.json").write_text(str([0.0] * 168))
    mine = Learned(tmp_path / "zeros.json" if how == "from a file" else None)
    mine._weights[:] = 0
    changes = {"cases": {"small-v0": "small-v0"}, "policies": {"mine": mine}, "runs": 5}
    study = dataclasses.replace(Study.load("rl-tasks"), **changes)
    expected = evaluate(mine, "small-v0", runs=5, seed=study.seed).regret
    assert run_study(study, workers=1).result("mine").regret.tolist() == expected.tolist()
