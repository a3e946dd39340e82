"""The engine against a naive simulator, and against worked examples."""

import itertools

import networkx as nx
import numpy as np
import pinned
import pytest
from helpers import allowed_reward, other_models, payoff_problems, problems, varied_problems
from hypothesis import example, given
from hypothesis import strategies as st
from naive import Naive, splitmix
from scipy import stats

from fccma2b_env import Problem, evaluate, parallel_env
from fccma2b_env.engine.comms.channel import in_flight
from fccma2b_env.engine.comms.protocols import observations_buffered
from fccma2b_env.engine.floor import Floors

SEEDS = st.integers(0, 2**32)
REWARD_MODES = st.sampled_from(["masked", "masked", "earned", "observed", "team"])
# Large teams keep their broadcasts in another way than small ones.
LARGE = {
    "n_agents": 40,
    "n_arms": 2,
    "arms_per_agent": 1,
    "horizon": 12,
    "periods": [1, 2] * 20,
    "delay": 4,
}


def episode_of(env):
    return env._started().episode


def trace(slots, arm=0, seed=0, **settings):
    """The counts of one arm [slot, agent], after each slot in which everyone pulls it."""
    env = parallel_env(observation_mode="dict", horizon=slots, **settings)
    env.reset(seed=seed)
    steps = [env.step(dict.fromkeys(env.agents, arm))[0] for _ in range(slots)]
    return np.array([[seen["counts"][arm] for seen in step.values()] for step in steps])


def test_the_generator_is_splitmix64():
    assert (
        splitmix(1234567, 1) == 6457827717110365317
    )  # the reference implementation's first output


@given(varied_problems(), SEEDS, REWARD_MODES, st.booleans())
@example(LARGE, 0, "earned", False)
@example(LARGE | {"extra_delay": {"pareto": 1}, "present": {1: [[3, 8]]}}, 2, "earned", False)
@example(LARGE | {"delay_spread": 3, "jitter": 2, "loss": 0.2}, 1, "earned", False)
def test_the_engine_agrees_with_the_naive_simulator(settings, seed, reward_mode, by_sender):
    assert_agrees_with_the_naive_simulator(settings, seed, reward_mode, by_sender)


@given(other_models() | payoff_problems(), SEEDS, REWARD_MODES)
def test_other_models_agree_with_the_naive_simulator(settings, seed, reward_mode):
    assert_agrees_with_the_naive_simulator(settings, seed, reward_mode, False)


def assert_agrees_with_the_naive_simulator(settings, seed, reward_mode, by_sender):
    reward_mode = allowed_reward(reward_mode, settings)
    env = parallel_env(
        observation_mode="dict", reward_mode=reward_mode, by_sender=by_sender, **settings
    )
    observations, infos = env.reset(seed=seed)
    naive, rng = Naive(settings, env.instance), np.random.default_rng(seed)
    while True:
        for agent, name in list(enumerate(env.possible_agents))[:6]:
            expected = naive.observation(agent)
            assert infos[name] == {"active": expected["active"][0]}
            for part, value in observations[name].items():
                assert np.abs(value - expected[part]).max() < 1e-12, (part, name, naive.slot)
        totals = env.stats()
        assert (totals.messages, totals.numbers) == (naive.messages, naive.numbers)
        assert totals.hops == naive.hops
        assert totals.agent_regret == pytest.approx(naive.regret)
        assert totals.regret == pytest.approx(sum(naive.regret))
        assert totals.earned == pytest.approx(naive.earned)
        assert totals.totals == pytest.approx({name: naive.totals[name] for name in totals.totals})
        if not env.agents:
            break
        actions = rng.integers(settings["n_arms"], size=settings["n_agents"]).tolist()
        observations, rewards, ended, _, infos = env.step(
            dict(zip(env.agents, actions, strict=True))
        )
        assert list(rewards.values()) == pytest.approx(naive.step(actions, reward_mode))
        assert set(ended.values()) == {naive.slot > settings["horizon"]}
    payoff = settings.get("payoff", {}).get("use")
    if payoff in (None, "linear", "drift"):  # test_floors.py has those that see the pulls
        floor = Floors(env.problem, "").of(episode_of(env), env.instance)
        assert floor == pytest.approx(naive.random_regret)
    least, most = (np.mean([*map(pick, naive.answer_gaps())]) for pick in (min, max))
    if payoff in ("collisions", "matching"):
        assert np.isnan(totals.simple_regret)
    else:
        assert least - 1e-9 <= totals.simple_regret <= most + 1e-9
    assert all(naive.history.count(cell) == pulls for cell, pulls in np.ndenumerate(totals.pulls))
    assert all(observations[a] in env.observation_space(a) for a in observations)
    assert env.state() in env.state_space


