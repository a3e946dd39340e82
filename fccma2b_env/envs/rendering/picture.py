"""A scene as an image: a grid of agents by arms, coloured by what each agent has learnt."""

import contextlib
import textwrap
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import EngFormatter
from numpy.typing import NDArray

from fccma2b_env.envs.rendering.scene import (
    MOST_AGENTS,
    Scale,
    Scene,
    agent_label,
    best_arm_line,
    short_label,
    truth_label,
)
from fccma2b_env.problem.instance import Instance

WIDTH, HEIGHT = 960, 544  # video encoders want multiples of 16
_DPI = 72  # a point is a pixel
_MOST_ARMS = 120  # beyond this, a cell is too small to read
_TOP = 88
_TOTALS_WIDTH = 160
_KEY_HEIGHT = 44
_SENT_CELL = 34
_MOST_SENT_WIDTH = 170
_SENT_COLOURS = matplotlib.colormaps["Blues"]
_COLOURS = matplotlib.colormaps["viridis"].with_extremes(bad="#e4e4e4")
_ACCENT = "#e8202a"
_LOCAL: dict[str, Any] = {"ls": "", "marker": "o", "mfc": "white", "mec": "black", "mew": 0.7}
_DECIDING: dict[str, Any] = {"ls": "", "marker": ">", "color": _ACCENT, "ms": 8}
_ABSENT: dict[str, Any] = {"ls": "", "marker": "x", "color": "black", "ms": 7}
_SLANT: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
_TRUTH_ROW = -1.3  # agent j is in row j; the true means stand a little apart


@contextlib.contextmanager
def _plain_style() -> Iterator[None]:
    """The user's Matplotlib settings must not change a frame, nor read a label as a formula."""
    style = {"text.parse_math": False, "font.size": 12}
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box, and would warn in every frame.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        yield


