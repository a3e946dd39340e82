"""Problems and loops that several test files use."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import networkx as nx
import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

import fccma2b_env
from fccma2b_env.policy import random_uniform
from fccma2b_env.policy.declarations import why_unsuited
from fccma2b_env.policy.registry import as_policy, load_registered, registered

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("fccma2b"))
# The baselines for the paper's model. test_other_models_rules.py has the others.
BASELINES = [name for name in registered() if not hasattr(load_registered(name), "_model")]
SMALL = {
    "means": [0.9, 0.7, 0.5],
    "local_arms": [[0], [1], [1, 2]],
    "periods": [1, 3, 7],
    "delay": 5,
    "horizon": 200,
}


def run(*arguments, cwd, **variables):
    """Run a command as a user would."""
    environment = os.environ | {"COLUMNS": "1000", "MPLBACKEND": "agg"} | variables
    command = [str(argument) for argument in arguments]
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=280
    )


@contextlib.contextmanager
def dask_client():
    import distributed

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=1, processes=True, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def play(policy, problem, seed, **options):
    """The loop of the README. Returns the totals, and the regret after each slot."""
    env = fccma2b_env.parallel_env(problem, **{"observation_mode": "dict"} | options)
    observations, infos = env.reset(seed=seed)
    agents, curve = fccma2b_env.make_agents(policy, env), []
    while env.agents:
        actions = {a: agents[a].act(observations[a]) for a in env.agents if infos[a]["active"]}
        observations, _, _, _, infos = env.step(actions)
        curve.append(env.stats().regret)
    return env.stats(), np.array(curve)


def suiting(policy, problem):
    """The problem, or as much of it as a shipped policy's assumptions allow."""
    simpler = [
        {"vary": None, "reward_distribution": None, "reward_sd": None},
        {"feedback_delay": None, "uptime": None},
        {"local_arms": None, "arms_per_agent": problem.n_arms},
        {"noise": None, "malicious": None, "loss": None, "present": None},
        {"periods": None, "rates": None, "schedule": None, "activation": None},
        {"jitter": None, "extra_delay": None, "network": None, "link_delay": None},
    ]
    sizes = {name: getattr(problem, name) for name in ("n_arms", "n_agents", "horizon")}
    while isinstance(policy, str) and why_unsuited([as_policy(policy)], problem):
        problem = problem.replace(**sizes | simpler.pop(0))
    return problem


def allowed_reward(reward_mode, settings):
    """The mode, unless the problem refuses it."""
    is_late = any(each.feedback_delay for each in fccma2b_env.Problem(**settings).alternatives)
    return "masked" if is_late and reward_mode == "observed" else reward_mode


def standard_error(values):
    return np.std(values, ddof=1) / np.sqrt(len(values))


def assert_same_runs(one, other):
    for name, values in vars(one).items():
        np.testing.assert_equal(values, getattr(other, name), err_msg=name)


