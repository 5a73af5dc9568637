"""The record of a search: the points that it has read, and the sizes and lengths they cover."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ctexp.harness.findings import Ranges
from ctexp.leakage.prove.block import Extent
from ctexp.leakage.prove.edges import RANDOM, Choice
from ctexp.leakage.prove.outcome import Cause, Lead, Location
from ctexp.leakage.prove.reading import Reading
from ctexp.leakage.prove.scope import Axis

_BUDGETS = {Cause.STEP_BUDGET, Cause.PATH_BUDGET, Cause.MEMORY_BUDGET}

Numbers = int  # a set of sizes or lengths: it has the number n if bit n is set
EVERY: Numbers = -1


def span(first: int, last: int) -> Numbers:
    return (2 << last) - (1 << first)


def numbers(each: Iterable[int]) -> Numbers:
    return sum(1 << number for number in set(each))


def spanned(found: Ranges) -> Numbers:
    return sum(span(first, last) for first, last in found)


def ranges(found: Numbers) -> Ranges:
    return [(run.start(), run.end() - 1) for run in re.finditer("1+", f"{found:b}"[::-1])]


@dataclass(frozen=True)
class Point:
    """The inputs of one reading: a size, exponent lengths, a CPU and the fixed operands' values."""

    bits: int
    lengths: tuple[int, ...] = ()  # of the exponent, beside the usual ones
    cpu: str | None = None  # a named target that the code is shown, in place of its own
    choice: Choice = RANDOM
    other_bits: tuple[int, ...] = ()  # see `Scope.other_bits`
    is_routine: bool = field(default=False, compare=False)  # chosen by rule, and not by a lead

    @property
    def length(self) -> int | None:
        return self.lengths[0] if len(self.lengths) == 1 else None

    @property
    def is_usual(self) -> bool:
        return self == Point(self.bits)

    @property
    def operands(self) -> str:
        others = (f"another context of {bits} bits" for bits in self.other_bits)
        return " and ".join(filter(None, (str(self.choice), *others)))

    def having(self, *lengths: int) -> "Point":
        """Returns the same point with these lengths in place of its own."""
        return replace(self, lengths=tuple(sorted(set(lengths))))

    def rank(self) -> tuple[int | tuple[int, ...], ...]:
        """Returns a sort key that puts first the point that is the simplest to describe."""
        unusual = len(self.other_bits), len(self.choice.operands), self.cpu is not None
        return *unusual, min(len(self.lengths), 2), self.bits, self.lengths


@dataclass
class Survey:
    """All that the search for one cell has found."""

    readings: list[tuple[Point, Reading]]  # the first is for the usual inputs
    valid: dict[Axis, Numbers]  # the numbers to cover, on each axis that is searched
    # The numbers that the search did not cover. Until it has run, those are all of them.
    left: dict[Axis, Numbers] = field(default_factory=lambda: dict.fromkeys(Axis, EVERY))
    # The leads that were dropped because the budget was spent.
    unfollowed: list[tuple[Point, Lead]] = field(default_factory=list)
    # Where the usual inputs stopped at a size with its own cell, which the tests then examine.
    tested: set[Location] = field(default_factory=set)
    # The readings for another CPU in which the library saw this one instead.
    unshown: list[tuple[Point, Reading]] = field(default_factory=list)
    unseen: set[str] = field(default_factory=set)  # as `Proof.unseen`
    unrevisited: dict[str, Ranges] = field(default_factory=dict)  # as `Proof.unrevisited`
    notes: list[str] = field(default_factory=list)

    @property
    def first(self) -> Reading:
        return self.readings[0][1]

    @property
    def is_searched(self) -> bool:
        return any(each != EVERY for each in self.left.values())

    @property
    def cpus(self) -> list[str]:
        """The named targets on which the code has a proof for every input that it did not refuse.

        A routine point that ran out of budget does not count against a target.
        """
        stopped = [(point, each) for point, each in self.readings if not each.is_finished]
        failed = {point.cpu for point, each in stopped if not self.is_only_left(point, each)}
        proved = {point.cpu for point, each in self.readings if point.cpu and each.is_finished}
        return sorted(proved - failed)

    def readings_like(self, point: Point) -> Iterator[Reading]:
        """Yields the readings whose points differ from this one only in their lengths."""
        plain = point.having()
        return (it for p, it in self.readings if p.bits == point.bits and p.having() == plain)

    def has_read(self, point: Point) -> bool:
        """Says whether one reading like this point had all of its lengths."""
        lengths = set(point.lengths)
        return any(lengths.issubset(each.scope.exponent_bits) for each in self.readings_like(point))

    def has_followed(self, point: Point) -> bool:
        """Says whether each length of the point has been read without running out of a budget."""
        followed = [
            each.scope.exponent_bits
            for each in self.readings_like(point)
            if not (each.outcome.stop and each.outcome.stop.cause in _BUDGETS)
        ]
        return bool(followed) and set(point.lengths) <= set().union(*followed)

    def include(self, other: "Survey") -> None:
        """Adds the survey of a size that has a cell of its own."""
        self.readings += other.readings
        self.unfollowed += other.unfollowed
        self.unshown += other.unshown
        self.unseen |= other.unseen
        self.notes += [note for note in other.notes if note not in self.notes]
        if other.is_searched:
            self.left[Axis.LENGTH] |= other.left[Axis.LENGTH]
        if stop := other.first.outcome.stop:
            self.tested.add(stop.location)

    def proved(self, axis: Axis) -> Numbers:
        done = [(point, each) for point, each in self.readings if each.is_finished]
        if axis is Axis.LENGTH:
            return numbers(length for _, each in done for length in each.scope.exponent_bits)
        own = (point for point, _ in done if point.having().is_usual)
        return numbers(point.bits for point in own) & ~self._failed_sizes()

    def _failed_sizes(self) -> Numbers:
        return numbers(p.bits for p, each in self.readings if p.is_usual and not each.is_finished)

    def extent(self, axis: Axis) -> Extent | None:
        if axis not in self.valid or (axis is Axis.LENGTH and not self.is_searched):
            return None
        proved = self.proved(axis)
        rest = self.valid[axis] & ~proved
        left = self.left[axis] | (self._failed_sizes() if axis is Axis.SIZE else 0)
        return Extent(
            proved=ranges(proved), same_code=ranges(rest & ~left), left=ranges(rest & left)
        )

    def is_only_left(self, point: Point, reading: Reading) -> bool:
        """Says whether a reading that stopped is merely left out, and leaves the others' proof
        valid.

        That is so if the code refuses the input, or aborts on a CPU that it cannot use, since it
        has then been followed to its end. It is also so if a routine point runs out of budget,
        since nothing suggests that the code takes another path there.
        """
        stop = reading.outcome.stop
        if stop is None or reading is self.first or stop.location in self.tested:
            return False
        refuses = stop.cause == Cause.CALL_FAILED or (stop.cause == Cause.TRAP and point.cpu)
        return bool(refuses) or (point.is_routine and stop.cause in _BUDGETS)

    def is_suspect(self, reading: Reading) -> bool:
        """Says whether a reading stopped in code that the tests will not run either."""
        stop = reading.outcome.stop
        return reading is not self.first and stop is not None and stop.location not in self.tested
