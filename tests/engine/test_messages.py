"""Messages that policies send: against the naive simulator, the protocols and worked examples."""

import contextlib
import copy
import dataclasses
import functools
import pickle
from types import SimpleNamespace

import gymnasium
import networkx as nx
import numpy as np
import pytest
from helpers import SMALL, assert_same_runs, dask_client, play, problems, without_distortion
from hypothesis import given, settings
from hypothesis import strategies as st
from naive import Naive, graph_of
from pettingzoo import test as zoo
from speakers import (
    AnsweringChatter,
    Chatter,
    CompiledChatter,
    CompiledOnDemand,
    Immediate,
    OnDemand,
)

import fccma2b_env
from baselines import AAELCB
from fccma2b_env import (
    Problem,
    Study,
    compiled_policy,
    evaluate,
    make_agents,
    parallel_env,
    run_study,
    vector_env,
    with_sharing,
)
from fccma2b_env.engine.comms import pool
from fccma2b_env.policy import SHARED, send, share

ID = "fccma2b/FCCMA2B-v0"
PROTOCOLS = ["immediate", "none", "periodic", "doubling", "on-demand"]
UNEVEN = Problem(n_arms=6, periods=[1, 2, 3, 7], horizon=150)
ROUGH = UNEVEN.replace(network="ring", jitter=1, loss=0.1, malicious={1: "own"})


def assert_same_totals(totals, naive):
    assert (totals.messages, totals.numbers) == (naive.messages, naive.numbers)
    assert totals.hops == naive.hops
    assert totals.agent_regret == pytest.approx(naive.regret)


@given(problems(), st.integers(0, 999), st.data())
def test_speaking_policies_agree_with_the_naive_simulator(problem, seed, data):
    problem = without_distortion(problem)
    kinds = st.tuples(
        st.sampled_from([Chatter, AnsweringChatter]), st.sampled_from(["own"] * 9 + PROTOCOLS)
    )
    team = [data.draw(kinds) for _ in range(problem["n_agents"])]
    log, naive_log = [], []
    env = parallel_env(observation_mode="dict", **problem)
    observations, _ = env.reset(seed=seed)
    policies = [with_sharing(functools.partial(cls, log=log, seed=seed), p) for cls, p in team]
    agents = make_agents(policies, env)
    naive = Naive(problem, env.instance, [protocol for _, protocol in team])
    for index, (cls, _) in enumerate(team):
        context = SimpleNamespace(index=index, n_arms=problem["n_arms"], n_agents=len(team))
        naive.speakers[index] = cls(context, naive_log, seed, naive.voices[index])

    while env.agents:
        deciders = [index for index in naive.agents if naive.decides(index)]
        names = [env.agents[index] for index in reversed(deciders)]  # the order must not matter
        observations, rewards, *_ = env.step({a: agents[a].act(observations[a]) for a in names})
        paid = naive.step({index: naive.speakers[index].act(None) for index in deciders}, "masked")
        assert list(rewards.values()) == pytest.approx(paid)
    assert [event for event, _ in log] == [event for event, _ in naive_log]
    for (event, seen), (_, expected) in zip(log, naive_log, strict=True):
        assert np.abs(seen - expected).max() < 1e-9, event
    for index, seen in enumerate(observations.values()):
        assert seen["means"] == pytest.approx(naive.observation(index)["means"])
    assert_same_totals(env.stats(), naive)


@settings(max_examples=60)
@given(problems(), st.integers(0, 999), st.sampled_from(["broadcast", "address"]))
def test_action_modes_agree_with_the_naive_simulator(problem, seed, mode):
    env = parallel_env(observation_mode="dict", action_mode=mode, **problem)
    env.reset(seed=seed)
    rng, n_agents = np.random.default_rng(seed), problem["n_agents"]
    naive = Naive(problem, env.instance, ["own"] * n_agents)
    while env.agents:
        actions = [rng.integers(env.action_space(name).nvec) for name in env.agents]
        marks = [np.broadcast_to(action[1:], n_agents) for action in actions]
        audiences = [[k for k in naive.agents if marks[j][k] and k != j] for j in naive.agents]
        observations, rewards, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        paid = naive.step([int(action[0]) for action in actions], "masked", audiences)
        assert list(rewards.values()) == pytest.approx(paid)
        for agent, (name, seen) in enumerate(observations.items()):
            assert seen in env.observation_space(name)
            for part, value in seen.items():
                assert np.abs(value - naive.observation(agent)[part]).max() < 1e-9, part
    assert_same_totals(env.stats(), naive)


