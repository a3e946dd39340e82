"""The figures of a report."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from fccma2b_env.benchmark.statistics import interval
from fccma2b_env.reports import drawing
from fccma2b_env.reports.comparison import CellResult, Comparison, point_name
from fccma2b_env.reports.overlays import draw_theory
from fccma2b_env.reports.tables import uses

_PANELS_PER_FIGURE = 12
_MOST_FIGURES = 4  # of one kind; the tables hold every point


class Plot(NamedTuple):
    name: str
    caption: str
    figure: Figure


def _pages(
    name: str, caption: str, groups: Sequence[Any]
) -> Iterator[tuple[str, str, Sequence[Any]]]:
    starts = range(0, len(groups), _PANELS_PER_FIGURE)
    for page, start in enumerate(starts[:_MOST_FIGURES]):
        chosen = groups[start : start + _PANELS_PER_FIGURE]
        part = f" Panels {start + 1} to {start + len(chosen)} of {len(groups)}." * (len(starts) > 1)
        yield name + f"-{page + 1}" * (page > 0), caption + part, chosen


def _partial_note(results: Comparison) -> str:
    fewest = min((cell.runs for cell in results._planned_cells()), default=0)
    return f" (partial: from {fewest} runs)" * (not results.is_complete)


def _point_titles(results: Comparison, groups: Sequence[list[CellResult]]) -> list[str]:
    return [
        (point_name(cells[0].values) or results.study["title"]) + _partial_note(results)
        for cells in groups
    ]


def regret_curves(results: Comparison, theory: bool = False) -> Iterator[Plot]:
    caption = "Mean regret so far, with 95% bands."
    for name, text, groups in _pages("regret", caption, results._by_point()):
        figure, plots = drawing.panels(_point_titles(results, groups), "Slot", "Regret")
        ends: list[float] = []
        for plot, cells in zip(plots, groups, strict=True):
            ends += draw_theory(plot, results, cells) if theory else []
            for series, cell in enumerate(cells):
                if cell.result:
                    drawing.draw_curve(plot, cell.result, cell.policy, series)
                    ends.append(cell.result.regret.mean())
            drawing.scale(plot, "x", [])
            plot.set_xlim(left=0)
        drawing.scale_heights(plots, [end for end in ends if end > 0], log_from=10)
        yield Plot(name, text, drawing.add_legend(figure))


def _measure(results: Comparison) -> tuple[str, str]:
    return (
        ("honest_regret", "Honest agents' regret")
        if uses(results, "malicious")
        else ("regret", "Regret")
    )


def _dodged(count: int, series: int, n_series: int) -> Any:
    return np.arange(count) + 0.6 * ((series + 0.5) / n_series - 0.5)


def sweep_plots(results: Comparison) -> Iterator[Plot]:
    array, measure = _measure(results)
    for position, axis in enumerate(results.points[0]):
        facets: dict[str, list[list[CellResult]]] = {}
        for cells in results._by_point():
            others = {key: value for key, value in cells[0].values.items() if key != axis}
            facets.setdefault(point_name(others), []).append(cells)
        stem = f"sweep-{position + 1}-" + re.sub(r"[^\w.-]", "_", axis)
        caption = f"{measure} at the horizon by {axis}, with 95% intervals."
        for name, text, titles in _pages(stem, caption, list(facets)):
            figure, plots = drawing.panels(
                [title + _partial_note(results) for title in titles],
                "" if axis == "case" else axis,
                measure,
            )
            drawn = zip(plots, titles, strict=True)
            means = [_draw_sweep(plot, axis, facets[title], array) for plot, title in drawn]
            drawing.scale_heights(plots, means)
            yield Plot(name, text, drawing.add_legend(figure))


def _draw_sweep(plot: Any, axis: str, points: list[list[CellResult]], array: str) -> list[float]:
    is_numeric = all(type(cells[0].values[axis]) in (int, float) for cells in points)
    if is_numeric:
        points = sorted(points, key=lambda cells: cells[0].values[axis])
    values, means = [cells[0].values[axis] for cells in points], []
    for series, cells in enumerate(zip(*points, strict=True)):
        samples = [getattr(cell.result, array, []) for cell in cells]
        places = values if is_numeric else _dodged(len(values), series, len(points[0]))
        means += drawing.draw_means(plot, places, samples, cells[0].policy, series, is_numeric)
    if is_numeric:
        drawing.scale(plot, "x", values)
    else:
        drawing.name_places(plot, values)
    return means


def agent_plots(results: Comparison) -> Iterator[Plot]:
    caption = "Each agent's regret at the horizon, with 95% intervals."
    for name, text, groups in _pages("agents", caption, results._by_point()):
        figure, plots = drawing.panels(_point_titles(results, groups), "", "Regret")
        means: list[float] = []
        for plot, cells in zip(plots, groups, strict=True):
            agents = results.study["points"][cells[0].point]["agent_labels"]
            for series, cell in enumerate(cells):
                if cell.result:
                    places, samples = (
                        _dodged(len(agents), series, len(cells)),
                        list(cell.result.agent_regret.T),
                    )
                    means += drawing.draw_means(plot, places, samples, cell.policy, series, False)
            drawing.name_places(plot, agents)
        drawing.scale_heights(plots, means)
        yield Plot(name, text, drawing.add_legend(figure))


def message_plot(results: Comparison) -> Iterator[Plot]:
    """Colour tells the policy, and shape the point while there are shapes enough."""
    array, measure = _measure(results)
    figure, (plot,) = drawing.panels([_partial_note(results)], "Messages", measure)
    by_shape, messages, means = 1 < len(results.points) <= len(drawing.MARKERS), [], []
    for series, policy in enumerate(results.policies):
        plot.plot(
            [],
            [],
            label=" " + drawing.as_text(policy),
            color=drawing.style(series)["color"],
            linewidth=5,
        )
    for cells in results._by_point():
        marker = drawing.MARKERS[cells[0].point * by_shape]
        if by_shape:
            name = " " + drawing.as_text(point_name(cells[0].values))
            plot.plot([], [], label=name, marker=marker, color="black", linestyle="none")
        for series, cell in enumerate(cells):
            if cell.result:
                mean, low, high = interval(getattr(cell.result, array))
                sent, colour = cell.result.messages.mean(), drawing.style(series)["color"]
                plot.plot(
                    sent, mean, marker=marker, color=colour, markeredgecolor="white", markersize=8
                )
                plot.vlines(sent, low, high, color=colour, linewidth=1)
                messages.append(sent)
                means.append(mean)
    drawing.scale(plot, "x", messages)
    drawing.scale_heights([plot], means)
    yield Plot("messages", f"{measure} against the messages sent.", drawing.add_legend(figure))
