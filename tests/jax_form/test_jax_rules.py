"""The JAX form against the engine: slot by slot on its instances and draws, and by its laws."""

import functools

import numpy as np
import pytest
from naive import draw, normal
from scipy import stats

from fccma2b_env import Problem, parallel_env, scenario
from fccma2b_env.engine.model.clock import rate_fractions
from fccma2b_env.engine.rewards import REWARD_MODES
from fccma2b_env.problem.seeds import Stream
from fccma2b_env.problem.tasks import TASKS

jax = pytest.importorskip("jax")

from fccma2b_env.jax import make, rules  # noqa: E402
from fccma2b_env.jax.state import Instance, state_before_slot_1  # noqa: E402

SHOW = 1  # the key of a payoff's draws in `show`


def luck_of(instance, slot):
    problem, seed = instance.problem, instance.seed
    agents = range(problem.n_agents)
    drift = np.zeros(problem.n_arms)
    if hasattr(problem.payoff, "step"):
        drift = [normal(seed, Stream.PAYOFF, SHOW, slot + 1, 2 * arm) for arm in range(len(drift))]
    deciders = np.zeros(problem.n_agents)
    if problem.activation == "random":
        deciders = [draw(seed, Stream.ACTIVATIONS, agent, slot + 1) for agent in agents]
    rewards = [draw(seed, Stream.REWARDS, agent, slot) for agent in agents]
    return rules.Luck(*(np.array(own, np.float32) for own in (rewards, deciders, drift)))


def first_state(env, instance):
    problem = instance.problem
    given = Instance(
        instance.means.astype(np.float32),
        instance.local,
        np.array(rate_fractions(problem), np.int32),
        np.int32(min(problem.delay, problem.horizon)),
        np.float32(problem.message_cost),
    )
    state = state_before_slot_1(env.model, given)
    return rules.open_next_slot(env.model, state, luck_of(instance, 0))


def assert_close(ours, engines, what):
    np.testing.assert_allclose(ours, engines, rtol=2e-5, atol=2e-5, err_msg=what)


def assert_plays_as_the_engine(problem, seeds, **options):
    env, engine = make(problem, stacked=True, **options), parallel_env(problem, **options)
    start = functools.partial(first_state, env)

    @jax.jit
    def play(state, actions, luck):
        state, rewards = rules.play_slot(env.model, state, actions[:, 0], actions[:, 1], luck)
        return state, rewards, env.get_obs(state), env.get_world_state(state)

    rng = np.random.default_rng(0)
    for seed in seeds:
        seen, _ = engine.reset(seed=seed)
        state = start(engine.instance)
        assert_close(env.get_obs(state), [*seen.values()], "first observations")
        slot = 0
        while engine.agents:
            slot += 1
            actions = rng.integers([env.problem.n_arms, env.n_send_options], size=(len(seen), 2))
            given = actions[:, 0] if env.action_mode == "arm" else actions
            seen, paid, *_ = engine.step(dict(zip(engine.agents, given, strict=True)))
            state, rewards, observations, world = play(
                state, actions, luck_of(engine.instance, slot)
            )
            assert_close(observations, [*seen.values()], f"observations of slot {slot}")
            assert_close(world, engine.state(), f"world state of slot {slot}")
            # The last one settles a sum of single-precision numbers.
            np.testing.assert_allclose(
                rewards, [*paid.values()], 0, 1e-4 if engine.agents else 2e-3
            )
        assert state.slot == env.model.last_slot + 1 and len(world) == env.world_state_size()
        assert_close(state.regret, engine.stats().agent_regret, "regret")
        assert_close(state.cost.sum(), engine.stats().cost, "cost")


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_a_task_plays_as_in_the_engine(task):
    assert_plays_as_the_engine(task, range(1 if task == "drift-v0" else 2), observation_mode="arms")


