"""The product t = a * b or t = a * a, by product scanning or by one level of Karatsuba.

With halves of h digits, a = a0 + a1 B^h, Karatsuba's product is

    t = a0 b0 + a1 b1 B^(2 h) + ((a0 + a1) (b0 + b1) - a0 b0 - a1 b1) B^h

The columns of t that the reduction multiplies must be carried, so that they are digits. It only
adds to the others, so they skip their carries where the bounds of radix.py allow it.
"""

from collections.abc import Iterator
from dataclasses import replace

from columns import BIAS, inverse_base
from layout import VECTOR_BYTES, Digits, Layout
from product import Blocks, Product, sum_type
from workspace import DOUBLED, HALF_SUMS, PRODUCT, WORKSPACE, A, B
from x86_listing import Listing

KARATSUBA_DIGITS = 60
KARATSUBA_SQUARE_DIGITS = 80  # a square has half as much to save
MAX_UNROLLED_VECTORS = 24
CURSOR = "rax"


def uses_karatsuba(layout: Layout) -> bool:
    return layout.radix.TAKES_KARATSUBA and layout.radix.digits >= KARATSUBA_DIGITS


def multiply(asm: Listing, blocks: Blocks, layout: Layout) -> None:
    n = layout.radix.digits
    a, b, t = layout.number(A), layout.number(B), layout.number(WORKSPACE, PRODUCT)
    if not uses_karatsuba(layout):
        carry_end = layout.radix.carried_columns(square=False)
        blocks.scan(layout, Product(a, b, t, n, end=2 * n, carry_end=carry_end))
        return

    h = layout.radix.half
    a_sum, b_sum = (layout.number(WORKSPACE, index) for index in HALF_SUMS)
    _add_halves(asm, layout, a_sum, a, h)
    _add_halves(asm, layout, b_sum, b, h)
    asm.comment("t = a0 b0 + a1 b1 B^(2 h)")
    blocks.scan(layout, Product(a, b, t, h, end=2 * h))
    blocks.scan(layout, Product(a + h, b + h, t + 2 * h, h, end=2 * h))
    _subtract_outer_products(asm, t, h)
    blocks.scan(layout, _middle_product(a_sum, b_sum, t, h))


def square(asm: Listing, blocks: Blocks, layout: Layout) -> None:
    n = layout.radix.digits
    a, t = layout.number(A), layout.number(WORKSPACE, PRODUCT)
    twice = layout.number(WORKSPACE, DOUBLED)
    if not uses_karatsuba(layout) or n < KARATSUBA_SQUARE_DIGITS:
        carry_end = layout.radix.carried_columns(square=True)
        _double(asm, layout, twice, a, layout.vectors)
        blocks.scan(layout, Product(twice, a, t, n, end=2 * n, square=True, carry_end=carry_end))
        return

    h = layout.radix.half
    a_sum = layout.number(WORKSPACE, HALF_SUMS[0])
    _double(asm, layout, twice, a, 2 * h)
    _add_halves(asm, layout, a_sum, a, h)
    asm.comment("t = a0 a0 + a1 a1 B^(2 h)")
    blocks.scan(layout, Product(twice, a, t, h, end=2 * h, square=True, carry_end=h))
    upper = Product(twice + h, a + h, t + 2 * h, h, end=2 * h, square=True, carry_end=0)
    blocks.scan(layout, upper)
    _subtract_outer_products(asm, t, h)
    _double(asm, layout, twice, a_sum, h)
    blocks.scan(layout, replace(_middle_product(twice, a_sum, t, h), square=True))


def _middle_product(x: Digits, y: Digits, t: Digits, h: int) -> Product:
    """t += x y B^h. The top column keeps its carry, as nothing above takes it."""
    return Product(x, y, t + h, h, end=2 * h, addend=t + h, carry_end=2 * h - 1)


def _each_vector(asm: Listing, vectors: int, *arrays: Digits) -> Iterator[list[Digits]]:
    """Repeats the code that the caller emits for each vector, unrolled or as a loop.

    It yields the arrays, moved so that their digit 0 is in the current vector.
    """
    if vectors <= MAX_UNROLLED_VECTORS:
        for offset in range(0, vectors * VECTOR_BYTES, VECTOR_BYTES):
            yield [replace(array, offset=array.offset + offset) for array in arrays]
        return
    asm("mov", CURSOR, -vectors * VECTOR_BYTES)
    asm.line("1:")
    yield [
        Digits(f"{array.register} + {CURSOR}", array.step, array.offset + vectors * VECTOR_BYTES)
        for array in arrays
    ]
    asm("add", CURSOR, VECTOR_BYTES)
    asm("jnz", "1b")


def _double(asm: Listing, layout: Layout, twice: Digits, a: Digits, vectors: int) -> None:
    digit, sums = "ymm0", sum_type(layout)
    asm.comment("A square's x is twice its y")
    for out, source in _each_vector(asm, vectors, twice, a):
        asm(sums.MOVE, digit, source[0])
        asm(sums.ADD, digit, digit, digit)
        asm(sums.MOVE, out[0], digit)


def _add_halves(asm: Listing, layout: Layout, total: Digits, a: Digits, h: int) -> None:
    """total = a0 + a1, in h digits. The top one keeps its carry."""
    digit, carry, value = "ymm0", "ymm1", "ymm2"  # `carry` is times B
    asm.comment("The sum of the halves")
    asm("vxorpd", carry, carry, carry)
    for out, source in _each_vector(asm, h, total, a):
        asm("vmovapd", value, source[0])
        asm("vaddpd", value, value, source[h])
        asm("vmovapd", digit, value)
        asm("vfmadd231pd", digit, carry, inverse_base(layout.radix))
        asm("vaddpd", carry, value, BIAS)
        asm("vsubpd", carry, carry, BIAS)
        asm("vsubpd", digit, digit, carry)
        asm("vmovapd", out[0], digit)
    asm("vaddpd", digit, digit, carry)
    asm("vmovapd", total[h - 1], digit)


def _subtract_outer_products(asm: Listing, t: Digits, h: int) -> None:
    second, third, difference = "ymm0", "ymm1", "ymm2"  # quarters of t
    asm.comment("t -= (a0 b0 + a1 b1) B^h, column by column")
    for (column,) in _each_vector(asm, h, t):
        asm("vmovapd", second, column[h])
        asm("vmovapd", third, column[2 * h])
        asm("vsubpd", difference, second, third)
        asm("vsubpd", third, third, second)
        asm("vsubpd", second, difference, column[0])
        asm("vsubpd", third, third, column[3 * h])
        asm("vmovapd", column[h], second)
        asm("vmovapd", column[2 * h], third)
