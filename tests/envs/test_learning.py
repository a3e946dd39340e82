"""What learners use: the arms observation, regret signals, batched policies and the tasks."""

import json
import sys
import zlib

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from helpers import ROOT, SMALL, assert_same_runs, play, run, varied_problems
from hypothesis import given, settings
from naive import splitmix

import fccma2b_env
from fccma2b_env import Problem, Study, evaluate, parallel_env, scenario, vector_env, with_sharing
from fccma2b_env.problem.seeds import Stream, keys, run_seeds
from fccma2b_env.problem.tasks import TASKS

ID = "fccma2b/FCCMA2B-v0"
CERTAIN = {"means": [1, 0, 1], "local_arms": [[0, 1], [2]], "periods": [1, 2], "horizon": 8}


def test_the_arms_observation_worked_out_by_hand():
    env = parallel_env(observation_mode="arms", action_mode="broadcast", **CERTAIN)
    env.reset(seed=0)
    for arm in (0, 0, 0):
        observations, *_ = env.step({"agent_0": [arm, 0], "agent_1": [2, 1]})
    expected = [
        [1, 3.5 / 4, 1 / 2, 1, 1, 1, 1, 3 / 8, 1 / 2, 1 / 2],
        [0, 1 / 2, 1, 1, 0, 0, 1, 3 / 8, 1 / 2, 0],
        [1, 1.5 / 2, 2**-0.5, 0, 0, 0, 1, 3 / 8, 1 / 2, 0],
    ]
    assert observations["agent_0"] == pytest.approx(np.array(expected))
    assert observations["agent_0"] in env.observation_space("agent_0")
    with pytest.raises(ValueError, match="by_sender has no meaning"):
        parallel_env(observation_mode="arms", by_sender=True)


def test_permuting_the_arms_permutes_the_rows():
    def seen(order):
        sets = [[order.index(arm) for arm in arms] for arms in SMALL["local_arms"]]
        options = SMALL | {"means": np.array(SMALL["means"])[order], "local_arms": sets}
        env = vector_env(2, observation_mode="arms", reward_distribution="gaussian", **options)
        env.reset(seed=0)
        for arms in np.random.default_rng(0).integers(3, size=(40, 6)):
            observations = env.step(np.argsort(order)[arms])[0]
        assert observations in env.observation_space
        return observations

    assert (seen([0, 1, 2])[:, [2, 0, 1]] == seen([2, 0, 1])).all()


def test_every_form_pays_and_logs_regret():
    options = CERTAIN | {"reward_mode": "regret", "regret_in_infos": True}
    env = parallel_env(**options)
    assert env.reset(seed=0)[1]["agent_1"] == {"active": False, "regret": 0}
    for _ in range(4):
        _, rewards, _, _, infos = env.step({"agent_0": 1, "agent_1": 1})
    assert [*rewards.values()] == [-1, -1] and [i["regret"] for i in infos.values()] == [4, 2]

    turns = fccma2b_env.env(**options)
    turns.reset(seed=0)
    for _ in range(2):
        turns.step(1)
    assert turns.rewards["agent_0"] == -1 and turns.infos["agent_0"]["regret"] == 2

    single = gymnasium.make(ID, learner=1, **options)
    assert single.reset(seed=0)[1]["regret"] == 0
    assert single.step(1)[1:] == (-1, False, False, {"active": True, "regret": 1})

    vector = vector_env(2, **options)
    assert not vector.reset(seed=0)[1]["regret"].any()
    _, rewards, _, _, infos = vector.step([1, 1, 0, 0])
    assert (-rewards).tolist() == infos["regret"].tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize("mode", ["flat", "dict", "arms"])
