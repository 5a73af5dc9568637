"""Prints the AArch64 routines of amm_umulh.c as a .S file, on mul, umulh and adcs.

A strip is 1, 2, 4 or 8 rows of a product. Its multipliers stay in registers, and so does a window
of as many limbs of the sum, which moves up one limb for each limb of the multiplicand.

Every jump and address depends on the lengths alone. The routines follow AAPCS64, need only
Armv8.0, and leave x18 to the platform.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from listing import Listing

WIDTHS = (1, 2, 4, 8)  # amm_umulh.c lists them too

# The arguments, in their order. The third is a count, and the fourth depends on the routine.
SUM, SOURCE, COUNT, FOURTH, CARRY = "x0", "x1", "x2", "x3", "x4"
FACTOR, PART, TOP, STORED = "x5", "x6", "x7", "x8"
_OTHERS = [f"x{number}" for number in (*range(9, 18), *range(19, 27))]
_FIRST_SAVED = _OTHERS.index("x19")


@contextmanager
def routine(
    asm: Listing, name: str, summary: str, width: int, scratch_bytes: int = 0
) -> Iterator[tuple[list[str], list[str]]]:
    """Yields `width` registers for the window and as many for multipliers. Scratch is at sp."""
    used = _OTHERS[: 2 * width]
    saved = used[_FIRST_SAVED:]
    frame = -(-(scratch_bytes + 8 * len(saved)) // 16) * 16
    with asm.subroutine(f"amm_umulh_{name}_{width}", summary):
        if frame:
            asm("sub", "sp", "sp", frame)
            asm(".cfi_adjust_cfa_offset", frame)
        transfer(asm, "st", saved, "sp", scratch_bytes)
        for i, register in enumerate(saved):
            asm(".cfi_rel_offset", register, scratch_bytes + 8 * i)
        yield used[:width], used[width:]
        transfer(asm, "ld", saved, "sp", scratch_bytes)
        for register in saved:
            asm(".cfi_restore", register)
        if frame:
            asm("add", "sp", "sp", frame)
            asm(".cfi_adjust_cfa_offset", -frame)


@contextmanager
def repeated(asm: Listing) -> Iterator[None]:
    """Runs the body COUNT times, which may be 0, without touching the flags."""
    asm("cbz", COUNT, "2f")
    asm.line("1:")
    yield
    asm("sub", COUNT, COUNT, 1)
    asm("cbnz", COUNT, "1b")
    asm.line("2:")


def transfer(asm: Listing, kind: str, registers: Sequence[str], base: str, offset: int = 0) -> None:
    """Loads ("ld") or stores ("st") neighbouring limbs."""
    for i in range(0, len(registers), 2):
        pair = registers[i : i + 2]
        asm(kind + ("p" if len(pair) == 2 else "r"), *pair, f"[{base}, {offset + 8 * i}]")


def add_low_halves(
    asm: Listing, window: Sequence[str], row: Sequence[str], x: str, top: str
) -> None:
    for i, (limb, y) in enumerate(zip(window, row, strict=True)):
        asm("mul", PART, x, y)
        asm("adcs" if i else "adds", limb, limb, PART)
    asm("adc", top, "xzr", "xzr")


def add_high_halves(
    asm: Listing,
    into: Sequence[str],
    window: Sequence[str],
    row: Sequence[str],
    x: str,
    carry: bool,
) -> None:
    """Sets `into` to `window` plus the high halves, and plus the carry flag if `carry` is set."""
    for i, (result, limb, y) in enumerate(zip(into, window, row, strict=True)):
        asm("umulh", PART, x, y)
        asm("adcs" if i or carry else "adds", result, limb, PART)


def slide(asm: Listing, window: Sequence[str], row: Sequence[str]) -> None:
    """For COUNT limbs x of SOURCE: adds x * row and a limb of SUM to the window, and writes its
    lowest limb back. With B = 2^64 and w rows, that is at most B^(w + 1) - 1."""
    with repeated(asm):
        asm("ldr", FACTOR, f"[{SOURCE}]", 8)
        asm("ldr", STORED, f"[{SUM}]")
        add_low_halves(asm, window, row, FACTOR, TOP)
        asm("adds", STORED, STORED, window[0])
        asm("str", STORED, f"[{SUM}]", 8)
        add_high_halves(asm, window, [*window[1:], TOP], row, FACTOR, carry=True)


def finish(asm: Listing, window: Sequence[str], spare: Sequence[str]) -> None:
    """Adds the window and CARRY, which is 0 or 1, to SUM, and returns the new carry."""
    transfer(asm, "ld", spare, SUM)
    asm("cmp", CARRY, 1)
    for limb, stored in zip(window, spare, strict=True):
        asm("adcs", limb, limb, stored)
    transfer(asm, "st", window, SUM)
    asm("adc", "x0", "xzr", "xzr")


def product_strip(asm: Listing, w: int) -> None:
    summary = f"(t, x, n, y, carry): t[n + {w}] += x[n] * y[{w}] + carry * 2^(64 n)"
    with routine(asm, "product", summary, w) as (window, row):
        transfer(asm, "ld", row, FOURTH)
        for limb in window:
            asm("mov", limb, "xzr")
        slide(asm, window, row)
        finish(asm, window, row)


def reduction_strip(asm: Listing, w: int) -> None:
    summary = f"(t, m, n, k0, carry): t[n + {w}] += m[n] * q + carry * 2^(64 n), so t[{w}] = 0"
    with routine(asm, "reduction", summary, w, scratch_bytes=8 * w) as (window, row):
        asm.comment("Finds q on the lowest limbs of m. The zeros are not written.")
        transfer(asm, "ld", window, SUM)
        transfer(asm, "ld", row, SOURCE)
        for i in range(w):
            asm("mul", FACTOR, window[0], FOURTH)
            asm("str", FACTOR, f"[sp, {8 * i}]")
            add_low_halves(asm, window, row, FACTOR, TOP)
            add_high_halves(asm, window, [*window[1:], TOP], row, FACTOR, carry=False)
        asm.comment("Multiplies the rest of m by q.")
        transfer(asm, "ld", row, "sp")
        asm("add", SUM, SUM, 8 * w)
        asm("add", SOURCE, SOURCE, 8 * w)
        asm("sub", COUNT, COUNT, w)
        slide(asm, window, row)
        finish(asm, window, row)


def triangle(asm: Listing, w: int) -> None:
    summary = f"(t, a): t[{2 * w}] = the sum of a[i] * a[j] * 2^(64 (i + j)) over i < j < {w}"
    with routine(asm, "triangle", summary, w) as (window, a):
        transfer(asm, "ld", a, SOURCE)
        for limb in window[1:]:
            asm("mov", limb, "xzr")
        for i in range(w - 1):  # Row i reaches from limb 2 i + 1 to a new limb, i + w.
            limbs = [window[k % w] for k in range(2 * i + 1, i + w + 1)]
            add_low_halves(asm, limbs[:-1], a[i + 1 :], a[i], limbs[-1])
            add_high_halves(asm, limbs[1:], limbs[1:], a[i + 1 :], a[i], carry=False)
            transfer(asm, "st", limbs[:2], SUM, 8 * (2 * i + 1))
        for end in (0, 2 * w - 1):
            transfer(asm, "st", ["xzr"], SUM, 8 * end)


def diagonal(asm: Listing) -> None:
    low, high, below, doubled_low, doubled_high = _OTHERS[:5]
    summary = "(t, a, n): t[2 n] = 2 t + the sum of a[i]^2 * 2^(128 i)"
    with asm.subroutine("amm_umulh_diagonal", summary):
        asm("adds", below, "xzr", "xzr")
        with repeated(asm):
            asm("ldr", FACTOR, f"[{SOURCE}]", 8)
            asm("ldp", low, high, f"[{SUM}]")
            asm("extr", doubled_low, low, below, 63)
            asm("extr", doubled_high, high, low, 63)
            asm("mov", below, high)
            for half, limb in (("mul", doubled_low), ("umulh", doubled_high)):
                asm(half, PART, FACTOR, FACTOR)
                asm("adcs", limb, limb, PART)
            asm("stp", doubled_low, doubled_high, f"[{SUM}]", 16)


def subtraction(asm: Listing) -> None:
    modulus, mask = FOURTH, CARRY
    summary = (
        "(r, t, n, m, mask): r[n] = t[n] - (m[n] & mask), and returns 1 if that is not negative"
    )
    with asm.subroutine("amm_umulh_subtract", summary):
        asm("cmp", "xzr", "xzr")
        with repeated(asm):
            asm("ldr", STORED, f"[{SOURCE}]", 8)
            asm("ldr", PART, f"[{modulus}]", 8)
            asm("and", PART, PART, mask)
            asm("sbcs", STORED, STORED, PART)
            asm("str", STORED, f"[{SUM}]", 8)
        asm("adc", "x0", "xzr", "xzr")


def source() -> str:
    asm = Listing()
    asm.line("/* Printed by impls/lib/gen_umulh.py. */")
    asm.line("#if CTEXP_KERNEL_UMULH")
    asm(".text")
    for width in WIDTHS:
        product_strip(asm, width)
        reduction_strip(asm, width)
        triangle(asm, width)
    diagonal(asm)
    subtraction(asm)
    asm.line("#endif")
    asm(".section", ".note.GNU-stack", '""', "%progbits")
    return str(asm)


if __name__ == "__main__":
    print(source())
