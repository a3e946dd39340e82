"""The figures of a report."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fccma2b_env.metrics.definitions import METRICS, REGRET, Metric, agent_bands
from fccma2b_env.problem.settings import SETTINGS
from fccma2b_env.reports import charts, drawing
from fccma2b_env.reports.charts import Jobs, grouped
from fccma2b_env.reports.comparison import Comparison
from fccma2b_env.reports.formats import file_name
from fccma2b_env.reports.labels import name_points
from fccma2b_env.reports.look import Look
from fccma2b_env.reports.overlays import draw_theory
from fccma2b_env.reports.point_settings import along
from fccma2b_env.reports.rankings import Standings, ranking_of
from fccma2b_env.reports.ticks import short_name

_MOST_PANELS = 48  # of one kind; the tables hold every point
_MOST_DODGED = 60
_MOST_POLICIES = 15  # in one legend
_CROWD = 10  # more policies than a reader can follow in one figure
_LEADERS = 7
_ALIKE = 3  # the ratio of heights within which panels share a scale
_CURVES = {"regret": "regret", "worst-agent": "worst_agent_regret", "message-curves": "messages"}


class Plot(NamedTuple):
    """A figure of the report, with its file's name and its caption."""

    name: str
    caption: str
    figure: Figure


def all_plots(results: Comparison, look: Look) -> Iterator[Plot]:
    look = look.of(results)
    default = "honest_regret" if results._uses("malicious") else "regret"
    metric = results._metric(look.metric or default)
    policies = results.policies
    size = math.ceil(len(policies) / math.ceil(len(policies) / _MOST_POLICIES))
    for start in range(0, len(policies), size):
        group = policies[start : start + size]
        span = f"{start + 1} to {start + len(group)}"
        suffix = f"-policies-{span.replace(' ', '-')}" if start > 0 else ""
        note = f" Policies {span} of {len(policies)}." if len(policies) > size else ""
        for name, caption, figure in _plots_with_a_legend(results._only(group), look, metric):
            yield Plot(name + suffix, caption + note, figure)
    yield from _message_plots(results, look, metric)
    yield from _rank_plots(results, look)


def overview(results: Comparison) -> Figure:
    """Regret over time, in one figure. Of a crowd, it has the leaders and the user's policies."""
    look = Look().of(results)
    leaders = ranking_of(results).policies[:_LEADERS] if len(results.policies) > _CROWD else []
    if not leaders:
        return next(curve_plots(results, look)).figure
    figure = next(curve_plots(results._only([*leaders, *look.users_policies]), look)).figure
    figure.suptitle(f"The leaders among {len(results.policies)} policies; the report has all")
    return figure


def _plots_with_a_legend(results: Comparison, look: Look, metric: Metric) -> Iterator[Plot]:
    for name, ours in _CURVES.items():
        yield from curve_plots(results, look, name, METRICS[ours])
    totals = [own for own in results._metrics.values() if own.is_total]
    for number, total in enumerate(totals, 1):  # a user's name makes no safe name of a file
        yield from curve_plots(results, look, f"payoff-metric{number}", total)
    swept = results
    if look.x is not None and look.x not in results.points[0]:
        swept = results._with_jobs(along(results, results._jobs, look.x))
    for position, key in enumerate(swept._jobs[0].values):
        yield from _sweep_plots(swept, look, position, key, metric)
    yield from _agent_plots(results, look)


def _panels_by(results: Comparison, look: Look, keys: list[str]) -> Mapping[str, Jobs]:
    """The jobs that agree in some keys, under a title for them."""
    groups = grouped(results._jobs, lambda job: tuple(job.values[key] for key in keys))
    fewest = min((job.runs for job in results._planned_jobs()), default=0)
    note = "" if results.is_complete else f" (partial: from {fewest} runs)"
    titles = [short_name(dict(zip(keys, values, strict=True)), look.names) for values in groups]
    if len(set(titles)) < len(titles):
        titles = [f"{position + 1}: {title}" for position, title in enumerate(titles)]
    titles = [(title or results.study["title"]) + note for title in titles]
    return dict(zip(titles, groups.values(), strict=True))


