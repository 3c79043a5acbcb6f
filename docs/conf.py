"""Sphinx settings. The build needs no network."""

from importlib.metadata import version as installed_version

project = "scmingle"
release = installed_version("scmingle-tools")
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
# The files in benchmarks/ are the parts of one page.
exclude_patterns = ["_build", "benchmarks/*", "**/.ipynb_checkpoints"]

autodoc_typehints = "none"
autodoc_member_order = "bysource"
# These sections are prose and a list of slots, which napoleon would read as a list of types.
napoleon_custom_sections = ["Returns"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"

html_theme = "furo"
html_title = project
html_show_copyright = False
