"""The command that starts a finding under a debugger."""

from pathlib import Path
from typing import Annotated

import typer

from ctexp.scripts.commands.options import LATEST


def debug_finding(
    run: Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")] = LATEST,
    number: Annotated[
        int | None,
        typer.Argument(help="The finding's number. Without it, the findings are listed."),
    ] = None,
    named: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[IMPL | -- PROGRAM ARG...]",
            help="The implementation or program that the run examined. ctexp runs only code that"
            " you name here.",
        ),
    ] = None,
    cc: Annotated[str | None, typer.Option(help="The compiler that the run used.")] = None,
    which: Annotated[
        str, typer.Option("--input", help="Which of a leak's two inputs to use: A or B.")
    ] = "A",
    gdb: Annotated[
        str, typer.Option(help="The debugger with its options, such as 'gdb -tui'.")
    ] = "gdb",
) -> None:
    """Start gdb, stopped at a wrong call or at a leaking instruction."""
    from ctexp.scripts.debugging import session

    if number is None:
        session.list_subjects(run)
    else:
        raise typer.Exit(session.debug(run, number, named or (), cc, which, gdb))
