"""What the release played and stored still holds. Change nothing here to make a change pass."""

import json
import pickle
from pathlib import Path

import numpy as np
import pinned
import pytest

from fccma2b_env import Problem, evaluate, parallel_env

STORED = Path(__file__).with_name("stored") / "release-0.1"
PLAYS = json.loads((STORED / "plays.json").read_text())


def unpickled(name):
    return pickle.loads((STORED / f"{name}.pickle").read_bytes())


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