@st.composite
def problems(draw):
    """Settings of a small problem, with any extensions in any combination."""
    n_agents, n_arms = draw(st.sampled_from([1, 2, 2, 3, 3, 4, 5])), draw(st.integers(1, 4))
    horizon = draw(st.sampled_from([1, 2, 7, 20, 45, 60]))
    settings = {"n_agents": n_agents, "n_arms": n_arms, "horizon": horizon}
    unit = st.sampled_from([0.0, 0.1, 0.3, 0.5, 0.75, 1.0])
    slots = st.sampled_from([0, 0, 1, 2, 3, 5, 9, 40, 70])

    def several(strategy, count=n_agents):
        return st.lists(strategy, min_size=count, max_size=count)

    def maybe(**options):
        for name, strategy in options.items():
            if draw(st.integers(0, 2)) == 2:
                settings[name] = draw(strategy)

    maybe(outcomes=several(st.lists(unit, min_size=1, max_size=4), n_arms))
    if "outcomes" not in settings:
        maybe(means=several(unit, n_arms))
    sets = draw(several(st.sets(st.integers(0, n_arms - 1))))
    sets[0] |= set(range(n_arms)).difference(*sets)
    maybe(local_arms=st.just([sorted(arms) for arms in sets]))
    if "local_arms" not in settings:
        settings["arms_per_agent"] = n_arms - draw(st.integers(0, n_arms + -n_arms // n_agents))

    timing = draw(st.sampled_from(["periods", "periods", "rates", "schedule"]))
    if timing == "schedule":
        settings["schedule"] = (
            np.random.default_rng(draw(st.integers(0, 9)))
            .choice([0, 0.5, 1], (n_agents, horizon))
            .tolist()
        )
    else:
        values = [1, 1, 2, 3, 7, 100] if timing == "periods" else [1.0, 0.9, 0.7, 1 / 3, 0.3, 0.1]
        settings[timing] = draw(several(st.sampled_from(values)))
        maybe(activation=st.just("random"))

    route = draw(st.sampled_from(["delay", "matrix", "shape", "graph"]))
    if route in ("delay", "matrix"):
        settings["delay"] = draw(slots if route == "delay" else several(several(slots)))
    else:
        graph = nx.empty_graph(n_agents, draw(st.sampled_from([nx.Graph, nx.DiGraph])))
        node, data = (
            st.integers(0, n_agents - 1),
            st.fixed_dictionaries({}, optional={"delay": slots}),
        )
        graph.add_edges_from(draw(st.lists(st.tuples(node, node, data), max_size=8)))
        shape = draw(st.sampled_from(["ring", "line", "star", "complete"]))
        settings["network"] = graph if route == "graph" else shape
        maybe(link_delay=st.integers(0, 3))

    settings["sharing"] = draw(
        st.sampled_from(["immediate", "on-demand", "periodic", "doubling", "none"])
    )
    if settings["sharing"] == "periodic":
        settings["sharing_period"] = draw(st.integers(1, 8))
    attack = st.sampled_from(["flip", "random", "promote", "own"])
    maybe(
        delay_spread=st.sampled_from([1, 3, 30]),
        jitter=st.sampled_from([1, 2, 10]),
        loss=unit | several(several(unit)),
        noise=unit,
        message_cost=unit,
        malicious=st.dictionaries(st.integers(0, n_agents - 1), attack),
    )
    is_directed = isinstance(settings.get("network"), nx.DiGraph)
    by_pair = several(several(unit)).map(
        lambda rows: rows if is_directed else np.maximum(rows, np.transpose(rows)).tolist()
    )
    if draw(st.booleans()):
        maybe(uptime=unit | by_pair, feedback_delay=slots)
    if draw(st.booleans()):
        slot = st.integers(1, 70)
        maybe(
            external_pulls=st.just(False),
            extra_delay=st.sampled_from(EXTRA_DELAYS),
            present=st.dictionaries(
                st.integers(0, n_agents - 1), st.lists(several(slot, 2).map(sorted), max_size=3)
            ),
        )
        if "outcomes" not in settings:
            maybe(
                changes=st.dictionaries(st.integers(2, 70), several(unit, n_arms), max_size=4),
                reward_distribution=st.just("gaussian"),
            )
        if "reward_distribution" in settings:
            maybe(reward_sd=st.sampled_from([0.1, 3.0]))
    return settings


EXTRA_DELAYS = [{"geometric": 0.5}, {"geometric": 9}, {"pareto": 1.5}, {"pareto": 0.01}]


@st.composite
def other_models(draw):
    """The same, with agents' own means or servers."""
    settings = draw(problems())
    n_agents, n_arms = settings["n_agents"], settings["n_arms"]
    means = [0.0, 0.1, 0.3, 0.5, 0.75, 1.0]
    if settings.get("reward_distribution") == "gaussian":
        means += [-2.5, 7.0]
    row = st.lists(st.sampled_from(means), min_size=n_arms, max_size=n_arms)
    if not settings.keys() & {"outcomes", "changes"}:
        own = {
            "means": st.one_of(row, st.lists(row, min_size=n_agents, max_size=n_agents)),
            "means_spread": st.sampled_from([0.05, 0.6]),
        }
        settings |= draw(st.fixed_dictionaries({}, optional=own))
    settings["personal"] = draw(st.sampled_from([1, 0, 0.3]))
    if n_agents > 1 and draw(st.booleans()):
        servers = draw(st.sets(st.integers(1, n_agents - 1), min_size=1))
        if "local_arms" in settings:
            settings["local_arms"][0] = [*range(n_arms)]
        else:
            servers, settings["arms_per_agent"] = {server - 1 for server in servers}, n_arms
        settings["servers"] = sorted(servers)
    return settings


class Peeking:
    """Half of all pulls, local or not, show half their reward."""

    def pay(self, world):
        for agent in world.deciders:
            world.observed[agent] = world.rewards[agent] / 2 if world.uniform() < 0.5 else np.nan


class Slipping:
    """Half of all pulls slip to the next arm. It adds to a metric in each of three methods."""

    metrics: ClassVar = {"shown": "higher", "slips": "lower", "paid": "higher"}

    def __init__(self, hides_redirects=False):
        self.hides_redirects = hides_redirects

    def show(self, world):
        world.add("shown", len(world.deciders))

    def redirect(self, world):
        for agent in world.deciders:
            if random_uniform(world) < 0.5:
                world.arms[agent] = (world.arms[agent] + 1) % world.n_arms
                world.add("slips", 1)

    def pay(self, world):
        for agent in world.deciders:
            world.add("paid", world.rewards[agent])


@fccma2b_env.compiled_payoff
class CompiledSlipping(Slipping):
    hides_redirects: bool = False


@st.composite
def payoff_problems(draw):
    """The same with a payoff, and without the settings that it refuses."""
    settings = draw(other_models())
    n_agents, n_arms = settings["n_agents"], settings["n_arms"]
    payoff = {
        "use": draw(
            st.sampled_from(
                ["collisions"] * 2
                + ["linear", "reward-table", "drift", "matching"]
                + [Peeking, Slipping, CompiledSlipping]
            )
        )
    }
    refused = {"means", "means_spread", "changes", "outcomes"}
    if payoff["use"] == "collisions":
        payoff["feedback"] = draw(st.sampled_from(["sensing", "flag", "blind"]))
        refused = {"means", "means_spread"} if "reward_distribution" in settings else set()
        if settings["n_agents"] <= settings["n_arms"] and draw(st.booleans()):
            refused |= {"rates", "schedule", "present", "personal"}
            settings["periods"] = [1] * settings["n_agents"]
        else:
            refused |= {"means_spread", "external_pulls", "means"}
    elif payoff["use"] == "linear":
        payoff |= draw(st.sampled_from([{"dimension": 3}, {"dimension": 2, "theta": [4, -1]}]))
        settings["reward_distribution"] = "gaussian"
        rng = np.random.default_rng(draw(st.integers(0, 9)))
        if draw(st.booleans()):
            payoff["theta"] = rng.normal(size=(n_agents, payoff["dimension"])).tolist()
        if draw(st.booleans()):
            payoff["vectors"] = rng.normal(size=(n_arms, payoff["dimension"])).tolist()
        else:
            refused |= {"personal"}
            liars = settings.get("malicious", {}).items()
            settings["malicious"] = {agent: lie.replace("promote", "flip") for agent, lie in liars}
    elif payoff["use"] == "matching":
        assume(n_agents - len(settings.get("servers", ())) <= n_arms)
        order = st.permutations(range(n_agents)).map(list)
        given = {"preferences": order | st.lists(order, min_size=n_arms, max_size=n_arms)}
        payoff |= draw(st.fixed_dictionaries({"is_public": st.booleans()}, optional=given))
        refused = {"changes", "personal", "external_pulls"}
        refused |= {"means", "means_spread"} if "reward_distribution" in settings else set()
    elif payoff["use"] == "reward-table":
        rng = np.random.default_rng(draw(st.integers(0, 9)))
        payoff["table"] = rng.random((settings["horizon"], settings["n_arms"])).tolist()
        refused |= {"external_pulls"}
    elif payoff["use"] == "drift":
        payoff["step"] = 0.3
    else:
        refused = set()
        if payoff["use"] is not Peeking:
            payoff["hides_redirects"] = draw(st.booleans())
    return {name: own for name, own in settings.items() if name not in refused} | {"payoff": payoff}


@st.composite
def varied_problems(draw):
    """The same, and at times with settings that each episode draws."""
    settings = draw(problems())
    options = {
        "jitter": [0, 2],
        "feedback_delay": [0, 3],
        "message_cost": [0, 0.5],
        "external_pulls": [True, False],
        "extra_delay": EXTRA_DELAYS,
        "malicious": [{}, {0: "flip"}],
    }
    if "periods" in settings:
        options["periods"] = [settings["periods"], [2] * settings["n_agents"]]
    if settings["sharing"] != "periodic":
        options["sharing"] = ["immediate", "on-demand", "none"]
    if not settings.keys() & {"outcomes", "reward_sd"}:
        options["reward_distribution"] = ["bernoulli", "gaussian"]
    names = draw(st.sets(st.sampled_from(sorted(options)), max_size=3 * draw(st.booleans())))
    fixed = {name: value for name, value in settings.items() if name not in names}
    return fixed | {"vary": {name: options[name] for name in sorted(names)}}


def without_distortion(settings):
    """Notes would escape noise and attacks, so they are refused there."""
    liars = dict.fromkeys(settings.get("malicious", ()), "own")
    return settings | {"noise": 0, "malicious": liars}


def python(code, cwd, **variables):
    (cwd / "script.py").write_text(code)
    done = run(sys.executable, "-B", "script.py", cwd=cwd, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
