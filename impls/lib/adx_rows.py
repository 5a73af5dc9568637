"""The steps that every ADX kernel is made of.

A *window* is a run of consecutive limbs of a sum, held in registers, lowest first. A *row* adds
one limb times a window's width of limbs to it. The lowest limb is then final, and *retires* from
the window. Its register takes the new top limb, so the window moves up without moving any data.

mulx leaves the flags as they are, adcx uses only CF and adox only OF. A row therefore adds the low
halves of its products on one carry chain and the high halves on another, at the same time.
"""

from collections.abc import Callable, Sequence

from x86_listing import Limbs, Listing

Window = tuple[str, ...]
# Emits step 7, given the result's address, the limbs of T with its carry in CF, and the modulus.
LastStep = Callable[[Listing, Limbs, Sequence[str], Limbs], None]

WINDOW: Window = ("r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15")
MULTIPLIER = "rdx"  # mulx's implicit operand
LOW, HIGH = "rax", "rbx"  # the halves of the latest product
ZERO, ZERO_32 = "rbp", "ebp"

# Where amm_modulus keeps R - m, k0, `precomputed` and k1, in limbs. amm.c asserts them.
NEGATED, K0, PRECOMPUTED, K1 = 264, 528, 530, 531


def advanced(window: Window) -> Window:
    """Returns the window's registers after it has moved up by one limb."""
    return window[1:] + window[:1]


def load(asm: Listing, window: Window, source: Limbs) -> None:
    for i, register in enumerate(window):
        asm("mov", register, source[i])


def store(asm: Listing, target: Limbs, window: Window) -> None:
    for i, register in enumerate(window):
        asm("mov", target[i], register)


def add(asm: Listing, window: Window, source: Limbs) -> None:
    """window += source, with the carry left in CF."""
    for i, register in enumerate(window):
        asm("adc" if i else "add", register, source[i])


def clear_carries(asm: Listing) -> None:
    """Zeroes CF, OF and ZERO, without waiting for the chains before it."""
    asm("xor", ZERO_32, ZERO_32)


def row(
    asm: Listing,
    window: Window,
    multiplicand: Limbs,
    *,
    retire_to: str | None,
    addend: str | None = None,
    first: int = 0,
) -> Window:
    """window += MULTIPLIER * multiplicand[first:] + addend, and the lowest limb retires.

    With B = 2^64 and a width of w, the sum is at most (B^w - 1) + (B - 1)(B^w - 1) + (B - 1),
    which is B^(w+1) - 1: neither chain carries out of the new top limb.
    """
    top, last = window[0], len(window) - 1
    clear_carries(asm)
    if addend:
        asm("adox", window[0], addend)
    if retire_to and first > 0:
        asm("mov", retire_to, window[0])
    for j in range(first, last + 1):
        asm("mulx", top if j == last else HIGH, LOW, multiplicand[j])
        asm("adcx", window[j], LOW)
        if retire_to and j == 0:
            asm("mov", retire_to, window[0])
        if j < last:
            asm("adox", window[j + 1], HIGH)
    if first > last:
        asm("mov", top, ZERO)
    else:
        if first < last:
            asm("adox", top, ZERO)
        asm("adcx", top, ZERO)  # adc would write OF too, which costs 3% on Zen 2.
    return advanced(window)


def opening_row(
    asm: Listing, window: Window, multiplicand: Limbs, *, retire_to: str, first: int = 0
) -> Window:
    """Emits `row` for a window that is still empty, so one carry chain does. `first` is 0 or 1."""
    above = advanced(window)
    asm("mulx", above[first], window[first], multiplicand[first])
    asm("mov", retire_to, 0 if first else window[0])
    for j in range(first + 1, len(window)):
        asm("mulx", above[j], LOW, multiplicand[j])
        asm("add" if j == first + 1 else "adc", window[j], LOW)
    asm("adc", above[-1], 0)
    return above


def reduction_row(
    asm: Listing, window: Window, modulus: Limbs, *, save_quotient_to: str | None = None
) -> Window:
    """Steps 2 to 6 of Algorithm 5: adds the multiple of m that makes the lowest limb zero."""
    asm("mov", MULTIPLIER, window[0])
    asm("imul", MULTIPLIER, modulus[K0])
    if save_quotient_to:
        asm("mov", save_quotient_to, MULTIPLIER)
    return row(asm, window, modulus, retire_to=None)


def two_reduction_rows(asm: Listing, window: Window, modulus: Limbs, *, spare: str) -> Window:
    """Emits two reduction rows, whose second quotient need not wait for the first row.

    Both quotients come from one product: the window times -1/m, mod 2^128.
    """
    asm("mov", MULTIPLIER, window[0])
    asm("mulx", spare, MULTIPLIER, modulus[K0])
    for limb, factor in ((window[0], K1), (window[1], K0)):
        asm("mov", LOW, modulus[factor])
        asm("imul", LOW, limb)
        asm("lea", spare, f"[{spare} + {LOW}]")
    window = row(asm, window, modulus, retire_to=None)
    asm("mov", MULTIPLIER, spare)
    return row(asm, window, modulus, retire_to=None)


def double_and_add_square(asm: Listing, pair: Sequence[str], limb: str) -> None:
    """pair = 2 * pair + limb^2 for two registers. CF and OF carry from one pair to the next."""
    asm("mov", MULTIPLIER, limb)
    asm("mulx", HIGH, LOW, MULTIPLIER)
    for register, half in zip(pair, (LOW, HIGH), strict=True):
        asm("adcx", register, register)
        asm("adox", register, half)


def subtract_modulus_if_carry(
    asm: Listing, result: Limbs, value: Sequence[str], modulus: Limbs
) -> None:
    """Step 7: result = value - (CF ? m : 0) mod R, where `value` lists registers or memory.

    It adds R - m, because adcx keeps the ZF that picks each limb and sbb would not. cmov reads its
    memory operand whatever the condition.
    """
    asm.comment("r = T - m if T >= R, else T")
    asm("sbb", HIGH, HIGH)
    asm("test", HIGH, HIGH)
    for i, limb in enumerate(value):
        asm("mov", LOW, HIGH)
        asm("cmovnz", LOW, modulus[NEGATED + i])
        asm("adcx", LOW, limb)
        asm("mov", result[i], LOW)


def subtract_modulus_unless_below(
    asm: Listing, result: Limbs, value: Sequence[str], modulus: Limbs
) -> None:
    """Step 7 of Algorithm 4. It takes two passes: only the difference tells which to keep."""
    asm.comment("r = T - m if T >= m, else T")
    asm("sbb", HIGH, HIGH)
    for i, limb in enumerate(value):
        asm("mov", LOW, limb)
        asm("sbb" if i else "sub", LOW, modulus[i])
        asm("mov", result[i], LOW)
    # T < 2 m, so a carry implies a borrow. Their sum is zero unless the borrow comes alone.
    asm("adc", HIGH, 0)
    for i, limb in enumerate(value):
        asm("mov", LOW, limb)
        asm("cmovz", LOW, result[i])
        asm("mov", result[i], LOW)
