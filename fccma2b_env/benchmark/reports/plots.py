"""The figures of a report."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from fccma2b_env.benchmark.reports import drawing
from fccma2b_env.benchmark.reports.overlays import draw_theory
from fccma2b_env.benchmark.studies.results import CellResult, StudyResults, point_name
from fccma2b_env.benchmark.studies.tables import uses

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


def _point_titles(results: StudyResults, groups: Sequence[list[CellResult]]) -> list[str]:
    titles = []
    for cells in groups:
        fewest = min(cell.runs for cell in cells)
        partial = f" (partial: from {fewest} runs)" * (fewest < results.study["runs"])
        titles.append((point_name(cells[0].values) or results.study["title"]) + partial)
    return titles


def regret_curves(results: StudyResults, theory: bool = False) -> Iterator[Plot]:
    caption = "Mean regret so far, with 95% bands."
    for name, text, groups in _pages("regret", caption, results._by_point()):
        figure, plots = drawing.panels(_point_titles(results, groups), "Slot", "Regret")
        for plot, cells in zip(plots, groups, strict=True):
            ends = draw_theory(plot, results, cells) if theory else []
            for series, cell in enumerate(cells):
                if cell.result:
                    drawing.draw_curve(plot, cell.result, cell.policy, series)
                    ends.append(cell.result.regret.mean())
            drawing.scale(plot, "y", [end for end in ends if end > 0], log_from=10)
            drawing.scale(plot, "x", [])
            plot.set_xlim(left=0)
        yield Plot(name, text, drawing.add_legend(figure))


def _measure(results: StudyResults) -> tuple[str, str]:
    return (
        ("honest_regret", "Honest agents' regret")
        if uses(results, "malicious")
        else ("regret", "Regret")
    )


def _dodged(count: int, series: int, n_series: int) -> Any:
    return np.arange(count) + 0.6 * ((series + 0.5) / n_series - 0.5)


def sweep_plots(results: StudyResults) -> Iterator[Plot]:
    array, measure = _measure(results)
    for position, axis in enumerate(results.points[0]):
        facets: dict[str, list[list[CellResult]]] = {}
        for cells in results._by_point():
            others = {key: value for key, value in cells[0].values.items() if key != axis}
            facets.setdefault(point_name(others), []).append(cells)
        stem = f"sweep-{position + 1}-" + re.sub(r"[^\w.-]", "_", axis)
        caption = f"{measure} at the horizon by {axis}, with 95% intervals."
        for name, text, titles in _pages(stem, caption, list(facets)):
            figure, plots = drawing.panels(titles, "" if axis == "case" else axis, measure)
            for plot, title in zip(plots, titles, strict=True):
                _draw_sweep(plot, axis, facets[title], array)
            yield Plot(name, text, drawing.add_legend(figure))


def _draw_sweep(plot: Any, axis: str, points: list[list[CellResult]], array: str) -> None:
    is_numeric = all(type(cells[0].values[axis]) in (int, float) for cells in points)
    if is_numeric:
        points = sorted(points, key=lambda cells: cells[0].values[axis])
    values, means = [cells[0].values[axis] for cells in points], []
    for series, cells in enumerate(zip(*points, strict=True)):
        samples = [getattr(cell.result, array, []) for cell in cells]
        places = values if is_numeric else _dodged(len(values), series, len(points[0]))
        means += drawing.draw_means(plot, places, samples, cells[0].policy, series, is_numeric)
    drawing.scale(plot, "y", [mean for mean in means if mean > 0])
    if is_numeric:
        drawing.scale(plot, "x", values)
    else:
        drawing.name_places(plot, values)


def agent_plots(results: StudyResults) -> Iterator[Plot]:
    caption = "Each agent's regret at the horizon, with 95% intervals."
    for name, text, groups in _pages("agents", caption, results._by_point()):
        figure, plots = drawing.panels(_point_titles(results, groups), "", "Regret")
        for plot, cells in zip(plots, groups, strict=True):
            agents, means = results.study["points"][cells[0].point]["agent_labels"], []
            for series, cell in enumerate(cells):
                if cell.result:
                    places, samples = (
                        _dodged(len(agents), series, len(cells)),
                        list(cell.result.agent_regret.T),
                    )
                    means += drawing.draw_means(plot, places, samples, cell.policy, series, False)
            drawing.scale(plot, "y", [mean for mean in means if mean > 0])
            drawing.name_places(plot, agents)
        yield Plot(name, text, drawing.add_legend(figure))


def message_plot(results: StudyResults) -> Iterator[Plot]:
    array, measure = _measure(results)
    figure, (plot,) = drawing.panels([""], "Messages", measure)
    messages: list[float] = []
    means: list[float] = []
    for series, cells in enumerate(zip(*results._by_point(), strict=True)):
        done = [(cell, cell.result) for cell in cells if cell.result]
        if not done:
            continue
        places = [result.messages.mean() for _, result in done]
        samples = [getattr(result, array) for _, result in done]
        heights = drawing.draw_means(plot, places, samples, cells[0].policy, series, False)
        if not means and len(done) <= _PANELS_PER_FIGURE:  # one policy's points are named
            for order, at in enumerate(np.argsort(places)):
                text, above = drawing.as_text(point_name(done[at][0].values), 20), order % 2 == 0
                plot.annotate(
                    text,
                    (places[at], heights[at]),
                    (0, 9 if above else -9),
                    textcoords="offset points",
                    ha="center",
                    va="bottom" if above else "top",
                    fontsize=7,
                )
        messages, means = messages + places, means + heights
    plot.margins(0.12)
    drawing.scale(plot, "x", messages)
    drawing.scale(plot, "y", [mean for mean in means if mean > 0])
    yield Plot("messages", f"{measure} against the messages sent.", drawing.add_legend(figure))
