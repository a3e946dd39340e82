"""The variants of the model, against values worked out by hand."""

import pickle
import tracemalloc

import gymnasium
import networkx as nx
import numpy as np
import pytest
from helpers import BASELINES, assert_same_runs, standard_error
from scipy import stats

from baselines import COUCB
from fccma2b_env import Problem, Study, evaluate, parallel_env, run_study, theory, vector_env
from fccma2b_env.cli.arguments import assignments
from fccma2b_env.policy.declarations import why_unsuited
from fccma2b_env.policy.registry import as_policy
from fccma2b_env.studies.study_plan import make_plan

GAUSSIAN = {"reward_distribution": "gaussian"}
SPLIT = {"means": [0.9, 0.6, 0.4, 0.1], "local_arms": [[0, 1], [1, 2, 3], []]}
VARIANTS = {
    "external_pulls": (False, "No external pulls", "no external pulls"),
    "reward_distribution": ("gaussian", "gaussian rewards (sd 1)", "gaussian rewards (sd 1)"),
    "changes": (
        {4: [0, 0, 1, 0]},
        "by slot (best arm): 4 (2)",
        "0 of 1 change past, next in slot 4",
    ),
    "extra_delay": ({"pareto": 1.5}, "extra delay pareto (shape 1.5)", "pareto (shape 1.5)"),
    "present": ({1: [[3, 5]]}, "agent_1 in slots 3 to 5", "2 of 3 present"),
    "vary": ({"delay": [7, 7]}, "draws delay (vary) from: 7, 7", "drawn delay 7"),
}


def steps(actions, seed=0, **settings):
    """The environment at its end, each slot's observations, and the rewards [slot, agent]."""
    env = parallel_env(observation_mode="dict", **settings)
    env.reset(seed=seed)
    played = []
    while env.agents:
        played.append(env.step(dict(zip(env.agents, actions, strict=True))))
    return env, [step[0] for step in played], np.array([[*step[1].values()] for step in played])


def test_without_external_pulls_regret_is_against_the_best_local_arm():
    settings = {"outcomes": [[0.9], [0.6], [0.4], [0.1]], "local_arms": SPLIT["local_arms"]}
    env, _, rewards = steps([1, 0, 0], external_pulls=False, horizon=10, **settings)
    assert rewards.sum(axis=0) == pytest.approx([6, 0, 0])
    assert env.stats().agent_regret == pytest.approx([3, 6, 0])
    floor = evaluate("random", external_pulls=False, horizon=10, **SPLIT).random_regret
    assert floor == pytest.approx(10 * (0.3 / 2 + 0.7 / 3))


def test_gaussian_rewards_are_not_clipped_and_the_spaces_say_so():
    settings = {"means": [0.9], "n_agents": 20, "horizon": 300, "reward_sd": 3} | GAUSSIAN
    env, seen, rewards = steps([0] * 20, **settings)
    assert stats.kstest(rewards.ravel(), stats.norm(0.9, 3).cdf).pvalue > 1e-3
    means = np.array([step["agent_0"]["means"][0] for step in seen])
    assert means == pytest.approx(rewards.mean(axis=1).cumsum() / np.arange(1, 301))
    assert means.max() > 1 and all(
        step["agent_0"] in env.observation_space("agent_0") for step in seen
    )
    flat = parallel_env(n_arms=2, n_agents=2, by_sender=True, **GAUSSIAN)
    unbounded = np.isinf(flat.observation_space("agent_0").low).nonzero()[0]
    assert unbounded.tolist() == [0, 1, 9, 11, 12, 15, 16]
    assert np.isinf(flat.state_space.high).nonzero()[0].tolist() == [2, 3, 11, 13, 14, 22]


def test_regret_follows_the_best_arm_of_each_slot():
    settings = {"means": [1, 0], "changes": {4: [0, 1], 9: [1, 1], 99: [0, 0]}, "horizon": 10}
    env, _, rewards = steps([0, 0], periods=[1, 4], reward_mode="earned", **settings)
    assert rewards[:, 0].tolist() == [1, 1, 1, 0, 0, 0, 0, 0, 1, 1]
    assert env.stats().agent_regret.tolist() == [5, 2]
    assert [env.instance.means_at(slot)[0] for slot in (3, 4, 8, 9)] == [1, 0, 0, 1]
    assert env.state()[:2].tolist() == [1, 1]
    result = evaluate("oracle", periods=[1, 4], **settings)
    assert not result.regret.any() and (result.random_regret == (8 + 2) / 2).all()
    assert Problem(changes={1: [0.2, 0.4], 5: [0, 0]}).instance(0).means.tolist() == [0.2, 0.4]


