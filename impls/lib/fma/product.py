"""Product scanning: a range of the columns of x * y, in blocks that fit the registers.

Row i of a block adds x[i] * y[c - i] to each of its columns c. The rows that reach all the columns
form a loop, and the others a triangle before or after it. A block addresses its operands through
pointers, so blocks of the same shape share a subroutine and a kernel fits the micro-op cache.
"""

from dataclasses import dataclass
from itertools import groupby, pairwise

from columns import CARRY_BELOW, FACTOR, HIGH_BELOW, Sum
from integer_columns import IntegerSum
from layout import Digits, Layout
from radix import IntegerRadix
from x86_listing import Listing

X, Y, OUT, ADDEND = "r8", "r9", "r10", "r11"
TRIPS = "eax"

MIN_LOOP_ROWS = 2


def sum_type(layout: Layout) -> type[Sum]:
    return IntegerSum if isinstance(layout.radix, IntegerRadix) else Sum


def load_factor(layout: Layout) -> str:
    """Returns the instruction that fills a vector with one digit of each lane."""
    return {1: "vbroadcastsd", 2: "vbroadcastf128", 4: sum_type(layout).MOVE}[layout.lanes]


def diagonal_label(column: int) -> str:
    return f".Ldiagonal_{column}"


@dataclass(frozen=True)
class Product:
    """out[c] = addend[c] + column c of x * y, for `first` <= c < `end`."""

    x: Digits
    y: Digits
    out: Digits
    digits: int  # of x and of y
    end: int
    first: int = 0
    guards: int = 0  # columns under `first` that are computed for their carries alone
    addend: Digits | None = None
    square: bool = False  # x is 2 y, so each pair of digits is multiplied once
    carry_end: int | None = None  # columns from here up are stored without carrying


