"""Swept and tuned names beside our own columns."""

import pandas as pd
import pytest

from fccma2b_env import (
    Problem,
    Study,
    load_results,
    run_study,
    tune,
)

pytestmark = pytest.mark.filterwarnings("ignore:Tuning")


TWO = Problem(means=[1, 0], n_agents=2, horizon=5)


class Named:
    """Pulls arm 1 if its one parameter, of any name, is above 1."""

    def __init__(self, context, **parameters):
        (self.value,) = parameters.values()

    def act(self, observation):
        return int(self.value > 1)


def swept(name):
    policies = {"p": {"use": Named, name: 0}, "random": {}}
    return run_study(Study(problem=TWO, policies=policies, sweep={name: [0.9995, 7]}, runs=2))


@pytest.mark.parametrize(
    "name", ["hops", "seed", "cost", "runs", "policy", "minus", "eps_low", "verdict"]
)
def test_a_swept_name_gets_a_prefix_only_where_it_clashes(name):
    plain, results = swept("unusual"), swept(name)
    for table in ("frame", "summary", "differences"):
        expected = getattr(plain, table)().drop(columns="parameters", errors="ignore")
        shown = f"param_{name}" if name in expected else name
        actual = getattr(results, table)().drop(columns="parameters", errors="ignore")
        pd.testing.assert_frame_equal(actual, expected.rename(columns={"unusual": shown}))
    title = f"param_{name}" if name in ("hops", "runs", "policy") else name
    assert f">{title}</th>" in results._repr_html_() and ">0.9995</td>" in results._repr_html_()


@pytest.mark.parametrize("name", ["eps_low", "clip_high", "chosen", "regret_mean", "policy"])
def test_a_tuned_name_and_its_values_are_shown_as_they_are(name, tmp_path):
    policies = {"p": {"use": Named, "tune": {name: [7, 0.9995]}}}
    run_study(Study(problem=TWO, policies=policies, runs=2, tuning_runs=2), tmp_path)
    alone = tune(Named, TWO, {name: [7, 0.9995]}, runs=2)
    for tried in (load_results(tmp_path).tried(), alone.tried):
        assert tried.get(f"param_{name}", tried.get(name)).tolist() == [7, 0.9995]
        assert (tried.regret_mean.tolist(), tried.chosen.tolist()) == ([10, 0], [False, True])
    assert ">0.9995</td>" in alone._repr_html_()
