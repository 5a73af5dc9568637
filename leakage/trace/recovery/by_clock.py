"""Decodes code whose schedule depends on the exponent, such as sliding windows.

It looks for a *clock*: a few branch outcomes that together occur once for each bit, or for each
digit, whatever the exponent. Counting them gives every event a place in the exponent. An event
then says the same about the bits around its place wherever it occurs.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ctexp.leakage.trace.recovery.views import SUPPORT, Bits, Guess, Integers, View, source_of

_REACH = 16  # how far from its place an event can settle a bit
_SLACK = 16  # bits of a lane that a clock may miss: leading zeros, and the first window
_MAX_STEP = 8
_MAX_HANDS = 3  # A clock's hands are the branch outcomes that advance it.
_CANDIDATES = 40  # outcomes from which clocks are made, the outermost first
_CLOCKS = 24  # to try
_EXTENSIONS = 3  # variants of the steadiest clock, with more hands, to try too
_EXAMPLES = 40  # to learn from. As many others test what was learnt.
_TRIAL_EXAMPLES = 6  # to choose a clock on


@dataclass(frozen=True)
class _Clock:
    hands: Integers  # the symbols that advance it
    step: int  # bits for each of them
    from_end: bool = False  # of the call
    from_top: bool = False  # of the exponent

    def places(self, symbols: Integers, length: int) -> Integers:
        ticks = np.isin(symbols, self.hands)
        counted = ticks[::-1].cumsum()[::-1] if self.from_end else ticks.cumsum()
        passed: Integers = self.step * counted
        return length - passed if self.from_top else passed


def _steady_sums(counts: Integers, lanes: int, length: int) -> list[tuple[int, list[int]]]:
    """Returns candidates for a clock, the steadiest first, each as a step and its columns.

    `counts` has a row for each example and a column for each branch outcome. In every example, a
    candidate's columns times its step add up to about the exponent's length. If the lanes take the
    loop one after another, they add up to that for each lane.
    """
    means = counts.mean(axis=0) / length
    common = np.flatnonzero((means >= 1 / (4 * _MAX_STEP)) & (means <= 1.1 * lanes))[:_CANDIDATES]
    found = []
    for size in range(1, min(_MAX_HANDS, len(common)) + 1):
        sets = np.array(list(itertools.combinations(common, size)))
        ticks = counts[:, sets].sum(axis=2)
        for step, loops in itertools.product(range(1, _MAX_STEP + 1), {1, lanes}):
            missed = step * ticks / loops - length
            for index in np.flatnonzero(np.abs(missed).max(axis=0) <= _SLACK):
                found.append((missed[:, index].std(), step, size, sets[index].tolist()))
    return [(step, hands) for _, step, _, hands in sorted(found)[:_CLOCKS]]


def _clocks(views: Sequence[View], lanes: int, length: int) -> Iterator[_Clock]:
    branches = [view.branches for view in views]
    symbols = np.unique(np.concatenate(branches))
    counts = np.array(
        [np.bincount(np.searchsorted(symbols, each), minlength=len(symbols)) for each in branches]
    )
    sums = _steady_sums(counts, lanes, length)
    for step, hands in sums:
        yield _Clock(symbols[hands], step)
    # The last bits may have a loop of their own, whose rare turns make the best clock steadier.
    sources = source_of(symbols)
    for step, hands in sums[:1]:
        longer = [np.union1d(hands, np.flatnonzero(sources == each)) for each in np.unique(sources)]
        longer.sort(key=lambda columns: counts[:, columns].sum(axis=1).std())
        yield from (_Clock(symbols[columns], step) for columns in longer[:_EXTENSIONS])


@dataclass(frozen=True)
class ByClock:
    clock: _Clock
    lane: int
    symbols: Integers  # rising
    ones: Bits  # for each symbol, over the bits within reach of its place
    zeros: Bits
    trusted: Bits  # by lane and place

    def decode(self, view: View) -> Guess:
        guess, symbols = Guess.nothing(self.trusted.shape), view.symbols
        length = self.trusted.shape[1]
        known = np.isin(symbols, self.symbols)
        places = self.clock.places(symbols, length)[known]
        rows = np.searchsorted(self.symbols, symbols[known])
        for settled, answers in (self.ones, guess.ones), (self.zeros, guess.zeros):
            events, offsets = np.nonzero(settled[rows])
            bits = places[events] + offsets - _REACH
            answers[self.lane, bits[(bits >= 0) & (bits < length)]] = True
        return Guess(guess.ones & self.trusted, guess.zeros & self.trusted)


def _fit(clock: _Clock, lane: int, views: Sequence[View], exponents: Bits) -> ByClock:
    """Learns which bits near its place each symbol settles.

    It leaves out the ends of the exponents, which code treats specially.
    """
    length = exponents.shape[2]
    symbols, surroundings = [], []
    for view, exponent in zip(views, exponents[:, lane], strict=True):
        places = clock.places(view.symbols, length) - _REACH
        inside = (places >= 0) & (places < length - 2 * _REACH)
        # A symbol that repeats at one place is one example.
        distinct, numbers = np.unique(view.symbols[inside], return_inverse=True)
        numbers, places = np.divmod(np.unique(numbers * length + places[inside]), length)
        windows = np.packbits(sliding_window_view(exponent, 2 * _REACH), axis=1)
        symbols.append(distinct[numbers])
        surroundings.append(windows[places])
    order = np.argsort(every := np.concatenate(symbols), kind="stable")
    distinct, starts, counts = np.unique(every[order], return_index=True, return_counts=True)
    around = np.concatenate(surroundings)[order]
    ones = np.unpackbits(np.bitwise_and.reduceat(around, starts), axis=1) == 1
    zeros = np.unpackbits(np.bitwise_or.reduceat(around, starts), axis=1) == 0
    kept = (counts > SUPPORT) & (ones | zeros).any(axis=1)
    trusted = np.ones(exponents.shape[1:], bool)
    return ByClock(clock, lane, distinct[kept], ones[kept], zeros[kept], trusted)


def _tested(decoder: ByClock, views: Sequence[View], exponents: Bits) -> ByClock:
    """Returns the decoder without the places at which it errs on these examples."""
    wrong = [
        decoder.decode(view).wrong(truth) for view, truth in zip(views, exponents, strict=True)
    ]
    return replace(decoder, trusted=~np.any(wrong, axis=0))


def _choose(views: Sequence[View], exponents: Bits) -> tuple[_Clock, int] | None:
    """Returns the clock and the lane for which the clock's own branches give most bits.

    Only the first and the last lane are tried. If lanes take a loop in turn, no other starts at a
    known count.
    """
    _, lanes, length = exponents.shape
    best, most = None, 0
    for found in _clocks(views, lanes, length):
        ticks = [view.from_sources_of(found.hands) for view in views[:_TRIAL_EXAMPLES]]
        for end, top, lane in itertools.product((False, True), (False, True), {0, lanes - 1}):
            clock = replace(found, from_end=end, from_top=top)
            decoder = _fit(clock, lane, ticks, exponents[:_TRIAL_EXAMPLES])
            if (told := decoder.decode(ticks[0]).answered.sum()) > most:
                best, most = (clock, lane), told
    return best


def learn(views: Sequence[View], exponents: Bits) -> ByClock | None:
    """`exponents` are random, and indexed by example, lane and place."""
    taught, held_out = slice(_EXAMPLES), slice(_EXAMPLES, 2 * _EXAMPLES)
    if exponents.shape[2] <= 4 * _REACH or not (best := _choose(views[taught], exponents[taught])):
        return None
    decoder = _fit(*best, views[taught], exponents[taught])
    return _tested(decoder, views[held_out], exponents[held_out])