@pytest.mark.parametrize("delay", [0, 4])
@pytest.mark.parametrize(("own", "protocol"), [(Immediate, "immediate"), (OnDemand, "on-demand")])
def test_a_users_policy_can_be_a_built_in_protocol(own, protocol, delay):
    theirs, ours = (
        evaluate(policy, UNEVEN, delay=delay, sharing=protocol, runs=4)
        for policy in (own, "aae-lcb")
    )
    assert_same_runs(theirs, ours)
    assert_same_runs(evaluate(with_sharing("aae-lcb", protocol), UNEVEN, delay=delay, runs=4), ours)
    if own is OnDemand:
        compiled = evaluate(CompiledOnDemand, UNEVEN, delay=delay, runs=4)
        assert (compiled.regret == ours.regret).all() and (compiled.messages == ours.messages).all()
        # The built-in protocol and the user's are one and the same to each other.
        mixed = [OnDemand, with_sharing("aae-lcb", "on-demand")] * 2
        assert_same_runs(evaluate(mixed, UNEVEN, delay=delay, runs=4), ours)


class Marker:
    """A learned policy's stand-in, whose marks depend on what it has not shared."""

    action_mode = "address"
    observation_mode = "flat"

    def __init__(self, context):
        self.context = context

    def act(self, observation):
        marks = self.context.rng.random(self.context.n_agents) < 4 * observation[-6:].sum()
        return [int(100 * observation.sum()) % 6, *marks]


def through_aec(policy, problem, seed, **options):
    env = fccma2b_env.env(problem, **options)
    env.reset(seed=seed)
    agents = make_agents(policy, env)
    for name in env.agent_iter():
        observation, _, terminated, _, _ = env.last()
        env.step(None if terminated else agents[name].act(observation))
    return env.last_episode


def through_gymnasium(policy, problem, seed, **options):
    env = gymnasium.make(ID, problem=problem, learner=3, teammates=policy[:3], **options)
    (observation, _), terminated = env.reset(seed=seed), False
    agent = make_agents(policy, env)["agent_3"]
    while not terminated:
        observation, _, terminated, *_ = env.step(agent.act(observation))
        if env.unwrapped.stats().pulls[3].sum() == 5:
            env, agent = pickle.loads(pickle.dumps((env, agent)))
    return env.unwrapped.last_episode


def through_vector(policy, problem, seed, **options):
    env = vector_env(2, problem, **options)
    observations, infos = env.reset(seed=[seed + 1, seed])
    agents = make_agents(policy, env)
    while env.last_episode is None:
        actions = np.zeros(env.action_space.shape, dtype=int)
        for row in np.flatnonzero(infos["active"]):
            is_dict = isinstance(observations, dict)
            seen = {k: v[row] for k, v in observations.items()} if is_dict else observations[row]
            actions[row] = agents[row].act(seen)
        observations, *_, infos = env.step(actions)
    return env.last_episode[1]


def through_parallel(policy, problem, seed, **options):
    return play(policy, problem, seed, **options)[0]


