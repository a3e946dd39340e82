"""Payoffs: the interface, and those that ship, against values worked out by hand."""

import copy
import json
import pickle

import gymnasium
import numpy as np
import pytest
from helpers import COMMAND, Peeking, assert_same_runs, play, run
from pettingzoo.test import api_test, parallel_api_test

import fccma2b_env
from fccma2b_env import Problem, Study, compiled_payoff, evaluate, parallel_env, run_study
from fccma2b_env.metrics.ranks import geometric_means
from fccma2b_env.payoffs import Collisions, Drift, Linear, RewardTable
from fccma2b_env.policy import PerArm, RuleState, random_normal, random_uniform


class Fixed:
    def __init__(self, context, arms=(0, 0, 0)):
        self.arm = arms[context.index]

    def act(self, observation):
        return self.arm


def first_slot(actions, **settings):
    """What each agent is paid, loses and sees."""
    env = parallel_env(observation_mode="dict", n_agents=len(actions), **settings)
    env.reset(seed=0)
    observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
    seen = {
        part: [own[part][0] for own in observations.values()] for part in observations["agent_0"]
    }
    return [*rewards.values()], env.stats().agent_regret, seen


@pytest.mark.parametrize(
    ("feedback", "observed", "values", "signals"),
    [
        ("sensing", [1, 1, 1], [1, 1, 1], [1, 1, 0]),
        ("flag", [0, 0, 1], [0, 0, 1], [1, 1, 0]),
        ("blind", [1, 1, 1], [0, 0, 1], None),
    ],
)
def test_what_a_collision_shows(feedback, observed, values, signals):
    settings = {"means": [1, 1, 0.5, 0.2], "arms_per_agent": 4, "payoff": Collisions(feedback)}
    rewards, regrets, seen = first_slot([0, 0, 1], **settings)
    assert rewards == [0, 0, 1] and regrets == pytest.approx([(2.5 - 1) / 3] * 3)
    assert (seen["last_observed"], seen["last_reward"]) == (observed, values)
    assert seen.get("last_signal") == signals


@pytest.mark.parametrize(
    ("settings", "actions", "regret"),
    [
        ({"means": [0.9, 0.5]}, [0, 1, 1], 0),  # with too few arms, that is the best
        ({"means": [0.9, 0.5]}, [1, 0, 0], 0.4),
        ({"means": [0.9, 0.5, 0.1], "periods": [1, 2]}, [1, 1], 0.4),  # only one decides
        ({"means": [[0.9, 0.8], [0.7, 0.1]]}, [0, 1], 1.5 - 1),
        ({"means": [0.9, 0.5], "local_arms": [[0, 1], [0]], "external_pulls": False}, [0, 1], 0.5),
    ],
)
def test_regret_is_against_the_best_assignment(settings, actions, regret):
    assert first_slot(actions, **settings, payoff="collisions")[1].sum() == pytest.approx(regret)


def test_a_linear_mean_is_the_shown_vector_times_theta():
    settings = {"reward_distribution": "gaussian", "reward_sd": 1e-9, "n_arms": 500, "n_agents": 1}
    env = parallel_env(payoff=Linear(4, [2, 0, -1, 0]), observation_mode="dict", **settings)
    features = env.reset(seed=0)[0]["agent_0"]["features"]
    observations, rewards, *_ = env.step({"agent_0": 7})
    means = 2 * features[:, 0] - features[:, 2]
    assert rewards["agent_0"] == pytest.approx(means[7], abs=1e-7)
    assert env.stats().regret == pytest.approx(means.max() - means[7])
    assert np.quantile(features, [0, 0.25, 1]) == pytest.approx([-0.5, -0.25, 0.5], abs=0.03)
    assert (observations["agent_0"]["features"] != features).all()


TABLE = [[1, 0], [0, 0.5], [0, 0.5], [0, 0.5]]


class Switching(Fixed):
    def act(self, observation):
        return int(observation["slot"][0] > 1)


