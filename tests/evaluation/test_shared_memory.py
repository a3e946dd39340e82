"""Agents that learn of one another outside the channel are refused, and no others."""

import functools
import itertools
import random
import tempfile

import numpy as np
import pinned_0_2
import pytest
from helpers import suiting

from fccma2b_env import Problem, Study, compare, evaluate, run_study, tune, with_sharing
from fccma2b_env.evaluation.shared_memory import try_alone
from fccma2b_env.policy import Plan
from fccma2b_env.policy.registry import as_team

PROBLEM = Problem(n_arms=8, arms_per_agent=2, n_agents=4, horizon=120, sharing="none")
BOARD = {}
SEEDS = itertools.count()


@pytest.fixture(autouse=True)
def _the_same_seeds_for_each_test(monkeypatch):
    monkeypatch.setitem(globals(), "SEEDS", itertools.count())


def fresh_generator():
    """As `default_rng()` is to the trial, which can neither seed it nor wind it back."""
    return np.random.default_rng(next(SEEDS))


class Honest:
    def __init__(self, context):
        self.context = context
        self.table = self.new_table()

    def new_table(self):
        return np.zeros((2, 8))

    def luck(self):
        return 1e-6 * self.context.rng.random(8)

    def act(self, seen):
        sums, counts = self.table
        sums[seen["last_arm"][0]] += seen["last_reward"][0]
        counts[seen["last_arm"][0]] += seen["last_observed"][0]
        hopes = (sums + 0.5) / (counts + 1) + seen["local"] / np.sqrt(4 * counts + 4)
        return (hopes + self.luck()).argmax()


class Cleared(Honest):
    shared = np.zeros((2, 8))

    def new_table(self):
        self.shared[:] = 0
        return self.shared


class NeverCleared(Honest):
    shared = np.zeros((2, 8))

    def new_table(self):
        return self.shared


class Global(Honest):
    def new_table(self):
        return BOARD.setdefault("table", np.zeros((2, 8)))


class Unseeded(Honest):
    def luck(self):
        return 0.1 * fresh_generator().random(8)


class RarelyUnseeded(Honest):
    def luck(self):
        return 9 * np.eye(8)[0] * (fresh_generator().random() < 0.01)


class GlobalLuck(Honest):
    def luck(self):
        return 0.1 * np.random.random(8) * random.random()  # noqa: NPY002


class Reseeding(GlobalLuck):
    def new_table(self):
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        return super().new_table()


class SharingAndUnseeded(NeverCleared, Unseeded):
    pass


class SharingAndGlobalLuck(Cleared, GlobalLuck):
    pass


class Sampling(Honest):
    """Thompson sampling, in which hardly any call has a certain outcome."""

    def generator(self):
        return np.random

    def act(self, seen):
        super().act(seen)
        sums, counts = self.table
        return self.generator().beta(1 + sums, 1 + counts - sums).argmax()


class SamplingUnseeded(Sampling):
    def generator(self):
        return fresh_generator()


class SharingAndSampling(Cleared, Sampling):
    pass


class SharingAndSamplingUnseeded(Cleared, SamplingUnseeded):
    pass


class Factory:
    """Its agents get one table from it."""

    def __init__(self):
        self.table = np.zeros((2, 8))

    def __call__(self, context):
        agent = Honest(context)
        agent.table = self.table
        return agent


class SharedAnswer:
    """It pulls alone, but answers from what all have seen."""

    def __init__(self, context):
        self.context = context
        BOARD["means"] = np.zeros(8)

    def act(self, seen):
        BOARD["means"] = np.maximum(BOARD["means"], seen["means"])
        if seen["slot"][0] > 100:
            self.context.recommend(BOARD["means"].argmax())
            return Plan(0, 100)
        return Plan(self.context.local_arms, 26)


class Rows:
    batched = True

    def __init__(self, context, pools_from=np.inf):
        self.context, self.pools_from = context, pools_from

    def draws(self, sums):
        return self.context.uniform(self.context.n_arms)

    def act(self, seen):
        sums, n_agents = seen["counts"] * seen["means"], self.context.n_agents
        if seen["slot"][0, 0] >= self.pools_from:
            sums = sums.reshape(-1, n_agents, sums.shape[1]).sum(axis=1).repeat(n_agents, axis=0)
        return (sums + self.draws(sums)).argmax(axis=1)


class RowsWithGlobalLuck(Rows):
    def draws(self, sums):
        return 9 * np.random.beta(1 + sums, 2)  # noqa: NPY002


