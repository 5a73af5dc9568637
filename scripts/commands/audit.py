"""The command that audits a whole program."""

import os
from pathlib import Path
from typing import Annotated

import typer

_REPORTS = Path("ctexp-audit")  # A program may well have a `results` of its own.


def _given_environment() -> dict[str, str]:
    """Returns the environment as the user gave it, before Python and ctexp added variables."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return {name: value for name, sign, value in (e.partition("=") for e in entries) if sign}


def audit_program(
    command: Annotated[
        list[str],
        typer.Argument(
            metavar="PROGRAM [ARG]",
            help="A program that marks its secrets for Valgrind, and its arguments.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(help=f"The folder for results.json and reports. Default: {_REPORTS}/PROGRAM."),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(
            help="The CPU that the program sees: native, x86-64, x86-64-adx, x86-64-ifma or"
            " aarch64. Default: native, or aarch64 for an Arm program on x86-64."
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A file from `ctexp baseline`. Exit 1 if this audit is worse."
        ),
    ] = None,
    suppressions: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="Findings to accept, in Valgrind's format. May be repeated."
        ),
    ] = None,
    secret_random: Annotated[
        bool,
        typer.Option(
            "--secret-random",
            help="Treat the random bytes that the program gets from Linux as secret.",
        ),
    ] = False,
    erasure: Annotated[
        bool,
        typer.Option("--erasure", help="Also fail if a secret is left in memory or registers."),
    ] = False,
    gen_suppressions: Annotated[
        bool,
        typer.Option(
            "--gen-suppressions",
            help="Print a suppression for each finding that is not accepted yet.",
        ),
    ] = False,
) -> None:
    """Prove a whole program constant-time, or list its leaks.

    No branch, address, division or system call may depend on the secrets that it marks.
    """
    from ctexp.harness.assessment.run import Assessment
    from ctexp.scripts.gating.status import rule_for
    from ctexp.scripts.reporting import audit_pages
    from ctexp.scripts.running import auditing

    request = auditing.Request(
        command=command,
        environment=_given_environment(),
        target=target,
        suppressions=suppressions or [],
        secret_random=secret_random,
        erasure=erasure,
        baseline=baseline,
        gen_suppressions=gen_suppressions,
    )
    folder = out or _REPORTS / Path(command[0]).name
    assessment = Assessment(auditing.audit(request, folder))
    audit_pages.show(assessment, folder, stderr=True)
    raise typer.Exit(rule_for(assessment).status)
