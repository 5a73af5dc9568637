"""Sums of products with a constant, two rows at a time (Winograd, A new algorithm for inner
product, 1968). With digits x, and the constant's y[i] for row i of some column:

    (x[i] + y[i + 1]) (x[i + 1] + y[i])
        = x[i] y[i] + x[i + 1] y[i + 1]  +  x[i] x[i + 1]  +  y[i] y[i + 1]

The last two terms are unwanted, and are subtracted again. The digits' surplus, x[i] x[i + 1], is
the same in all columns that have the same rows, so it is summed once and kept. The constant's
surplus, y[i] y[i + 1], is the same in every call. While x is zero the sums give nothing else, which
is how a reduction's `set_up` finds it.
"""

from columns import BIAS, CARRY_BELOW, FACTOR, HIGH_BELOW, ONES, SCRATCH, Sum, bias
from layout import VECTOR_BYTES, Digits, Layout
from product import ADDEND, OUT, TRIPS, X, Y, load_factor
from workspace import DIGIT_SURPLUS, WORKSPACE
from x86_listing import Listing

MAX_SUMS = 4  # The registers that a fifth sum would take hold LEFT and RIGHT.
LEFT, RIGHT, NEXT_FACTOR = "ymm4", "ymm9", "ymm10"
ONE = BIAS  # Inside the loop, that register holds 1 instead.
SURPLUS = "rcx"  # points at the constant's surplus, negated


def negate(asm: Listing, layout: Layout, surplus: Digits, columns: int) -> None:
    zero, digit = "ymm0", "ymm1"
    asm("vxorpd", zero, zero, zero)
    for column in range(0, columns, layout.span):
        asm("vsubpd", digit, zero, surplus[column])
        asm("vmovapd", surplus[column], digit)


def change_rows(asm: Listing, layout: Layout, x: Digits, rows: range, sign: int) -> None:
    """Adds sign * x[i] x[i + 1] to the digits' surplus, for each i in `rows`."""
    kept = _kept(layout)
    total = Sum(asm, layout, 0, None, False, started=True)
    asm("vmovapd", total.high, kept[0])
    asm("vmovapd", total.low, kept[1])
    for row in rows:
        if sign > 0:
            asm("vmovapd", FACTOR, x[row])
        else:
            asm("vxorpd", FACTOR, FACTOR, FACTOR)
            asm("vsubpd", FACTOR, FACTOR, x[row])
        total.add_product(x[row + 1])
    asm("vmovapd", kept[0], total.high)
    asm("vmovapd", kept[1], total.low)


class Block:
    """The code for some vectors of columns, whose rows of y are `row_bytes` apart. A `first` block
    also sums the digits' surplus, which takes the place of one vector."""

    def __init__(self, layout: Layout, vectors: int, row_bytes: int, first: bool) -> None:
        self.layout, self.row_bytes = layout, row_bytes
        self.asm = Listing()
        self.sums = [self._sum(slot, slot) for slot in range(vectors)]
        self.surplus = Sum(self.asm, layout, vectors, None, False) if first else None
        self._add_rows()

    def _sum(self, slot: int, vector: int) -> Sum:
        return Sum(self.asm, self.layout, slot, _at(SURPLUS, vector), False)

    def _add_rows(self) -> None:
        asm, layout = self.asm, self.layout
        for total in filter(None, (self.surplus, *self.sums)):
            total.start()
        asm("vmovapd", ONE, f"[rip + {ONES}]")
        asm.hot_loop()
        for row, factor in enumerate((FACTOR, NEXT_FACTOR)):
            asm(load_factor(layout), factor, layout.number(X)[row])
        if self.surplus:
            self.surplus.add_product(NEXT_FACTOR)
        for vector, total in enumerate(self.sums):
            asm("vaddpd", LEFT, FACTOR, Digits(Y, VECTOR_BYTES, self.row_bytes)[vector])
            asm("vaddpd", RIGHT, NEXT_FACTOR, _at(Y, vector))
            total.split_product(LEFT, RIGHT)
            if vector % 2:  # on a multiplier, since the adders already have more to do
                asm("vfmadd231pd", total.low, SCRATCH, ONE)
            else:
                asm("vaddpd", total.low, total.low, SCRATCH)
        asm("add", X, 2 * layout.step)
        asm("add", Y, 2 * self.row_bytes)
        asm("dec", TRIPS)
        asm("jnz", "1b")
        asm("vmovapd", BIAS, bias(layout.radix))

    def finish(self, addend: bool = True, store: bool = True) -> None:
        """Takes the digits' surplus away, and carries."""
        asm, kept = self.asm, _kept(self.layout)
        high, low = (self.surplus.high, self.surplus.low) if self.surplus else (kept[0], kept[1])
        if self.surplus:
            asm("vmovapd", kept[0], high)
            asm("vmovapd", kept[1], low)
        for vector, total in enumerate(self.sums):
            if addend:
                asm("vaddpd", total.low, total.low, _at(ADDEND, vector))
            asm("vsubpd", total.low, total.low, low)
            total.close(high)
            total.carry()
            if store:
                asm("vmovapd", _at(OUT, vector), total.low)

    def add_top(self, carry: bool) -> None:
        """Adds one more vector, which no row reaches."""
        asm, vector = self.asm, len(self.sums)
        total = self._sum(0, vector)
        total.start()
        asm("vaddpd", total.low, total.low, _at(ADDEND, vector))
        if not carry:
            asm("vaddpd", HIGH_BELOW, HIGH_BELOW, CARRY_BELOW)
        total.close()
        if carry:
            total.carry()
        asm("vmovapd", _at(OUT, vector), total.low)


def _kept(layout: Layout) -> Digits:
    """Returns where the high and the low sum of the digits' surplus are kept."""
    return Digits(WORKSPACE, VECTOR_BYTES, DIGIT_SURPLUS * layout.stride)


def _at(pointer: str, vector: int) -> str:
    return Digits(pointer, VECTOR_BYTES)[vector]
