"""`ctexp debug`, from a stored run to the end of gdb."""

import json
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ctexp.harness import host, processes
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.display.document import lines_of
from ctexp.harness.errors import InputError, Unavailable, choose
from ctexp.harness.loading import load_results, require_run
from ctexp.leakage.audit.block import audit_of
from ctexp.scripts.debugging import launch
from ctexp.scripts.debugging.subjects import Subject, command, subjects
from ctexp.scripts.reporting import leaks, wrong_cases
from ctexp.scripts.reporting.console import say

_SCRIPT = Path(__file__).with_name("inside_gdb.py")


def _title(subject: Subject) -> str:
    cell, found = subject
    name = f"{cell.impl}{leaks.with_builds([cell])}"
    if found:
        return f"{name}: {found.kind} in {found.function} {leaks.location(found)}".rstrip()
    lines = (line for part in wrong_cases.shown(cell) for line in lines_of(part))
    return f"{name}: {' '.join(lines) or cell.reason}"


def list_subjects(run: Path) -> None:
    results = require_run(load_results(run), run)
    if not (found := subjects(Assessment(results))):
        say(f"{run} has no wrong result, crash or leak.")
    for number, each in enumerate(found, 1):
        say(
            f"{number}. {_title(each)}",
            f"  {each.obstacle(results) or command(str(run), number, each)}",
        )


def _chosen(run: Path, number: int, named: Sequence[str]) -> Subject:
    results = require_run(load_results(run), run)
    found = subjects(Assessment(results))
    if not 1 <= number <= len(found):
        listing = shlex.join(["ctexp", "debug", str(run)])
        raise InputError(
            f"{run} has no finding {number}. To list those that it has, run: {listing}"
        )
    subject = found[number - 1]
    if obstacle := subject.obstacle(results):
        raise Unavailable(f"Finding {number} cannot be debugged. {obstacle}")
    if not named or (len(named) > 1 and not audit_of(subject.cell)):
        raise InputError(
            "Name the one implementation or program to run. A results file may come from anyone, so"
            " ctexp runs only code that you name. This one suggests:"
            f" {command(str(run), number, subject)}"
        )
    return subject


def _gdb(given: str) -> list[str]:
    try:
        name, *options = shlex.split(given)
    except ValueError:
        raise InputError("--gdb takes a command, such as 'gdb -tui'.") from None
    path = host.require_tool(name, "gdb")
    asked = [path, "-nx", "-batch", "-ex", "python print(6 * 7)"]
    if "42" not in processes.run(asked, answers=processes.ANY_EXIT).text:
        raise Unavailable(f"{name} cannot run Python. Install the package gdb, not gdb-minimal.")
    return [path, *options]


def debug(
    run: Path, number: int, named: Sequence[str], cc: str | None, which: str, debugger: str
) -> int:
    """Returns the status of gdb."""
    which = choose("--input", which.upper(), launch.INPUTS)
    subject = _chosen(run, number, named)
    gdb, *options = _gdb(debugger)
    with tempfile.TemporaryDirectory(prefix="ctexp-") as scratch:
        folder = Path(scratch)
        if audit_of(subject.cell):
            ready = launch.of_program(subject, named)
        else:
            ready = launch.of_implementation(subject, named[0], cc, folder / "requests")
        if which != launch.INPUTS[0] and which not in (ready.files or ready.plan["secrets"]):
            raise InputError(f"Finding {number} has only one input.")
        for name, data in ready.files.items():
            (folder / f"requests-{name}").write_bytes(data)
        (folder / "plan.json").write_text(json.dumps(ready.plan | {"input": which}))
        script = shutil.copy(_SCRIPT, folder)
        say(_title(subject), " ".join(ready.told))
        return processes.run_in_terminal(
            [gdb, "-q", "-x", script, *options, "--args", *ready.command]
        )
