"""Fills the templates of the pages."""

from collections.abc import Mapping

import jinja2

from ctexp.scripts.reporting import markup
from ctexp.scripts.reporting.page_frame import TEMPLATES, page
from ctexp.scripts.reporting.tags import html_text


def fill(template: str, context: Mapping[str, object]) -> str:
    """Renders `NAME.html.j2` or `NAME.md.j2`, with every value escaped for that format.

    In a template, `show(part)` writes a table or any other part of a document.
    """
    is_html = ".html" in template
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        finalize=html_text if is_html else markup.markdown_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        show=markup.html if is_html else markup.markdown,
        code=markup.markdown_code,
        page=page,
    )
    return environment.get_template(template).render(context)
