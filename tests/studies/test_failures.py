"""A study's run that fails, and a trace that differs from its stored run."""

import sys

import numpy as np
import pytest

from fccma2b_env import (
    Problem,
    Study,
    cli,
    evaluate,
    load_results,
    run_study,
    trace,
)
from fccma2b_env.problem.seeds import run_seeds

TWO = Problem(means=[1, 0], n_agents=2, horizon=5)


class Fragile:
    batched = True

    def __init__(self, context):
        self.context = context

    def act(self, observations):
        return np.where(self.context.uniform()[:, 0] < 0.02, 99, 0)


def test_a_batched_policys_failure_names_its_seed_and_keeps_the_rest(tmp_path):
    failing = []
    for seed in run_seeds(0, 30).tolist():
        try:
            trace(Fragile, TWO, seed)
        except ValueError:
            failing.append(seed)
    assert 1 < len(failing) < 15
    with pytest.raises(ValueError, match="chose 99") as raised:
        evaluate(Fragile, TWO, runs=30)
    assert f"seed {failing[0]} " in raised.value.__notes__[0]
    with pytest.raises(RuntimeError, match=f"{len(failing)} of 30 runs failed"):
        run_study(Study(problem=TWO, policies=[Fragile], runs=30), tmp_path)
    kept = load_results(tmp_path).result("Fragile").seeds
    assert {*kept.tolist()} == {*run_seeds(0, 30).tolist()} - {*failing}


def test_trace_refuses_a_policy_that_only_sends_otherwise_and_takes_any_label(
    tmp_path, monkeypatch
):
    label = "策略" * 60
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(sys, "path", list(sys.path))
    source = "class P:\n sharing = 'own'\n def __init__(self, context): self.context = context\n"
    source += " def act(self, seen):\n  if seen['slot'][0] > {}: self.context.share()\n  return 0"
    (tmp_path / "talker.py").write_text(source.format(4))
    run_study(Study(problem=TWO, policies={label: "talker:P"}, runs=2), "out")
    cli.app(["trace", "out", "--policy", label], standalone_mode=False)
    assert len([*tmp_path.glob("out/traces/策略*.png")]) == 1
    (tmp_path / "talker.py").write_text(source.format(-1))
    with pytest.raises(ValueError, match="has changed"):
        cli.app(["trace", "out", "--policy", label, "--trust"], standalone_mode=False)
