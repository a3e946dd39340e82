"""Agents' own means, servers and final answers, against values worked out by hand."""

import functools

import gymnasium
import numpy as np
import pandas as pd
import pytest
from helpers import BASELINES, play

import fccma2b_env
from fccma2b_env import Problem, Study, compiled_policy, evaluate, parallel_env, run_study, theory
from fccma2b_env.policy import recommend
from fccma2b_env.policy.declarations import why_unsuited
from fccma2b_env.policy.registry import as_policy

# The average is (0.5, 0.6, 0.2).
OWN = {"means": [[0.9, 0.6, 0.0], [0.1, 0.6, 0.4]], "arms_per_agent": 3, "horizon": 10}
SERVED = OWN | {"means": [None, *OWN["means"]], "servers": [0]}


class Stubborn:
    """Pulls one arm, and in slot 3 plus its index names another."""

    def __init__(self, context, arm=0, answer=None):
        self.context, self.arm, self.answer = context, arm, answer

    def act(self, observation):
        if self.answer is not None and observation["slot"][0] >= 3 + self.context.index:
            self.context.recommend(self.answer)
        return self.arm


def stubborn(**parameters):
    return as_policy(Stubborn, parameters)


@compiled_policy
class CompiledStubborn:
    answer: int = 2

    def choose(self, view):
        if view.slot >= 3 + view.index:
            recommend(view, self.answer)
        return 0


@pytest.mark.parametrize("settings", [OWN, SERVED])
@pytest.mark.parametrize(
    ("personal", "regrets", "floor"),
    [(1, [0, 5], 4 + 7 / 3), (0, [1, 1], 10 / 3), (0.5, [0, 3], 13 / 3)],
)
def test_regret_is_measured_on_the_mix(settings, personal, regrets, floor):
    result = evaluate(Stubborn, **settings, personal=personal, runs=1)
    assert result.agent_regret[0, -2:] == pytest.approx(regrets)
    assert result.random_regret == pytest.approx([floor])
    assert evaluate("oracle", **settings, personal=personal, runs=1).regret == [0]


def test_each_agent_draws_from_its_own_means():
    stats = fccma2b_env.trace(Stubborn, means=[[1, 0], [0, 1]], arms_per_agent=2, horizon=5)
    assert stats.decisions.groupby("agent")["reward"].sum().tolist() == [5, 0]
    assert stats.instance.means.tolist() == [0.5, 0.5]


def test_a_spread_is_uniform_and_clipped_unless_rewards_are_gaussian():
    problem = Problem(means=[0.5, 0.95], n_agents=4_000, means_spread=0.2)
    own = problem.instance(0).agent_means
    assert np.quantile(own[:, 0], [0, 0.25, 1]) == pytest.approx([0.3, 0.4, 0.7], abs=0.01)
    assert (own[:, 1] == 1).mean() == pytest.approx(0.375, abs=0.03)
    assert problem.instance(0).means == pytest.approx(own.mean(axis=0))
    assert problem.replace(reward_distribution="gaussian").instance(0).agent_means.max() > 1.14


def test_a_frame_gives_the_labels_and_follows_those_that_are_given():
    frame = pd.DataFrame(OWN["means"], index=["north", "south"], columns=[*"abc"])
    problem = Problem(means=frame)
    assert (problem.agent_labels, problem.arm_labels) == (("north", "south"), (*"abc",))
    assert Problem(means=frame.reset_index()) == problem
    assert Problem(means=frame, agent_labels=["south", "north"]).means[0, 0] == 0.1
    assert "north: a, south: b" in problem.describe()
    with pytest.raises(ValueError, match="means has the labels"):
        problem.replace(means=frame.set_axis(["east", "west"]))


def test_a_server_holds_no_arms_and_leaves_the_others_theirs():
    alone, served = Problem(n_arms=9, n_agents=3), Problem(n_arms=9, n_agents=4, servers=[1])
    for seed in range(20):
        local = served.instance(seed).local
        assert not local[1].any() and (np.delete(local, 1, 0) == alone.instance(seed).local).all()


