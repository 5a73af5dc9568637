"""Every report of a run, as text."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from ctexp.harness.results import OBSERVERS, Results
from ctexp.scripts.console import printable
from ctexp.scripts.report import (
    ci_formats,
    ops_figures,
    overview_figures,
    summary,
    timing_figures,
    trace_figures,
)
from ctexp.scripts.report.drawing import FILLS, as_data_uri

_TEMPLATES = Path(__file__).resolve().parent / "templates"
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~&$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)")


def _html_text(value: object) -> Markup:
    return value if isinstance(value, Markup) else escape(printable(str(value)))


def _markdown_text(value: object) -> str:
    """Every value is escaped, so that a name or a source line cannot become markup."""
    if isinstance(value, Markup):
        return value
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(printable(str(value)).split()))


def _markdown_code(value: str) -> Markup:
    text = " ".join(printable(value).splitlines())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return Markup(f"{fence} {text} {fence}" if "`" in text else f"`{text}`")


def fill(template: str, context: Mapping[str, object], folders: Sequence[Path] = ()) -> str:
    """Renders `NAME.html.j2` or `NAME.md.j2`, with every value escaped for that format."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, _TEMPLATES]),
        finalize=_html_text if ".html" in template else _markdown_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(context, fills=FILLS, code=_markdown_code)


def render(results: Results) -> dict[str, str]:
    """Returns the text of each report by its file name."""
    summarised = summary.Summary(results)
    context = {
        "results": results,
        "summary": summarised,
        "observers": OBSERVERS,
        "state_of": summary.state_of,
        "location": summary.location,
        "describe_problem": summary.describe_problem,
        "describe_speed": summary.describe_speed,
        "describe_total": summary.describe_total,
        "describe_cost": summary.describe_cost,
        "draw": as_data_uri,
        "overview": overview_figures,
        "timing": timing_figures,
        "tracing": trace_figures,
        "ops": ops_figures,
    }
    pages = {
        name: fill(f"{name}.j2", context) for name in ("report.html", "report.md", "summary.md")
    }
    pages["junit.xml"] = ci_formats.junit(summarised)
    pages["results.sarif"] = ci_formats.sarif(summarised)
    return pages
