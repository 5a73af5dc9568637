"""Audits a program, and turns the auditor's answer into a cell."""

from collections.abc import Sequence
from pathlib import Path

from ctexp.harness import cache, host, libraries
from ctexp.harness.display.text import counted
from ctexp.harness.errors import Misbehaved, Unavailable
from ctexp.harness.findings import Finding
from ctexp.harness.frames import own_frame
from ctexp.harness.machine import MACHINE
from ctexp.harness.results import BuildInfo, Cell, NextStep
from ctexp.leakage import identity, sites
from ctexp.leakage.audit import auditor, endings, residue
from ctexp.leakage.audit.auditor import Launch, Message
from ctexp.leakage.audit.block import Annotation, Audit, Audited, audit_of
from ctexp.leakage.audit.cpus import Cpu
from ctexp.leakage.audit.findings import Judge
from ctexp.leakage.audit.stacks import Stacks
from ctexp.leakage.audit.suppressions import Suppression
from ctexp.leakage.prove.front_end import FRONT_ENDS

NAME, SECRET = "audit", "secret"

_PROVED = "no branch, address, division or system call depends on a secret"
_NONE_SO_FAR = "No branch, address, division or system call depended on a secret before it stopped."


def _annotations(tallies: Sequence[Message], stacks: Stacks) -> list[Annotation]:
    """Returns one annotation for each line and chain of calls.

    The auditor counts by instruction, and one line may have been compiled to several.
    """
    merged: dict[object, Annotation] = {}
    for tally in tallies:
        reached = sites.reached_at(stacks.entries(tally["stack"]))
        counts = dict.fromkeys(("times", "bytes", "largest", "secret_bytes"), 0)
        fresh = Annotation(site=identity.fingerprint(reached), **counts, **dict(reached))
        annotation = merged.setdefault(identity.position(reached), fresh)
        annotation.times += tally["times"]
        annotation.bytes += tally["bytes"]
        annotation.secret_bytes += tally["secret_bytes"]
        annotation.largest = max(annotation.largest, tally["largest"])
    return list(merged.values())


def _record(audit: Audit, launch: Launch, answer: Message, stacks: Stacks) -> None:
    audit.exit_status, audit.interpreted = answer["end"].get("status"), answer["steps"]
    audit.marks = _annotations(answer["marks"], stacks)
    audit.declassifications = _annotations(answer["declassifications"], stacks)
    if launch.erasure:
        audit.erasure_checks = _annotations(answer["erasure_checks"], stacks)
    audit.outlines = identity.outlines(it for each in audit.annotations() for it in each) or None
    audit.instructions = sorted(answer["mnemonics"])
    machine = launch.cpu.machine
    front_end = FRONT_ENDS[machine]
    unlisted = (name for name in audit.instructions if name not in front_end.listed)
    outside = [name for name in unlisted if not machine.is_branch(name)]
    if front_end.timing_list == "DIT":
        audit.outside_dit = outside
    else:
        audit.outside_doit = outside


def _build(launch: Launch) -> BuildInfo:
    return BuildInfo(
        cc="prebuilt",
        flags=[],
        sha256=cache.sha256(launch.path),
        target=launch.cpu.target,
        architecture=launch.cpu.machine.stored_name,
    )


def _add_surroundings(build: BuildInfo, launch: Launch, files: set[Path]) -> None:
    build.libraries = libraries.describe(files - {launch.path})
    build.environment = libraries.read_variables(files, launch.environment) or None


