"""The commands that measure and write a report."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from ctexp.scripts.commands.options import (
    IMPL_HELP,
    LATEST,
    Compilers,
    Cpus,
    Levels,
    Out,
    ProfileName,
    ToleranceText,
    Tuned,
)


def evaluate(
    context: typer.Context,
    impls: Annotated[
        list[str] | None, typer.Argument(help=f"{IMPL_HELP} Default: the main built-ins.")
    ] = None,
    bits: Annotated[
        str | None,
        typer.Option(help="The sizes of the modulus, such as 1024,2048. Default: by profile."),
    ] = None,
    engines: Annotated[
        str | None,
        typer.Option(
            help="The engines to run, from check, bench, prove, dudect, ctgrind, trace, ops,"
            " emulator, interpreter and rsa. Default: all but the last three."
        ),
    ] = None,
    secrets: Annotated[
        str | None,
        typer.Option(help="The secrets to examine for leaks. Default: exponent,base,modulus."),
    ] = None,
    cc: Compilers = None,
    opt: Levels = None,
    profile: ProfileName = "standard",
    budget: Annotated[
        float | None, typer.Option(help="The seconds for each timing test. Default: by profile.")
    ] = None,
    tolerance: ToleranceText = None,
    blinding: Annotated[
        str | None,
        typer.Option(
            help="Repeat the timing tests with blinding: exponent, message or exponent,message."
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(help="The seed that chooses the inputs. Default: the baseline's, or 1."),
    ] = None,
    vectors: Annotated[
        list[Path] | None,
        typer.Option(help="A file of test vectors, or a folder of them. May be repeated."),
    ] = None,
    only_vectors: Annotated[
        bool, typer.Option("--only-vectors", help="Check the vectors, and examine nothing else.")
    ] = False,
    baseline: Annotated[
        Path | None, typer.Option(help="A file from `ctexp baseline`. Exit 1 if this run is worse.")
    ] = None,
    slowdown: Annotated[
        float,
        typer.Option(min=0, help="How many per cent slower than the baseline the code may be."),
    ] = 10,
    shard: Annotated[
        str, typer.Option(help="I/N splits the run into N shards, and runs only shard I.")
    ] = "1/1",
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted run.")] = False,
    out: Out = LATEST,
    target: Cpus = None,
    exponent_bits: Annotated[
        str | None,
        typer.Option(
            help="The exponent's lengths, such as 256,full, where full is the size of the modulus."
            " Each length gets its own verdict."
        ),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(help="The implementation to compare speeds with. Default: openssl."),
    ] = None,
    tuning: Tuned = "on",
) -> None:
    """Test an exponentiation's results, speed and leaks."""
    from ctexp.harness.options import Options
    from ctexp.scripts.running.request import Request, with_tuning

    request = Request.of(with_tuning(Options.read(**context.params)))

    # Bad usage is refused by now, without waiting for the engines and the reports.
    from ctexp.scripts.gating.status import status_of
    from ctexp.scripts.reporting import terminal
    from ctexp.scripts.running import run

    results = run.evaluate(request, out, shlex.join(["ctexp", *sys.argv[1:]]))
    terminal.show(results, out)
    raise typer.Exit(status_of(results))


def reproduce_paper(
    name: Annotated[str, typer.Argument(help="The paper: gueron, hachez, didier or negre.")],
    profile: ProfileName = "standard",
    seed: Annotated[int, typer.Option(help="The seed that chooses the inputs.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the reports. Default: results/papers/NAME.")
    ] = None,
) -> None:
    """Repeat a paper's measurements on this CPU.

    It says which of the paper's statements hold.
    """
    from ctexp.scripts.papers.command import run_paper

    raise typer.Exit(run_paper(name, profile, out or Path("results/papers") / name, seed))
