"""The JAX form's interface, its refusals, and its networks in the engine."""

import sys

import numpy as np
import pytest
from helpers import ROOT, python, run

from fccma2b_env import Problem, evaluate, parallel_env
from fccma2b_env.problem.settings import SETTINGS

jax = pytest.importorskip("jax")

from fccma2b_env.jax import as_policy, make  # noqa: E402

KEY = jax.random.key(0)
PAIR = Problem(means=[1, 0], local_arms=[[0], [1]], horizon=4, delay=2)


def test_step_resets_under_scan_and_no_message_outlives_its_episode():
    env = make(PAIR, reward_mode="regret")

    def step(state, key):
        _, state, rewards, dones, infos = env.step(key, state, {"agent_0": 0, "agent_1": 1})
        return state, (
            state.known.counts[1, 0],
            rewards["agent_1"],
            dones["__all__"],
            infos["regret"],
        )

    heard, rewards, dones, regrets = jax.lax.scan(
        step, env.reset(KEY)[1], jax.random.split(KEY, 8)
    )[1]
    assert heard.tolist() == [0, 0, 1, 0] * 2
    assert dones.tolist() == [False, False, False, True] * 2
    assert rewards.tolist() == [-1] * 8
    assert regrets.tolist() == [[0, 1], [0, 2], [0, 3], [0, 4]] * 2


@pytest.mark.parametrize("task", ["small-v0", "signal-v0"])
def test_its_spaces_are_those_of_the_other_forms(task):
    env, engine = make(task), parallel_env(task)
    seen, state = env.reset(KEY)
    assert env.agents == engine.possible_agents == [*env.get_avail_actions(state)]
    for agent in env.agents:
        assert env.observation_space(agent).shape == engine.observation_space(agent).shape
        assert env.observation_space(agent).contains(seen[agent])
        action = env.action_space(agent).sample(KEY)
        assert env.action_space(agent).contains(action)
        assert engine.action_space(agent).contains(np.asarray(action))


LACKING = {
    "means": [[0.1, 0.2], [0.2, 0.1]],
    "delay": [[0, 1], [2, 0]],
    "sharing": "doubling",
    "payoff": "linear",
    "schedule": [[1, 0.5], [1, 1]],
    "network": "ring",
    "loss": 0.1,
    "jitter": 1,
    "servers": [0],
    "reward_distribution": "beta",
    "external_pulls": False,
    "observation_mode": "dict",
    "action_mode": "address",
    "by_sender": True,
}


@pytest.mark.parametrize("name", LACKING)
def test_what_it_lacks_is_refused_by_name(name):
    with pytest.raises(ValueError, match=name):
        make(n_arms=2, n_agents=2, **{name: LACKING[name]})
    if name in SETTINGS and name not in ("payoff", "servers"):
        with pytest.raises(ValueError, match=name):
            make(n_arms=2, n_agents=2, horizon=2, vary={name: [None, LACKING[name]]})


@pytest.mark.parametrize(
    ("actions", "cause"),
    [({"agent_0": 0}, "agent_1"), ({"agent_0": 0.0, "agent_1": 1.0}, "integers"), ([0, 1], "dict")],
)
def test_malformed_actions_are_refused(actions, cause):
    env = make(PAIR)
    with pytest.raises((TypeError, ValueError), match=cause):
        env.step(KEY, env.reset(KEY)[1], actions)


def test_an_arm_that_does_not_exist_gives_nan_unless_its_agent_sleeps():
    env = make(PAIR, periods=[1, 2], stacked=True)
    _, _, rewards, _, infos = env.step(KEY, env.reset(KEY)[1], np.array([2, -1]))
    assert np.isnan(rewards).tolist() == np.isnan(infos["regret"]).tolist() == [True, False]


def test_logits_are_drawn_from_and_integers_are_played():
    problem = Problem(means=[1, 0], n_agents=2, horizon=2000)
    drawn = evaluate(as_policy(lambda logits, _: logits, np.log([3.0, 1.0])), problem, runs=2)
    assert drawn.regret.mean() == pytest.approx(1000, abs=60)
    assert evaluate(as_policy(lambda arm, _: arm, 1), problem, runs=1).regret == 4000


@pytest.mark.parametrize("mode", ["flat", "arms"])
def test_a_memory_moves_only_when_its_agent_decides(mode):
    def second_decision_on_arm_1(_, observation, n_decisions):
        return (n_decisions == 1).astype(int), n_decisions + 1

    problem = PAIR.replace(periods=[1, 3], horizon=9)
    env = make(problem, observation_mode=mode)
    policy = as_policy(second_decision_on_arm_1, None, env, memory=0)
    assert evaluate(policy, problem, runs=1).agent_regret.tolist() == [[1, 1]]


def test_a_policy_sends_as_its_logits_say():
    logits = np.full((8, 9), -np.inf)
    logits[2, 5] = 0
    policy = as_policy(lambda logits, _: logits, logits, make("signal-v0"))
    result = evaluate(policy, "signal-v0", runs=2)
    assert (result.pulls[:, 2] * 3 == result.messages).all() and result.messages.all()


@pytest.mark.slow
def test_nothing_else_imports_jax(tmp_path):
    code = """
import sys, fccma2b_env, baselines
[getattr(fccma2b_env, name) for name in fccma2b_env.__all__]
print("jax" in sys.modules)
"""
    assert python(code, tmp_path) == "False"


@pytest.mark.slow
def test_the_example_learns(tmp_path):
    flags = "small-v0", "--seeds=1", "--steps=50000"
    done = run(sys.executable, ROOT / "examples/train_jax.py", *flags, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    loss = float(done.stdout.split("cost ")[1].split(",")[0])
    assert loss < evaluate("random", "small-v0", runs=40, seed=1).regret.mean() / 3
