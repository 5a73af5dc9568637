"""Assembles the kernels of kernel.h.

Read shape.py first. Then spread_fold.py, spread_product.py and spread_carry.py are for one or two
exponentiations, and sliced.py is for eight. scan.py is the table scan. README.md explains the
terms.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

import scan
import sliced
import spread_fold
import spread_product
from shape import DIGIT_BITS, VECTOR_LIMBS, Shape
from vectors import MASK_LABEL, VectorListing

_Emitter = Callable[[VectorListing, Shape], None]
_SIZE_FIELDS = 7  # before the functions of a madd52_kernel

# Each function's name in kernel.h, in that order, and its emitters for the two layouts.
_JOBS: dict[str, tuple[_Emitter | None, _Emitter]] = {
    "mul": (spread_product.multiply, sliced.multiply),
    "sqr": (spread_product.square, sliced.square),
    "reduce": (spread_fold.reduce, sliced.reduce),
    "gather": (scan.gather, scan.gather),
    "reduce_and_scan": (None, sliced.reduce_and_scan),
}


def _functions(asm: VectorListing, shape: Shape) -> list[str]:
    """Emits the functions for one size, and returns what its struct has for each."""
    symbols = []
    for job, (for_spread, for_sliced) in _JOBS.items():
        emit = for_sliced if shape.strip else for_spread
        symbols.append(f"madd52_ifma_{job}_{shape.digits}" if emit else "0")
        if emit:
            with asm.subroutine(symbols[-1], f"{job} for {shape}"), asm.saving("rbx"):
                emit(asm, shape)
                asm("vzeroupper")
    return symbols


def _constants(asm: VectorListing) -> None:
    asm(".section", ".rodata")
    asm(".p2align", 6)
    for label, values in (
        (spread_product.PAIRS_LABEL, [lane // 2 for lane in range(2 * VECTOR_LIMBS)]),
        (MASK_LABEL, [(1 << DIGIT_BITS) - 1]),
    ):
        asm.line(f"{label}:")
        asm(".quad", *map(hex, values))


def _struct(asm: VectorListing, bits: range, shape: Shape, functions: Iterable[str]) -> None:
    sizes = [shape.digits, shape.vectors, shape.step, bits[0], bits[-1], shape.window]
    asm(".quad", *sizes, shape.strips * shape.scanned_by_strip, *functions)


def _uses(min_bits: int, shapes: Sequence[Shape]) -> Iterator[tuple[range, Shape]]:
    """Yields the sizes that each shape serves."""
    first = min_bits
    for shape in shapes:
        end = shape.modulus_bits + 1
        if first < end:
            yield range(first, end), shape
        first = max(first, end)


def source(min_bits: int, shapes: Sequence[Shape]) -> str:
    """Returns a .S file with the kernels for moduli from `min_bits` up."""
    uses = list(_uses(min_bits, shapes))
    shapes = [shape for _, shape in uses]
    asm = VectorListing()
    asm.line("#if CTEXP_KERNEL_IFMA")
    asm(".intel_syntax", "noprefix")
    asm(".text")
    functions = {shape: _functions(asm, shape) for shape in shapes}
    _constants(asm)
    asm.line("#endif")

    asm(".section", ".data.rel.ro", '"aw"')
    with asm.symbol("madd52_kernels", "object", "Each is a struct madd52_kernel."):
        asm.line("#if CTEXP_KERNEL_IFMA")
        for bits, shape in uses:
            _struct(asm, bits, shape, functions[shape])
        asm.line("#elif CTEXP_VALGRIND_TWIN")
        for bits, shape in uses:
            _struct(asm, bits, shape, (f"madd52_portable_{job}" for job in _JOBS))
        asm.line("#endif")
        asm(".fill", _SIZE_FIELDS + len(_JOBS), 8, 0)
    asm(".section", ".note.GNU-stack", '""', "%progbits")
    return str(asm)
