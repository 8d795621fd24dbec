"""HTML pages that need no other file and no network. Every value in them is escaped."""

import base64
import io
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from spikecli.runs.terminal import short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_templates = Environment(
    loader=PackageLoader("spikecli.runs"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["short"] = short


def render(template: str, **context: object) -> str:
    return _templates.get_template(template).render(context)


def embedded(figure: "Figure") -> str:
    """The figure as a data URL."""
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
