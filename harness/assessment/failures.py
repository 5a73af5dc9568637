"""What fails a run: one entry for each thing to fix, however many cells showed it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ctexp.harness.assessment.leaks import Leak
from ctexp.harness.check.block import Checked
from ctexp.harness.numbers import MAX_BITS
from ctexp.harness.results import Cell


@dataclass(eq=False)
class Failure:
    kind: Literal["wrong", "leak", "regression"]
    cells: list[Cell]  # The first is the one to repeat.
    leak: Leak | None = None
    timing: list[Leak] = field(default_factory=list)  # the timing leaks that this leak explains

    @property
    def impl(self) -> str:
        return self.cells[0].impl

    @property
    def all_cells(self) -> list[Cell]:
        return [*self.cells, *(cell for leak in self.timing for cell in leak.cells)]


def _ease(cell: Cell) -> tuple[int, ...]:
    """Returns a sort key that puts first the cell whose failure is the easiest to study."""
    if (smallest := Checked.of(cell).smallest) is None:
        return 1, cell.bits or 0
    last = smallest.calls[-1].read()
    return 0, len(smallest.calls), last.bits, last.exponent_bits, cell.bits or MAX_BITS + 1


def _by_impl(cells: Iterable[Cell]) -> Iterable[list[Cell]]:
    groups: defaultdict[str, list[Cell]] = defaultdict(list)
    for cell in sorted(cells, key=_ease):
        groups[cell.impl].append(cell)
    return groups.values()


def _failing_cells(leak: Leak) -> list[Cell]:
    return list({id(each.cell): each.cell for each in leak.sightings if each.fails}.values())


def _of_leaks(leaks: Sequence[Leak]) -> list[Failure]:
    """Returns a failure for each leak.

    A timing leak gets none of its own if every build that shows it also has a leaking line for the
    same secret. It is then added to the failure of the worst such line.
    """
    failures = [Failure("leak", _failing_cells(it), it) for it in leaks if not it.is_timing]
    worst_place: dict[object, Failure] = {}
    for failure in failures:
        for cell in failure.cells:
            worst_place.setdefault((cell.coordinates.build, cell.secret), failure)
    for leak in (leak for leak in leaks if leak.is_timing):
        causes = [worst_place.get((cell.coordinates.build, cell.secret)) for cell in leak.cells]
        if causes[0] and all(causes):
            causes[0].timing.append(leak)
        else:
            failures.append(Failure("leak", _failing_cells(leak), leak))
    return failures


def failures_of(cells: Sequence[Cell], leaks: Sequence[Leak]) -> list[Failure]:
    """Returns the wrong results, then the leaks, then whatever else is worse than the baseline.

    Every cell that has `breaks_claim` is part of a failure.
    """
    wrong = (cell for cell in cells if cell.verdict == "wrong")
    failures = [Failure("wrong", group) for group in _by_impl(wrong)]
    failures += _of_leaks([leak for leak in leaks if leak.state == "broken"])
    told = {id(cell) for failure in failures for cell in failure.all_cells}
    others = (cell for cell in cells if cell.breaks_claim and id(cell) not in told)
    return failures + [Failure("regression", group) for group in _by_impl(others)]
