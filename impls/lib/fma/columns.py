"""Exact sums of digit products, in registers.

A column's sum is a pair of doubles. `high` starts at the bias, where doubles are B apart, so a
fused multiply-add rounds each product to a multiple of B. A second one recovers what was rounded
away, and `low` collects it:

    high' = x * y + high              rounded
    low  += x * y + (high - high')    exact
"""

from dataclasses import dataclass
from typing import ClassVar

from layout import Layout
from radix import Radix
from x86_listing import Listing

FACTOR = "ymm11"  # the digit of x that the current row multiplies by
SCRATCH = "ymm12"
HIGH_BELOW = "ymm13"  # the high sums of the previous vector of columns, without the bias
CARRY_BELOW = "ymm14"  # its carries, times B
BIAS = "ymm15"
ONES = ".Lones"


def _bias_label(radix: Radix) -> str:
    return f".Lbias_{radix.width}"


def _inverse_base_label(radix: Radix) -> str:
    return f".Linverse_base_{radix.width}"


def bias(radix: Radix) -> str:
    return f"[rip + {_bias_label(radix)}]"


def inverse_base(radix: Radix) -> str:
    return f"[rip + {_inverse_base_label(radix)}]"


@dataclass
class Sum:
    """The accumulators of one vector of columns. They are initialised at their first use."""

    MAX_SUMS: ClassVar[int] = 5  # each takes two registers, from ymm0 up
    ADD: ClassVar[str] = "vaddpd"
    MOVE: ClassVar[str] = "vmovapd"

    asm: Listing
    layout: Layout
    slot: int
    addend: str | None  # where `low` starts from, if not from 0
    high_only: bool  # nothing needs `low`
    started: bool = False

    @staticmethod
    def constants(radix: Radix) -> dict[str, float]:
        """Returns the constants that the code loads, by label. Each fills a whole vector."""
        return {_bias_label(radix): radix.bias, _inverse_base_label(radix): 1 / radix.base, ONES: 1}

    @staticmethod
    def enter(asm: Listing, layout: Layout) -> None:
        """Loads the constants that a function keeps in registers."""
        asm("vmovapd", BIAS, bias(layout.radix))

    @staticmethod
    def begin(asm: Listing, layout: Layout) -> None:
        """Starts a run of columns, with nothing below."""
        for below in (HIGH_BELOW, CARRY_BELOW):
            asm("vxorpd", below, below, below)

    @property
    def high(self) -> str:
        return f"ymm{self.slot}"

    @property
    def low(self) -> str:
        return f"ymm{self.MAX_SUMS + self.slot}"

    def start(self) -> None:
        if self.started:
            return
        self.started = True
        self.asm("vmovapd", self.high, BIAS)
        if self.addend:
            self.asm("vmovupd", self.low, self.addend)
        else:
            self.asm("vxorpd", self.low, self.low, self.low)

    def add_product(self, y: str) -> None:
        """Adds FACTOR * y."""
        asm, high, low = self.asm, self.high, self.low
        if not (self.started or self.addend):
            self.started = True
            asm("vmovapd", high, BIAS)
            asm("vfmadd231pd", high, FACTOR, y)
            asm("vsubpd", low, BIAS, high)
            asm("vfmadd231pd", low, FACTOR, y)
            return
        self.start()
        if self.high_only:
            asm("vfmadd231pd", high, FACTOR, y)
            return
        self.split_product(FACTOR, y)
        asm("vaddpd", low, low, SCRATCH)

    def split_product(self, x: str, y: str) -> None:
        """Adds x * y to `high`, and leaves what that rounds away in SCRATCH."""
        self.asm("vmovapd", SCRATCH, self.high)
        self.asm("vfmadd231pd", self.high, x, y)
        self.asm("vsubpd", SCRATCH, SCRATCH, self.high)
        self.asm("vfmadd231pd", SCRATCH, x, y)

    def close(self, origin: str = BIAS) -> None:
        """Moves each high sum into the column above, which leaves the columns' values in `low`."""
        self.start()
        self._pass_up(HIGH_BELOW, origin)

    def carry(self) -> None:
        """Turns the values into digits. All columns carry at once, and no carry ripples."""
        self.asm("vaddpd", self.high, self.low, BIAS)
        self._pass_up(CARRY_BELOW, BIAS)
        self.asm("vsubpd", self.low, self.low, CARRY_BELOW)

    def _pass_up(self, below: str, origin: str) -> None:
        """Adds (high - origin) / B to the next column. `below` links one vector to the next."""
        asm, high = self.asm, self.high
        scale = inverse_base(self.layout.radix)
        if self.layout.span == 1:
            asm("vfmadd231pd", self.low, below, scale)
            asm("vsubpd", below, high, origin)
            return
        asm("vsubpd", high, high, origin)
        asm("vperm2f128", SCRATCH, below, high, 0x21)  # below[2], below[3], high[0], high[1]
        if self.layout.span == 4:
            asm("vshufpd", SCRATCH, SCRATCH, high, 0b0101)  # below[3], high[0], high[1], high[2]
        asm("vfmadd231pd", self.low, SCRATCH, scale)
        asm("vmovapd", below, high)
