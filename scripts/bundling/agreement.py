"""Judges whether a repeated run gave each cell's answer again."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Literal, NamedTuple

from ctexp.harness.bench.block import Speed
from ctexp.harness.plain import to_plain
from ctexp.harness.record import Record
from ctexp.harness.results import Cell, Results
from ctexp.leakage.identity import without_offset
from ctexp.scripts.gating.codes import Status
from ctexp.scripts.gating.gate import describe
from ctexp.scripts.papers.stored import stored_in

# How far apart two intervals of a speed may lie. An interval covers only one run's processes, and
# another run's may lie several per cent away.
SPEED_MARGIN = 0.1

Agreement = Literal["differs", "not run", "undecided", "had no answer", "agrees"]

# These keys of a block are not compared: they say where and how an answer was got, not what it is.
_CIRCUMSTANCES = {"seconds", "features", "file", "offset"}
# These parts of a block list details that its other keys sum up.
_DETAILS = re.compile(
    r"proof\.(instructions|outside_do?it|unreached|interpreted|\w+\.(proved|same_code))"
    r"|ops\.(sequences|harmless)|smallest"
)


class Judged(NamedTuple):
    outcome: Agreement
    why: str


class Repeated(Record):
    what: str
    outcome: Agreement
    why: str


def _flattened(value: object, key: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for name in value.keys() - _CIRCUMSTANCES:
            yield from _flattened(value[name], f"{key}.{name}".lstrip("."))
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        for position, item in enumerate(value):
            yield from _flattened(item, f"{key}.{position}")
    else:
        yield key, value


def _findings(cell: Cell) -> set[str]:
    return {
        f"{found.kind} in {without_offset(found.function)}"
        + (f" ({PurePath(found.file).name}:{found.line})" if found.file else "")
        for found in cell.findings
    }


def _exact_differences(old: Cell, new: Cell) -> Iterator[str]:
    before, after = _findings(old), _findings(new)
    yield from (f"{found} is gone" for found in sorted(before - after))
    yield from (f"{found} is new" for found in sorted(after - before))
    if before == after and old.sites and old.sites != new.sites:
        yield "the sites of its findings differ"
    then, now = (
        dict(_flattened(to_plain(cell.block), ""))
        | {"breaks_claim": cell.breaks_claim, "claim": cell.claim, "evidence": cell.evidence}
        for cell in (old, new)
    )
    for key in sorted(key for key in then if then[key] != now.get(key) and not _DETAILS.match(key)):
        yield f"{key} is {now.get(key)!s:.40}, was {then[key]!s:.40}"


def _claim_differences(old: Cell, new: Cell) -> Iterator[str]:
    """Yields a message if a leak breaks the claim in only one of the runs.

    The verdict cannot show that: an accepted timing leak has the same one as any other.
    """
    then, now = (any(found.breaks_claim for found in cell.findings) for cell in (old, new))
    if old.verdict == new.verdict and then != now:
        yield "its leak now breaks the claim" if now else "its leak no longer breaks the claim"


def _speeds(old: Speed, new: Speed, same_cpu: bool) -> Judged:
    if not (old.speedup and new.speedup and old.speedup.reference == new.speedup.reference):
        return Judged("undecided", "the runs have no common reference to compare speeds by")
    before, after = old.speedup.interval, new.speedup.interval
    why = f"{new.speedup.ratio:.2f}× {new.speedup.reference}, was {old.speedup.ratio:.2f}×"
    if max(before[0], after[0]) <= (1 + SPEED_MARGIN) * min(before[1], after[1]):
        lower, higher = sorted((old.speedup.ratio, new.speedup.ratio))
        if (old.shared_core or new.shared_core) and higher > (1 + SPEED_MARGIN) * lower:
            return Judged("undecided", f"{why}, and a core was shared")
        return Judged("agrees", why)
    return Judged("differs", why) if same_cpu else Judged("undecided", f"{why} on another CPU")


def judge(old: Cell, new: Cell | None, same_cpu: bool, absent: str) -> Judged:
    """Compares a cell with its repetition. `absent` is the reason to give if `new` is None."""
    exact = not old.role.measures_time
    silent = ("skipped", "error") if exact else ("skipped", "error", "inconclusive")
    if old.verdict in silent:
        return Judged(
            "had no answer", f"was {old.verdict}" + (f", now {new.verdict}" if new else "")
        )
    if new is None or new.verdict == "skipped":
        return Judged("not run", (new and new.reason) or absent)
    if new.verdict in silent:
        return Judged("undecided", f"{new.verdict}, was {old.verdict}. {new.reason}")
    changes = [f"{new.verdict}, was {old.verdict}"] if new.verdict != old.verdict else []
    if changes := changes + list((_exact_differences if exact else _claim_differences)(old, new)):
        return Judged("differs", "; ".join(changes))
    if not exact and Speed.of(old).ticks:
        return _speeds(Speed.of(old), Speed.of(new), same_cpu)
    return Judged("agrees", f"{new.verdict}, {'exactly' if exact else 'by its verdict'}")


def _paper_verdicts(results: Results | None) -> dict[str, str]:
    paper = results and stored_in(results)
    return {
        f"{table.title}: {claim.statement} ({outcome.case})": outcome.verdict
        for table in (paper.tables if paper else ())
        for claim in table.claims
        for outcome in claim.outcomes
    }


def _claim(old: str, new: str | None, same_cpu: bool) -> Judged:
    why = f"{new or 'unmeasured'}, was {old}"
    if old not in ("holds", "fails"):
        return Judged("had no answer", why)
    if new in (None, "unmeasured"):
        return Judged("not run", why)
    if new == old:
        return Judged("agrees", old)
    return Judged("differs" if same_cpu and new != "undecided" else "undecided", why)


def compare(old: Results, new: Results | None, absent: str) -> list[Repeated]:
    """Returns an outcome for each cell of the first run, and for each new cell that breaks a claim.

    In a run of `ctexp paper`, the verdicts on the paper's claims are compared in place of speeds.
    """
    repeated = {cell.coordinates: cell for cell in (new.cells if new else ())}
    claims, now = _paper_verdicts(old), _paper_verdicts(new)
    judged = []
    for cell in (cell for cell in old.cells if not (claims and Speed.of(cell).ticks)):
        same_cpu = new is not None and old.host_of(cell).cpu == new.host.cpu
        again = repeated.get(cell.coordinates)
        judged.append((describe(cell.coordinates), judge(cell, again, same_cpu, absent)))
    same_cpu = new is not None and old.host.cpu == new.host.cpu
    judged += [(what, _claim(was, now.get(what), same_cpu)) for what, was in claims.items()]
    known = {cell.coordinates for cell in old.cells}
    for cell in (cell for key, cell in repeated.items() if key not in known and cell.breaks_claim):
        if cell.impl in old.impls:  # A check that was not asked for has a cell only if it fails.
            judged.append(
                (describe(cell.coordinates), Judged("differs", f"{cell.verdict}, which is new"))
            )
    return [Repeated(what=what, outcome=each.outcome, why=each.why) for what, each in judged]


def status_of(lines: list[Repeated]) -> Status:
    outcomes = {line.outcome for line in lines} - {"had no answer"}
    if "differs" in outcomes:
        return Status.BROKEN
    return Status.HOLDS if outcomes == {"agrees"} else Status.NO_ANSWER
