"""A compiled rule's `State`, and the assumptions that settings declare."""

import copy
import dataclasses
import pickle

import gymnasium
import numpy as np
import pytest
from helpers import SMALL, assert_same_runs, play

import fccma2b_env
from fccma2b_env import Problem, compiled_policy, evaluate, make_agents, theory
from fccma2b_env.policy import (
    Array2D,
    Assumption,
    PerAgent,
    PerArm,
    RuleState,
    send,
    unmet_assumption,
)
from fccma2b_env.problem.settings import SETTINGS

PROBLEM = Problem(**SMALL)


@compiled_policy
class Chatter:
    """Every kind of field decides some of its arms."""

    sharing = "own"

    class State(RuleState):
        plays: PerArm[int]
        has_spoken: PerAgent[bool]
        table: Array2D[float]
        earned: float = 0.5
        is_odd: bool

    def start(self, context, state):
        state.table = np.arange(2.0 * (context.index + 1)).reshape(2, -1)
        state.plays[context.index] = 3

    def choose(self, view, state):
        state.is_odd = not state.is_odd
        mixed = state.plays[0] + state.has_spoken.sum() + state.table.sum() + state.earned
        return int(mixed + state.is_odd) % view.n_arms

    def after_pull(self, view, state):
        state.plays[view.last_arm] += 1
        state.earned += view.last_reward
        send(view, 0, view.last_arm)

    def on_message(self, message, view, state):
        state.has_spoken[message.sender] = True
        state.table[1, -1] += message.arm


class PlainChatter:
    sharing = "own"

    def __init__(self, context):
        self.context, self.senders, self.n_decisions = context, set(), 0
        self.sum = 0.5 + sum(range(2 * (context.index + 1))) + 3 * (context.index == 0)

    def act(self, observation):
        self.n_decisions += 1
        return int(self.sum + len(self.senders) + self.n_decisions % 2) % 3

    def after_pull(self, observation):
        self.sum += (observation["last_arm"][0] == 0) + observation["last_reward"][0]
        self.context.send(0, observation["last_arm"][0])

    def on_message(self, message, observation):
        self.senders.add(message.sender)
        self.sum += message.arm


def test_a_state_plays_as_plain_attributes_do_on_any_number_of_workers():
    plain = evaluate(PlainChatter, PROBLEM, runs=4)
    assert_same_runs(evaluate(Chatter, PROBLEM, runs=4), plain)


@pytest.mark.slow
def test_a_state_reaches_the_workers():
    assert_same_runs(*(evaluate(Chatter, PROBLEM, runs=4, workers=n) for n in (1, 2)))


def test_a_state_in_the_forms():
    expected = play(PlainChatter, PROBLEM, 3)[0].pulls
    assert (play(Chatter, PROBLEM, 3)[0].pulls == expected).all()

    env = fccma2b_env.env(PROBLEM, observation_mode="dict")
    env.reset(seed=3)
    agents = make_agents(Chatter, env)
    for name in env.agent_iter():
        observation, _, terminated, truncated, _ = env.last()
        env.step(None if terminated or truncated else agents[name].act(observation))
    assert (env.unwrapped.last_episode.pulls == expected).all()

    def beside_a_learner(teammates):
        single = gymnasium.make("fccma2b/FCCMA2B-v0", problem=PROBLEM, teammates=teammates)
        single.reset(seed=3)
        while not any(single.step(1)[2:4]):
            pass
        return single.unwrapped.stats().pulls

    assert (beside_a_learner(Chatter) == beside_a_learner(PlainChatter)).all()

    def in_copies(policy):
        vector = fccma2b_env.vector_env(2, PROBLEM, observation_mode="dict")
        observations, _ = vector.reset(seed=3)
        agents = make_agents(policy, vector)
        for _ in range(50):
            rows = [{key: own[row] for key, own in observations.items()} for row in agents]
            actions = [agents[i].act(row) if row["active"][0] else 0 for i, row in enumerate(rows)]
            observations = vector.step(actions)[0]
        return [stats.pulls for stats in vector.stats()]

    np.testing.assert_equal(in_copies(Chatter), in_copies(PlainChatter))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda both: pickle.loads(pickle.dumps(both))])