class Picture:
    """The frames of one episode. What never changes is drawn once, and each scene on top of it."""

    def __init__(self, instance: Instance, has_variants: bool) -> None:
        self._top = _TOP + 18 if has_variants else _TOP
        self.instance = instance
        self._scale = Scale(instance)
        self._n_rows = min(instance.problem.n_agents, MOST_AGENTS)
        self._sent_width = 0
        if self._n_rows > 1:
            self._sent_width = min(self._n_rows * _SENT_CELL, _MOST_SENT_WIDTH)
        self._arms = np.sort(np.argsort(-instance.means, kind="stable")[:_MOST_ARMS])
        with _plain_style():
            self._figure = Figure((WIDTH / _DPI, HEIGHT / _DPI), dpi=_DPI)
            self._canvas = FigureCanvasAgg(self._figure)
            self._lay_out_grid()
            self._add_truth()
            self._lay_out_sent()
            self._add_key()
            self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(self._figure.bbox)

    def shows(self, instance: Instance) -> bool:
        """Whether this is the same episode, and its means have not changed."""
        is_same_episode = instance.local is self.instance.local
        return is_same_episode and np.array_equal(instance.agent_means, self.instance.agent_means)

    def draw(self, scene: Scene) -> NDArray[np.uint8]:
        """A fresh HEIGHT × WIDTH × 3 image."""
        with _plain_style():
            self._canvas.restore_region(self._background)
            layers = (
                self._knowledge,
                self._own_means,
                self._marks,
                self._answers,
                self._totals,
                self._sent,
            )
            for artist in [artist for layer in layers for artist in layer(scene)]:
                self._figure.draw_artist(artist)
                artist.remove()
        return np.asarray(self._canvas.buffer_rgba())[:, :, :3].copy()

    def _width_of(self, labels: list[str], size: float) -> float:
        texts = (Text(text=label, size=size, figure=self._figure) for label in labels)
        return float(max(text.get_window_extent().width for text in texts))

    def _lay_out_grid(self) -> None:
        problem = self.instance.problem
        n_rows = self._n_rows
        n_columns = len(self._arms)
        self._row_font = 12 if n_rows <= 16 else 9
        names = [truth_label(self.instance), *(agent_label(problem, j, 24) for j in range(n_rows))]
        labels = [short_label(problem.arm_labels, arm, 30) for arm in self._arms]
        longest = self._width_of(labels, 11)
        left = 32 + self._width_of(names, self._row_font)
        right = _TOTALS_WIDTH + self._sent_width
        is_slanted = longest + 8 > max((WIDTH - left - right) / n_columns, 36)
        bottom: float = _KEY_HEIGHT + 24
        if is_slanted:
            left = max(left, 0.77 * self._width_of(labels[:1], 11) + 6)
            bottom += 0.64 * longest
        self._cell_width = (WIDTH - left - right) / n_columns
        room = 20 if is_slanted else longest + 12
        every = next((n for n in (1, 2, 5) if n * self._cell_width >= room or n >= n_columns), 10)
        height = HEIGHT - self._top - bottom
        self._cell_height = height / (n_rows - _TRUTH_ROW)

        box = (left / WIDTH, bottom / HEIGHT, 1 - (left + right) / WIDTH, height / HEIGHT)
        self._axes = axes = self._figure.add_axes(box, frame_on=False)
        slant = _SLANT if is_slanted else {}
        axes.set_xticks(range(0, n_columns, every), labels[::every], size=11, **slant)
        axes.set_yticks([_TRUTH_ROW, *range(n_rows)], names, size=self._row_font)
        axes.tick_params(axis="y", length=0, pad=18)
        axes.set(xlim=(-0.5, n_columns - 0.5), ylim=(n_rows - 0.5, _TRUTH_ROW - 0.5))
        self._is_tall = self._cell_height >= 34  # enough for two lines
        self._has_numbers = self._cell_height >= 16 and self._cell_width >= (
            52 if self._is_tall else 100
        )

    def _lay_out_sent(self) -> None:
        """Beside each agent's row, a cell for each receiver."""
        if not self._sent_width:
            return
        grid = self._axes.get_position()
        width = (self._sent_width - 10) / WIDTH
        box = (1 - self._sent_width / WIDTH, grid.y0, width, grid.height)
        self._sent_axes = axes = self._figure.add_axes(box, frame_on=False, yticks=[])
        axes.set_xticks(range(0, self._n_rows, 1 if self._n_rows <= 10 else 5))
        axes.tick_params(labelsize=11)
        axes.set(xlim=(-0.5, self._n_rows - 0.5), ylim=self._axes.get_ylim())
        title = "messages\nto agent" if self._cell_height >= 24 else "messages to agent"
        middle = (self._n_rows - 1) / 2
        axes.text(middle, _TRUTH_ROW, title, size=self._row_font, ha="center", va="center")

    def _add_truth(self) -> None:
        problem = self.instance.problem
        means = self.instance.means[self._arms]
        self._cells(means[None], _TRUTH_ROW)
        if self._has_numbers:
            for column, mean in enumerate(means):
                self._number(column, _TRUTH_ROW, self._scale.number(mean), mean)
        self._write(14, 68, best_arm_line(self.instance))
        self._beside(_TRUTH_ROW, "observations", "regret")
        shown = []
        if self._n_rows < problem.n_agents:
            shown.append(f"the first {self._n_rows} of {problem.n_agents:,} agents")
        if len(means) < problem.n_arms:
            shown.append(f"the best {len(means)} of {problem.n_arms:,} arms")
        if shown:
            self._write(WIDTH - 14, 26, "Showing " + "\nand ".join(shown), ha="right", va="center")

    def _add_key(self) -> None:
        entries = [
            Line2D([], [], label="deciding", **_DECIDING),
            Line2D([], [], label="local arm", **_LOCAL),
            Patch(label="last pull", fill=False, edgecolor=_ACCENT, linewidth=2),
            Patch(label="never observed", color=_COLOURS(np.nan)),
        ]
        if self.instance.problem.present:
            entries.insert(2, Line2D([], [], label="absent", **_ABSENT))
        self._figure.legend(
            handles=entries,
            loc=(0.01, 12 / HEIGHT),
            ncols=5,
            frameon=False,
            handlelength=1.2,
            columnspacing=1.2,
        )
        axes = self._figure.add_axes((0.83, 22 / HEIGHT, 0.15, 10 / HEIGHT))
        ends = self._scale.bottom, self._scale.top
        bar = ScalarMappable(Normalize(*ends), _COLOURS)
        self._figure.colorbar(bar, axes, orientation="horizontal", ticks=ends, format="%g")
        caption = "learnt mean (observations)" if self._has_numbers else "learnt mean"
        if self.instance._own_means is not None:
            caption += ";\nin the strip, own true mean"
        self._write(0.82 * WIDTH, HEIGHT - 26, caption, ha="right", va="center")

    def _knowledge(self, scene: Scene) -> Iterator[Artist]:
        shown = np.s_[: self._n_rows, self._arms]
        counts = scene.counts[shown]
        means = scene.means[shown]
        yield self._cells(np.where(counts > 0, means, np.nan), 0)
        if self._has_numbers:
            gap = "\n" if self._is_tall else " "
            for row, column in np.argwhere(counts):
                mean = means[row, column]
                text = f"{self._scale.number(mean)}{gap}({counts[row, column]:,})"
                yield self._number(column, row, text, mean)

    def _own_means(self, scene: Scene) -> Iterator[Artist]:
        """A strip at the foot of each cell."""
        if (own := self.instance._own_means) is None:
            return
        across = np.arange(len(self._arms) + 1) - 0.5
        for agent in self.instance.problem.clients[: self._n_rows]:
            colours = _COLOURS(self._scale.share(own[None, agent, self._arms]))
            yield self._axes.pcolormesh(
                across, [agent + 0.3, agent + 0.5], colours, ec="white", lw=0.5
            )

    def _answers(self, scene: Scene) -> Iterator[Artist]:
        box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "linewidth": 0.5}
        for row, column in np.argwhere(scene.stats.answers[: self._n_rows, None] == self._arms):
            look: dict[str, Any] = {"size": 9, "ha": "right", "va": "top", "bbox": box}
            yield self._axes.text(column + 0.45, row - 0.42, "answer", **look)

    def _marks(self, scene: Scene) -> Iterator[Artist]:
        rows, columns = self.instance.local[: self._n_rows, self._arms].nonzero()
        if self._has_numbers:  # a corner leaves the middle to the numbers
            columns = columns - 0.5 + 9 / self._cell_width
            rows = rows - 0.5 + 9 / self._cell_height
        size = min(7, 0.65 * self._cell_width, 0.65 * self._cell_height)
        yield from self._axes.plot(columns, rows, ms=size, **_LOCAL)

        pulls = np.argwhere(scene.last_arm[: self._n_rows, None] == self._arms)[:, ::-1]
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        inset = 2 if self._has_numbers else 0
        reach = 0.5 - inset / np.array([self._cell_width, self._cell_height])
        frames = PolyCollection(
            list(pulls[:, None] + corners * reach), fc="none", ec=_ACCENT, lw=2, clip_on=False
        )
        yield self._axes.add_collection(frames, autolim=False)

        for flags, look in ((scene.deciding, _DECIDING), (scene.absent, _ABSENT)):
            rows = np.flatnonzero(flags[: self._n_rows])
            columns = np.full(len(rows), -0.5 - 9 / self._cell_width)
            yield from self._axes.plot(columns, rows, clip_on=False, **look)

    def _totals(self, scene: Scene) -> Iterator[Artist]:
        yield self._write(14, 28, scene.headline, size=17, weight="bold")
        yield self._write(14, 50, scene.traffic)
        yield self._write(14, 86, textwrap.shorten(scene.variants, 150, placeholder=" …"))
        for agent, regret in enumerate(scene.stats.agent_regret[: self._n_rows]):
            yield from self._beside(agent, f"{scene.counts[agent].sum():,}", f"{regret:,.1f}")

    def _sent(self, scene: Scene) -> Iterator[Artist]:
        if not self._sent_width:
            return
        axes = self._sent_axes
        edges = np.arange(self._n_rows + 1) - 0.5
        # One message must show beside a million.
        shade = 0.25 + 0.65 * np.log1p(scene.sent) / np.log1p(max(1, scene.sent.max()))
        shade[scene.sent == 0] = 0
        yield axes.pcolormesh(edges, edges, _SENT_COLOURS(shade), ec="white", lw=0.5)
        if self._n_rows * _SENT_CELL <= _MOST_SENT_WIDTH:
            for sender, receiver in np.argwhere(scene.sent):
                count = scene.sent[sender, receiver]
                colour = shade[sender, receiver]
                text = str(count) if count < 1000 else EngFormatter(places=0, sep="")(count)
                look: dict[str, Any] = {"color": "white" if colour > 0.6 else "black", "size": 10}
                yield axes.text(receiver, sender, text, ha="center", va="center", **look)

    def _cells(self, means: NDArray[np.float64], first_row: float) -> Artist:
        across = np.arange(means.shape[1] + 1)
        down = np.arange(len(means) + 1) + first_row
        colours = _COLOURS(self._scale.share(means))
        return self._axes.pcolormesh(across - 0.5, down - 0.5, colours, ec="white", lw=0.5)

    def _number(self, column: float, row: float, text: str, mean: float) -> Text:
        colour = "white" if self._scale.share(mean) < 0.55 else "black"
        size = 12 if self._cell_width >= 70 and self._is_tall else 10
        return self._axes.text(column, row, text, color=colour, size=size, ha="center", va="center")

    def _beside(self, row: float, observations: str, regret: str) -> list[Text]:
        down = self._top + (row - _TRUTH_ROW + 0.5) * self._cell_height
        style = {"ha": "right", "va": "center", "size": self._row_font}
        return [
            self._write(WIDTH - self._sent_width - 74, down, observations, **style),
            self._write(WIDTH - self._sent_width - 10, down, regret, **style),
        ]

    def _write(self, across: float, down: float, text: str, **style: Any) -> Text:
        """Text at so many pixels from the top left corner."""
        return self._figure.text(across / WIDTH, 1 - down / HEIGHT, text, **style)
