"""Reduction by folding, on the sums of winograd.py.

A fold removes the low h digits d of t through a table of T[i] = B^(i - h) mod m:

    t / B^h = floor(t / B^h) + sum of d[i] T[i]    mod m

A result is about h B times m, so a number has one digit more than m, or any T[i], needs.
"""

from dataclasses import dataclass
from itertools import pairwise

from columns import Sum
from layout import Digits, Layout
from product import ADDEND, OUT, Blocks, X, Y
from winograd import MAX_SUMS, SURPLUS, Block, negate
from workspace import FOLD_TABLE, PRODUCT, RESULT, TABLE_SURPLUS, WORKSPACE
from x86_listing import Listing


@dataclass(frozen=True)
class Fold:
    """out = the digits of t from `rows` up, plus the fold of those below."""

    t: Digits
    rows: int
    out: Digits
    last: bool  # The last fold of a reduction writes the result, and nothing lies above that.


def reduce(asm: Listing, blocks: Blocks, layout: Layout) -> None:
    t = layout.number(WORKSPACE, PRODUCT)
    *first, last = layout.radix.folds
    for rows in first:
        _fold(asm, blocks, layout, Fold(t, rows, t + rows, last=False))
        t += rows
    _fold(asm, blocks, layout, Fold(t, last, layout.number(RESULT), last=True))


def set_up(asm: Listing, blocks: Blocks, layout: Layout) -> None:
    """Emits code that finds the table's surplus, by folding a t of zero, and stores it negated."""
    for rows in sorted(set(layout.radix.folds)):
        surplus = _table_surplus(layout, rows)
        _fold(asm, blocks, layout, Fold(layout.number(WORKSPACE, PRODUCT), rows, surplus, True))
        negate(asm, layout, surplus, layout.radix.digits)


def _table_surplus(layout: Layout, rows: int) -> Digits:
    return layout.number(WORKSPACE, TABLE_SURPLUS[rows < layout.radix.rows])


def _fold(asm: Listing, blocks: Blocks, layout: Layout, fold: Fold) -> None:
    if not fold.last and fold.rows % layout.span:
        raise AssertionError(f"A fold of {fold.rows} digits leaves t between two vectors.")
    asm.comment(f"A fold of {fold.rows} digits")
    Sum.begin(asm, layout)
    table = layout.number(WORKSPACE, FOLD_TABLE + layout.radix.rows - fold.rows)
    columns = range(0, layout.radix.digits - 1, layout.span)
    sums = len(columns) + 1  # the first is the digits' surplus
    count = -(-sums // MAX_SUMS)
    cuts = [0, *(-(-sums * i // count) - 1 for i in range(1, count + 1))]
    for start, stop in pairwise(cuts):
        column = columns[start]
        pointers = {
            X: fold.t[0],
            Y: table[column],
            OUT: fold.out[column],
            ADDEND: fold.t[fold.rows + column],
            SURPLUS: _table_surplus(layout, fold.rows)[column],
        }
        block = Block(layout, stop - start, layout.stride, first=start == 0)
        block.finish()
        # The carry needs one more vector, unless the result ends where the table's rows do.
        if stop == len(columns) and (not fold.last or len(columns) < layout.vectors):
            block.add_top(carry=fold.last)
        blocks.call(block.asm, pointers, fold.rows // 2)
