"""An agent observes its own pull late."""

import pytest
from helpers import BASELINES

from fccma2b_env import Problem, Study, compiled_policy, evaluate, parallel_env, run_study, trace
from fccma2b_env.policy import Plan, record
from fccma2b_env.policy.declarations import why_unsuited
from fccma2b_env.policy.registry import as_policy

LATE = Problem(means=[1, 0], local_arms=[[0, 1], []], horizon=6, feedback_delay=2, delay=1)


def test_a_pull_is_observed_late_under_its_own_arm_and_is_shared_then():
    """Arm 0 is pulled in slot 1 alone. Its agent learns at the end of slot 3, the other of 4."""
    env = parallel_env(LATE, observation_mode="dict")
    env.reset(seed=0)
    steps = [env.step({"agent_0": int(slot > 1), "agent_1": 1}) for slot in range(1, 7)]
    own, other = ([seen[agent] for seen, *_ in steps] for agent in env.possible_agents)
    assert [seen["counts"][0] for seen in own] == [0, 0, 1, 1, 1, 1]
    assert [seen["counts"][0] for seen in other] == [0, 0, 0, 1, 1, 1]
    assert [seen["last_arm"][0] for seen in own] == [-1, -1, 0, 1, 1, 1]
    assert [seen["last_reward"][0] for seen in own] == [0, 0, 1, 0, 0, 0]
    paid = [rewards["agent_0"] for _, rewards, *_ in steps]
    assert paid[:5] == pytest.approx([1 / 2] * 4 + [1 / 3]) and sum(paid) == pytest.approx(1)
    assert env.stats().messages == 4 and "2 slots late" in LATE.describe()


class Planner:
    sharing = "own"

    def __init__(self, context):
        self.context = context

    def act(self, observation):
        return Plan([0], 3)

    def after_pull(self, observation):
        self.context.record("slot", observation["slot"])


@compiled_policy
class Listener:
    sharing = "own"

    def choose(self, view):
        return min(view.slot - 1, 1)

    def after_pull(self, view):
        if view.last_reward == 1:
            record(view, "slot", view.slot)


def test_after_pull_runs_when_the_feedback_comes_even_to_a_sleeper():
    assert evaluate(Listener, LATE, runs=1).records["slot"][0, 0] == 3
    assert evaluate(Planner, LATE, runs=1).records["slot"][0, 0] == 5  # of the plan's last pull
    sleeper = evaluate(Planner, LATE, periods=10, horizon=35, runs=1)
    assert sleeper.records["slot"][0, 0] == 32


def test_a_trace_and_a_sweep():
    assert trace("co-ucb", LATE, agents=[0]).messages.sent_slot.tolist() == [3, 4, 5, 6]
    study = Study(problem=LATE, policies=["co-ucb"], sweep={"feedback_delay": [0, 10**9]}, runs=2)
    assert run_study(study, workers=1).summary().messages_mean.tolist() == [6, 0]


def test_symbols_are_refused():
    with pytest.raises(ValueError, match="feedback_delay"):
        LATE.replace(channel="symbols", n_symbols=2)
    with pytest.raises(ValueError, match="feedback_delay"):
        parallel_env(LATE, action_mode="signal", n_symbols=2)


def test_only_the_baselines_that_follow_a_protocol_play():
    problem = Problem(n_arms=4, arms_per_agent=4, n_agents=5, feedback_delay=3)
    for policy in map(as_policy, BASELINES):
        is_refused = why_unsuited([policy], problem) is not None
        assert is_refused == (getattr(policy, "sharing", None) == "own"), policy
    assert why_unsuited([as_policy("solo-ucb")], problem.replace(activation="random"))


def test_the_reward_that_promises_to_reveal_nothing_is_refused():
    with pytest.raises(ValueError, match="feedback_delay"):
        parallel_env(n_arms=2, feedback_delay=1, reward_mode="observed")
