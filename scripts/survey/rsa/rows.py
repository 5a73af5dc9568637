"""Audits each operation of a library, and keeps what the table shows."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from ctexp import api
from ctexp.harness import processes
from ctexp.harness.results import Cell
from ctexp.leakage.audit.block import audit_of
from ctexp.scripts.survey.rsa.building import Built
from ctexp.scripts.survey.rsa.stages import Classified, classify, rules_of
from ctexp.scripts.survey.rsa.subjects import OPERATIONS, Operation, RsaSubject

_LACKS_OPERATION = 77  # as in programs/operations.h


class Outcome(Classified):
    """The sites of one operation. Unless its state is `audited`, it may have more."""

    state: Literal["audited", "incomplete", "not offered", "wrong result"]
    reason: str = ""


class RsaRow(BaseModel):
    name: str
    title: str
    version: str | None = None
    absent: str | None = None  # why it was not examined
    outcomes: dict[Operation, Outcome] = {}


class RsaSurvey(BaseModel):
    date: str
    cpu: str
    rows: list[RsaRow]


def _outcome(cell: Cell, subject: RsaSubject, operation: Operation) -> Outcome:
    sites = dict(classify(cell.findings, rules_of(subject), operation))
    audit = audit_of(cell)
    if audit and audit.complete:
        return Outcome(state="audited", **sites)
    return Outcome(state="incomplete", reason=(audit and audit.doubt) or cell.reason or "", **sites)


def examine(program: Path, subject: RsaSubject, operation: Operation, out: Path | None) -> Outcome:
    """Audits one operation. A native run checks the result first, so the audit is not to blame."""
    done = processes.run([program, operation], answers=processes.ANY_EXIT, env={})
    if done.status == _LACKS_OPERATION:
        return Outcome(state="not offered")
    if done.status != 0:
        return Outcome(state="wrong result", reason=done.complaint)
    (cell,) = api.audit([program, operation], out=out, env={}).cells
    return _outcome(cell, subject, operation)


def row_of(subject: RsaSubject, built: Built | str, out: Path) -> RsaRow:
    """Audits each of a library's operations, and gives each audit a folder in `out`.

    `built` is the library's program, or the reason that there is none.
    """
    if isinstance(built, str):
        return RsaRow(name=subject.name, title=subject.title, absent=built)
    outcomes = {
        each: examine(built.program, subject, each, out / f"{subject.name}-{each}")
        for each in OPERATIONS
    }
    return RsaRow(name=subject.name, title=subject.title, version=built.version, outcomes=outcomes)
