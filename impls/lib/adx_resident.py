"""Kernels for 4 to 8 limbs, where one window spans the whole modulus: straight-line code, no calls.

Each computes the product T, reduces T's low limbs in the window, and adds T's high limbs back.
"""

from collections.abc import Callable

from adx_rows import (
    MULTIPLIER,
    WINDOW,
    LastStep,
    Window,
    add,
    clear_carries,
    double_and_add_square,
    load,
    opening_row,
    reduction_row,
    row,
    store,
    two_reduction_rows,
)
from x86_listing import Limbs, Listing

MAX_LIMBS = len(WINDOW)

RESULT, A, MODULUS = Limbs("rdi"), Limbs("rsi"), Limbs("rcx")
B = RESULT  # b borrows the result's register until the product is done
SPARE = ("rbp", RESULT.register)
T = Limbs("rsp")
SAVED_RESULT = T[2 * MAX_LIMBS]
FRAME_LIMBS = 2 * MAX_LIMBS + 1

# Emits the reduction of T, whose low limbs are in the window and other `rows` limbs in memory.
Reduction = Callable[[Listing, Window, int], None]


def multiplication(
    asm: Listing, name: str, summary: str, limbs: int, rows: int, reduce: Reduction
) -> None:
    """void name(r, a, b, modulus), where b has `rows` limbs."""
    with asm.function(name, summary, FRAME_LIMBS):
        asm("mov", SAVED_RESULT, RESULT.register)
        asm("mov", B.register, "rdx")

        asm.comment("T = a * b")
        window = WINDOW[:limbs]
        for i in range(rows):
            asm("mov", MULTIPLIER, B[i])
            window = (row if i else opening_row)(asm, window, A, retire_to=T[i])
        store(asm, T + limbs, window[-rows:])
        window = window[-rows:] + window[:-rows]
        load(asm, window[:rows], T)

        asm("mov", RESULT.register, SAVED_RESULT)
        reduce(asm, window, rows)


def squaring(asm: Listing, name: str, summary: str, limbs: int, reduce: Reduction) -> None:
    """void name(r, a, modulus)."""
    with asm.function(name, summary, FRAME_LIMBS):
        asm("mov", MODULUS.register, "rdx")

        asm.comment("T = the products a[i] * a[j] with i < j")
        window = WINDOW[:limbs]
        for i in range(limbs):
            asm("mov", MULTIPLIER, A[i])
            window = (row if i else opening_row)(asm, window, A, retire_to=T[i], first=i + 1)
        store(asm, T + limbs, window)

        asm.comment("T = 2 T + the squares a[i]^2")
        load(asm, window, T)
        clear_carries(asm)
        asm("mov", SAVED_RESULT, RESULT.register)
        places = window + SPARE * limbs  # The high limbs pass through the spare registers.
        for i in range(0, 2 * limbs, 2):
            high = slice(max(i, limbs), i + 2)
            load(asm, places[high], T + high.start)
            double_and_add_square(asm, places[i : i + 2], A[i // 2])
            store(asm, T + high.start, places[high])
        asm("mov", RESULT.register, SAVED_RESULT)

        reduce(asm, window, limbs)


def word_by_word(
    asm: Listing, window: Window, rows: int, *, last_step: LastStep, paired: bool
) -> None:
    """The reduction of Algorithms 4 and 5. If `paired`, it finds two quotients at a time."""
    asm.comment(f"T = (T + q * m) / 2^{64 * rows}")
    pairs = rows // 2 if paired else 0
    for _ in range(pairs):
        window = two_reduction_rows(asm, window, MODULUS, spare=A.register)
    for _ in range(rows - 2 * pairs):
        window = reduction_row(asm, window, MODULUS)
    add(asm, window[-rows:], T + len(window))
    last_step(asm, RESULT, window, MODULUS)
