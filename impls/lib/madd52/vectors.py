"""What all the kernels' generators share: operands, loops, and the two multiply-adds."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from shape import DIGIT_BITS, VECTOR_LIMBS
from x86_listing import LIMB_BYTES, Listing

VECTOR_BYTES = VECTOR_LIMBS * LIMB_BYTES
DIGIT_MASK = "zmm31"  # B - 1 in every lane
MASK_LABEL = ".Ldigit_mask"


def registers(first: int, count: int) -> list[str]:
    return [f"zmm{first + i}" for i in range(count)]


def low_quarter(register: str) -> str:
    return register.replace("zmm", "xmm")


def even_parts(count: int, most: int) -> list[range]:
    """Cuts range(count) into the fewest parts of at most `most`, the longer ones first."""
    parts = -(-count // most)
    cuts = [-(-count * part // parts) for part in range(parts + 1)]
    return list(itertools.starmap(range, itertools.pairwise(cuts)))


@dataclass(frozen=True)
class Vectors:
    """An array of vectors that starts `start` limbs past the address `base`."""

    base: str
    start: int = 0

    def __getitem__(self, index: int) -> str:
        return f"zmmword ptr {self._address(VECTOR_LIMBS * index)}"

    def limb(self, index: int) -> str:
        return f"qword ptr {self._address(index)}"

    def from_limb(self, index: int) -> "Vectors":
        return Vectors(self.base, self.start + index)

    def _address(self, limbs: int) -> str:
        return f"[{self.base} {LIMB_BYTES * (self.start + limbs):+}]"


class VectorListing(Listing):
    def __init__(self) -> None:
        super().__init__()
        self._labels = itertools.count()

    def new_label(self) -> str:
        return f".L{next(self._labels)}"

    @contextmanager
    def repeat(self, counter: str, times: int | str) -> Iterator[None]:
        """Runs its body a public number of times, at least once."""
        top = self.new_label()
        self("mov", counter, times)
        self.line(f"{top}:")
        yield
        self("dec", counter)
        self("jnz", top)

    @contextmanager
    def saving(self, register: str) -> Iterator[None]:
        """Saves a callee-saved register around its body."""
        self("push", register)
        self(".cfi_adjust_cfa_offset", LIMB_BYTES)
        self(".cfi_rel_offset", register, 0)
        yield
        self("pop", register)
        self(".cfi_adjust_cfa_offset", -LIMB_BYTES)
        self(".cfi_restore", register)

    def clear(self, *vectors: str) -> None:
        for vector in vectors:
            self("vpxorq", *[low_quarter(vector)] * 3)

    def load_digit_mask(self) -> None:
        self("vpbroadcastq", DIGIT_MASK, f"qword ptr [rip + {MASK_LABEL}]")

    def add_product(self, low: str, high: str, x: str, y: str) -> None:
        """With p = (x mod B)(y mod B), adds p mod B to `low` and p / B to `high`: each below B."""
        self("vpmadd52luq", low, x, y)
        self("vpmadd52huq", high, x, y)

    def add_up(self, sums: Sequence[str]) -> None:
        """Adds all the registers into the first."""
        for other in sums[1:]:
            self("vpaddq", sums[0], sums[0], other)

    def split(self, digit: str, carry: str, column: str) -> None:
        """Sets carry = column / B, below 2^12, and then digit = column mod B."""
        self("vpsrlq", carry, column, DIGIT_BITS)
        self("vpandq", digit, column, DIGIT_MASK)
