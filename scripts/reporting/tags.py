"""HTML elements, with their text and attributes escaped."""

from collections.abc import Mapping

from markupsafe import Markup, escape

from ctexp.harness.display.text import printable


def html_text(value: object) -> Markup:
    return value if isinstance(value, Markup) else escape(printable(str(value)))


def tag(name: str, content: object, attributes: Mapping[str, object] | None = None) -> Markup:
    """Returns the element. An attribute with an empty or false value is left out."""
    given = (f' {key}="{html_text(value)}"' for key, value in (attributes or {}).items() if value)
    return Markup(f"<{name}{''.join(given)}>{html_text(content)}</{name}>")
