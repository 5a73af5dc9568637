"""Signed digits in doubles, and the bound that keeps their arithmetic exact.

docs/fastest.md derives each inequality.
"""

from dataclasses import dataclass

EXACT = 2**53  # every integer up to this magnitude is a double
SPARE_BITS = 2  # R is at least four times the modulus
WIDEST = 48


@dataclass(frozen=True)
class Radix:
    """Numbers of `digits` digits in base B = 2^width. Montgomery's R is B^digits."""

    digits: int
    width: int

    @property
    def base(self) -> int:
        return 1 << self.width

    @property
    def modulus_bits(self) -> int:
        return self.digits * self.width - SPARE_BITS

    @property
    def bias(self) -> int:
        """The middle of the range in which neighbouring doubles are B apart."""
        return 3 * EXACT * self.base // 4

    @property
    def max_carry(self) -> int:
        return EXACT // self.base

    @property
    def max_digit(self) -> int:
        """A remainder, plus the carry of the column below."""
        return self.base // 2 + self.max_carry

    @property
    def max_high(self) -> int:
        """How far a column's products, each rounded to a multiple of B, move a high sum."""
        return self.digits * (self.max_digit**2 + self.base // 2)

    def max_column(self, products: int) -> int:
        """The low parts of that many products, plus the high sum of the column below."""
        return products * self.base // 2 + self.max_high // self.base + 1

    def violations(self) -> list[str]:
        """Names each condition for exact results that does not hold."""
        n, base = self.digits, self.base
        uncarried_square = self.max_column(n // 2 + 1) + self.max_carry
        addend = max(uncarried_square, self.max_digit)
        # In units of column n - 1: the low parts of column n - 2, and all the columns under it.
        dropped = (self.max_column(n) + self.max_digit) // (base - 1) + 1
        conditions = {
            "a high sum stays where doubles are B apart": self.max_high < EXACT * base // 4,
            "a column of t + q m is a double": self.max_column(n) + addend <= EXACT,
            "truncation cannot change the carry into column n": dropped < base // 2,
            "a result is below m, so its top digit does not carry": 8 * self.max_carry < base // 2,
        }
        return [name for name, holds in conditions.items() if not holds]


def radix_for(bits: int) -> Radix:
    """Returns the exact radix with the fewest digits for a modulus of that size."""
    candidates = (Radix(-(-(bits + SPARE_BITS) // width), width) for width in range(WIDEST, 32, -1))
    return next(radix for radix in candidates if not radix.violations())
