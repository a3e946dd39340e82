"""A window that shows frames, where there is a screen."""

import time
import warnings
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from numpy.typing import NDArray

from fccma2b_env.envs.rendering.picture import HEIGHT, WIDTH


class Window:
    """Without a screen it warns once and stays shut. Closing it lets the episode run on unseen."""

    def __init__(self, frames_per_second: int) -> None:
        self._interval = 1 / frames_per_second
        self._next_frame = 0.0
        self._figure: Any = None
        self.is_open = self._open()
        if not self.is_open:
            self.close()
            warnings.warn(
                'render_mode="human" shows nothing, because Matplotlib cannot open a window here. '
                'Use "rgb_array" or "ansi".',
                stacklevel=2,
            )

    def _open(self) -> bool:
        try:
            self._figure = figure = plt.figure(figsize=(WIDTH / 100, HEIGHT / 100), dpi=100)
        except ImportError:  # the chosen backend needs a screen or a toolkit that is missing
            return False
        if figure.canvas.required_interactive_framework is None or figure.canvas.manager is None:
            return False
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        self._image = axes.imshow(np.full((HEIGHT, WIDTH, 3), 255, dtype=np.uint8))
        figure.canvas.mpl_connect("close_event", self._on_close)
        figure.canvas.manager.set_window_title("FC-CMA2B")
        figure.show()
        return True

    def _on_close(self, _: Any) -> None:
        self.is_open = False

    def show(self, frame: NDArray[np.uint8]) -> None:
        canvas = self._figure.canvas
        self._image.set_data(frame)
        canvas.draw()
        # A timeout of 0 would wait for ever.
        canvas.start_event_loop(max(self._next_frame - time.perf_counter(), 0.001))
        self._next_frame = time.perf_counter() + self._interval

    def close(self) -> None:
        if self._figure is not None:
            plt.close(self._figure)
        self._figure = None
        self.is_open = False
