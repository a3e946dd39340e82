"""What the releases played and stored still holds. Change nothing here to make a change pass."""

import json
import pickle
import re
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pinned
import pinned_0_2
import pinned_0_3
import pytest

from fccma2b_env import Problem, evaluate, load_results, run_study, scenario
from fccma2b_env.payoffs import Collisions

STORED = Path(__file__).parents[1] / "stored" / "release-0.1"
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


def is_corrected(tape, settings):
    """The wrong results that CHANGELOG.md lists."""
    problem = Problem(**settings)
    if tape.startswith(("Speaker", "CompiledSpeaker", "team", "through_gymnasium")):
        return pinned_0_2.distorts(problem)
    if tape.startswith("dpe2") and tape.endswith("messages"):
        return problem.network is None and problem.n_agents > 2
    has_changed = problem.arms_per_agent != problem.n_arms or problem.malicious
    return tape.startswith("aae-odc") and has_changed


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


def assert_same_values(new, old, name):
    """Intervals have been corrected since, and with them the verdicts."""
    kept = [column for column in old if not column.endswith(("_low", "_high", "verdict"))]
    pd.testing.assert_frame_equal(new[kept], old[kept], rtol=1e-12, obj=name)


@pytest.mark.parametrize("how", ["opened", "played again"])
def test_the_study_of_0_2_keeps_its_tables(how, tmp_path):
    folder = shutil.copytree(STORED_0_2 / "results", tmp_path / "results")
    if how == "opened":
        results = load_results(folder)
    else:
        with warnings.catch_warnings(action="ignore"):
            results = run_study(STORED_0_2 / "study.toml", tmp_path / "again", workers=1)
        old, new = (pd.read_csv(each / "summary.csv") for each in (folder, results.folder))
        assert_same_values(new, old, "summary.csv")
    assert results.is_complete
    tables = pinned_0_2.tables_of(results)
    for name, columns in json.loads((STORED_0_2 / "tables.json").read_text()).items():
        assert_same_values(pd.DataFrame(tables[name]), pd.DataFrame(columns), name)


def uncorrected_since_0_3(tapes, problem):
    """Under a payoff the floor is an expectation, and under collisions answers are refused."""
    if isinstance(problem.payoff, Collisions):
        tapes = {name: tape for name, tape in tapes.items() if not name.startswith("Remembering")}
        tapes = {name: tape for name, tape in tapes.items() if not name.endswith("answers")}
    return {name: own for name, own in tapes.items() if not (problem.payoff and "floor" in name)}


@pytest.mark.parametrize("number", range(pinned_0_3.N_PROBLEMS))
def test_seeds_play_what_0_3_played(number):
    settings = pinned_0_3.generated_settings(number)
    is_exact = "reward_distribution" not in settings and number % 8 not in (4, 6)  # normal draws
    recorded = uncorrected_since_0_3(PLAYS_0_3[number], Problem(**settings))
    assert_same_tapes(pinned_0_3.plays(number), recorded, is_exact)


@pytest.mark.parametrize("task", pinned_0_3.TASKS)
def test_tasks_play_what_0_3_played(task):
    recorded = json.loads((STORED_0_3 / "tasks.json").read_text())[task]
    recorded = uncorrected_since_0_3(recorded, scenario(task))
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
        assert_same_values(pd.DataFrame(tables[table]), pd.DataFrame(columns), table)


def test_a_new_pickle_names_only_public_homes():
    problems = [
        Problem(outcomes=[[0, 0.5], [1]], horizon=5),
        Problem(vary={"outcomes": [[[0], [1]], [[1], [0]]]}, n_arms=2, horizon=5),
        scenario("collide-v0"),
        Problem(payoff=Collisions()),
    ]
    for thing in [*problems, evaluate("random", problems[0], runs=2)]:
        content = pickle.dumps(thing)
        homes = set(re.findall(rb"fccma2b_env[\w.]*", content))
        assert homes <= {b"fccma2b_env", b"fccma2b_env.payoffs"}
        assert repr(pickle.loads(content)) == repr(thing)
