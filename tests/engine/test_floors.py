"""Under a payoff the floor is an expectation, and safe intervals imagine a run that locks."""

import itertools

import numpy as np
import pytest
from helpers import standard_error

from fccma2b_env import Problem, compare, evaluate
from fccma2b_env.payoffs import Collisions, RewardTable
from fccma2b_env.policy import Plan


class Stay:
    def __init__(self, context, arm=1):
        self.plan = Plan(arm, context.horizon)

    def act(self, observation):
        return self.plan


def test_a_tables_floor_worked_out_by_hand():
    # Arm 0 has the largest sum. Agent 1 decides in the second slot alone.
    table = RewardTable([[1, 0, 0.5], [0, 0.6, 0], [1, 0.4, 0.1]])
    floors = evaluate("thompson", payoff=table, n_arms=3, horizon=3, periods=[1, 2], runs=5)
    assert floors.random_regret == pytest.approx([0.5 + 2 * -0.2 + 0.5] * 5)


def test_the_score_does_not_prefer_the_worse_arm_of_a_noisy_table():
    table = RewardTable([[1.0, 0.0], [0.0, 1.0]] * 150 + [[1.0, 0.0]] * 2)
    problem = Problem(n_agents=1, n_arms=2, horizon=302, payoff=table)
    verdict = compare(Stay, "random", problem, metric="score", max_runs=160)
    assert verdict.results[0].score == pytest.approx(-1) and verdict.winner != 0


@pytest.mark.parametrize(
    "settings",
    [
        {"means": [0.9, 0.5, 0.2], "n_agents": 2},
        {"means": [0.9, 0.5], "n_agents": 3},
        {"means": [[0.9, 0.5, 0.1], [0.8, 0.1, 0.3]]},
        {"means": [0.9, 0.5, 0.2], "local_arms": [[0, 1], [0], [1, 2]], "external_pulls": False},
    ],
)
def test_the_floor_of_collisions_is_the_mean_over_all_seatings(settings):
    problem = Problem(horizon=1, payoff="collisions", **settings)
    choices = problem.local_arms or [range(problem.n_arms)] * problem.n_agents
    regrets = [
        evaluate(
            [lambda context, arm=arm: Stay(context, arm) for arm in arms], problem, runs=1
        ).regret
        for arms in itertools.product(*choices)
    ]
    assert evaluate("random", problem, runs=1).random_regret == pytest.approx(np.mean(regrets))


@pytest.mark.parametrize(
    "settings",
    [
        {"payoff": "collisions", "rates": [1, 0.5, 0.3], "activation": "random"},
        {"payoff": "collisions", "periods": [1, 2, 3], "changes": {9: [0, 0, 1], 20: [1, 1, 0]}},
        {"payoff": "drift", "periods": [1, 4], "external_pulls": False},
    ],
)
def test_an_exact_floor_is_what_random_loses_on_average(settings):
    result = evaluate("random", n_arms=3, horizon=30, runs=3_000, **settings)
    excess = result.regret - result.random_regret
    assert abs(excess.mean()) < 4 * standard_error(excess) < 0.03 * result.regret.mean()


class Toll:
    def __init__(self, toll=1):
        self.toll = toll

    def pay(self, world):
        world.regrets[world.arms == 0] += self.toll


class TolledCollisions(Collisions):
    def pay(self, world, state):
        for agent in world.deciders:
            world.regrets[agent] = 1


def test_a_users_payoff_has_one_floor_for_all_runs_and_policies():
    problem = Problem(means=[0.9, 0.5], n_agents=2, horizon=100, payoff=Toll)
    floors = {
        *evaluate("thompson", problem, runs=3, seed=1).random_regret,
        *evaluate(Stay, problem, runs=2, seed=2).random_regret,
    }
    assert [*floors] == pytest.approx([200 * (1 + 0.4) / 2], rel=0.02)


def test_an_edited_payoff_does_not_keep_its_floor():
    tolls = [0]

    class Edited:
        def pay(self, world):
            world.regrets[:] = tolls[0]

    problem = Problem(n_arms=2, n_agents=1, horizon=10, payoff=Edited)
    for tolls[0] in (1, 2):
        assert evaluate("random", problem, runs=1).random_regret == 10 * tolls[0]


def test_a_subclass_with_other_rules_does_not_inherit_a_floor():
    result = evaluate("random", n_arms=3, n_agents=2, horizon=5, payoff=TolledCollisions, runs=1)
    assert result.random_regret == 10


@pytest.mark.parametrize(
    ("settings", "share"),
    [
        ({"means": [0.9, 0.5]}, 2),
        ({"n_arms": 2}, 2),
        ({"means": [0.9, 0.9, 0.3]}, 3),
        ({"means": [0.9, 0.7, 0.6, 0.5, 0.4]}, 0.2 / 0.28),
        ({"means": [1, 0.5, 0], "changes": {6: [1, 1, 0]}}, (0.5 + 1) / (0.5 + 1 / 3)),
        ({"means": [[1, 0.5, 0], [0, 0, 1]], "periods": [1, 2]}, (0.5 + 0.5) / (0.5 + 1 / 3)),
        ({"means": [1, 0.5, 0], "local_arms": [[0, 2], [1]], "external_pulls": False}, 2),
        ({"means": [0.5, 0.5]}, 0),
    ],
)
def test_what_a_locked_run_loses_worked_out_by_hand(settings, share):
    result = evaluate("random", n_agents=2, horizon=10, runs=2, **settings)
    assert result.locked_share == pytest.approx([share] * 2)


def test_on_two_arms_the_safe_interval_holds_the_mean_of_a_bold_policy():
    class Bold:
        """It locks on the wrong arm in one run of 50."""

        def __init__(self, context):
            self.plan = Plan(int(context.rng.random() < 0.02), context.horizon)

        def act(self, observation):
            return self.plan

    problem, truth = Problem(means=[0.9, 0.5], n_agents=1, horizon=100), 0.02 * 40
    rows = [evaluate(Bold, problem, runs=100, seed=seed).summary().iloc[0] for seed in range(60)]
    assert np.mean([row.regret_safe_low <= truth <= row.regret_safe_high for row in rows]) >= 0.95
