"""Build with: sphinx-build -W docs docs/_build"""

import os
from importlib import metadata

os.environ["NUMBA_DISABLE_JIT"] = "1"  # so that the primitives are plain functions to autodoc

project = "fccma2b_env"
release = metadata.version("fccma2b_env")
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["tables.css"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_use_ivar = True
napoleon_attr_annotations = False