PLAIN_CHATTER = functools.partial(AnsweringChatter, log=[], seed=0)
DICT = {"observation_mode": "dict", "by_sender": True}
TEAMS = {
    "plain": ([PLAIN_CHATTER] * 4, DICT),
    "compiled": ([CompiledChatter()] * 4, DICT),
    "mixed": (["co-ucb", CompiledChatter(), with_sharing("imed", "doubling"), OnDemand], DICT),
    "protocols": ([with_sharing("aae-lcb", name) for name in PROTOCOLS[1:]], DICT),
    "marks": ([Marker] * 4, {"observation_mode": "flat", "action_mode": "address"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("problem", [UNEVEN, ROUGH], ids=["plain", "rough"])
@pytest.mark.parametrize("name", TEAMS)
def test_every_path_plays_the_same_run(name, problem):
    team, options = TEAMS[name]
    result = evaluate(team, problem, runs=2)
    assert result.messages.all()
    for form in (through_parallel, through_aec, through_gymnasium, through_vector):
        totals = form(team, problem, int(result.seeds[1]), **options)
        for total in ("regret", "agent_regret", "messages", "numbers", "hops"):
            np.testing.assert_equal(
                getattr(totals, total), getattr(result, total)[1], form.__name__
            )


@pytest.mark.slow
@pytest.mark.parametrize("on_dask", [False, True])
def test_workers_play_the_same_runs(tmp_path, on_dask):
    # Each worker compiles each rule anew, and the mixed team has every kind of policy.
    policies = {name: TEAMS[name][0] for name in (["mixed"] if on_dask else TEAMS)}
    study = Study(problem=ROUGH, policies=policies, runs=4)
    with dask_client() if on_dask else contextlib.nullcontext() as client:
        results = run_study(study, tmp_path, workers=None if on_dask else 2, client=client)
    for name, team in policies.items():
        assert_same_runs(results.result(name), evaluate(team, ROUGH, runs=4))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda both: pickle.loads(pickle.dumps(both))])
def test_an_environment_and_its_agents_copy_with_messages_in_flight(clone):
    team, problem = TEAMS["mixed"][0], ROUGH.replace(link_delay=9)
    env = parallel_env(problem, **DICT)
    observations, _ = env.reset(seed=1)
    agents = make_agents(team, env)
    for slot in range(problem.horizon):
        actions = {a: agents[a].act(observations[a]) for a in env.agents}  # sleepers too
        if slot % 40 == 20:
            env, agents = clone((env, agents))
        observations, *_ = env.step(actions)
    np.testing.assert_equal(vars(env.stats()), vars(play(team, problem, 1, **DICT)[0]))


class Silent:
    sharing = "own"

    def __init__(self, context):
        self.context = context

    def act(self, observation):
        return 0


def test_a_note_is_relayed_along_a_line_of_sleepers():
    heard = []

    class Relay(Silent):
        def after_pull(self, observation):
            if observation["slot"][0] == 2:
                self.context.send(7, 42, [0.5, -1e300], to=self.context.neighbours)

        def on_message(self, message, observation):
            heard.append((self.context.index, observation["slot"][0], message.sent_slot))
            assert (message.kind, message.arm, list(message.values)) == (7, 42, [0.5, -1e300])
            onward = [k for k in self.context.neighbours if k != message.sender]
            self.context.send(message.kind, message.arm, message.values, to=onward)

    links = [[0, 1, 3], [1, 2, 0], [2, 3, 70_000], [3, 4, 1]]
    result = evaluate(
        Relay, n_arms=1, network=links, periods=[2] + [10**9] * 4, horizon=70_010, runs=1
    )
    assert heard == [(1, 5, 2), (2, 5, 5), (3, 70_005, 5), (4, 70_006, 70_005)]
    assert (result.messages, result.numbers, result.hops) == (4, 16, 4)


def test_under_loss_a_later_share_repairs_a_lost_one():
    landed = []

    class Listener(Immediate):
        def on_message(self, message, observation):
            assert (message.kind, message.arm) == (SHARED, 0)
            landed.append((message.sent_slot, observation["counts"][0]))

    settings = {"local_arms": [[0], []], "horizon": 200, "loss": 0.7, "delay": 5, "jitter": 4}
    evaluate(Listener, runs=1, **settings)
    sent_slots, counts = np.array(landed).T
    assert 30 < len(landed) < 90 and (np.diff(sent_slots) < 0).any()
    assert (counts == np.maximum.accumulate(sent_slots)).all()


def test_hops_follow_the_quickest_route_with_the_fewest_links():
    class Caller(Silent):
        def after_pull(self, observation):
            self.context.send(to=[2, 3, 4])

    links = [[0, 1, 1], [1, 2, 1], [0, 2, 2], [0, 3, 9], [2, 3, 1]]
    result = evaluate(Caller, n_arms=1, network=links, periods=[1] + [9] * 4, horizon=1, runs=1)
    assert (result.messages, result.numbers, result.hops) == (3, 6, 1 + 2 + 0)


@settings(max_examples=30)
@given(problems())
def test_a_policy_is_told_what_it_declares_and_nothing_else(problem):
    class Told(Silent):
        knows = ("rates", "local_sets", "delays", "links")

    env = parallel_env(**problem)
    env.reset(seed=0)
    graph, instance = graph_of(problem, problem["n_agents"]), env.instance
    for index, agent in enumerate(make_agents(Told, env).values()):
        context = agent.context
        assert list(context.neighbours) == sorted(set(nx.neighbors(graph, index)) - {index})
        assert context.neighbours == tuple(np.flatnonzero(context.links[index]))
        np.testing.assert_equal(
            (context.rates, context.local_sets, context.delays),
            (instance.rates, instance.local, instance.delays),
        )
        assert not any(getattr(context, name).flags.writeable for name in Told.knows)
    untold = make_agents(Silent, env)["agent_0"].context
    for name in Told.knows:
        with pytest.raises(AttributeError, match=f"Silent reads context.{name} without declaring"):
            getattr(untold, name)


class Slip(Silent):
    def __init__(self, context, call):
        self.context, self.call = context, call

    def after_pull(self, observation):
        if observation["slot"][0] == 3:
            self.call(self.context)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda context: context.share(to=3), "sent to 3. A receiver is another agent"),
        (lambda context: context.send(to=[1, -1]), "sent to -1"),
        (lambda context: context.send(to=context.index), "sent to 0"),
        (lambda context: context.send(to="agent_1"), "gave 'agent_1' in to"),
        (lambda context: context.send(to=np.array([False, True, True])), "gave False in to"),
        (lambda context: context.send(to=2**64), "in to"),
        (lambda context: context.share([0, 3]), "shared arm 3. Arms are 0 to 2"),
        (lambda context: context.share(-1), "shared arm -1"),
        (lambda context: context.share(1.0), "gave 1.0 in arms"),
        (lambda context: context.send(kind=SHARED), "sent kind -1"),
        (lambda context: context.send(arm=0.5), "gave 0.5 in arm"),
        (lambda context: context.send(values=["1"]), "in values"),
        (lambda context: context.send(values=[[1.0]]), "in values"),
        (lambda context: context.send(values=[1, None]), "in values"),
    ],
)
def test_a_bad_call_names_the_policy_and_the_slot(call, message):
    policy = functools.partial(Slip, call=call)
    with pytest.raises(ValueError, match=rf"^In slot 3, Slip \(agent_0\).*{message}"):
        evaluate(policy, runs=1, **SMALL)
    env = parallel_env(**SMALL)
    env.reset(seed=0)
    make_agents(policy, env)
    with pytest.raises(ValueError, match="In slot 3, Slip"):
        for _ in range(3):
            env.step(dict.fromkeys(env.agents, 0))
    with pytest.raises(RuntimeError, match="Call reset"):  # half of that slot was played
        env.step(dict.fromkeys(env.agents, 0))


