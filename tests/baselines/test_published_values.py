"""Published and independently simulated values, each within four combined standard errors."""

import math

import numpy as np
import pytest
from helpers import standard_error
from speakers import CompiledOnDemand, OnDemand

from baselines import COUCB
from fccma2b_env import Problem, Study, evaluate, run_study

TEN_ARMS = Problem(means=[0.1] + [0.05, 0.02, 0.01] * 3, n_agents=1, horizon=10_000)
TWO_ARMS = Problem(means=[0.9, 0.8], n_agents=1, horizon=20_000)


def assert_meets(values, mean, error):
    assert abs(np.mean(values) - mean) <= 4 * math.hypot(standard_error(values), error)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "problem", "regret", "error"),
    [
        # Garivier and Cappé, COLT 2011, figures 1 and 2. A pull of the worse of two arms costs 0.1.
        (COUCB(alpha=1), TEN_ARMS, 297, 0),
        ("kl-ucb", TEN_ARMS, 112, 0),
        (COUCB(alpha=1), TWO_ARMS, 36.2, 0),
        ("kl-ucb", TWO_ARMS, 17.6, 0),
        # Measured with SMPyBandits 0.9.7.
        ("kl-ucb", TEN_ARMS, 112.9, 2.2),
        (COUCB(alpha=2.5), TEN_ARMS, 446.1, 2.3),
        ("thompson", TEN_ARMS, 79.3, 1.5),
    ],
)
def test_one_agent(policy, problem, regret, error):
    assert_meets(evaluate(policy, problem, runs=200).regret, regret, error)


# The next two tables come from a separate simulation of the model, not from the paper.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("periods", "expected"),
    [
        ([1, 1, 1, 1, 1], [(470, 8), (778, 16), (923, 15)]),
        ([1, 1, 1, 1, 10], [(457, 7), (959, 20), (1_538, 33)]),
        ([1, 1, 1, 1, 100], [(464, 7), (10_077, 288), (10_263, 287)]),
        ([100, 1, 1, 1, 1], [(29_309, 494), (11_558, 99), (341, 5)]),
    ],
)
def test_one_arm_for_each_agent(periods, expected):
    problem = Problem(
        means=[0.9, 0.7, 0.6, 0.5, 0.4], local_arms=[[arm] for arm in range(5)], horizon=50_000
    )
    for policy, row in zip(("aae-lcb", "aae-aae", "co-ucb"), expected, strict=True):
        assert_meets(evaluate(policy, problem, periods=periods, runs=60).regret, *row)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "delay", "regret", "error"),
    [
        ("aae-lcb", 0, 17_969, 447),
        ("aae-lcb", 1000, 23_684, 347),
        ("aae-lcb", 3000, 31_164, 414),
        ("aae-lcb", 5000, 35_627, 499),
        ("co-ucb", 0, 16_681, 325),
    ],
)
def test_a_hundred_arms(policy, delay, regret, error):
    assert_meets(evaluate(policy, delay=delay, runs=20).regret, regret, error)


def two_groups(early, late):
    slots = np.arange(1, 80_001)
    return np.repeat([np.full(80_000, early), late * (slots >= 40_000)], 5, axis=0)


# Chen et al., On-Demand Communication for Asynchronous Multi-Agent Bandits, AISTATS 2023.
PUBLISHED_COUNTS = pytest.mark.parametrize(
    ("schedule", "immediate", "on_demand"),
    [
        (two_groups(0.1, 0.7), 1_619_600, 833_200),
        (two_groups(0.7, 0.1), 2_700_000, 1_280_400),
        (
            np.sin(np.add.outer(np.arange(1, 11) / 5, np.arange(1, 80_001) / 30)).clip(0),
            2_293_600,
            1_576_200,
        ),
    ],
)


@pytest.mark.slow
@PUBLISHED_COUNTS
def test_a_users_on_demand_policy_meets_the_counts(schedule, immediate, on_demand):
    problem = Problem(schedule=schedule, n_arms=4, arms_per_agent=4)
    compiled = evaluate(CompiledOnDemand, problem, runs=5).messages
    assert compiled.mean() == pytest.approx(on_demand, rel=0.01)
    if on_demand < 10**6:  # plain Python takes half a minute a run
        assert evaluate(OnDemand, problem, runs=1).messages[0] == compiled[0]


@PUBLISHED_COUNTS
def test_message_counts(schedule, immediate, on_demand):
    for sharing, count in (("immediate", immediate), ("on-demand", on_demand)):
        result = evaluate(
            "random", schedule=schedule, n_arms=4, arms_per_agent=4, sharing=sharing, runs=5
        )
        assert result.messages.mean() == pytest.approx(count, rel=0.01)


def test_doubling_saves_messages_at_little_regret():
    immediate, doubling = (
        evaluate("aae-lcb", sharing=sharing) for sharing in ("immediate", "doubling")
    )
    assert doubling.messages.mean() <= 0.02 * immediate.messages.mean()
    assert doubling.regret.mean() <= 1.5 * immediate.regret.mean()


@pytest.mark.slow
def test_flipping_makes_regret_linear_unless_the_rule_is_robust(tmp_path):
    study = Study.load("malicious")
    holders = np.bincount(np.concatenate(study.problem["local_arms"][:8]))
    assert holders.min() >= 5 and set(study.cases["flip"]["malicious"]) == {"8", "9"}
    results = run_study(
        Study(**vars(study) | {"cases": {"flip": study.cases["flip"]}, "runs": 20}),
        tmp_path,
        workers=1,
    )

    def growth(policy):
        short, long = (
            results.result(policy, horizon=t).honest_regret.mean() for t in (10_000, 100_000)
        )
        return long / short

    assert growth("aae-lcb") >= 8 and growth("robust-aae") <= 3
