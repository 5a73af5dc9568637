"""The commands that examine the host and the engines themselves."""

from pathlib import Path
from typing import Annotated

import typer

from ctexp.harness.errors import InputError

_PACKAGES = Path(__file__).parents[1] / "setup" / "packages.sh"


def _run_package_script(verb: str) -> int:
    """Runs packages.sh with the terminal, since sudo may ask for a password."""
    from ctexp.harness import processes

    return processes.run_in_terminal(["bash", _PACKAGES, verb, "engines", "cmake", "gdb", "perf"])


def diagnose(
    packages: Annotated[
        bool, typer.Option("--packages", help="Only print the missing system packages.")
    ] = False,
    install: Annotated[
        bool,
        typer.Option(
            "--install",
            help="Only install the missing system packages, with apt. This uses sudo unless you are"
            " root.",
        ),
    ] = False,
) -> None:
    """Say what is missing or noisy on this host, and how to mend it."""
    if packages and install:
        raise InputError("Give either --packages or --install.")
    if packages or install:
        raise typer.Exit(_run_package_script("install" if install else "list"))

    from ctexp.scripts.reporting.console import console, plain
    from ctexp.scripts.setup import doctor

    for seen in doctor.examine():
        mark, style = ("note", "yellow") if seen.remedy else ("ok", "green")
        console().print(
            plain(f"{mark:5}", style) + f"{seen.subject:16} {seen.state}", soft_wrap=True
        )
        if seen.remedy:
            console().print(plain(f"{'':22}{seen.remedy}"), soft_wrap=True)


def run_planted_controls(
    target: Annotated[
        str | None, typer.Option(help="The CPU to build for, such as aarch64. Default: native.")
    ] = None,
) -> None:
    """Show which engine catches which planted leak."""
    from ctexp.scripts.running import controls

    engines = controls.detectors()
    print(controls.as_markdown(controls.run_controls(engines, 512, target), engines))
