"""Kernels for any multiple of 8 limbs, as calls of a few shared subroutines.

A *tile* multiplies w limbs by w limbs in w rows, after which the window has moved up by w limbs
and its registers are back in order. A *strip* takes the same w multipliers across a whole operand,
tile by tile, without the window leaving its registers. w is 8, or 4 for the last strip of a
half-size operand. All sizes share the tiles, which keeps them in the decoded-instruction cache.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from adx_rows import (
    LOW,
    MULTIPLIER,
    WINDOW,
    LastStep,
    Window,
    clear_carries,
    double_and_add_square,
    load,
    reduction_row,
    row,
    store,
)
from x86_listing import Limbs, Listing

FULL, NARROW = len(WINDOW), len(WINDOW) // 2

# A tile's arguments. It moves MULTIPLICAND and SUM on to the next tile of the strip.
MULTIPLIERS, MULTIPLICAND, SUM = Limbs("rcx"), Limbs("rsi"), Limbs("rdi")


@dataclass(frozen=True)
class Frame:
    """The stack frame: one strip's quotients, four saved words, and the product T."""

    limbs: int

    quotients = Limbs("rsp")
    saved = quotients + FULL
    result, a, modulus, carry = saved[0], saved[1], saved[2], saved[3]
    t = saved + 4

    @property
    def size(self) -> int:
        return self.t.start + 2 * self.limbs


# Emits the reduction of T in the frame. T has `rows` limbs more than the modulus.
Reduction = Callable[[Listing, Frame, int], None]


def _tile_name(kind: str, width: int) -> str:
    return f"amm_adx_tile_{kind}_{width}"


def _advance(asm: Listing, pointer: Limbs, limbs: int) -> None:
    asm("lea", pointer.register, (pointer + limbs).address)


def tiles(asm: Listing) -> None:
    """Emits the tiles. Each writes its retired limbs to `sum`, except `reduce`, whose are 0."""
    for width in (FULL, NARROW):
        _tile(asm, "set", width, "window += multipliers * multiplicand")
        _tile(asm, "add", width, "window += multipliers * multiplicand + sum")
        _tile(asm, "reduce", width, "window += q * multiplicand, with q left in multipliers")
    _tile(asm, "triangle", FULL, "window += multipliers[i] * multiplicand[j] for i < j")

    with asm.subroutine(_tile_name("diagonal", FULL), "sum = 2 sum + multiplicand[i]^2"):
        pair = WINDOW[:2]
        for i in range(FULL):
            load(asm, pair, SUM + 2 * i)
            double_and_add_square(asm, pair, MULTIPLICAND[i])
            store(asm, SUM + 2 * i, pair)
        _advance(asm, MULTIPLICAND, FULL)
        _advance(asm, SUM, 2 * FULL)


def _tile(asm: Listing, kind: str, width: int, summary: str) -> None:
    with asm.subroutine(_tile_name(kind, width), summary):
        window = WINDOW[:width]
        for i in range(width):
            if kind == "reduce":
                window = reduction_row(asm, window, MULTIPLICAND, save_quotient_to=MULTIPLIERS[i])
            else:
                asm("mov", MULTIPLIER, MULTIPLIERS[i])
                addend = SUM[i] if kind == "add" else None
                first = i + 1 if kind == "triangle" else 0
                window = row(
                    asm, window, MULTIPLICAND, retire_to=SUM[i], addend=addend, first=first
                )
        _advance(asm, MULTIPLICAND, width)
        _advance(asm, SUM, width)


