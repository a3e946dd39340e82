"""The cooperative algorithms against plain versions of their rules, and their papers' figures."""

import numpy as np
import plain_rules
import pytest
from helpers import standard_error
from test_published_values import PUBLISHED_COUNTS, assert_meets

from baselines import (
    AAEODC,
    DDUCB,
    DPE2,
    GLRKLUCB,
    UCBODC,
    UCBTCOM,
    GosInE,
    GosInEBlocking,
    LocalNews,
)
from fccma2b_env import Problem, evaluate, trace
from fccma2b_env.jit.states import state_in
from fccma2b_env.players.runner import Team

TEAM = Problem(n_arms=6, arms_per_agent=6, n_agents=4, horizon=400, reward_distribution="beta")
RING = {"network": "ring", "link_delay": 0}
SLOW_RING = {"network": "ring", "link_delay": 2}
# An old announcement that went the long way round lands after a newer one.
OVERTAKING = {"network": "ring", "link_delay": 40, "n_agents": 5}
EVERY_ARM = Problem(n_arms=20, arms_per_agent=20, horizon=20_000)
SEEDS = pytest.mark.parametrize("seed", range(2))
UNEVEN_DELAYS = {"delay": 3, "delay_spread": 3}
OVERLAPPING = {
    "local_arms": [[0, 1, 2, 3], [0, 1, 2, 3], [2, 3, 4], [1, 4, 5]],
    "arms_per_agent": None,
    "external_pulls": False,
}


def assert_sends(twin):
    sent = twin.traced.messages[["sent_slot", "sender", "receiver"]].to_numpy().tolist()
    assert sent and sorted(map(tuple, sent)) == sorted(twin.follow())


@SEEDS
@pytest.mark.parametrize("rule", [UCBODC, AAEODC])
@pytest.mark.parametrize(
    "options", [{}, {"doubling": True}, {"doubling": True, "on_demand": False}], ids=str
)
@pytest.mark.parametrize(
    "settings", [{}, OVERLAPPING | UNEVEN_DELAYS | {"noise": 0.3}], ids=["plain", "hard"]
)
def test_odc_follows_its_rule(rule, options, settings, seed):
    policy = rule(alpha=0.3, **options)
    traced = trace(policy, TEAM, seed, rates=[1, 0.7, 0.2, 0.05], activation="random", **settings)
    assert_sends(plain_rules.ODC(traced, policy, eliminates=rule is AAEODC))


@SEEDS
@pytest.mark.parametrize("policy", [UCBTCOM(), UCBTCOM(alpha=0.5, a=0.3, b=1.3)], ids=str)
@pytest.mark.parametrize("settings", [{}, UNEVEN_DELAYS], ids=str)
def test_tcom_follows_its_rule(policy, settings, seed):
    assert_sends(plain_rules.TCOM(trace(policy, TEAM, seed, **settings), policy))


@SEEDS
@pytest.mark.parametrize(
    "settings", [{}, RING, SLOW_RING, OVERTAKING, UNEVEN_DELAYS | {"noise": 1}], ids=str
)
def test_dpe2_follows_its_rule(settings, seed):
    policy = DPE2(alpha=0.7)
    traced = trace(policy, TEAM, seed, means=[0.3, 0.5, 0.6, 0.62, 0.1, 0.58], **settings)
    assert_sends(plain_rules.DPE2(traced, policy))


@SEEDS
@pytest.mark.parametrize("policy", [GosInE(alpha=0.5), GosInEBlocking(alpha=0.5)], ids=str)
@pytest.mark.parametrize("settings", [{}, SLOW_RING | {"noise": 1}], ids=str)
def test_gosine_follows_its_rule(policy, settings, seed):
    traced = trace(policy, TEAM, seed, n_arms=15, arms_per_agent=15, horizon=900, **settings)
    assert_sends(plain_rules.GosInE(traced, policy, isinstance(policy, GosInEBlocking)))


@SEEDS
@pytest.mark.parametrize("ring", [RING, SLOW_RING], ids=str)
def test_dducb_follows_its_rule(ring, seed):
    problem = TEAM.replace(n_agents=7, reward_distribution="gaussian", reward_sd=0.3, **ring)
    assert_sends(plain_rules.DDUCB(trace("dducb", problem, seed), DDUCB()))


def test_an_announcement_of_dpe2_costs_one_message_for_each_follower():
    sent = trace("dpe2", EVERY_ARM, horizon=500).messages
    assert (
        len(sent) > 0 and set(sent.sender) == {0} and set(sent.groupby("sent_slot").size()) == {9}
    )


