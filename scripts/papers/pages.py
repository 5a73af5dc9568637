"""A paper's report.html and report.md."""

from pathlib import Path

from ctexp.harness.results import Results
from ctexp.scripts.papers import figures, wording
from ctexp.scripts.papers.tables import Comparison
from ctexp.scripts.report.drawing import as_data_uri
from ctexp.scripts.report.pages import fill

_TEMPLATES = [Path(__file__).with_name("templates")]


def render(results: Results, comparison: Comparison) -> dict[str, str]:
    """Returns the text of each report by its file name."""
    context = {
        "results": results,
        "paper": comparison,
        "wording": wording,
        "builds": {cell.impl: cell.build for cell in results.cells if cell.build},
        "plot": lambda table: as_data_uri(figures.ratios, table),
    }
    return {
        f"report.{kind}": fill(f"paper.{kind}.j2", context, _TEMPLATES) for kind in ("html", "md")
    }
