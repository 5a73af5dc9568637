"""The reduction of a product that is spread over the lanes, with no chain of quotient digits.

A fold divides t by B^h mod m. With d the low h digits of t, and T_i = B^(i - h + 1) mod m,

    t / B^h = floor(t / B^h) + (sum of d_i T_i + y m) / B    mod m,

where the digit y makes the division exact. No row d_i T_i waits for another, and the last T_i is 1.
The h other rows are each below B m, so a fold gives less than t / B^h + h m. Later folds divide
that excess by at least B, which leaves the whole reduction below t / R + (h + 1) m.
"""

from dataclasses import dataclass

from shape import DIGIT_BITS, VECTOR_LIMBS, Shape, vectors_for
from spread_carry import SCRATCH, ZERO, Carrier
from vectors import VectorListing, Vectors, even_parts, low_quarter, registers
from x86_listing import LIMB_BYTES

BLOCK = 5  # vectors of columns
BUSY = 5  # pairs of independent sums that keep two multipliers with a latency of 4 busy
MOST_UNROLLED = 100  # vectors of the table in straight-line code

_T, _R, _CONSTANTS = Vectors("rsi"), Vectors("rdx"), Vectors("rcx")
_MODULUS = _CONSTANTS.from_limb(VECTOR_LIMBS)
_DIGIT_AT, _ROW_AT, _ROWS_LEFT, _FOLDS_LEFT = "r8", "r9", "r10", "rbx"
_LOWEST, _TERM = "rdi", "rax"  # the lowest column mod 2^64, and one row's part of it
_FACTOR, _Y, _ROW = "zmm26", "zmm25", "zmm24"
_LOW_BELOW, _HIGH_BELOW = "zmm23", "zmm22"  # the sums of the previous block's last vector


