"""A metric on one `Axes`: against slots, against a swept key, or against another metric."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fccma2b_env.metrics.definitions import METRICS, Metric
from fccma2b_env.reports import drawing, ticks
from fccma2b_env.reports.comparison import Comparison, JobResult
from fccma2b_env.reports.formats import span_text
from fccma2b_env.reports.labels import Named, name_points
from fccma2b_env.reports.look import Look, house_style
from fccma2b_env.reports.naming import Names
from fccma2b_env.reports.point_settings import along
from fccma2b_env.reports.rankings import Standings

Jobs = Sequence[JobResult]
_SERIOUS = 5  # times the least regret
_MOST_BAND = 1.5  # times its mean; the band of a few runs can be far higher
_HEADROOM = 1.05
FRONT = "no other is better on both"


def grouped(jobs: Iterable[JobResult], key: Callable[[JobResult], Any]) -> dict[Any, Jobs]:
    groups: dict[Any, Any] = {}
    for job in jobs:
        groups.setdefault(key(job), []).append(job)
    return groups


def _differing(jobs: Jobs, but: str = "") -> list[str]:
    """The swept keys in which some jobs differ."""
    keys = [key for key in jobs[0].values if key != but]
    return [key for key in keys if len({job.values[key] for job in jobs}) > 1]


def _label(job: JobResult, keys: Sequence[str], names: Names) -> str:
    place = ticks.short_name({key: job.values[key] for key in keys}, names)
    return f"{names(job.policy)}, {place}" if place else names(job.policy)


def draw_curves(
    plot: Axes, jobs: Jobs, metric: Metric, look: Look, first_series: int = 0
) -> list[float]:
    """Returns the heights that the scale must suit: the last of each curve, or on log slots all."""
    keys = _differing(jobs)
    heights = []
    played = [job.result for job in jobs if job.result]
    slots = played[0].slots if played else np.ones(1)
    is_log = look.xscale == "log" or (look.xscale is None and 10 * np.median(slots) < slots[-1])
    for series, job in enumerate(jobs, first_series):
        if job.result and job.result._has(metric.curve or ""):
            band = metric.curve_band(job.result, look.band)
            if job.stored["is_oracle"]:  # on a log scale, the band above its 0 hides the rest
                band = band._replace(low=band.mean, high=band.mean)
            label = _label(job, keys, look.names)
            emphasis: dict[str, Any] = {}
            if job.policy in look.users_policies:
                emphasis = {"linewidth": 2.5, "linestyle": "-", "zorder": 3}
                if len(look.users_policies) == 1 and not keys:
                    emphasis["color"] = plot.xaxis.label.get_color()
            drawing.draw_curve(plot, job.result.slots, band, label, series, **emphasis)
            heights += [*band.mean[[0, -1]]] if is_log else [band.mean[-1]]
    drawing.scale(plot, "x", slots, chosen="log" if is_log else "linear")
    if not is_log:
        plot.set_xlim(left=0, auto=None)
    return [height for height in heights if height != 0]


def is_regret(metric: Metric) -> bool:
    return metric.curve in ("regret_curve", "worst_agent_curve")


def serious_height(jobs: Jobs, metric: Metric, look: Look) -> float:
    """Where the curves of the serious policies end. Room for the others would flatten them.

    At each point those are the best two, all within a few times the best, and the user's.
    """
    played = [job for job in jobs if job.result and job.result._has(metric.curve or "")]
    played = [job for job in played if not job.stored["is_oracle"]]
    heights = [0.0]
    for rivals in grouped(played, lambda job: job.point).values():
        bands = {job: metric.curve_band(job.played, look.band) for job in rivals}
        sizes = {job: np.abs(band.mean).max() for job, band in bands.items()}
        least = sorted(sizes.values())
        limit = max(_SERIOUS * least[0], *least[:2])
        for job, band in bands.items():
            if sizes[job] <= limit or job.policy in look.users_policies:
                heights.append(min(band.high.max(), _MOST_BAND * sizes[job]))
    return _HEADROOM * float(np.nanmax(heights))


def scale_regret(plot: Axes, heights: Sequence[float], top: float) -> None:
    drawing.scale(plot, "y", heights, chosen="linear")
    if top > 0:
        lowest = min(np.min(np.asarray(line.get_ydata())) for line in plot.lines)
        plot.set_ylim(_HEADROOM * min(0, lowest), top, auto=None)


def dodged(count: int, series: int, n_series: int) -> np.ndarray:
    return np.arange(count) + 0.7 * ((series + 0.5) / n_series - 0.5)


def draw_sweep(plot: Axes, jobs: Jobs, key: str, metric: Metric, look: Look) -> list[float]:
    """Returns the means."""
    values = list(dict.fromkeys(job.values[key] for job in jobs))
    others = _differing(jobs, key)
    numeric = ticks.as_numbers(key, values)
    lines = grouped(jobs, lambda job: _label(job, others, look.names))
    means = []
    for series, (label, line) in enumerate(lines.items()):
        places = np.array(numeric[1] if numeric else dodged(len(values), series, len(lines)))
        places = places[[values.index(job.values[key]) for job in line]]
        order = places.argsort()
        intervals = [metric.band(line[each].result, look.band) for each in order]
        means += drawing.draw_means(plot, places[order], intervals, label, series, bool(numeric))
    title = "" if key == "case" else look.names.of_key(key)
    if numeric and numeric[0] != key:  # one entry of a list
        title = look.names(key, numeric[0])
    plot.set_xlabel(drawing.as_text(title))
    if numeric:
        drawing.scale(plot, "x", numeric[1], chosen=look.xscale)
    else:
        drawing.name_places(plot, [ticks.named_value(value, look.names) for value in values])
    return means


def unbeaten(costs: np.ndarray) -> np.ndarray:
    """Of points [point, axis], those that no other matches on every axis and beats on one."""
    costs = np.asarray(costs)
    return np.array(
        [not ((costs <= own).all(axis=1) & (costs < own).any(axis=1)).any() for own in costs]
    )


def draw_points(
    plot: Axes, jobs: Jobs, x: Metric, y: Metric, look: Look, first_series: int = 0
) -> list[Named]:
    """One point for each job but an oracle's. Pass what it returns to `name_points`."""
    is_swept = bool(_differing(jobs))
    points = []
    by_policy = grouped(jobs, lambda job: job.policy)
    for series, (policy, own) in enumerate(by_policy.items(), first_series):
        style = drawing.style(series, marked=True)
        label = look.names(policy)
        style["linestyle"] = "none"
        # A policy has the same runs at each value of another's parameter.
        distinct = [same[0] for same in grouped(own, lambda job: job.stored["key"]).values()]
        keys = _differing(distinct)
        for job in distinct:
            across = x.sample(job.result).mean
            up = y.band(job.result, look.band)
            if np.isfinite([across, up.mean]).all() and not job.stored["is_oracle"]:
                in_legend = drawing.as_text(label) if is_swept else None
                plot.plot(across, up.mean, label=in_legend, **style)
                plot.vlines(across, up.low, up.high, color=style["color"], linewidth=0.8)
                name = ", ".join(ticks.named_value(job.values[key], look.names) for key in keys)
                points.append(Named(across, up.mean, name or look.names(policy), style["color"]))
                label = ""
    if len(points) > 1 and x.better and y.better:
        places = np.array([point[:2] for point in points])
        best = places[unbeaten(places * [x.sign, y.sign])]
        ring: dict[str, Any] = {"mfc": "none", "mec": plot.xaxis.label.get_color(), "mew": 0.7}
        size = 2.6 * plot.lines[-1].get_markersize()
        plot.plot(*best.T, "o", markersize=size, label=FRONT, **ring)
    return points


