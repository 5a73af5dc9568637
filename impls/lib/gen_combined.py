"""Prints the mulx/adcx/adox rows of combined.c as a .S file, for the sizes of gen_adx.py.

A row adds x * y to a sum in memory. gen_adx.py keeps its sums in registers across eight rows, which
needs one multiplicand for all eight, and in combined.c every row has its own.
"""

from adx_rows import LOW, MULTIPLIER
from gen_adx import SIZES
from x86_listing import Limbs, Listing

MAX_LIMBS = 256  # combined.c asserts it
SUM, MULTIPLICAND = Limbs("rdi"), Limbs("rsi")
HIGHS = ("r8", "r9")  # the high halves of this product and the last, by turns


def memory_row(asm: Listing, limbs: int) -> str:
    """Emits limb name(t, x, y). The sum is below 2^(64 (limbs + 1)), so the carry fits a limb."""
    assert MULTIPLIER == "rdx", "y arrives where mulx takes it"
    name = f"combined_adx_row_{limbs}"
    with asm.subroutine(name, f"t[{limbs}] += x[{limbs}] * y, returning the carry"):
        asm("xor", "ecx", "ecx")
        for i in range(limbs):
            asm("mulx", HIGHS[i % 2], LOW, MULTIPLICAND[i])
            asm("adcx", LOW, SUM[i])
            if i > 0:
                asm("adox", LOW, HIGHS[(i - 1) % 2])
            asm("mov", SUM[i], LOW)
        asm("mov", "rax", HIGHS[(limbs - 1) % 2])
        asm("adox", "rax", "rcx")
        asm("adcx", "rax", "rcx")
    return name


def source() -> str:
    asm = Listing()
    asm.line("/* Printed by impls/lib/gen_combined.py. */\n#if CTEXP_KERNEL_ADX")
    asm(".intel_syntax noprefix")
    asm(".text")
    rows = {limbs: memory_row(asm, limbs) for limbs in SIZES}
    asm(".section", ".data.rel.ro", '"aw"')
    with asm.symbol("combined_adx_rows", "object", "The row for each number of limbs, or 0."):
        asm(".quad", *(rows.get(limbs, 0) for limbs in range(MAX_LIMBS + 1)))
    asm.line("#endif")
    asm(".section", ".note.GNU-stack", '""', "%progbits")
    return str(asm)


if __name__ == "__main__":
    print(source())
