"""Known answers from public data sets, and the scenarios' figures against them.

The files are not in the repository. FCCMA2B_DATA names their folder. Their sources, on GitHub:

- clicks/obd_random_men.csv and obd_random_women.csv: st-tech/zr-obp
- trials/ist_trimmed.csv, with the columns HOSPNUM, RXASP, RXHEP and ID14: hehta/RESIDE
- crowd/bluebirds_long.csv, with worker, item, answer and gold: welinder/cubam, whose answers are
  joined to its gold labels
- topology/zoo_*: mroughan/InternetTopologyZoo
"""

import os
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

from fccma2b_env import from_network, from_table
from fccma2b_env.problem.lookup import as_problem

DATA = Path(os.environ.get("FCCMA2B_DATA", ""))
pytestmark = pytest.mark.skipif(
    not os.environ.get("FCCMA2B_DATA"), reason="FCCMA2B_DATA is not set"
)

STROKE = {"arm": ["RXASP", "RXHEP"], "outcome": "ID14", "minimize": True, "agent": "HOSPNUM"}


def best(problem):
    return problem.arm_labels[problem.means.argmax()], problem.means.max()


def clicks(who):
    return from_table(DATA / f"clicks/obd_random_{who}.csv", arm="item_id", outcome="click")


@pytest.mark.parametrize(
    ("who", "n_arms", "top", "never"),
    [("men", 34, ("0", 4 / 272), 9), ("women", 46, ("3", 3 / 201), 17)],
)
def test_clicks(who, n_arms, top, never):
    problem = clicks(who)
    assert (problem.n_arms, best(problem), (problem.means == 0).sum()) == (n_arms, top, never)


def test_the_click_scenario_has_the_sample_s_rates():
    assert as_problem("ad-clicks").means.tolist() == clicks("men").means.tolist()


def test_stroke_trial_and_its_scenario():
    path = DATA / "trials/ist_trimmed.csv"
    assert from_table(path, **STROKE).n_arms == 8
    problem = from_table(path, merge={"RXHEP": {"H": "M"}}, **STROKE)
    assert (problem.n_arms, problem.n_agents, best(problem)) == (6, 466, ("Y/L", 2238 / 2432))
    assert "19,435 rows" in problem.describe()

    scenario = as_problem("clinical-trial")
    for name, mean in zip(scenario.arm_labels, scenario.means, strict=True):
        aspirin = "Y" if "aspirin" in name else "N"
        heparin = "L" if "low" in name else "M" if "medium" in name else "N"
        assert mean == problem.means[problem.arm_labels.index(f"{aspirin}/{heparin}")]
    largest = pd.read_csv(path).HOSPNUM.value_counts().head(10)
    assert scenario.agent_labels == tuple(f"hospital {number}" for number in largest.index)
    assert scenario.rates.tolist() == (largest / largest.max()).tolist()


def test_bluebirds_long_wide_and_its_scenario():
    path = DATA / "crowd/bluebirds_long.csv"
    problem = from_table(path, arm="worker", answer="answer", gold="gold")
    assert (problem.n_arms, best(problem)) == (39, ("1730", 96 / 108))

    frame = pd.read_csv(path)
    wide = frame.pivot(index="item", columns="worker", values="answer")
    gold = {"gold": "gold", "gold_file": frame, "item": "item"}
    assert from_table(wide, wide=True, **gold) == problem
    assert from_table(wide.T, wide="rows", arm="worker", **gold) == problem

    scenario = as_problem("crowdsourcing")
    assert scenario.means.tolist() == problem.means.tolist()
    assert scenario.arm_labels == tuple(f"worker {name}" for name in problem.arm_labels)


def test_abilene_and_its_scenario():
    path, ends = DATA / "topology/zoo_Abilene.graphml", {"source": "Seattle", "target": "New York"}
    problem = from_network(path, deadline=10_000, **ends)
    assert problem.n_arms == 16
    assert "11 nodes" in problem.describe()
    assert (1 - problem.means[:2]) * 10_000 == pytest.approx([4672.7, 5151.6], abs=0.05)
    assert nx.diameter(nx.read_graphml(path)) == 5
    assert from_network(path, length="hops", deadline=20, **ends).means[0] == 1 - 5 / 20

    scenario, problem = as_problem("routing"), from_network(path, **ends)
    assert scenario.arm_labels == problem.arm_labels
    assert scenario.means == pytest.approx(problem.means, abs=1e-6)


def test_geant_names_its_nodes_without_coordinates_in_both_formats():
    problems = []
    for suffix in ("gml", "graphml"):
        with pytest.warns(UserWarning, match="3 nodes without coordinates: 'BY', 'MD', 'UA'"):
            path = DATA / f"topology/zoo_Geant2012.{suffix}"
            problems.append(from_network(path, source="PT", target="FI"))
        assert "40 nodes" in problems[-1].describe()
    assert problems[0] == problems[1]


def test_att_has_one_repeated_link():
    problem = from_network(DATA / "topology/zoo_AttMpls.gml", source="NY54", target="LA03")
    assert "25 nodes" in problem.describe()
    assert "1 repeated link" in problem.describe()
