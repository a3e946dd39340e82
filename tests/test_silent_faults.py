"""Ways in which a number could be wrong without a sign. Each is right or refused."""

import functools
import sys

import gymnasium
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec
from helpers import BASELINES

import baselines
from fccma2b_env import (
    Problem,
    Study,
    cli,
    compare,
    compiled_policy,
    evaluate,
    load_results,
    make_agents,
    parallel_env,
    run_study,
    trace,
    tune,
    vector_env,
)
from fccma2b_env.policy import SHARED, send
from fccma2b_env.policy.declarations import name_of
from fccma2b_env.policy.registry import as_policy
from fccma2b_env.problem.seeds import run_seeds

pytestmark = pytest.mark.filterwarnings("ignore:Tuning")
TWO = Problem(means=[1, 0], n_agents=2, horizon=5)
TEAM = Problem(means=[0.5, 0.3, 0.9], n_agents=4, arms_per_agent=3, horizon=60)


class Named:
    """Pulls arm 1 if its one parameter, of any name, is above 1."""

    def __init__(self, context, **parameters):
        (self.value,) = parameters.values()

    def act(self, observation):
        return int(self.value > 1)


def swept(name):
    policies = {"p": {"use": Named, name: 0}, "random": {}}
    return run_study(Study(problem=TWO, policies=policies, sweep={name: [0.9995, 7]}, runs=2))


@pytest.mark.parametrize(
    "name", ["hops", "seed", "cost", "runs", "policy", "minus", "eps_low", "verdict"]
)
def test_a_swept_name_gets_a_prefix_only_where_it_clashes(name):
    plain, results = swept("unusual"), swept(name)
    for table in ("frame", "summary", "differences"):
        expected = getattr(plain, table)().drop(columns="parameters", errors="ignore")
        shown = f"param_{name}" if name in expected else name
        actual = getattr(results, table)().drop(columns="parameters", errors="ignore")
        pd.testing.assert_frame_equal(actual, expected.rename(columns={"unusual": shown}))
    title = f"param_{name}" if name in ("hops", "runs", "policy") else name
    assert f">{title}</th>" in results._repr_html_() and ">0.9995</td>" in results._repr_html_()


@pytest.mark.parametrize("name", ["eps_low", "clip_high", "chosen", "regret_mean", "policy"])
def test_a_tuned_name_and_its_values_are_shown_as_they_are(name, tmp_path):
    policies = {"p": {"use": Named, "tune": {name: [7, 0.9995]}}}
    run_study(Study(problem=TWO, policies=policies, runs=2), tmp_path)
    alone = tune(Named, TWO, {name: [7, 0.9995]}, runs=2)
    for tried in (load_results(tmp_path).tried(), alone.tried):
        assert tried.get(f"param_{name}", tried.get(name)).tolist() == [7, 0.9995]
        assert (tried.regret_mean.tolist(), tried.chosen.tolist()) == ([10, 0], [False, True])
    assert ">0.9995</td>" in alone._repr_html_()


@pytest.mark.parametrize("first", BASELINES)
def test_in_a_team_of_two_baselines_none_reads_the_others_notes(first):
    """Either the team is refused by name, or the notes stay among those that define them."""
    for second in BASELINES:
        team = [as_policy(first)] * 2 + [as_policy(second)] * 2
        try:
            messages = trace(team, TEAM).messages
        except ValueError as error:
            assert "does not apply to this team" in str(error)
            assert all(name_of(policy) in str(error) for policy in team)
            continue
        notes = messages[messages.kind != SHARED]
        for sender, receiver in {*zip(notes.sender, notes.receiver, strict=True)}:
            sent_by, read_by = type(team[sender]), type(team[receiver])
            is_kin = issubclass(sent_by, read_by) or issubclass(read_by, sent_by)
            assert is_kin or not hasattr(read_by, "on_message"), (first, second)


def test_teams_that_mean_something_still_play():
    for team in (["gosine", "gosine-blocking"], ["dpe2", "random"], ["local-news", "aae-lcb"]):
        assert evaluate(team * 2, TEAM, runs=1).regret[0] > 0
    with pytest.raises(ValueError, match="Agent 0 must lead, and AAELCB announces nothing"):
        evaluate(["aae-lcb", "dpe2"] * 2, TEAM)
    study = Study(problem=TEAM, policies={"mixed": ["aae-odc", "gosine"] * 2})
    assert "different meanings" in run_study(study).summary().unsuited[0]