def multiplication(
    asm: Listing, name: str, summary: str, limbs: int, rows: int, reduce: Reduction
) -> None:
    """void name(r, a, b, modulus), where b has `rows` limbs."""
    frame = Frame(limbs)
    with asm.function(name, summary, frame.size):
        asm("mov", frame.result, "rdi")
        asm("mov", frame.a, "rsi")
        asm("mov", frame.modulus, "rcx")
        asm("mov", MULTIPLIERS.register, "rdx")

        for start, window in _strips(rows):
            asm.comment(f"T += a * b[{start}:{start + len(window)}]")
            asm("mov", MULTIPLICAND.register, frame.a)
            _product_strip(asm, window, frame.t + start, "set", limbs, fresh=start == 0)
        reduce(asm, frame, rows)


def squaring(asm: Listing, name: str, summary: str, limbs: int, reduce: Reduction) -> None:
    """void name(r, a, modulus)."""
    frame = Frame(limbs)
    with asm.function(name, summary, frame.size):
        asm("mov", frame.result, "rdi")
        asm("mov", frame.a, "rsi")
        asm("mov", frame.modulus, "rdx")
        asm("mov", MULTIPLIERS.register, "rsi")

        for start, window in _strips(limbs):
            asm.comment(f"T += a[i] * a[j] for {start} <= i < {start + FULL} and i < j")
            asm("mov", MULTIPLICAND.register, MULTIPLIERS.register)
            target = frame.t + 2 * start
            _product_strip(asm, window, target, "triangle", limbs - start, fresh=start == 0)

        asm.comment("T = 2 T + the squares a[i]^2")
        asm("mov", MULTIPLICAND.register, frame.a)
        asm("lea", SUM.register, frame.t.address)
        clear_carries(asm)
        for _ in range(limbs // FULL):
            asm("call", _tile_name("diagonal", FULL))
        reduce(asm, frame, limbs)


def _strips(rows: int) -> Iterator[tuple[int, Window]]:
    """Yields each strip's first row and its window."""
    for start in range(0, rows, FULL):
        yield start, WINDOW[: min(FULL, rows - start)]


def call_tiles(asm: Listing, first: str, others: str, width: int, limbs: int) -> None:
    """Calls tiles across `limbs` limbs of the multiplicand: one of kind `first`, then `others`."""
    for column in range(0, limbs, width):
        asm("call", _tile_name(others if column else first, width))


def _product_strip(
    asm: Listing, window: Window, target: Limbs, first_tile: str, limbs: int, *, fresh: bool
) -> None:
    """Adds a strip to `limbs` limbs of `target`, which count as zero if `fresh`, and stores the
    strip's top limbs above them."""
    asm("lea", SUM.register, target.address)
    if fresh:
        for register in window:
            asm("xor", register, register)
    else:
        load(asm, window, SUM)
    call_tiles(asm, first_tile, "set" if fresh else "add", len(window), limbs)
    store(asm, SUM, window)
    _advance(asm, MULTIPLIERS, len(window))


def word_by_word(asm: Listing, frame: Frame, rows: int, *, last_step: LastStep) -> None:
    """Clears T's low `rows` limbs with a multiple of m, and writes the rest to the result."""
    asm("lea", MULTIPLIERS.register, frame.quotients.address)
    for start, window in _strips(rows):
        asm.comment(f"T += q[{start}:{start + len(window)}] * m")
        asm("mov", MULTIPLICAND.register, frame.modulus)
        asm("lea", SUM.register, (frame.t + start).address)
        load(asm, window, SUM)
        call_tiles(asm, "reduce", "add", len(window), frame.limbs)

        # The window now lies over the limbs of T that the previous strip carried into.
        if start:
            asm("neg", frame.carry)
        for i, register in enumerate(window):
            asm("adc" if start or i else "add", register, SUM[i])
        if start + len(window) < rows:
            asm("sbb", LOW, LOW)
            asm("mov", frame.carry, LOW)
            store(asm, SUM, window)

    result, modulus = SUM, MULTIPLICAND
    asm("mov", result.register, frame.result)
    asm("mov", modulus.register, frame.modulus)
    in_memory = [frame.t[rows + i] for i in range(frame.limbs - len(window))]
    last_step(asm, result, [*in_memory, *window], modulus)
