"""Assembles the kernels of kernel.h for one number of lanes.

Read montgomery.py first, then multiply.py, product.py and columns.py. radix.py has the bound.
"""

from collections.abc import Iterable, Mapping

import montgomery
from columns import BIAS, bias_label, inverse_base_label
from gather import gather
from layout import DOUBLE_BYTES, VECTOR_DOUBLES, Layout
from multiply import multiply, square, uses_karatsuba
from product import Blocks, diagonal_label
from radix import Radix, radix_for
from x86_listing import Listing

PREFIX = "mont_fma"


def _functions(asm: Listing, blocks: Blocks, layout: Layout) -> list[str]:
    """Emits the functions for one size, and returns their names in the order of kernel.h."""
    radix = layout.radix
    if violations := radix.violations(uses_karatsuba(layout)):
        raise AssertionError(f"{radix} is not exact. It needs that {'; '.join(violations)}.")
    set_up, mul, sqr, look_up, reduce = (
        f"{PREFIX}_{name}_{radix.digits}x{radix.width}"
        for name in ("set_up", "mul", "sqr", "gather", "reduce")
    )
    with asm.subroutine(set_up, "Copies m and m' into the form that the reduction reads."):
        montgomery.set_up(asm, layout)
    for name, product, formula in ((mul, multiply, "a * b"), (sqr, square, "a * a")):
        with asm.subroutine(name, f"t = {formula}, and on to the reduction."):
            asm("vmovapd", BIAS, f"[rip + {bias_label(radix)}]")
            product(asm, blocks, layout)
            asm("jmp", reduce)
    with asm.subroutine(reduce, "r = t / R mod m"):
        montgomery.reduce(asm, blocks, layout)
    with asm.subroutine(look_up, "r = table[indices]"):
        gather(asm, layout)
    return [set_up, mul, sqr, look_up]


def _vector(asm: Listing, label: str, values: Iterable[float]) -> None:
    asm.line(f"{label}:")
    asm(".double", *(f"{value:.17e}" for value in values))


def _constants(asm: Listing, lanes: int, radices: Iterable[Radix]) -> None:
    asm(".section", ".rodata")
    asm(".p2align", 5)
    for radix in {radix.width: radix for radix in radices}.values():
        _vector(asm, bias_label(radix), [radix.bias] * VECTOR_DOUBLES)
        _vector(asm, inverse_base_label(radix), [1 / radix.base] * VECTOR_DOUBLES)
    asm.comment("Weights for a row of a square: 0 under its diagonal, 1/2 on it and 1 above")
    columns = [double // lanes for double in range(VECTOR_DOUBLES)]
    for diagonal in (0, 2):
        weights = (0.5 if column == diagonal else float(column > diagonal) for column in columns)
        _vector(asm, diagonal_label(diagonal), weights)


def source_for_radices(
    lanes: int, min_bits: int, windows: Mapping[Radix, int], truncated: bool = True
) -> str:
    asm = Listing()
    blocks = Blocks(asm, PREFIX)
    asm.line("#if CTEXP_KERNEL_FMA")
    asm(".intel_syntax", "noprefix")
    asm(".text")
    structs: list[list[int | str]] = []
    for radix, window in windows.items():
        layout = Layout(radix, lanes, truncated)
        sizes = [radix.digits, radix.width, min_bits, radix.modulus_bits, window]
        places = [lanes, layout.lead, layout.stride // DOUBLE_BYTES]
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


def source(lanes: int, min_bits: int, windows: Mapping[int, int], truncated: bool = True) -> str:
    """Kernels for moduli from `min_bits` up: one for each size in `windows`, with its window."""
    by_radix = {radix_for(bits): window for bits, window in windows.items()}
    return source_for_radices(lanes, min_bits, by_radix, truncated)