class FirstArm:
    def __init__(self, context):
        pass

    def act(self, observation):
        return 0


def test_every_change_applies_in_a_stretch_without_decisions():
    changes = {3: [0, 1], 5: [0.5, 0.25], 7: [0.25, 1]}
    problem = Problem(means=[1, 0], changes=changes, periods=[10], horizon=20)
    result = evaluate(FirstArm, problem, runs=1)
    assert result.regret[0] == 2 * (1 - 0.25)


@pytest.mark.parametrize(
    ("law", "chances"),
    [({"geometric": 3}, [1 / 4, 3 / 16, 9 / 64]), ({"pareto": 2}, [3 / 4, 5 / 36, 7 / 144])],
)
def test_extra_delays_have_their_laws(law, chances):
    n = 1500
    once = {"local_arms": [[0]] + [[]] * n, "schedule": np.tile(np.arange(5) == 0, (n + 1, 1))}
    _, seen, _ = steps([0] * (n + 1), delay=2, extra_delay=law, **once)
    informed = [sum(each["counts"][0] for each in step.values()) - 1 for step in seen]
    arrivals = np.diff([0, *informed, n])
    assert not arrivals[:2].any()
    assert stats.chisquare(arrivals[2:], n * np.array([*chances, 1 - sum(chances)])).pvalue > 1e-3


def test_under_heavy_tails_memory_follows_the_messages_in_flight():
    def peak(horizon):
        tracemalloc.start()
        evaluate("aae-lcb", n_arms=5, extra_delay={"pareto": 0.8}, horizon=horizon, runs=1)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(1)
    assert peak(300_000) < 2_000_000  # ten million messages are sent


def test_a_late_joiner_has_missed_what_landed_before():
    settings = {"local_arms": [[0], [0]], "periods": [1, 2], "delay": 2, "horizon": 12}
    env, seen, _ = steps([0, 0], present={1: [[5, 7], [11, 99]]}, **settings)
    assert env.stats().pulls[:, 0].tolist() == [12, 2]  # in slots 6 and 12
    # It hears in slots 5, 6, 7, 11 and 12.
    assert [step["agent_1"]["counts"][0] for step in seen] == [0, 0, 0, 0, 1, 3, 4, 4, 4, 4, 5, 7]
    assert env.stats().messages == 14


def test_a_promoter_praises_the_worst_arm_that_it_holds():
    liar = {"malicious": {0: "promote"}, "horizon": 5}
    _, seen, _ = steps([0, 3], means=[0.9, 0.6, 0.4, 0.1], local_arms=[[0, 1], [2, 3]], **liar)
    assert seen[-1]["agent_1"]["counts"].tolist() == [0, 5, 0, 5]
    assert seen[-1]["agent_1"]["means"][1] == 1


def test_each_episode_draws_one_value_of_each_setting():
    problem = Problem(n_arms=3, horizon=40, vary={"periods": [[1, 2], [4, 5]], "loss": [0, 1, 0.5]})
    drawn = [problem.instance(seed).problem for seed in range(600)]
    pairs = [(each.periods[0], each.loss) for each in drawn]
    times = np.unique(pairs, axis=0, return_counts=True)[1]
    assert len(times) == 6 and stats.chisquare(times).pvalue > 1e-3 and not drawn[0].vary
    result = evaluate("co-ucb", problem, runs=6)
    for run, seed in enumerate(result.seeds):
        alone = evaluate("co-ucb", problem.instance(seed).problem, runs=6)
        assert alone.regret[run] == result.regret[run]
    assert pickle.loads(pickle.dumps(problem)) == problem != problem.replace(vary={"loss": [0]})
    assert [*problem.replace(rates=[1, 0.5]).vary] == ["loss"]
    assert Problem(delay=3).replace(vary={"delay": [5]}).instance(0).problem.delay == 5