def _figures(
    name: str,
    caption: str,
    panels: Mapping[str, Jobs],
    look: Look,
    *labels: str,
    tall: float = 1,
    shares: bool = True,
) -> Iterator[tuple[Plot, dict[Axes, Jobs]]]:
    """Empty figures, with the jobs that belong in each of their panels."""
    titles = list(panels)
    size = drawing.n_panels(look.width, tall)
    for page, start in enumerate(range(0, min(len(titles), _MOST_PANELS), size)):
        chosen = titles[start : start + size]
        part = ""
        if len(titles) > size:
            part = f" Panels {start + 1} to {start + len(chosen)} of {len(titles)}."
        figure, plots = drawing.panels(chosen, labels[0], labels[1], look.width, tall, shares)
        plot = Plot(f"{name}-{page + 1}" if page > 0 else name, caption + part, figure)
        yield plot, dict(zip(plots, map(panels.__getitem__, chosen), strict=True))


def _tallness(n_series: float) -> float:
    return min(1.6, max(1.0, 0.7 + n_series / 25))


def curve_plots(
    results: Comparison, look: Look, name: str = "regret", metric: Metric = REGRET
) -> Iterator[Plot]:
    is_recorded = any(job.result and job.result._has(metric.curve or "") for job in results._jobs)
    if not is_recorded and metric is not REGRET:
        return
    caption = f"{metric.title} so far: means, with {look.band_words(metric)}."
    panels = _panels_by(results, look, [*results.points[0]])
    tall = _tallness(len(results.policies))
    has_theory = look.theory and metric is REGRET  # whose bounds are far above any curve
    # On a logarithmic scale, a regret that grows linearly would seem to level off.
    is_linear = charts.is_regret(metric) and look.yscale != "log" and not has_theory
    if metric.is_total:
        caption += f" {str(metric.better).capitalize()} is better."
    if is_linear:
        caption += " A curve that leaves the top is far behind the best."
    for plot, parts in _figures(
        name,
        caption,
        panels,
        look,
        "Slot",
        look.axis_title(metric),
        tall=tall,
        shares=not is_linear,
    ):
        heights = []
        for axes, jobs in parts.items():
            heights += draw_theory(axes, results, jobs) if has_theory else []
            heights += charts.draw_curves(axes, jobs, metric, look)
            drawing.name_the_scale(axes.xaxis)
        heights = [height for height in heights if height != 0]
        if is_linear:
            _scale_regrets(parts, heights, metric, look)
        else:
            chosen = look.yscale or ("linear" if metric.is_total else None)
            drawing.scale_heights([*parts], heights, 10, chosen)
        drawing.add_legend(plot.figure)
        yield plot


def _scale_regrets(
    parts: dict[Axes, Jobs], heights: list[float], metric: Metric, look: Look
) -> None:
    """The panels have one scale, unless they are of cases that are far apart."""
    tops = [charts.serious_height(jobs, metric, look) for jobs in parts.values()]
    cases = {jobs[0].values.get("case") for jobs in parts.values()}
    is_shared = len(cases) == 1 or max(tops) <= _ALIKE * min(tops)
    for axes, top in zip(parts, tops, strict=True):
        charts.scale_regret(axes, heights, max(tops) if is_shared else top)
        if not is_shared:
            axes.set_ylabel(f"{axes.get_ylabel()} (own scale)")


def _sweep_plots(
    results: Comparison, look: Look, position: int, key: str, metric: Metric
) -> Iterator[Plot]:
    name = f"sweep-{position + 1}-{file_name(key)}"
    caption = f"{metric.title} at the horizon by {key}, with {look.band_words(metric)}."
    panels = _panels_by(results, look, [other for other in results._jobs[0].values if other != key])
    tall = 1.15 * _tallness(len(results.policies))
    for plot, parts in _figures(
        name, caption, panels, look, "", look.axis_title(metric), tall=tall
    ):
        means = [charts.draw_sweep(*part, key, metric, look) for part in parts.items()]
        drawing.scale_heights([*parts], np.concatenate(means), chosen=look.yscale)
        for axes in parts:
            drawing.name_the_scale(axes.xaxis)
        drawing.add_legend(plot.figure)
        yield plot


