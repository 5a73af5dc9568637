"""The smallest cases of a run, as files that `--vectors` reads.

They are made from the results alone, so merged shards and a resumed run get them too.
"""

import contextlib
import hashlib
import re
from collections.abc import Container, Iterator
from pathlib import Path

from ctexp.harness import again
from ctexp.harness.check.block import Checked
from ctexp.harness.errors import InputError
from ctexp.harness.files import read_text
from ctexp.harness.results import Cell, Results

GLOB = f"cases/*-{8 * '[0-9a-f]'}.txt"  # matches every name that is given here

_OPENING = "# A case that ctexp found to fail. Run it with --vectors and --only-vectors.\n\n"


def _files(results: Results) -> Iterator[tuple[Cell, str, str]]:
    for cell in results.cells:
        if smallest := Checked.of(cell).smallest:
            from ctexp.harness.vectors import scripts  # An audit has no need to load the readers.

            text = _OPENING + scripts.write(tuple(call.read() for call in smallest.calls))
            readable = "-".join(re.findall("[A-Za-z0-9]+", cell.impl))[:80] or "case"
            yield (
                cell,
                f"cases/{readable}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.txt",
                text,
            )


def of(results: Results) -> dict[str, str]:
    """Returns each file's text by its path in the run's folder. Equal cases share a file."""
    return {name: text for _, name, text in _files(results)}


def present(results: Results, folder: Path) -> Iterator[str]:
    """Yields the paths of the case files that the folder holds unchanged."""
    for name, text in of(results).items():
        with contextlib.suppress(InputError):
            if read_text(folder / name, 2 * len(text)) == text:
                yield name


def point_at(results: Results, folder: Path, names: Container[str]) -> None:
    """Changes each failed cell's command to run only its case file, if that is among `names`."""
    narrowed = {}
    for cell, name, _ in _files(results):
        if name in names and (whole := cell.again):
            again.narrow_to(cell, [folder / name])
            narrowed[whole] = cell.again
    for step in (cell.next_step for cell in results.cells if cell.skip_cause == "failed"):
        if step and step.command:  # A cell that was skipped after a failure points to that.
            step.command = narrowed.get(step.command, step.command)