def generated(index):
    """A problem and options, among which every one that the JAX form has comes up."""
    rng = np.random.default_rng([43, index])
    n_arms, n_agents = int(rng.integers(1, 7)), int(rng.integers(1, 6))
    settings = {
        "n_arms": n_arms,
        "n_agents": n_agents,
        "horizon": 40,
        "arms_per_agent": rng.integers(-(-n_arms // n_agents), n_arms + 1),
        "delay": [0, 1, 3, 10**9][rng.integers(4)],
        "message_cost": 0.1 * rng.integers(2),
        "sharing": ["immediate", "immediate", "none"][rng.integers(3)],
    }
    settings |= [
        {"periods": rng.integers(1, 5, n_agents)},
        {"rates": rng.uniform(0.1, 1, n_agents)},
        {"rates": rng.uniform(0.1, 1, n_agents), "activation": "random"},
    ][rng.integers(3)]
    collisions = [{"use": "collisions", "feedback": name} for name in ("sensing", "flag", "blind")]
    settings["payoff"] = [None, {"use": "drift", "step": 0.2}, *collisions, None, None][index % 7]
    options = {
        "reward_mode": REWARD_MODES[index % 5],
        "observation_mode": ["flat", "arms"][index % 2],
        "running_totals": bool(rng.integers(3)),
        "common_reward": bool(rng.integers(2)),
        "max_cycles": [None, 25][rng.integers(2)],
    }
    options |= [{}, {"action_mode": "broadcast"}, {"action_mode": "signal", "n_symbols": 3}][
        index % 3
    ]
    return Problem(**settings), options


@pytest.mark.parametrize(
    "index", [pytest.param(n, marks=[pytest.mark.slow] * (n > 2)) for n in range(35)]
)
def test_a_generated_problem_plays_as_in_the_engine(index):
    problem, options = generated(index)
    assert_plays_as_the_engine(problem, range(2), **options)


@pytest.mark.slow
def test_the_papers_model_plays_as_in_the_engine():
    assert_plays_as_the_engine(Problem(delay=100, horizon=300), [0])


def instances_of(problem, count):
    keys = jax.random.split(jax.random.key(0), count)
    return jax.tree.map(np.asarray, jax.vmap(make(problem).reset)(keys)[1].instance)


def assert_same_law(ours, engines):
    """Of two samples of things that can be hashed."""
    kinds = sorted({*ours, *engines})
    table = [[sample.count(kind) for kind in kinds] for sample in (ours, engines)]
    assert stats.chi2_contingency(table).pvalue > 1e-3


@pytest.mark.slow
def test_drawn_instances_follow_the_engines_laws():
    problem = scenario("small-v0").replace(n_arms=4)
    ours = instances_of(problem, 6000)
    engines = [problem.instance(seed) for seed in range(6000)]
    assert_same_law([own.tobytes() for own in ours.local], [own.local.tobytes() for own in engines])
    assert_same_law(
        [(*rates[1], delay) for rates, delay in zip(ours.rates, ours.delay, strict=True)],
        [(*own.problem.periods, own.problem.delay) for own in engines],
    )
    assert stats.kstest(ours.means.ravel(), "uniform").pvalue > 1e-3
    others = [ours.delay, ours.rates[:, 1].sum(axis=1), *ours.local[:, 0].T]
    assert np.abs(np.corrcoef([*ours.means.T, *others])[:4] - np.eye(4, 10)).max() < 0.05


@pytest.mark.slow
def test_local_sets_among_many_arms_follow_the_engines_law():
    problem = Problem(horizon=5)
    ours = instances_of(problem, 200).local
    engines = np.array([problem.instance(seed).local for seed in range(200)])
    assert (ours.sum(axis=2) == 30).all() and ours.any(axis=1).all()
    assert_same_law(*(own.sum(axis=1).ravel().tolist() for own in (ours, engines)))


@pytest.mark.slow
def test_its_own_draws_have_the_stated_laws():
    means, rates, step = [0.3, 0.6], [0.2, 0.7], 0.01
    drifting = {"payoff": {"use": "drift", "step": step}, "means": means, "arms_per_agent": 2}
    env = make(rates=rates, activation="random", stacked=True, **drifting)

    def first_slot(key):
        for_reset, for_step = jax.random.split(key)
        before = env.reset(for_reset)[1]
        return before.active, env.step(for_step, before, np.arange(2))[1]

    decided, after = jax.vmap(first_slot)(jax.random.split(jax.random.key(0), 40_000))
    np.testing.assert_allclose(
        [decided.mean(axis=0), after.active.mean(axis=0)], [rates] * 2, 0, 0.01
    )
    np.testing.assert_allclose(after.last_reward.sum(axis=0) / decided.sum(axis=0), means, 0, 0.02)
    steps = (after.instance.means - np.array(means))[after.active.any(axis=1)] / step
    assert stats.kstest(steps.ravel(), "norm").pvalue > 1e-3