@dataclass(frozen=True)
class _Sums:
    """A block's accumulators. A narrow block has several sets, which take the rows in turn."""

    block: range

    @property
    def sets(self) -> int:
        return -(-BUSY // len(self.block))

    def low(self, v: int) -> list[str]:
        return registers(2 * self.sets * (v - self.block[0]), self.sets)

    def high(self, v: int) -> list[str]:
        return registers(2 * self.sets * (v - self.block[0]) + self.sets, self.sets)


@dataclass(frozen=True)
class _Fold:
    asm: VectorListing
    shape: Shape
    h: int
    out: Vectors
    carrier: Carrier

    def emit(self) -> None:
        """Emits the fold block by block. A vector of the result needs the low sums of the next
        vector, so the last one of each block is finished with the next block."""
        asm = self.asm
        below = _LOW_BELOW, _HIGH_BELOW
        for block in even_parts(self.shape.vectors, BLOCK):
            asm.comment(f"Vectors {block[0]} to {block[-1]} of a fold of {self.h} digits")
            sums = _Sums(block)
            self._sum_block(sums)
            for v in block:
                low, high = sums.low(v)[0], sums.high(v)[0]
                if v == 0:
                    self._keep_lowest_carry(low, high)
                else:
                    self._finish(v - 1, *below, low)
                below = low, high
            if block.stop < self.shape.vectors:
                asm("vmovdqa64", _LOW_BELOW, below[0])
                asm("vmovdqa64", _HIGH_BELOW, below[1])
                below = _LOW_BELOW, _HIGH_BELOW
        self._finish(self.shape.vectors - 1, *below, ZERO)

    def _sum_block(self, sums: _Sums) -> None:
        asm, rows, first = self.asm, self.h - 1, sums.block[0] == 0
        for v in sums.block:
            asm.clear(*sums.low(v), *sums.high(v))
        if first:
            asm("vmovq", low_quarter(sums.low(0)[0]), _T.limb(rows))
            asm("mov", _LOWEST, _T.limb(rows))
        self._add_table_rows(sums, rows)
        if first:
            asm("imul", _LOWEST, _CONSTANTS.limb(0))
            asm("vpbroadcastq", _Y, _LOWEST)
        self._add_row(sums, rows, _Y, _MODULUS)
        for v in sums.block:
            asm.add_up(sums.low(v))
            asm.add_up(sums.high(v))

    def _add_table_rows(self, sums: _Sums, rows: int) -> None:
        asm, row_limbs = self.asm, self.shape.vectors * VECTOR_LIMBS
        table = _MODULUS.from_limb((self.shape.fold - rows) * row_limbs)
        turns = rows // sums.sets if rows * len(sums.block) > MOST_UNROLLED else 0
        if turns:
            asm("mov", _DIGIT_AT, _T.base)
            asm("mov", _ROW_AT, table.base)
            with asm.repeat(_ROWS_LEFT, turns):
                for i in range(sums.sets):
                    row = Vectors(_ROW_AT, table.start + i * row_limbs)
                    self._add_table_row(sums, i, Vectors(_DIGIT_AT).limb(i), row)
                asm("add", _DIGIT_AT, sums.sets * LIMB_BYTES)
                asm("add", _ROW_AT, sums.sets * row_limbs * LIMB_BYTES)
        for i in range(turns * sums.sets, rows):
            self._add_table_row(sums, i, _T.limb(i), table.from_limb(i * row_limbs))

    def _add_table_row(self, sums: _Sums, i: int, digit: str, row: Vectors) -> None:
        """Adds one row. The scalar units also sum its lowest column, so that y is ready early."""
        self.asm("vpbroadcastq", _FACTOR, digit)
        if sums.block[0] == 0:
            self.asm("mov", _TERM, digit)
            self.asm("imul", _TERM, row.limb(0))
            self.asm("add", _LOWEST, _TERM)
        self._add_row(sums, i, _FACTOR, row)

    def _add_row(self, sums: _Sums, i: int, factor: str, row: Vectors) -> None:
        for v in sums.block:
            self.asm("vmovdqa64", _ROW, row[v])
            turn = i % sums.sets
            self.asm.add_product(sums.low(v)[turn], sums.high(v)[turn], factor, _ROW)

    def _keep_lowest_carry(self, low: str, high: str) -> None:
        """Keeps the carry of the lowest column, which the division by B drops. That column is a
        multiple of B, and at most h B."""
        lowest = low_quarter(SCRATCH)
        self.asm("vmovq", lowest, low_quarter(low))
        self.asm("vpsrlq", lowest, lowest, DIGIT_BITS)
        self.asm("vpaddq", high, high, SCRATCH)

    def _finish(self, v: int, low: str, high: str, low_above: str) -> None:
        """Adds less than 2 h B + h to each column of t. The low halves move one column down."""
        asm = self.asm
        whole, part = divmod(self.h, VECTOR_LIMBS)
        if part:
            asm("vmovdqa64", _ROW, _T[whole + v + 1])
            asm("valignq", _ROW, _ROW, _T[whole + v], part)
        asm("vpaddq", high, high, _ROW if part else _T[whole + v])
        asm("valignq", low, low_above, low, 1)
        asm("vpaddq", high, high, low)
        self.carrier.take(high)
        asm("vmovdqa64", self.out[v], high)


def reduce(asm: VectorListing, shape: Shape) -> None:
    """Emits the folds. Each works in place in t, and carries the columns that the next will use as
    its digits. The last writes r instead."""
    h = shape.fold
    earlier = (shape.digits - 1) // h
    asm.load_digit_mask()
    asm.clear(ZERO)
    if earlier:
        with asm.repeat(_FOLDS_LEFT, earlier):
            _Fold(asm, shape, h, _T.from_limb(h), Carrier(asm, vectors_for(h))).emit()
            asm("add", _T.base, h * LIMB_BYTES)
    # The result is below R / 2, so nothing carries out of it.
    _Fold(asm, shape, shape.digits - earlier * h, _R, Carrier(asm, shape.vectors)).emit()
