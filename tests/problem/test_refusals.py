"""Settings that would otherwise be misread, or take all memory."""

import functools

import networkx as nx
import pytest
from speakers import Notes

from fccma2b_env import (
    Problem,
    Study,
    evaluate,
    run_study,
    trace,
    tune,
    vector_env,
)

TWO = Problem(means=[1, 0], n_agents=2, horizon=5)


def test_a_list_of_graphs_is_refused():
    with pytest.raises(ValueError, match="list of graphs"):
        Problem(n_agents=3, network=[nx.path_graph(3), nx.complete_graph(3)])


HUGE = range(1, 10**20)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: Problem(vary={"delay": HUGE}), "vary"),
        (lambda: Problem(periods=HUGE), "periods"),
        (lambda: Problem(local_arms=[HUGE]), "local_arms"),
        (lambda: Problem(schedule=[HUGE]), "schedule"),
        (lambda: tune("aae-lcb", TWO, {"alpha": HUGE}), "alpha"),
        (lambda: run_study(Study(sweep={"delay": HUGE})), "delay"),
        (lambda: evaluate("random", TWO, checkpoints=HUGE), "checkpoints"),
        (lambda: trace("random", TWO, agents=HUGE), "agents"),
        (lambda: vector_env(2, TWO).reset(seed=HUGE), "seed"),
        (lambda: evaluate(functools.partial(Notes, to=HUGE), TWO), "in to"),
        (lambda: evaluate(functools.partial(Notes, values=HUGE), TWO), "in values"),
    ],
)
def test_a_huge_range_is_refused_by_name(call, name):
    with pytest.raises(ValueError, match=f"{name}.* [\\d,]+ values"):
        call()
