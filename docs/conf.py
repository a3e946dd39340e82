"""Build with: sphinx-build -W docs docs/_build"""

import os
from importlib import metadata

os.environ["NUMBA_DISABLE_JIT"] = "1"  # so that the primitives are plain functions to autodoc

project, release = "fccma2b_env", metadata.version("fccma2b_env")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme, html_show_copyright = "furo", False
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints, autodoc_member_order = "none", "bysource"
napoleon_use_ivar, napoleon_attr_annotations = True, False
