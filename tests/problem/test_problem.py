import dataclasses
import inspect
import pickle
import re
import tracemalloc
from dataclasses import FrozenInstanceError

import networkx as nx
import numpy as np
import pytest
from helpers import ROOT, SMALL, problems
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fccma2b_env import Problem, evaluate, parallel_env, vector_env, with_sharing
from fccma2b_env.engine.memory import episode_bytes
from fccma2b_env.evaluation.batch import numbers_in_states
from fccma2b_env.policy.declarations import episode_spec_of
from fccma2b_env.policy.registry import as_team
from fccma2b_env.problem import limits
from fccma2b_env.problem.declaring import FastPath, Setting
from fccma2b_env.problem.settings import SETTINGS

NAN = float("nan")


def test_defaults_and_inference():
    problem = Problem()
    assert (problem.n_arms, problem.n_agents, problem.arms_per_agent, problem.horizon) == (
        100,
        10,
        30,
        30_000,
    )
    assert Problem(n_arms=11).arms_per_agent == 4
    assert Problem(n_agents=2).arms_per_agent == 50
    assert (Problem(local_arms=[[0, 2], [1]]).n_arms, Problem(rates=[1, 0.5]).n_agents) == (3, 2)
    assert Problem(schedule=np.ones((4, 9))).horizon == 9
    assert Problem(delay=[[NAN, 1], [2, -5]]).delays.tolist() == [[0, 1], [2, 0]]


def test_every_setting_is_in_the_signature_the_docstring_and_the_manual():
    names = list(inspect.signature(Problem).parameters)
    assert set(names) == {name for name in vars(Problem()) if name[0] != "_"} - {"given"}
    manual = (ROOT / "docs/problems.md").read_text(encoding="utf-8")
    for name in names:
        assert re.search(rf"^    {name}: \S", Problem.__doc__, re.MULTILINE)
        assert re.search(rf"`{name}[`=]", manual), name


def test_a_setting_takes_no_fast_path_unless_it_says_so(monkeypatch):
    def is_fast(**settings):
        problem = Problem(n_agents=2, **settings)
        return episode_spec_of(problem, [None] * 2).all_know_the_same, problem.allows(
            FastPath.PLAIN_DELIVERY
        )

    monkeypatch.setitem(SETTINGS, "fog", Setting("New.", lambda name, value: value, default=0))
    assert is_fast() == is_fast(fog=0, delay=0, message_cost=1) == (True, True)
    assert (is_fast(fog=1), is_fast(delay=1)) == ((False, False), (False, True))


@dataclasses.dataclass
class Hoarding:
    table: np.ndarray

    def pay(self, world):
        pass


@pytest.mark.parametrize(
    ("policy", "settings"),
    [
        ("local-first", {"n_agents": 50, "n_arms": 3000}),
        ("aae-lcb", {"n_agents": 400, "delay": 3, "delay_spread": 1}),
        ("aae-lcb", {"n_arms": 2, "arms_per_agent": 2, "delay": 9000, "horizon": 20_000}),
        ("aae-lcb", {"n_agents": 300, "network": "ring", "sharing": "doubling"}),
        ("aae-lcb", {"n_agents": 60, "n_arms": 200, "sharing": "on-demand", "delay": 2}),
        ("robust-aae", {"n_agents": 60, "n_arms": 200, "delay": 2}),
        (with_sharing("aae-lcb", "own"), {"n_agents": 400}),
        ("aae-lcb", {"n_agents": 50, "n_arms": 3000, "delay": 1, "means_spread": 0.1}),
        ("aae-lcb", {"n_agents": 50, "n_arms": 3000, "sharing": "periodic", "sharing_period": 2}),
        ("aae-lcb", {"n_agents": 2000, "n_arms": 2, "arms_per_agent": 2}),
        ("random", {"payoff": Hoarding(np.zeros(10**6))}),
        ("aae-lcb", {"outcomes": np.random.default_rng(0).random((4, 100_000))}),
    ],
)
def test_the_memory_estimate_is_above_real_use_and_near_it(policy, settings):
    evaluate(policy, runs=1, **settings | {"horizon": 1})  # so that nothing is still to load
    problem = Problem(**{"horizon": 10} | settings)
    team = as_team(policy, problem.n_agents)
    episode_spec = episode_spec_of(problem, team)
    tracemalloc.start()
    evaluate(policy, problem, runs=2)
    used = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert used <= episode_bytes(episode_spec, numbers_in_states(team, problem)) <= 3 * used


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max"),
        ("4:memory:/slurm/job_7/step_0", "memory/slurm/job_7/memory.limit_in_bytes"),
    ],
)
def test_a_limit_on_an_enclosing_cgroup_is_heeded(tmp_path, monkeypatch, line, path):
    limit = tmp_path / "sys/fs/cgroup" / path
    files = {tmp_path / "proc/self/cgroup": f"9:cpu:/other\n{line}\n", limit: "1000\n"}
    for file, text in (files | {limit.parent / "step_0" / limit.name: "max\n"}).items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    parallel_env(n_agents=300, n_arms=1000)
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    with pytest.raises(MemoryError, match=r"0\.0 kB is free"):
        parallel_env(n_agents=300, n_arms=1000)


