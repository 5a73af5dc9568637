"""The commands about one implementation, or the built-in ones."""

import contextlib
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctexp.harness.display.text import joined
from ctexp.harness.errors import InputError, UnsupportedSize
from ctexp.harness.files import as_argument
from ctexp.scripts.commands.options import (
    IMPL_HELP,
    Compilers,
    Cpus,
    Impl,
    Levels,
    Tuned,
    require_positive,
)
from ctexp.scripts.setup import starting

if TYPE_CHECKING:
    from ctexp.harness.build import Target


def _targets(
    impl: str, cc: str | None, opt: str | None, cpus: str | None, tuning: str
) -> list["Target"]:
    from ctexp.harness.options import Options
    from ctexp.scripts.running.request import Request, with_tuning

    options = Options.read(impls=impl, cc=cc, opt=opt, target=cpus, tuning=tuning)
    targets = Request.of(with_tuning(options)).targets
    return [target for target in targets if target.impl.name == targets[0].impl.name]


def build_one(
    impl: Impl, cc: Compilers = None, opt: Levels = None, cpus: Cpus = None, tuning: Tuned = "on"
) -> None:
    """Build an implementation, and print the path of its .so."""
    from ctexp.harness.build import build
    from ctexp.harness.check import engine as check
    from ctexp.harness.child import Child

    for target in _targets(impl, cc, opt, cpus, tuning):
        built = build(target)
        with (
            contextlib.suppress(UnsupportedSize),
            Child(check.driver(built), built, 512),
        ):
            pass  # Loading it verifies the symbol and the ABI version.
        print(built.path)


def package_one(
    impl: Annotated[str, typer.Argument(help="A built-in name, a folder or one source file.")],
    out: Annotated[Path, typer.Option(help="The folder for include/, lib/ and share/.")],
    target: Annotated[
        str | None,
        typer.Option(
            help="The CPUs to build for, from x86-64, x86-64-adx, x86-64-ifma and aarch64."
            " Default: all that have this host's architecture."
        ),
    ] = None,
    unsafe: Annotated[
        bool,
        typer.Option("--unsafe", help="Skip all checks and proofs, and label the package UNSAFE."),
    ] = False,
    report: Annotated[
        Path, typer.Option(help="The folder for the proof's results.json and reports.")
    ] = Path("results/package"),
) -> None:
    """Turn an implementation into a library and an OpenSSL provider.

    It first proves that the library is constant-time and erases its secrets.
    """
    from ctexp.harness.options import Options
    from ctexp.scripts.packaging.command import package

    cpus, command = Options.read(target=target).target or [], shlex.join(["ctexp", *sys.argv[1:]])
    raise typer.Exit(package(impl, cpus, out, report, unsafe, command))


def list_built_in() -> None:
    """List the built-in implementations and their claims."""
    from ctexp.scripts.reporting import listings
    from ctexp.scripts.running import catalogue

    listings.show_implementations(catalogue.built_in().values())


def profile_one(
    impl: Impl,
    bits: Annotated[int, typer.Option(min=2, max=16384, help="The size of the modulus.")] = 2048,
    seconds: Annotated[float, typer.Option(help="How long to sample, in seconds.")] = 2,
    cc: Compilers = None,
    opt: Levels = None,
    tuning: Tuned = "on",
) -> None:
    """Show where an implementation spends its time, through perf."""
    from ctexp.harness.build import build
    from ctexp.scripts.reporting import listings
    from ctexp.scripts.running.hotspots import find_hotspots

    require_positive("--seconds", seconds)
    for target in _targets(impl, cc, opt, None, tuning):
        title = f"{target.impl.name} at {bits} bits"
        listings.show_hotspots(title, find_hotspots(build(target), bits, seconds))


def tune(
    impls: Annotated[
        list[str] | None,
        typer.Argument(help=f"{IMPL_HELP} Default: every built-in that can be tuned."),
    ] = None,
    bits: Annotated[
        str | None,
        typer.Option(help="The sizes of the modulus. Default: the usual ones from 512 to 4096."),
    ] = None,
    seconds: Annotated[
        float, typer.Option(help="The seconds for each candidate at each size.")
    ] = 0.12,
    show: Annotated[bool, typer.Option("--show", help="Only print this CPU's tuning.")] = False,
    drop: Annotated[
        bool, typer.Option("--drop", help="Forget the tuning, and go back to the defaults.")
    ] = False,
) -> None:
    """Find the fastest kernels and windows for this CPU.

    Later builds on the same model of CPU take the winners.
    """
    from ctexp.harness.options import Options
    from ctexp.scripts.tuning import command

    require_positive("--seconds", seconds)
    if show + drop + (bits is not None) > 1:
        raise InputError("Give only one of --bits, --show and --drop.")
    if show:
        command.show(impls or [])
    elif drop:
        command.drop(impls or [])
    else:
        raise typer.Exit(command.run(impls or [], Options.read(bits=bits).bits, seconds))


def new_implementation(
    name: Annotated[Path, typer.Argument(help="The folder to create.")],
    lang: Annotated[
        str | None,
        typer.Option(
            help="Write a project that wraps your own library, in one of these languages:"
            f" {', '.join(starting.languages())}."
        ),
    ] = None,
) -> None:
    """Write a correct, constant-time implementation to start from."""
    written = starting.write(name, lang)
    print(f"Wrote {name}/{joined(map(str, written))}. Next:")
    print(" ", shlex.join(["ctexp", "eval", as_argument(name), "--profile", "quick"]))