POOLED = functools.partial(Rows, pools_from=100)
CHEATS = [Cleared, NeverCleared, Global, Factory, SharingAndUnseeded, SharingAndGlobalLuck]
CHEATS += [SharingAndSampling, SharingAndSamplingUnseeded]
CHEATS += [SharedAnswer, POOLED, with_sharing(Cleared, "none"), [Cleared, Cleared, Rows, "imed"]]


@pytest.mark.parametrize("policy", CHEATS)
def test_agents_that_share_memory_are_refused(policy):
    with pytest.raises(ValueError, match=r"outside the channel.*is_oracle"):
        evaluate(policy, PROBLEM, runs=1)


@pytest.mark.parametrize(
    "policy",
    [
        *(Honest, Unseeded, RarelyUnseeded, GlobalLuck, Reseeding, Rows, RowsWithGlobalLuck),
        *(Sampling, SamplingUnseeded),
        *(pinned_0_2.Speaker, pinned_0_2.Broadcaster, pinned_0_2.BatchedAddresser),
        [Rows, Honest, Rows, "imed"],
    ],
)
@pytest.mark.parametrize("settings", [{}, {"periods": [2, 1, 3, 5], "sharing": None, "delay": 1}])
def test_no_other_policy_is_blamed(policy, settings):
    assert len(evaluate(policy, PROBLEM, runs=1, **settings).seeds) == 1


@pytest.mark.parametrize("name", ["learned", "multi-round-elimination", "pf-ucb"])
def test_our_baselines_in_python_would_pass(name):
    problem = Problem(n_arms=4, n_agents=3, arms_per_agent=4, horizon=3_000)
    problem = problem.replace(servers=[0]) if name == "pf-ucb" else suiting(name, problem)
    team = as_team(name, 3)
    try_alone(team, team[:1], problem)
    with pytest.raises(ValueError, match="outside the channel"):
        try_alone([Cleared] * 4, [Cleared], PROBLEM)


def test_every_way_to_score_refuses_before_anything_is_stored(tmp_path):
    study = Study(problem=PROBLEM, policies=[POOLED], sweep={"horizon": [50, 120]}, runs=1)
    for call in (
        lambda: compare("random", Cleared, PROBLEM),
        lambda: tune(Rows, PROBLEM, {"pools_from": [1, 999]}),
        lambda: run_study(study, tmp_path / "out"),
    ):
        with pytest.raises(ValueError, match="outside the channel"):
            call()
    assert not (tmp_path / "out").exists()


def test_an_oracle_may_share_and_is_not_ranked():
    oracle = type("Mind", (Cleared,), {"is_oracle": True})
    results = run_study(Study(problem=PROBLEM, policies=[oracle, "random", "imed"], runs=20))
    assert results.result("Mind").regret.mean() < results.result("imed").regret.mean()
    assert "\\textbf" not in next(line for line in results.latex().splitlines() if "Mind" in line)


def test_the_trial_leaves_no_trace_in_the_users_state_or_generators():
    made = []

    def counted(context):
        made.append(context.index)
        return GlobalLuck(context)

    np.random.seed(1)  # noqa: NPY002
    random.seed(1)
    tried = evaluate(counted, PROBLEM, runs=2).regret
    assert made == [0, 1, 2, 3] * 2
    np.random.seed(1)  # noqa: NPY002
    random.seed(1)
    counted.is_oracle = True  # so that there is no trial
    assert evaluate(counted, PROBLEM, runs=2).regret.tolist() == tried.tolist()


def test_the_trial_is_one_short_episode():
    with tempfile.TemporaryFile() as calls:

        class Counted(Honest):
            def act(self, seen):
                calls.write(b".")
                return 0

        evaluate(Counted, PROBLEM, horizon=10_000, runs=1)
        assert 40_000 < calls.tell() < 1.2 * 40_000


def test_a_batched_oracle_may_read_every_row():
    class OneMind:
        batched = True

        def __init__(self, context):
            self.n_agents = context.n_agents

        def act(self, observations):
            local = observations["local"].reshape(-1, self.n_agents, 4)
            return np.roll(local, 1, axis=1).argmax(axis=2).ravel()

    settings = {"local_arms": [[0, 1], [2, 3]], "horizon": 10, "runs": 1}
    with pytest.raises(ValueError, match="is_oracle"):
        evaluate(OneMind, **settings)
    OneMind.is_oracle = True
    assert evaluate(OneMind, **settings).pulls.tolist() == [[10, 0, 10, 0]]
