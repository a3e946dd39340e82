"""The panels, scales and marks that figures share."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from fccma2b_env.metrics.statistics import Interval
from fccma2b_env.reports.formats import number
from fccma2b_env.reports.latex import latex_text
from fccma2b_env.reports.look import colours
from fccma2b_env.reports.naming import with_formulas

_DASHES = ("-", (0, (5, 2)), (0, (6, 1.5, 1, 1.5)), (0, (1, 1)))  # so that equal curves both show
MARKERS = "osD^vPX<>p*h"
_LOG_FROM = 30  # values that span this ratio get a log scale
_MOST_BELOW = 100  # the ratio by which a log scale may reach below the smallest mean
_PAGE_INCHES = 7.8  # of height, for panels
_LETTER_WIDTH = 0.56 / 72  # inches, for each point of the font's size


def as_text(label: object, width: int = 60) -> str:
    """A user's label, wrapped, and safe from being read as mathematics or left out of a legend."""
    # A formula cannot be broken.
    is_plain = with_formulas(str(label), str) == str(label)
    lines = textwrap.wrap(str(label), width, break_on_hyphens=False, break_long_words=is_plain)
    escape = latex_text if matplotlib.rcParams["text.usetex"] else _without_dollars
    text = "\n".join(with_formulas(line, escape) for line in lines)
    return f" {text}" if text.startswith("_") else text


def _without_dollars(text: str) -> str:
    return text.replace("$", r"\$")


def points_of(size: Any) -> float:
    return FontProperties(size=size).get_size_in_points()


def letters_in(inches: float, size: Any) -> int:
    return max(8, int(inches / (_LETTER_WIDTH * points_of(size))))


def inches_across(plot: Axes) -> float:
    return float(plot.bbox.width / plot.figure.dpi)


def style(series: int, marked: bool = False) -> dict[str, Any]:
    turn, colour = divmod(series, len(colours()))
    marker = {"marker": MARKERS[series % len(MARKERS)]} if marked else {}
    return {
        "color": colours()[colour],
        "linestyle": _DASHES[(turn + colour) % len(_DASHES)],
        **marker,
    }


def n_columns(width: float | None) -> int:
    return 3 if width is None else min(3, max(1, int(width / 3)))


def _panel_height(width: float, columns: int, tall: float) -> float:
    return tall * min(4.2, 0.72 * width / columns)


def n_panels(width: float | None, tall: float) -> int:
    """In one figure. At a given width, they and a legend fit on a page."""
    columns = n_columns(width)
    rows = 4 if width is None else _PAGE_INCHES // _panel_height(width, columns, tall)
    return columns * int(min(4, max(1, rows)))


def panels(
    titles: Sequence[str],
    xlabel: str,
    ylabel: str,
    width: float | None = None,
    tall: float = 1,
    shares: bool = True,
) -> tuple[Figure, list[Axes]]:
    """With `shares`, they have one vertical axis."""
    columns = min(len(titles), 2 if len(titles) == 4 else 3, n_columns(width))
    rows = math.ceil(len(titles) / columns)
    width = width or (7.0 if len(titles) == 1 else 4.2 * columns)
    height = rows * _panel_height(width, columns, tall)
    figure = Figure(figsize=(width, height), layout="constrained")
    plots = [figure.add_subplot(rows, columns, 1)]
    plots += [
        figure.add_subplot(rows, columns, place + 1, sharey=plots[0] if shares else None)
        for place in range(1, len(titles))
    ]
    room = letters_in(width / columns - 0.7, matplotlib.rcParams["axes.titlesize"])
    for plot, title in zip(plots, titles, strict=True):
        plot.set(title=as_text(title, room), xlabel=as_text(xlabel, room), ylabel=as_text(ylabel))
    return figure, plots


def scale(
    plot: Axes, axis: str, values: Any, log_from: float = _LOG_FROM, chosen: str | None = None
) -> None:
    """Plain numbers on an axis. Unless a scale is `chosen`, a wide range gets a log one."""
    values = np.asarray(values, dtype=float)
    marks = getattr(plot, f"{axis}axis")
    if marks.get_scale() == "log":  # on a user's own axes
        chosen = "log"
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    is_signed = (values < 0).any()
    is_wide = len(positive) and not is_signed and positive.max() >= log_from * positive.min()
    if values.any() and (chosen == "log" or (chosen is None and is_wide)):
        _log_scale(plot, axis, values)
    elif axis == "x":
        marks.set_major_locator(MaxNLocator(5, steps=(1, 2, 2.5, 5, 10)))
    elif not (is_signed or (_drawn(plot, axis) < 0).any()):
        plot.set_ylim(bottom=0, auto=None)
        plot.update_datalim([(0, 0)], updatex=False)
    # Across, long numbers would touch.
    is_long = axis == "x" and max(*marks.get_data_interval(), 0) >= 10**4 * inches_across(plot)
    short = EngFormatter(sep="")
    marks.set_major_formatter(
        FuncFormatter(lambda value, _: short(value) if is_long and value >= 1000 else number(value))
    )


