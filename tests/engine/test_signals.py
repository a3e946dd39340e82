"""Symbols, restricted channels, observations without running totals, and the common reward."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import assert_same_runs, play, problems, without_distortion
from hypothesis import given
from hypothesis import strategies as st
from naive import Naive, graph_of
from pettingzoo.test import api_test, parallel_api_test

import fccma2b_env
from fccma2b_env import Problem, compiled_policy, evaluate, parallel_env, vector_env, with_sharing
from fccma2b_env.policy import send

pytestmark = pytest.mark.slow


class Signaller:
    """The naive twin of an agent whose action is a signal."""

    def __init__(self, voice, neighbours):
        self.voice, self.neighbours, self.inbox, self.symbol = voice, neighbours, {}, 0

    def after_pull(self, observation):
        if self.symbol:
            self.voice.send(self.symbol, observation["last_arm"][0], to=self.neighbours)

    def on_message(self, message, observation):
        if message.sent_slot >= self.inbox.get(message.sender, (0,))[0]:
            self.inbox[message.sender] = message.sent_slot, message.kind, message.arm


@given(problems(), st.integers(0, 2**32), st.booleans(), st.booleans(), st.booleans())
def test_the_options_agree_with_the_naive_simulator(settings, seed, signals, totals, is_common):
    options = {"action_mode": "signal", "n_symbols": 3} if signals else {}
    options |= {"running_totals": totals, "common_reward": is_common, "observation_mode": "dict"}
    options["reward_mode"] = "earned"
    if signals:  # a liar's symbols are refused, and noise is not
        settings = without_distortion(settings) | {"noise": settings.get("noise", 0)}
        settings.pop("feedback_delay", None)  # symbols are refused with it
    env, n_agents = parallel_env(**settings, **options), settings["n_agents"]
    observations, _ = env.reset(seed=seed)
    naive = Naive(settings, env.instance, ["own"] * n_agents if signals else None)
    for agent in naive.agents if signals else ():
        neighbours = sorted(set(graph_of(settings, n_agents).neighbors(agent)) - {agent})
        naive.speakers[agent] = Signaller(naive.voices[agent], neighbours)
    rng = np.random.default_rng(seed)
    while env.agents:
        arms, symbols = rng.integers([[settings["n_arms"]], [4]], size=(2, n_agents)).tolist()
        for agent in naive.deciders():
            naive.known[agent] = naive.known[agent] if totals else []
            if signals:
                naive.speakers[agent].inbox, naive.speakers[agent].symbol = {}, symbols[agent]
        actions = [*zip(arms, symbols, strict=True)] if signals else arms
        observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        paid = naive.step(arms, "earned")
        assert [*rewards.values()] == pytest.approx(
            [np.mean(paid)] * n_agents if is_common else paid
        )
        for agent, seen in enumerate(observations.values()):
            expected = naive.observation(agent)
            if signals:
                notes = [naive.speakers[agent].inbox.get(j, (0, 0, -1)) for j in naive.agents]
                _, expected["inbox_symbol"], expected["inbox_arm"] = zip(*notes, strict=True)
            for part, value in seen.items():
                assert np.abs(value - expected[part]).max() < 1e-12, (part, naive.slot)
    assert (env.stats().messages, env.stats().numbers) == (naive.messages, naive.numbers)


def test_every_mode_encodes_the_inbox():
    seen = {}
    for mode in ("dict", "flat", "arms"):
        options = {"action_mode": "signal", "n_symbols": 2, "observation_mode": mode}
        env = parallel_env(n_arms=3, n_agents=4, **options)
        env.reset(seed=0)
        actions = dict(zip(env.agents, [(0, 1), (2, 2), (2, 2), (1, 1)], strict=True))
        seen[mode] = env.step(actions)[0]["agent_0"]
    assert seen["dict"]["inbox_symbol"].tolist() == [0, 2, 2, 1]
    assert seen["dict"]["inbox_arm"].tolist() == [-1, 2, 2, 1]
    assert seen["flat"][-8:] == pytest.approx([0, 1, 1, 0.5, 0, 1, 1, 2 / 3])
    assert seen["arms"][:, 9:] == pytest.approx(np.array([[0, 0], [1 / 2, 0], [0, 2 / 3]]))
    assert env.action_space("agent_0").nvec.tolist() == [3, 3]


class Echo:
    """Its action depends on its inbox, and on what is new."""

    action_mode, n_symbols, running_totals = "signal", 3, False

    def __init__(self, context):
        pass

    def act(self, seen):
        mixed = sum(
            seen[part].sum(axis=-1) for part in ("inbox_symbol", "inbox_arm", "counts", "slot")
        )
        return np.stack([mixed % 4, mixed // 2 % 4], axis=-1)


class BatchedEcho(Echo):
    batched = True


ECHOING = Problem(n_arms=4, periods=[1, 2, 3], network="line", horizon=40, message_cost=0.1)
OPTIONS = {"action_mode": "signal", "n_symbols": 3, "running_totals": False, "common_reward": True}


def test_all_four_forms_and_both_kinds_of_policy_play_the_same():
    result = evaluate(Echo, ECHOING, runs=2)
    assert_same_runs(result, evaluate(BatchedEcho, ECHOING, runs=2))
    seed, options = (
        int(result.seeds[0]),
        OPTIONS | {"observation_mode": "dict", "reward_mode": "regret"},
    )
    assert play(Echo, ECHOING, seed, **OPTIONS)[0].regret == result.regret[0]
    share = pytest.approx(-result.regret_with_cost[0] / 3)

    vector, total = vector_env(1, ECHOING, **options), 0
    seen, _ = vector.reset(seed=[seed])
    for _ in range(40):
        seen, rewards, *_ = vector.step(Echo(None).act(seen))
        total += rewards[2]
    assert total == share

    turns, total = fccma2b_env.env(ECHOING, **options), 0
    turns.reset(seed=seed)
    for name in turns.agent_iter():
        seen, reward, is_over, _, _ = turns.last()
        total += reward * (name == "agent_2")
        turns.step(None if is_over else Echo(None).act(seen))
    assert total == share

    single = gymnasium.make("fccma2b/FCCMA2B-v0", problem=ECHOING, teammates=Echo, **options)
    (seen, _), total = single.reset(seed=seed), 0
    for _ in range(40):
        seen, reward, *_ = single.step(Echo(None).act(seen))
        total += reward
    assert total == share


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", ["flat", "arms", "dict"])
def test_the_libraries_checkers_pass(mode):
    options = OPTIONS | {"observation_mode": mode}
    parallel_api_test(parallel_env(ECHOING, **options))
    api_test(fccma2b_env.env(ECHOING, **options))
    check_env(gymnasium.make("fccma2b/signal-v0", **options).unwrapped, skip_render_check=True)


@compiled_policy
class Noter:
    kind: int = 1
    arm_shift: int = 0
    times: int = 1

    sharing = "own"

    def choose(self, view):
        return 1

    def after_pull(self, view):
        for _ in range(self.times):
            send(view, self.kind, view.last_arm + self.arm_shift, to=view.neighbours)


class Smuggler:
    sharing = "own"

    def __init__(self, context, call):
        self.context, self.call = context, call

    def act(self, observation):
        return 0

    def after_pull(self, observation):
        self.call(self.context)


def smuggler(call):
    return fccma2b_env.policy.registry.as_policy(Smuggler, {"call": call})


SYMBOLS = ECHOING.replace(channel="symbols", n_symbols=3)


@pytest.mark.parametrize("problem", [SYMBOLS, ECHOING.replace(channel="none")])
def test_protocols_are_silent_on_a_restricted_channel(problem):
    silent = evaluate("thompson", ECHOING, sharing="none")
    assert_same_runs(evaluate("thompson", problem), silent)
    assert_same_runs(evaluate(with_sharing("thompson", "doubling"), problem), silent)


def test_a_symbol_may_be_an_action_or_a_note():
    assert_same_runs(evaluate(Echo, SYMBOLS), evaluate(Echo, ECHOING))
    assert evaluate(Noter, SYMBOLS, runs=1).messages == [40 + 2 * 20 + 13]


@pytest.mark.parametrize(
    ("policy", "problem", "message"),
    [
        (Noter(kind=4), SYMBOLS, "only symbols"),
        (Noter(arm_shift=1), SYMBOLS, "only symbols"),
        (Noter(times=2), SYMBOLS, "only symbols"),
        (smuggler(lambda context: context.share()), SYMBOLS, "only symbols"),
        (
            smuggler(lambda context: context.send(1, 0, [0.5], context.neighbours)),
            SYMBOLS,
            "only symbols",
        ),
        (smuggler(lambda context: context.send(1, 0)), SYMBOLS, "all neighbours"),
        (Noter(), ECHOING.replace(channel="none"), "carries nothing"),
        (Echo, SYMBOLS.replace(n_symbols=2), "carries 2 symbols"),
        (BatchedEcho, ECHOING.replace(channel="none"), "carries nothing"),
        ("local-news", SYMBOLS, "the channel carries any message"),
    ],
)
def test_anything_else_is_refused(policy, problem, message):
    with pytest.raises(ValueError, match=message):
        evaluate(policy, problem, runs=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action_mode": "signal"}, "needs n_symbols"),
        ({"n_symbols": 2}, "n_symbols needs"),
        ({"channel": "symbols"}, "needs n_symbols"),
        ({"channel": "none", "sharing": "periodic"}, "carries no observations"),
        ({"problem": "signal-v0", "action_mode": "broadcast"}, "carries 8 symbols"),
        ({"teammates": "thompson"}, "Gymnasium form"),
    ],
)
def test_options_without_meaning_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        vector_env(2, **options)


def test_a_bad_symbol_and_a_policy_for_other_observations_are_refused():
    env = parallel_env(SYMBOLS, action_mode="signal", running_totals=False, observation_mode="dict")
    env.reset(seed=0)
    with pytest.raises(ValueError, match="a symbol from 1 to 3"):
        env.step({"agent_0": (0, 4)})
    with pytest.raises(ValueError, match="running_totals=True"):
        fccma2b_env.make_agents("thompson", env)


def test_same_step_keeps_the_final_state():
    same, later = (vector_env(2, ECHOING, autoreset_mode=mode) for mode in ("SameStep", "NextStep"))
    same.reset(seed=0), later.reset(seed=0)
    for _ in range(40):
        infos, _ = (env.step(np.ones(6, int))[-1] for env in (same, later))
    assert (infos["final_state"][::3] == later.state()).all() and (
        same.state() != later.state()
    ).any()


class Forgetful:
    running_totals = np.False_

    def __init__(self, context):
        self.context = context

    def act(self, observation):
        self.context.record("seen", observation["counts"].sum())
        return 0


def test_an_agent_without_totals_has_no_stand_in_for_its_answer():
    result = evaluate(Forgetful, n_arms=2, n_agents=1, horizon=10, runs=2)
    assert (result.records["seen"] == 1).all() and np.isnan(result.wrong).all()


def test_totals_that_are_dropped_too_late_are_refused():
    class Late(Forgetful):
        running_totals = True

        def __init__(self, context):
            self.context, self.running_totals = context, False

    with pytest.raises(TypeError, match="Set it on the class"):
        evaluate(Late, n_arms=2, n_agents=1, horizon=3, runs=1)


def test_batched_symbols_pass_under_noise_and_not_from_a_liar():
    class Talker:
        batched, action_mode, n_symbols = True, "signal", 2

        def __init__(self, context):
            self.actions = np.ones((context.n_rows, 2), int)

        def act(self, observations):
            return self.actions

    settings = {"n_arms": 2, "n_agents": 2, "horizon": 5, "runs": 2}
    assert evaluate(Talker, noise=0.3, **settings).messages.tolist() == [10, 10]
    with pytest.raises(ValueError, match="note"):
        evaluate(Talker, malicious={0: "flip"}, **settings)
