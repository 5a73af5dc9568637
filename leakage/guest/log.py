"""Reads guest.c's log of what Valgrind did not examine, and makes an engine's answer with it."""

import contextlib
import os
import signal
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ctexp.harness.build import Build
from ctexp.harness.engine import Answer, Question, make_cell
from ctexp.harness.errors import Misbehaved
from ctexp.harness.findings import Finding, Frame
from ctexp.harness.results import Cell
from ctexp.leakage import sites
from ctexp.leakage.claims import describe_findings, leak_cell, require_secret_bits
from ctexp.leakage.guest.block import ClientRequest, LackedInstruction, UnderValgrind

_MEMCHECK = ord("M") << 24 | ord("C") << 16
# The numbers of valgrind.h and memcheck.h, which never change.
_REQUESTS = {
    0x1001: "RUNNING_ON_VALGRIND",
    0x1201: "VALGRIND_COUNT_ERRORS",
    0x1202: "VALGRIND_MONITOR_COMMAND",
    0x1203: "VALGRIND_CLO_CHANGE",
    0x1301: "VALGRIND_MALLOCLIKE_BLOCK",
    0x1302: "VALGRIND_FREELIKE_BLOCK",
    0x1303: "VALGRIND_CREATE_MEMPOOL",
    0x1305: "VALGRIND_MEMPOOL_ALLOC",
    0x1306: "VALGRIND_MEMPOOL_FREE",
    0x1501: "VALGRIND_STACK_REGISTER",
    0x1801: "VALGRIND_DISABLE_ERROR_REPORTING or its ENABLE",
    _MEMCHECK: "VALGRIND_MAKE_MEM_NOACCESS",
    _MEMCHECK + 1: "VALGRIND_MAKE_MEM_UNDEFINED",
    _MEMCHECK + 2: "VALGRIND_MAKE_MEM_DEFINED",
    _MEMCHECK + 5: "VALGRIND_CHECK_MEM_IS_DEFINED",
    _MEMCHECK + 8: "VALGRIND_GET_VBITS",
    _MEMCHECK + 9: "VALGRIND_SET_VBITS",
    _MEMCHECK + 11: "VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE",
}
_SCHEDULER = (
    "It needs more of Go's runtime than the allocator, as a goroutine, a map or a system call does,"
    " so nothing after that was examined."
)
_DISPATCH_WARNING = (
    " It chooses code by the CPU's features, and Valgrind shows it another CPU (without"
    " {}), so its native path may not have been examined."
)
_FORKS = "It forks, and what the other process does was not examined."


def _frame(place: sites.Place | None) -> Frame:
    if place is None:
        return Frame(function="generated code")
    return sites.without_intrinsics(place.stack)[0].frame()


def _where(frame: Frame) -> str:
    return frame.function + (f" ({frame.file}:{frame.line})" if frame.file else "")


class Log:
    """The events that guest.c logged. They are read when the `with` block of `watching` ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.environment = {"CTEXP_GUEST_LOG": str(path)}
        self.requests: list[ClientRequest] = []
        self.lacked: LackedInstruction | None = None
        self.forks = False
        self._needs_scheduler = False

    def read(self, text: str, died_of_it: bool) -> None:
        for line in text.splitlines():
            event, digits, offset, file = line.split(" ", 3)
            number = int(digits, 16)
            place = sites.Place(Path(file).resolve(), int(offset, 16)) if file else None
            if event == "request":
                name = _REQUESTS.get(number, f"Valgrind's client request {number:#x}")
                if (
                    request := ClientRequest(name=name, **dict(_frame(place)))
                ) not in self.requests:
                    self.requests.append(request)
            elif event == "illegal" and died_of_it:
                text = " ".join(place.instruction()).strip() if place else ""
                self.lacked = LackedInstruction(
                    instruction=text or f"the instruction at {place or 'an unknown place'}",
                    **dict(_frame(place)),
                )
            elif event == "fork":
                self.forks = True
            elif event == "scheduler":
                self._needs_scheduler = True
                self.lacked = LackedInstruction(instruction="Go's scheduler", function="runtime")
            elif event == "stuck":
                raise Misbehaved(f"ctexp could not disable the requests to Valgrind in {file}")
        if died_of_it and not self.lacked:  # The code installed its own SIGILL handler.
            self.lacked = LackedInstruction(instruction="an instruction", function="its code")

    @property
    def doubt(self) -> str | None:
        """The reason why part of the code was not examined, or None."""
        if self._needs_scheduler:
            return _SCHEDULER
        if self.lacked:
            return (
                f"Valgrind cannot run {self.lacked.instruction} in {_where(self.lacked)},"
                " so nothing after it was examined."
            )
        return _FORKS if self.forks else None

    def skipped(self, question: Question, build: Build) -> Answer:
        """Returns the answer for a run that Valgrind could not finish, and that found nothing."""
        cell = make_cell(question, build.info, "skipped", self.doubt or "", skip_cause="tool")
        return self._answer(cell)

    def verdict(
        self,
        question: Question,
        build: Build,
        findings: Sequence[Finding],
        doubt: str | None,
        clean: str,
        hidden: str | None,
        **details: Any,
    ) -> Answer:
        """Returns the answer: a leak if there are findings, else inconclusive or a pass.

        `clean` is the reason to give for a pass. `hidden` names the CPU features that Valgrind does
        not show, if the code asks for the CPU's features.
        """
        warning = _DISPATCH_WARNING.format(hidden) if hidden else ""
        details["other_cpu"] = bool(hidden) or None
        if findings:
            reason = describe_findings(findings, require_secret_bits(question)) + warning
            return self._answer(leak_cell(question, build, reason, findings, doubt, **details))
        if doubt:
            return self._answer(make_cell(question, build.info, "inconclusive", doubt, **details))
        return self._answer(make_cell(question, build.info, "pass", clean + warning, **details))

    def _answer(self, cell: Cell) -> Answer:
        cell.put(
            UnderValgrind(ignored_requests=self.requests or None, lacked_instruction=self.lacked)
        )
        cell.notes += [f"{each.name} in {_where(each)} was ignored." for each in self.requests]
        if self.requests and cell.breaks_claim:
            cell.reason = (
                f"{cell.reason} Its requests to Valgrind were ignored. If a value is public on"
                " purpose, add an [[accept]] entry for the finding."
            )
        return Answer(cell)


@contextlib.contextmanager
def watching() -> Iterator[Log]:
    """Yields a log for a driver that runs inside the `with` block, and reads it afterwards.

    An illegal instruction ends the block without an exception, and sets `lacked`. The code has
    passed `check` natively, so the instruction is one that Valgrind lacks.
    """
    with tempfile.NamedTemporaryFile(prefix="ctexp-") as file:
        log, death = Log(Path(file.name)), None
        try:
            yield log
        except Misbehaved as failure:
            death = failure
        illegal = death is not None and death.signal == signal.SIGILL
        log.read(os.fsdecode(file.read()), illegal)
        if death and not illegal:
            raise Misbehaved(f"{death}, under Valgrind")