def test_the_copies_of_a_vector_form_draw_their_own_protocols():
    vary = {"sharing": ["none", "on-demand"], "reward_distribution": ["bernoulli", "gaussian"]}
    env = vector_env(8, n_arms=1, n_agents=2, horizon=3, vary=vary)
    env.reset(seed=0)
    for _ in range(7):
        assert env.step(np.zeros(16, dtype=int))[0] in env.observation_space
    talks = [instance.problem.sharing == "on-demand" for instance in env.instances]
    assert [totals.messages > 0 for totals in env.last_episode] == talks and len({*talks}) == 2


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_shows_and_is_a_setting_everywhere(name, tmp_path):
    value, described, rendered = VARIANTS[name]
    problem = Problem(horizon=20, **SPLIT | {name: value})
    assert described in problem.describe()
    env = gymnasium.make("fccma2b/FCCMA2B-v0", problem=problem, render_mode="ansi")
    env.reset(seed=0)
    assert rendered in env.render()
    base = SPLIT | {"horizon": 20}
    swept = Study(problem=base, policies=["co-ucb"], sweep={name: [value]}, runs=2)
    results = run_study(swept, tmp_path)
    assert_same_runs(results.result("co-ucb"), evaluate("co-ucb", problem, runs=2))
    typed = assignments("--set", [f"{name}={value}"])
    assert make_plan(Study(problem=base), typed).points[0].problem == problem


