"""Signed digits in doubles, and the bound that keeps their arithmetic exact.

docs/fastest.md derives each inequality.
"""

from dataclasses import dataclass

EXACT = 2**53  # every integer up to this magnitude is a double
SPARE_BITS = 2  # R is at least four times the modulus
WIDTHS = range(48, 32, -1)


@dataclass(frozen=True)
class Radix:
    """Numbers of `digits` digits in base B = 2^width. Montgomery's R is B^digits."""

    digits: int
    width: int

    @property
    def base(self) -> int:
        return 1 << self.width

    @property
    def half(self) -> int:
        """The digits in each of Karatsuba's halves."""
        return (self.digits + 1) // 2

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

    def max_high(self, terms: int) -> int:
        """How far that many products, each rounded to a multiple of B, move a high sum."""
        return terms * (self.max_digit**2 + self.base // 2)

    def max_column(self, terms: int) -> int:
        """The low parts of that many products, plus the high sum of the column below."""
        return terms * self.base // 2 + self.max_high(terms) // self.base

    def max_square_column(self, terms: int) -> int:
        """The same with pairs of terms merged, which halves the low parts, and with a carry."""
        lows = (terms // 2 + 1) * self.base // 2
        return lows + self.max_high(terms) // self.base + self.max_carry

    def violations(self, karatsuba: bool = False) -> list[str]:
        """Names each condition for exact results that does not hold."""
        n, base, digit = self.digits, self.base, self.max_digit
        column = self.max_column(n)
        uncarried = max(self.max_square_column(n), digit)
        # In units of column n - 1: the low parts of column n - 2, and all the columns under it.
        dropped = (column + digit) // (base - 1) + 1
        conditions = {
            "a high sum stays where doubles are B apart": self.max_high(n) < EXACT * base // 4,
            "a column of t + q m is a double": column + uncarried <= EXACT,
            "truncation cannot change the carry into column n": dropped < base // 2,
            "a result is below m": 4 * digit < 3 * (base - 1),
        }
        if karatsuba:
            conditions |= self._karatsuba_conditions()
        return [name for name, holds in conditions.items() if not holds]

    def _karatsuba_conditions(self) -> dict[str, bool]:
        terms = self.half + 4  # the top digit of a sum of halves is twice the usual size
        outer = max(self.max_square_column(self.half), self.max_digit)
        middle_of_product = self.max_column(terms) + 3 * self.max_digit
        middle_of_square = self.max_square_column(terms) + 3 * outer
        top = outer + 5 * self.max_digit
        return {
            "the middle product is no longer than a plain one": terms <= self.digits,
            "a column of it is a double": max(middle_of_product, middle_of_square) <= EXACT,
            "its top column plus q m is a double": self.max_column(self.digits) + top <= EXACT,
        }


def radix_for(bits: int) -> Radix:
    """Returns the exact radix with the fewest digits for a modulus of that size."""
    candidates = (Radix(-(-(bits + SPARE_BITS) // width), width) for width in WIDTHS)
    return next(radix for radix in candidates if not radix.violations())
