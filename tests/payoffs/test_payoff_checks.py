"""Slips in a payoff that would give a wrong regret, and what a payoff must not cost."""

import tracemalloc

import numpy as np
import pytest

import fccma2b_env
from fccma2b_env import Problem, compiled_payoff, evaluate
from fccma2b_env.payoffs import RewardTable


class First:
    def __init__(self, context):
        pass

    def act(self, observation):
        return 0


def test_means_that_were_kept_cannot_be_written_while_paying():
    class Rotting:
        def start(self, world):
            self.means = world.means

        def pay(self, world):
            self.means[:, 0] *= 0.5

    with pytest.raises(ValueError, match="means"):
        evaluate(First, means=[0.9, 0.5], n_agents=1, horizon=6, payoff=Rotting, runs=1)


@pytest.mark.parametrize("settings", [{"horizon": 6, "personal": 0}, {"horizon": 5}])
def test_a_sleeping_agents_means_are_checked_too(settings):
    class Slip:
        def show(self, world):
            world.means[:] = 0.5
            if 1 not in world.deciders:
                world.means[1, 1] = 50

    with pytest.raises(ValueError, match="Slip"):
        evaluate(First, n_arms=3, periods=[1, 2, 3], payoff=Slip, runs=1, **settings)


def test_a_payoff_that_does_not_compile_takes_the_blame():
    @compiled_payoff
    class Bad:
        def pay(self, world):
            world.rewards = np.zeros(1)

    with pytest.raises(TypeError) as raised:
        evaluate(First, n_arms=2, n_agents=1, horizon=5, payoff=Bad, runs=1)
    said = " ".join([str(raised.value), *getattr(raised.value, "__notes__", [])])
    assert "Bad" in said
    assert "First" not in said


@pytest.mark.parametrize(
    "settings",
    [
        {"n_agents": 2, "payoff": RewardTable(np.tile([0.9, 0.5, 0.1], (5, 1)))},
        {"means": [[0.1, 0.5, 0.9], [0.6, 0.5, 0.4]]},
    ],
    ids=["table", "own means"],
)
def test_a_liar_promotes_its_own_worst_arm(settings):
    env = fccma2b_env.parallel_env(
        observation_mode="dict",
        arms_per_agent="all",
        horizon=5,
        malicious={1: "promote"},
        **settings,
    )
    for seed in range(6):
        env.reset(seed=seed)
        counts = env.step({"agent_0": 0, "agent_1": 0})[0]["agent_0"]["counts"]
        assert counts.tolist() == [1, 0, 1]


def test_features_too_large_for_lin_ucb_get_advice():
    written = 1.6e9 + 86_400 * np.arange(4)
    features = np.column_stack([[0, 1, 0, 1], written, written + np.array([0, 0, 5, 0])])

    class Articles:
        n_features = 3

        def start(self, world):
            world.features[:] = features
            world.means[:] = 0.2 + 0.5 * features[:, 0]

    with pytest.raises(ValueError, match=r"[Ss]cale"):
        evaluate("lin-ucb", payoff=Articles, n_arms=4, n_agents=1, horizon=200, runs=3)


def test_episodes_share_one_reward_table():
    table = np.full((50_000, 10), 0.5)
    problem = Problem(n_agents=1, payoff=RewardTable(table))
    fccma2b_env.vector_env(1, problem).reset(seed=0)  # compiles
    tracemalloc.start()
    envs = fccma2b_env.vector_env(20, problem)
    envs.reset(seed=0)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < table.nbytes
