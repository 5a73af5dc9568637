"""Signed digits in doubles or integers, and the bounds that keep their arithmetic exact.

README.md derives each inequality, under "The bound". Every max_* below bounds a magnitude.
"""

from dataclasses import dataclass
from typing import ClassVar

EXACT = 2**53  # every integer up to this magnitude is a double
SPARE_BITS = 2  # R is at least four times the modulus
WIDTHS = range(48, 24, -1)


@dataclass(frozen=True)
class Radix:
    """Numbers of `digits` doubles in base B = 2^width, for Montgomery's reduction."""

    TAKES_KARATSUBA: ClassVar[bool] = True

    digits: int
    width: int
    rows: int = 0  # of a fold's table

    @property
    def base(self) -> int:
        return 1 << self.width

    @property
    def reduced_digits(self) -> int:
        """R is B to this power."""
        return self.digits

    @property
    def folds(self) -> list[int]:
        """How many digits each fold of a reduction removes. Only for a radix with `rows`."""
        whole, rest = divmod(self.reduced_digits, self.rows)
        return [self.rows] * whole + [rest] * (rest > 0)

    def carried_columns(self, square: bool) -> int:
        """Returns how many of a product's low columns are carried, and so become digits."""
        return self.digits if square else 2 * self.digits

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
        """D: a digit is a remainder plus the carry of the column below."""
        return self.base // 2 + self.max_carry

    def max_high(self, terms: int) -> int:
        """H: how far that many products, each rounded to a multiple of B, can move a high sum."""
        return terms * (self.max_digit**2 + self.base // 2)

    def max_paired_high(self, rows: int) -> int:
        """The same for winograd.py, whose factors are sums of two digits."""
        return rows // 2 * (4 * self.max_digit**2 + self.base // 2)

    def max_column(self, terms: int) -> int:
        """V: a column is the low parts of that many products, plus the high sum from below."""
        return terms * self.base // 2 + self.max_high(terms) // self.base

    @property
    def max_reduction_column(self) -> int:
        return self.max_column(self.digits)

    def max_square_column(self, terms: int) -> int:
        """U: a square's column has half as many low parts, and may also have taken a carry."""
        lows = (terms // 2 + 1) * self.base // 2
        return lows + self.max_high(terms) // self.base + self.max_carry

    def violations(self, karatsuba: bool = False) -> list[str]:
        """Names each condition for exact results that does not hold."""
        conditions = self._conditions() | (self._karatsuba_conditions() if karatsuba else {})
        return [name for name, holds in conditions.items() if not holds]

    def _conditions(self) -> dict[str, bool]:
        n, base, digit = self.digits, self.base, self.max_digit
        column = self.max_reduction_column
        uncarried = max(self.max_square_column(n), digit)
        # In units of column n - 1: the low parts of column n - 2, and all the columns under it.
        dropped = (column + digit) // (base - 1) + 1
        return {
            "a high sum stays where doubles are B apart": self.max_high(n) < EXACT * base // 4,
            "a column of t + q m is a double": column + uncarried <= EXACT,
            "truncation cannot change the carry into column n": dropped < base // 2,
            "a result is below m": 4 * digit < 3 * (base - 1),
        }

    def _karatsuba_conditions(self) -> dict[str, bool]:
        terms = self.half + 4  # the top digit of a sum of halves is twice the usual size
        outer = max(self.max_square_column(self.half), self.max_digit)
        middle_of_product = self.max_column(terms) + 3 * self.max_digit
        middle_of_square = self.max_square_column(terms) + 3 * outer
        top = outer + 5 * self.max_digit
        return {
            "the middle product is no longer than a plain one": terms <= self.digits,
            "a column of it is a double": max(middle_of_product, middle_of_square) <= EXACT,
            "its top column plus q m is a double": self.max_reduction_column + top <= EXACT,
        }


class PairedRadix(Radix):
    """Digits in doubles, with the bounds for montgomery_paired.py."""

    @property
    def max_reduction_column(self) -> int:
        """A column of q m has three parts: the products of pairs, the digits' surplus, and one
        digit of the constant's surplus. Each term of the second is added and later taken away, so
        it counts twice."""
        n, base = self.digits, self.base
        pairs = n // 2 * base // 2 + self.max_paired_high(n) // base
        return pairs + self.max_column(n) + self.max_digit

    def _conditions(self) -> dict[str, bool]:
        high = self.max_paired_high(self.digits)
        return super()._conditions() | {
            "rows make pairs, and the padding fits": self.digits % 2 == 0 and self.digits >= 8,
            "a sum of pairs stays where doubles are B apart": high < EXACT * self.base // 4,
        }


class FoldingRadix(Radix):
    """Digits in doubles, with the bounds for fold.py. A number is below B^digits / 4, but may be
    far above m."""

    TAKES_KARATSUBA = False

    @property
    def reduced_digits(self) -> int:
        return self.digits + self.digits % 2

    @property
    def modulus_bits(self) -> int:
        return (self.digits - 1) * self.width - (4 * self.rows - 1).bit_length()

    def carried_columns(self, square: bool) -> int:
        return self.rows

    def _conditions(self) -> dict[str, bool]:
        n, h, base, digit = self.digits, self.rows, self.base, self.max_digit
        high = self.max_paired_high(h)
        from_below = (high + self.max_high(h // 2)) // base
        added = h * base // 2 + from_below + digit  # with both kinds of surplus
        # The top of one fold keeps its carry into the next, in a column that has fewer terms.
        top = self.max_column(n - h + 1) + from_below + digit
        uncarried = max(self.max_column(n), self.max_square_column(n), top) + self.max_carry
        # Each later fold divides what the earlier ones added by B^2 or more.
        folded = (h * digit + 1) * 2**self.modulus_bits
        return {
            "a fold takes pairs of rows, and no more than R has": h % 2 == 0 < h <= n + 1,
            "a high sum stays where doubles are B apart": max(high, self.max_high(n))
            < EXACT * base // 4,
            "a column of a fold is a double": uncarried + added <= EXACT,
            "a result is below B^n / 4": base**n // 16 + folded < base**n // 4,
        }


class IntegerRadix(Radix):
    """Digits from -B / 2 to B / 2 - 1 in 64-bit integers, for Montgomery's reduction."""

    TAKES_KARATSUBA = False

    @property
    def max_digit(self) -> int:
        return self.base // 2

    def carried_columns(self, square: bool) -> int:
        return 2 * self.digits

    def _conditions(self) -> dict[str, bool]:
        base, digit = self.base, self.max_digit
        # The products, a digit of t, the half that rounds, and the carry from below.
        column = self.digits * digit**2 + 2 * digit + 2**63 // base
        # In units of column n - 1: the remainder of column n - 2, and all the columns under it.
        dropped = column // (base * (base - 1)) + 2
        return {
            "twice a digit fits 32 bits": 2 * digit < 2**31,
            "a column fits 64 bits": column < 2**63,
            "truncation cannot change the carry into column n": dropped < base // 2,
            "a result is below m": 4 * digit < 3 * (base - 1),
        }


def radix_for(bits: int, kind: type[Radix] = Radix, rows: int = 0) -> Radix:
    """Returns the exact radix with the fewest digits for a modulus of that size."""
    for width in WIDTHS:
        radix = kind(bits // width, width, rows)
        while radix.modulus_bits < bits or (kind is PairedRadix and radix.digits % 2):
            radix = kind(radix.digits + 1, width, rows)
        if not radix.violations():
            return radix
    raise AssertionError(f"No {kind.__name__} with {rows} rows is exact for {bits} bits.")


def folding(bits: int, rows: int) -> Radix:
    return radix_for(bits, FoldingRadix, rows)