def test_aae_odc_tells_only_an_arms_holders_and_then_falls_silent():
    sets = [[0, 1, 2], [0, 1, 3], [0, 4, 5], [3, 5, 6]]
    problem = Problem(means=[0.9, 0.1, 0.2, 0.3, 0.1, 0.2, 0.8], local_arms=sets, horizon=2000)
    traced = trace(AAEODC(alpha=0.5), problem, external_pulls=False)
    drops = traced.messages.query("kind == 0")
    # Each drops all but its best arm. Nobody else holds arms 2 and 4.
    expected = [(0, 1, 1), (1, 0, 1), (1, 3, 3), (2, 3, 5), (3, 1, 3), (3, 2, 5)]
    assert sorted(zip(drops.sender, drops.receiver, drops.arm, strict=True)) == expected
    assert traced.messages.sent_slot.max() < 200


@pytest.mark.parametrize(("asks_anyone", "asked"), [(False, {1, 5}), (True, {1, 2, 3, 4, 5})])
def test_gosine_blocking_may_ask_beyond_its_neighbours(asks_anyone, asked):
    policy = GosInEBlocking(phase_power=1.2, asks_anyone=asks_anyone)
    sent = trace(policy, TEAM, n_agents=6, **RING).messages
    assert set(sent.query("sender == 0 and kind == 0").receiver) == asked


def test_glr_shares_its_forced_pulls_among_the_holders():
    problem = Problem(means=[1, 0], arms_per_agent=2, n_agents=4, horizon=5000)
    forced = []
    for shares in (False, True):
        pulls = trace(GLRKLUCB(shares_exploration=shares), problem).decisions
        forced.append(pulls.query("arm == 1 and slot > 10"))
    assert len(forced[0]) == 4 * len(forced[1]) and set(forced[1].agent) == {0, 1, 2, 3}


@pytest.mark.slow
@PUBLISHED_COUNTS
def test_odc_sends_the_published_counts(schedule, immediate, on_demand):
    for policy, count in ((UCBODC(on_demand=False), immediate), (UCBODC(), on_demand)):
        result = evaluate(policy, schedule=schedule, n_arms=4, arms_per_agent=4, runs=5)
        assert result.messages.mean() == pytest.approx(count, rel=0.01)


def test_odc_with_doubling_among_one_fast_agent_and_nine_slow():
    problem = Problem(
        rates=[1] + [0.001] * 9, activation="random", n_arms=4, arms_per_agent=4, horizon=80_000
    )
    broadcast, on_demand = (
        evaluate(UCBODC(doubling=True, on_demand=flag), problem, runs=30).messages
        for flag in (False, True)
    )
    assert_meets(broadcast, 629, 2)
    assert_meets(on_demand, 545, standard_error(on_demand))  # the paper's 563 is above its ceiling


def test_tcom_sends_nothing_below_its_threshold():
    assert not evaluate(UCBTCOM(a=-(2**0.5)), TEAM).messages.any()


@pytest.mark.slow
def test_the_order_in_the_figure_of_tcom():
    problem = EVERY_ARM.replace(means=np.linspace(0.05, 0.95, 20), n_agents=25, horizon=30_000)
    full, tcom, dpe2, gosine = (
        evaluate(name, problem, runs=8) for name in ("co-ucb", "ucb-tcom", "dpe2", "gosine")
    )
    assert tcom.worst_agent_regret.mean() < 2 * full.worst_agent_regret.mean()
    assert dpe2.messages.mean() < tcom.messages.mean() < 0.005 * full.messages.mean()
    assert dpe2.worst_agent_regret.mean() > tcom.worst_agent_regret.mean()
    assert gosine.regret.mean() > max(each.regret.mean() for each in (full, tcom, dpe2))


def test_dpe2_falls_silent_and_its_leader_bears_the_regret():
    problem = EVERY_ARM.replace(means=np.linspace(0.05, 0.95, 20))
    short, long = (evaluate("dpe2", problem, horizon=t, runs=10) for t in (10_000, 40_000))
    assert (short.messages == long.messages).all()
    late = long.agent_regret - short.agent_regret
    assert late[:, 0].sum() > 0.9 * late.sum()


def gossip_problem(n_arms, run, **settings):
    rng = np.random.default_rng(run)
    means = rng.permutation([0.95, 0.85, *rng.uniform(0, 0.85, n_arms - 2)])
    return Problem(means=means, arms_per_agent=n_arms, **settings)


@pytest.mark.slow
def test_gosine_meets_an_independent_simulation():
    results = [
        evaluate("gosine", gossip_problem(40, run, n_agents=15, horizon=64_000), runs=1, seed=run)
        for run in range(20)
    ]
    assert {result.records["answers"].sum() for result in results} == {600}
    assert_meets([result.regret[0] for result in results], 8869, 106)