def test_keywords_override_and_the_rest_is_inferred_again():
    assert parallel_env(Problem(n_arms=10), n_arms=50).problem.arms_per_agent == 15
    changed = Problem(periods=[1, 2]).replace(rates=[1, 0.5, 0.25])
    assert (changed.periods, changed.n_agents) == (None, 3)
    assert Problem(delay=4).replace(delay=None, network="line").delays[0, 9] == 9


def test_a_problem_is_frozen_and_keeps_its_own_copy():
    means = np.array([0.1, 0.2])
    problem = Problem(means=means, malicious={0: "flip"})
    means[0] = 0.9
    for twin in (problem, pickle.loads(pickle.dumps(problem))):
        assert twin == problem != problem.replace(delay=1) and twin.means[0] == 0.1
        with pytest.raises(FrozenInstanceError):
            twin.horizon = 5
        with pytest.raises(ValueError, match="read-only"):
            twin.means[0] = 1
        with pytest.raises(TypeError):
            twin.malicious[1] = "flip"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"means": [0.5, NAN]}, r"means\[1\].*nan"),
        ({"means": [1.2]}, r"means\[0\].*0 to 1.*1.2"),
        ({"means": []}, "means"),
        ({"means": ["0.5"]}, "means"),
        ({"means": [0.5, 0.4, 0.3], "local_arms": [[0], [2]]}, "arm 1 local to nobody"),
        ({"means": [0.5], "local_arms": [[0, 1]]}, "has arm 1"),
        ({"local_arms": [[0, -1]]}, "local_arms.*-1"),
        ({"local_arms": [[0, 0]]}, "repeats"),
        ({"local_arms": [[True, False]]}, "local_arms"),
        ({"local_arms": [[0], [1]], "periods": [1, 2, 3]}, "local_arms and periods disagree"),
        ({"n_arms": 3, "means": [0.5]}, "n_arms and means disagree"),
        ({"arms_per_agent": 5}, "arms_per_agent must be from 10 to 100"),
        ({"arm_labels": ["a", "a"]}, "'a' 2 times"),
        ({"means": np.ma.array([0.5, 0.9], mask=[0, 1])}, r"means\[1\].*masked"),
        ({"schedule": [[1, 1], np.ma.array([1, 1], mask=[1, 0])]}, r"schedule\[1\]\[0\].*masked"),
        ({"outcomes": [np.ma.array([0.5, 0.9], mask=[0, 1])]}, "masked"),
        ({"n_arms": 1e308}, r"n_arms.*1 to 1,000,000; got 1e\+308"),
        ({"horizn": 5}, "Did you mean 'horizon'"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**13}, "horizon.*1,000,000,000,000"),
        ({"n_agents": 10**6}, "limit of 100,000.*MB"),
        ({"periods": 1.5}, "periods"),
        ({"rates": [1, 0]}, "rates must be above 0"),
        ({"periods": 2, "rates": 0.5}, "periods or rates"),
        ({"schedule": [[1, 1]], "periods": 1}, "schedule or periods"),
        ({"schedule": [[1, 1]], "horizon": 3}, "horizon and schedule disagree"),
        ({"schedule": [[1, 1]], "activation": "periodic"}, "schedule.*activation"),
        ({"delay": -1}, "delay"),
        ({"delay": [[0, 1, 2], [1, 0, 2]]}, "M×M"),
        ({"network": "ring", "delay": 1}, "network or delay"),
        ({"network": "rnig"}, "Did you mean 'ring'"),
        ({"network": nx.path_graph(3), "n_agents": 4}, "n_agents and network disagree"),
        ({"network": [[0, 5]], "n_agents": 3}, "links agent 5"),
        ({"network": nx.Graph([(0, 1, {"delay": 0.5})])}, "delay of network link"),
        ({"link_delay": 2}, "link_delay.*network"),
        ({"sharing_period": 5}, "sharing_period.*periodic"),
        ({"sharing": "ondemand"}, "Did you mean 'on-demand'"),
        ({"loss": 1.5}, "loss"),
        ({"noise": NAN}, "noise"),
        ({"malicious": {10: "flip"}}, "agent 10"),
        ({"malicious": {0: "flop"}}, "Did you mean 'flip'"),
        ({"outcomes": [[0.5, 7]]}, r"outcomes\[0\]\[1\]"),
        ({"reward_distribution": "resample"}, "needs outcomes"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Problem(**settings)


def test_what_cannot_fit_is_refused_with_its_size():
    huge = {"n_agents": 100_000, "n_arms": 1_000_000}
    for build in (
        lambda: parallel_env(**huge),
        lambda: evaluate("random", **huge),
        lambda: vector_env(10**8),
        lambda: evaluate("random", runs=10**10),
        lambda: evaluate("random", delay=10**11, horizon=10**12),
    ):
        with pytest.raises(MemoryError, match=r"needs about [\d,.]+ TB"):
            build()


@given(problems(), st.integers(0, 2**70))
def test_every_arm_is_local_to_someone(settings, seed):
    local = Problem(**settings).instance(seed).local
    assert local.any(axis=0).all()
    assert (
        "arms_per_agent" not in settings or (local.sum(axis=1) == settings["arms_per_agent"]).all()
    )


def test_generated_instances_favour_no_arm():
    instances = [Problem(n_arms=7, n_agents=3).instance(seed) for seed in range(700)]
    for times in sum(instance.local.astype(int) for instance in instances):
        assert stats.chisquare(times).pvalue > 1e-3
    assert (
        stats.kstest(np.ravel([instance.means for instance in instances]), "uniform").pvalue > 1e-3
    )


def test_a_graphs_nodes_are_matched_to_agents():
    shuffled = nx.Graph([(2, 0, {"km": 4}), (0, 1, {"km": 1})])
    assert Problem(network=shuffled, link_delay="km").delays.tolist() == [
        [0, 1, 4],
        [1, 0, 5],
        [4, 5, 0],
    ]
    cities = nx.DiGraph([("Oslo", "Rome"), ("Rome", "Bern")])
    assert Problem(network=cities).agent_labels == ("Oslo", "Rome", "Bern")
    instance = Problem(network=cities, agent_labels=["Bern", "Oslo", "Rome"]).instance(0)
    assert instance.max_delay_to.tolist() == [2, np.inf, np.inf]


def test_the_description_shows_what_would_be_misread():
    text = Problem(**SMALL, arm_labels=["a", "b", "c"]).describe()
    for fact in (
        "3 arms, 3 agents",
        "Best arm: a (mean 0.9)",
        "gaps 0.2 to 0.4",
        "agent_2: b, c",
        "1, 3, 7",
        "delay 5",
    ):
        assert fact in text
