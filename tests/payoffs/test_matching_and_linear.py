"""Matching markets, and linear rewards with fixed vectors, by worked examples."""

import pandas as pd
import pytest

from fccma2b_env import Problem, parallel_env
from fccma2b_env.payoffs import Linear, Matching

MARKET = {"means": [[1, 0.5], [1, 0.25]], "arms_per_agent": 2, "horizon": 5}
GAUSSIAN = {"reward_distribution": "gaussian", "arms_per_agent": "all", "horizon": 5}


def first_step(problem, arms):
    env = parallel_env(problem, observation_mode="dict")
    env.reset(seed=0)
    seen = env.step(dict(zip(env.agents, arms, strict=True)))[0]
    return [*seen.values()], env.stats()


def test_an_arm_accepts_whom_it_likes_best_and_regret_is_against_the_stable_matching():
    """Both want arm 0, which likes agent 1. So agent 0's stable arm is worth 0.5."""
    problem = Problem(**MARKET, payoff=Matching([[1, 0], [0, 1]], is_public=True))
    (rejected, accepted), stats = first_step(problem, [0, 0])
    assert stats.agent_regret.tolist() == [0.5, 0] and stats.earned.tolist() == [0, 1]
    assert (rejected["last_signal"], rejected["last_observed"]) == (1, 0)
    assert rejected["features"].tolist() == [[0], [1]] and accepted["features"].all()
    assert first_step(problem, [0, 1])[1].agent_regret.tolist() == [-0.5, 0.75]


def test_preferences_are_matched_to_arms_by_name():
    frame = pd.DataFrame([[0, 1], [1, 0]], index=["b", "a"])
    problem = Problem(**MARKET, arm_labels=["a", "b"], payoff=Matching(frame))
    assert problem.payoff.preferences == ((1, 0), (0, 1))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"payoff": {"use": "matching", "preferences": [0.3, 0.7]}}, "each agent's index once"),
        ({"payoff": {"use": "matching", "preferences": [0, 1, 2]}}, "n_agents"),
        ({"personal": 0.5}, "personal"),
        ({"external_pulls": False}, "external_pulls"),
        ({"means": [1, 0], "n_agents": 2, "changes": {3: [0, 1]}}, "changes"),
        ({"means": [1, 0], "n_agents": 3}, "an arm for each"),
    ],
)
def test_a_market_without_meaning_is_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Problem(**MARKET | {"payoff": "matching"} | settings)


def test_fixed_vectors_and_each_agents_own_theta():
    """The means are 1, 2 and 3 for agent 0, and 4, 0 and 4 for agent 1."""
    vectors = [[1, 0], [0, 1], [1, 1]]
    problem = Problem(**GAUSSIAN, payoff=Linear(2, [[1, 2], [4, 0]], vectors))
    seen, stats = first_step(problem, [0, 1])
    assert stats.agent_regret.tolist() == [2, 4] and seen[0]["features"].tolist() == vectors
    assert first_step(problem.replace(personal=0), [0, 1])[1].agent_regret.tolist() == [1, 2.5]


def test_vectors_and_theta_are_matched_by_name():
    vectors = pd.DataFrame({"x": [1, 0], "y": [0, 1]}, index=["b", "a"])
    theta = pd.DataFrame({"y": [1, 2], "x": [3, 4]}, index=["second", "first"])
    labels = {"arm_labels": ["a", "b"], "agent_labels": ["first", "second"]}
    payoff = Problem(**GAUSSIAN, **labels, payoff=Linear(2, theta, vectors)).payoff
    assert (payoff.vectors, payoff.theta) == (((0, 1), (1, 0)), ((4, 2), (3, 1)))
    assert Linear(2, theta.iloc[0], vectors).theta == (3, 1)
    with pytest.raises(ValueError, match="names"):
        Linear(2, theta.rename(columns={"x": "z"}), vectors)