@pytest.mark.slow
def test_blocking_saves_what_its_paper_says():
    def honest_regret(rule, run):
        liars = dict.fromkeys(range(25, 35), "own")
        problem = gossip_problem(100, run, n_agents=35, horizon=100_000, malicious=liars)
        team = [rule(phase_power=2, fixed_arms=4, lies=agent in liars) for agent in range(35)]
        return evaluate(team, problem, runs=1, seed=run).honest_regret[0]

    ratios = [honest_regret(GosInEBlocking, run) / honest_regret(GosInE, run) for run in range(8)]
    assert_meets(ratios, 0.413, 0.086 / 50**0.5)


@pytest.mark.parametrize(("n_agents", "steps"), [(100, 164), (200, 355)])
def test_dducb_has_its_papers_stages_and_mixes_within_epsilon(n_agents, steps):
    means, horizon = [1] + [0.8] * 16, 17 + 2 * steps + 1
    problem = Problem(
        means=means,
        arms_per_agent=17,
        n_agents=n_agents,
        horizon=horizon,
        reward_distribution="gaussian",
        **RING,
    )
    runner = Team([DDUCB()] * n_agents).start(problem.instance(0))
    runner.advance(17 + steps)
    average = runner.episode.pulls.mean(axis=0)
    runner.advance(horizon)
    assert (runner.records()["stage_slots"] == steps).all()
    settled = [state_in(DDUCB.State, row).settled[1] for row in runner.rollout.shown._states]
    assert 0 < abs(settled / average - 1).max() <= 1 / 22


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("ucb-odc", {"arms_per_agent": 3}, "every arm"),
        ("aae-odc", {"loss": 0.1}, "arrives"),
        ("ucb-tcom", {"noise": 0.1}, "noise"),
        ("dpe2", {"periods": 2}, "every slot"),
        ("gosine", {"arms_per_agent": 3}, "every arm"),
        ("gosine-blocking", {"malicious": {0: "flip"}}, "attacks"),
        ("dpe2", {"malicious": {0: "promote"}}, "attacks"),
        ("dducb", {"jitter": 1}, "known time"),
    ],
)
def test_each_states_its_assumptions(name, settings, reason):
    with pytest.raises(ValueError, match=f"does not apply.*{reason}"):
        evaluate(name, TEAM, **settings)


@pytest.mark.slow
def test_local_news_keeps_up_with_local_first_on_a_few_messages():
    news, first = (evaluate(name, runs=100) for name in ("local-news", "local-first"))
    assert news.messages.mean() <= 2000 and news.regret.mean() <= 1.5 * first.regret.mean()


def test_local_news_asks_again_after_a_loss_and_speaks_less_when_reticent():
    problem = Problem(means=[0.9, 0.5, 0.5], local_arms=[[0], [1], [2]], horizon=5000, loss=0.7)
    usual, reticent = (evaluate(LocalNews(reticence=value), problem) for value in (1, 10))
    assert (usual.regret_curve[:, 100] == usual.regret).mean() >= 0.9
    assert reticent.messages.mean() < 0.7 * usual.messages.mean()


def test_local_news_drops_its_plan_when_it_hears_news():
    problem = Problem(means=[0.6, 0.55, 0.5], arms_per_agent=2, n_agents=4, horizon=1500, delay=3)
    runner = Team([LocalNews(reticence=0.1)] * 4).start(problem.instance(0))
    heard, pulls_left, n_dropped = 0, 0, 0
    for slot in range(1, problem.horizon):
        runner.advance(slot)
        state = state_in(LocalNews.State, runner.rollout.shown._states[0])
        if state.heard_counts.sum() > heard:
            assert state.pulls_left == 0
            n_dropped += pulls_left > 1
        heard, pulls_left = state.heard_counts.sum(), state.pulls_left
    assert n_dropped > 0


def test_local_news_measures_the_noise_and_discounts_what_it_hears():
    problem = Problem(means=np.linspace(0.1, 0.9, 8), arms_per_agent=4, horizon=3000, noise=2)
    runner = Team([LocalNews()] * 10).start(problem.instance(0))
    runner.advance(problem.horizon)
    states = [state_in(LocalNews.State, row) for row in runner.rollout.shown._states]
    measured = [state.excess_variance / state.n_excesses for state in states]
    assert np.mean(measured) == pytest.approx(problem.noise**2, rel=0.5)
    for state in states:
        assert state.weights.sum() < state.own_counts.sum() + 0.2 * state.heard_counts.sum()
