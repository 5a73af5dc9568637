"""The commands that repeat a cell, as it is or with other options."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ctexp.harness.files import as_argument
from ctexp.harness.options import Options
from ctexp.harness.results import Cell, NextStep, Results


def _with_folder(subcommand: str, arguments: list[str], out: object) -> str:
    rest = arguments[2:] if arguments[0] == "--out" else arguments
    return shlex.join(["ctexp", subcommand, "--out", str(out), *rest])


def _changed(command: str, **changes: object) -> str:
    try:
        _, subcommand, *arguments = shlex.split(command)
    except ValueError:  # Someone edited the stored command, and broke its quoting.
        return command
    if "--" in arguments:  # A program and its arguments follow, and only the folder can change.
        return _with_folder(subcommand, arguments, changes["out"]) if "out" in changes else command
    if subcommand not in ("eval", "paper"):
        return command
    return Options.from_arguments(arguments).but(**changes).command(subcommand)


def step(cell: Cell, text: str, **changes: object) -> NextStep:
    """Returns a next step that repeats the cell with other options, such as `exponent_bits=17`.

    A value of None removes an option.
    """
    return NextStep(text=text, command=cell.again and _changed(cell.again, **changes))


def amend(cell: Cell, **changes: object) -> None:
    """Changes options in all commands of the cell."""
    cell.again = cell.again and _changed(cell.again, **changes)
    if cell.next_step and cell.next_step.command:
        cell.next_step.command = _changed(cell.next_step.command, **changes)


def narrow_to(cell: Cell, vectors: Sequence[object]) -> None:
    """Makes the commands of the cell check these files, and nothing else."""
    unused = ("bits", "engines", "exponent_bits", "profile", "seed", "baseline", "slowdown")
    files = [as_argument(str(file)) for file in vectors]
    amend(cell, vectors=files, only_vectors=True, **dict.fromkeys(unused))


def send_elsewhere(results: Results, folder: Path) -> None:
    """Gives the commands of a run an --out that overwrites neither the run nor its baseline.

    `folder` is where the run is stored. A folder that merely has the same name is avoided too,
    since the user may run a command from anywhere.
    """
    baseline = [Path(results.gate.baseline)] if results.gate else []
    taken = [each.resolve() for each in (folder, *baseline, *(file.parent for file in baseline))]
    names = {folder.name, *(each.name for each in taken)}
    candidates = (Path("results", name) for name in ("again", *(f"again-{n}" for n in range(2, 9))))
    free = (each for each in candidates if each.name not in names and each.resolve() not in taken)
    out, results.run.folder = next(free), str(folder)
    for cell in results.cells:
        amend(cell, out=out)
