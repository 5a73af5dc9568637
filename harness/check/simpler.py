"""Searches for simpler calls that still fail. It runs them through a Trial, from shrink.py."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Protocol

from ctexp.harness.check.calls import Call, Calls, Lane
from ctexp.harness.numbers import limbs, ones, seeded
from ctexp.harness.operands import as_modulus

_SMALL = 16  # values below this are tried one by one
_TRIES = 8  # sets of random operands that are tried at each smaller size
_DRAWN_LENGTH = 64  # the most bits of a random exponent
_SCANNED = 64  # small bases that are tried with each round modulus
_WINDOW = 6  # bits of the exponent that code may take at once
_FINE_BITS = 128  # In a longer number, bits are cleared at least _COARSE at a time.
_COARSE = 16


class OutOfEffort(Exception):
    """Ends the search, which keeps what it has found."""


class Trial(Protocol):
    @property
    def is_quick(self) -> bool:
        """Says whether the next trial needs no new process, so that guesses are worth trying."""

    def affords(self, calls: Calls) -> bool: ...

    def fails_at(self, calls: Calls) -> int:
        """Returns the number of the call that fails, counted from 1, or 0. Raises OutOfEffort."""


def _weight(calls: Calls) -> tuple[int, ...]:
    """Measures how complicated the calls are. Every step lowers this, so the search ends."""
    lanes = [lane for call in calls for lane in call.lanes]
    return (
        len(calls),
        calls[-1].bits,
        sum(call.exponent_bits for call in calls),
        len(lanes),
        sum(it.context + (it.arguments_at != "end") + (it.context_at != "end") for it in calls),
        sum(lane.exponent for lane in lanes),
        sum(lane.modulus for lane in lanes),
        sum(lane.base for lane in lanes),
    )


def _landmarks(bits: int) -> set[int]:
    """Returns the lengths to try first: those at which code tends to switch paths, and those whose
    top limb has as many bits as that of `bits`."""
    counts = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, limbs(bits) - 1}
    edges = {64 * count - spare for count in counts for spare in (0, 1, 63, -bits % 64)}
    return {*range(1, 9), 16, 31, 32, 33, *edges, bits // 2}


def _cuts(old: int, new: int) -> list[Callable[[int], int]]:
    """Returns ways to cut a number from `old` to `new` bits: keep either end of it, or both."""
    half = new // 2
    return [
        lambda number: number & ones(new),
        lambda number: number >> (old - new),
        lambda number: number >> (old - new + half) << half | number & ones(half),
    ]


def _drawn(old: int, bits: int, index: int) -> int:
    """Returns a random number to replace `old`. Operands that were equal stay so."""
    return seeded("shrink", hash(old), bits, index).getrandbits(bits)


class _Search:
    def __init__(self, calls: Calls, trial: Trial, sizes: Collection[int]) -> None:
        self.calls, self._trial, self._sizes = calls, trial, sizes
        self._tried: set[Calls] = set()
        self._drawn_length = min(calls[-1].exponent_bits, _DRAWN_LENGTH)

    def run(self) -> None:
        """Repeats all steps until none helps. Those that make later trials cheaper come first."""
        before = None
        while before != self.calls:
            before = self.calls
            self._keep_last_calls()
            self._drop_circumstances()
            self._drop_lanes()
            self._try_trivial()
            self._drop_calls()
            self._shorten_exponent()
            self._shorten_modulus()
            self._restart_from_power()
            self._try_round_numbers()
            for name in ("exponent", "modulus", "base"):
                for value in self._values(name):
                    self._lower_value(name, value)

    def _try(self, given: Iterable[Call]) -> bool:
        """Adopts the given calls if they are simpler and still fail, and says whether it did."""
        calls = tuple(given)
        if _weight(calls) >= _weight(self.calls) or calls in self._tried:
            return False
        self._tried.add(calls)
        if count := self._trial.affords(calls) and self._trial.fails_at(calls):
            self.calls = calls[:count]
        return bool(count)

    def _try_lanes(self, change: Callable[[Lane], Lane], length: int | None = None) -> bool:
        """Changes every lane of every call, and makes the operands valid again."""

        def changed(call: Call) -> Call:
            exponent_bits = length or call.exponent_bits
            lanes = (
                Lane(modulus, base % modulus, exponent & ones(exponent_bits))
                for modulus, base, exponent, _ in map(change, call.lanes)
            )
            return call._replace(lanes=tuple(lanes), exponent_bits=exponent_bits)

        return self._try(map(changed, self.calls))

    def _values(self, name: str) -> list[int]:
        return sorted({getattr(lane, name) for call in self.calls for lane in call.lanes})

    @staticmethod
    def _lower(now: Callable[[], int], marks: Iterable[int], fails: Callable[[int], bool]) -> None:
        """Lowers the quantity that `now` returns.

        It tries the marks from the lowest up, and then bisects below the first that fails. `fails`
        tries a value, and adopts it if the code still fails.
        """
        passed = 0
        for mark in sorted(mark for mark in marks if 0 < mark < now()):
            if fails(mark):
                break
            passed = mark
        while now() - passed > 1:
            if not fails(middle := (passed + now()) // 2):
                passed = middle

    def _keep_last_calls(self) -> None:
        marks = (1 << power for power in range(len(self.calls).bit_length()))
        self._lower(lambda: len(self.calls), marks, lambda count: self._try(self.calls[-count:]))

    def _drop_calls(self) -> None:
        width = len(self.calls) // 2
        while width:
            start = 0
            while start + width < len(self.calls):
                if not self._try(self.calls[:start] + self.calls[start + width :]):
                    start += width
            width //= 2

    def _drop_circumstances(self) -> None:
        self._try(call._replace(context=0) for call in self.calls)
        self._try(call._replace(context_at="end") for call in self.calls)
        self._try(call._replace(arguments_at="end") for call in self.calls)

    def _drop_lanes(self) -> None:
        """Tries each lane's operands in all lanes, and then each two neighbours' alternating."""
        count = max(len(call.lanes) for call in self.calls)
        for kept in [*((i,) for i in range(count)), *((i - 1, i) for i in range(1, count))]:
            if self._try(
                call._replace(lanes=tuple(call.lanes[i % len(call.lanes)] for i in kept))
                for call in self.calls
            ):
                break

    def _try_trivial(self) -> None:
        """Tries 0^0, which ends the search at once for code that is always wrong."""
        least, own = (as_modulus(0, bits) for bits in (min(self._sizes), self.calls[-1].bits))
        self._try_lanes(lambda _: Lane(least, 0, 0), length=1)
        self._try_lanes(lambda _: Lane(own, 0, 0), length=1)

    def _shorten_exponent(self) -> None:
        def longest() -> int:
            return max(call.exponent_bits for call in self.calls)

        def fails(length: int) -> bool:
            def having(cut: Callable[[int], int]) -> bool:
                return self._try_lanes(lambda it: it._replace(exponent=cut(it.exponent)), length)

            others = [lambda _: ones(length), lambda _: 1 << (length - 1)]
            return any(map(having, [*_cuts(longest(), length)[:2], *others]))

        self._lower(longest, _landmarks(longest()), fails)

    def _restart_from_power(self) -> None:
        """Tries one of the last intermediate powers as the base, with an exponent of 1 or 2.

        A rare fault lies in one multiplication, which is among the last once the exponent is short.
        """
        if len(self.calls) > 1 or self.calls[0].exponent_bits <= 2:
            return
        if not self._trial.affords(self.calls):
            return

        def restarted(rest: int, exponent: int) -> bool:
            def change(it: Lane) -> Lane:
                power = Lane(it.modulus, it.base, it.exponent >> rest).expected
                return Lane(it.modulus, power, exponent)

            return self._try_lanes(change, exponent.bit_length())

        any(restarted(rest, exponent) for rest in range(_WINDOW) for exponent in (1, 2))

    def _shorten_modulus(self) -> None:
        def cut_down(bits: int, cut: Callable[[int], int]) -> bool:
            return self._try_lanes(
                lambda it: Lane(as_modulus(cut(it.modulus), bits), cut(it.base), it.exponent)
            )

        def drawn(bits: int, index: int) -> bool:
            """Tries random operands. Half the moduli start with six ones, so that sums overflow."""
            length = self._drawn_length if index & 2 else None

            def change(it: Lane) -> Lane:
                modulus = _drawn(it.modulus, bits, index) | (ones(6) << bits >> 6) * (index & 1)
                exponent = _drawn(it.exponent, length, index) if length else it.exponent
                return Lane(as_modulus(modulus, bits), _drawn(it.base, bits, index), exponent)

            return (index < 1 or self._trial.is_quick) and self._try_lanes(change, length)

        def fails(bits: int) -> bool:
            return bits in self._sizes and (
                any(cut_down(bits, cut) for cut in _cuts(self.calls[-1].bits, bits))
                or any(drawn(bits, index) for index in range(_TRIES * (4 if bits <= 64 else 1)))
            )

        marks = {*_landmarks(self.calls[-1].bits), min(self._sizes)}
        self._lower(lambda: self.calls[-1].bits, marks, fails)

    def _try_round_numbers(self) -> None:
        """Tries small bases with rounder moduli. If only one input in a hundred shows the fault,
        almost any change loses it, so it has to be found anew."""
        last = self.calls[-1]
        if len(self.calls) > 1 or len(last.lanes) > 1 or last.lanes[0].base < _SCANNED:
            return
        modulus, _, exponent, _ = last.lanes[0]
        for dropped in (max(last.bits - kept, 0) for kept in (2, 4, 8, last.bits)):
            rounded = modulus >> dropped << dropped | 1
            lanes = (Lane(rounded, base % rounded, exponent) for base in range(_SCANNED))
            if any(
                self._trial.is_quick and self._try([last._replace(lanes=(it,))]) for it in lanes
            ):
                break

    def _lower_value(self, name: str, value: int) -> None:
        """Lowers that operand in each lane where it has this value."""

        def fails(new: int) -> bool:
            nonlocal value
            new = as_modulus(new, value.bit_length()) if name == "modulus" else new
            is_taken = new < value and self._try_lanes(
                lambda it: it._replace(**{name: new}) if getattr(it, name) == value else it
            )
            value = new if is_taken else value
            return is_taken

        if any(map(fails, range(_SMALL))):
            return
        for width in _widths(value.bit_length()):
            while name != "modulus" and fails(value >> width):
                pass
            for start in reversed(range(0, value.bit_length(), width)):
                fails(value & ~(ones(width) << start))


def _widths(bits: int) -> Iterator[int]:
    width = 1 << (bits - 1).bit_length() >> 1
    while width >= (1 if bits <= _FINE_BITS else _COARSE):
        yield width
        width //= 2


def simplest(calls: Calls, trial: Trial, sizes: Collection[int]) -> Calls:
    """Returns the simplest failing calls that the search finds before its effort is spent.

    The given calls have one size, and the last fails. `sizes` are those that the code accepts.
    """
    search = _Search(calls, trial, sizes)
    with contextlib.suppress(OutOfEffort):
        search.run()
    return search.calls