def test_the_same_step_mode_is_the_next_step_mode_without_its_idle_step(mode):
    same, later = (
        vector_env(2, observation_mode=mode, autoreset_mode=name, **SMALL | {"horizon": 3})
        for name in (AutoresetMode.SAME_STEP, "NextStep")
    )
    actions = np.arange(6) % 3
    for env in (same, later):
        env.reset(seed=1)
    for _ in range(3):
        (first, _, ended, _, infos), (last, *_) = same.step(actions), later.step(actions)
    assert ended.all() and infos["_final_obs"].all() and not infos["final_info"]["active"].any()
    row = {part: values[4] for part, values in last.items()} if mode == "dict" else last[4]
    np.testing.assert_equal(infos["final_obs"][4], row)
    np.testing.assert_equal(first, later.step(actions)[0])
    np.testing.assert_equal(same.step(actions), later.step(actions))


def test_the_vector_form_has_each_copys_state():
    vector, one = vector_env(3, **SMALL), parallel_env(**SMALL)
    vector.reset(seed=[5, 6, 7])
    one.reset(seed=6)
    vector.step(np.zeros(9, dtype=int))
    one.step(dict.fromkeys(one.agents, 0))
    assert (vector.state()[1] == one.state()).all() and vector.state() in vector.state_space


def test_a_spec_with_a_problem_survives_json():
    problem = Problem(
        outcomes=[[0.25, 1], [0.5]], periods=[1, 2], present={1: [[2, 9]]}, vary={"delay": [1, 2]}
    )
    env = gymnasium.make(ID, problem=problem, horizon=np.int64(12), learner=1)
    again = gymnasium.make(EnvSpec.from_json(env.spec.to_json()))
    assert env.spec.kwargs["problem"] == problem and again.unwrapped.learner == 1
    assert again.unwrapped.problem == problem.replace(horizon=12)


class Batched:
    """Recurrent, random, and the same rule as `OneByOne`."""

    batched = True
    by_sender = True

    def __init__(self, context):
        self.context, self.memory = context, np.zeros(context.n_rows)

    def act(self, observation):
        self.memory += observation["active"][:, 0] * observation["sender_means"][:, 0].sum(axis=1)
        noise = self.context.uniform(1) + self.context.uniform(self.context.n_arms)
        arms = (np.sin(self.memory)[:, None] * observation["means"] + noise).argmax(axis=1)
        return np.where(observation["active"][:, 0], arms, -7)


class OneByOne:
    is_oracle = by_sender = True

    def __init__(self, context):
        self.key = int(keys(context.instance.seed, Stream.POLICY, context.n_agents)[context.index])
        self.memory = 0.0

    def act(self, observation):
        self.memory += observation["sender_means"][0].sum()
        numbers, slot = range(1 + len(observation["means"])), int(observation["slot"][0])
        draws = np.array([(splitmix(self.key, slot, n) >> 11) / 2**53 for n in numbers])
        return (np.sin(self.memory) * observation["means"] + (draws[0] + draws[1:])).argmax()


@pytest.mark.slow
@settings(max_examples=40)
@given(varied_problems())
def test_a_batched_policy_plays_as_the_same_rule_called_for_each_decision(problem):
    assert_same_runs(evaluate(Batched, runs=3, **problem), evaluate(OneByOne, runs=3, **problem))


@pytest.mark.slow
@pytest.mark.parametrize(
    "policy", [Batched, with_sharing("learned", "doubling")], ids=["own", "ours"]
)
def test_a_batched_policys_runs_do_not_depend_on_how_they_are_played(policy):
    many = evaluate(policy, "small-v0", runs=7)
    assert (evaluate(policy, "small-v0", runs=2).regret == many.regret[:2]).all()
    totals, _ = play(policy, scenario("small-v0"), many.seeds[4])
    assert (totals.regret, totals.messages) == (many.regret[4], many.messages[4])
    assert fccma2b_env.trace(policy, "small-v0", many.seeds[5]).stats.regret == many.regret[5]
    assert_same_runs(evaluate(policy, "small-v0", runs=7, workers=2), many)


