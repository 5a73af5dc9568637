"""Compares two runs, but only while they are in step.

Once the runs have taken different arms of a branch, the tenth pass through a later site need not be
the same moment in both. A difference there would show nothing about that site. So nothing is
compared until the arms have met again, or else until the branch's function has returned.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ctexp.leakage.confirm.probes import Jump, Probe, Seen


@dataclass(eq=False)
class Point:
    """An instruction under one chain of calls: a site, a call, or where a branch's arms meet."""

    probe: Probe | None
    meeting: "Point | None" = None


class Step(NamedTuple):
    point: Point
    seen: Seen
    visit: int  # which visit of the instruction this is, from 1, under any chain of calls
    inner: Sequence["Step"] = ()  # what happened in a call


def _next_at(point: Point | None, steps: Sequence[Step], start: int) -> int:
    return next((at for at in range(start, len(steps)) if steps[at].point is point), len(steps))


def differences(ours: Sequence[Step], theirs: Sequence[Step]) -> Iterator[tuple[Step, Step]]:
    """Yields each pair of corresponding steps at a site whose records differ in any way."""
    i = j = 0
    while i < len(ours) and j < len(theirs) and ours[i].point is theirs[j].point:
        own, other = ours[i], theirs[j]
        i, j = i + 1, j + 1
        # A function pointer may have led the two runs into different functions.
        if own.inner and own.seen == other.seen:
            yield from differences(own.inner, other.inner)
        elif own.point.probe and own.seen != other.seen:
            yield own, other
            if isinstance(own.point.probe, Jump):
                i, j = _next_at(own.point.meeting, ours, i), _next_at(own.point.meeting, theirs, j)
