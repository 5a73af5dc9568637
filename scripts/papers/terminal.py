"""A paper's tables for the terminal."""

from pathlib import Path

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table as Grid

from ctexp.harness.results import Results
from ctexp.scripts.console import console, plain
from ctexp.scripts.papers import wording
from ctexp.scripts.papers.tables import Claim, Comparison, Table
from ctexp.scripts.report.terminal import STYLES, new_table


def _figures(table: Table) -> Grid:
    headings = [f"{name}\n{unit}" for name, unit in wording.headings(table)]
    grid = new_table(table.title, ["implementation"], headings)
    for panel in table.panels:
        grid.add_row(plain(wording.caption(panel), "bold"))
        for row in panel.rows:
            grid.add_row(plain(f"  {row.impl}"), *wording.figures(table, row))
    return grid


def _outcomes(claim: Claim) -> RenderableType:
    grid = Grid(*wording.OUTCOME_HEADINGS, box=None, header_style="dim")
    for outcome in claim.outcomes:
        verdict = plain(outcome.verdict, STYLES[wording.STATES[outcome.verdict]])
        grid.add_row(*map(plain, wording.outcome_cells(outcome)), verdict)
    return Padding(grid, (0, 0, 0, 1), expand=False)


def show(results: Results, comparison: Comparison, folder: Path) -> None:
    out = console()
    out.print(plain(comparison.citation, "bold"), plain(wording.reading(comparison)), "", sep="\n")
    for table in comparison.tables:
        out.print(_figures(table))
        out.print(plain(table.note), "", sep="\n")
        for claim in table.claims:
            out.print(plain(claim.statement, "bold"), plain(f"Ratio: {claim.quantity}."))
            out.print(_outcomes(claim))
            for kind, cause in wording.causes(claim):
                out.print(plain(f"  {kind}: {cause}"), soft_wrap=True)
            out.print()
    for problem in wording.problems(results):
        out.print(plain(problem, STYLES["broken"]), soft_wrap=True)
    out.print(plain(wording.headline(comparison), "bold"), soft_wrap=True)
    out.print(plain(f"Report: {folder / 'report.html'}"), soft_wrap=True)
