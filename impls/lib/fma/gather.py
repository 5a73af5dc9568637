"""Reads one table entry for each lane, by reading all the entries and masking."""

from itertools import pairwise

from layout import VECTOR_BYTES, Layout
from x86_listing import Listing

RESULT, TABLE, ENTRIES, INDICES = "rdi", "rsi", "rdx", "rcx"
ENTRY, REMAINING = "r8", "rax"
MAX_KEPT = 11  # the most vectors of the result that one pass keeps in registers, from ymm0 up
MASKED, MASK, WANTED, CURRENT, MINUS_ONE = (f"ymm{MAX_KEPT + i}" for i in range(5))


def gather(asm: Listing, layout: Layout) -> None:
    asm("vmovdqu", WANTED, f"[{INDICES}]")
    asm("vpcmpeqq", MINUS_ONE, MINUS_ONE, MINUS_ONE)
    passes = -(-layout.vectors // MAX_KEPT)
    for start, stop in pairwise(layout.vectors * i // passes for i in range(passes + 1)):
        _scan(asm, layout, range(start, stop))
    asm("vzeroupper")


def _scan(asm: Listing, layout: Layout, vectors: range) -> None:
    kept = {f"ymm{slot}": vector * VECTOR_BYTES for slot, vector in enumerate(vectors)}
    asm.comment(f"vectors {vectors[0]} to {vectors[-1]} of every entry")
    for register in (*kept, CURRENT):
        asm("vpxor", register, register, register)
    asm("mov", ENTRY, TABLE)
    asm("mov", REMAINING, ENTRIES)
    asm.line("1:")
    asm("vpcmpeqq", MASK, CURRENT, WANTED)
    asm("vpsubq", CURRENT, CURRENT, MINUS_ONE)
    for register, offset in kept.items():
        asm("vpand", MASKED, MASK, f"[{ENTRY} + {offset}]")
        asm("vpor", register, register, MASKED)
    asm("add", ENTRY, layout.stride)
    asm("dec", REMAINING)
    asm("jnz", "1b")
    for register, offset in kept.items():
        asm("vmovdqa", f"[{RESULT} + {offset}]", register)
