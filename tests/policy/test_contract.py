"""The policy contract. Every registered policy is tested here without being listed."""

import copy
import functools
import math
import pickle

import numpy as np
import pytest
from helpers import (
    BASELINES,
    SMALL,
    assert_same_runs,
    play,
    standard_error,
    suiting,
    varied_problems,
)
from hypothesis import given, settings
from scipy import stats

from baselines import AAELCB, COUCB
from fccma2b_env import (
    Problem,
    Study,
    compiled_policy,
    evaluate,
    make_agents,
    parallel_env,
    run_study,
)
from fccma2b_env.policy import RuleState, best_arm, random_below, random_normal, random_uniform
from fccma2b_env.policy.registry import load_registered


@compiled_policy
class EpsilonGreedy:
    """A user's rule, with parameters of every type, random draws and memory."""

    epsilon: float = 0.1
    patience: int = 3
    shake: bool = True
    bonus: float | None = None

    class State(RuleState):
        total: float

    def choose(self, view, state):
        state.total += 1 + view.last_reward + view.last_observed
        if state.total <= self.patience or random_uniform(view) < self.epsilon:
            return np.int32(random_below(view, view.n_arms))
        scores = view.means + (0.5 if self.bonus is None else self.bonus) * view.local
        if self.shake:
            scores[view.last_arm] += random_normal(view) / (1 + view.index)
        return np.int32(best_arm(view, view.all_arms, scores))


class Explorer:
    def __init__(self, context, epsilon=0.2):
        self.context, self.epsilon = context, epsilon

    def act(self, observation):
        if self.context.rng.random() < self.epsilon:
            return self.context.rng.integers(self.context.n_arms)
        return observation["means"].argmax()


class Recurrent:
    observation_mode = "flat"

    def __init__(self, context):
        self.hidden, self.n_arms = 0.0, context.n_arms

    def act(self, observation):
        self.hidden = 0.5 * self.hidden + observation.sum()
        return int(100 * self.hidden) % self.n_arms


EVERY = pytest.mark.parametrize("name", BASELINES)
# Those whose choice follows from one observation, and not from what they keep or are sent.
STATELESS = [name for name in BASELINES if not hasattr(load_registered(name), "unsuited")]
WITH_USERS = pytest.mark.parametrize("policy", [*BASELINES, EpsilonGreedy(), Explorer], ids=str)
WIDE = Problem(n_arms=70, n_agents=4, periods=[1, 2, 3, 7], horizon=400)
ROUGH = WIDE.replace(
    n_arms=6, delay=40, delay_spread=9, jitter=3, noise=0.3, reward_distribution="beta"
)


def assert_both_paths_agree(policy, problem, runs=2, **options):
    problem = suiting(policy, problem)
    if isinstance(policy, str) and getattr(load_registered(policy), "by_sender", False):
        options["by_sender"] = True
    result = evaluate(policy, problem, runs=runs, seed=4)
    for run, seed in enumerate(result.seeds):
        totals, curve = play(policy, problem, seed, **options)
        assert (totals.regret, totals.messages) == (result.regret[run], result.messages[run])
        assert (totals.agent_regret == result.agent_regret[run]).all()
        assert (curve[result.slots - 1] == result.regret_curve[run]).all()
    assert result.slots[-1] == problem.horizon and (np.diff(result.regret_curve) >= 0).all()
    return result


@WITH_USERS
def test_the_loop_and_evaluate_play_the_same_run(policy):
    assert_both_paths_agree(policy, WIDE)
    assert_both_paths_agree(policy, ROUGH)


@pytest.mark.slow
def test_workers_play_the_same_runs(tmp_path):
    policies = {name: name for name in BASELINES} | {"rule": EpsilonGreedy(), "plain": Explorer}
    problem = ROUGH.replace(periods=1, n_agents=4, arms_per_agent=6, jitter=0, noise=0)
    results = run_study(Study(problem=problem, policies=policies, runs=2), tmp_path, workers=2)
    for label, policy in policies.items():
        assert_same_runs(results.result(label), evaluate(policy, problem, runs=2))


@pytest.mark.slow
@WITH_USERS
@settings(max_examples=15)
@given(varied_problems())
def test_the_paths_agree_on_any_problem(policy, problem_settings):
    assert_both_paths_agree(policy, Problem(**problem_settings), runs=1)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@EVERY
@pytest.mark.parametrize(
    "edge",
    [
        {"horizon": 1},
        {"horizon": 3, "n_arms": 130},
        {"n_arms": 1},
        {"n_agents": 1},
        {"means": [0.5] * 4},
        {"means": [0, 1, 0, 1]},
        {"delay": 10**6},
        {"local_arms": [[0, 1], []]},
    ],
)
def test_edge_cases_give_finite_regret(name, edge):
    result = assert_both_paths_agree(name, Problem(**{"horizon": 30} | edge), runs=1)
    assert np.isfinite(result.regret_curve).all()
    if edge in ({"n_arms": 1}, {"means": [0.5] * 4}):
        assert result.regret == 0


