"""Assembles the kernels of kernel.h for one number of lanes.

Read montgomery.py first, then product.py and columns.py. radix.py has the exactness bound.
"""

from collections.abc import Iterable, Mapping

import montgomery
from columns import bias_label, inverse_base_label
from gather import gather
from layout import VECTOR_DOUBLES, Layout
from product import Blocks, diagonal_label
from radix import radix_for
from x86_listing import Listing

PREFIX = "mont_fma"


def _kernel(asm: Listing, blocks: Blocks, layout: Layout) -> list[str]:
    """Emits the functions for one size, and returns their names in the order of kernel.h."""
    radix = layout.radix
    assert not radix.violations(), f"{radix} is not exact: {radix.violations()}"
    set_up, mul, sqr, select, reduce = (
        f"{PREFIX}_{name}_{radix.digits}" for name in ("set_up", "mul", "sqr", "gather", "reduce")
    )
    with asm.subroutine(set_up, "Copies m and m' into the form that the reduction reads"):
        montgomery.set_up(asm, layout)
    with asm.subroutine(mul, "r = a * b / R mod m"):
        montgomery.multiply(asm, blocks, layout)
        asm("jmp", reduce)
    with asm.subroutine(sqr, "r = a * a / R mod m"):
        montgomery.square(asm, blocks, layout)
        asm("jmp", reduce)
    with asm.subroutine(reduce, "r = t / R mod m"):
        montgomery.reduce(asm, blocks, layout)
    with asm.subroutine(select, "r = table[indices]"):
        gather(asm, layout)
    return [set_up, mul, sqr, select]


def _vector(asm: Listing, label: str, values: Iterable[float]) -> None:
    asm.line(f"{label}:")
    asm(".double", *(f"{value:.17e}" for value in values))


def _constants(asm: Listing, layouts: list[Layout]) -> None:
    asm(".section", ".rodata")
    asm(".p2align", 5)
    for radix in {layout.radix.width: layout.radix for layout in layouts}.values():
        _vector(asm, bias_label(radix), [radix.bias] * VECTOR_DOUBLES)
        _vector(asm, inverse_base_label(radix), [1 / radix.base] * VECTOR_DOUBLES)
    asm.comment("Weights for a row of a square: 0 under its diagonal, 1/2 on it and 1 above")
    columns = [double // layouts[0].lanes for double in range(VECTOR_DOUBLES)]
    for diagonal in (0, 2):
        weights = (0.5 if column == diagonal else float(column > diagonal) for column in columns)
        _vector(asm, diagonal_label(diagonal), weights)


def source(lanes: int, min_bits: int, windows: Mapping[int, int]) -> str:
    """Kernels for moduli from `min_bits` up: one for each size in `windows`, with its window."""
    layouts = [Layout(radix_for(bits), lanes) for bits in windows]
    asm = Listing()
    blocks = Blocks(asm, PREFIX)
    asm.line("#if CTEXP_KERNEL_FMA")
    asm(".intel_syntax", "noprefix")
    asm(".text")
    functions = [_kernel(asm, blocks, layout) for layout in layouts]
    blocks.emit_subroutines()
    _constants(asm, layouts)

    asm(".section", ".data.rel.ro", '"aw"')
    with asm.symbol(f"{PREFIX}_kernels", "object", "As struct fma_kernel, ending with 0 digits"):
        for layout, window, names in zip(layouts, windows.values(), functions, strict=True):
            radix = layout.radix
            asm(".quad", radix.digits, radix.width, min_bits, radix.modulus_bits, window)
            asm(".quad", lanes, layout.lead, layout.stride // 8, *names)
        asm(".zero", 12 * 8)
    asm.line("#endif")
    asm(".section", ".note.GNU-stack", '""', "%progbits")
    return str(asm)