@compiled_policy
class CompiledSlip:
    to: int = 1
    arm: int = 0
    kind: int = 0
    read: int = 0
    n_values: int = 1
    echoes: bool = False

    sharing = "own"

    def choose(self, view):
        if view.slot == 3 and view.index == 0:
            share(view, (0, self.arm), self.to)
            send(view, self.kind, values=np.ones(self.n_values), to=np.array([self.to]))
        return 0 if self.read >= -1 else int(view.rates[0])

    def on_message(self, message, view):
        if message.kind != SHARED and message.values[self.read] > 0 and self.echoes:
            send(view, values=1.0, to=message.sender)


@pytest.mark.parametrize(
    ("slip", "error", "message"),
    [
        ({"to": 3}, ValueError, r"In slot 3, CompiledSlip \(agent_0\) sent to 3"),
        ({"to": -(2**40)}, ValueError, "sent to -1099511627776"),
        ({"arm": 2**32}, ValueError, "shared arm 4294967296"),
        ({"kind": -1}, ValueError, "sent kind -1"),
        ({"read": 1}, IndexError, "out of bounds"),
        ({"read": -2}, AttributeError, 'list "rates" in the policy'),
        ({"echoes": True}, RuntimeError, r"In slot 3, CompiledSlip \(agent_.*seems endless"),
        ({"n_values": 10**5}, MemoryError, r"In slot 3, CompiledSlip.*limit of 1.0 MB"),
    ],
)
def test_a_compiled_rules_slips_are_caught(slip, error, message, monkeypatch):
    monkeypatch.setattr(pool, "MAX_MESSAGE_BYTES", 10**6)
    with pytest.raises(error, match=message):
        evaluate(CompiledSlip(**slip), runs=1, **SMALL | {"delay": 0})