def test_a_table_pays_its_entries_and_regret_may_be_negative():
    problem = Problem(payoff=RewardTable(TABLE), horizon=4, n_arms=2, n_agents=2)
    assert evaluate(Fixed, problem, runs=1).regret_curve.tolist() == [[-2, -1, 0, 1]]
    result = evaluate(Switching, problem, runs=40)
    row = result.summary().iloc[0]
    assert row["regret_mean"] == -2 <= row["regret_safe_high"]
    assert row["regret_safe_low"] <= -2 and (result.worst_agent_regret == -1).all()
    assert result.score.min() > 1


class Drifting:
    """Uses every part of the interface."""

    n_features, has_signal, step = 2, True, 0.1

    class State(RuleState):
        wear: PerArm[float]

    def start(self, world, state):
        state.wear = world.uniform(world.n_arms) / 100

    def show(self, world, state):
        for agent in world.deciders:
            for arm in range(world.n_arms):
                world.means[agent, arm] *= 1 - state.wear[arm]
                world.features[agent, arm, 0] = random_normal(world)
                world.features[agent, arm, 1] = agent - 1

    def pay(self, world, state):
        for agent in world.deciders:
            crowd = (world.arms[world.deciders] == world.arms[agent]).sum()
            world.rewards[agent] /= crowd
            world.observed[agent] /= crowd
            world.signals[agent] = crowd + random_uniform(world)
            world.regrets[agent] -= self.step / crowd


@compiled_payoff
class CompiledDrifting(Drifting):
    step: float = 0.1


MIXED = {"n_arms": 3, "periods": [1, 2, 3, 1], "servers": [3], "delay": 2, "horizon": 30}
MIXED |= {"arms_per_agent": 2, "means_spread": 0.2, "personal": 0.5}


def test_a_payoff_gives_the_same_run_plain_and_compiled():
    plain, compiled = (
        evaluate("co-ucb", **MIXED, payoff=each) for each in (Drifting, CompiledDrifting)
    )
    assert_same_runs(plain, compiled)
    assert plain.regret_fell.all()
    assert (
        play("co-ucb", Problem(**MIXED, payoff=CompiledDrifting), int(plain.seeds[0]))[0].regret
        == plain.regret[0]
    )


@pytest.mark.slow
@pytest.mark.parametrize("payoff", [Drifting, CompiledDrifting])
def test_workers_play_the_same(payoff):
    assert_same_runs(*(evaluate("co-ucb", **MIXED, payoff=payoff, workers=n) for n in (1, 2)))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["flat", "arms", "dict"])
def test_all_four_forms_play_the_same(mode):
    options = MIXED | {"payoff": Drifting, "observation_mode": mode}
    parallel, turns = parallel_env(**options), fccma2b_env.env(**options)
    vector = fccma2b_env.vector_env(1, **options)
    single = gymnasium.make("fccma2b/FCCMA2B-v0", **options, teammates=lambda c: Fixed(c, [0] * 4))
    parallel.reset(seed=5), turns.reset(seed=5), vector.reset(seed=[5]), single.reset(seed=5)
    for slot in range(30):
        actions, deciders = [slot % 3, 0, 0, 0], parallel._started().episode.clock.n_deciders
        observations, rewards, *_ = parallel.step(dict(zip(parallel.agents, actions, strict=True)))
        for _ in range(deciders):
            turns.step(actions[int(turns.agent_selection[-1])])
        rows, paid, *_ = vector.step(np.array(actions))
        first, own, *_ = single.step(actions[0])
        assert turns.rewards == rewards and [*rewards.values()] == [*paid] and own == paid[0]
        row = {part: each[0] for part, each in rows.items()} if mode == "dict" else rows[0]
        for other in (turns.observe("agent_0"), row, first):
            np.testing.assert_equal(other, observations["agent_0"])
        assert first in single.observation_space and parallel.state() in parallel.state_space
    parallel_api_test(parallel_env(**options))
    api_test(fccma2b_env.env(**options))


