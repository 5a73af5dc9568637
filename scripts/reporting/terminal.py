"""A run's report for the terminal."""

from pathlib import Path

from ctexp.harness.display.document import Paragraph, Part, Table
from ctexp.harness.results import Results
from ctexp.scripts.reporting import answer, problems, run_tables
from ctexp.scripts.reporting.console import console, show_part
from ctexp.scripts.reporting.recommendation import recommendation
from ctexp.scripts.reporting.summary import Summary

_SHOWN_PROBLEMS = 10


def _paragraphs(texts: list[str]) -> list[Part]:
    return [Paragraph([text]) for text in texts]


def _blocks(summary: Summary) -> list[list[Part]]:
    """Returns the report's parts in blocks, which are printed with an empty line between them."""
    assessment = summary.assessment
    to_do = answer.to_do(assessment)
    blocks: list[list[Part]] = [[item] for item in to_do[:_SHOWN_PROBLEMS]]
    if len(to_do) > _SHOWN_PROBLEMS:
        blocks.append(_paragraphs([f"The report lists {len(to_do) - _SHOWN_PROBLEMS} more."]))
    blocks.append(recommendation(summary))
    blocks += ([run_tables.speeds(part, host)] for host, part in summary.timed_parts())
    crossed = run_tables.compilers(summary)
    verdicts = crossed if crossed.rows else run_tables.verdicts(summary)
    blocks.append([verdicts, *_paragraphs(summary.notes())])
    parts = (part for section in run_tables.engine_sections(summary) for part in section.parts)
    titled = (part for part in parts if isinstance(part, Table) and part.title)
    blocks += ([Paragraph(table.one_line) if table.one_line else table] for table in titled)
    blocks.append([run_tables.versions(summary)])
    blocks.append([each.item("Left open") for each in problems.left_open(assessment, brief=True)])
    blocks.append(_paragraphs([*summary.vectors(), *summary.remarks()]))
    return [[it for it in block if not isinstance(it, Table) or it.rows] for block in blocks]


def show(results: Results, folder: Path) -> None:
    """Prints the report. The headline is repeated last, since that is what stays on the screen."""
    summary, out = Summary(results), console()
    headline, counts = answer.headline(summary.assessment), answer.counts(summary.assessment)
    opening: list[Part] = [Paragraph([headline]), *([counts] if counts.spans else [])]
    for block in filter(None, [opening, *_blocks(summary)]):
        for part in block:
            show_part(out, part)
        out.print()
    show_part(out, Paragraph([headline]))
    show_part(out, Paragraph([f"Report: {folder / 'report.html'}"]))
