"""Puts products and reductions together into kernels, and kernels into a .S file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import adx_resident
import adx_tiled
from adx_rows import LastStep
from x86_listing import Listing

# The functions of an amm_kernel, in its order. NULL stands for one that it lacks.
Kernel = tuple[str, str, str]
NULL = "0"


@dataclass(frozen=True)
class Arithmetic:
    """One reduction in two versions: for adx_resident.py (up to 8 limbs) and for adx_tiled.py."""

    prefix: str
    resident: adx_resident.Reduction
    tiled: adx_tiled.Reduction

    def multiplication(self, asm: Listing, kind: str, limbs: int, rows: int, shift: int) -> str:
        """Emits a multiplication that divides by 2^(64 shift), and returns its name."""
        name = f"{self.prefix}_adx_{kind}_{limbs}"
        formula = f"r[{limbs}] = a[{limbs}] * b[{rows}] / 2^{64 * shift} mod m[{limbs}]"
        if limbs <= adx_resident.MAX_LIMBS:
            adx_resident.multiplication(asm, name, formula, limbs, rows, self.resident)
        else:
            adx_tiled.multiplication(asm, name, formula, limbs, rows, self.tiled)
        return name

    def squaring(self, asm: Listing, limbs: int, shift: int) -> str:
        name = f"{self.prefix}_adx_sqr_{limbs}"
        formula = f"r[{limbs}] = a[{limbs}]^2 / 2^{64 * shift} mod m[{limbs}]"
        if limbs <= adx_resident.MAX_LIMBS:
            adx_resident.squaring(asm, name, formula, limbs, self.resident)
        else:
            adx_tiled.squaring(asm, name, formula, limbs, self.tiled)
        return name


def word_by_word_kernel(
    asm: Listing,
    prefix: str,
    limbs: int,
    last_step: LastStep,
    *,
    half_size: bool = False,
    paired: bool = False,
) -> Kernel:
    """Emits Gueron's Algorithm 4 or 5, which differ in their last step."""
    arithmetic = Arithmetic(
        prefix,
        partial(adx_resident.word_by_word, last_step=last_step, paired=paired),
        partial(adx_tiled.word_by_word, last_step=last_step),
    )
    mul = arithmetic.multiplication(asm, "mul", limbs, limbs, limbs)
    half = (limbs + 1) // 2
    half_mul = arithmetic.multiplication(asm, "half_mul", limbs, half, half) if half_size else NULL
    return mul, arithmetic.squaring(asm, limbs, limbs), half_mul


@contextmanager
def module(asm: Listing, generator: str, table: str) -> Iterator[dict[int, Kernel]]:
    """Wraps the body's code into a .S file, which ends with an amm_sized_kernel list named `table`.

    The body adds its kernels to the yielded dictionary, by their number of limbs.

    A build without CTEXP_KERNEL_ADX gets an empty list, in directives that any target accepts.
    """
    kernels: dict[int, Kernel] = {}
    asm.line(f"/* Printed by impls/lib/{generator}. */")
    asm.line("#if CTEXP_KERNEL_ADX")
    asm(".intel_syntax noprefix")
    asm(".text")
    yield kernels
    asm.line("#endif")

    asm(".section", ".data.rel.ro", '"aw"')
    with asm.symbol(table, "object", "What amm_find searches."):
        asm.line("#if CTEXP_KERNEL_ADX")
        for limbs, names in kernels.items():
            asm(".quad", limbs, *names)
        asm.line("#endif")
        asm(".quad", 0, 0, 0, 0)
    asm(".section", ".note.GNU-stack", '""', "%progbits")
