"""The terminal: messages and tables, in which users' text stays text."""

import contextlib
import os
import sys

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from ctexp.harness.display.document import (
    Badge,
    Choice,
    Divider,
    Figure,
    Item,
    Listing,
    Paragraph,
    Part,
    Section,
    Span,
    Styled,
    Table,
)
from ctexp.harness.display.text import printable
from ctexp.harness.terms import State

_PIPED_WIDTH = 160
STYLES: dict[State, str] = {
    "broken": "bold red",
    "error": "bold magenta",
    "inconclusive": "magenta",
    "allowed": "yellow",
    "accepted": "cyan",
    "pass": "green",
    "partly": "bold cyan",
    "proved": "bold green",
    "skipped": "dim",
}


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style)


def styled(span: Span) -> Text:
    if isinstance(span, Badge):
        return plain(span.text, STYLES[span.state])
    if isinstance(span, Styled) and span.style == "strong":
        return plain(span.text, "bold")
    return plain(span if isinstance(span, str) else span.text)


def grid(table: Table) -> Grid:
    drawn = Grid(
        title=plain(table.title, "bold") if table.title else None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
        min_width=min(len(table.title), 78),
    )
    for column in table.columns:
        heading = plain("\n".join(filter(None, (column.heading, column.unit))))
        drawn.add_column(heading, justify="right" if column.numbers else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(
            *([plain(row.text, "bold")] if isinstance(row, Divider) else map(styled, row))
        )
    return drawn


def show_part(out: Console, part: Part | Section, indent: str = "") -> None:
    """Prints a part. Figures and folds are left out, since only the HTML page shows them."""
    match part:
        case Section(_, title, parts):
            out.print(plain(title, "bold"), soft_wrap=True)
            for shown in (each for each in parts if not isinstance(each, Figure)):
                show_part(out, shown)
                out.print()
        case Paragraph(spans):
            out.print(Text(indent) + Text().join(map(styled, spans)), soft_wrap=True)
        case Listing(text):
            for line in text.split("\n"):
                out.print(plain(f"{indent}  {line}"), soft_wrap=True)
        case Table():
            out.print(grid(part))
        case Item([first, *rest]):
            show_part(out, first)
            for each in rest:
                show_part(out, each, "  ")
        case Choice(_, options, default):
            for each in options[default]:
                show_part(out, each)


def console(stderr: bool = False) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPED_WIDTH
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def log(line: str) -> None:
    """Writes a line to stderr. A failure to write must not stop a run, or change its status."""
    with contextlib.suppress(OSError):
        os.write(2, f"{line}\n".encode())


def complain(message: str) -> None:
    log(f"ctexp: {printable(message)}")


def say(*lines: str, style: str = "") -> None:
    """Prints each as plain text, which the terminal wraps."""
    out = console()
    for line in lines:
        out.print(plain(line, style), soft_wrap=True)