@pytest.mark.slow
def test_features_and_the_signal_end_every_mode():
    seen = {}
    for mode in ("dict", "flat", "arms"):
        env = parallel_env(**MIXED, payoff=Drifting, observation_mode=mode)
        env.reset(seed=0)
        seen[mode] = (
            env.step({"agent_0": 1})[0]["agent_1"],
            env.step({"agent_0": 1, "agent_1": 1})[0]["agent_1"],
        )
    exact = seen["dict"][1]
    assert (
        2 <= exact["last_signal"][0] < 3
        and (exact["features"] == seen["dict"][0]["features"]).all()
    )
    assert seen["flat"][1][-7:] == pytest.approx(
        [*exact["features"].ravel(), *exact["last_signal"]]
    )
    assert seen["arms"][1][:, -3:-1] == pytest.approx(exact["features"])
    assert seen["arms"][1][:, -1] == pytest.approx([*exact["last_signal"]] * 3)


@pytest.mark.parametrize("payoff", [Drifting, CompiledDrifting])
def test_a_copy_in_mid_episode_goes_on_alike(payoff):
    env = parallel_env(**MIXED, payoff=payoff, observation_mode="dict")
    env.reset(seed=0)
    actions = dict.fromkeys(env.agents, 1)
    env.step(actions)
    copies = [env, copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    for _ in range(5):
        steps = [each.step(actions) for each in copies]
        np.testing.assert_equal(steps[1:], steps[:1] * 2)


class Sharer(Fixed):
    sharing = "own"

    def __init__(self, context):
        self.arm, self.context = 1 - context.index, context

    def after_pull(self, observation):
        self.context.share()


def test_an_external_arm_that_a_payoff_shows_is_shared():
    traced = fccma2b_env.trace(Sharer, local_arms=[[0], [1]], horizon=20, payoff=Peeking)
    assert set(traced.messages["arm"]) >= {0, 1}


class Faulty:
    n_features = 1

    def __init__(self, method, code):
        self.method, self.code = method, code

    def misbehave(self, method, world):
        if method == self.method and world.slot in (0, 3):
            exec(self.code, {"world": world, "np": np})

    def start(self, world):
        self.misbehave("start", world)

    def show(self, world):
        self.misbehave("show", world)

    def pay(self, world):
        self.misbehave("pay", world)


@pytest.mark.parametrize(
    ("method", "code", "message"),
    [
        ("start", "1 / 0", "division by zero"),
        ("start", "world.means[0, 0] = 2", r"2 in world.means\[0\], which must be from 0 to 1"),
        ("show", "world.features[1] = np.nan", r"nan in world.features\[1\]"),
        ("show", "world.means = [0.5]", r"shape \(2, 2\); got \(1,\)"),
        ("show", "world.rewards", "Unknown field of world in show"),
        ("pay", "world.rewards[1] = np.nan", r"nan in world.rewards\[1\]"),
        ("pay", "world.regrets[0] = np.inf", r"inf in world.regrets\[0\]"),
        ("pay", "world.observed[0] = -0.5", "unless rewards are Gaussian"),
        ("pay", "world.signals[0] = 1", "has_signal = True"),
        ("pay", "world.rewards = np.zeros(3)", "has the shape"),
        ("pay", "world.reward = 0", "Did you mean 'rewards'"),
        ("pay", "world.means[0] = 0", "read-only"),
        ("pay", "world.slot = 1", "cannot be written"),
    ],
)
def test_a_fault_names_the_payoff_the_seed_and_the_slot(method, code, message):
    problem = Problem(n_arms=2, n_agents=2, horizon=5, payoff=Faulty(method, code))
    slot = 0 if method == "start" else 3
    for attempt in (lambda: evaluate(Fixed, problem), lambda: play(Fixed, problem, 7)):
        with pytest.raises(Exception, match=message) as caught:
            attempt()
        (note,) = caught.value.__notes__
        assert note.startswith("Raised by the payoff Faulty with seed")
        assert note.endswith(f"in slot {slot}.")


@compiled_payoff
class Overreaching:
    def pay(self, world):
        world.rewards[world.slot] = 0


def test_a_compiled_payoff_is_checked_and_named_too():
    with pytest.raises(IndexError, match=r"payoff Overreaching with seed \d+ in slot 2"):
        evaluate("random", n_arms=2, n_agents=2, payoff=Overreaching)


def test_a_payoff_must_not_write_means_that_change():
    with pytest.raises(ValueError, match="changes or outcomes fix"):
        evaluate("random", changes={5: [0.1, 0.2]}, n_agents=2, payoff=Drifting)


GAUSSIAN = {"reward_distribution": "gaussian"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"payoff": "colisions"}, "Did you mean 'collisions'"),
        ({"payoff": "mine:Model"}, "the object itself in Python"),
        ({"payoff": 3}, "any of the methods"),
        ({"payoff": "linear"}, "missing a required argument: 'dimension'"),
        ({"payoff": {"feedback": "flag"}}, "no payoff to give them to"),
        ({"payoff": {"use": "collisions", "feed": 1}}, "Did you mean 'feedback'"),
        ({"payoff": {"use": "collisions", "feedback": "x"}}, "sensing, flag or blind"),
        ({"payoff": "collisions", "means": [-1, 1]} | GAUSSIAN, "may be negative"),
        ({"payoff": "collisions", "means_spread": 0.1, "periods": 2}, "in every slot"),
        ({"payoff": "collisions", "means_spread": 0.1, "personal": 0}, "personal=1"),
        ({"payoff": Linear(2)}, "gaussian"),
        ({"payoff": Linear(2), "changes": {5: [0, 1]}} | GAUSSIAN, "changes"),
        ({"payoff": RewardTable(TABLE), "horizon": 5}, "horizon"),
        ({"payoff": RewardTable([[2]]), "horizon": 1, "n_arms": 1}, "gaussian"),
        ({"vary": {"payoff": ["collisions"]}}, "vary cannot draw payoff"),
    ],
)
def test_a_bad_payoff_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        Problem(**settings)


