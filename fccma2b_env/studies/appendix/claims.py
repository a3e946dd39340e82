"""The appendix's claims about regret, each judged from a study's results."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from fccma2b_env.evaluation.result import Result
from fccma2b_env.metrics.definitions import REGRET
from fccma2b_env.metrics.verdicts import BETTER, WORSE, Difference
from fccma2b_env.problem import theory
from fccma2b_env.problem.instance import Instance
from fccma2b_env.problem.problem import Problem
from fccma2b_env.reports import drawing
from fccma2b_env.reports.tables import with_safe_limits
from fccma2b_env.studies.results import StudyResults


class Finding(NamedTuple):
    """One claim of the appendix, with the runs' table, verdict and figure."""

    title: str
    rows: list[dict[str, Any]]
    verdict: str
    figure: Figure


def verdict(claim: str, holds: Any) -> str:
    """`holds` is None where the runs cannot tell."""
    if holds is None:
        return f"{claim}: the runs cannot tell."
    return f"{claim}: {'yes' if holds else 'no'}."


def _grows(*results: Result) -> bool | None:
    """Whether the mean regret rises at every step. One step that is clearly down refutes it."""
    steps = {
        Difference(REGRET, later, sooner).verdict for sooner, later in itertools.pairwise(results)
    }
    if BETTER in steps:
        return False
    return True if steps == {WORSE} else None


def _instances(results: StudyResults, point: int) -> list[Instance]:
    problem = Problem(**results.study["points"][point]["problem"])
    return [problem.instance(seed) for seed in results.study["seeds"]]


def _mean_bound(results: StudyResults, point: int) -> float:
    return float(np.mean([theory.aae_lcb_upper_bound(one) for one in _instances(results, point)]))


def figure_3(results: StudyResults) -> Finding:
    cases = [point["case"] for point in results.points]
    delayed = [results.result("aae-lcb", case=case) for case in cases]
    curves = {f"AAE-LCB, {case}": result for case, result in zip(cases, delayed, strict=True)}
    curves[f"CO-UCB, {cases[0]}"] = results.result("co-ucb", case=cases[0])
    figure, (plot,) = drawing.panels([results.study["title"]], "Slot", "Regret")
    rows = []
    for series, (label, result) in enumerate(curves.items()):
        drawing.draw_curve(plot, result.slots, REGRET.curve_band(result, "safe"), label, series)
        limits = with_safe_limits("regret", REGRET.safe_interval(result))
        rows.append({"curve": label, "runs": len(result.seeds)} | limits)
    drawing.scale(plot, "x", [])
    drawing.scale(plot, "y", [])
    rises = _grows(*delayed)
    slack = min(
        _mean_bound(results, point) / run.regret.mean() for point, run in enumerate(delayed)
    )
    lines = (
        verdict("AAE-LCB's regret rises with every step of the delay", rises),
        verdict(
            f"It stays under Theorem 3's bound, which is at least {slack:,.0f} times as large",
            slack >= 1,
        ),
    )
    return Finding(results.study["title"], rows, "\n".join(lines), drawing.add_legend(figure))


def _slowing(
    results: StudyResults, term_name: str, term: Callable[[Instance], float]
) -> tuple[list[dict[str, Any]], dict[str, list[Result]], Figure]:
    """Each policy's regret against the slow agent's period, beside a term of the theory."""
    instances = [_instances(results, point)[0] for point in range(len(results.points))]
    periods = [round(1 / instance.rates.min()) for instance in instances]
    runs = {
        name: [results.result(name, **point) for point in results.points]
        for name in results.policies
    }
    figure, (plot,) = drawing.panels([results.study["title"]], "The slow agent's period", "Regret")
    means = {
        name: drawing.draw_means(
            plot,
            periods,
            [*map(REGRET.safe_interval, own)],
            name,
            series,
            joined=True,
        )
        for series, (name, own) in enumerate(runs.items())
    }
    means["theory"] = [term(instance) for instance in instances]
    plot.plot(periods, means["theory"], color="black", linestyle=":", label=term_name)
    drawing.scale(plot, "x", periods)
    drawing.scale_heights([plot], list(means.values()))
    rows = [
        {"period": period, "runs": results.study["runs"]}
        | {name: float(m[at]) for name, m in means.items()}
        for at, period in enumerate(periods)
    ]
    return rows, runs, drawing.add_legend(figure)


def slow_poor_arm(results: StudyResults) -> Finding:
    rows, runs, figure = _slowing(
        results, "D.4's leading term, an asymptotic shape", theory.aae_aae_regret
    )
    aae, lcb = (
        Difference(REGRET, runs[name][-1], runs[name][0]).safe for name in ("aae-aae", "aae-lcb")
    )
    is_spared = True if 10 * lcb.high < aae.low else None
    if 10 * lcb.low > aae.high:
        is_spared = False
    lines = (
        verdict(
            "AAE-AAE's regret grows as the holder slows",
            _grows(runs["aae-aae"][0], runs["aae-aae"][-1]),
        ),
        verdict("AAE-LCB's grows by less than a tenth of that, if at all", is_spared),
    )
    return Finding(results.study["title"], rows, "\n".join(lines), figure)


def slow_best_arm(results: StudyResults) -> Finding:
    def shape(instance: Instance) -> float:
        return theory.rate_ratio(instance) * theory.lower_bound_term(instance)

    rows, runs, figure = _slowing(
        results, "Theorem 1's Θ/Θ_i*·ln(TΘ)·ΣΔ/KL, an asymptotic shape", shape
    )
    lines = (
        verdict(f"The regret of {name} grows as the holder slows", _grows(own[0], own[-1]))
        for name, own in runs.items()
    )
    return Finding(results.study["title"], rows, "\n".join(lines), figure)
