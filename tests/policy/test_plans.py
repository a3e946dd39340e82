"""A policy with plans, against its twin that returns each arm."""

import pickle
import tracemalloc

import gymnasium
import numpy as np
import pytest
from helpers import assert_same_runs, play, problems, without_distortion
from hypothesis import given
from hypothesis import strategies as st

from fccma2b_env import Problem, evaluate, make_agents, parallel_env, trace
from fccma2b_env.policy import Plan
from fccma2b_env.problem.seeds import Stream, generator, rule_key


class Planner:
    """Plans, speaks and cancels at random. What it draws depends on all that it has seen."""

    sharing = "own"

    def __init__(self, context):
        self.context, self.rng = context, context.rng

    def note(self, observation):
        self.rng.random(int(observation["counts"].sum() + observation["slot"][0]) % 3)

    def act(self, observation):
        self.note(observation)
        if self.rng.random() < 0.3:
            self.context.send(1)
        arms = self.rng.integers(self.context.n_arms, size=self.rng.integers(4))
        return Plan(arms, self.rng.integers(1, 4)) if len(arms) else 0

    def after_pull(self, observation):
        self.note(observation)
        self.context.share()

    def on_message(self, message, observation):
        self.note(observation)
        # Under late feedback, the twin could not tell whether its pull was made before this.
        if self.rng.random() < 0.2 and not self.context.feedback_delay:
            self.cancel()

    def cancel(self):
        self.context.cancel_plan()


class Twin(Planner):
    def __init__(self, context):
        super().__init__(context)
        self.queue = []
        self.ends_plan = {}  # by slot

    def act(self, observation):
        if not self.queue:
            plan = super().act(observation)
            self.queue = [*plan.arms] * plan.repeats if isinstance(plan, Plan) else [plan]
        self.ends_plan[observation["slot"][0]] = len(self.queue) == 1
        return self.queue.pop(0)

    def after_pull(self, observation):
        delay = self.context.feedback_delay
        if self.ends_plan[observation["slot"][0] - delay] if delay else not self.queue:
            super().after_pull(observation)

    def cancel(self):
        self.queue.clear()


@pytest.mark.slow
@given(problems(), st.integers(0, 2**32))
def test_plans_give_the_run_of_a_twin_that_returns_each_arm(settings, seed):
    problem = Problem(**without_distortion(settings))
    planned, twin = (evaluate(each, problem, runs=2, seed=seed) for each in (Planner, Twin))
    assert_same_runs(planned, twin)
    stats, _ = play(Planner, problem, int(twin.seeds[1]))
    assert (stats.regret, stats.messages) == (twin.regret[1], twin.messages[1])


PROBLEM = Problem(n_arms=4, periods=[1, 2, 3], delay=2, horizon=80, present={1: [[9, 50]]})


def test_a_trace_shows_every_planned_pull():
    planned, twin = (trace(each, PROBLEM, 3, slots=(10, 70)) for each in (Planner, Twin))
    assert planned.decisions.equals(twin.decisions) and planned.messages.equals(twin.messages)


def test_a_learner_and_its_teammates_may_plan_and_be_copied():
    env = gymnasium.make(
        "fccma2b/FCCMA2B-v0", problem=PROBLEM, teammates=Planner, observation_mode="dict"
    )
    observation, _ = env.reset(seed=3)
    learner, is_over = make_agents(Planner, env)["agent_0"], False
    while not is_over:
        observation, _, is_over, _, _ = env.step(learner.act(observation))
        if observation["slot"] == 20:
            env, learner = pickle.loads(pickle.dumps((env.unwrapped, learner)))
    np.testing.assert_equal(vars(env.stats()), vars(trace(Twin, PROBLEM, 3).stats))


class Fixed:
    def __init__(self, context, plan=None):
        self.plan = plan

    def act(self, observation):
        return self.plan


def fixed(*arguments):
    return lambda context: Fixed(context, Plan(*arguments))


def test_asking_twice_or_while_asleep_uses_up_nothing_and_a_sleeper_cannot_plan():
    env = parallel_env(n_arms=3, periods=[2], horizon=8, observation_mode="dict")
    observations, _ = env.reset(seed=0)
    agent = make_agents(fixed([0, 1, 2], 2), env)["agent_0"]
    with pytest.raises(RuntimeError, match="asked while asleep in slot 1"):
        agent.act(observations["agent_0"])
    observations = env.step({})[0]
    while env.agents:
        agent.act(observations["agent_0"])
        observations = env.step({"agent_0": agent.act(observations["agent_0"])})[0]
    assert env.stats().pulls.tolist() == [[2, 1, 1]]


def test_memory_does_not_grow_with_the_repeats():
    evaluate(fixed([1, 2]), n_arms=3, n_agents=1, horizon=1)
    tracemalloc.start()
    result = evaluate(fixed([1, 2], 10**30), n_arms=3, n_agents=1, horizon=10**6 + 1, runs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.pulls.tolist() == [[0, 500_001, 500_000]] and peak < 10**6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "arms must be one or more ints from 0 to 2"),
        (([0, 3],), "arms must"),
        (([-1],), "arms must"),
        (([0.5],), "arms must"),
        (([0, True],), "arms must"),
        ((np.ones(3, bool),), "arms must"),
        (([[0], [1, 2]],), "Plan that is not valid"),
        ((range(10**12),), "above the limit"),
        (([0], 0), "repeats must be a whole number of at least 1"),
        (([0], 1.5), "repeats must"),
    ],
)
def test_a_bad_plan_is_refused_by_name(arguments, message):
    problem = Problem(n_arms=3, n_agents=1, horizon=5)
    for attempt in (
        lambda policy: evaluate(policy, problem),
        lambda policy: play(policy, problem, 0),
    ):
        with pytest.raises(ValueError, match=message) as caught:
            attempt(fixed(*arguments))
        assert "In slot 1, <lambda> (agent_0) returned a Plan" in str(caught.value)


def test_a_rules_key_is_the_first_word_of_its_agents_generator():
    for seed in (*range(50), 2**53 - 1):
        assert rule_key(seed, 2) == generator(seed, Stream.POLICY, 2).bit_generator.random_raw()
