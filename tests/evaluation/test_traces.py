"""Traces, against the naive simulator, `evaluate` and stored runs."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, varied_problems
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from naive import Naive
from speakers import CompiledChatter, OnDemand
from typer.testing import CliRunner

from fccma2b_env import Problem, Study, evaluate, load_results, run_study, trace
from fccma2b_env.cli import app


@settings(max_examples=60)
@given(varied_problems(), st.integers(0, 999))
def test_a_trace_holds_what_the_naive_simulator_does(problem, seed):
    traced = trace("thompson", Problem(**problem), seed)
    naive, rewards = Naive(problem, traced.instance), []
    for slot in range(1, problem["horizon"] + 1):
        own = traced.decisions[traced.decisions.slot == slot]
        actions = dict(zip(own.agent, own.arm, strict=True))
        rewards += [naive.reward(*pull) for pull in actions.items()]
        naive.step(actions, "earned")
    assert traced.decisions[["agent", "arm"]].values.tolist() == [*map(list, naive.history)]
    assert traced.decisions.reward.tolist() == pytest.approx(rewards)
    assert traced.decisions.regret.sum() == pytest.approx(sum(naive.regret))
    assert (len(traced.messages), traced.messages.numbers.sum()) == (naive.messages, naive.numbers)
    landed = traced.messages.dropna()[["sent_slot", "sender", "receiver", "landed_slot"]]
    assert sorted(landed.values.tolist()) == sorted(naive.landed)


@pytest.mark.parametrize("policy", ["local-first", OnDemand, CompiledChatter], ids=str)
def test_a_trace_replays_a_run_and_can_be_narrowed(policy):
    problem = Problem(**SMALL, jitter=2, reward_distribution="beta")
    result = evaluate(policy, problem, runs=2)
    whole = trace(policy, problem, result.seeds[1])
    assert (whole.stats.regret, len(whole.messages)) == (result.regret[1], result.messages[1])
    assert [*whole.decisions] == ["slot", "agent", "arm", "observed", "reward", "regret"]
    part = trace(policy, problem, result.seeds[1], slots=(20, 90), agents=[2])
    expected = whole.decisions.query("20 <= slot <= 90 and agent == 2")
    assert part.decisions.equals(expected.reset_index(drop=True))
    expected = whole.messages.query("20 <= sent_slot <= 90 and (sender == 2 or receiver == 2)")
    assert part.messages.equals(expected.reset_index(drop=True))


def test_the_picture_shows_who_pulled_what_and_what_they_thought():
    class Switch:
        def __init__(self, context):
            self.index = context.index

        def act(self, observation):
            return int(self.index == 1 and observation["slot"][0] > 2)

    traced = trace(Switch, means=[1, 0], local_arms=[[0], [1]], delay=1, horizon=4)
    pulls, sent, estimates, regret = traced.plot(Figure()).axes[:4]
    assert pulls.images[0].get_array().tolist() == [[0, 0, 0, 0], [0, 0, 1, 1]]
    assert sent.images[0].get_array().filled(0).tolist() == [[1, 1, 1, 1], [0, 0, 1, 1]]
    assert estimates.lines[1].get_xydata().tolist() == [[3, 1], [4, 1]]
    assert regret.lines[0].get_ydata().tolist() == [0, 0, 0, 1, 2]


def test_a_trace_too_large_for_memory_says_how_to_narrow_it():
    with pytest.raises(MemoryError, match=r"decisions needs about .* slots=\(first, last\)"):
        trace("aae-lcb", horizon=10**12)
    assert len(trace("aae-lcb", horizon=10**12, slots=(1, 5)).decisions) == 50


def command(*arguments):
    done = CliRunner().invoke(app, ["trace", *map(str, arguments)])
    return done.output if done.exception is None else str(done.exception)


def test_the_command_replays_the_worst_run_or_a_chosen_one(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = "class P:\n def __init__(self, c, n=1): self.c, self.n = c, n\n"
    (tmp_path / "traced.py").write_text(source + " act = lambda s, o: s.c.rng.integers(s.n)")
    problem = {"outcomes": [[0.5, 1], [0.25]], "n_agents": 2, "horizon": 30}
    policies = {"mine": {"use": "traced:P", "n": 2}, "team": ["random", "imed"]}
    study = Study(
        problem=problem, policies=policies, sweep={"delay": [0, 9]}, runs=5, folder=tmp_path
    )
    results = run_study(study, out := tmp_path / "out")
    worst = int(np.argmax(results.result("mine", delay=9).regret))
    assert f"mine, delay = 9: run {worst}," in command(out, "--policy", "mine", "--at", "delay=9")
    assert (out / f"traces/mine_delay=9-run-{worst}.png").read_bytes().startswith(b"\x89PNG")
    assert "Wrote" in command(out, "--policy", "team", "--run", 3, "--slots", ":9", "--agent", 1)
    (tmp_path / "traced.py").write_text(source + " act = lambda s, o: 0")
    assert "--trust" in command(out, "--policy", "mine", "--slots", "1:2")
    assert "mine has changed" in command(out, "--policy", "mine", "--slots", "1:2", "--trust")


def test_the_command_replays_the_releases_runs(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "format-1", tmp_path / "old")
    policy = load_results(tmp_path / "old").policies[0]
    assert "Wrote" in command(tmp_path / "old", "--policy", policy)
