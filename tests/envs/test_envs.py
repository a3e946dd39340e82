"""The four forms of the environment: their libraries' own tests, and their agreement."""

import copy
import pickle
import warnings

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import SMALL, allowed_reward, varied_problems
from hypothesis import example, given
from hypothesis import strategies as st
from pettingzoo import test as zoo
from pettingzoo.test.state_test import state_test as check_state

import fccma2b_env
from fccma2b_env import evaluate, parallel_env, vector_env

pytestmark = pytest.mark.filterwarnings("error")

ID = "fccma2b/FCCMA2B-v0"
MODES = pytest.mark.parametrize("mode", ["flat", "dict"])
ALL_ON = SMALL | {
    "jitter": 2,
    "loss": 0.1,
    "noise": 0.2,
    "malicious": {1: "flip"},
    "by_sender": True,
}
SETTINGS = pytest.mark.parametrize("settings", [SMALL, ALL_ON | {"sharing": "on-demand"}])
FIRST_ARMS = {"agent_0": 0, "agent_1": 1, "agent_2": 1}


@MODES
@SETTINGS
def test_pettingzoo_parallel(mode, settings):
    def make():
        return parallel_env(observation_mode=mode, **settings)

    zoo.parallel_api_test(make(), num_cycles=1000)
    zoo.parallel_api_test(make(), num_cycles=50)
    zoo.parallel_seed_test(make)


@MODES
@SETTINGS
def test_pettingzoo_aec(mode, settings):
    def make():
        return fccma2b_env.env(observation_mode=mode, **settings)

    if mode == "dict":  # PettingZoo 1.26 warns of every observation that is a dict
        warnings.filterwarnings("ignore", "Observation (is not|space for each)")
    zoo.api_test(make(), num_cycles=1000)
    zoo.seed_test(make)
    check_state(make(), parallel_env(observation_mode=mode, **settings))


def test_pettingzoo_max_cycles():
    zoo.max_cycles_test(fccma2b_env)


@MODES
@SETTINGS
def test_gymnasium(mode, settings):
    check_env(
        gymnasium.make(ID, observation_mode=mode, learner=1, **settings).unwrapped,
        skip_render_check=True,
    )


@pytest.mark.skipif(not hasattr(pettingzoo, "make"), reason="PettingZoo has a registry from 1.27")
def test_pettingzoo_make():
    assert isinstance(pettingzoo.make("aec", ID, **SMALL), pettingzoo.AECEnv)
    assert pettingzoo.make("parallel", ID, max_cycles=7, **SMALL).max_cycles == 7


def arm_for(observation, agent):
    """A rule that depends on all that the agent knows, so that a wrong observation shows."""
    known = observation["counts"] @ np.arange(1, 1 + len(observation["counts"]))
    return int(known + 7 * observation["means"].sum() + observation["slot"][0] + agent) % len(
        observation["counts"]
    )


class Follower:
    def __init__(self, context):
        self.index = context.index

    def act(self, observation):
        return arm_for(observation, self.index)


def through_parallel(seed, **options):
    env = parallel_env(**options)
    observations, _ = env.reset(seed=seed)
    paid = np.zeros(env.num_agents)
    while env.agents:
        observations, rewards, *_ = env.step(
            {a: arm_for(observations[a], j) for j, a in enumerate(env.agents)}
        )
        paid += list(rewards.values())
    return paid, env.last_episode


def through_aec(seed, **options):
    env = fccma2b_env.env(**options)
    env.reset(seed=seed)
    paid = np.zeros(env.num_agents)
    for name in env.agent_iter():
        observation, reward, terminated, truncated, info = env.last()
        agent = env.possible_agents.index(name)
        paid[agent] += reward
        assert terminated or truncated or info["active"] or not env.stats().pulls.any()
        env.step(None if terminated or truncated else arm_for(observation, agent))
    return paid, env.last_episode


def through_gymnasium(seed, **options):
    paid = np.zeros(options["n_agents"])
    for agent in range(len(paid)):
        env = gymnasium.make(
            ID, learner=agent, teammates=Follower, disable_env_checker=True, **options
        )
        (observation, _), ending, steps = env.reset(seed=seed), (False, False), 0
        while not any(ending):
            observation, reward, *ending, _ = env.step(arm_for(observation, agent))
            paid[agent] += reward
            steps += 1
        assert steps == max(1, env.unwrapped.stats().pulls[agent].sum())
    return paid, env.unwrapped.last_episode


