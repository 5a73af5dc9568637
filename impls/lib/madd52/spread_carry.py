"""Exact carries along a number that is spread over the lanes, one vector after another."""

from shape import VECTOR_LIMBS
from vectors import DIGIT_MASK, VectorListing, low_quarter

ZERO = "zmm30"
SCRATCH = "zmm29"
_CARRIES = ("zmm28", "zmm27")  # of this vector and of the one below, by turns
_OVER, _FULL, _RIPPLE = "eax", "edi", "r11d"  # a bit for each lane; none reaches an address


class Carrier:
    """Turns the first `count` vectors of columns that it is given into digits."""

    def __init__(self, asm: VectorListing, count: int) -> None:
        self._asm, self._count, self._seen = asm, count, 0

    def take(self, columns: str) -> None:
        """Handles the next vector. The first `count` become digits, the one after them receives
        their carry, and later ones are left alone."""
        below = _CARRIES[(self._seen - 1) % 2] if self._seen else ZERO
        if self._seen < self._count:
            self._pass_up(columns, _CARRIES[self._seen % 2], below)
            self._ripple(columns)
        elif self._seen == self._count:
            self._absorb(columns, below)
        self._seen += 1

    def _pass_up(self, columns: str, carries: str, below: str) -> None:
        """All lanes carry at once, which leaves each below B + 2^12."""
        self._asm.split(columns, carries, columns)
        self._asm("valignq", SCRATCH, carries, below, VECTOR_LIMBS - 1)
        self._asm("vpaddq", columns, columns, SCRATCH)

    def _ripple(self, columns: str) -> None:
        """A lane over B - 1 sends 1 up, and a full lane, of B - 1, passes it on.

        With one bit for each lane in a scalar register, an ordinary addition carries in just that
        way. No lane is both over and full, so at most 1 leaves the vector.
        """
        asm = self._asm
        asm("vpcmpnleuq", "k2", columns, DIGIT_MASK)
        asm("vpcmpeqq", "k3", columns, DIGIT_MASK)
        asm("kmovw", _OVER, "k2")
        asm("kmovw", _FULL, "k3")
        asm("add", _OVER, _OVER)
        if self._seen:
            asm("add", _OVER, _RIPPLE)
        asm("add", _OVER, _FULL)
        asm("xor", _FULL, _OVER)
        asm("kmovw", "k2", _FULL)
        asm("shr", _OVER, VECTOR_LIMBS)
        asm("mov", _RIPPLE, _OVER)
        # Modulo B, this adds 1. The secret mask applies only to registers, never to a load.
        asm("vpsubq", f"{columns}{{k2}}", columns, DIGIT_MASK)
        asm("vpandq", columns, columns, DIGIT_MASK)

    def _absorb(self, columns: str, below: str) -> None:
        """Adds at most 2^12 to the first column."""
        asm = self._asm
        asm("valignq", SCRATCH, ZERO, below, VECTOR_LIMBS - 1)
        asm("vpaddq", columns, columns, SCRATCH)
        asm("vmovd", low_quarter(SCRATCH), _RIPPLE)
        asm("vpaddq", columns, columns, SCRATCH)
