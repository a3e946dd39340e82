"""The default reward hides what the model hides, and a task's name brings its options."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from helpers import other_models, payoff_problems, varied_problems
from hypothesis import given, settings
from hypothesis import strategies as st

import fccma2b_env
from fccma2b_env import Problem, parallel_env, vector_env

ANY_PROBLEM = varied_problems() | other_models() | payoff_problems()
SEEDS = st.integers(0, 2**32)


def arms_of(problem, seed):
    """[slot, agent]."""
    size = problem.horizon + 1, problem.n_agents
    return np.random.default_rng(seed).integers(problem.n_arms, size=size)


def parallel_steps(problem, seed, **options):
    """Each slot's observations and rewards."""
    env, steps = parallel_env(problem, **options), []
    env.reset(seed=seed)
    for arms in arms_of(problem, seed):
        if env.agents:
            observations, rewards, *_ = env.step(dict(zip(env.agents, arms, strict=True)))
            steps.append(([*observations.values()], [*rewards.values()]))
    return steps


def parallel_returns(problem, seed, **options):
    return np.sum([rewards for _, rewards in parallel_steps(problem, seed, **options)], axis=0)


def aec_returns(problem, seed, **options):
    env, arms = fccma2b_env.env(problem, observation_mode="dict", **options), arms_of(problem, seed)
    env.reset(seed=seed)
    returns = np.zeros(problem.n_agents)
    for name in env.agent_iter():
        agent = env.possible_agents.index(name)
        seen, reward, terminated, truncated, _ = env.last()
        returns[agent] += reward
        env.step(None if terminated or truncated else arms[seen["slot"][0] - 1, agent])
    return returns


def vector_returns(problem, seed, **options):
    env, returns = vector_env(2, problem, autoreset_mode="SameStep", **options), 0
    env.reset(seed=[seed + 1, seed])
    for arms in arms_of(problem, seed):
        _, rewards, terminated, truncated, _ = env.step(np.tile(arms, 2))
        returns += rewards[problem.n_agents :]
        if (terminated | truncated).all():
            return returns


def gymnasium_rewards(problem, seed, **options):
    env = gymnasium.make(
        "fccma2b/FCCMA2B-v0",
        problem=problem,
        teammates="random",
        disable_env_checker=True,
        **options,
    )
    env.reset(seed=seed)
    rewards = []
    for arms in arms_of(problem, seed):
        _, reward, terminated, truncated, _ = env.step(arms[0])
        rewards.append(reward)
        if terminated or truncated:
            return rewards


@pytest.mark.slow
@given(ANY_PROBLEM, SEEDS, st.booleans(), st.sampled_from([None, 1, 9]))
def test_each_return_is_that_of_earned_in_every_form(given, seed, common_reward, max_cycles):
    problem, options = Problem(**given), {"common_reward": common_reward, "max_cycles": max_cycles}
    earned = parallel_returns(problem, seed, reward_mode="earned", **options)
    for returns in (parallel_returns, aec_returns, vector_returns):
        assert returns(problem, seed, **options) == pytest.approx(earned, abs=1e-9)
    rewards = functools.partial(gymnasium_rewards, problem, seed, **options)
    assert sum(rewards()) == pytest.approx(sum(rewards(reward_mode="earned")), abs=1e-9)


class OtherLuck:
    """Another payoff, or none, with other draws wherever the agent is shown nothing of them."""

    def __init__(self, inner, salt):
        self.inner, self.rng = inner, np.random.default_rng(salt)
        self.n_features = getattr(inner, "n_features", 0)
        self.has_signal = getattr(inner, "has_signal", False)
        self.metrics = getattr(inner, "metrics", {})

    def start(self, world):
        self.state = ()
        if hasattr(self.inner, "State"):
            self.state = (self.inner.State(n_arms=world.n_arms, n_agents=world.n_agents),)
        if hasattr(self.inner, "start"):
            self.inner.start(world, *self.state)

    def show(self, world):
        if hasattr(self.inner, "show"):
            self.inner.show(world, *self.state)

    def pay(self, world):
        if hasattr(self.inner, "pay"):
            self.inner.pay(world, *self.state)
        for agent in world.deciders:
            if world.observed[agent] != world.rewards[agent] and not world.signals[agent]:
                world.rewards[agent] = self.rng.random()