def through_vector(seed, **options):
    env, n_agents = vector_env(2, **options), options["n_agents"]
    (observations, _), paid = env.reset(seed=[seed + 1, seed]), 0
    while env.last_episode is None:
        rows = [
            {part: value[row] for part, value in observations.items()}
            for row in range(env.num_envs)
        ]
        observations, rewards, *_ = env.step(
            [arm_for(seen, row % n_agents) for row, seen in enumerate(rows)]
        )
        paid += rewards
    return paid[n_agents:], env.last_episode[1]


@pytest.mark.slow
@given(
    varied_problems(),
    st.integers(0, 999),
    st.sampled_from(["earned", "observed", "team"]),
    st.sampled_from([None, 6]),
)
@example(SMALL | {"n_agents": 3}, 0, "earned", None)
@example(SMALL | {"n_agents": 3, "periods": [2, 10**9, 3]}, 0, "team", None)
@example(SMALL | {"n_agents": 3, "periods": 10**9}, 0, "team", None)
def test_all_forms_play_the_same_episode(settings, seed, reward_mode, max_cycles):
    options = settings | {
        "observation_mode": "dict",
        "reward_mode": allowed_reward(reward_mode, settings),
        "max_cycles": max_cycles,
    }
    paid, totals = through_parallel(seed, **options)
    for form in (through_aec, through_gymnasium, through_vector):
        other_paid, other_totals = form(seed, **options)
        assert other_paid == pytest.approx(paid), form
        np.testing.assert_equal(vars(other_totals), vars(totals))


def test_the_flat_observation_holds_the_dict_one():
    envs = [parallel_env(observation_mode=mode, **ALL_ON) for mode in ("flat", "dict")]
    steps, rng = [env.reset(seed=3) for env in envs], np.random.default_rng(0)

    def scaled(counts):
        return np.log1p(counts) / np.log1p(3 * 200)

    while envs[0].agents:
        actions = {a: rng.integers(3) for a in envs[0].agents}
        steps = [env.step(actions) for env in envs]
        for name, seen in steps[1][0].items():
            parts = [
                seen["means"],
                scaled(seen["counts"]),
                seen["local"],
                seen["active"],
                (seen["slot"] - 1) / 200,
            ]
            parts += [(seen["last_arm"] + 1) / 3, seen["last_reward"], seen["last_observed"]]
            parts += [np.hstack([seen["sender_means"], scaled(seen["sender_counts"])]).ravel()]
            np.testing.assert_allclose(steps[0][0][name], np.concatenate(parts), atol=1e-6)
            assert steps[0][0][name] in envs[0].observation_space(name)
            assert list(seen) == list(envs[1].observation_space(name))
    rows = [flat[:14] for flat in steps[0][0].values()]
    np.testing.assert_allclose(envs[0].state(), np.concatenate([SMALL["means"], *rows]))


def test_the_aec_form_pays_at_once_and_teaches_at_the_slots_end():
    env = fccma2b_env.env(
        means=[1.0], n_agents=2, periods=5, message_cost=0.25, observation_mode="dict"
    )
    env.reset(seed=0)
    assert env.observe("agent_0")["slot"] == 5
    env.step(0)
    assert env.rewards == {"agent_0": 0.75, "agent_1": 0} and env.observe("agent_1")["counts"] == 0
    env.step(0)
    assert (env.observe("agent_1")["counts"], env.observe("agent_1")["slot"]) == (2, 10)


def test_vector_copies_play_the_seeds_of_evaluate_and_reset_themselves():
    options = {"n_arms": 4, "n_agents": 2, "horizon": 3, "periods": [1, 2]}
    env, single = vector_env(3, **options), parallel_env(**options)
    seeds = evaluate("random", runs=3, seed=5, **options).seeds
    env.reset(seed=5)
    assert [instance.seed for instance in env.instances] == seeds.tolist()
    single.reset(seed=seeds[2])
    for slot in (1, 2, 3):
        observations, _, terminated, truncated, infos = env.step(np.ones(6, dtype=np.int32))
        expected, *_, single_infos = single.step(dict.fromkeys(single.agents, 1))
        np.testing.assert_equal(observations[4:], list(expected.values()))
        assert infos["active"][4:].tolist() == [info["active"] for info in single_infos.values()]
        assert (terminated == (slot == 3)).all() and not truncated.any()
    observations, rewards, terminated, _, _ = env.step(np.ones(6, dtype=int))
    assert not rewards.any() and not terminated.any() and observations in env.observation_space
    np.testing.assert_equal(observations[4:], list(single.reset()[0].values()))
    assert env.last_episode[2].regret == single.last_episode.regret