def _agent_plots(results: Comparison, look: Look) -> Iterator[Plot]:
    with_agents = [job for job in results._jobs if job.result and job.result._has("agent_regret")]
    if not with_agents:
        return
    results = results._only([job.policy for job in with_agents])
    caption = f"Each agent's regret at the horizon, with {look.band_words(REGRET)}."
    panels = _panels_by(results, look, [*results.points[0]])
    tall = 1.1 * _tallness(len(results.policies))
    for plot, parts in _figures(
        "agents", caption, panels, look, "", look.names.of_metric(REGRET), tall=tall
    ):
        means: list[float] = []
        for axes, jobs in parts.items():
            agents = results._clients(jobs[0].point)
            is_crowded = len(agents) * len(jobs) > _MOST_DODGED
            for series, job in enumerate(jobs):
                if job.result and job.result._has("agent_regret"):
                    places = charts.dodged(
                        len(agents), *(0, 1) if is_crowded else (series, len(jobs))
                    )
                    bands = agent_bands(job.result, look.band)
                    intervals = [bands[agent] for agent in agents]
                    means += drawing.draw_means(
                        axes, places, intervals, look.names(job.policy), series, is_crowded
                    )
            is_numbered = all(name == f"agent_{agent}" for agent, name in agents.items())
            axes.set_xlabel("Agent" if is_numbered else "")
            drawing.name_places(axes, [*(agents if is_numbered else agents.values())])
        drawing.scale_heights([*parts], means, chosen=look.yscale)
        drawing.add_legend(plot.figure)
        yield plot


def _message_plots(results: Comparison, look: Look, metric: Metric) -> Iterator[Plot]:
    """Only ways to play one problem compete: policies, their parameters and their protocols."""
    of_problem = {"case", "scenario", "table", "graph", *SETTINGS} - {"sharing", "sharing_period"}
    rivals = [key for key in results.points[0] if key.partition(".")[0] not in of_problem]
    panels = _panels_by(results, look, [key for key in results.points[0] if key not in rivals])
    caption = f"{metric.title} against messages."
    if rivals:
        caption += f" Labels: {', '.join(rivals)}."
    tall = _tallness(1.5 * max(map(len, panels.values())))
    for plot, parts in _figures(
        "messages",
        caption,
        panels,
        look,
        look.names("messages", "Messages"),
        look.axis_title(metric),
        tall=tall,
    ):
        points = {
            axes: charts.draw_points(axes, jobs, METRICS["messages"], metric, look)
            for axes, jobs in parts.items()
        }
        for axes, own in points.items():
            axes.margins(0.12)
            drawing.scale(axes, "x", [point.x for point in own], chosen=look.xscale)
            drawing.name_the_scale(axes.xaxis)
        heights = [point.y for own in points.values() for point in own]
        drawing.scale_heights([*parts], heights, 10, look.yscale)
        drawing.add_legend(plot.figure).draw_without_rendering()
        for axes, own in points.items():
            name_points(axes, own)
        yield plot


def _rank_plots(results: Comparison, look: Look) -> Iterator[Plot]:
    if len(results.policies) < 2:
        return
    metric = results._ranked_metrics[0]
    panels = _panels_by(results, look, [*results.points[0]])
    caption = f"{metric.title}, with {look.band_words(metric)}."
    caption += " In brackets: the ranks that the runs allow."
    tall = max(0.6, 0.25 + len(results.policies) / 20)
    for plot, parts in _figures(
        "ranks", caption, panels, look, look.axis_title(metric), "", tall=tall, shares=False
    ):
        for axes, jobs in parts.items():
            charts.draw_standings(axes, Standings(jobs, metric), look)
        yield plot