def test_only_a_policy_that_speaks_for_itself_can_send():
    class Quiet:
        def __init__(self, context):
            self.act = lambda observation: context.share()

    @compiled_policy
    class CompiledQuiet:
        def choose(self, view):
            share(view)
            return 0

    for policy in (Quiet, CompiledQuiet):
        for run in (evaluate, lambda policy, problem: play(policy, problem, 0)):
            with pytest.raises(ValueError, match=r'In slot 1, \w*Quiet.*sharing = "own"'):
                run(policy, Problem(**SMALL))
    with pytest.raises(ValueError, match="before slot 1"):
        evaluate(lambda context: context.send(), **SMALL)
    with pytest.raises(ValueError, match="Did you mean 'doubling'"):
        evaluate(type("Typo", (Silent,), {"sharing": "doubeling"}), **SMALL)


def test_a_protocol_speaks_in_place_of_a_policy():
    muted, silent = (evaluate(with_sharing(p, "none"), UNEVEN, runs=2) for p in (OnDemand, AAELCB))
    assert_same_runs(muted, silent)
    assert not muted.messages.any()


def test_an_arm_that_was_never_observed_is_shared_as_empty():
    result = evaluate(functools.partial(Slip, call=lambda c: c.share([1, 2, 1])), runs=1, **SMALL)
    assert (result.messages, result.numbers) == (4, 4 * 6)  # two agents decide in slot 3


def test_many_messages_in_a_slot_are_no_endless_exchange():
    class Echo(Silent):
        def after_pull(self, observation):
            self.context.send(arm=2000, to=1)
            for _ in range(5000):
                self.context.send(arm=1)

        def on_message(self, message, observation):
            if message.arm > 0:
                self.context.send(arm=message.arm - 1, to=message.sender)

    result = evaluate(Echo, n_arms=1, periods=[1, 9, 9], horizon=1, runs=1)
    assert result.messages == 2001 + 2 * 2 * 5000


def test_memory_follows_the_messages_in_flight():
    def places_used(horizon):
        env = parallel_env(n_arms=3, n_agents=4, delay=5, horizon=horizon, **DICT)
        observations, _ = env.reset(seed=0)
        agents = make_agents(Immediate, env)
        while env.agents:
            observations, *_ = env.step({a: agents[a].act(observations[a]) for a in env.agents})
        channel = env._started().episode.channel
        assert channel.payloads.n_taken == channel.deliveries.n_taken == 0
        return channel.payloads.n_used + channel.deliveries.n_used

    # Four agents, six slots, and for each pull one payload and three deliveries.
    assert 0 < places_used(2000) <= 4 * 6 * (1 + 3)


def test_agents_that_send_belong_to_one_episode_from_its_start():
    env = parallel_env(**SMALL, **DICT)
    observations, _ = env.reset(seed=0)
    displaced, agents = make_agents("aae-lcb", env), make_agents(Immediate, env)
    with pytest.raises(RuntimeError, match="earlier episode"):
        displaced["agent_0"].act(observations["agent_0"])
    twin = copy.deepcopy(env)
    with pytest.raises(RuntimeError, match="copy them with it"):
        agents["agent_0"].act(twin.step({"agent_0": 0})[0]["agent_0"])
    with pytest.raises(RuntimeError, match="between reset"):
        make_agents(Immediate, twin)
    twin.reset(seed=0)
    twin.step({"agent_0": 0})
    assert twin.stats().messages == 2  # the problem's protocol is back


