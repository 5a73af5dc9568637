"""montgomery.py's reduction on the sums of winograd.py, for numbers too long for a fold's table.

Winograd's method needs the same rows in all columns of a block, so m and m' are padded with zeros
at both ends. Neighbouring blocks differ in a few rows, so the digits' surplus is not summed anew
for each: those rows are added to it or taken from it.
"""

from itertools import pairwise

from columns import SCRATCH, Sum
from layout import Digits, Layout
from montgomery import GUARD_COLUMNS
from product import ADDEND, OUT, Blocks, X, Y
from winograd import MAX_SUMS, SURPLUS, Block, change_rows, negate
from workspace import (
    CONSTANT_SURPLUS,
    MODULUS,
    NEGATED_INVERSE,
    PADDED,
    PRODUCT,
    QUOTIENT,
    RESULT,
    WORKSPACE,
)
from x86_listing import Listing


def reduce(asm: Listing, blocks: Blocks, layout: Layout) -> None:
    _quotient(asm, blocks, layout, layout.number(WORKSPACE, QUOTIENT))
    _result(asm, blocks, layout, layout.number(RESULT), store_guards=False)


def set_up(asm: Listing, blocks: Blocks, layout: Layout) -> None:
    n = layout.radix.digits
    for index in PADDED:
        for digit in range(n):
            asm("vmovapd", SCRATCH, layout.number(WORKSPACE, index)[digit])
            asm("vmovapd", _padded(layout, index)[digit], SCRATCH)
    _quotient(asm, blocks, layout, _surplus(layout, NEGATED_INVERSE))
    negate(asm, layout, _surplus(layout, NEGATED_INVERSE), n)
    _result(asm, blocks, layout, _surplus(layout, MODULUS) + GUARD_COLUMNS, store_guards=True)
    negate(asm, layout, _surplus(layout, MODULUS), GUARD_COLUMNS + n)


def _padded(layout: Layout, index: int) -> Digits:
    return layout.number(WORKSPACE, PADDED[index]) + MAX_SUMS


def _surplus(layout: Layout, index: int) -> Digits:
    return layout.number(WORKSPACE, CONSTANT_SURPLUS[index])


def _quotient(asm: Listing, blocks: Blocks, layout: Layout, q: Digits) -> None:
    n, t = layout.radix.digits, layout.number(WORKSPACE, PRODUCT)
    asm.comment("q = t * m' mod R")
    Sum.begin(asm, layout)
    for start, stop in pairwise([0, 2, *reversed(range(n, 2, -MAX_SUMS))]):
        if start > 0:
            change_rows(asm, layout, t, range(start, stop, 2), +1)
        block = Block(layout, stop - start, -layout.step, first=start == 0)
        block.finish(addend=False)
        pointers = {
            X: t[0],
            Y: _padded(layout, NEGATED_INVERSE)[start],
            OUT: q[start],
            SURPLUS: _surplus(layout, NEGATED_INVERSE)[start],
        }
        blocks.call(block.asm, pointers, stop // 2)


def _result(asm: Listing, blocks: Blocks, layout: Layout, r: Digits, store_guards: bool) -> None:
    n = layout.radix.digits
    q, t = (layout.number(WORKSPACE, index) for index in (QUOTIENT, PRODUCT))
    asm.comment("r = (t + q * m) / R")
    Sum.begin(asm, layout)
    for start, stop in pairwise([-GUARD_COLUMNS, *range(0, n, MAX_SUMS), n]):  # columns of r
        row = max(start, 0)
        if row > 0:
            change_rows(asm, layout, q, range(row - MAX_SUMS, row, 2), -1)
        block = Block(layout, stop - start, -layout.step, first=start < 0)
        block.finish(store=store_guards or start >= 0)
        pointers = {
            X: q[row],
            Y: _padded(layout, MODULUS)[n + start - row],
            OUT: r[start],
            ADDEND: t[n + start],
            SURPLUS: _surplus(layout, MODULUS)[GUARD_COLUMNS + start],
        }
        blocks.call(block.asm, pointers, (n - row) // 2)
