"""An episode as text, as an image, or in a window."""

from fccma2b_env.envs.rendering.renderer import FRAMES_PER_SECOND, RENDER_MODES, Renderer

__all__ = ["FRAMES_PER_SECOND", "RENDER_MODES", "Renderer"]
