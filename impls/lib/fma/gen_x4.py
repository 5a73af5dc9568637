"""Prints the kernels for four exponentiations, with one digit of each in a vector."""

from kernels import source

MIN_BITS = 2
WINDOWS = {256: 4, 512: 4, 768: 5, 1024: 5, 1536: 4, 2048: 5, 3072: 5, 4096: 5, 6144: 5, 8192: 5}

if __name__ == "__main__":
    print(source(4, MIN_BITS, WINDOWS))
