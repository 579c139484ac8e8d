"""Sphinx settings. Build with: sphinx-build -W docs docs/_build"""

import skcompo

project = "skcompo"
release = skcompo.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
# The tables are fragments that the benchmarks write and the pages include.
exclude_patterns = ["_build", "tables"]
templates_path = ["_templates"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

# On a file system that ignores case, this page would overwrite that of the function.
autosummary_filename_map = {"skcompo.network.Stability": "skcompo.network.Stability-class"}
autodoc_typehints = "none"
napoleon_google_docstring = False
# As a plain list, fitted attributes keep their trailing underscores.
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False

html_theme = "furo"
html_title = f"skcompo {release}"
html_show_copyright = False


def skip_scikit_learn(app, what, name, member, skip, options):
    """Methods inherited from scikit-learn are documented there, with links into its own pages."""
    return True if (getattr(member, "__module__", None) or "").startswith("sklearn") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_scikit_learn)