@given(ANY_PROBLEM, SEEDS, st.booleans())
def test_no_reward_before_the_last_depends_on_a_draw_that_was_not_observed(given, seed, totals):
    problem = Problem(**given)
    one, other = (
        parallel_steps(
            problem.replace(payoff=OtherLuck(problem.payoff, salt)), seed, running_totals=totals
        )
        for salt in (1, 2)
    )
    np.testing.assert_equal([seen for seen, _ in one], [seen for seen, _ in other])
    np.testing.assert_equal([paid for _, paid in one[:-1]], [paid for _, paid in other[:-1]])


def test_that_property_fails_for_earned():
    problem = Problem(means=[0.5, 0.5], local_arms=[[0], [1]], horizon=20)
    one, other = (
        parallel_steps(problem.replace(payoff=OtherLuck(None, salt)), 0, reward_mode="earned")
        for salt in (1, 2)
    )
    assert [paid for _, paid in one[:-1]] != [paid for _, paid in other[:-1]]


@settings(max_examples=60)
@given(varied_problems(), SEEDS, st.booleans())
def test_the_turn_based_form_pays_the_same_stand_ins(given, seed, totals):
    problem = Problem(**given).replace(message_cost=0)
    expected = [paid for _, paid in parallel_steps(problem, seed, running_totals=totals)]
    env = fccma2b_env.env(problem, observation_mode="dict", running_totals=totals)
    env.reset(seed=seed)
    arms = arms_of(problem, seed)
    while env.agents and not any(env.terminations.values()):
        agent = env.possible_agents.index(name := env.agent_selection)
        slot = env.observe(name)["slot"][0]
        env.step(arms[min(slot, problem.horizon) - 1, agent])
        if not any(env.terminations.values()):
            is_last = slot == problem.horizon  # there the parallel form adds what is owed
            assert is_last or env.rewards[name] == pytest.approx(expected[slot - 1][agent])


# Agent 1 pulls its own arm, which always pays 1, and agent 0 hears of that a slot later.
WORKED = Problem(means=[0, 1], local_arms=[[0], [1]], horizon=4)
STAND_INS = [1 / 2, 2 / 3, 3 / 4]


def test_the_stand_ins_worked_out_by_hand():
    env = parallel_env(WORKED)
    env.reset(seed=0)
    paid = [env.step({"agent_0": 1, "agent_1": 1})[1]["agent_0"] for _ in range(4)]
    assert paid == pytest.approx([*STAND_INS, 4 - sum(STAND_INS)])


def test_the_gymnasium_forms_stand_ins_worked_out_by_hand():
    env = gymnasium.make("fccma2b/FCCMA2B-v0", problem=WORKED, teammates="oracle", max_cycles=3)
    env.reset(seed=0)
    assert [env.step(1)[1] for _ in range(3)] == pytest.approx([1 / 2, 2 / 3, 3 - 1 / 2 - 2 / 3])


@pytest.mark.parametrize(("feedback", "first"), [("sensing", 0), ("flag", 0), ("blind", 0.5)])
def test_a_collision_pays_nothing_if_the_agent_can_tell(feedback, first):
    payoff = {"use": "collisions", "feedback": feedback}
    problem = Problem(means=[1, 1], local_arms=[[0], [1]], horizon=2, payoff=payoff)
    env = parallel_env(problem)
    env.reset(seed=0)
    assert env.step({"agent_0": 1, "agent_1": 1})[1] == {"agent_0": first, "agent_1": 0}


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("talk-v0", ("broadcast", True)),
        ("signal-v0", ("signal", True)),
        ("drift-v0", ("arm", False)),
        ("small-v0", ("arm", True)),
    ],
)
def test_a_tasks_name_brings_its_options_unless_they_are_given(task, options):
    registered = gymnasium.make(f"fccma2b/{task}", teammates="random", loss=0.1)
    restored = gymnasium.make(EnvSpec.from_json(registered.spec.to_json()))
    for env in (parallel_env(task), fccma2b_env.env(task), registered, restored):
        assert (env.unwrapped.action_mode, env.unwrapped.running_totals) == options
    assert vector_env(2, task).single_action_space == parallel_env(task).action_space("agent_0")
    plain = parallel_env(task, action_mode="arm", running_totals=True)
    assert (plain.action_mode, plain.running_totals) == ("arm", True)


def test_the_vector_form_takes_a_column_of_actions_and_none_among_seeds():
    column, flat = vector_env(2, "small-v0"), vector_env(2, "small-v0")
    for env in (column, flat):
        env.reset(seed=[5, 6])
    actions = np.arange(6) % 5
    np.testing.assert_equal(column.step(actions[:, None]), flat.step(actions))
    column.reset(seed=[None, 9])
    flat.reset()
    assert [instance.seed for instance in column.instances] == [flat.instances[0].seed, 9]
