"""The sizes of one kernel of kernel.h, and the bounds that follow from them. B is 2^52."""

from dataclasses import dataclass

DIGIT_BITS = 52
VECTOR_LIMBS = 8
MAX_BITS = 16384  # as in ctexp.h


def vectors_for(limbs: int) -> int:
    return -(-limbs // VECTOR_LIMBS)


@dataclass(frozen=True)
class Shape:
    digits: int  # n, with R = B^n
    window: int
    fold: int = 0  # h, for one number spread over the lanes
    strip: int = 0  # digits held in registers, for eight numbers with a lane each

    def __post_init__(self) -> None:
        # A column collects a low and a high half, each below B, from at most n rows of the product
        # and n of the reduction. What it gets from carries is below B too.
        if (4 * self.digits + 1) << DIGIT_BITS > 1 << 64:
            raise ValueError(f"A column of {self} may overflow.")
        if self.strip and self.digits % self.strip:
            raise ValueError(f"{self} has no whole number of strips.")
        if self.fold > self.digits or (self.fold < self.digits and self.fold % VECTOR_LIMBS):
            raise ValueError(f"{self} must fold all its digits at once, or whole vectors of them.")

    @property
    def vectors(self) -> int:
        return self.digits if self.strip else vectors_for(self.digits)

    @property
    def step(self) -> int:
        """h: the digits that the reduction removes at a time, which is 1 for Montgomery's own."""
        return self.fold or 1

    @property
    def strips(self) -> int:
        return self.digits // self.strip if self.strip else 0

    @property
    def scanned_by_strip(self) -> int:
        """How many table entries each strip of a reduction scans, so that a window's w squarings
        scan all 2^w. As 2^w / w never falls when w grows, that serves a narrower window too."""
        return -(-(1 << self.window) // (self.window * self.strips)) if self.strip else 0

    @property
    def modulus_bits(self) -> int:
        """The size of the largest modulus with 4 (h + 1) m <= R.

        A reduction gives less than t / R + (h + 1) m. For factors below R / 2, each of the two
        terms is at most R / 4, so the result is below R / 2 again.
        """
        spare = (4 * (self.step + 1) - 1).bit_length()
        return min(self.digits * DIGIT_BITS - spare, MAX_BITS)
