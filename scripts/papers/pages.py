"""A paper's report.html and report.md."""

from pathlib import Path

import jinja2

from ctexp.harness.results import Results
from ctexp.scripts.papers import figures, wording
from ctexp.scripts.papers.tables import Comparison
from ctexp.scripts.report.drawing import FILLS, as_data_uri
from ctexp.scripts.report.pages import _TEMPLATES, _html_text, _markdown_code, _markdown_text

_PAGES = {
    "report.html": ("paper.html.j2", _html_text),
    "report.md": ("paper.md.j2", _markdown_text),
}


def render(results: Results, comparison: Comparison) -> dict[str, str]:
    """Returns the text of each report by its file name."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).with_name("templates"), _TEMPLATES]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    context = {
        "results": results,
        "paper": comparison,
        "wording": wording,
        "builds": {cell.impl: cell.build for cell in results.cells if cell.build},
        "fills": FILLS,
        "plot": lambda table: as_data_uri(figures.ratios, table),
        "code": _markdown_code,
    }
    return {
        name: environment.overlay(finalize=as_text).get_template(template).render(context)
        for name, (template, as_text) in _PAGES.items()
    }
