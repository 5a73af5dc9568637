"""Prints the kernels for one exponentiation, with four neighbouring digits in a vector."""

from kernels import source

MIN_BITS = 513  # the scalar kernels are faster below
WINDOWS = {768: 5, 1024: 5, 1280: 5, 1536: 5, 2048: 5, 2560: 5, 3072: 5, 4096: 5, 6144: 6, 8192: 6}

if __name__ == "__main__":
    print(source(1, MIN_BITS, WINDOWS))
