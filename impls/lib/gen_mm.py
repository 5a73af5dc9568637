"""Prints the mulx/adcx/adox kernels of Gueron's Algorithm 4 as a .S file.

They are those of gen_adx.py, whose tiles they call, up to the last step. That step is therefore all
that a comparison of the two measures. mm_portable is their twin in C.
"""

from adx_module import module, word_by_word_kernel
from adx_rows import subtract_modulus_unless_below
from gen_adx import SIZES
from x86_listing import Listing

if __name__ == "__main__":
    asm = Listing()
    with module(asm, "gen_mm.py", "mm_adx_kernels") as kernels:
        for limbs in SIZES:
            kernels[limbs] = word_by_word_kernel(asm, "mm", limbs, subtract_modulus_unless_below)
    print(asm)
