"""Products and Montgomery reductions of eight numbers, one in each lane.

Multiplication, squaring and reduction all work in strips. A strip holds K digits of one factor in
registers, and the digits of the other stream past. Each streamed digit takes 2 K multiply-adds and
adds to K + 1 columns, which are in registers too: the lowest column then leaves for memory, and a
new one enters from t. K streamed digits make a tile, after which the registers are back in order.

t is zero before a product, and the reduction clears it again. A column gets a low and a high half
from at most n rows of the product and n of the reduction, so it stays below (4 n + 1) B.
"""

from collections.abc import Callable
from dataclasses import dataclass

from scan import Rider
from shape import DIGIT_BITS, Shape
from vectors import DIGIT_MASK, VECTOR_BYTES, VectorListing, Vectors, registers

_T, _A, _B = "rsi", "rdx", "rcx"  # the arguments of a product
_R, _CONSTANTS = "rdx", "rcx"  # and of the reduction, after t
_COLUMNS, _STREAM = Vectors("rbx"), Vectors("r9")  # from the current tile on
_STRIPS_LEFT, _TILES_LEFT = "r10", "r11"
_FIRST_NAMED = 27  # the held digits and the columns come before
_SCRATCH, _DIGIT, _CARRY, _ZERO = registers(_FIRST_NAMED, 4)
_TOP_BIT = _CARRY  # In a square, it holds the top bit of the digit below.


@dataclass(frozen=True)
class _Strips:
    asm: VectorListing
    shape: Shape
    rider: Rider | None = None

    @property
    def width(self) -> int:
        return self.shape.strip

    @property
    def count(self) -> int:
        return self.shape.strips

    @property
    def tile_bytes(self) -> int:
        return self.width * VECTOR_BYTES

    @property
    def held(self) -> list[str]:
        return registers(0, self.width)

    def column(self, index: int) -> str:
        """Column K + i takes over the register of column i as soon as that has left."""
        return registers(self.width, self.width)[index % self.width]

    def begin(self, stream: str) -> None:
        self.asm("mov", _COLUMNS.base, _T)
        self.asm("lea", _STREAM.base, f"[{stream}]")
        for i in range(self.width):
            self.enter(i)
        if self.rider:
            self.rider.begin_strip()

    def ride(self, j: int) -> None:
        if self.rider:
            self.rider.scan_digit(j)

    def store(self, i: int) -> None:
        self.asm("vmovdqa64", _COLUMNS[i], self.column(i))

    def enter(self, i: int) -> None:
        self.asm("vmovdqa64", self.column(i), _COLUMNS[i])

    def next_tile(self) -> None:
        self.asm("add", _COLUMNS.base, self.tile_bytes)
        self.asm("add", _STREAM.base, self.tile_bytes)
        if self.rider:
            self.rider.next_tile()

    def tile(self, leave: Callable[[int], None]) -> None:
        asm = self.asm
        for j in range(self.width):
            asm("vmovdqa64", _DIGIT, _STREAM[j])
            for i, held in enumerate(self.held):
                asm("vpmadd52luq", self.column(i + j), held, _DIGIT)
            leave(j)
            self.enter(j + self.width)
            for i, held in enumerate(self.held):
                asm("vpmadd52huq", self.column(i + j + 1), held, _DIGIT)
            self.ride(j)
        self.next_tile()

    def end(self, leave: Callable[[int], None]) -> None:
        for i in range(self.width):
            leave(i)


def multiply(asm: VectorListing, shape: Shape) -> None:
    strips = _Strips(asm, shape)
    with asm.repeat(_STRIPS_LEFT, strips.count):
        strips.begin(_A)
        for i, held in enumerate(strips.held):
            asm("vmovdqa64", held, Vectors(_B)[i])
        with asm.repeat(_TILES_LEFT, strips.count):
            strips.tile(strips.store)
        strips.end(strips.store)
        asm("add", _T, strips.tile_bytes)
        asm("add", _B, strips.tile_bytes)


