"""The table scan. It loads every entry whole, and the secret masks stay in vector registers."""

from collections.abc import Sequence

from shape import VECTOR_LIMBS, Shape
from vectors import VECTOR_BYTES, VectorListing, Vectors, even_parts, registers
from x86_listing import LIMB_BYTES

PASS = 20  # vectors of an entry that one pass over the table collects

_CHOSEN_FIELD, _NEXT_FIELD, _MARKS_FIELD = range(3)  # the limbs of a madd52_scan
_OR_WITH_AND = 0xF8  # x | y & z, as a truth table


def _entry_limbs(shape: Shape) -> int:
    return (shape.vectors + 1) * VECTOR_LIMBS


def _next_mask(asm: VectorListing, mask: str, marks: str) -> None:
    asm("vpsraq", mask, marks, 63)
    asm("vpaddq", marks, marks, marks)


def gather(asm: VectorListing, shape: Shape) -> None:
    scan, entries = Vectors("rsi"), "rdx"
    chosen, entry, entries_left = Vectors("r8"), Vectors("r9"), "r10"
    marks, mask = registers(PASS, 2)
    asm("mov", chosen.base, scan.limb(_CHOSEN_FIELD))
    for part in even_parts(shape.vectors, PASS):
        kept = dict(zip(part, registers(0, len(part)), strict=True))
        asm.clear(*kept.values())
        if shape.strip:
            asm("vmovdqu64", marks, scan.from_limb(_MARKS_FIELD)[0])
        else:
            asm("vpbroadcastq", marks, scan.limb(_MARKS_FIELD))
        asm("mov", entry.base, scan.limb(_NEXT_FIELD))
        with asm.repeat(entries_left, entries):
            _next_mask(asm, mask, marks)
            for v, register in kept.items():
                asm("vpternlogq", register, mask, entry[v], _OR_WITH_AND)
            asm("add", entry.base, _entry_limbs(shape) * LIMB_BYTES)
        for v, register in kept.items():
            asm("vmovdqa64", chosen[v], register)


class Rider:
    """Emits a table scan inside a reduction of sliced.py. Each strip scans a few entries."""

    _SCAN, _CHOSEN, _ENTRY = Vectors("r8"), Vectors("rax"), Vectors("rdi")

    def __init__(self, asm: VectorListing, shape: Shape, spare: Sequence[str]) -> None:
        self._asm, self._shape = asm, shape
        if len(spare) <= shape.scanned_by_strip:
            raise ValueError(f"{shape} leaves too few registers for the masks of its scan.")
        self._kept, *self._masks = spare[: 1 + shape.scanned_by_strip]

    def begin_strip(self) -> None:
        asm, scan, marks = self._asm, self._SCAN, self._kept
        asm("vmovdqu64", marks, scan.from_limb(_MARKS_FIELD)[0])
        for mask in self._masks:
            _next_mask(asm, mask, marks)
        asm("vmovdqu64", scan.from_limb(_MARKS_FIELD)[0], marks)
        asm("mov", self._CHOSEN.base, scan.limb(_CHOSEN_FIELD))
        asm("mov", self._ENTRY.base, scan.limb(_NEXT_FIELD))
        passed = len(self._masks) * _entry_limbs(self._shape)
        asm("add", scan.limb(_NEXT_FIELD), passed * LIMB_BYTES)

    def scan_digit(self, j: int) -> None:
        """Scans digit j of the current tile, in each of the strip's entries."""
        self._asm("vmovdqa64", self._kept, self._CHOSEN[j])
        for index, mask in enumerate(self._masks):
            entry = self._ENTRY.from_limb(index * _entry_limbs(self._shape))
            self._asm("vpternlogq", self._kept, mask, entry[j], _OR_WITH_AND)
        self._asm("vmovdqa64", self._CHOSEN[j], self._kept)

    def next_tile(self) -> None:
        for pointer in (self._CHOSEN, self._ENTRY):
            self._asm("add", pointer.base, self._shape.strip * VECTOR_BYTES)
