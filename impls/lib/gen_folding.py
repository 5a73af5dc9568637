"""Prints the mulx/adcx/adox kernels of folding.h as a .S file: Gueron's Algorithm 6.

The product, the rows and the last subtraction are those of gen_adx.py, so a comparison of the two
measures the reduction alone. With a modulus of 4 s limbs:

    T = a * b                                  step 1
    T = T[:6s] + T[6s:] * M1, carrying cf1     steps 3 to 5
    T = T[:5s] + T[5s:] * M2, carrying cf2     steps 6 to 8
    T = (T + Q * m)[s:], carrying cf3          steps 9 to 13
    T = T + Tab[4 cf1 + 2 cf2 + cf3]           step 14
    r = T - m if that carried, else T          step 15

No kernel has a conditional jump. The carries pick an offset within each cache line of Tab, and no
other address. folding.c has their twin in C.
"""

import adx_resident
import adx_tiled
from adx_module import NULL, Arithmetic, module
from adx_rows import (
    LOW,
    MULTIPLIER,
    PRECOMPUTED,
    WINDOW,
    Window,
    add,
    load,
    reduction_row,
    row,
    store,
    subtract_modulus_if_carry,
)
from x86_listing import Limbs, Listing

SIZES = (8, 16)

# Where folding_constants keeps its arrays, in limbs. folding.c asserts them.
M1, M2, TAB = 0, 256, 512
TAB_ENTRIES = 8


def reduce_resident(asm: Listing, window: Window, limbs: int) -> None:
    """Steps 2 to 15 for 8 limbs. Each pass moves the window up, and `rewind` moves it back."""
    t, modulus, s = adx_resident.T, adx_resident.MODULUS, limbs // 4
    constants, carries = Limbs("rsi"), adx_resident.RESULT.register
    asm("mov", constants.register, modulus[PRECOMPUTED])
    asm("xor", carries, carries)

    def close(window: Window, rows: int) -> None:
        add(asm, window[-rows:], t + limbs)
        asm("adc", carries, carries)

    def rewind(window: Window, rows: int) -> Window:
        store(asm, t + limbs, window[-rows:])
        load(asm, window[-rows:], t)
        return window[-rows:] + window[:-rows]

    for rows, name, constant in ((2 * s, "M1", M1), (s, "M2", M2)):
        asm.comment(f"T = T[:{limbs + rows}] + T[{limbs + rows}:] * {name}")
        for i in range(rows):
            asm("mov", MULTIPLIER, t[limbs + rows + i])
            window = row(asm, window, constants + constant, retire_to=t[i])
        close(window, rows)
        window = rewind(window, rows)

    asm.comment(f"T = (T + Q * m) / 2^{64 * s}")
    for _ in range(s):
        window = reduction_row(asm, window, modulus)
    close(window, s)

    _add_tab(asm, window, constants, carries)
    asm("mov", adx_resident.RESULT.register, adx_resident.SAVED_RESULT)
    subtract_modulus_if_carry(asm, adx_resident.RESULT, window, modulus)


def reduce_tiled(asm: Listing, frame: adx_tiled.Frame, limbs: int) -> None:
    """Steps 2 to 15 for 16 limbs, where each pass is one strip."""
    t, s = frame.t, limbs // 4
    multipliers, multiplicand, total = adx_tiled.MULTIPLIERS, adx_tiled.MULTIPLICAND, adx_tiled.SUM
    asm("mov", frame.carry, 0)

    def strip(window: Window, first_tile: str) -> None:
        """Leaves the top limbs in the window, and the carries so far in LOW and in the frame."""
        asm("lea", total.register, t.address)
        load(asm, window, t)
        adx_tiled.call_tiles(asm, first_tile, "add", len(window), limbs)
        add(asm, window, t + limbs)
        asm("mov", LOW, frame.carry)
        asm("adc", LOW, LOW)
        asm("mov", frame.carry, LOW)

    def point_at_constants() -> None:
        asm("mov", multiplicand.register, frame.modulus)
        asm("mov", multiplicand.register, multiplicand[PRECOMPUTED])

    for rows, name, constant in ((2 * s, "M1", M1), (s, "M2", M2)):
        asm.comment(f"T = T[:{limbs + rows}] + T[{limbs + rows}:] * {name}")
        asm("lea", multipliers.register, (t + limbs + rows).address)
        point_at_constants()
        asm("lea", multiplicand.register, (multiplicand + constant).address)
        strip(WINDOW[:rows], "set")
        store(asm, t + limbs, WINDOW[:rows])

    asm.comment(f"T = (T + Q * m) / 2^{64 * s}")
    asm("lea", multipliers.register, frame.quotients.address)
    asm("mov", multiplicand.register, frame.modulus)
    strip(WINDOW[:s], "reduce")

    load(asm, WINDOW[s:], t + (limbs - s))
    value = [*(t[i] for i in range(s, limbs - s)), *WINDOW[s:], *WINDOW[:s]]
    point_at_constants()
    _add_tab(asm, tuple(value), multiplicand, LOW)
    asm("mov", total.register, frame.result)
    asm("mov", multiplicand.register, frame.modulus)
    subtract_modulus_if_carry(asm, total, value, multiplicand)


def _add_tab(asm: Listing, value: tuple[str, ...], constants: Limbs, index: str) -> None:
    """Step 14, where `value` lists registers or memory. The carry is left in CF."""
    asm.comment("T += Tab[4 cf1 + 2 cf2 + cf3]")
    asm("lea", constants.register, f"[{constants.register} + 8 * {index}]")
    for i, limb in enumerate(value):
        mnemonic, entry = "adc" if i else "add", constants[TAB + TAB_ENTRIES * i]
        if limb in WINDOW:
            asm(mnemonic, limb, entry)
        else:
            asm("mov", LOW, limb)
            asm(mnemonic, LOW, entry)
            asm("mov", limb, LOW)


def source() -> str:
    asm = Listing()
    folding = Arithmetic("folding", reduce_resident, reduce_tiled)
    with module(asm, "gen_folding.py", "folding_adx_kernels") as kernels:
        for limbs in SIZES:
            mul = folding.multiplication(asm, "mul", limbs, limbs, limbs // 4)
            kernels[limbs] = mul, folding.squaring(asm, limbs, limbs // 4), NULL
    return str(asm)


if __name__ == "__main__":
    print(source())