def _triangle(strips: _Strips) -> None:
    """Emits the first tile of a square's strip, which finds the digits of 2 a that it holds."""
    asm, column = strips.asm, strips.column
    for j, doubled in enumerate(strips.held):
        asm("vmovdqa64", _DIGIT, _STREAM[j])
        asm("vpsubq", _SCRATCH, _ZERO, _TOP_BIT)
        asm("vpandq", _SCRATCH, _SCRATCH, _DIGIT)
        asm("vpaddq", column(2 * j), column(2 * j), _SCRATCH)
        asm("vpaddq", doubled, _DIGIT, _DIGIT)  # bit 52 stays, and the multiply-adds ignore it
        asm("vpaddq", doubled, doubled, _TOP_BIT)
        asm("vpsrlq", _TOP_BIT, _DIGIT, DIGIT_BITS - 1)
        factors = [*strips.held[:j], _DIGIT]
        for i, factor in enumerate(factors):
            asm("vpmadd52luq", column(i + j), factor, _DIGIT)
        strips.store(j)
        strips.enter(j + strips.width)
        for i, factor in enumerate(factors):
            asm("vpmadd52huq", column(i + j + 1), factor, _DIGIT)
    strips.next_tile()


def square(asm: VectorListing, shape: Shape) -> None:
    """a^2 is the sum over j of a_j B^j (a_j B^j + 2 (a mod B^j)), so no column is doubled later.

    2 (a mod B^j) is the low j digits of 2 a, and at B^j the top bit of digit j - 1 of a.
    """
    strips = _Strips(asm, shape)
    asm.clear(_ZERO, _TOP_BIT)
    if strips.count > 1:
        with asm.repeat(_STRIPS_LEFT, strips.count - 1):
            strips.begin(_A)
            _triangle(strips)
            with asm.repeat(_TILES_LEFT, _STRIPS_LEFT):
                strips.tile(strips.store)
            strips.end(strips.store)
            asm("add", _T, 2 * strips.tile_bytes)
            asm("add", _A, strips.tile_bytes)
    strips.begin(_A)
    _triangle(strips)
    strips.end(strips.store)


def _quotient_digit(strips: _Strips, i: int) -> None:
    """Finds the digit that clears column i, and that column's carry."""
    asm, q, column = strips.asm, strips.held[i], strips.column(i)
    asm.clear(q)
    asm("vpmadd52luq", q, column, Vectors(_CONSTANTS)[0])
    # The low half of q m_0 would round the column up to a multiple of B.
    asm("vpaddq", _CARRY, column, DIGIT_MASK)
    asm("vpsrlq", _CARRY, _CARRY, DIGIT_BITS)
    asm("vmovdqa64", _COLUMNS[i], _ZERO)
    strips.enter(i + strips.width)


def _quotient(strips: _Strips) -> None:
    """Emits the first tile of a reduction's strip, which finds the K quotient digits that it holds.

    The core runs the oldest instructions first, so the next digit stands early in each row.
    """
    asm, column = strips.asm, strips.column
    _quotient_digit(strips, 0)
    for i, q in enumerate(strips.held):
        asm("vpmadd52huq", _CARRY, q, _STREAM[0])
        for j in range(1, strips.width):
            asm("vmovdqa64", _DIGIT, _STREAM[j])
            asm.add_product(column(i + j), column(i + j + 1), q, _DIGIT)
            if j == 1:
                asm("vpaddq", column(i + 1), column(i + 1), _CARRY)
                if i + 1 < strips.width:
                    _quotient_digit(strips, i + 1)
        strips.ride(i)
    strips.next_tile()


def reduce(asm: VectorListing, shape: Shape, rider: Rider | None = None) -> None:
    """Adds q m with q < R, so the result is below t / R + m. The last strip carries it into r."""
    strips = _Strips(asm, shape, rider)
    modulus = f"{_CONSTANTS} + {VECTOR_BYTES}"

    def deliver(i: int) -> None:
        column = strips.column(i)
        asm("vpaddq", column, column, _CARRY)
        asm.split(column, _CARRY, column)
        asm("vmovdqa64", Vectors(_R)[i], column)
        asm("vmovdqa64", _COLUMNS[i], _ZERO)

    asm.load_digit_mask()
    asm.clear(_ZERO)
    if strips.count > 1:
        with asm.repeat(_STRIPS_LEFT, strips.count - 1):
            strips.begin(modulus)
            _quotient(strips)
            with asm.repeat(_TILES_LEFT, strips.count - 1):
                strips.tile(strips.store)
            strips.end(strips.store)
            asm("add", _T, strips.tile_bytes)
    strips.begin(modulus)
    _quotient(strips)
    asm.clear(_CARRY)
    if strips.count > 1:
        with asm.repeat(_TILES_LEFT, strips.count - 1):
            strips.tile(deliver)
            asm("add", _R, strips.tile_bytes)
    strips.end(deliver)


def reduce_and_scan(asm: VectorListing, shape: Shape) -> None:
    spare = registers(2 * shape.strip, _FIRST_NAMED - 2 * shape.strip)
    reduce(asm, shape, Rider(asm, shape, [_SCRATCH, *spare]))
