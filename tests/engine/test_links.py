"""Links that come and go, and loss that differs by pair."""

import functools

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_runs, play

from fccma2b_env import Problem, Study, compiled_policy, evaluate, run_study, trace
from fccma2b_env.policy import record
from fccma2b_env.policy.declarations import why_unsuited
from fccma2b_env.policy.registry import as_policy

LINE = Problem(means=[1], n_agents=3, network="line", link_delay=0, horizon=10)


def test_a_message_crosses_one_link_that_is_up_and_no_other_is_counted():
    """Each of the 4 directions of a line carries 10 messages, unless its link is always down."""
    first_link = [[0, 1, 0], [1, 0, 0], [0, 0, 0]]
    for uptime, messages, counts in ((1, 40, [20, 30, 20]), (first_link, 20, [20, 20, 10])):
        run = trace("co-ucb", LINE, uptime=uptime)
        assert run.stats.messages == run.stats.hops == len(run.messages) == messages
        assert run.estimates["count"].tolist()[-3:] == counts


def test_a_link_takes_its_own_delay_and_no_quicker_route():
    triangle = {"links": [(0, 1, 1), (1, 2, 1), (0, 2, 7)]}
    assert Problem(network=triangle).delays[0, 2] == 2
    assert Problem(network=triangle, uptime=1).delays[0, 2] == 7


def test_a_link_is_up_both_ways_together_and_as_often_as_it_should():
    sent = trace("co-ucb", LINE, uptime=0.3, horizon=3000).messages
    slots = sent.groupby(["sender", "receiver"]).sent_slot.apply(list)
    assert slots[0, 1] == slots[1, 0] != slots[1, 2] == slots[2, 1]
    assert len(sent) / 4 / 3000 == pytest.approx(0.3, abs=0.025)


class Watcher:
    sharing = "own"

    def __init__(self, context):
        self.context, self.n_up = context, 0

    def act(self, observation):
        assert self.context.neighbours == [(1,), (0, 2), (1,)][self.context.index]
        self.n_up += len(self.context.up)
        self.context.record("n_up", self.n_up)
        self.context.share()
        return len(self.context.up) % 2


@compiled_policy
class CompiledWatcher:
    sharing = "own"

    def choose(self, view):
        record(view, "last", len(view.up))
        return len(view.up) % 2


def test_an_agent_knows_which_links_are_up():
    problem = LINE.replace(means=[1, 0], uptime=0.5, horizon=50)
    plain, compiled = (evaluate(policy, problem, runs=3) for policy in (Watcher, CompiledWatcher))
    assert (plain.records["n_up"].sum(axis=1) == plain.messages).all()
    assert (plain.agent_regret == compiled.agent_regret).all()
    for policy in (Watcher, CompiledWatcher):
        assert play(policy, problem, int(plain.seeds[0]))[0].regret == plain.regret[0]


def test_reading_the_links_before_the_episode_is_refused():
    with pytest.raises(ValueError, match=r"context\.up before slot 1"):
        evaluate(lambda context: context.up, LINE, uptime=0.5, runs=1)


def test_loss_by_pair():
    """Only what agent 0 tells agent 1 is lost."""
    run = trace("co-ucb", means=[1], horizon=10, loss=[[0, 1, 0], [0, 0, 0], [0, 0, 0]])
    assert run.estimates["count"].tolist()[-3:] == [30, 20, 30] and run.stats.messages == 60
    lost = run.messages[run.messages.landed_slot.isna()]
    assert {*zip(lost.sender, lost.receiver, strict=True)} == {(0, 1)}


def test_a_matrix_of_one_loss_plays_as_that_number():
    played = functools.partial(evaluate, "co-ucb", n_agents=3, n_arms=4, horizon=200, runs=3)
    assert_same_runs(played(loss=0.3, delay=2), played(loss=np.full((3, 3), 0.3), delay=2))


@pytest.mark.parametrize("setting", ["loss", "uptime"])
def test_a_frame_is_matched_by_name_and_described(setting):
    frame = pd.DataFrame([[0, 0.1, 0.2], [0.1, 0, 0.3], [0.2, 0.3, 0]], [*"cab"], [*"cab"])
    problem = Problem(agent_labels=[*"abc"], **{setting: frame})
    assert getattr(problem, setting)[0].tolist() == [0, 0.3, 0.1]
    assert f"{setting} 0.1 to 0.3 by pair" in problem.describe()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"uptime": 1.5}, "uptime"),
        ({"uptime": [[0, 0.5], [0.4, 0]]}, "both ways"),
        ({"loss": [0.1, 0.2]}, "matrix"),
        ({"loss": [[0, 0.5], [0.4, 0]], "n_agents": 3}, "disagree"),
    ],
)
def test_bad_links_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Problem(**settings)


@pytest.mark.parametrize(
    "name",
    ["ucb-odc", "ucb-tcom", "dpe2", "gosine", "dducb", "exp3-coop", "multi-round-elimination"],
)
def test_a_baseline_that_assumes_reliable_or_fixed_links_refuses_uptime(name):
    problem = Problem(n_arms=4, arms_per_agent=4, n_agents=3)
    assert why_unsuited([as_policy(name)], problem) is None
    assert why_unsuited([as_policy(name)], problem.replace(uptime=0.9))


def test_a_study_sweeps_the_uptime(tmp_path):
    study = Study(problem=LINE, policies=["co-ucb"], sweep={"uptime": [0, 1]}, runs=2)
    assert run_study(study, tmp_path, workers=1).summary().messages_mean.tolist() == [0, 40]