def draw_standings(plot: Axes, standings: Standings, look: Look) -> None:
    """A row for each policy, from the best mean down, named with the ranks that it may have."""
    if not standings.jobs:
        return
    bands = [standings.metric.band(job.result, look.band) for job in standings.jobs]
    means, lows, highs = np.array(bands).T
    rows = range(len(bands))
    colour = drawing.style(0)["color"]
    plot.plot(means, rows, "o", color=colour)
    plot.hlines(rows, lows, highs, color=colour, linewidth=1)
    names = [
        drawing.as_text(look.names(policy), 30)
        + f" [{span_text(place.best_rank, place.worst_rank)}]"
        for policy, place in zip(standings.policies, standings.places, strict=True)
    ]
    plot.set_yticks(rows, names, fontsize="small")
    plot.set_ylim(len(rows) - 0.4, -0.6)
    drawing.scale(plot, "x", means, 10, look.xscale)
    plot.set_xlabel(look.axis_title(standings.metric))
    drawing.name_the_scale(plot.xaxis)
    plot.set_xlabel(drawing.as_text(plot.get_xlabel(), 24))  # the names leave the plot narrow


def chart(
    results: Comparison, x: str, y: str, plot: Axes | None, look: Look, jobs: Jobs | None = None
) -> Axes:
    """Draw on the user's axes, or on a new figure of pyplot's."""
    jobs = jobs or results._jobs
    look = look.of(results)
    metrics = results._metrics
    x = "slot" if x == "slots" else x
    if x not in ("slot", *jobs[0].values, *metrics):
        jobs = along(results, jobs, x, ["slot", *metrics])
    metric = results._metric(y)
    _require_recorded(jobs, metric, as_curve=x == "slot")
    if plot is None:
        import matplotlib.pyplot as plt

        with house_style():
            plot = plt.subplots(layout="constrained")[1]
    n_drawn = len(plot.get_legend_handles_labels()[0])
    points = []
    if x == "slot":
        plot.set_xlabel("Slot")
        heights = draw_curves(plot, jobs, metric, look, n_drawn)
        is_alone = n_drawn == 0 and len(plot.get_shared_y_axes().get_siblings(plot)) == 1
        is_ours_to_scale = is_alone and plot.get_autoscaley_on() and plot.get_yscale() == "linear"
        if is_regret(metric) and is_ours_to_scale:
            scale_regret(plot, heights, serious_height(jobs, metric, look))
        else:
            drawing.scale(plot, "y", heights, chosen=plot.get_yscale().removeprefix("sym"))
    elif x in jobs[0].values:
        drawing.scale(plot, "y", draw_sweep(plot, jobs, x, metric, look))
    else:
        _require_recorded(jobs, metrics[x], as_curve=False)
        plot.set_xlabel(drawing.as_text(look.names.of_metric(metrics[x])))
        points = draw_points(plot, jobs, metrics[x], metric, look, len(plot.texts))
        drawing.scale(plot, "x", [point.x for point in points])
        drawing.scale(plot, "y", [point.y for point in points])
    plot.set_ylabel(drawing.as_text(look.axis_title(metric)))
    drawing.name_the_scale(plot.xaxis)
    drawing.name_the_scale(plot.yaxis)
    if plot.get_legend_handles_labels()[0]:
        plot.legend()
    if points:
        plot.figure.canvas.draw()
        name_points(plot, points)
    return plot


def _require_recorded(jobs: Jobs, metric: Metric, as_curve: bool) -> None:
    if as_curve and metric.curve is None:
        curves = ", ".join(name for name, each in METRICS.items() if each.curve)
        raise ValueError(
            f"{metric.name} is kept at the horizon only. Against slots, draw {curves}."
        )
    array = metric.curve if as_curve else "records" if metric.is_record else metric.name
    if not any(job.result and job.result._has(array or "") for job in jobs):
        raise ValueError(f"{array} is not recorded in these runs.")
