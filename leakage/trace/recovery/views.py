"""What an observer sees of a trace, and what a decoder makes of it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctexp.harness.terms import Kind

Integers = NDArray[np.int64]
Bits = NDArray[np.bool_]
Sightings = NDArray[np.void]

# `trace_sighting` of protocol.h. The size of a branch is 0.
SIGHTING = np.dtype([("point", "<u4"), ("size", "<u4"), ("value", "<i8")])
# A bit counts as settled once this many examples agree on it, where chance would split them.
SUPPORT = 40

_HIDDEN_ADDRESS_BITS: dict[Kind, int] = {"page": 12, "line": 6, "bank": 2, "byte": 0}
_VALUE_BITS = 41


def source_of(symbols: Integers) -> Integers:
    return symbols >> _VALUE_BITS


@dataclass(frozen=True)
class View:
    """One call as one observer sees it: an entry for each event, in order."""

    sources: Integers  # the point of the program, doubled, and one more for an access
    values: Integers  # which way a branch went, or an address to the observer's precision

    @property
    def symbols(self) -> Integers:
        """A number for each event, which is equal for events that look the same."""
        return self.sources << _VALUE_BITS | self.values

    @property
    def branches(self) -> Integers:
        """The symbols of the branches alone."""
        return np.extract(self.sources % 2 == 0, self.symbols)

    def from_sources_of(self, symbols: Integers) -> "View":
        kept = np.isin(self.sources, source_of(symbols))
        return View(self.sources[kept], self.values[kept])


def view(sightings: Sightings, observer: Kind) -> View:
    """Returns the sightings without all that the observer does not see."""
    if observer == "branch":
        sightings = sightings[sightings["size"] == 0]
    size, value = sightings["size"].astype(np.int64), sightings["value"]
    hidden = _HIDDEN_ADDRESS_BITS.get(observer, 0)
    first, last = value >> hidden, (value + size - 1) >> hidden
    # The observer also sees in which unit, such as a cache line, the access ends. For a given size
    # there are only two choices, so one bit tells which.
    address = 2 * first + (last - first) % 2
    sources = 2 * sightings["point"].astype(np.int64) + (size > 0)
    return View(sources, np.where(size > 0, address, value))


@dataclass(frozen=True)
class Guess:
    """The bits that a rule took for 1 and for 0, by lane and place. A bit in both stays open."""

    ones: Bits
    zeros: Bits

    @staticmethod
    def nothing(shape: tuple[int, ...]) -> "Guess":
        return Guess(np.zeros(shape, bool), np.zeros(shape, bool))

    @property
    def answered(self) -> Bits:
        return self.ones ^ self.zeros

    def wrong(self, truth: Bits) -> Bits:
        wrong: Bits = self.answered & (self.ones != truth)
        return wrong

    def __or__(self, other: "Guess") -> "Guess":
        return Guess(self.ones | other.ones, self.zeros | other.zeros)