def test_a_copy_goes_on_alike_and_sleeping_agents_may_be_asked(clone):
    def go_on(env, agents, observations, slots):
        for _ in range(slots):
            observations = env.step({a: agents[a].act(observations[a]) for a in env.agents})[0]
        return env, agents, observations

    env = fccma2b_env.parallel_env(PROBLEM, observation_mode="dict")
    observations, _ = env.reset(seed=3)
    halfway = go_on(env, make_agents(Chatter, env), observations, 90)
    for each in (clone(halfway), halfway):
        pulls = go_on(*each, 110)[0].stats().pulls
        assert (pulls == play(PlainChatter, PROBLEM, 3)[0].pulls).all()


def rule_with(choose, start=None):
    class State(RuleState):
        count: int
        plays: PerArm[int]

    members = {"State": State, "choose": choose} | ({"start": start} if start else {})
    return compiled_policy(type("Rule", (), members))


def misspelt(self, view, state):
    return state.cuont


def float_into_a_number(self, view, state):
    state.count += view.last_reward
    return 0


def float_into_an_array(self, view, state):
    state.plays[0] = 0.5
    return 0


@pytest.mark.parametrize(
    ("choose", "message"),
    [
        (misspelt, "cuont.*count: int"),
        (float_into_a_number, "state.count holds no floats"),
        (float_into_an_array, "holds no floats"),
    ],
)
def test_a_rule_that_misuses_its_state_does_not_compile(choose, message):
    with pytest.raises(TypeError, match=message):
        evaluate(rule_with(choose), PROBLEM, runs=1)


@pytest.mark.parametrize(
    ("start", "error", "message"),
    [
        (lambda _, context, state: setattr(state, "cuont", 1), AttributeError, "no field cuont"),
        (lambda _, context, state: setattr(state, "count", 1.5), TypeError, "no floats"),
        (lambda _, context, state: state.plays.__setitem__(0, 0.5), TypeError, "no floats"),
        (lambda _, context, state: setattr(state, "plays", [1, 2]), ValueError, r"\(3,\)"),
    ],
)
def test_start_is_held_to_the_same(start, error, message):
    with pytest.raises(error, match=message):
        evaluate(rule_with(lambda self, view, state: 0, start), PROBLEM, runs=1)


def test_a_state_counts_in_the_memory_estimate():
    @compiled_policy
    class Hoarder:
        class State(RuleState):
            table: Array2D[float]

        def start(self, context, state):
            state.table = np.zeros((1000, 1000))

        def choose(self, view, state):
            return 0

    with pytest.raises(MemoryError, match=r"needs about [3-5][0-9.]+ GB"):
        evaluate(Hoarder, n_agents=20_000, n_arms=2, horizon=1, runs=1)


def test_every_setting_declares_what_it_breaks():
    assert [name for name, setting in SETTINGS.items() if setting.breaks is None] == []


def test_a_setting_that_declares_nothing_is_refused_and_not_scored(monkeypatch):
    forgetful = dataclasses.replace(SETTINGS["message_cost"], breaks=None)
    monkeypatch.setitem(SETTINGS, "message_cost", forgetful)
    assert evaluate("aae-lcb", **SMALL, runs=1).regret[0] > 0
    problem = Problem(**SMALL, message_cost=0.1)
    for policy in ("aae-lcb", "random", PlainChatter):
        with pytest.raises(ValueError, match="message_cost does not declare"):
            evaluate(policy, problem)
    for quantity in (theory.total_rate, theory.gaps, theory.aae_lcb_upper_bound):
        with pytest.raises(ValueError, match="does not hold with message_cost"):
            quantity(problem.instance(0))


@pytest.mark.parametrize(
    ("settings", "broken"),
    [
        ({}, set()),
        ({"arms_per_agent": 2}, {"ALL_ARMS_LOCAL"}),
        ({"rates": [1, 0.5]}, {"EVERY_SLOT"}),
        ({"jitter": 1}, {"KNOWN_DELAYS"}),
        ({"network": [(0, 0), (1, 1)]}, {"RELIABLE_LINKS"}),
        ({"malicious": {0: "own"}}, set()),
        ({"malicious": {0: "flip"}}, {"NO_ATTACKS"}),
        ({"changes": {5: [0, 1, 0]}}, {"STATIONARY"}),
        ({"changes": {50: [0, 1, 0]}}, set()),
    ],
)
def test_what_a_setting_breaks(settings, broken):
    problem = Problem(n_arms=3, n_agents=2, horizon=9, **{"arms_per_agent": 3} | settings)
    assert {each.name for each in Assumption if unmet_assumption(problem, each)} == broken