def _drawn(plot: Axes, axis: str) -> np.ndarray:
    """All that stands along an axis, intervals and bands too, in every panel that shares it."""
    panels = getattr(plot, f"get_shared_{axis}_axes")().get_siblings(plot)
    points = [line.get_xydata() for panel in panels for line in panel.lines]
    for collection in (each for panel in panels for each in panel.collections):
        if isinstance(collection, LineCollection | PolyCollection):
            points += [path.vertices for path in collection.get_paths()]
    places = np.concatenate([np.empty((0, 2)), *points])[:, "xy".index(axis)]
    return places[np.isfinite(places)]


def _log_scale(plot: Axes, axis: str, values: np.ndarray) -> None:
    """It holds all that is drawn. Where that reaches 0, or nearly, the part near 0 is linear."""
    marks = getattr(plot, f"{axis}axis")
    smallest = np.abs(values[values != 0]).min()
    set_scale = getattr(plot, f"set_{axis}scale")
    set_limits = getattr(plot, f"set_{axis}lim")
    drawn = np.append(_drawn(plot, axis), values)
    if marks.get_scale() == "log" and (values > 0).all():  # the user's axes stay so
        drawn = drawn[drawn > 0]
    elif drawn.min() < smallest / _MOST_BELOW:
        linear = 10 ** math.floor(math.log10(smallest))
        set_scale("symlog", linthresh=linear, linscale=0.7)
        low = min(-0.1 * linear, 2 * drawn.min())
        high = max(0.1 * linear, 2 * drawn.max())
        marks.set_ticks([*-_decades(linear, -low)[::-1], 0, *_decades(linear, high)])
        set_limits(low, high)
        marks.set_minor_formatter(NullFormatter())
        return
    set_scale("log")
    ratio = drawn.max() / drawn.min()
    steps = [1]
    if ratio < 100:
        steps = [1, 2, 5] if axis == "y" or ratio < 10 else [1, 3]
    marks.set_major_locator(LogLocator(subs=steps, numticks=9))
    marks.set_minor_formatter(NullFormatter())
    if axis == "y":
        set_limits(drawn.min() / 1.5, 1.5 * drawn.max(), auto=None)


def _decades(first: float, end: float) -> np.ndarray:
    return first * 10.0 ** np.arange(math.log10(end / first))


def scale_heights(
    plots: list[Axes], values: Any, log_from: float = _LOG_FROM, chosen: str | None = None
) -> None:
    """One scale for all of a figure's panels, so that they can be compared."""
    scale(plots[0], "y", values, log_from, chosen)
    for plot in plots:
        name_the_scale(plot.yaxis)


def name_the_scale(axis: Axis) -> None:
    if axis.get_scale() != "linear":
        axis.set_label_text(f"{axis.get_label_text()} (log scale)")


def draw_curve(
    plot: Axes, slots: np.ndarray, band: Interval, label: str, series: int, **emphasis: Any
) -> None:
    look = style(series, marked=len(slots) < 3) | emphasis
    plot.plot(slots, band.mean, label=as_text(label), **look)
    plot.fill_between(slots, band.low, band.high, color=look["color"], alpha=0.18, linewidth=0)


def draw_means(
    plot: Axes, places: Any, intervals: Sequence[Interval], label: str, series: int, joined: bool
) -> list[float]:
    """Returns the means."""
    means, lows, highs = np.array(intervals).T
    look: dict[str, Any] = style(series, marked=True) | ({} if joined else {"linestyle": "none"})
    plot.plot(places, means, label=as_text(label), **look)
    plot.vlines(places, lows, highs, color=look["color"], linewidth=0.8)
    return list(means)


def name_places(plot: Axes, names: Sequence[Any]) -> None:
    """Put names at x = 0, 1, 2, ..., thinned out until they can be read."""
    room = letters_in(inches_across(plot), "small")
    places = range(0, len(names), math.ceil(len(names) / (room / 3)))
    texts = [as_text(names[place], 24) for place in places]
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    is_slanted = len(texts) * (1 + max(map(len, texts))) > room
    plot.set_xticks(places, texts, fontsize="small", **slant if is_slanted else {})
    plot.set_xlim(-0.6, len(names) - 0.4)
    plot.grid(visible=False, axis="x")


def add_legend(figure: Figure) -> Figure:
    """Under the panels, which keep their size."""
    size = matplotlib.rcParams["legend.fontsize"]
    handles = {}
    room = letters_in(figure.get_figwidth(), size)
    for plot in figure.axes:
        for handle, label in zip(*plot.get_legend_handles_labels(), strict=True):
            has_formula = "$" in label.replace(r"\$", "")
            wrapped = (
                label if has_formula else textwrap.fill(label, room - 8, drop_whitespace=False)
            )
            handles[wrapped] = handle
    if handles:
        lines = [line for label in handles for line in label.splitlines()]
        columns = max(1, min(len(handles), room // (8 + max(map(len, lines)))))
        figure.legend(
            handles.values(), handles, loc="outside lower center", ncols=columns, columnspacing=1
        )
        rows = math.ceil(len(lines) / columns)
        figure.set_figheight(figure.get_figheight() + rows * 1.5 * points_of(size) / 72)
    return figure
