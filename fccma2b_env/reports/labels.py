"""Writing a name beside each point of a plot, where it covers no point and no other name."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from fccma2b_env.reports.drawing import as_text

_DISTANCES = (8, 12, 17, 24, 32, 42, 54, 66, 80, 95, 110, 130)  # in points
_ANGLES = np.radians(
    sorted(range(0, 360, 15), key=lambda degrees: (degrees % 30, -abs(degrees % 180 - 90)))
)
_MARK = 4


class Named(NamedTuple):
    """A point of a plot, with the name to write beside it."""

    x: float
    y: float
    name: str
    colour: Any


def name_points(plot: Axes, points: Sequence[Named]) -> None:
    """Call it once the plot has its limits and its place."""
    pixels = plot.figure.dpi / 72
    places = plot.transData.transform([point[:2] for point in points]).reshape(-1, 2)
    taken = [Bbox([place - _MARK * pixels, place + _MARK * pixels]) for place in places]
    crowding = [(np.hypot(*(places - place).T) < 25 * pixels).sum() for place in places]
    for position in np.argsort(crowding, kind="stable")[::-1]:
        point = points[position]
        place = places[position]
        look = {"fontsize": "small", "color": point.colour, "ha": "center", "va": "center"}
        text = plot.text(point.x, point.y, as_text(point.name, 24), **look)
        half = np.array(text.get_window_extent().size) / 2 + pixels
        text.remove()
        box, distance = _freest_box(plot, place, half, taken, pixels)
        taken.append(box)
        line = {"arrowstyle": "-", "color": point.colour, "lw": 0.4, "shrinkA": 0, "shrinkB": 2}
        plot.annotate(
            text.get_text(),
            point[:2],
            tuple((box.min + half - place) / pixels),
            textcoords="offset points",
            arrowprops=line if distance > _DISTANCES[0] else None,
            bbox={"boxstyle": "square,pad=0", "fc": plot.get_facecolor(), "lw": 0, "alpha": 0.7},
            in_layout=False,
            **look,
        )


def _freest_box(
    plot: Axes, place: np.ndarray, half: np.ndarray, taken: list[Bbox], pixels: float
) -> Any:
    """The nearest box inside the plot that overlaps nothing, or else overlaps least."""
    options = []
    for distance, angle in itertools.product(_DISTANCES, _ANGLES):
        way = np.array([math.cos(angle), math.sin(angle)])
        centre = place + way * distance * pixels + np.sign(way.round(3)) * half
        box = Bbox([centre - half, centre + half])
        is_outside = not (plot.bbox.contains(*box.min) and plot.bbox.contains(*box.max))
        options.append((3 * is_outside + box.count_overlaps(taken), box, distance))
        if options[-1][0] == 0:
            break
    return min(options, key=lambda option: option[0])[1:]
