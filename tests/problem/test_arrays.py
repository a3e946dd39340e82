"""Every setting and payoff parameter that takes an array: by name, with a mask, and sparse."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fccma2b_env import Problem, evaluate
from fccma2b_env.payoffs import Linear, RewardTable

pytestmark = pytest.mark.filterwarnings("error")

AGENTS = ["Ash", "Elm", "Oak", "Yew"]
ARMS = ["a", "b", "c"]
LABELS = {"agent_labels": AGENTS, "arm_labels": ARMS}
DELAYS = [[0, 1, 7, 2], [3, 0, 50, 4], [5, 6, 0, 8], [9, 10, 11, 0]]
LINE = [[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0]]
OWN_MEANS = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6], [0.9, 0.8, 0.7], [0.3, 0.1, 0.2]]
SCHEDULE = [[1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 0]]
FLAGS = np.array([[1, 0, 0], [0, 1, 1], [1, 0, 1], [0, 1, 0]], dtype=bool)


def series(values, names):
    return pd.Series(values, names).iloc[[*range(1, len(names)), 0]]


def frame(values, rows, columns):
    """With both axes shuffled, each in its own way."""
    return pd.DataFrame(values, rows, columns).iloc[[*range(1, len(values)), 0], ::-1]


# By name: how the value enters a problem, the plain value, and the same value with names.
CASES = {
    "means": ("means", [0.1, 0.3, 0.9], series([0.1, 0.3, 0.9], ARMS)),
    "own means": ("means", OWN_MEANS, frame(OWN_MEANS, AGENTS, ARMS)),
    "delay": ("delay", DELAYS, frame(DELAYS, AGENTS, AGENTS)),
    "periods": ("periods", [1, 3, 9, 2], series([1, 3, 9, 2], AGENTS)),
    "rates": ("rates", [1, 0.5, 0.25, 0.1], series([1, 0.5, 0.25, 0.1], AGENTS)),
    "network": ("network", LINE, frame(LINE, AGENTS, AGENTS)),
    "outcomes": (
        "outcomes",
        np.transpose(OWN_MEANS),
        pd.DataFrame(OWN_MEANS, None, ARMS).iloc[:, ::-1],
    ),
    "local sets": (
        "local_arms",
        [[0], [1, 2], [0, 2], [1]],
        series([[0], [1, 2], [0, 2], [1]], AGENTS),
    ),
    "local flags": ("local_arms", [[0], [1, 2], [0, 2], [1]], frame(FLAGS, AGENTS, ARMS)),
    "schedule": ("schedule", SCHEDULE, frame(SCHEDULE, AGENTS, None)),
    "changes": (
        lambda value: {"changes": {2: value}},
        [0.1, 0.3, 0.9],
        series([0.1, 0.3, 0.9], ARMS),
    ),
    "table": (
        lambda value: {"payoff": RewardTable(value)},
        OWN_MEANS,
        frame(OWN_MEANS, None, ARMS).sort_index(),
    ),
    "theta": (
        lambda value: {
            "payoff": Linear(dimension=3, theta=value),
            "reward_distribution": "gaussian",
        },
        [0.1, 0.2, 0.3],
        series([0.1, 0.2, 0.3], range(3)),
    ),
}
RECTANGULAR = [name for name in CASES if name not in ("local sets", "local flags")]


def problem_with(name, value):
    setting = CASES[name][0]
    settings = setting(value) if callable(setting) else {setting: value}
    return Problem(**LABELS, horizon=4, **settings)


def played(problem):
    """Enough of an instance, and of its play, to show a value in the wrong place."""
    instance = problem.instance(0)
    arrays = (instance.means, instance.delays, instance.rates, instance.local)
    return [*(np.asarray(array).tolist() for array in arrays), problem.digest]


@pytest.mark.parametrize("name", CASES)
def test_a_shuffled_series_or_frame_is_matched_by_name(name):
    _, plain, named = CASES[name]
    assert played(problem_with(name, named))[:-1] == played(problem_with(name, plain))[:-1]
    if name == "table":
        assert problem_with(name, named).payoff.table.tolist() == plain
    elif name != "network":  # that one keeps its nodes' names
        assert problem_with(name, named) == problem_with(name, plain)


@pytest.mark.parametrize("name", [name for name in CASES if name != "theta"])
def test_names_that_the_problem_lacks_are_refused(name):
    named = CASES[name][2]
    stranger = {"Ash": "Fir", "a": "z"}
    named = (
        named.rename(stranger)
        if named.ndim == 1
        else named.rename(index=stranger, columns=stranger)
    )
    with pytest.raises(ValueError, match=r"'(Ash|a)' is in only one"):
        problem_with(name, named)


@pytest.mark.parametrize("name", [*RECTANGULAR, "local sets"])
def test_a_masked_value_is_refused(name):
    plain = CASES[name][1] if name in RECTANGULAR else [[1, 2]] * 4
    masked = np.ma.masked_array(plain)
    masked[(0,) * masked.ndim] = np.ma.masked
    with pytest.raises(ValueError, match="mask"):
        problem_with(name, masked)


@pytest.mark.parametrize("name", [*RECTANGULAR, "local flags"])
def test_a_sparse_array_is_read_as_the_dense_one_or_refused_as_sparse(name):
    plain = CASES[name][1]
    given = sparse.coo_array(FLAGS if name == "local flags" else np.array(plain))
    if name == "delay":  # a gap in it could be no delay, or no link
        with pytest.raises(ValueError, match="sparse"):
            problem_with(name, given)
    else:
        assert played(problem_with(name, given))[:-1] == played(problem_with(name, plain))[:-1]


def test_the_first_input_with_names_gives_the_labels():
    problem = Problem(periods=series([1, 3, 9, 2], AGENTS), delay=frame(DELAYS, AGENTS, AGENTS))
    ash, elm = map(problem.agent_labels.index, ("Ash", "Elm"))
    instance = problem.instance(0)
    assert (instance.delays[ash, elm], instance.delays[elm, ash]) == (1, 3)
    assert instance.rates[elm] == 1 / 3


def test_a_small_adjacency_matrix_is_not_taken_for_a_list_of_links():
    line = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])
    with pytest.raises(ValueError, match="from_numpy_array"):
        Problem(network=line, link_delay=1)
    assert Problem(network=nx.from_numpy_array(line), link_delay=1).instance(0).delays[0, 2] == 2


def test_a_graphs_weights_are_not_dropped_in_silence():
    latencies = pd.DataFrame([[0, 5], [5, 0]], AGENTS[:2], AGENTS[:2])
    graph = nx.from_pandas_adjacency(latencies)
    with pytest.raises(ValueError, match="link_delay"):
        Problem(network=graph)
    assert Problem(network=graph, link_delay="weight").instance(0).delays[0, 1] == 5


def test_a_column_of_row_numbers_is_no_arm():
    text = ",tea,coffee\n0,0.7,0.2\n1,0.5,0.6\n2,0.4,0.3\n"
    with pytest.raises(ValueError, match="Unnamed: 0"):
        Problem(means=pd.read_csv(io.StringIO(text)), reward_distribution="gaussian")


def test_a_blank_in_a_pivot_is_an_arm_that_the_agent_does_not_hold():
    log = pd.DataFrame({"site": [*"nns"], "drug": [*"abb"], "cured": [0.2, 0.9, 0.5]})
    problem = Problem(means=log.pivot_table("cured", "site", "drug"), personal=1, horizon=50)
    assert problem.instance(0).local.tolist() == [[True, True], [False, True]]
    assert not evaluate("oracle", problem, runs=2).regret.any()


def test_a_reward_table_sets_the_sizes_the_labels_and_the_means():
    table = pd.DataFrame({"north": [0.1, 0.2, 0.1, 0], "south": [0.9, 0.8, 0.9, 1]})
    problem = Problem(payoff=RewardTable(table), n_agents=2)
    assert (problem.horizon, problem.arm_labels) == (4, ("north", "south"))
    assert problem.instance(0).means == pytest.approx([0.1, 0.9])


def test_an_index_that_is_left_over_from_sorting_is_refused():
    arms = pd.DataFrame({"arm": ARMS, "ctr": [0.1, 0.9, 0.5]}).sort_values("ctr")
    with pytest.raises(ValueError, match="to_numpy"):
        Problem(arm_labels=arms.arm.tolist(), means=arms.ctr)
    problem = Problem(arm_labels=arms.arm, means=arms.ctr)
    assert dict(zip(problem.arm_labels, problem.means, strict=True)) == {
        "a": 0.1,
        "b": 0.9,
        "c": 0.5,
    }


def test_margins_and_a_single_column_are_no_means():
    log = pd.DataFrame({"site": [*"nnss"], "drug": [*"abab"], "cured": [0.2, 0.9, 0.5, 0.4]})
    with pytest.raises(ValueError, match="margins"):
        Problem(means=log.pivot_table("cured", "site", "drug", margins=True))
    with pytest.raises(ValueError, match="Series"):
        Problem(means=log.groupby("drug")[["cured"]].mean())