@pytest.mark.slow
def test_an_unsuited_policy_is_refused_or_left_out(tmp_path):
    class Prompt(Silent):
        knows = ("rates",)

        @staticmethod
        def unsuited(problem):
            return "It assumes no delay." if problem.delay else None

    with pytest.raises(ValueError, match=r"Prompt does not apply.*It assumes no delay\."):
        evaluate(["random", "random", with_sharing(Prompt, "none")], **SMALL)
    policies = {"prompt": Prompt, "batches": {"use": "aae-lcb", "sharing": "doubling", "alpha": 1}}
    study = Study(problem=SMALL, policies=policies, sweep={"delay": [0, 5]}, runs=2, ranked=True)
    results = run_study(study, tmp_path)
    summary = results.summary()
    assert results.is_complete and summary.runs.tolist() == [2, 2, 0, 2]
    assert summary.unsuited.tolist() == ["", "", "It assumes no delay.", ""]
    assert summary.protocol.tolist() == ["own", "doubling"] * 2
    assert summary.knows.tolist() == ["rates", ""] * 2
    expected = evaluate(AAELCB(1), runs=2, sharing="doubling", **SMALL)
    assert_same_runs(results.result("batches", delay=5), expected)
    page = results.report().read_text(encoding="utf-8")
    assert "It assumes no delay." in page and "n/a" in page and "partial" not in page


@pytest.mark.filterwarnings("error", "ignore:Action space for each agent probably")
@pytest.mark.parametrize(("mode", "sizes"), [("broadcast", [3, 2]), ("address", [3, 2, 2, 2])])
def test_the_action_modes_keep_the_libraries_contracts(mode, sizes):
    options = SMALL | {"action_mode": mode, "message_cost": 0.1}
    assert parallel_env(**options).action_space("agent_0").nvec.tolist() == sizes
    zoo.parallel_api_test(parallel_env(**options), num_cycles=300)
    zoo.api_test(fccma2b_env.env(**options), num_cycles=300)
    gymnasium.utils.env_checker.check_env(
        gymnasium.make(ID, **options).unwrapped, skip_render_check=True
    )
    forms = [
        (parallel_env(**options), lambda action: {"agent_0": action}),
        (fccma2b_env.env(**options), lambda action: action),
        (gymnasium.make(ID, **options).unwrapped, lambda action: action),
        (vector_env(1, **options), lambda action: [action] * 3),
    ]
    silent = [0] * len(sizes)
    for env, wrap in forms:
        env.reset(seed=0)
        for bad in (0, [0], [3, *silent[1:]], [*silent[:-1], 2], [0.0] * len(sizes)):
            with pytest.raises(ValueError, match=r"not a valid action|must be 3×"):
                env.step(wrap(bad))
        env.step(wrap(silent))


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda context, seen: context.share(seen["local"]), "not a mask"),
        (lambda context, _: dataclasses.replace(context, index=10**7).share(), "tried to send"),
    ],
)
def test_a_mask_or_a_changed_context_sends_nothing(slip, message):
    class Slips:
        sharing = "own"

        def __init__(self, context):
            self.act, self.after_pull = lambda seen: 0, functools.partial(slip, context)

    with pytest.raises(ValueError, match=message):
        evaluate(Slips, runs=1, **SMALL)


@pytest.mark.parametrize(
    "declaration",
    [
        {"sharing": "own"},
        {"sharing": "none"},
        {"running_totals": False},
        {"action_mode": "broadcast"},
        {"is_oracle": True},
        {"batched": True},
        {"metrics": {"welfare": "higher"}},
    ],
    ids=str,
)
def test_a_declaration_that_an_agent_makes_too_late_is_refused(declaration):
    def late(context):
        return SimpleNamespace(act=lambda seen: 0, **declaration)

    with pytest.raises(TypeError, match=f"sets {min(declaration)} = .* on an agent"):
        evaluate(late, runs=1, **SMALL)


def test_sharing_is_refused_where_it_may_be_a_parameter():
    def takes_any(context, **options):
        return SimpleNamespace(act=lambda seen: 0)

    study = Study(problem=SMALL, policies={"p": {"use": takes_any, "sharing": "none"}}, runs=1)
    with pytest.raises(ValueError, match="takes any keyword"):
        run_study(study)
