"""What the releases played and stored still holds. Change nothing here to make a change pass."""

import json
import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pinned
import pinned_0_2
import pinned_0_3
import pytest

from fccma2b_env import Problem, evaluate, load_results, parallel_env, run_study

STORED = Path(__file__).with_name("stored") / "release-0.1"
PLAYS = json.loads((STORED / "plays.json").read_text())
STORED_0_2 = STORED.with_name("release-0.2")
PLAYS_0_2 = json.loads((STORED_0_2 / "plays.json").read_text())
STORED_0_3 = STORED.with_name("release-0.3")
PLAYS_0_3 = json.loads((STORED_0_3 / "plays.json").read_text())


def unpickled(name, stored=STORED):
    return pickle.loads((stored / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("number", range(pinned.N_PROBLEMS))
def test_seeds_play_what_the_release_played(number):
    settings = pinned.generated_settings(number)
    # Normal and Beta draws go through the system's logarithm, whose last bit may differ.
    is_exact = not {"noise", "beta_concentration"} & settings.keys()
    played = pinned.plays(number)
    assert played.keys() == PLAYS[number].keys()
    for name, (total, checksum) in played.items():
        assert total == pytest.approx(PLAYS[number][name][0], rel=1e-11), name
        assert checksum == PLAYS[number][name][1] or not is_exact, name


def test_the_releases_problem_and_result_load():
    problem, result = unpickled("problem"), unpickled("result")
    assert problem == Problem(**pinned.PICKLED) and problem.notes == ("A note.",)
    now = evaluate("co-ucb", problem, runs=3)
    for name in pinned.RESULT_ARRAYS:
        np.testing.assert_array_equal(getattr(result, name), getattr(now, name), err_msg=name)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(now)


def test_the_releases_running_environment_plays_on_or_is_refused():
    try:
        old = unpickled("running")
    except pickle.UnpicklingError as error:
        assert "another version" in str(error)
        return
    new = parallel_env(**pinned.PICKLED)
    new.reset(seed=0)
    new.step(dict.fromkeys(new.agents, 0))
    while new.agents:
        actions = dict.fromkeys(new.agents, 1)
        np.testing.assert_equal(old.step(actions), new.step(actions))


def is_corrected(tape, settings):
    """The wrong results that docs/compatibility.md lists."""
    problem = Problem(**settings)
    if tape.startswith("dpe2") and tape.endswith("messages"):
        return problem.network is None and problem.n_agents > 2
    return tape.startswith("aae-odc") and problem.arms_per_agent != problem.n_arms


def assert_same_tapes(played, recorded, is_exact):
    """A policy may come to apply where it was refused, but not the other way round."""
    for name, (total, checksum) in recorded.items():
        assert played[name][0] == pytest.approx(total, rel=1e-11), name
        assert played[name][1] == checksum or not is_exact, name


@pytest.mark.parametrize("number", range(pinned_0_2.N_PROBLEMS))
def test_seeds_play_what_0_2_played(number):
    settings = pinned_0_2.generated_settings(number)
    is_exact = not {"noise", "reward_distribution"} & settings.keys()
    tapes = PLAYS_0_2[number].items()
    recorded = {name: tape for name, tape in tapes if not is_corrected(name, settings)}
    assert_same_tapes(pinned_0_2.plays(number), recorded, is_exact)


@pytest.mark.parametrize("task", pinned_0_2.TASKS)
def test_tasks_play_what_0_2_played(task):
    recorded = json.loads((STORED_0_2 / "tasks.json").read_text())[task]
    assert_same_tapes(pinned_0_2.task_plays(task), recorded, is_exact=True)


def test_the_problem_and_result_of_0_2_load():
    problem, result = (unpickled(name, STORED_0_2) for name in ("problem", "result"))
    assert problem == Problem(**pinned_0_2.PICKLED)
    now = evaluate(pinned_0_2.Speaker, problem, runs=3)
    for name in ["seeds", "records", *pinned_0_2.PULL_ARRAYS, *pinned_0_2.MESSAGE_ARRAYS]:
        np.testing.assert_equal(getattr(result, name), getattr(now, name), err_msg=name)
    assert result.summary().policy[0] == "Speaker"


@pytest.mark.parametrize("how", ["opened", "played again"])
def test_the_study_of_0_2_keeps_its_tables(how, tmp_path):
    folder = shutil.copytree(STORED_0_2 / "results", tmp_path / "results")
    if how == "opened":
        results = load_results(folder)
    else:
        with warnings.catch_warnings(action="ignore"):
            results = run_study(STORED_0_2 / "study.toml", tmp_path / "again", workers=1)
        old, new = (pd.read_csv(each / "summary.csv") for each in (folder, results.folder))
        pd.testing.assert_frame_equal(new.iloc[:, : old.shape[1]], old)
    assert results.is_complete
    tables = pinned_0_2.tables_of(results)
    for name, columns in json.loads((STORED_0_2 / "tables.json").read_text()).items():
        old, new = pd.DataFrame(columns), pd.DataFrame(tables[name])
        pd.testing.assert_frame_equal(new.iloc[:, : old.shape[1]], old, rtol=1e-12, obj=name)


@pytest.mark.parametrize("number", range(pinned_0_3.N_PROBLEMS))
def test_seeds_play_what_0_3_played(number):
    settings = pinned_0_3.generated_settings(number)
    is_exact = "reward_distribution" not in settings and number % 8 not in (4, 6)  # normal draws
    assert_same_tapes(pinned_0_3.plays(number), PLAYS_0_3[number], is_exact)


@pytest.mark.parametrize("task", pinned_0_3.TASKS)
def test_tasks_play_what_0_3_played(task):
    recorded = json.loads((STORED_0_3 / "tasks.json").read_text())[task]
    assert_same_tapes(pinned_0_3.task_plays(task), recorded, is_exact=task != "drift-v0")


def test_the_problem_and_result_of_0_3_load():
    problem, result = (unpickled(name, STORED_0_3) for name in ("problem", "result"))
    assert problem == Problem(**pinned_0_3.PICKLED)
    now = evaluate(pinned_0_3.Remembering, problem, runs=3)
    for name in [*pinned_0_3.PULL_ARRAYS, *pinned_0_3.ANSWER_ARRAYS]:
        np.testing.assert_equal(getattr(result, name), getattr(now, name), err_msg=name)
    assert result.summary().policy[0] == "Remembering"


@pytest.mark.parametrize("name", ["results", "archived"])
def test_the_folders_of_0_3_keep_their_tables(name):
    results = load_results(STORED_0_3 / name)
    assert results.is_complete
    tables = pinned_0_2.tables_of(results)
    for table, columns in json.loads((STORED_0_3 / "tables.json").read_text())[name].items():
        old, new = pd.DataFrame(columns), pd.DataFrame(tables[table])
        pd.testing.assert_frame_equal(new, old, rtol=1e-12, obj=table)
