"""The look of the figures, and the marks that they share."""

import io
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from fccma2b_env.benchmark.results import Result
from fccma2b_env.benchmark.statistics import interval
from fccma2b_env.reports.formats import number

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#777777", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", (0, (5, 2)), (0, (6, 1.5, 1, 1.5)))  # so that equal curves both show
MARKERS = "osD^vPX<>p*h"
_LOG_FROM = 30  # values that span this ratio get a log scale


def as_text(label: Any, width: int = 60) -> str:
    """A user's label, wrapped, and safe from being read as mathematics."""
    return textwrap.fill(str(label), width).replace("$", r"\$")


def style(series: int, marked: bool = False) -> dict[str, Any]:
    turn, colour = divmod(series, len(_COLOURS))
    marker = {"marker": MARKERS[series % len(MARKERS)], "markersize": 4.5} if marked else {}
    return {
        "color": _COLOURS[colour],
        "linestyle": _DASHES[(turn + colour) % len(_DASHES)],
        **marker,
    }


def panels(titles: Sequence[str], xlabel: str, ylabel: str) -> tuple[Figure, list[Axes]]:
    columns = min(len(titles), 2 if len(titles) == 4 else 3)
    rows = math.ceil(len(titles) / columns)
    size = (7.0, 4.6) if len(titles) == 1 else (4.2 * columns, 3.2 * rows + 0.6)
    figure = Figure(figsize=size, layout="constrained")
    plots = [figure.add_subplot(rows, columns, 1)]
    plots += [
        figure.add_subplot(rows, columns, place + 1, sharey=plots[0])
        for place in range(1, len(titles))
    ]
    for plot, title in zip(plots, titles, strict=True):
        plot.set_title(as_text(title, 80 if len(titles) == 1 else 44), fontsize=10)
        plot.set(xlabel=as_text(xlabel), ylabel=ylabel)
        plot.spines[["top", "right"]].set_visible(False)
        plot.grid(alpha=0.25)
    return figure, plots


def scale(plot: Axes, axis: str, values: Any, log_from: float = _LOG_FROM) -> None:
    """Plain numbers on an axis, with a log scale if the values that matter span a wide range."""
    values, marks = np.asarray(values, dtype=float), getattr(plot, f"{axis}axis")
    positive = values[np.isfinite(values) & (values > 0)]
    if len(positive) and positive.max() >= log_from * positive.min():
        if (values == 0).any():
            linear = 10 ** math.floor(math.log10(positive.min()))
            getattr(plot, f"set_{axis}scale")("symlog", linthresh=linear, linscale=0.4)
            marks.set_ticks(
                [0, *(linear * 10.0 ** np.arange(math.log10(2 * positive.max() / linear)))]
            )
            getattr(plot, f"set_{axis}lim")(-0.3 * linear, 2 * positive.max())
        else:
            getattr(plot, f"set_{axis}scale")("log")
            few_decades = axis == "y" and positive.max() < 100 * positive.min()
            marks.set_major_locator(
                LogLocator(subs=(1, 2, 5) if few_decades else (1,), numticks=6 + 3 * (axis == "y"))
            )
            if axis == "y":
                plot.set_ylim(bottom=positive.min() / 3)
        marks.set_minor_formatter(NullFormatter())
    elif axis == "y":
        plot.set_ylim(bottom=0)
    else:
        marks.set_major_locator(MaxNLocator(5, steps=(1, 2, 2.5, 5, 10)))
    marks.set_major_formatter(FuncFormatter(lambda value, _: number(value)))


def scale_heights(plots: list[Axes], values: Any, log_from: float = _LOG_FROM) -> None:
    """One scale for all of a figure's panels, so that they can be compared."""
    scale(plots[0], "y", values, log_from)
    if plots[0].get_yscale() != "linear":
        for plot in plots:
            plot.set_ylabel(f"{plot.get_ylabel()} (log scale)")


def draw_curve(plot: Axes, result: Result, label: str, series: int) -> None:
    band = interval(result.regret_curve)
    marked = len(result.slots) < 3
    plot.plot(result.slots, band.mean, label=" " + as_text(label), **style(series, marked))
    plot.fill_between(
        result.slots, band.low, band.high, color=style(series)["color"], alpha=0.18, linewidth=0
    )


def draw_means(
    plot: Axes, places: Any, samples: Sequence[Any], label: str, series: int, joined: bool
) -> list[float]:
    """Each sample's mean with its interval. Returns the means."""
    means, lows, _ = np.array([interval(sample) for sample in samples]).T
    look: dict[str, Any] = style(series, marked=True) | ({} if joined else {"linestyle": "none"})
    plot.plot(places, means, label=" " + as_text(label), **look)
    plot.vlines(places, lows, 2 * means - lows, color=look["color"], linewidth=1)
    return list(means)


def name_places(plot: Axes, names: Sequence[Any]) -> None:
    """Put names at x = 0, 1, 2, ..., thinned out until they can be read."""
    places = range(0, len(names), math.ceil(len(names) / 20))
    texts = [as_text(names[place], 24) for place in places]
    slanted: dict[str, Any] = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        if sum(map(len, texts)) > 36
        else {}
    )
    plot.set_xticks(places, texts, fontsize=8, **slanted)
    plot.set_xlim(-0.6, len(names) - 0.4)
    plot.grid(visible=False, axis="x")


def add_legend(figure: Figure) -> Figure:
    # Labels start with a space, since Matplotlib would hide one that starts with an underscore.
    lines = (line for plot in figure.axes for line in plot.lines)
    handles = {label: line for line in lines if (label := str(line.get_label())).startswith(" ")}
    if handles:
        longest = max(len(line) for label in handles for line in label.splitlines())
        columns = max(1, int(figure.get_figwidth() / (0.7 + 0.075 * longest)))
        figure.legend(
            handles.values(),
            handles,
            loc="outside lower center",
            ncols=columns,
            frameon=False,
            fontsize=9,
        )
    return figure


def as_bytes(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    # Publishers refuse Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format=kind, dpi=130)
    return buffer.getvalue()