@pytest.mark.parametrize(
    "entries",
    [
        {"periods": [0, 1, 2]},
        {"rates": [0, 1, 0.5]},
        {"periods": [7, 1, 2], "means": [[1] * 3, *OWN["means"]]},
    ],
)
def test_a_servers_entries_are_ignored_and_it_counts_in_no_average(entries):
    env = parallel_env(**SERVED | entries | {"reward_mode": "team", "personal": 0})
    env.reset(seed=0)
    paid = np.zeros(3)
    while env.agents:
        paid += [*env.step(dict.fromkeys(env.agents, 0))[1].values()]
    assert env.stats().pulls[:, 0].tolist() == [0, 10, 5]
    assert env.stats().regret == pytest.approx(1.5)
    assert paid[0] == 0 and paid[1] == paid[2] > 0


class Relay:
    """Clients report to the server, which tells all others."""

    sharing = "own"

    def __init__(self, context):
        self.context = context

    def act(self, observation):
        self.context.send(to=self.context.servers)
        return 0

    def on_message(self, message, observation):
        if self.context.index in self.context.servers:
            self.context.send()


def test_a_server_receives_and_sends():
    assert evaluate(Relay, **SERVED, runs=1).messages == [10 * 2 * (1 + 2)]


def test_the_gymnasium_learner_is_no_server():
    assert gymnasium.make("fccma2b/FCCMA2B-v0", **SERVED).unwrapped.learner == 1
    with pytest.raises(ValueError, match="a server"):
        gymnasium.make("fccma2b/FCCMA2B-v0", **SERVED, learner=0)


@pytest.mark.parametrize("policy", [stubborn(answer=2), CompiledStubborn()])
def test_answers_are_scored_on_the_mix(policy):
    result = evaluate(policy, **SERVED, personal=0.5, runs=1)
    assert (result.answers.tolist(), result.answer_slots.tolist()) == ([[-1, 2, 2]], [[-1, 4, 5]])
    assert result.simple_regret == pytest.approx([(0.6 + 0.3) / 2])
    assert (result.wrong, result.last_answer_slot) == ([1], [5])
    stats, _ = play(policy, Problem(**SERVED, personal=0.5), 0)
    assert (stats.answer_slots.tolist(), stats.simple_regret) == ([-1, 4, 5], result.simple_regret)


def test_without_an_answer_the_best_looking_arm_is_scored():
    result = evaluate(stubborn(arm=2), **OWN, runs=1)
    assert result.answers.tolist() == [[-1, -1]] and result.last_answer_slot == [10]
    assert result.simple_regret == pytest.approx([(0.9 + 0.2) / 2])
    assert "wrong" not in result.frame()


def test_a_tie_between_best_looking_arms_favours_none():
    result = evaluate(Stubborn, means=[0.9, 0.5, 0.1], periods=[9], horizon=1, runs=900)
    assert result.wrong.mean() == pytest.approx(2 / 3, abs=0.05)


def test_asking_a_sleeping_agent_gives_no_answer():
    env = parallel_env(n_arms=3, periods=[5], observation_mode="dict")
    observations, _ = env.reset(seed=0)
    agent = fccma2b_env.make_agents(stubborn(answer=1), env)["agent_0"]
    for _ in range(5):
        observations = env.step({"agent_0": agent.act(observations["agent_0"])})[0]
    assert env.stats().answer_slots.tolist() == [5]


class Fickle(Stubborn):
    def act(self, observation):
        self.context.recommend(observation["slot"][0] % 2)
        return 0


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Fickle, "has been arm 1 since slot 1"),
        (stubborn(answer=3), "Arms are 0 to 2"),
        (CompiledStubborn(answer=-1), "Arms are 0 to 2"),
        (stubborn(answer=0.5), "integers"),
        (lambda context: context.recommend(0), "before slot 1"),
    ],
)
def test_a_bad_answer_is_refused(policy, message):
    with pytest.raises(ValueError, match=message):
        evaluate(policy, **OWN, runs=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"means": [[0.5, 1.5]]}, r"means\[0\]\[1\] must be a number from 0 to 1"),
        ({"means": [[0.5, 0.5], [0.5]]}, "rows of one length"),
        ({"means": [[0.5], [None]], "servers": [0]}, r"means\[1\]\[0\]"),
        (OWN | {"n_agents": 3}, "n_agents and means disagree"),
        (OWN | {"changes": {5: [0, 0, 1]}}, "M×K means or changes"),
        ({"means_spread": 0.1, "outcomes": [[1], [0]]}, "means_spread or outcomes"),
        ({"personal": 1.5}, "personal must be a number from 0 to 1"),
        ({"servers": [10]}, "servers names agent 10"),
        ({"servers": [0, 0]}, "repeats"),
        ({"servers": [0], "n_agents": 1}, "nobody would decide"),
        ({"servers": [0], "local_arms": [[0], [1]]}, "an agent that is no server"),
        ({"servers": [0], "periods": [1, 0]}, r"periods\[1\]"),
        ({"vary": {"servers": [[0], [1]]}}, "vary cannot draw servers"),
    ],
)
def test_a_combination_without_meaning_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        Problem(**settings)


