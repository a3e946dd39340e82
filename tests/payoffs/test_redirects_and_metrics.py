"""A payoff that changes the chosen arms, or keeps metrics of its own."""

import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from helpers import CompiledSlipping, Slipping, assert_same_runs

from fccma2b_env import (
    Problem,
    Study,
    compare,
    compiled_payoff,
    compiled_policy,
    evaluate,
    load_results,
    parallel_env,
    run_study,
    trace,
    tune,
)


@compiled_policy
class Always:
    arm: int = 0

    def choose(self, view):
        return self.arm


class BatchedZeros:
    batched = True

    def __init__(self, context):
        self.arms = np.zeros(context.n_rows, int)

    def act(self, observations):
        return self.arms


class ToTheLast:
    def __init__(self, hides_redirects=False, arm=1):
        self.hides_redirects, self.arm = hides_redirects, arm

    def redirect(self, world):
        world.arms[world.deciders] = self.arm


class Welfare:
    metrics: ClassVar = {"welfare": "higher", "slots": "lower"}

    def start(self, world):
        world.add("welfare", 100)

    def show(self, world):
        world.add("slots", 1)

    def pay(self, world):
        world.add("welfare", world.rewards.sum())


PAIR = Problem(means=[1, 0], n_agents=2, arms_per_agent=2, horizon=4)


@pytest.mark.parametrize(("hides", "counts"), [(False, [0, 2]), (True, [2, 0])])
def test_a_redirected_pull_is_drawn_and_judged_on_the_new_arm(hides, counts):
    problem = PAIR.replace(payoff=ToTheLast(hides))
    env = parallel_env(problem, observation_mode="dict")
    env.reset(seed=0)
    seen = env.step(dict.fromkeys(env.agents, 0))[0]["agent_0"]
    assert seen["counts"].tolist() == counts and not seen["means"].any()
    result = evaluate(Always, problem, runs=1)
    assert result.regret == result.random_regret == 8 and result.pulls.tolist() == [[0, 8]]
    assert trace(Always, problem).decisions.arm.tolist() == [1] * 8


def test_a_redirect_to_no_arm_names_the_payoff_and_the_slot():
    with pytest.raises(ValueError, match=r"slot 1, the payoff ToTheLast left 2 in world.arms\[0\]"):
        evaluate(Always, PAIR, payoff=ToTheLast(arm=2), runs=1)


def test_a_compiled_payoff_redirects_and_adds_as_the_plain_one():
    problem = Problem(n_arms=3, periods=[1, 2, 3], horizon=40)
    plain, compiled = (
        evaluate("co-ucb", problem, payoff=cls(True), runs=3)
        for cls in (Slipping, CompiledSlipping)
    )
    assert_same_runs(plain, compiled)
    assert (plain.totals["paid"][:, -1] == plain.earned.sum(axis=1)).all()


@pytest.mark.parametrize("policy", [Always, BatchedZeros])
def test_a_total_has_a_curve_that_counts_each_slot_as_it_is_played(policy):
    result = evaluate(policy, PAIR, payoff=Welfare, runs=2, checkpoints=[1, 3, 4])
    assert result.totals["welfare"].tolist() == [[102, 106, 108]] * 2
    assert result.totals["slots"].tolist() == [[1, 3, 4]] * 2
    assert result.earned.tolist() == [[4, 4]] * 2
    again = pickle.loads(pickle.dumps(result))
    assert again.plot(y="welfare").lines[0].get_ydata()[-1] == 108


def test_a_total_decides_verdicts_and_tuning_in_its_own_direction():
    problem = PAIR.replace(means=[0.2, 0.8], payoff=Welfare, horizon=30)
    assert compare(Always(1), Always(0), problem, metric="welfare").winner == 0
    with pytest.warns(UserWarning, match="end of the grid"):
        tuning = tune(Always, problem, {"arm": [0, 1]}, metric="welfare", runs=20)
    assert tuning.best == {"arm": 1}


def test_a_study_stores_ranks_and_draws_a_total(tmp_path):
    problem = PAIR.replace(means=[0.2, 0.8], payoff=Welfare, horizon=30)
    policies = {"poor": Always(0), "good": Always(1)}
    study = Study(problem=problem, policies=policies, ranked=["welfare"], runs=30)
    played = run_study(study, tmp_path, workers=1)
    results = load_results(tmp_path)
    assert_same_runs(played.result("good"), results.result("good"))
    page = results.report()
    ranks = pd.read_csv(page.with_name("ranks.csv"), index_col="policy")
    assert ranks.rank_by_welfare.to_dict() == {"good": 1, "poor": 2}
    assert "welfare" in page.with_name("table.tex").read_text()
    assert "welfare so far" in page.read_text()
    assert "welfare against messages" in page.read_text()


def adding(name, value, is_compiled):
    def pay(self, world):
        world.add(name, value)

    cls = type("Adding", (), {"metrics": {"welfare": "higher"}, "pay": pay})
    return compiled_payoff(cls) if is_compiled else cls


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize(
    ("name", "value", "cause"), [("wealth", 1.0, "do not declare"), ("welfare", np.nan, "finite")]
)
def test_a_bad_addition_is_refused(name, value, cause, is_compiled):
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        evaluate(Always, PAIR, payoff=adding(name, value, is_compiled), runs=1)


def test_a_record_cannot_pose_as_the_payoffs_metric():
    class Boaster:
        def __init__(self, context):
            context.record("welfare", 10**6)

        def act(self, observation):
            return 0

    with pytest.raises(ValueError, match="records welfare"):
        evaluate(Boaster, PAIR, payoff=Welfare, runs=1)


class PulledMeans:
    metrics: ClassVar = {"welfare": "higher"}

    def pay(self, world):
        world.add("welfare", world.means[0, world.arms[0]])


class Risky:
    """One run in twenty stays on the poor arm, so it loses 1.6 on average."""

    def __init__(self, context):
        self.arm = int(context.rng.random() < 0.05)

    def act(self, observation):
        return self.arm


class Careful:
    """It loses 0.8 in every run."""

    def __init__(self, context):
        pass

    def act(self, observation):
        return int(observation["slot"][0] == 1)


def test_a_verdict_on_a_total_allows_for_a_locked_run_that_the_sample_lacks():
    problem = Problem(means=[0.9, 0.1], n_agents=1, horizon=40, payoff=PulledMeans)
    verdicts = [
        compare(Risky, Careful, problem, metric="welfare", max_runs=20, seed=seed)
        for seed in range(6)
    ]
    assert any(verdict.results[0].regret.max() == 0 for verdict in verdicts)
    assert [verdict.winner for verdict in verdicts] == [None] * 6
    assert verdicts[0].results[0].random_totals["welfare"] == pytest.approx(20, abs=1)


def test_a_total_cannot_take_a_name_of_ours():
    class Costly(PulledMeans):
        metrics: ClassVar = {"cost": "lower"}

    with pytest.raises(ValueError, match="cost"):
        evaluate("random", n_arms=2, horizon=5, payoff=Costly, runs=1)
