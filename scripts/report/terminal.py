"""Tables and messages for the terminal."""

from collections.abc import Iterable
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from ctexp.harness.manifest import Implementation
from ctexp.harness.results import OBSERVERS, SECRETS, Cell, Results
from ctexp.scripts.console import console, plain
from ctexp.scripts.hotspots import Hotspots
from ctexp.scripts.report.summary import (
    Outcome,
    Row,
    State,
    Summary,
    describe_cost,
    describe_problem,
    describe_speed,
    describe_total,
    location,
    state_of,
)

STYLES: dict[State, str] = {
    "broken": "bold red",
    "error": "bold magenta",
    "inconclusive": "magenta",
    "allowed": "yellow",
    "accepted": "cyan",
    "pass": "green",
    "skipped": "dim",
}
_SHOWN_FINDINGS = 5
_SHOWN_PROBLEMS = 20
_SHOWN_HOTSPOTS = 12


def new_table(title: str, left: Iterable[str], right: Iterable[str] = ()) -> Table:
    table = Table(
        title=plain(title, "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        pad_edge=False,
        collapse_padding=True,
        min_width=min(len(title), 78),
    )
    for heading in left:
        table.add_column(plain(heading), overflow="fold")
    for heading in right:
        table.add_column(plain(heading), justify="right", overflow="fold")
    return table


def _styled(outcome: Outcome) -> Text:
    return plain(outcome.text, STYLES[outcome.state])


def _speed_table(summary: Summary, host: str = "") -> Table:
    ratio = f", and speed over {summary.reference}" if summary.reference else ""
    sizes = [f"{bits} bits" for bits in summary.sizes]
    table = new_table(f"{host}TSC ticks per exponentiation{ratio}", ["implementation"], sizes)
    for row in summary.rows if summary.sizes else ():
        table.add_row(plain(row.label), *(describe_speed(row.speed(b)) for b in summary.sizes))
    return table


def _verdict_table(summary: Summary) -> Table:
    title = "Results, and leaks by secret" if summary.secrets else "Results"
    table = new_table(title, ["implementation", "check", *summary.columns])
    for row in summary.rows:
        outcomes = [row.correctness(), *map(row.leakage, summary.columns)]
        table.add_row(plain(row.label), *map(_styled, outcomes))
    return table


def _exposure_table(summary: Summary) -> Table:
    title = "Secret bits exposed to each observer"
    table = new_table(title, ["implementation", "secret"], [*OBSERVERS, "out of"])
    for row, cell in summary.exposing():
        seen = (str((cell.exposed_bits or {}).get(observer)) for observer in OBSERVERS)
        table.add_row(plain(row.label), cell.secret, *seen, describe_total(cell))
    return table


def _rsa_table(summary: Summary, host: str = "") -> Table:
    sizes = [f"RSA-{bits}" for bits in summary.rsa_sizes]
    table = new_table(f"{host}Private-key operations a second", ["implementation"], sizes)
    for label, texts in summary.rsa_rows():
        table.add_row(plain(label), *texts)
    return table


def _blinding_table(summary: Summary) -> Table:
    table = new_table("Blinding", ["implementation", "secret", "bits", "blinded", "cost", "effect"])
    for row, cell, effect in summary.blinding_rows():
        where = (cell.secret, str(cell.bits), cell.blinding)
        table.add_row(plain(row.label), *where, describe_cost(cell), _styled(effect))
    return table


def _compiler_table(summary: Summary) -> Table:
    levels, rows = summary.compiler_grid()
    table = new_table("Claims by compiler", ["implementation", "compiler", *levels])
    for impl, compiler, outcomes in rows:
        table.add_row(plain(impl), plain(compiler), *map(_styled, outcomes))
    return table


def _problem_lines(row: Row, cell: Cell) -> Iterable[Text]:
    yield plain(describe_problem(row, cell), STYLES["broken" if cell.breaks_claim else "error"])
    yield from (plain(f"  {text}") for text in cell.regressions or ())
    sites = [f for f in cell.findings if (f.breaks_claim or f.new) and f.kind != "timing"]
    if not sites:
        yield plain(f"  {cell.reason}")
    for found in sites[:_SHOWN_FINDINGS]:
        parts = (found.kind, found.function, location(found), found.source or found.detail)
        yield plain("  " + "  ".join(filter(None, parts)))
    if len(sites) > _SHOWN_FINDINGS:
        yield plain(f"  and {len(sites) - _SHOWN_FINDINGS} more")
    if cell.again:
        yield plain(f"  again:  {cell.again}", "dim")


def _closing_lines(summary: Summary) -> Iterable[Text]:
    for file in summary.results.vectors:
        names = ", ".join(f"{name} ({why})" for name, why in file.outside_abi.items())
        outside = f"{len(file.outside_abi)} outside the ABI" + (f": {names}" if names else "")
        yield plain(f"{file.file}: {file.vectors} vectors, {outside}.")
    for reason, subjects in summary.skipped().items():
        yield plain(f"Skipped {subjects}. {reason}", "yellow")
    problems = summary.problems()
    for row, cell in problems[:_SHOWN_PROBLEMS]:
        yield from _problem_lines(row, cell)
    if len(problems) > _SHOWN_PROBLEMS:
        yield plain(f"The report lists {len(problems) - _SHOWN_PROBLEMS} more.")
    yield from map(plain, summary.remarks())
    yield _styled(summary.headline())


def show(results: Results, folder: Path) -> None:
    summary, out = Summary(results), console()
    hosts = [(f"{heading}. ", part) for heading, part in summary.by_host()] or [("", summary)]
    tables = [make(part, host) for host, part in hosts for make in (_speed_table, _rsa_table)]
    grid = _compiler_table(summary)
    tables += [grid if grid.rows else _verdict_table(summary), _exposure_table(summary)]
    for table in [*tables, _blinding_table(summary)]:
        if table.rows:
            out.print(table)
    for line in _closing_lines(summary):
        out.print(line, soft_wrap=True)
    out.print(plain(f"Report: {folder / 'report.html'}"), soft_wrap=True)


def show_analysis(cell: Cell) -> None:
    headings = ["samples", "log10 evidence", "shift in ticks", "dudect's t"]
    table = new_table(cell.impl, ["class"], headings)
    for each in cell.comparisons or ():
        table.add_row(
            plain(each.name),
            f"{each.samples:,}",
            f"{each.log10_evidence:.1f} of {each.log10_threshold:.1f}",
            "{:,.4g} to {:,.4g}".format(*each.shift_ticks) if each.shift_ticks else "unbounded",
            "-" if each.max_t is None else f"{each.max_t:.1f}",
        )
    out = console()
    out.print(table)
    for note in cell.notes:
        out.print(plain(note), soft_wrap=True)
    out.print(plain(f"{cell.verdict}: {cell.reason}", STYLES[state_of([cell])]), soft_wrap=True)


def show_implementations(impls: Iterable[Implementation]) -> None:
    table = new_table("Built-in implementations and their claims", ["name", *SECRETS, "summary"])
    for impl in impls:
        claims = map(impl.manifest.claims.of, SECRETS)
        table.add_row(plain(impl.name), *claims, plain(impl.manifest.summary))
    console().print(table)


def show_hotspots(title: str, hotspots: Hotspots) -> None:
    total = hotspots.functions.total()
    functions = new_table(f"{title}: {total} samples of {hotspots.event}", ["function"], ["share"])
    for name, count in hotspots.functions.most_common(_SHOWN_HOTSPOTS):
        functions.add_row(plain(name), f"{count / total:.1%}")
    title = "Hot instructions (a sample lands just after the slow one)"
    instructions = new_table(title, ["where", "instruction"], ["share"])
    for (where, text), count in hotspots.instructions.most_common(_SHOWN_HOTSPOTS):
        instructions.add_row(plain(where), plain(text), f"{count / total:.1%}")
    console().print(functions, instructions)
