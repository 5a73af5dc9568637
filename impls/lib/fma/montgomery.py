"""Montgomery multiplication with a truncated reduction, after Didier, El Mrabet, Glandus and Robert
(Truncated multiplication and batch software SIMD AVX512 implementation), on n signed digits:

    t = a * b                   columns 0 to 2 n - 1
    q = t * m' mod R            columns 0 to n - 1, with m' = -1 / m mod R
    r = (t + q * m) / R         columns n - 2 to 2 n - 1

The low half of t + q * m is a multiple of R, so rounding its two top columns gives its carry. No
digit of q waits for another. q is signed, which keeps |r| below m without a final subtraction.

The only jumps count rows, and no address depends on a digit. kernel.h has the contracts.
"""

from columns import SCRATCH
from layout import GUARD_COLUMNS, VECTOR_BYTES, Digits, Layout
from product import Blocks, Product
from workspace import MODULUS, NEGATED_INVERSE, PRODUCT, QUOTIENT, RESULT, SPREAD, WORKSPACE
from x86_listing import Listing


def reduce(asm: Listing, blocks: Blocks, layout: Layout) -> None:
    n = layout.radix.digits
    m, m_prime = _constant(layout, MODULUS), _constant(layout, NEGATED_INVERSE)
    q, t = layout.array(WORKSPACE, QUOTIENT), layout.array(WORKSPACE, PRODUCT)
    r = layout.number(RESULT) - n
    asm.comment("q = t * m' mod R")
    blocks.scan(layout, Product(t, m_prime, q, n, end=n))
    asm.comment("r = (t + q * m) / R")
    guards = GUARD_COLUMNS if layout.truncated else n
    blocks.scan(layout, Product(q, m, r, n, first=n, end=2 * n, guards=guards, addend=t))
    asm("vzeroupper")


def _constant(layout: Layout, index: int) -> Digits:
    """m or m', spread out so that an aligned vector starts at each of its digits."""
    if layout.span == 1:
        return layout.number(WORKSPACE, index)
    return Digits(WORKSPACE, VECTOR_BYTES, SPREAD[index] * layout.stride) + (layout.span - 1)


def set_up(asm: Listing, layout: Layout) -> None:
    if layout.span == 1:
        return
    for index in SPREAD:
        for digit in range(1 - layout.span, layout.radix.digits):
            asm("vmovupd", SCRATCH, layout.number(WORKSPACE, index)[digit])
            asm("vmovapd", _constant(layout, index)[digit], SCRATCH)
    asm("vzeroupper")