def test_the_forms_of_a_payoff_give_one_problem():
    flag = Problem(payoff=Collisions("flag"))
    assert (
        flag
        == Problem(payoff={"use": "collisions", "feedback": "flag"})
        != Problem(payoff=Collisions)
    )
    assert flag == Problem(payoff="collisions").replace(payoff={"feedback": "flag"})
    assert (
        flag == pickle.loads(pickle.dumps(flag))
        and "Collisions(feedback='flag')" in flag.describe()
    )
    spec = json.loads(gymnasium.make("fccma2b/FCCMA2B-v0", problem=flag).spec.to_json())
    assert Problem(**spec["kwargs"]["problem"]) == flag
    mine = Faulty("pay", "pass")
    problem, mine.code = Problem(payoff=mine), "1 / 0"
    assert problem.payoff.code == "pass" and problem != Problem(payoff=mine)


def test_negative_means_keep_their_order_in_a_ranking():
    scores = geometric_means(np.array([[-50, 10], [-20, 10], [0, 10], [-50, -50.0]]))
    assert scores[3] == pytest.approx(-50) and scores[3] < scores[0] < scores[1] < scores[2]


@pytest.mark.slow
def test_negative_regret_shows_in_every_figure(tmp_path):
    problem = Problem(payoff=RewardTable(TABLE), horizon=4, n_arms=2, n_agents=2)
    study = Study(
        problem=problem, policies=[Switching, Fixed], sweep={"delay": [0, 1]}, ranked=True
    )
    results = run_study(study, tmp_path, workers=1)
    assert set(results.differences()["verdict"]) == {"better"}
    for x in ("slot", "delay", "messages"):
        for scale in ("linear", "log"):
            axes = results.plot(x, "regret")
            axes.clear()
            axes.set_yscale(scale)
            low, high = results.plot(x, "regret", axes).get_ylim()
            assert low < -2 and high > 1 and axes.get_yscale() != "log"
    results.report(yscale="log")
    assert (
        (tmp_path / "report/ranking.csv").read_text().splitlines()[1].startswith("1,Switching,-2")
    )


