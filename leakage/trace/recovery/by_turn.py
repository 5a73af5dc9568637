"""Decodes code that keeps to a schedule, where an instruction's n-th turn shows the same bits in
every call: fixed windows, ladders, and a branch on each bit.

A *slot* is one turn of one source of events, counted from the start of the call or from its end.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctexp.leakage.trace.recovery.views import SUPPORT, Bits, Guess, Integers, View

Packed = NDArray[np.uint8]

_ABSENT = -1  # the value of a turn that a call did not have
_END_TURNS = 32  # to look at, at each end, of a source that keeps to no schedule
_COMPARED_WITH = 4  # other examples, to tell which slots repeat one another


@dataclass(frozen=True)
class _Table:
    """For each value that a slot has had, the bits that it settles."""

    values: Integers
    ones: Packed
    zeros: Packed


@dataclass(frozen=True)
class _Slots:
    sources: Integers
    turns: Integers  # as Python indexes a list: -1 is the last

    def read(self, view: View) -> Integers:
        counts = np.bincount(view.sources, minlength=self.sources.max(initial=0) + 1)
        starts = counts.cumsum() - counts
        by_source = np.append(view.values[np.argsort(view.sources, kind="stable")], _ABSENT)
        available = counts[self.sources]
        turns = np.where(self.turns < 0, self.turns + available, self.turns)
        present = (turns >= 0) & (turns < available)
        return by_source[np.where(present, starts[self.sources] + turns, -1)]


def _turns(counts: Integers) -> Integers:
    """Returns the turns worth reading, given how many a source had in each example."""
    most = counts.max()
    if np.ptp(counts) == 0:
        return np.arange(most)
    reach = most if np.ptp(counts) <= most / 16 else min(most, _END_TURNS)
    return np.arange(-reach, reach)


def _all_slots(views: Sequence[View]) -> _Slots:
    sources = 1 + max(view.sources.max(initial=0) for view in views)
    counts = np.array([np.bincount(view.sources, minlength=sources) for view in views])
    turns = [_turns(each) for each in counts.T]
    return _Slots(np.repeat(np.arange(sources), list(map(len, turns))), np.concatenate(turns))


def _distinct(seen: Integers) -> list[int]:
    """Returns one of each group of columns that split the examples in the same way.

    For example, all loads of one table entry tell the same, so one of them is enough.
    """
    equal = [seen[shift:] == seen[:-shift] for shift in range(1, _COMPARED_WITH + 1)]
    patterns = np.packbits(np.ascontiguousarray(np.concatenate(equal).T), axis=1)
    varying = np.flatnonzero((seen != seen[0]).any(axis=0))
    return list({patterns[column].tobytes(): int(column) for column in varying}.values())


def _tabulate(seen: Integers, exponents: Packed) -> _Table:
    """Returns, for each value of one slot, the bits that were the same in all its examples.

    Such a bit is trusted if the value has more than SUPPORT examples. It is also trusted if every
    value of the slot fixes it, and they have SUPPORT examples together. The first example of each
    value does not count there, since it agrees with itself.
    """
    order = np.argsort(seen)
    values, starts, counts = np.unique(seen[order], return_index=True, return_counts=True)
    ones: Packed = np.bitwise_and.reduceat(exponents[order], starts)
    zeros: Packed = ~np.bitwise_or.reduceat(exponents[order], starts)
    trusted: Packed = np.zeros_like(ones)
    if len(seen) - len(values) >= SUPPORT:
        trusted[:] = np.bitwise_and.reduce(ones | zeros)
    trusted[counts > SUPPORT] = 0xFF
    return _Table(values, ones & trusted, zeros & trusted)


@dataclass(frozen=True)
class ByTurn:
    shape: tuple[int, ...]  # lanes and bits
    slots: _Slots
    tables: list[_Table]

    def decode(self, view: View) -> Guess:
        guess = Guess.nothing(self.shape)
        for table, value in zip(self.tables, self.slots.read(view), strict=True):
            for row in np.flatnonzero(table.values == value):
                guess |= Guess(self._unpack(table.ones[row]), self._unpack(table.zeros[row]))
        return guess

    def _unpack(self, packed: Packed) -> Bits:
        return (
            np.unpackbits(packed, count=int(np.prod(self.shape))).reshape(self.shape).astype(bool)
        )


def learn(views: Sequence[View], exponents: Bits) -> ByTurn:
    """`exponents` are random, and indexed by example, lane and place."""
    slots = _all_slots(views)
    seen = np.array([slots.read(view) for view in views])
    flat = exponents.reshape(len(views), -1)
    packed, real = np.packbits(flat, axis=1), np.packbits(np.ones(flat.shape[1], bool))
    tables = {column: _tabulate(seen[:, column], packed) for column in _distinct(seen)}
    telling = {column: t for column, t in tables.items() if ((t.ones | t.zeros) & real).any()}
    kept = _Slots(slots.sources[list(telling)], slots.turns[list(telling)])
    return ByTurn(exponents.shape[1:], kept, list(telling.values()))
