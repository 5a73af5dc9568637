"""What a run has to debug, by number, and the command for each."""

import functools
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from ctexp.harness.assessment.leaks import Leak, Sighting
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.check.block import Checked
from ctexp.harness.files import as_argument
from ctexp.harness.findings import Finding
from ctexp.harness.options import Options
from ctexp.harness.results import Cell, Results
from ctexp.leakage.audit.block import audit_of


class Subject(NamedTuple):
    """Something to debug: a leak, or if `finding` is None, a wrong result or a crash."""

    cell: Cell
    finding: Finding | None = None

    def _arguments(self) -> list[str]:
        try:
            return shlex.split(self.cell.again or "")[1:]
        except ValueError:  # It was edited, and is no command any more.
            return []

    @property
    def options(self) -> Options:
        """Returns the options that chose its build. They are unchecked text from the results."""
        arguments = self._arguments()
        return Options.from_arguments(arguments[1:] if arguments[:1] == ["eval"] else [])

    @property
    def named(self) -> list[str]:
        """Returns the arguments that name what will run: a program, or code and its compiler."""
        if audit_of(self.cell):
            arguments = self._arguments()
            return arguments[arguments.index("--") :] if "--" in arguments else []
        options = self.options
        impls = map(as_argument, options.impls)  # An edited run must not add an option.
        return [*impls, *(("--cc", str(options.cc)) if options.cc else ())]

    def obstacle(self, results: Results) -> str | None:
        """Returns why it cannot be debugged, or None if it can."""
        cell, finding = self
        if results.is_foreign(cell):
            return (
                f"It is code for {cell.architecture or 'x86_64'}, which ran under qemu. Repeat the"
                " run on such a host, and debug it there."
            )
        if cell.is_emulated:
            return "It was seen on an emulated CPU. Repeat the run on one that has those features."
        is_prebuilt = cell.build is not None and cell.build.cc == "prebuilt"
        if is_prebuilt and any(".so" not in name for name in self.options.impls):
            return (
                "It was seen in a package's library, which was not kept. Repeat it with ctexp eval,"
                " and debug that run."
            )
        if finding is None and Checked.of(cell).smallest is None:
            return "The run has no failing call that can be repeated in a fresh process."
        if finding and not (finding.address and cell.role.examines_binary):
            return f"The run does not say at which instruction {cell.engine} saw it."
        return None if self.named else "The run does not say which code it examined."


def _of_leak(leak: Leak, results: Results) -> Subject:
    """Picks the leak's sighting that is best for debugging, such as one with confirming inputs."""

    def rank(each: Sighting) -> tuple[bool, ...]:
        witness, is_barred = each.finding.witness, Subject(*each[:2]).obstacle(results) is not None
        return is_barred, not each.fails, witness is None, not (witness and witness.visit)

    return Subject(*min(leak.sightings, key=rank)[:2])


@functools.lru_cache(maxsize=4)
def _numbered(assessment: Assessment) -> list[Leak | Cell]:
    """Returns the failures in the reports' order, then crashes, then leaks that fail nothing."""
    cells = assessment.results.cells
    crashes = (it for it in cells if it.verdict == "error" and Checked.of(it).smallest)
    failures = (failure.leak or failure.cells[0] for failure in assessment.failures)
    return [*failures, *crashes, *(leak for leak in assessment.leaks if leak.state != "broken")]


def _subject(each: Leak | Cell, results: Results) -> Subject:
    return _of_leak(each, results) if isinstance(each, Leak) else Subject(each)


def subjects(assessment: Assessment) -> Sequence[Subject]:
    """Returns all subjects in order. Users count them from 1."""
    return [_subject(each, assessment.results) for each in _numbered(assessment)]


def command(folder: str, number: int, subject: Subject) -> str:
    return shlex.join(["ctexp", "debug", as_argument(folder), str(number), *subject.named])


def command_for(assessment: Assessment, wanted: Leak | Cell) -> str | None:
    """Returns the command that debugs it, or None if there is none or the run is not stored."""
    results = assessment.results
    numbers = (number for number, each in enumerate(_numbered(assessment), 1) if each is wanted)
    if results.run.folder is None or (number := next(numbers, None)) is None:
        return None
    subject = _subject(wanted, results)
    return None if subject.obstacle(results) else command(results.run.folder, number, subject)
