"""What holds for every named scenario. Their figures are checked in test_real_data.py."""

import subprocess
import sys

import pytest

from fccma2b_env.problem.lookup import as_problem
from fccma2b_env.problem.scenarios import SCENARIOS
from fccma2b_env.problem.tasks import TASKS

APPLICATIONS = [name for name in SCENARIOS if name not in (*TASKS, "shifting-rewards")]


@pytest.mark.parametrize("name", APPLICATIONS)
def test_a_scenario_has_unequal_rates_partial_access_and_its_credit(name):
    problem = as_problem(name)
    instance = problem.instance(seed=0)
    assert (instance.gaps == 0).sum() == 1
    assert problem.rates.min() < problem.rates.max()
    assert problem.rates.sum() * problem.horizon <= 300_000
    assert not instance.local[:, instance.best_arm].all()
    assert [note.split(":")[0] for note in problem.notes] == ["Real", "Assumed"]
    assert len(SCENARIOS[name].__doc__.splitlines()) == 1


@pytest.mark.parametrize("name", APPLICATIONS)
def test_a_scenario_takes_a_network(name):
    assert as_problem(name, network="line", link_delay=3).delays[0, 2] == 6


def test_a_route_is_local_to_the_gateways_whose_links_it_uses():
    problem = as_problem("routing")
    arm = problem.arm_labels.index(
        "Seattle > Sunnyvale > Los Angeles > Houston > Atlanta > Washington DC > New York"
    )
    held = zip(problem.agent_labels, problem.local_arms, strict=True)
    assert {gateway for gateway, arms in held if arm in arms} == {"West", "South", "East"}


@pytest.mark.parametrize(
    ("left_out", "scipy"),
    [(("shifting-rewards", "collide-v0", "drift-v0"), "scipy"), ((), "scipy.sparse")],
)
def test_scenarios_load_no_table_or_graph_library(left_out, scipy):
    """A payoff loads Numba, which imports SciPy's top level to read its version."""
    script = (
        "import sys; from fccma2b_env.problem.scenarios import SCENARIOS;"
        f"[build() for name, build in SCENARIOS.items() if name not in {left_out}];"
        f"print(sorted({{'pandas', 'networkx', '{scipy}', 'openpyxl'}} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
