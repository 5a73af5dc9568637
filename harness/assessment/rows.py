"""Groups a run's cells into the rows that every table has."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctexp.harness import plugins
from ctexp.harness.bench.block import Speed
from ctexp.harness.coordinates import Coordinates
from ctexp.harness.results import Cell
from ctexp.harness.roles import Role


def is_timed(cell: Cell) -> bool:
    return cell.role is Role.SPEED and bool(Speed.of(cell).ticks)


@dataclass(frozen=True, eq=False)
class Row:
    """One build, at one length of --exponent-bits."""

    label: str
    build: Coordinates
    cells: list[Cell]
    shared: Sequence[Cell] = ()  # the build's cells without a length, if another row has them

    @property
    def impl(self) -> str:
        return self.build.impl

    @property
    def lanes(self) -> int:
        """How many operations a call computes, if it was timed."""
        counts = (Speed.of(cell).counts or {} for cell in self.cells)
        return max((each.get("lanes", 1) for each in counts), default=1)

    def of(self, engine: str | None = None, secret: str | None = None) -> list[Cell]:
        """Returns the cells for that secret and engine.

        Blinded cells and those of a model are left out, because reports show them separately.
        """
        asked = (c for c in self.cells if c.secret == secret and engine in (None, c.engine))
        return [cell for cell in asked if cell.blinding is None and cell.role is not Role.MODEL]

    def speed(self, bits: int) -> Cell | None:
        return next((cell for cell in self.of() if cell.bits == bits and is_timed(cell)), None)


def _has_length(cell: Cell) -> bool:
    """Says whether it is about one length: that of --exponent-bits, or else its engine's own."""
    return bool(cell.coordinates.length) or plugins.engine(cell.engine).takes_lengths


def rows_of(cells: Sequence[Cell]) -> Iterator[Row]:
    builds: defaultdict[Coordinates, list[Cell]] = defaultdict(list)
    for cell in cells:
        builds[cell.coordinates.build].append(cell)
    counts = Counter(build.impl for build in builds)
    for build, own in builds.items():
        common = [cell for cell in own if not _has_length(cell)]
        lengths = [
            *dict.fromkeys(cell.coordinates.length for cell in own if _has_length(cell))
        ] or [""]
        compiler = build.compiler if counts[build.impl] > 1 else ""
        for length in lengths:
            is_first = length == lengths[0]
            here = [
                c for c in own if (c.coordinates.length == length if _has_length(c) else is_first)
            ]
            detail = ", ".join(filter(None, (compiler, length)))
            label = f"{build.impl} ({detail})" if detail else build.impl
            yield Row(label, build, here, () if is_first else common)
