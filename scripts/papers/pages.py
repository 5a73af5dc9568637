"""A paper's report. The terminal, report.html and report.md all show the same parts."""

from collections.abc import Iterator
from pathlib import Path

from ctexp.harness.display.document import (
    Badge,
    Item,
    Paragraph,
    Part,
    Section,
    Styled,
    Table,
    labelled,
    words,
)
from ctexp.harness.results import Results
from ctexp.scripts.papers import figures, grids, wording
from ctexp.scripts.papers.stored import PaperClaim, PaperTable, Replication
from ctexp.scripts.reporting.console import console, say, show_part
from ctexp.scripts.reporting.filling import fill


def _opening(results: Results, paper: Replication) -> list[Part]:
    return [*grids.failures(paper), *(Paragraph([it]) for it in wording.remarks(results, paper))]


def _claim(table: PaperTable, claim: PaperClaim) -> Item:
    statement = Paragraph([Styled(claim.statement, "strong"), f" Ratio: {claim.quantity}."])
    causes = (labelled(kind, cause) for kind, cause in wording.causes(claim))
    return Item([statement, grids.outcomes(claim), *causes], wording.anchor(table, claim))


def _sections(results: Results, paper: Replication, described: bool = True) -> Iterator[Section]:
    if problems := [Item([Paragraph([Badge("broken", it)])]) for it in wording.problems(results)]:
        yield Section("attention", "Needs attention", problems)
    for number, table in enumerate(paper.tables, 1):
        parts: list[Part] = [Paragraph([table.note]), figures.figure(table)]
        parts.append(grids.figures(table, results, described))
        parts += (_claim(table, claim) for claim in table.claims)
        yield Section(f"table-{number}", table.title, parts)


def _builds(results: Results) -> Table:
    builds = {cell.impl: cell.build for cell in results.cells if cell.build}
    rows = [
        [name, results.impls[name].summary, f"{build.cc_version or build.cc} -{build.opt}"]
        for name, build in builds.items()
    ]
    return Table(words("Implementation", "Summary", "Build"), rows)


def render(results: Results, replication: Replication) -> dict[str, str]:
    """Returns the text of each report by its file name."""
    context = {
        "results": results,
        "paper": replication,
        "wording": wording,
        "opening": _opening(results, replication),
        "sections": list(_sections(results, replication)),
        "builds": _builds(results),
    }
    return {f"report.{kind}": fill(f"paper.{kind}.j2", context) for kind in ("html", "md")}


def show(results: Results, paper: Replication, folder: Path) -> None:
    """Prints the report. What needs attention comes last, where it is still on the screen."""
    out = console()
    say(paper.citation, wording.headline(paper), style="bold")
    for part in [*_opening(results, paper), Paragraph([wording.reading(paper)])]:
        show_part(out, part)
    out.print()
    sections = _sections(results, paper, described=False)
    for section in sorted(sections, key=lambda each: each.anchor == "attention"):
        show_part(out, section)
    say(wording.headline(paper), style="bold")
    say(f"Report: {folder / 'report.html'}")
