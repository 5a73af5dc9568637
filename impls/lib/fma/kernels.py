"""Assembles the kernels of kernel.h for one number of lanes.

Read fold.py and montgomery.py first, then winograd.py, multiply.py, product.py and columns.py.
radix.py has the bounds. layout.py and workspace.py say where the digits lie, and gather.py is the
table scan. README.md explains the terms.
"""

from collections.abc import Iterable, Mapping

import fold
import montgomery
import montgomery_paired
from gather import gather
from layout import DOUBLE_BYTES, VECTOR_DOUBLES, Layout
from multiply import multiply, square, uses_karatsuba
from product import Blocks, diagonal_label, sum_type
from radix import FoldingRadix, IntegerRadix, PairedRadix, Radix
from x86_listing import Listing

PREFIX = "mont_fma"
MAX_BITS = 16384  # CTEXP_MAX_BITS
WITH_SURPLUS = {FoldingRadix: fold, PairedRadix: montgomery_paired}  # the reductions with a set_up


def _functions(asm: Listing, blocks: Blocks, layout: Layout) -> list[str]:
    """Emits the functions for one size, and returns their names in the order of kernel.h."""
    radix = layout.radix
    if violations := radix.violations(uses_karatsuba(layout)):
        raise AssertionError(f"{radix} is not exact. It needs that {'; '.join(violations)}.")
    set_up, mul, sqr, look_up, reduce = (
        f"{PREFIX}_{name}_{radix.digits}x{radix.width}"
        for name in ("set_up", "mul", "sqr", "gather", "reduce")
    )
    sums, reduction = sum_type(layout), WITH_SURPLUS.get(type(radix), montgomery)
    with asm.subroutine(set_up, "Derives what the reduction needs from the constants."):
        if reduction is not montgomery:
            sums.enter(asm, layout)
            reduction.set_up(asm, blocks, layout)
            asm("vzeroupper")
    for name, product, formula in ((mul, multiply, "a * b"), (sqr, square, "a * a")):
        with asm.subroutine(name, f"t = {formula}, and on to the reduction."):
            sums.enter(asm, layout)
            product(asm, blocks, layout)
            asm("jmp", reduce)
    with asm.subroutine(reduce, "r = t / R mod m"):
        reduction.reduce(asm, blocks, layout)
        asm("vzeroupper")
    with asm.subroutine(look_up, "r = table[indices]"):
        gather(asm, layout)
    return [set_up, mul, sqr, look_up]


def _vector(asm: Listing, label: str, values: Iterable[float]) -> None:
    asm.line(f"{label}:")
    asm(".double", *(f"{value:.17e}" for value in values))


def _constants(asm: Listing, lanes: int, radices: Iterable[Radix]) -> None:
    asm(".section", ".rodata")
    asm(".p2align", 5)
    constants = {
        label: (value, isinstance(radix, IntegerRadix))
        for radix in radices
        for label, value in sum_type(Layout(radix, lanes)).constants(radix).items()
    }
    for label, (value, integer) in constants.items():
        if integer:
            asm.line(f"{label}:")
            asm(".8byte", *[int(value)] * VECTOR_DOUBLES)
        else:
            _vector(asm, label, [value] * VECTOR_DOUBLES)
    asm.comment("Weights for a row of a square: 0 under its diagonal, 1/2 on it and 1 above")
    columns = [double // lanes for double in range(VECTOR_DOUBLES)]
    for diagonal in (0, 2):
        weights = (0.5 if column == diagonal else float(column > diagonal) for column in columns)
        _vector(asm, diagonal_label(diagonal), weights)


def source(lanes: int, min_bits: int, windows: Mapping[Radix, int], truncated: bool = True) -> str:
    """Returns a .S file for moduli from `min_bits` up, with a kernel for each key of `windows`."""
    asm = Listing()
    blocks = Blocks(asm, PREFIX)
    asm.line("#if CTEXP_KERNEL_FMA")
    asm(".intel_syntax", "noprefix")
    asm(".text")
    structs: list[list[int | str]] = []
    for radix, window in windows.items():
        layout = Layout(radix, lanes, truncated)
        sizes = [radix.digits, radix.width, min_bits, min(radix.modulus_bits, MAX_BITS), window]
        places = [lanes, layout.stride // DOUBLE_BYTES, radix.rows, radix.reduced_digits]
        structs.append([*sizes, *places, *_functions(asm, blocks, layout)])
    blocks.emit_subroutines()
    _constants(asm, lanes, windows)

    asm(".section", ".data.rel.ro", '"aw"')
    with asm.symbol(f"{PREFIX}_kernels", "object", "Each is a struct fma_kernel."):
        for fields in structs:
            asm(".quad", *fields)
        asm(".fill", len(structs[0]), 8, 0)
    asm.line("#endif")
    asm(".section", ".note.GNU-stack", '""', "%progbits")
    return str(asm)