def _reason(findings: Sequence[Finding], is_complete: bool) -> str:
    """Returns the cell's reason. It leaves out residue, which the reports describe separately."""
    findings = [found for found in findings if found.residue is None]
    if not (findings or is_complete):
        return _NONE_SO_FAR
    if not findings:
        return f"Proved: {_PROVED}."
    accepted = sum(found.accepted is not None for found in findings)
    if accepted == len(findings) and not is_complete:
        return f"Apart from {counted(accepted, 'suppressed site')}, {_NONE_SO_FAR.lower()}"
    if accepted == len(findings):
        return f"Proved but for {counted(accepted, 'suppressed site')}: {_PROVED}."
    count = len(findings) - accepted
    frames = (own_frame(found) for found in findings if found.accepted is None)
    places = len({(each.function, each.file, each.line or each.offset) for each in frames})
    text = counted(count, "site") + (f" in {counted(places, 'place')}" if places < count else "")
    confirmed = sum(bool(found.confirmed) for found in findings)
    text += (
        f" depend{'s' * (count == 1)} on a secret"
        if confirmed == count
        else " may depend on a secret"
    )
    text += f", {confirmed:,} of them confirmed" if 0 < confirmed < count else ""
    text += f", beside {accepted} suppressed." if accepted else "."
    return text + (" Nothing else does." if is_complete else "")


def _conclude(cell: Cell, audit: Audit, doubt: endings.Doubt | None) -> None:
    """Sets the cell's verdict and reason.

    A leak stands even if the audit ended early. But if every finding is suppressed, the doubt
    decides the verdict, so that an unfinished audit cannot pass.
    """
    audit.complete = doubt is None
    cell.breaks_claim = any(found.breaks_claim for found in cell.findings)
    cell.verdict = "leak" if cell.findings else "pass"
    cell.reason = _reason(cell.findings, audit.complete)
    if doubt:
        audit.doubt, audit.hindrance = doubt.text, doubt.hindrance
        cell.partial = bool(cell.findings) or None
        cell.next_step = NextStep(text=doubt.step, command=cell.again)
        if not cell.breaks_claim:
            cell.verdict, cell.reason = doubt.verdict, doubt.text
    if audit.erasure:
        cell.erasure = residue.erasure_of(cell.findings, audit.doubt)
    cell.put(Audited(audit=audit))


def examine(
    launch: Launch, entries: Sequence[Suppression], again: str, generate: bool = False
) -> Cell:
    """Audits the program, which gets this process's standard streams and folder.

    `again` is the command that repeats the audit. With `generate`, the cell also gets a suppression
    for each site that `entries` does not cover.
    """
    host.binutil("addr2line", launch.cpu.machine)  # Fail now if it is missing, not at the end.
    cpu, judge, build = launch.cpu, Judge(entries), _build(launch)
    audit = Audit(complete=False, cpu=cpu.title, secret_random=launch.secret_random)
    audit.arguments, audit.features = list(launch.arguments[1:]), sorted(cpu.features)
    audit.erasure = launch.erasure or None
    cell = Cell(
        impl=Path(launch.arguments[0]).name,
        bits=None,
        engine=NAME,
        secret=SECRET,
        claim="constant-time",
        build=build,
        verdict="error",
        again=again,
    )
    try:
        answer = auditor.run(launch, judge.count_errors)
    except Misbehaved as failure:
        _conclude(cell, audit, endings.unanswered(str(failure)))
        return cell
    stacks = Stacks(answer)
    listed = [*answer["marks"], *answer["declassifications"], *answer["sites"]]
    listed += [each for left in answer.get("residue", ()) for each in (left, left["seen"])]
    stacks.look_up(each["stack"] for each in listed)
    _record(audit, launch, answer, stacks)
    _add_surroundings(build, launch, stacks.files)
    cell.findings = judge.findings(launch, answer, stacks)
    identity.record_sites(cell, cell.findings)
    audit.unused_suppressions = list(map(str, judge.unused(launch.erasure)))
    if generate:
        audit.generated_suppressions = judge.missing_entries(answer, stacks)
    _conclude(cell, audit, endings.doubt_of(launch, answer, stacks))
    return cell


def self_test() -> str:
    """Audits the program `true`. Raises Unavailable if the auditor does not build, or fails."""
    path = Path(host.require_tool("true", "coreutils")).resolve()
    audit = audit_of(examine(Launch(path, ["true"], {}, Cpu(MACHINE, None), False), [], ""))
    if audit and audit.exit_status != 0:
        raise Unavailable(f"The auditor cannot follow {path} here. {audit.doubt}")
    return "the auditor builds, and follows a program"
