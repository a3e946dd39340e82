"""Lemma 1: how often all of an agent's local intervals hold their means, against the bound."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom

from fccma2b_env.engine.observation import ObservationSpec
from fccma2b_env.players.runner import Team
from fccma2b_env.policy.registry import as_policy
from fccma2b_env.problem import theory
from fccma2b_env.problem.problem import Problem
from fccma2b_env.problem.seeds import run_seeds
from fccma2b_env.reports import drawing
from fccma2b_env.studies.appendix.claims import Finding, verdict

_TITLE = "Lemma 1: how often agent 0's intervals all hold"
_ALPHAS = (0.5, 1.5, 3.0)
_SLOTS = (2, 3, 5, 10, 30, 100, 300, 1000, 3000)
_SETTINGS = {
    "means": [0.9, 0.7, 0.6, 0.5, 0.4],
    "local_arms": [[0, 1, 2], [2, 3], [3, 4]],
    "periods": [1, 2, 3],
    "horizon": _SLOTS[-1],
}


def _intervals_hold(problem: Problem, alpha: float, runs: int) -> NDArray[np.bool_]:
    """[run, slot], while all agents play AAE-LCB."""
    policy = as_policy("aae-lcb", {"alpha": alpha})
    holds = np.zeros((runs, len(_SLOTS)), np.bool_)
    team = Team([policy] * problem.n_agents)
    spec = ObservationSpec(problem, "dict")
    for run, seed in enumerate(run_seeds(0, runs).tolist()):
        instance = problem.instance(seed)
        runner = team.start(instance)
        for column, slot in enumerate(_SLOTS):
            runner.advance(slot - 1)
            seen = spec.of_agent(runner.episode.observable, 0)
            within = 2 * seen["counts"] * (seen["means"] - instance.means) ** 2 <= alpha * np.log(
                slot
            )
            holds[run, column] = within[instance.local[0]].all()
    return holds


def lemma_1(runs: int) -> Finding:
    problem = Problem(**_SETTINGS)
    figure, (plot,) = drawing.panels([_TITLE], "Slot", "Share of runs")
    rows: list[dict[str, float]] = [{"slot": slot, "runs": runs} for slot in _SLOTS]
    is_respected = True
    for series, alpha in enumerate(_ALPHAS):
        dotted: dict[str, Any] = drawing.style(series) | {"linestyle": ":"}
        held = _intervals_hold(problem, alpha, runs).sum(axis=0)
        bounds = [
            max(0.0, theory.coverage_bound(problem.instance(0), 0, slot, alpha)) for slot in _SLOTS
        ]
        # One run in a thousand may miss by chance where the bound is 0.999.
        is_respected &= bool((binom.cdf(held, runs, bounds) > 1e-3).all())
        plot.plot(
            _SLOTS,
            held / runs,
            label=f"α={alpha:g}, measured",
            **drawing.style(series, marked=True),
        )
        plot.plot(
            _SLOTS,
            bounds,
            label=f"α={alpha:g}, bound",
            **dotted,
        )
        for row, share, bound in zip(rows, held / runs, bounds, strict=True):
            row |= {f"α={alpha:g}": float(share), f"α={alpha:g} bound": bound}
    drawing.scale(plot, "x", _SLOTS)
    claim = verdict("No share is significantly below its bound", is_respected)
    return Finding(_TITLE, rows, claim, drawing.add_legend(figure))
