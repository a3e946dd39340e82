"""An episode as text, as an image, or in a window."""

from fccma2b_env.envs.rendering.renderer import Renderer

__all__ = ["Renderer"]