@pytest.mark.parametrize("name", STATELESS)
@pytest.mark.parametrize("local", [True, False])
def test_ties_favour_no_arm(name, local):
    n_arms = 70
    local_arms = [range(n_arms * local), range(n_arms)]
    env = parallel_env(
        means=[0.5] * n_arms, local_arms=local_arms, observation_mode="dict", by_sender=True
    )
    observation = env.reset(seed=0)[0]["agent_0"]
    agent = make_agents(name, env)["agent_0"]
    for count in (0, 8):
        for part in ("counts", "sender_counts"):
            observation[part][:] = count
        observation["means"][:] = observation["sender_means"][:] = 0.5 * (count > 0)
        arms = []
        for _ in range(1400):
            observation["slot"] += 1
            arms.append(agent.act(observation))
        assert stats.chisquare(np.bincount(arms, minlength=n_arms)).pvalue > 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", [*STATELESS, "local-news", "learned"])
def test_the_order_of_arms_does_not_matter(name):
    def regret(order):
        means, sets = np.array([0.7, 0.5, 0.3, 0.6])[order], [[0, 1], [1, 2, 3], [0, 3]]
        local_arms = [[order.index(arm) for arm in arms] for arms in sets]
        problem = Problem(means=means, local_arms=local_arms, horizon=300)
        return evaluate(name, problem, runs=150, seed=order[0]).regret

    one, other = regret([0, 1, 2, 3]), regret([2, 3, 1, 0])
    assert (
        abs(one.mean() - other.mean())
        <= 4 * math.hypot(standard_error(one), standard_error(other)) + 1e-9
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in BASELINES if name != "random"])
@pytest.mark.parametrize(
    "rewards",
    [
        {"means": [0.3, 0.8, 0.5], "noise": 0.5},
        {"means": [0.3, 0.8, 0.5], "reward_distribution": "beta"},
        {"outcomes": [[0.3], [0.6, 1.0], [0.25, 0.75]]},
    ],
)
def test_noisy_and_graded_rewards_are_learnt(name, rewards):
    problem = suiting(name, Problem(n_agents=5, arms_per_agent=3, horizon=4000, **rewards))
    result = evaluate(name, problem, runs=10)
    second_half = result.regret - result.regret_curve[:, len(result.slots) // 2]
    assert (second_half < 0.1 * result.random_regret / 2).all()


def test_the_oracle_scores_zero_and_nobody_else_sees_the_instance():
    assert (evaluate("oracle", WIDE).regret == 0).all()
    contexts = []
    evaluate(lambda context: contexts.append(context) or Explorer(context), runs=1, **SMALL)
    assert [context.local_arms for context in contexts] == [(0,), (1,), (1, 2)]
    public = {name for name in vars(contexts[0]) if name[0] != "_"}
    assert public == {"index", "local_arms", "n_arms", "n_agents", "horizon", "rng"}
    assert b"Instance" not in pickle.dumps(contexts) and b"Problem" not in pickle.dumps(contexts)
    assert len({context.rng.random() for context in contexts}) == 3


def test_solo_ucb_ignores_what_it_is_told():
    alone, together = (
        evaluate("solo-ucb", WIDE, sharing=sharing) for sharing in ("none", "immediate")
    )
    assert (alone.regret == together.regret).all()


def test_flat_policies_and_mixed_teams():
    assert_both_paths_agree(Recurrent, WIDE, observation_mode="flat")
    team = [
        AAELCB(alpha=0.5),
        functools.partial(Explorer, epsilon=0.5),
        "solo-ucb",
        EpsilonGreedy(bonus=0.1),
    ]
    assert_both_paths_agree(team, WIDE)
    # A teammate that needs the senders' counts does not change what the others are shown.
    beside = [
        evaluate([Recurrent, other, other], sharing="none", runs=3, **SMALL)
        for other in ("robust-aae", "oracle")
    ]
    assert (beside[0].agent_regret[:, 0] == beside[1].agent_regret[:, 0]).all()


def test_asking_a_sleeping_agent_changes_nothing():
    env = parallel_env(WIDE, observation_mode="dict")
    observations, _ = env.reset(seed=2)
    agents = make_agents(EpsilonGreedy(), env)
    while env.agents:
        observations, *_ = env.step({a: agents[a].act(observations[a]) for a in env.agents})
        if observations["agent_0"]["slot"] == 100:
            env, agents = copy.deepcopy((env, agents))
    assert env.stats().regret == play(EpsilonGreedy(), WIDE, 2)[0].regret


def test_runs_extend_and_neighbouring_seeds_share_none():
    few, many, other = (
        evaluate("co-ucb", WIDE, runs=n, seed=s) for n, s in ((3, 0), (50, 0), (50, 1))
    )
    assert (few.regret == many.regret[:3]).all()
    assert len({*many.seeds, *other.seeds}) == len({*many.regret, *other.regret}) == 100


def test_the_floor_is_what_random_pulls_lose():
    result = evaluate("random", WIDE, runs=100)
    excess = result.regret - result.random_regret
    assert abs(excess.mean()) < 4 * standard_error(excess)


def test_the_global_random_state_is_left_alone():
    before = np.random.get_state()  # noqa: NPY002
    evaluate("thompson", WIDE, runs=2)
    play(Explorer, WIDE, None)
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


def test_agents_belong_to_one_episode():
    env = parallel_env(observation_mode="dict", **SMALL)
    with pytest.raises(RuntimeError, match="reset"):
        make_agents("aae-lcb", env)
    env.reset(seed=0)
    agents = make_agents(Explorer, env)
    assert agents["agent_1"].epsilon == 0.2
    observations, _ = env.reset(seed=0)
    with pytest.raises(RuntimeError, match="make_agents after each reset"):
        agents["agent_0"].act(observations["agent_0"])


def test_the_wrong_kind_of_observation_is_named():
    with pytest.raises(TypeError, match='observation_mode="dict"'):
        play(COUCB(), Problem(**SMALL), 0, observation_mode="flat")
    with pytest.raises(ValueError, match="by_sender=True"):
        play("robust-aae", Problem(**SMALL), 0)


@compiled_policy
class Faulty:
    arm: int = 0
    read: int = 0

    def choose(self, view):
        return 0 if view.slot < 4 else self.arm + view.counts[self.read] * 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "error"),
    [(Faulty(arm=3), ValueError), (Faulty(arm=-1), ValueError), (Faulty(read=3), IndexError)],
)
def test_a_faulty_compiled_rule_raises_on_both_paths(policy, error):
    for workers in (1, 2)[: 1 + policy.read]:
        with pytest.raises(error, match=r"Raised by Faulty with seed \d+ in slot 4"):
            evaluate(policy, workers=workers, **SMALL)
    with pytest.raises(error):
        play(policy, Problem(**SMALL), 0)


