"""Confirms an audit's sites, by finding two secrets that do different things at each.

native/confirm/ does the search. This module sends it the sites, and puts its answer into words.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctexp.harness.display.text import counted
from ctexp.harness.errors import InputError, Misbehaved
from ctexp.harness.findings import Mark, Witness
from ctexp.leakage import sites
from ctexp.leakage.audit import auditor
from ctexp.leakage.audit.auditor import Launch, Message, calls_at, only_aborts
from ctexp.leakage.audit.stacks import Stacks, without_silence
from ctexp.leakage.confirm import reasons
from ctexp.leakage.prove.kinds import finding_kind

# A witness says this in place of the program's secret, which may be a real key and is never stored.
OWN = "the program's own"

# In the order of WatchedSite::Kind in rerun.h.
_WATCHED = ("branch", "address", "div", "allocation", "mask", "system-call", "failed-check")
# How many low bits of an address each kind ignores.
_LOW_BITS = {"page": 12, "line": 6, "bank": 2, "byte": 0}
_DECLASSIFIED = (
    "Runs differed here only if they had already declassified different values. So it may reveal"
    " no more than those values do."
)
_INVALID = "No other secret reached it. Perhaps the program refuses them as invalid."
_UNREPEATABLE = "The program could not be run again from a record of its input."


class Confirmation(NamedTuple):
    witness: Witness | None = None
    why_not: str | None = None


def _unit(site: Message) -> str | None:
    """Returns the kind of the site's finding if the site is an address, or else None."""
    kind, _ = finding_kind(site["kind"], site["aligned_kind"])
    return kind if site["kind"] in _LOW_BITS else None


def _too_near(site: Message, outcome: Message) -> str | None:
    """Returns why two addresses are too close together to confirm the finding, or None.

    For example, two addresses in one cache line do not confirm that the secret decides the line.
    """
    if (unit := _unit(site)) is None:
        return None
    (a, last, _), (b, _, _) = (seen["values"] for seen in outcome["seen"])
    changed = (a ^ b) | ((a + last) ^ (b + last))
    moved = next(name for name, bits in _LOW_BITS.items() if changed >> bits)
    return reasons.finer(moved, unit) if _LOW_BITS[moved] < _LOW_BITS[unit] else None


def _site_line(site: Message, answer: Message) -> str:
    kind, detail = site["kind"], sum(1 << call["argument"] for call in calls_at(site, answer))
    if unit := _unit(site):
        kind, detail = "address", _LOW_BITS[unit]
    numbers = (_WATCHED.index(kind), detail, *without_silence(site["stack"]))
    return "site " + " ".join(f"{number:x}" for number in numbers)


def _target(address: int, stacks: Stacks) -> str:
    [place] = stacks.places([address]) or [None]
    if place is None:
        return f"{address:#x}"
    return f"{place} in {name}" if (name := place.label()) else str(place)


def _did(seen: Message, stacks: Stacks) -> str:
    """Says what one run did at a site. The phrases are in the order of Sight::Form in sight.h."""
    value, other, high = seen["values"]
    passed = f"{value:#x}" if other <= 8 else f"{other:,} bytes with the checksum {value:016x}"
    phrases = (
        "jumps" if value else "does not jump",
        None,
        f"accesses {value:#x}" + (f" to {value + other:#x}" if other else ""),
        f"divides {high << 64 | value:#x} by {other:#x}",
        f"has an operand with the bits {value:#x}",
        f"has the mask {value:#x}",
        f"repeats {counted(value, 'time')}",
        f"reads {counted(value, 'byte')}",
        f"finds the first {value:,} of {counted(other, 'byte')} equal",
        f"has the size {value:,}",
        f"moves the stack pointer to {value:#x}",
        f"passes {passed}",
    )
    return phrases[seen["form"]] or f"jumps to {_target(value, stacks)}"


def _value(change: Message | None) -> str:
    if change is None:
        return OWN
    return change.get("hex") or f"{OWN}, with the secret bits of byte {change['inverted']} inverted"


def _witness(outcome: Message, runs: Sequence[Sequence[Message]], stacks: Stacks) -> Witness:
    changes = [
        {each["index"]: each for each in runs[seen["run"]] if each["index"] < seen["marks"]}
        for seen in outcome["seen"]
    ]
    marks = []
    for index, change in sorted((changes[0] | changes[1]).items()):
        frame = sites.blamed_entry(stacks.entries(change["stack"]), None).frame()
        name = f"mark {index + 1}"
        marks.append(Mark(name=name, index=index, length=change["length"], **dict(frame)))
    return Witness(
        inputs=[{mark.name: [_value(run.get(mark.index))] for mark in marks} for run in changes],
        marks=marks,
        did=[_did(seen, stacks) for seen in outcome["seen"]],
        visit=outcome["visit"],
    )


def _reason(outcome: Message) -> str:
    if outcome["is_unwatchable"]:
        return reasons.UNWATCHABLE
    if not outcome["visiting_runs"]:
        return reasons.CUT_SHORT
    if outcome["declassifies_otherwise"]:
        return _DECLASSIFIED
    return reasons.not_found(outcome["visiting_runs"]) if outcome["has_other_runs"] else _INVALID


def confirm(
    launch: Launch, answer: Message, leaks: Sequence[Message], stacks: Stacks
) -> Iterator[Confirmation]:
    """Yields a Confirmation for each of `leaks`, which are sites of `answer`.

    If the search itself fails, the sites are left unconfirmed and nothing is raised.
    """
    if not leaks:
        return
    try:
        found = auditor.rerun(launch, answer, [_site_line(site, answer) for site in leaks])
    except (Misbehaved, InputError, OSError):
        yield from [Confirmation(why_not=_UNREPEATABLE)] * len(leaks)
        return
    for site, outcome in zip(leaks, found["sites"], strict=True):
        if outcome["seen"] and (too_near := _too_near(site, outcome)):
            yield Confirmation(why_not=too_near)
        elif outcome["seen"]:
            yield Confirmation(_witness(outcome, found["runs"], stacks))
        else:
            yield Confirmation(
                why_not=reasons.ABORTS if only_aborts(site, answer) else _reason(outcome)
            )
