"""Which teams and problems a policy is refused on."""

import gymnasium
import pytest
from helpers import BASELINES

from fccma2b_env import (
    Problem,
    Study,
    compare,
    evaluate,
    make_agents,
    parallel_env,
    run_study,
    trace,
)
from fccma2b_env.policy import SHARED
from fccma2b_env.policy.declarations import name_of
from fccma2b_env.policy.registry import as_policy
from fccma2b_env.problem.seeds import run_seeds

TEAM = Problem(means=[0.5, 0.3, 0.9], n_agents=4, arms_per_agent=3, horizon=60)


@pytest.mark.parametrize("first", BASELINES)
def test_in_a_team_of_two_baselines_none_reads_the_others_notes(first):
    """Either the team is refused by name, or the notes stay among those that define them."""
    for second in BASELINES:
        team = [as_policy(first)] * 2 + [as_policy(second)] * 2
        try:
            messages = trace(team, TEAM).messages
        except ValueError as error:
            assert "does not apply to this team" in str(error)
            assert all(name_of(policy) in str(error) for policy in team)
            continue
        notes = messages[messages.kind != SHARED]
        for sender, receiver in {*zip(notes.sender, notes.receiver, strict=True)}:
            sent_by, read_by = type(team[sender]), type(team[receiver])
            is_kin = issubclass(sent_by, read_by) or issubclass(read_by, sent_by)
            assert is_kin or not hasattr(read_by, "on_message"), (first, second)


def test_teams_that_mean_something_still_play():
    for team in (["gosine", "gosine-blocking"], ["dpe2", "random"], ["local-news", "aae-lcb"]):
        assert evaluate(team * 2, TEAM, runs=1).regret[0] > 0
    with pytest.raises(ValueError, match="Agent 0 must lead, and AAELCB announces nothing"):
        evaluate(["aae-lcb", "dpe2"] * 2, TEAM)
    study = Study(problem=TEAM, policies={"mixed": ["aae-odc", "gosine"] * 2})
    assert "different meanings" in run_study(study).summary().unsuited[0]


def test_an_assumption_is_checked_on_the_episodes_that_are_drawn():
    vary = {"external_pulls": [False, True], "arms_per_agent": [3, 1], "delay": range(17)}
    problem = TEAM.replace(vary=vary)
    drawn = {seed: problem.instance(seed).problem for seed in run_seeds(0, 20).tolist()}
    broken = [seed for seed, own in drawn.items() if own.external_pulls and own.arms_per_agent < 3]
    env = parallel_env(problem)
    env.reset(seed=broken[0])
    single = gymnasium.make("fccma2b/FCCMA2B-v0", problem=problem, teammates="ucb-odc")
    for call in (
        lambda: evaluate("ucb-odc", problem),
        lambda: compare("random", "ucb-odc", problem),
        lambda: trace("ucb-odc", problem, broken[0]),
        lambda: make_agents("ucb-odc", env),
        lambda: single.reset(seed=broken[0]),
    ):
        with pytest.raises(ValueError, match="UCBODC does not apply"):
            call()
    assert (
        "every arm" in run_study(Study(problem=problem, policies=["ucb-odc"])).summary().unsuited[0]
    )
    assert len(trace("ucb-odc", problem, min(drawn.keys() - broken)).decisions) == 240
