"""Prints the kernels for two exponentiations, with two digits of each in a vector."""

from kernels import source

MIN_BITS = 193  # the scalar kernels are faster below
WINDOWS = {512: 4, 768: 5, 1024: 5, 1536: 5, 2048: 5, 3072: 5, 4096: 5}

if __name__ == "__main__":
    print(source(2, MIN_BITS, WINDOWS))
