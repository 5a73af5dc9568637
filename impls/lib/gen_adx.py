"""Prints the mulx/adcx/adox kernels of amm.h as a .S file.

They are Gueron's word-by-word Almost Montgomery Multiplication (Efficient Software Implementations
of Modular Exponentiation, Algorithm 5), with R = 2^(64 n):

    T = a * b                                  step 1
    for each limb of b:                        steps 2 to 6
        q = T * k0 mod 2^64
        T = (T + q * m) / 2^64
    r = T - m if T >= R, else T                step 7

No kernel has a conditional jump, and every address is an argument or rsp plus a constant. The
result is written last, so it may alias an operand. amm_portable.c is their twin in C.

Read adx_rows.py first, then adx_resident.py (8 limbs) and adx_tiled.py (the other sizes).
"""

import adx_resident
import adx_tiled
from x86_listing import Listing

SIZES = (8, 16, 24, 32, 48, 64)


def kernel(asm: Listing, limbs: int) -> tuple[str, str, str]:
    """Emits one size's functions, and returns their names in the order of amm_kernel."""
    mul, sqr, half_mul = (f"amm_adx_{name}_{limbs}" for name in ("mul", "sqr", "half_mul"))

    for name, rows in ((mul, limbs), (half_mul, limbs // 2)):
        formula = f"r[{limbs}] = a[{limbs}] * b[{rows}] / 2^{64 * rows} mod m[{limbs}]"
        if limbs == adx_resident.LIMBS:
            adx_resident.multiplication(asm, name, formula, rows)
        else:
            adx_tiled.multiplication(asm, name, formula, limbs, rows)

    formula = f"r[{limbs}] = a[{limbs}]^2 / 2^{64 * limbs} mod m[{limbs}]"
    if limbs == adx_resident.LIMBS:
        adx_resident.squaring(asm, sqr, formula)
    else:
        adx_tiled.squaring(asm, sqr, formula, limbs)
    return mul, sqr, half_mul


def source() -> str:
    asm = Listing()
    asm.line("/* Printed by impls/lib/gen_adx.py. */")
    asm.line("#if CTEXP_KERNEL_ADX")
    asm(".intel_syntax noprefix")
    asm(".text")
    adx_tiled.tiles(asm)
    functions = {limbs: kernel(asm, limbs) for limbs in SIZES}

    asm(".section", ".data.rel.ro", '"aw"')
    with asm.symbol("amm_adx_kernels", "object", "What amm_kernel_for searches."):
        for limbs, names in functions.items():
            asm(".quad", limbs, *names)
        asm(".quad", 0, 0, 0, 0)
    asm.line("#endif")
    asm(".section", ".note.GNU-stack", '""', "%progbits")
    return str(asm)


if __name__ == "__main__":
    print(source())
