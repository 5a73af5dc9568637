"""One line for each wrong result and broken claim, to print while the run goes on."""

from collections import Counter
from collections.abc import Hashable, Iterator

from ctexp.harness.check.block import Checked
from ctexp.harness.display.document import lines_of
from ctexp.harness.findings import Finding
from ctexp.harness.frames import describe_frame, own_frame
from ctexp.harness.results import Cell
from ctexp.scripts.reporting import wrong_cases

_MAX_FOR_A_BUILD = 10


def _leak(cell: Cell, found: Finding) -> str:
    place, verb = own_frame(found), "may break" if found.confirmed is False else "breaks"
    source = f": {place.source}" if place.source else "."
    return (
        f"{verb} its claim for the {cell.secret}: {found.kind} in {describe_frame(place)}{source}"
    )


def _failures(cell: Cell) -> Iterator[tuple[Hashable, str]]:
    """Yields each failure's text, with a key that is the same for any size, secret and engine."""
    if cell.verdict == "wrong":
        numbers = (line for part in wrong_cases.shown(cell) for line in lines_of(part))
        text = next(numbers, "") if Checked.of(cell).smallest else cell.reason
        yield "wrong", f"fails{cell.coordinates.at_size}. {text}"
        return
    for found in (each for each in cell.findings if each.breaks_claim):
        place = own_frame(found)
        yield (place.function, place.file, place.line), _leak(cell, found)


class Alerts:
    def __init__(self) -> None:
        self._told: set[tuple[Hashable, Hashable]] = set()
        self._counts: Counter[Hashable] = Counter()

    def about(self, cell: Cell) -> Iterator[str]:
        """Yields a line for each of the cell's failures that has not been told for its build."""
        build = cell.coordinates.build
        name = f"{cell.impl} ({build.compiler})" if build.compiler else cell.impl
        for key, text in _failures(cell):
            if (build, key) in self._told:
                continue
            self._told.add((build, key))
            self._counts[build] += 1
            if self._counts[build] <= _MAX_FOR_A_BUILD:
                yield f"Found: {name} {text}"
            elif self._counts[build] == _MAX_FOR_A_BUILD + 1:
                yield f"Found: {name} has more leaks, which the report will list."
