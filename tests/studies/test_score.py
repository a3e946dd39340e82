"""Scoring a trained method on the tasks, and what the tasks need."""

import csv
import json

import numpy as np
import pytest
from helpers import COMMAND, run

from fccma2b_env import Study, evaluate, with_sharing
from fccma2b_env.metrics.statistics import Imagined
from fccma2b_env.studies.score import over_seeds

pytestmark = pytest.mark.slow


def test_a_score_can_count_the_cost():
    talking, quiet = (
        evaluate(with_sharing("local-first", name), "talk-v0", runs=200)
        for name in ("immediate", "doubling")
    )
    assert talking.score.mean() > quiet.score.mean()
    assert talking.score_with_cost.mean() < quiet.score_with_cost.mean()
    assert quiet.score_with_cost == pytest.approx(quiet.score - quiet.cost / quiet.random_regret)


def test_an_interval_covers_the_variation_between_training_seeds():
    rng, n_held = np.random.default_rng(0), 0
    for _ in range(400):
        values = 50 + 10 * rng.standard_normal((3, 1)) + rng.standard_normal((3, 200))
        _, low, high = over_seeds(values, Imagined(40, 60))
        n_held += low <= 50 <= high
    assert 0.92 <= n_held / 400 <= 0.99


METHOD = """
import numpy as np

class Net:
    batched = True

    def __init__(self, context, weights):
        self.arm = int(open(weights).read())

    def act(self, seen):
        return np.full(len(seen["slot"]), self.arm)
"""


def test_one_command_scores_a_method_and_exports_for_marl_eval(tmp_path):
    (tmp_path / "mine.py").write_text(METHOD)
    for name, arm in {"small-v0-4": 0, "small-v0-7": 1, "talk-v0-4": 6, "talk-v0-7": 7}.items():
        (tmp_path / name).write_text(str(arm))
    flags = ["--seeds=4,7", "--task=small-v0", "--task=talk-v0", "--runs=30", "--steps=900"]
    done = run(
        COMMAND, "score", "mine:Net,weights={task}-{seed}", *flags, "--workers=1", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    rows = [*csv.DictReader((tmp_path / "results/score/scores.csv").read_text().splitlines())]
    exported = json.loads((tmp_path / "results/score/marl-eval.json").read_text())["fccma2b"]
    assert [row["task"] for row in rows] == [*exported] == ["small-v0", "talk-v0"]
    assert rows[1]["best_baseline"] == "near-far-reticent"
    for row in rows:
        runs = exported[row["task"]]["Net"]
        assert [*runs] == ["seed_4", "seed_7"] and runs["seed_4"] != runs["seed_7"]
        for own in runs.values():  # marl-eval's schema: numbered steps, and then the final metrics
            step, final = own["step_1"], own["absolute_metrics"]
            assert [*own] == ["step_1", "absolute_metrics"] and step.pop("step_count") == 900
            assert step.keys() == final.keys() == {"return", "score_with_cost"}
            assert all(len(values) == 30 for values in final.values())
        mean = -np.mean([own["absolute_metrics"]["return"] for own in runs.values()])
        assert float(row["regret_with_cost_mean"]) == pytest.approx(mean)
    first = (tmp_path / "results/score/scores.csv").read_text()
    second = "mine:Net,weights={task}-{seed}", *flags, "--name=other"
    assert run(COMMAND, "score", *second, "--workers=1", cwd=tmp_path).returncode == 0
    assert (tmp_path / "results/score/history/1/scores.csv").read_text() == first
    refused = run(COMMAND, "score", "mine:Net,weights=a", "--seeds", "0,1", cwd=tmp_path)
    assert "has no {seed}" in refused.stderr


def test_several_steps_give_a_learning_curve_and_the_last_is_scored(tmp_path):
    (tmp_path / "mine.py").write_text(METHOD)
    for name, arm in {"0-10": 0, "0-20": 1, "1-10": 2, "1-20": 3}.items():
        (tmp_path / name).write_text(str(arm))
    flags = "--seeds=0,1", "--task=signal-v0", "--runs=120", "--steps=10,20", "--workers=1"
    done = run(COMMAND, "score", "mine:Net,weights={seed}-{step}", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    exported = json.loads((tmp_path / "results/score/marl-eval.json").read_text())
    curve = exported["fccma2b"]["signal-v0"]["Net"]["seed_1"]
    assert [curve[step]["step_count"] for step in ("step_1", "step_2")] == [10, 20]
    seed = Study.load("rl-tasks").seed
    for point, arm, runs in (("step_1", 2, 100), ("step_2", 3, 100), ("absolute_metrics", 3, 120)):
        policy = always(arm)
        expected = -evaluate(policy, "signal-v0", runs=runs, seed=seed).regret
        assert curve[point]["return"] == pytest.approx(expected)
    (row,) = csv.DictReader((tmp_path / "results/score/scores.csv").read_text().splitlines())
    assert (row["best_baseline"], row["verdict"]) == ("signaller", "worse")
    refused = run(COMMAND, "score", "mine:Net,weights={seed}", *flags, cwd=tmp_path)
    assert "{step}" in refused.stderr


def always(arm):
    members = {"batched": True, "act": lambda _, seen: np.full(len(seen["slot"]), arm)}
    return type("Always", (), members | {"__init__": lambda *_: None})


def test_each_new_task_needs_what_it_tests():
    """Against the best of the baselines without it. docs/tools/room.py searches further."""
    references = {"signal-v0": "signaller", "collide-v0": "seated", "drift-v0": "tracker"}
    for task, reference in references.items():
        with_it = evaluate(reference, task, runs=100, seed=3).regret.mean()
        rivals = ("random", "local-first", "thompson")
        assert with_it <= min(evaluate(p, task, runs=100, seed=3).regret.mean() for p in rivals) / 2
