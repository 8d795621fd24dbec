"""The manual as a site. `make docs` builds it, and any warning fails the build."""

import re

from sphinx.application import Sphinx

project = html_title = "spikecli"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
highlight_language = "none"
smartquotes = False  # They would turn --config-dir into a dash.
myst_heading_anchors = 3  # The anchors that the pages have in a repository's viewer.

templates_path = ["site"]
exclude_patterns = ["site"]
default_role = "code"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False  # An override without a docstring is described at its base.
autodoc_default_options = {
    "members": True,
    "special-members": "__call__",
    "show-inheritance": True,
    "exclude-members": "set_fit_request, set_predict_request, set_score_request",
}
napoleon_numpy_docstring = False
napoleon_use_ivar = True
autodoc_typehints = "none"  # The docstrings give kinds and shapes, and say it shorter.
python_maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"

VALUES = ("attribute", "data", "property")


def keep_formulas(app: Sphinx, kind: str, name: str, thing: object, options: object, lines: list):
    """Docstrings write f*, |x|, details_ and `Rule`s, which reStructuredText would misread."""

    def escape(found: re.Match) -> str:
        code, plural, sign = found.groups()
        return f"\\{sign}" if sign else code + (f"\\ {plural}" if plural else "")

    for index, line in enumerate(lines):
        if not line.lstrip().startswith((">>>", "...")):
            lines[index] = re.sub(r"(`[^`]*`)(\w?)|([*|]|_(?!\w))", escape, line)
        # Napoleon takes what stands before a colon for a type here. An empty one stops that.
        if lines[index - 1] in ("Returns:", "Yields:") or (index == 0 and kind in VALUES):
            lines[index] = re.sub(r"^ *(?=\S)", r"\g<0>: ", lines[index])


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-docstring", keep_formulas, priority=400)  # Before Napoleon.
