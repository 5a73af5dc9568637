"""Products of numbers that are spread over the lanes, eight neighbouring digits in a vector.

Row i is digit i of b times all of a. Write i = 8 j + s, and call s the row's shift. To vector k of
the columns, the row adds its digit times the eight digits of a that start at 8 (k - j) - s. Such an
unaligned vector of a is a view. All rows of one shift use the same views, and a block of columns
stays in registers for all eight shifts.

A square takes only the part of each row above the diagonal, doubles the columns and adds the
digits' own squares.

A column has a low and a high half from each of at most n rows, so it is below 2 n B.
"""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from shape import VECTOR_LIMBS, Shape, vectors_for
from spread_carry import SCRATCH, ZERO, Carrier
from vectors import VectorListing, Vectors, even_parts, registers
from x86_listing import LIMB_BYTES

BLOCK = 8  # vectors of columns
PAIRS_LABEL = ".Lpairs"  # the lanes 0, 0, 1, 1, ... 7, 7

_T, _A = Vectors("rsi"), Vectors("rdx")
_FACTORS, _SHIFTED = Vectors("r8"), Vectors("r9")  # b from digit s, and a from digit -s
_SHIFTS_LEFT = "r10"
_LOW, _HIGH, _VIEWS = (registers(first * BLOCK, BLOCK) for first in range(3))
_FACTOR, _HIGH_BELOW = "zmm26", "zmm25"
_ABOVE_DIAGONAL, _EVEN, _ODD = "k1", "k4", "k5"


class _Term(NamedTuple):
    """The part of row 8 j + s in vector k."""

    j: int
    k: int
    crosses_diagonal: bool


@dataclass(frozen=True)
class _Product:
    asm: VectorListing
    shape: Shape
    b: str  # the register with its address
    square: bool

    def emit(self) -> None:
        asm, shape = self.asm, self.shape
        asm.load_digit_mask()
        asm.clear(ZERO, _HIGH_BELOW)
        if self.square:
            self._set_mask(_EVEN, 0x55)
            self._set_mask(_ODD, 0xAA)
        # The first fold's digits are carried here, while the higher blocks keep the core busy.
        carrier = Carrier(asm, vectors_for(shape.fold))
        for block in even_parts(vectors_for(2 * shape.digits), BLOCK):
            asm.comment(f"Vectors {block[0]} to {block[-1]} of the columns")
            self._sum_block(block)
            for k, low, high in zip(block, _LOW, _HIGH, strict=False):
                self._close(k, low, high)
                carrier.take(low)
                asm("vmovdqa64", _T[k], low)

    def _terms(self, block: range, shift: int) -> list[_Term]:
        n, terms = self.shape.digits, []
        for i in range(shift, n, VECTOR_LIMBS):
            first, last = 2 * i + 1 if self.square else i, i + n - 1
            for k in block:
                if first <= last and first // VECTOR_LIMBS <= k <= last // VECTOR_LIMBS:
                    crosses = self.square and k == first // VECTOR_LIMBS
                    terms.append(_Term(i // VECTOR_LIMBS, k, crosses))
        return terms

    def _sum_block(self, block: range) -> None:
        """Sums all rows into a block of columns. Shifts that have the same terms share a loop."""
        asm = self.asm
        asm.clear(*_LOW[: len(block)], *_HIGH[: len(block)])
        for terms, run in itertools.groupby(range(VECTOR_LIMBS), lambda s: self._terms(block, s)):
            if not terms:
                continue
            first, *others = run
            if self.square:
                self._set_mask(_ABOVE_DIAGONAL, 0xFF << (2 * first + 1) % VECTOR_LIMBS)
            asm("lea", _FACTORS.base, f"[{self.b} + {LIMB_BYTES * first}]")
            asm("lea", _SHIFTED.base, f"[{_A.base} - {LIMB_BYTES * first}]")
            with asm.repeat(_SHIFTS_LEFT, 1 + len(others)):
                self._add_rows(block, terms)
                if self.square:
                    asm("kshiftlw", _ABOVE_DIAGONAL, _ABOVE_DIAGONAL, 2)
                asm("add", _FACTORS.base, LIMB_BYTES)
                asm("sub", _SHIFTED.base, LIMB_BYTES)

    def _set_mask(self, mask: str, lanes: int) -> None:
        self.asm("mov", "eax", lanes)
        self.asm("kmovw", mask, "eax")

    def _add_rows(self, block: range, terms: list[_Term]) -> None:
        """Adds the rows of one shift. Each loads at most one view that the row before did not."""
        loaded = set()
        for j, row in itertools.groupby(terms, lambda term: term.j):
            self.asm("vpbroadcastq", _FACTOR, _FACTORS.limb(VECTOR_LIMBS * j))
            for _, k, crosses_diagonal in row:
                view = _VIEWS[(k - j) % BLOCK]
                if k - j not in loaded:
                    loaded.add(k - j)
                    self.asm("vmovdqu64", view, _SHIFTED[k - j])
                mask = f"{{{_ABOVE_DIAGONAL}}}" if crosses_diagonal else ""
                low, high = _LOW[k - block[0]] + mask, _HIGH[k - block[0]] + mask
                self.asm.add_product(low, high, _FACTOR, view)

    def _close(self, k: int, low: str, high: str) -> None:
        """Leaves vector k of the columns in `low`. The high halves belong one column up."""
        asm = self.asm
        asm("valignq", SCRATCH, high, _HIGH_BELOW, VECTOR_LIMBS - 1)
        asm("vmovdqa64", _HIGH_BELOW, high)
        asm("vpaddq", low, low, SCRATCH)
        if self.square:
            digits, squares = _FACTOR, SCRATCH
            asm("vmovdqa64", digits, Vectors(f"rip + {PAIRS_LABEL}")[k % 2])
            asm("vpermq", digits, digits, _A[k // 2])
            asm.clear(squares)
            asm.add_product(f"{squares}{{{_EVEN}}}", f"{squares}{{{_ODD}}}", digits, digits)
            asm.add_up([low, low, squares])


def multiply(asm: VectorListing, shape: Shape) -> None:
    _Product(asm, shape, "rcx", square=False).emit()


def square(asm: VectorListing, shape: Shape) -> None:
    _Product(asm, shape, _A.base, square=True).emit()
