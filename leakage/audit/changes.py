"""Compares the marks and declassifications of two audits.

A proof is weaker if the test marks less or declassifies more, so the gate fails for either.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctexp.harness.declaration import Change
from ctexp.harness.display.text import counted
from ctexp.harness.findings import Frame
from ctexp.harness.frames import callers
from ctexp.harness.results import Cell
from ctexp.leakage.audit.block import Annotation, Audit, audit_of
from ctexp.leakage.identity import Edits


class _Total(NamedTuple):
    first: Annotation
    bytes: int
    largest: int
    secret_bytes: int

    @property
    def where(self) -> str:
        frames = (self.first, *callers(self.first)[:1])
        return f"in {', called from '.join(map(_named, frames))}"


def _named(frame: Frame) -> str:
    """Returns a frame's function and file, and its line if known. A baseline stores no lines."""
    line = f":{frame.line}" if frame.line else ""
    return frame.function + (f" ({frame.file}{line})" if frame.file else "")


def _with_earlier_sites(old: Audit, new: Audit) -> Audit:
    """Returns a copy of `new` in which each edited line has the fingerprint that it had in `old`.

    A line that was only split or wrapped thus does not count as new.
    """
    edits, edited = Edits(old.outlines, new.outlines), new.model_copy(deep=True)
    for then, now in zip(old.annotations(), edited.annotations(), strict=True):
        known, sites = {each.site for each in then}, dict.fromkeys(each.site for each in now)
        taken, earlier = known & sites.keys(), {}
        for site in sites:
            options = [each for each in edits.earlier(site) if each in known]
            free = [each for each in options if each == site or each not in taken]
            earlier[site] = next(iter(free + options), f"new {site}")
            taken.add(earlier[site])
        for annotation in now:
            annotation.site = earlier[annotation.site]
    return edited


def _totals(annotations: Sequence[Annotation]) -> dict[str, _Total]:
    """Adds up the annotations by fingerprint, which lines with the same text and callers share."""
    groups: defaultdict[str, list[Annotation]] = defaultdict(list)
    for annotation in annotations:
        groups[annotation.site].append(annotation)
    return {
        site: _Total(
            group[0],
            sum(each.bytes for each in group),
            max(each.largest for each in group),
            sum(each.secret_bytes for each in group),
        )
        for site, group in groups.items()
    }


def _beyond(
    more: Sequence[Annotation], less: Sequence[Annotation]
) -> Iterator[tuple[_Total, _Total | None]]:
    """Yields each total of `more` that is missing or smaller in `less`, with that of `less`."""
    others = _totals(less)
    for site, total in _totals(more).items():
        other = others.get(site)
        if other is None or total.bytes > other.bytes or total.largest > other.largest:
            yield total, other


def _sizes(now: _Total, then: _Total) -> str:
    if now.bytes != then.bytes:
        return f"{counted(now.bytes, 'byte')} in all, was {then.bytes:,}"
    return f"{counted(now.largest, 'byte')} at a time, was {then.largest:,}"


def _weakenings(old: Audit, new: Audit) -> Iterator[str]:
    for now, then in _beyond(new.declassifications, old.declassifications):
        if then:
            yield f"A larger declassification {now.where}: {_sizes(now, then)}."
        else:
            yield f"A new declassification {now.where}: {counted(now.bytes, 'byte')}."
    before = _totals(old.declassifications)
    for site, now in _totals(new.declassifications).items():
        then = before.get(site)
        if then and now.bytes <= then.bytes and now.secret_bytes > then.secret_bytes:
            revealed = counted(now.secret_bytes, "secret byte")
            yield f"The declassification {now.where} reveals {revealed}, was {then.secret_bytes:,}."
    for was, left in _beyond(old.marks, new.marks) if new.complete else ():
        if left:
            yield f"A smaller mark {left.where}: {_sizes(left, was)}."
        else:
            yield f"A mark is gone {was.where}: {counted(was.bytes, 'byte')}."
    if old.erasure and not new.erasure:
        yield "Erasure is no longer examined. Give --erasure."
    elif new.complete:
        for was, left in _beyond(old.erasure_checks or (), new.erasure_checks or ()):
            yield f"A check of erasure {'covers less' if left else 'is gone'} {was.where}."


def _strengthenings(old: Audit, new: Audit) -> Iterator[str]:
    for was, left in _beyond(old.declassifications, new.declassifications) if new.complete else ():
        if left:
            yield f"A smaller declassification {left.where}: {_sizes(left, was)}."
        else:
            yield f"A declassification is gone {was.where}."
    for now, then in _beyond(new.marks, old.marks):
        if then:
            yield f"A larger mark {now.where}: {_sizes(now, then)}."
        else:
            yield f"A new mark {now.where}: {counted(now.bytes, 'byte')}."


def weakenings(then: Cell, now: Cell) -> Iterator[str]:
    """Yields a sentence for each way in which the later audit proves less than the earlier."""
    old, new = audit_of(then), audit_of(now)
    if old and new:
        yield from _weakenings(old, _with_earlier_sites(old, new))


def regressions(change: Change) -> Iterator[str]:
    return weakenings(change.old, change.new)


def differences(change: Change) -> Iterator[str]:
    old, new = audit_of(change.old), audit_of(change.new)
    if old and new:
        new = _with_earlier_sites(old, new)
        yield from _weakenings(old, new)
        yield from _strengthenings(old, new)
        if old.arguments != new.arguments:
            now, then = (shlex.join(each.arguments) or "none" for each in (new, old))
            yield f"The arguments are: {now}. They were: {then}."
        if new.doubt:
            yield f"The second run has no proof. {new.doubt}"
        if old.cpu != new.cpu:
            yield f"The CPU is {new.cpu}, was {old.cpu}."