@given(varied_problems(), SEEDS, st.integers(0, 60))
def test_an_episode_that_is_reset_in_place_is_a_fresh_one(settings, seed, slots):
    def steps(env, count):
        rng, n_arms = np.random.default_rng(seed), settings["n_arms"]
        count = min(count, settings["horizon"])
        return [env.step({a: rng.integers(n_arms) for a in env.agents}) for _ in range(count)]

    used, fresh = (parallel_env(by_sender=seed % 2 == 0, **settings) for _ in range(2))
    used.reset(seed=seed + 1)
    steps(used, slots)
    episode = episode_of(used)
    np.testing.assert_equal(used.reset(seed=seed), fresh.reset(seed=seed))
    assert episode_of(used) is episode or settings["vary"]
    np.testing.assert_array_equal(*([*steps(env, 60)[-1][0].values()] for env in (used, fresh)))
    np.testing.assert_equal(vars(used.stats()), vars(fresh.stats()))


@given(problems(), SEEDS)
def test_each_observation_is_delivered_buffered_or_in_flight(settings, seed):
    problem = Problem(
        **settings | {"loss": 0, "present": None, "uptime": None, "feedback_delay": 0}
    )
    if problem.sharing == "none" or np.isinf(problem.delays).any():
        problem = problem.replace(
            sharing="doubling", sharing_period=None, network=None, link_delay=None
        )
    env, rng = parallel_env(problem, observation_mode="dict"), np.random.default_rng(seed)
    env.reset(seed=seed)
    while env.agents:
        observations, *_ = env.step({a: rng.integers(problem.n_arms) for a in env.agents})
        episode = episode_of(env)
        known = sum(seen["counts"].sum() for seen in observations.values())
        waiting = observations_buffered(episode.protocols) + in_flight(episode.channel)[1]
        assert known + waiting == problem.n_agents * env.stats().pulls[env.instance.local].sum()


@pytest.mark.slow
@given(problems(), SEEDS, st.sampled_from(["flat", "dict"]))
def test_a_mean_shows_only_through_a_local_pull_that_has_arrived(settings, seed, mode):
    settings = settings | {"changes": {}}
    problem = Problem(**settings | {"malicious": None, "outcomes": None})
    means = problem.instance(seed).means
    changed = [(means[0] + 0.5) % 1, *means[1:]]
    envs = [
        parallel_env(problem, means=values, observation_mode=mode) for values in (means, changed)
    ]
    naive = Naive(settings | {"malicious": {}, "outcomes": None}, problem.instance(seed))
    rng, steps = np.random.default_rng(seed), [env.reset(seed=seed) for env in envs]
    while envs[0].agents:
        for agent, name in enumerate(envs[0].agents):
            if all(arm != 0 for _, arm, _ in naive.known[agent]):
                np.testing.assert_equal(steps[0][0][name], steps[1][0][name])
        assert steps[0][-1] == steps[1][-1]
        actions = rng.integers(problem.n_arms, size=problem.n_agents).tolist()
        naive.step(actions, "earned")
        steps = [env.step(dict(zip(env.agents, actions, strict=True))) for env in envs]