class Block:
    """The code for the vectors of columns that start at `columns`."""

    def __init__(self, layout: Layout, product: Product, columns: range) -> None:
        self.layout, self.product, self.columns = layout, product, columns
        self.asm = Listing()
        self.trips = 0
        self.row = min(self._rows(column).start for column in columns)  # where X points
        self.middle = columns[len(columns) // 2]  # Y points at y[middle - row]
        self.pointers = {
            X: product.x[self.row],
            Y: product.y[self.middle - self.row],
            OUT: product.out[self.middle],
        }
        if product.addend:
            self.pointers[ADDEND] = product.addend[self.middle]
        self.open = {column: self._sum(slot, column) for slot, column in enumerate(columns)}
        self._emit()

    def _at(self, pointer: str, digits: int) -> str:
        return self.layout.number(pointer)[digits]

    def _y(self, row: int, column: int) -> str:
        return self._at(Y, (column - row) - (self.middle - self.row))

    def _sum(self, slot: int, column: int) -> Sum:
        product = self.product
        addend = self._at(ADDEND, column - self.middle) if product.addend else None
        # The lowest guard column matters only through its high sum.
        high_only = self.layout.truncated and column + self.layout.span < product.first
        return sum_type(self.layout)(self.asm, self.layout, slot, addend, high_only)

    def _rows(self, column: int) -> range:
        """Returns the rows that reach this vector. In a square they stop short of the diagonal."""
        n = self.product.digits
        end = (column + 1) // 2 if self.product.square else column + self.layout.span
        return range(max(0, column - n + 1), min(n, end))

    def _reached(self, row: int) -> list[int]:
        return [column for column in self.columns if row in self._rows(column)]

    def _emit(self) -> None:
        end = max(self._rows(column).stop for column in self.columns)
        for columns, group in groupby(range(self.row, end), self._reached):
            rows = list(group)
            if len(columns) == len(self.columns) and len(rows) >= MIN_LOOP_ROWS:
                self._add_rows_in_loop(rows, columns)
            else:
                for row in rows:
                    self._add_row(row, columns)
            self._finish_below(rows[-1] + 1)
        self._finish_below(end)

    def _add_row(self, row: int, columns: list[int]) -> None:
        if columns:
            self.asm(load_factor(self.layout), FACTOR, self._at(X, row - self.row))
        for column in columns:
            self.open[column].add_product(self._y(row, column))

    def _add_rows_in_loop(self, rows: list[int], columns: list[int]) -> None:
        """Emits a loop over the rows. The caller sets TRIPS, so loops of any length share code."""
        self.trips = len(rows)
        for column in columns:
            self.open[column].start()
        if rows[0] > self.row:
            self._advance(rows[0] - self.row)
        self.asm.hot_loop()
        self._add_row(self.row, columns)
        self._advance(1)
        self.asm("dec", TRIPS)
        self.asm("jnz", "1b")
        self.row = rows[-1] + 1

    def _advance(self, rows: int) -> None:
        self.asm("add", X, rows * self.layout.step)
        self.asm("sub", Y, rows * self.layout.step)
        self.row += rows

    def _add_diagonal(self, column: int) -> None:
        """Adds the rows i of a square for which this vector holds column 2 i."""
        layout = self.layout
        for row in range((column + 1) // 2, (column + layout.span + 1) // 2):
            if row >= self.product.digits:
                return
            if layout.span == 1:
                self.asm(load_factor(layout), FACTOR, self._y(row, column))
                self.open[column].add_product(FACTOR)
            else:
                weights = f"[rip + {diagonal_label(2 * row - column)}]"
                self.asm(load_factor(layout), FACTOR, self._at(X, row - self.row))
                self.asm("vmulpd", FACTOR, FACTOR, weights)
                self.open[column].add_product(self._y(row, column))

    def _finish_below(self, row: int) -> None:
        """Finishes, from the lowest up, the vectors that no row from `row` on reaches."""
        for column in [column for column in self.open if self._rows(column).stop <= row]:
            if self.product.square:
                self._add_diagonal(column)
            self._finish(column, self.open.pop(column))

    def _finish(self, column: int, total: Sum) -> None:
        asm, product, span = self.asm, self.product, self.layout.span
        carry_end = product.end if product.carry_end is None else product.carry_end
        total.close()
        if column < carry_end and not total.high_only:
            total.carry()
            if carry_end <= column + span < product.end:
                # The next vector will not carry, so it takes this carry with the high sum.
                asm("vaddpd", HIGH_BELOW, HIGH_BELOW, CARRY_BELOW)
        if column >= product.first:
            asm(total.MOVE, self._at(OUT, column - self.middle), total.low)


class Blocks:
    """Emits products as calls, and keeps one subroutine for each distinct block."""

    def __init__(self, asm: Listing, prefix: str) -> None:
        self._asm, self._prefix = asm, prefix
        self._names: dict[str, str] = {}

    def scan(self, layout: Layout, product: Product) -> None:
        sums = sum_type(layout)
        sums.begin(self._asm, layout)
        vectors = range(product.first - product.guards, product.end, layout.span)
        for start, stop in pairwise(_cuts(len(vectors), product, sums.MAX_SUMS)):
            block = Block(layout, product, vectors[start:stop])
            self.call(block.asm, block.pointers, block.trips)

    def call(self, block: Listing, pointers: dict[str, str], trips: int) -> None:
        for pointer, address in pointers.items():
            self._asm("lea", pointer, address)
        if trips:
            self._asm("mov", TRIPS, trips)
        fresh = f"{self._prefix}_block_{len(self._names)}"
        self._asm("call", self._names.setdefault(str(block), fresh))

    def emit_subroutines(self) -> None:
        for code, name in self._names.items():
            with self._asm.subroutine(name, "A block of columns."):
                self._asm.line(code)


def _cuts(vectors: int, product: Product, width: int) -> list[int]:
    """Returns where to split the vectors into blocks. The one narrower block has too few sums to
    hide the multiplier's latency, so it goes at the end where the columns have the fewest rows."""
    inner = range(width, vectors, width)
    if product.first == 0 and product.end == product.digits:
        return [0, *(vectors - cut for cut in reversed(inner)), vectors]
    return [0, *inner, vectors]