def test_max_cycles_truncates_and_the_horizon_terminates():
    for max_cycles, slots, ending in ((4, 4, (False, True)), (200, 200, (True, False))):
        env = parallel_env(max_cycles=max_cycles, **SMALL)
        env.reset(seed=0)
        last = [env.step(FIRST_ARMS) for _ in range(slots)][-1]
        assert (last[2]["agent_2"], last[3]["agent_2"]) == ending and env.agents == []


@MODES
def test_what_a_step_returned_never_changes(mode):
    env = parallel_env(observation_mode=mode, **SMALL)
    kept = [env.reset(seed=0), env.step(FIRST_ARMS), vars(env.stats())]
    before = copy.deepcopy(kept)
    for _ in range(30):
        for returned in env.step(FIRST_ARMS):
            returned.clear()
    assert env.step(FIRST_ARMS)[2] == dict.fromkeys(FIRST_ARMS, False)
    np.testing.assert_equal(kept, before)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(
    "settings", [SMALL, SMALL | {"delay": 60, "jitter": 3}, ALL_ON | {"sharing": "on-demand"}]
)
@pytest.mark.parametrize(
    ("make", "action"),
    [
        (parallel_env, FIRST_ARMS),
        (fccma2b_env.env, 1),
        (lambda **settings: gymnasium.make(ID, teammates="solo-ucb", **settings).unwrapped, 0),
        (lambda **settings: vector_env(2, **settings), [0, 1, 1] * 2),
    ],
)
def test_a_copy_keeps_the_episode_and_its_messages_in_flight(make, action, settings, clone):
    def go_on(env):
        return [env.step(action) or env.last() for _ in range(100)]

    env = make(**settings)
    env.reset(seed=1)
    for _ in range(22):
        env.step(action)
    twin = clone(env)
    expected = go_on(env)
    del env
    np.testing.assert_equal(go_on(twin), expected)


@pytest.mark.parametrize("steps", [3, 4])
def test_a_copy_of_the_vector_form_goes_on_between_episodes(steps):
    env = vector_env(2, n_arms=2, n_agents=1, horizon=3)
    env.reset(seed=0)
    for _ in range(steps):
        env.step([0, 0])
    twin = pickle.loads(pickle.dumps(env))
    for _ in range(5):
        env.step([0, 0]), twin.step([0, 0])
    assert [each.seed for each in twin.instances] == [each.seed for each in env.instances]


def test_unseeded_copies_differ_and_a_seed_fixes_later_episodes():
    env = parallel_env(**SMALL)
    twins = [pickle.loads(pickle.dumps(env)) for _ in range(2)]

    def rewards(env, seed=None):
        env.reset(seed=seed)
        return [env.step(FIRST_ARMS)[1]["agent_1"] for _ in range(200)]

    assert rewards(twins[0]) != rewards(twins[1])
    one, other = ([rewards(twin, 7), rewards(twin), rewards(twin)] for twin in twins)
    assert one == other and one[0] != one[1] != one[2] and one[1] != rewards(env, 8)


@pytest.mark.parametrize(
    "bad", [-1, 3, 1.5, 1.0, "1", None, True, 2**70, np.array([0, 1]), np.float32(1)]
)
def test_a_bad_action_raises_and_changes_nothing(bad):
    settings = SMALL | {"periods": 1}
    forms = [
        (parallel_env(**settings), FIRST_ARMS, FIRST_ARMS | {"agent_2": bad}),
        (fccma2b_env.env(**settings), 1, bad),
        (gymnasium.make(ID, **settings).unwrapped, 1, bad),
    ]
    if type(bad) in (int, float, bool):
        forms.append((vector_env(2, **settings), [1] * 6, [1] * 5 + [bad]))
    for env, good, wrong in forms:
        env.reset(seed=0)
        twin = copy.deepcopy(env)
        with pytest.raises(ValueError, match=r"agent_\d.* chose .* 0 to 2|must be 6 integers"):
            env.step(wrong)
        for _ in range(10):
            np.testing.assert_equal(env.step(good) or env.last(), twin.step(good) or twin.last())