@pytest.mark.parametrize("sharing", ["immediate", "periodic", "doubling", "on-demand"])
def test_external_pulls_change_no_count(sharing):
    env = parallel_env(
        local_arms=[[0], [1], []], horizon=200, sharing=sharing, observation_mode="dict"
    )
    env.reset(seed=0)
    while env.agents:
        observations, *_ = env.step({"agent_0": 1, "agent_1": 0, "agent_2": 0})
        assert not any(
            seen["counts"].any() or seen["last_reward"][0] for seen in observations.values()
        )
    assert env.stats().messages == 0


@pytest.mark.parametrize(("rate", "decisions"), [(0.1, 100), (1 / 3, 333), (0.3, 300), (1e-12, 0)])
def test_rates_are_read_as_fractions(rate, decisions):
    counts = trace(1000, n_arms=1, rates=[rate])[:, 0]
    assert counts[-1] == decisions
    if rate == 0.1:
        assert counts.tolist() == [slot // 10 for slot in range(1, 1001)]


def test_an_observation_crosses_a_ring_of_six_in_three_links():
    one_holder = {"local_arms": [[0]] + [[]] * 5}
    assert trace(10, **one_holder)[:, 3].tolist() == list(range(1, 11))
    counts = trace(10, network="ring", link_delay=2, **one_holder)
    assert counts[:, 3].tolist() == [0] * 6 + [1, 2, 3, 4]
    assert counts[-1].tolist() == [10, 8, 6, 4, 6, 8]
    instance = Problem(network="ring", link_delay=2, **one_holder).instance(0)
    assert (instance.max_delay, instance.max_delay_to.tolist()) == (6, [6] * 6)


def test_nothing_crosses_a_cut_or_goes_against_a_link():
    one_holder = {"local_arms": [[0], [], [], []]}
    assert trace(50, network=nx.Graph([(0, 1), (2, 3)]), **one_holder)[-1].tolist() == [
        50,
        49,
        0,
        0,
    ]
    one_way = nx.DiGraph([(3, 0), (0, 2), (2, 1)])
    assert trace(50, network=one_way, **one_holder)[-1].tolist() == [50, 48, 49, 0]


def test_a_delay_longer_than_one_turn_of_the_wheel():
    result = evaluate(
        "aae-lcb",
        means=[1, 0],
        local_arms=[[0, 1], []],
        periods=1000,
        delay=70_000,
        horizon=200_000,
        runs=40,
    )
    # Agent 1 guesses until the first observation, of slot 1,000, is known in slot 71,001.
    assert result.agent_regret[:, 1].mean() == pytest.approx(
        71 / 2 + 0.5, abs=4 * np.sqrt(71 / 4 / 40)
    )


def test_spread_jitter_and_loss_have_their_distributions():
    delays = Problem(n_agents=60, delay=1000, delay_spread=10).instance(0).delays
    values, times = np.unique(delays[~np.eye(60, dtype=bool)], return_counts=True)
    assert values.tolist() == list(range(990, 1011)) and stats.chisquare(times).pvalue > 1e-3

    once = {"local_arms": [[0]] + [[]] * 499, "schedule": np.tile(np.arange(9) == 0, (500, 1))}
    arrivals = np.diff(trace(9, delay=5, jitter=2, **once)[:, 1:].sum(axis=1), prepend=0)
    assert arrivals[[0, 1, 2, 8]].sum() == 0 and stats.chisquare(arrivals[3:8]).pvalue > 1e-3
    assert stats.binomtest(trace(9, loss=0.3, **once)[-1, 1:].sum(), 499, 0.7).pvalue > 1e-3


def test_noise_is_added_once_and_the_sender_keeps_the_exact_value():
    env = parallel_env(
        outcomes=[[0.5]], local_arms=[[0], [], []], noise=0.05, horizon=500, observation_mode="dict"
    )
    env.reset(seed=0)
    steps = [env.step(dict.fromkeys(env.agents, 0))[0] for _ in range(500)]
    own, one, other = np.array([[seen["means"][0] for seen in step.values()] for step in steps]).T
    assert (own == 0.5).all() and (one == other).all()
    heard = np.diff(one * np.arange(1, 501), prepend=0)
    assert stats.kstest(heard, stats.norm(0.5, 0.05).cdf).pvalue > 1e-3


def rewards_of(**settings):
    env = parallel_env(n_agents=50, horizon=2000, reward_mode="earned", **settings)
    env.reset(seed=0)
    return np.array([list(env.step(dict.fromkeys(env.agents, 0))[1].values()) for _ in range(2000)])


@pytest.mark.parametrize(("mean", "concentration"), [(0.3, 10), (0.9, 2), (0.5, 1), (0.01, 500)])
def test_beta_rewards(mean, concentration):
    rewards = rewards_of(means=[mean], reward_distribution="beta", beta_concentration=concentration)
    shapes = (mean * concentration, (1 - mean) * concentration)
    assert stats.kstest(rewards.ravel(), stats.beta(*shapes).cdf).pvalue > 1e-3


@pytest.mark.parametrize("distribution", ["bernoulli", "beta"])
@pytest.mark.parametrize("mean", [0, 1])
def test_certain_rewards(mean, distribution):
    assert (rewards_of(means=[mean], reward_distribution=distribution) == mean).all()


def test_resampled_rewards_are_the_recorded_ones_in_proportion():
    values, times = np.unique(rewards_of(outcomes=[[0.7, 0.1, 0.7, 0.7], [1]]), return_counts=True)
    assert values.tolist() == [0.1, 0.7] and stats.binomtest(times[0], 100_000, 0.25).pvalue > 1e-3


def test_agents_and_slots_draw_independently():
    rewards = rewards_of(means=[0.5]) - 0.5
    for products in (
        rewards[1:] * rewards[:-1],
        rewards[:, 1:] * rewards[:, :-1],
        rewards[1:, 1:] * rewards[:-1, :-1],
    ):
        assert abs(products.mean()) < 4 * 0.25 / np.sqrt(products.size)


def test_on_demand_sums_are_rounded_as_in_the_release():
    """In a large team with uneven delays, their order shows. Recorded with commit 856b6ad."""
    assert pinned.plays(1013)["through_parallel"][1] == 35714264
    assert pinned.plays(1348)["kl-ucb"][1] == 1824373275


def test_costs_and_liars_are_reported_apart_from_regret():
    plain = evaluate("co-ucb", n_arms=6, n_agents=3, horizon=300, runs=3, malicious={1: "flip"})
    priced = evaluate(
        "co-ucb", n_arms=6, n_agents=3, horizon=300, runs=3, malicious={1: "flip"}, message_cost=0.5
    )
    assert (plain.regret == priced.regret).all() and (plain.cost == 0).all()
    assert (priced.cost == priced.messages / 2).all() and priced.messages.all()
    assert priced.honest_regret == pytest.approx(priced.agent_regret[:, [0, 2]].sum(axis=1))


@pytest.mark.parametrize("uneven", [{}, {"delay_spread": 3, "jitter": 2, "loss": 0.1}])
@pytest.mark.parametrize("delay", [1, 40])
def test_a_large_team_learns_the_same_through_the_trays_as_through_the_wheel(delay, uneven):
    """Counting by sender keeps every message off the trays."""
    problem = Problem(n_arms=7, n_agents=50, arms_per_agent=3, horizon=90, delay=delay, **uneven)
    short_cut, plain = (
        parallel_env(problem, observation_mode="dict", by_sender=flag) for flag in (False, True)
    )
    for env in (short_cut, plain):
        env.reset(seed=1)
    assert (
        episode_of(short_cut).channel.trays.items.size
        > episode_of(plain).channel.trays.items.size
        == 0
    )
    for arms in np.random.default_rng(0).integers(7, size=(90, 50)).tolist():
        one, other = (
            env.step(dict(zip(env.agents, arms, strict=True)))[0] for env in (short_cut, plain)
        )
        for name, part in itertools.product(one, ("counts", "means")):
            assert (one[name][part] == other[name][part]).all()