def test_rules_that_cannot_be_right_are_refused():
    @compiled_policy
    class Fractional:
        def choose(self, view):
            return 1.5

    @compiled_policy
    class Vandal:
        def choose(self, view):
            view.counts[0] = 5
            return 0

    @compiled_policy
    class Undefined:
        def choose(self, view):
            return best_arm(view, view.all_arms, view.means / view.counts)

    for policy, message in (
        (Fractional, "must be an integer; got float"),
        (Vandal, "cannot compile"),
        (Undefined, "NaN"),
    ):
        with pytest.raises((TypeError, ValueError), match=message):
            evaluate(policy, **SMALL)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AAELCB(alpha=0), "alpha must be above 0"),
        (lambda: AAELCB(alpha=math.nan), "alpha"),
        (lambda: AAELCB(alpha="3"), "alpha"),
        (lambda: AAELCB(delta=1), "delta"),
        (lambda: EpsilonGreedy(patience=1.5), "patience"),
        (lambda: evaluate("aae-lbc"), "Did you mean 'aae-lcb'"),
        (lambda: evaluate(["aae-lcb"] * 2), "one policy per agent.*: 10"),
        (lambda: evaluate(lambda context: 3), "no act"),
        (lambda: evaluate("random", runs=0), "runs"),
    ],
)
def test_bad_policies_are_refused(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_slips_that_would_give_wrong_runs_are_refused():
    @compiled_policy
    class Counter:
        turns: int = 0

        def choose(self, view):
            self.turns += 1
            return 0

    @compiled_policy
    class FlagsForArms:
        def choose(self, view):
            return best_arm(view, view.local, view.means)

    @compiled_policy
    class Unseeded:
        def choose(self, view):
            return np.random.randint(view.n_arms)  # noqa: NPY002

    @compiled_policy
    class Bold(AAELCB):
        alpha = 0.1

    slips = {
        Counter: "class State",
        FlagsForArms: "integer; got bool",
        Unseeded: "global generator",
        Bold: "would be ignored",
    }
    for policy, message in slips.items():
        with pytest.raises(TypeError, match=message):
            evaluate(policy, **SMALL)


def test_flags_serve_as_scores():
    @compiled_policy
    class AnyLocal:
        def choose(self, view):
            return best_arm(view, view.all_arms, view.local)

    result = evaluate(AnyLocal, means=[0.2, 0.9, 0.5], local_arms=[[1], [0, 2]], horizon=20)
    assert result.agent_regret[:, 0].max() == 0


def test_random_below_needs_something_to_draw():
    @compiled_policy
    class Local:
        def choose(self, view):
            return random_below(view, len(view.local_arms))

    with pytest.raises(ValueError, match="count of at least 1"):
        evaluate(Local, local_arms=[[0], []], horizon=1)


def test_an_edit_in_a_notebook_reaches_a_compiled_helper_and_a_wrapped_rule():
    notebook = {"__name__": "notebook"}
    cell = """
import numba, fccma2b_env
@numba.njit("int64()")
def pick():
    return ARM
@fccma2b_env.compiled_policy
class Rule:
    def choose(self, view):
        return pick()
rule = Rule()
"""
    exec("ARM = 0" + cell, notebook)
    for arm, regret in ((0, 0), (1, 10)):
        notebook["ARM"] = arm
        wrapped = evaluate(
            lambda context: notebook["rule"](context), means=[1, 0], n_agents=1, horizon=10
        )
        assert (wrapped.regret == regret).all()