@pytest.mark.slow
def test_a_batched_policy_joins_a_team_chooses_when_to_send_and_is_checked():
    mixed = (evaluate([each, "imed", each], runs=2, **SMALL) for each in (Batched, OneByOne))
    assert_same_runs(*mixed)

    class Sender:
        batched, observation_mode, action_mode = True, "arms", "broadcast"

        def __init__(self, context, arm=0):
            self.actions = [[arm, row % 2] for row in range(context.n_rows)]

        def act(self, observation):
            return self.actions

    assert evaluate(Sender, runs=3, **CERTAIN).messages.tolist() == [4] * 3
    with pytest.raises(ValueError, match=r"agent_0 of copy 0 \(row 0\) chose \[3, 0\] in slot 1"):
        evaluate(fccma2b_env.policy.registry.as_policy(Sender, {"arm": 3}), **CERTAIN)


def test_a_batched_teammate_plays_the_same_run_in_every_form():
    problem, team = Problem(**SMALL).replace(delay=0, periods=1), ["aae-lcb", Batched, Batched]
    expected = evaluate(team, problem, runs=1)
    assert play(team, problem, expected.seeds[0])[0].regret == expected.regret[0]

    turns = fccma2b_env.env(problem, observation_mode="dict")
    turns.reset(seed=expected.seeds[0])
    agents = fccma2b_env.make_agents(team, turns)
    for name in turns.agent_iter(3 * problem.horizon):
        turns.step(agents[name].act(turns.observe(name)))
    assert turns.stats().regret == expected.regret[0]

    single = gymnasium.make("fccma2b/FCCMA2B-v0", problem=problem, learner=2, teammates="aae-lcb")
    seen, _ = single.reset(seed=int(expected.seeds[0]))
    learner = fccma2b_env.make_agents(Batched, single)["agent_2"]
    for _ in range(problem.horizon):
        seen = single.step(learner.act(seen))[0]
    alone = evaluate(["aae-lcb", "aae-lcb", Batched], problem, runs=1)
    assert single.unwrapped.stats().regret == alone.regret[0]


PINS = {
    "small-v0": 107046023,
    "delay-v0": 1632924718,
    "fast-slow-v0": 1233928098,
    "large-v0": 4175402147,
    "talk-v0": 4214968867,
    "signal-v0": 149459584,
    "collide-v0": 3791435329,
    "drift-v0": 48603367,
}


@pytest.mark.parametrize("name", TASKS)
def test_a_task_never_changes_and_is_registered(name):
    problem, result = scenario(name), evaluate("aae-lcb", name, runs=40)
    played = [
        problem.digest,
        *np.round(result.regret_with_cost, 6).tolist(),
        *result.messages.tolist(),
    ]
    assert zlib.crc32(repr(played).encode()) == PINS[name]
    assert problem.means is problem.local_arms is None and "periods" in problem.vary
    assert gymnasium.make(f"fccma2b/{name}").unwrapped.problem == problem
    if hasattr(pettingzoo, "make"):
        assert pettingzoo.make("parallel", f"fccma2b/{name}").unwrapped.problem == problem


def test_no_small_training_seed_plays_a_test_episode():
    study = Study.load("rl-tasks")
    tested = run_seeds(study.seed, study.runs)
    trained = np.concatenate([run_seeds(seed, 256) for seed in range(1000)])
    assert tested.min() > 10**9 and not np.isin(tested, trained).any()
    assert [*study.cases] == [*TASKS]


def test_talking_pays_only_in_measure():
    silence, some, everything = (
        evaluate(with_sharing("local-first", name), "talk-v0", runs=100).regret_with_cost.mean()
        for name in ("none", "doubling", "immediate")
    )
    assert some < 0.8 * min(silence, everything)


@pytest.mark.slow
def test_the_learned_baseline_is_no_worse_than_local_first():
    ratios = [
        evaluate("learned", name, runs=60).regret.mean()
        / evaluate("local-first", name, runs=60).regret.mean()
        for name in [*TASKS][:4]
    ]
    assert np.exp(np.log(ratios).mean()) <= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "n_weights"), [("train_learned.py", 168), ("train_talk.py", 14)]
)
def test_a_training_script_takes_a_step(tmp_path, script, n_weights):
    done = run(sys.executable, ROOT / "examples" / script, "--short", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    weights = np.array(json.loads((tmp_path / "weights.json").read_text()))
    assert weights.shape == (n_weights,) and 0 < abs(weights).max() < 1