def test_actions_that_are_missing_unknown_or_ignored():
    env = parallel_env(**SMALL)
    env.reset(seed=0)
    env.step({"agent_0": np.array([2]), "agent_1": "asleep", "agent_2": 99})
    with pytest.raises(ValueError, match="agent_0 decides in slot 2, but its action is missing"):
        env.step({"agent_1": 0})
    with pytest.raises(ValueError, match="Did you mean 'agent_"):
        env.step({"agent_0": 0, "agent1": 0})
    assert env.stats().pulls.tolist() == [[0, 0, 1], [0] * 3, [0] * 3]


def test_steps_out_of_order_and_misspelt_options():
    tiny = {"n_arms": 1, "n_agents": 1, "horizon": 1}
    for env, action in (
        (parallel_env(**tiny), {"agent_0": 0}),
        (fccma2b_env.env(**tiny), 0),
        (gymnasium.make(ID, **tiny).unwrapped, 0),
    ):
        with pytest.raises(RuntimeError, match=r"Call reset\(\) first"):
            env.step(action)
        env.reset()
        env.step(action)
        if isinstance(env, pettingzoo.AECEnv):
            env.step(None)
        with pytest.raises(RuntimeError, match="has ended"):
            env.step(action)
    with pytest.raises(TypeError, match="Did you mean 'reward_mode'"):
        parallel_env(rewardmode="team")
    with pytest.raises(ValueError, match="seed"):
        parallel_env().reset(seed=-1)


def test_what_sizes_the_buffers_cannot_be_changed():
    for env, name in (
        (parallel_env(), "by_sender"),
        (parallel_env(), "problem"),
        (vector_env(2), "n_copies"),
    ):
        with pytest.raises(AttributeError, match="cannot be changed"):
            setattr(env, name, getattr(env, name))


FORMS = {
    "parallel": (parallel_env, FIRST_ARMS),
    "aec": (fccma2b_env.env, 1),
    "gymnasium": (lambda **settings: gymnasium.make(ID, **settings).unwrapped, 0),
    "vector": (lambda **settings: vector_env(1, **settings), [0, 1, 1]),
}
EVERY_FORM = pytest.mark.parametrize(("make", "action"), FORMS.values(), ids=FORMS)


def seed_of(env):
    return env.instances[0].seed if hasattr(env, "instances") else env.instance.seed


@EVERY_FORM
def test_clones_of_a_reset_environment_differ_but_one_from_mid_episode_goes_on(make, action):
    def next_seeds():
        clones = [pickle.loads(pickle.dumps(env)), copy.deepcopy(env)]
        assert {seed_of(clone) for clone in clones} == {seed_of(env)}
        return {(clone.reset(), seed_of(clone))[1] for clone in clones}

    env = make(**SMALL | {"periods": 2})
    env.reset(seed=0)
    assert len(next_seeds()) == 2
    env.step(action)
    assert next_seeds() == {(env.reset(), seed_of(env))[1]}


@EVERY_FORM
def test_a_seed_seeds_np_random_and_metadata_is_not_shared(make, action):
    one, other = make(**SMALL), make(**SMALL)
    draws = []
    for env, seed in ((one, 1), (other, 1), (one, 1), (one, 2)):
        env.reset(seed=seed)
        draws.append(env.np_random.random())
    assert draws[0] == draws[1] == draws[2] != draws[3]
    one.metadata["render_modes"].append("smell")
    assert all("smell" not in form(**SMALL).metadata["render_modes"] for form, _ in FORMS.values())


@EVERY_FORM
def test_a_reset_option_that_names_a_setting_is_refused(make, action):
    make(**SMALL).reset(options={"options": 1})
    with pytest.raises(ValueError, match="option delay"):
        make(**SMALL).reset(options={"delay": 3})


def test_an_assigned_generator_drives_gymnasiums_unseeded_episodes():
    def seeds(generator_seed):
        env = gymnasium.make(ID, **SMALL).unwrapped
        env.np_random = np.random.default_rng(generator_seed)
        return [(env.reset(), seed_of(env))[1] for _ in range(2)]

    assert seeds(0) == seeds(0) and len({*seeds(0), *seeds(1)}) == 4


def test_gymnasiums_make_vec_leaves_the_other_forms_alone():
    gymnasium.make_vec(ID, 2, "sync", **SMALL).close()
    assert "autoreset_mode" not in parallel_env().metadata


def test_pettingzoo_aec_when_nobody_ever_decides():
    zoo.api_test(fccma2b_env.env(**SMALL | {"periods": 1000}), num_cycles=10)
