"""HTML pages that need no other file and no network. Every value in them is escaped."""

import base64
import io
from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined

from spikecli.runs.terminal import short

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


def embedded(save: Callable[..., object]) -> str:
    """As a data URL, the PNG that a figure's `savefig` or an image's `save` writes."""
    image = io.BytesIO()
    save(image, format="png")
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
