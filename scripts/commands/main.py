"""The `ctexp` command and its subcommands."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from ctexp.scripts.commands import (
    diagnostics,
    ending,
    implementations,
    sharing,
    stored_runs,
    timing,
)
from ctexp.scripts.commands.audit import audit_program
from ctexp.scripts.commands.debug import debug_finding
from ctexp.scripts.commands.evaluate import evaluate, reproduce_paper

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # its Markdown parser would double the time of --help
)
app.command("eval")(evaluate)
app.command("audit", context_settings={"allow_interspersed_args": False})(audit_program)
app.command("build")(implementations.build_one)
app.command("list")(implementations.list_built_in)
app.command("package")(implementations.package_one)
app.command("profile")(implementations.profile_one)
app.command("tune")(implementations.tune)
app.command("new")(implementations.new_implementation)
app.command("report")(stored_runs.report_again)
app.command("baseline")(stored_runs.adopt_baseline)
app.command("diff")(stored_runs.compare_runs)
app.command("accept")(stored_runs.print_accept_entries)
app.command("debug")(debug_finding)
app.command("schema")(stored_runs.print_schema)
app.command("export")(sharing.export_run)
app.command("bundle")(sharing.bundle_run)
app.command("reproduce")(sharing.reproduce_bundle)
app.command("doctor")(diagnostics.diagnose)
app.command("controls")(diagnostics.run_planted_controls)
app.command("dudect")(timing.judge_fixture)
app.command("analyze")(timing.analyze_file)
app.command("replay")(timing.replay_recordings)
app.command("paper")(reproduce_paper)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ctexp {version('ctexp')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Prove that cryptographic code runs in constant time, or find the lines that leak.

    Start with `ctexp new mine` and `ctexp eval mine --profile quick` for a modular exponentiation,
    or with `ctexp audit -- ./test` for a whole program.

    The exit status is 0 for a pass, 1 for a failure, 2 for bad input, and 3 if a question is left
    open.
    """


def _start_quickly() -> None:
    """Turns off start-up work that would take longer than a short command itself."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)  # Imports make many objects, and no garbage.
    atexit.register(gc.freeze)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Finding them reads every package.
    # Typer would inspect the options of every command.
    if named := [each for each in app.registered_commands if each.name in sys.argv[1:2]]:
        app.registered_commands = named


def main() -> None:
    # Idle BLAS threads spin, which would disturb the core that is being timed.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _start_quickly()
    ending.run(app)
