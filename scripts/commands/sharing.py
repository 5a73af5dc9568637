"""The commands that take a run to a paper or to another machine."""

import os
from pathlib import Path
from typing import Annotated

import typer

from ctexp.harness.errors import InputError

RunFolder = Annotated[Path, typer.Argument(help="A run's folder, or its results.json.")]


def export_run(
    run: RunFolder, out: Annotated[Path, typer.Option(help="The folder to write.")]
) -> None:
    """Write a run as CSV, LaTeX tables and figures for a paper."""
    from ctexp.scripts.exporting.command import export
    from ctexp.scripts.reporting.console import say

    say(*export(run, out))


def bundle_run(
    run: RunFolder,
    out: Annotated[Path, typer.Option(help="The file to write, a gzipped tar.")],
    allow_changed: Annotated[
        bool,
        typer.Option(
            "--allow-changed", help="Pack the sources even if they have changed since the run."
        ),
    ] = False,
) -> None:
    """Pack a run with its sources, options, seed and tool versions."""
    from ctexp.scripts.bundling.contents import FILES
    from ctexp.scripts.bundling.opening import refusal
    from ctexp.scripts.bundling.pack import pack
    from ctexp.scripts.reporting.console import say

    index = pack(run, out, allow_changed)
    if why := refusal(out):
        say(f"`ctexp reproduce` will refuse this bundle. {why}")
    own = [name.removeprefix(f"{FILES}/") for name in index.sha256 if name.startswith(f"{FILES}/")]
    say(
        f"{out} holds the run" + (f", and these files from {index.origin}:" if own else "."),
        *(f"  {name}" for name in own),
        *(f"Changed since the run: {name}" for name in index.changed),
        *(f"It may lack files. {gap}" for gap in index.lacks),
    )


def _consents() -> bool:
    if not os.isatty(0):
        raise InputError(
            "There is no terminal to ask for your consent, so nothing ran. To run the bundle's"
            " code, add --yes."
        )
    try:
        return typer.confirm("Run it?", err=True)
    except typer.Abort:  # After Ctrl-D, Typer would exit 1, which means "not reproduced".
        return False


def reproduce_bundle(
    file: Annotated[Path, typer.Argument(help="A file from `ctexp bundle`.")],
    out: Annotated[Path, typer.Option(help="The folder for the bundle's files and the new run.")],
    unpack_only: Annotated[
        bool,
        typer.Option(
            "--unpack-only", help="Only unpack the bundle, so that you can read its code first."
        ),
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Run the bundle's code without asking.")
    ] = False,
) -> None:
    """Run a bundle again, and say which results agree. Its code runs with your rights."""
    from ctexp.scripts.bundling import reproduce
    from ctexp.scripts.bundling.opening import open_bundle
    from ctexp.scripts.reporting.console import complain

    with reproduce.claimed(out):
        bundle = open_bundle(file, out)
        options = bundle.options()
        complain(
            "Warning: a bundle holds code that will run with your rights, and with no sandbox. Run"
            f" only one that you trust. Its files are in {bundle.folder}."
        )
        if unpack_only:
            return
        if not (yes or _consents()):
            raise typer.Exit(130)
        found = reproduce.reproduce(bundle, options, out)
    reproduce.show(found, out)
    raise typer.Exit(found.status)
