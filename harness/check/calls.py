"""Calls of `modexp`, with all that it takes to make them again in a new process."""

import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from ctexp.harness.numbers import limbs, ones

# Where a buffer lies between its guard pages. The order is that of the enum in check.c.
Placement = Literal["end", "start", "misaligned"]
PLACEMENTS: tuple[Placement, ...] = get_args(Placement)
CONTEXTS = 8  # how many the driver can keep at once

_PREPARE_BITS = 32  # an exponent that costs about as much as `prepare` does

_power = functools.lru_cache(maxsize=256)(pow)


class Lane(NamedTuple):
    modulus: int
    base: int
    exponent: int
    known: int | None = None  # the right result, if it has been computed

    @property
    def expected(self) -> int:
        return _power(self.base, self.exponent, self.modulus) if self.known is None else self.known


class Call(NamedTuple):
    """One call of `modexp`. Its context is prepared first, unless it already holds these moduli."""

    lanes: tuple[Lane, ...]  # They repeat if the implementation has more.
    exponent_bits: int
    context: int = 0
    arguments_at: Placement = "end"
    context_at: Placement = "end"  # and the modulus, if this call prepares the context

    @property
    def bits(self) -> int:
        return self.lanes[0].modulus.bit_length()

    def without_repeats(self) -> "Call":
        """Returns the same call with the fewest lanes: (a, b, a, b) becomes (a, b)."""
        lanes = self.lanes
        period = next(n for n in range(1, len(lanes) + 1) if lanes[n:] == lanes[:-n])
        return self._replace(lanes=lanes[:period])

    def cut_to(self, length: int) -> "Call":
        """Returns the call with each exponent cut to its low `length` bits."""
        if self.exponent_bits <= length:
            return self
        lanes = (
            Lane(it.modulus, it.base, it.exponent & ones(length)) if it.exponent >> length else it
            for it in self.lanes
        )
        return self._replace(lanes=tuple(lanes), exponent_bits=length)


Calls = tuple[Call, ...]


def work(calls: Sequence[Call]) -> int:
    """Estimates how many limb multiplications the calls take."""
    return sum(
        len(call.lanes) * limbs(call.bits) ** 2 * (call.exponent_bits + _PREPARE_BITS)
        for call in calls
    )
