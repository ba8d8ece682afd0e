"""The HTML templates. They escape every value, so users' text stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from recutils.reporting.sentences import capitalised, listed

_TEMPLATES = Environment(
    loader=PackageLoader("recutils.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {"listed": listed, "capital": capitalised}


def render(template: str, **values: Any) -> Markup:
    """Fill in a file of `templates/`."""
    return Markup(_TEMPLATES.get_template(template).render(**values))