def test_variants_in_a_study_file(tmp_path):
    (tmp_path / "study.toml").write_text(
        "[problem]\nexternal_pulls = false\nchanges = { 1_000 = [0, 1] }\n"
        "present = { 1 = [[5, inf]] }\nvary.extra_delay = [{}, { geometric = 2 }]"
    )
    problem = make_plan(Study.load(tmp_path / "study.toml")).points[0].problem
    assert problem == Problem(
        external_pulls=False,
        changes={1000: [0, 1]},
        present={1: [5, None]},
        vary={"extra_delay": [{}, {"geometric": 2}]},
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reward_sd": 2}, "reward_sd has no meaning without reward_distribution='gaussian'"),
        ({"reward_sd": 0} | GAUSSIAN, "reward_sd"),
        ({"external_pulls": "no"}, "external_pulls must be true or false"),
        ({"changes": {5: [1]}, "outcomes": [[1]]}, "changes or outcomes"),
        ({"changes": {5: [1]}, "means": [1, 0]}, r"means and changes\[5\] disagree"),
        ({"changes": {1: [1]}, "means": [0]}, "means or changes for slot 1"),
        ({"changes": {0: [1]}}, "A slot in changes"),
        ({"changes": {5: [1.5]}}, r"changes\[5\]\[0\]"),
        ({"changes": [[1]]}, "changes must be a table"),
        ({"extra_delay": {"pareto": 0}}, "shape must be above 0"),
        ({"extra_delay": {"pareto": 1, "geometric": 1}}, "one law"),
        ({"extra_delay": {"paretto": 1}}, "Did you mean 'pareto'"),
        ({"present": {10: [[1, 2]]}}, "present names agent 10"),
        ({"present": {0: [[5, 2]]}}, r"last slot of a span in present\[0\]"),
        ({"vary": {"horizon": [1, 2]}}, "vary cannot draw horizon"),
        ({"vary": {"periods": [[1], [1, 1]]}}, "gives n_agents 1 and 2"),
        ({"vary": {"delay": [0, -1]}}, "delay=-1 from vary"),
        ({"vary": {"network": [None, "ring"], "delay": [None, 3]}}, "delay=3, network='ring' from"),
        ({"vary": {"delay": []}}, "no values"),
        ({"vary": {"dealy": [1]}}, "Did you mean 'delay'"),
        ({"vary": {"delay": [1]}, "delay": 2}, "delay or let vary draw it"),
        ({"vary": {"delay": [1]}, "network": "ring"}, "network or delay"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Problem(**settings)


def suited(name, problem):
    if reason := why_unsuited([as_policy(name)], problem):
        pytest.skip(reason)
    return problem


@pytest.mark.parametrize("name", BASELINES)
@pytest.mark.parametrize("rewards", [{}, GAUSSIAN], ids=["coins", "gaussian"])
def test_every_baseline_keeps_to_its_local_arms(name, rewards):
    """Agent 1 hears that arm 0 is the best. It loses 1 by pulling it, and else 0.01 at most."""
    settings = {"means": [1, 0.51, 0.5], "local_arms": [[0, 1], [1, 2], []], "horizon": 49}
    problem = suited(name, Problem(external_pulls=False, **settings | rewards))
    regret = evaluate(name, problem, runs=20).agent_regret
    assert regret[:, 1].max() < 0.5 and not regret[:, 2].any()


@pytest.mark.parametrize("name", [name for name in BASELINES if name != "random"])
@pytest.mark.parametrize(("means", "sd"), [([0.51, 0.5, 0.49], 0.005), ([0.0, 1.0, 0.2], 2)])
def test_every_baseline_learns_gaussian_rewards_at_their_own_scale(name, means, sd):
    """A coin's bounds would be far too wide for the first problem, and too narrow for the other."""
    problem = Problem(means=means, reward_sd=sd, n_agents=5, arms_per_agent=3, **GAUSSIAN)
    result = evaluate(name, suited(name, problem), horizon=20_000, runs=4)
    second_half = result.regret - result.regret_curve[:, len(result.slots) // 2]
    assert second_half.mean() < 0.15 * result.random_regret.mean() / 2


def test_kl_ucb_on_gaussian_rewards_is_ucb():
    """n·(q − m)²/(2·sd²) ≤ ln t is q ≤ m + 2·sd·sqrt(ln t/(2n))."""
    problem = Problem(n_arms=8, n_agents=3, horizon=500, reward_sd=2, **GAUSSIAN)
    assert_same_runs(evaluate("kl-ucb", problem), evaluate(COUCB(alpha=1), problem))


def test_theory_follows_a_variant_or_refuses_it():
    two = {"means": [0.9, 0.4], "n_agents": 1, "horizon": 100}
    gaussian = Problem(reward_sd=2, **two | GAUSSIAN).instance(0)
    assert theory.lower_bound_term(gaussian) == pytest.approx(np.log(100) * 8 / 0.5)
    for name, (value, *_) in list(VARIANTS.items())[:-1]:
        with pytest.raises(ValueError, match=name):
            theory.aae_lcb_upper_bound(Problem(**SPLIT | {name: value}).instance(0))


ONE_AT_A_TIME = [
    (0.3, 0.5, 0.9),
    (0.3, 0.2, 0.9),
    (0.3, 0.2, 0.1),
    (0.7, 0.2, 0.1),
    (0.7, 0.5, 0.1),
]
ALL_AT_ONCE = [(0.4, 0.5, 0.9), (0.5, 0.4, 0.7), (0.6, 0.3, 0.5), (0.7, 0.2, 0.3), (0.8, 0.1, 0.1)]


def in_five_parts(means, **settings):
    changes = {1 + 1000 * part: own for part, own in enumerate(means)}
    return Problem(changes=changes, horizon=5000, **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("means", "plain", "window", "restarts"),
    [(ONE_AT_A_TIME, 270, 177, 74), (ALL_AT_ONCE, 162, 182, 113)],
)
def test_the_published_regrets_under_changes(means, plain, window, restarts):
    """From Lilian Besson's thesis (2019), over 1,000 runs."""
    regrets = [
        evaluate(name, in_five_parts(means, n_agents=1), runs=1000).regret.mean()
        for name in ("kl-ucb", "sw-kl-ucb", "glr-kl-ucb")
    ]
    assert regrets[:2] == pytest.approx([plain, window], rel=0.05) and regrets[2] <= restarts


@pytest.mark.parametrize("name", ["sw-kl-ucb", "glr-kl-ucb"])
def test_changes_are_tracked_through_shared_observations(name):
    """Agent 1 observes nothing, and does as well as the one that it listens to."""
    problem = in_five_parts(ONE_AT_A_TIME, local_arms=[[0, 1, 2], []])
    own, listener = evaluate(name, problem, runs=20).agent_regret.T
    assert listener.mean() < min(200, own.mean() + 4 * standard_error(own))


def test_drawn_graphs_keep_their_links_attribute():
    graphs = [nx.Graph([(0, 1, {"km": km})]) for km in (50, 70)]
    problem = Problem(vary={"network": graphs}, link_delay="km")
    for each in (problem, pickle.loads(pickle.dumps(problem))):
        assert {each.instance(seed).problem.delays[0, 1] for seed in range(20)} == {50, 70}


def test_assumptions_are_held_against_each_drawn_combination():
    vary = {"external_pulls": [False, True], "arms_per_agent": [6, 2]}
    with pytest.raises(ValueError, match="every arm"):
        evaluate("ucb-odc", n_arms=6, horizon=5, vary=vary)