MODEL = """
class Toll:
    def __init__(self, toll=0.0):
        self.toll = toll

    def pay(self, world):
        world.regrets[world.deciders] = FACTOR * self.toll

FACTOR = {}
"""
STUDY = """
runs = 3
policies = ["random"]
problem = { n_arms = 2, n_agents = 2, horizon = 5, payoff = "model:Toll" }
[sweep]
payoff.toll = [1, 2]
"""


@pytest.mark.slow
def test_a_users_payoff_in_a_study_file_is_swept_resumed_and_traced(tmp_path):
    def regrets(*flags):
        done = run(COMMAND, "run", "study.toml", "--out", "out", "--resume", *flags, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        means = fccma2b_env.load_results(tmp_path / "out").summary()["regret_mean"].tolist()
        return means, "Reusing" in done.stdout + done.stderr

    (tmp_path / "model.py").write_text(MODEL.format(1))
    (tmp_path / "study.toml").write_text(STUDY)
    assert regrets() == ([10, 20], False)
    assert regrets("--set", "payoff.toll=2") == ([20], True)
    (tmp_path / "model.py").write_text(MODEL.format(30))
    assert regrets() == ([300, 600], False)
    traced = run(COMMAND, "trace", "out", "--policy", "random", cwd=tmp_path)
    assert "regret 600" in traced.stdout and traced.returncode == 0, traced.stderr
    (tmp_path / "model.py").write_text("raise SystemExit('imported')")
    assert run(COMMAND, "report", "out", cwd=tmp_path).returncode == 0


def test_drift_is_a_reflected_walk():
    """In 100 slots, steps of 0.01 add up to a deviation of 0.1. Slots without deciders count."""
    env = parallel_env(means=[0.5] * 2_000 + [1] * 2_000, periods=[101], payoff=Drift(0.01))
    env.reset(seed=0)
    for _ in range(100):
        env.step({})
    middle, top = env.state()[:4_000].reshape(2, -1)
    assert (middle.mean(), middle.std()) == pytest.approx((0.5, 0.1), abs=0.007)
    assert top.max() <= 1 and top.mean() == pytest.approx(1 - 0.1 * (2 / np.pi) ** 0.5, abs=0.005)


@pytest.mark.slow
def test_a_compiled_payoffs_start_cannot_reach_the_next_episode():
    @compiled_payoff
    class Halving:
        base: list

        def start(self, world):
            self.base[1] /= 2
            world.means[:] = self.base

    settings = {"n_arms": 2, "arms_per_agent": 2, "n_agents": 1, "horizon": 8}
    result = evaluate(Fixed, payoff=Halving([0, 1]), runs=3, **settings)
    assert result.regret.tolist() == [4, 4, 4]


def test_cases_whose_payoffs_cannot_be_read_share_no_runs():
    class Toll:
        def __init__(self, price):
            self.price = price

        def __deepcopy__(self, memo):
            return self

        def __reduce__(self):
            raise TypeError("It cannot be read.")

        def pay(self, world):
            world.regrets[:] += self.price()

    cases = {"free": {"payoff": Toll(lambda: 0)}, "dear": {"payoff": Toll(lambda: 1)}}
    problem = {"means": [1, 1], "n_agents": 1, "horizon": 20}
    results = run_study(Study(problem=problem, policies=["random"], cases=cases, runs=2), workers=1)
    assert [results.result("random", case=case).regret.mean() for case in cases] == [0, 20]
