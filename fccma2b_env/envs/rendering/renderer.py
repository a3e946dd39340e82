"""The choice between the render modes."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fccma2b_env.engine.simulator import Simulator
from fccma2b_env.envs.rendering.scene import Scene, scene_of
from fccma2b_env.envs.rendering.text import as_text
from fccma2b_env.problem import checks

if TYPE_CHECKING:
    from fccma2b_env.envs.rendering.picture import Picture
    from fccma2b_env.envs.rendering.window import Window

RENDER_MODES = ("ansi", "rgb_array", "human")
FRAMES_PER_SECOND = 10


class Renderer:
    """Shows episodes and never changes them. Text does not load Matplotlib."""

    def __init__(self, mode: str, drawn: tuple[str, ...]) -> None:
        self._drawn = drawn
        self.mode = checks.choice("render_mode", mode, RENDER_MODES)
        self._picture: Picture | None = None
        self._window: Window | None = None

    def render(self, simulator: Simulator) -> str | NDArray[np.uint8] | None:
        """Text for "ansi", an image for "rgb_array", and None for "human"."""
        if self.mode == "ansi":
            return as_text(scene_of(simulator, self._drawn))
        if self.mode == "rgb_array":
            return self._draw(scene_of(simulator, self._drawn))
        if self._window is None:
            from fccma2b_env.envs.rendering.window import Window

            self._window = Window(FRAMES_PER_SECOND)
        if self._window.is_open:
            self._window.show(self._draw(scene_of(simulator, self._drawn)))
        return None

    def _draw(self, scene: Scene) -> NDArray[np.uint8]:
        from fccma2b_env.envs.rendering.picture import Picture

        if self._picture is None or not self._picture.shows(scene.instance):
            self._picture = Picture(scene.instance, bool(scene.variants))
        return self._picture.draw(scene)

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        self._picture = self._window = None
