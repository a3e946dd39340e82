"""Libraries whose pins need an environment of their own, and the tools that record episodes."""

import re
import runpy
import sys

import gymnasium
import numpy as np
import pytest
from helpers import ROOT, SMALL

from fccma2b_env import Problem, vector_env

pytestmark = [pytest.mark.trainers, pytest.mark.slow]


@pytest.fixture
def run_short(monkeypatch, tmp_path):
    def run(name):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, "--short"])
        return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")

    return run


def test_tianshou(run_short, capsys):
    pytest.importorskip("tianshou")
    example = run_short("train_tianshou.py")
    assert len(example["collector"].buffer) == 400
    assert all(state["step"] == 40 for state in example["dqn"].optim.state_dict()["state"].values())
    scores = dict(re.findall(r"^(\S+) +([\d.]+) ± ", capsys.readouterr().out, re.MULTILINE))
    assert [*scores] == ["dqn", "local-first", "random"]


def test_benchmarl_logs_the_regret_that_it_was_paid(run_short):
    pytest.importorskip("benchmarl")
    example = run_short("train_benchmarl.py")
    mean_return_of_an_agent = example["experiment"].mean_return
    assert example["regrets"] == pytest.approx([-3 * mean_return_of_an_agent], rel=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_recovers_the_environment(monkeypatch, tmp_path):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    problem = Problem(**SMALL | {"horizon": 9})
    env = minari.DataCollector(gymnasium.make("fccma2b/FCCMA2B-v0", problem=problem))
    env.reset(seed=3)
    rewards = [env.step(1)[1] for _ in range(9)]
    env.create_dataset("fccma2b/test-v0")
    again = minari.load_dataset("fccma2b/test-v0").recover_environment()
    again.reset(seed=3)
    assert again.unwrapped.problem == problem and [again.step(1)[1] for _ in range(9)] == rewards


def test_the_vector_form_records_a_video(tmp_path):
    moviepy = pytest.importorskip("moviepy")
    bandit = vector_env(2, render_mode="rgb_array", **SMALL | {"horizon": 3})
    env = gymnasium.wrappers.vector.RecordVideo(bandit, tmp_path / "videos")
    env.reset(seed=0)
    for _ in range(4):
        env.step(np.zeros(6, dtype=int))
    env.close()
    with moviepy.VideoFileClip(sorted(tmp_path.rglob("*.mp4"))[0]) as video:
        first, *_, last = video.iter_frames()
    assert first.std() > 0 and (first != last).any()