def test_an_assumption_is_checked_on_the_episodes_that_are_drawn():
    vary = {"external_pulls": [False, True], "arms_per_agent": [3, 1], "delay": range(17)}
    problem = TEAM.replace(vary=vary)
    drawn = {seed: problem.instance(seed).problem for seed in run_seeds(0, 20).tolist()}
    broken = [seed for seed, own in drawn.items() if own.external_pulls and own.arms_per_agent < 3]
    env = parallel_env(problem)
    env.reset(seed=broken[0])
    single = gymnasium.make("fccma2b/FCCMA2B-v0", problem=problem, teammates="ucb-odc")
    for call in (
        lambda: evaluate("ucb-odc", problem),
        lambda: compare("random", "ucb-odc", problem),
        lambda: trace("ucb-odc", problem, broken[0]),
        lambda: make_agents("ucb-odc", env),
        lambda: single.reset(seed=broken[0]),
    ):
        with pytest.raises(ValueError, match="UCBODC does not apply"):
            call()
    assert (
        "every arm" in run_study(Study(problem=problem, policies=["ucb-odc"])).summary().unsuited[0]
    )
    assert len(trace("ucb-odc", problem, min(drawn.keys() - broken)).decisions) == 240


class Notes:
    sharing = "own"

    def __init__(self, context, to=None, values=None):
        self.context, self.to, self.values = context, to, values

    def act(self, observation):
        return 0

    def after_pull(self, observation):
        self.context.send(0, 0, self.values or observation["last_reward"], self.to)


@compiled_policy
class CompiledNotes:
    sharing = "own"

    def choose(self, view):
        return 0

    def after_pull(self, view):
        send(view, 0, 0, (view.last_reward, view.index))

    def on_message(self, message, view):
        if message.values[0] != 1.0 or message.values[1] != message.sender:
            raise ValueError("A tuple of a float and an int arrived changed.")


@pytest.mark.parametrize("policy", [Notes, CompiledNotes])
def test_notes_that_would_escape_noise_or_an_attack_are_refused(policy):
    problem = TWO.replace(arms_per_agent=2)
    assert evaluate(policy, problem, malicious={1: "own"}, runs=2).messages.all()
    with pytest.raises(ValueError, match=r"agent_1.* sent a note, but it is malicious"):
        evaluate(policy, problem, malicious={1: "flip"})
    with pytest.raises(ValueError, match="values, which would escape the noise"):
        evaluate(policy, problem, noise=1)


def test_a_symbol_passes_under_noise_but_not_from_a_liar():
    def first_step(**settings):
        env = parallel_env("signal-v0", periods=[1] * 4, **settings)
        env.reset(seed=0)
        env.step({name: [0, 1] for name in env.agents})
        return env.stats().messages

    assert first_step(noise=1) == 4 * 3
    with pytest.raises(ValueError, match="it is malicious"):
        first_step(malicious={2: "promote"})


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


def test_a_list_of_graphs_is_refused():
    with pytest.raises(ValueError, match="list of graphs"):
        Problem(n_agents=3, network=[nx.path_graph(3), nx.complete_graph(3)])


def test_a_spec_keeps_its_teammates_or_is_not_written():
    make = functools.partial(gymnasium.make, "fccma2b/small-v0")
    spec = EnvSpec.from_json(make(teammates=["imed", "random"]).spec.to_json())
    assert spec.kwargs["teammates"] == ["imed", "random"]
    for teammates in (baselines.AAELCB(alpha=0.1), ["imed", baselines.AAELCB()]):
        with pytest.raises(ValueError, match="would lose its teammates"):
            make(teammates=teammates).spec.to_json()


HUGE = range(1, 10**20)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: Problem(vary={"delay": HUGE}), "vary"),
        (lambda: Problem(periods=HUGE), "periods"),
        (lambda: Problem(local_arms=[HUGE]), "local_arms"),
        (lambda: Problem(schedule=[HUGE]), "schedule"),
        (lambda: tune("aae-lcb", TWO, {"alpha": HUGE}), "alpha"),
        (lambda: run_study(Study(sweep={"delay": HUGE})), "delay"),
        (lambda: evaluate("random", TWO, checkpoints=HUGE), "checkpoints"),
        (lambda: trace("random", TWO, agents=HUGE), "agents"),
        (lambda: vector_env(2, TWO).reset(seed=HUGE), "seed"),
        (lambda: evaluate(functools.partial(Notes, to=HUGE), TWO), "in to"),
        (lambda: evaluate(functools.partial(Notes, values=HUGE), TWO), "in values"),
    ],
)
def test_a_huge_range_is_refused_by_name(call, name):
    with pytest.raises(ValueError, match=f"{name}.* [\\d,]+ values"):
        call()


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
    for file in ("talker.py", "out/copied-source/talker.py"):
        (tmp_path / file).write_text(source.format(-1))
    with pytest.raises(ValueError, match="has changed"):
        cli.app(["trace", "out", "--policy", label], standalone_mode=False)
