"""Chooses the second visits to inputs that reached new code.

Such code may set a flag that only some lengths read, as in `length == 300 && c->flag`. It may also
ask for the CPU by itself. The prover's tracing shows neither, so each of these inputs is proved
again with more exponent lengths, and on the other CPUs.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ctexp.leakage.prove.leads import kindred_lengths
from ctexp.leakage.prove.reading import Reading
from ctexp.leakage.prove.survey import Point, Survey

_Arm = tuple[str | None, int]  # the CPU on which its branch was met, and the arm's address
_TINY_BITS = 64


class _Meeting(NamedTuple):
    """The first proof that met a branch: its exponent length, its size and the code new to it."""

    length: int
    bits: int
    new_code: frozenset[int]


class Revisits:
    def __init__(self, survey: Survey, entered: set[int], longest: int) -> None:
        """`entered` is the code that any proof has reached, which the search keeps up to date.

        `longest` is the longest exponent to try, or 0 if lengths are not searched.
        """
        self._survey, self._entered, self._longest = survey, entered, longest
        self._with_new_code: list[Point] = []
        self._taken = 0  # how many of those `take` has returned
        # For each arm that a proof did not take: the exponent lengths that led to its branch.
        self._least_length: dict[_Arm, int] = {}
        self._first_meeting: dict[_Arm, _Meeting] = {}
        self._entered_by_longest: set[int] = set()

    def add(self, point: Point, reading: Reading, new_code: frozenset[int]) -> None:
        if self._longest in reading.scope.exponent_bits:
            self._entered_by_longest |= reading.outcome.entries
        for address, length in reading.outcome.shut.items():
            arm = point.cpu, address
            if point.cpu is None or (None, address) not in self._least_length:
                self._least_length[arm] = min(length, self._least_length.get(arm, length))
                self._first_meeting.setdefault(arm, _Meeting(length, point.bits, new_code))
        if new_code:
            lengths = reading.scope.exponent_bits if self._longest else ()
            self._with_new_code.append(point.having(*lengths))

    def take(self) -> list[Point]:
        """Returns the points that have reached new code since the last call, the smallest first."""
        points = self._with_new_code[self._taken :]
        self._taken += len(points)
        return sorted(points, key=lambda point: (point.bits, point.rank()))

    def with_more_lengths(self, points: Sequence[Point]) -> list[Point]:
        """Returns the points with a full-length exponent, and with lengths that lead to untaken
        arms."""
        longest = self._longest
        return [self._towards_shut_arms(it, min(it.bits, longest)) for it in points if longest]

    def on_other_cpus(self, points: Sequence[Point]) -> list[Point]:
        """Returns the points on each of the other CPUs.

        The first point at which a CPU has code of its own also gets the longest exponent.
        """
        own = [point for point in points if point.cpu is None]
        shown = [replace(point, cpu=cpu) for point in own for cpu in self._survey.cpus]
        if not self._longest:
            return shown
        firsts = {point.cpu: point for point in reversed(self._with_new_code) if point.cpu}
        longest = [point.having(self._longest) for point in firsts.values()]
        return [self._towards_shut_arms(it, *it.lengths) for it in shown] + longest

    def _took_a_long_exponent(self, meeting: _Meeting) -> bool:
        """Says whether it took an exponent longer than the modulus to meet a branch.

        For a tiny modulus every exponent is longer. There the size alone is taken to be the cause,
        unless the longest exponent reaches some of the same new code at the usual size too.
        """
        is_by_size = self._entered_by_longest.isdisjoint(meeting.new_code)
        return meeting.length > meeting.bits and not (meeting.bits < _TINY_BITS and is_by_size)

    def _towards_shut_arms(self, point: Point, *lengths: int) -> Point:
        """Returns the point with `lengths`, and with those at which other points met a branch that
        has gone only one way and that this point has not met."""
        met = (each.outcome.shut for each in self._survey.readings_like(point))
        settled = self._entered.union(*met)
        more = set()
        for (cpu, address), first in self._first_meeting.items():
            if cpu == point.cpu and address not in settled:
                more.add(self._least_length[cpu, address])
                if self._took_a_long_exponent(first):
                    more.update(
                        kindred_lengths(first.length, first.bits, point.bits, self._longest)
                    )
        return point.having(*lengths, *(more - {0}))