PUBLISHED = {"ucb-odc", "aae-odc", "ucb-tcom", "dpe2", "gosine", "gosine-blocking", "dducb"}
MODELS = [{"means_spread": 0.2}, {"servers": [0]}, {"payoff": "collisions"}]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_published_baselines_and_theory_refuse_other_models(model):
    problem = Problem(n_arms=4, arms_per_agent=4, n_agents=3, **model)
    assert all(why_unsuited([as_policy(name)], problem) for name in PUBLISHED)
    for function in (theory.gaps, theory.total_rate, theory.aae_lcb_upper_bound):
        with pytest.raises(ValueError, match=next(iter(model))):
            function(problem.instance(0))


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_baselines_that_follow_a_protocol_play_in_other_models(model):
    problem = Problem(n_arms=4, arms_per_agent=3, periods=[1, 2, 3], horizon=200, **model)
    for name in BASELINES:
        refuses = name == "oracle" or (name == "learned" and problem.payoff)
        if getattr(as_policy(name), "sharing", None) is None and not refuses:
            assert np.isfinite(evaluate(name, problem, runs=2).regret).all(), name


@pytest.mark.slow
def test_a_study_sweeps_ranks_and_reports_the_answers(tmp_path):
    policies = {"names": {"use": Stubborn, "answer": 1}, "silent": {"use": Stubborn, "arm": 2}}
    study = Study(
        problem=SERVED, policies=policies, sweep={"personal": [0, 1]}, ranked=["simple_regret"]
    )
    run_study(study, tmp_path, workers=1)
    results = fccma2b_env.load_results(tmp_path)
    assert results.summary()["simple_regret_mean"].tolist() == pytest.approx([0, 0.4, 0.15, 0.55])
    assert set(results.differences("wrong")["verdict"]) == {"better"}
    page = results.report(metric="wrong").read_text(encoding="utf-8")
    assert "geometric mean simple regret" in page and "Servers, which hold no arms" in page
    assert "agent_0" not in (tmp_path / "report/agents.csv").read_text()


class Clashing(Stubborn):
    def __init__(self, context, personal=0):
        super().__init__(context, arm=personal)
        context.record("wrong", personal)


def test_a_parameter_or_a_record_with_a_name_of_ours_is_told_apart():
    study = functools.partial(Study, problem=OWN, policies=[Clashing], runs=2)
    with pytest.raises(ValueError, match=r"problem\.personal .* Clashing\.personal"):
        run_study(study(sweep={"personal": [0, 1]}))
    results = run_study(study(sweep={"Clashing.personal": [0, 2]}), workers=1)
    assert results.result("Clashing", **{"Clashing.personal": 2}).regret == pytest.approx([11, 11])
    assert results.table("record_wrong").to_numpy().tolist() == [[0, 2]]
    assert results.table("wrong").to_numpy().max() <= 1


def test_the_rendering_shows_own_means_servers_and_answers():
    env = parallel_env(**SERVED, observation_mode="dict", render_mode="ansi")
    observations, _ = env.reset(seed=0)
    agents = fccma2b_env.make_agents(stubborn(answer=2), env)
    while env.agents:
        observations = env.step({a: agents[a].act(observations[a]) for a in env.agents})[0]
    text = " ".join(env.render().split())
    assert "average mean 0.50 0.60 0.20" in text and "its true mean 0.10 0.60 0.40" in text
    assert "agent_0 (server)" in text and "last pull answer" in text
