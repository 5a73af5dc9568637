"""The exit status of a command that judges."""

from collections.abc import Collection, Sequence
from enum import IntEnum

from ctexp.harness.results import Cell
from ctexp.leakage.claims import is_at_stake


class Status(IntEnum):
    HOLDS = 0
    BROKEN = 1
    BAD_INPUT = 2
    NO_ANSWER = 3


def unanswered(cells: Sequence[Cell], named_engines: Collection[str] = ()) -> list[Cell]:
    """The cells that leave a question open.

    An inconclusive cell does if a claim rests on it. That or a skipped one also does if its engine
    was asked for by name. A size that the implementation does not support is no open question,
    unless nothing else was answered either.
    """
    if all(cell.verdict == "skipped" for cell in cells):
        return list(cells)
    answered = {(cell.impl, cell.engine) for cell in cells if cell.verdict != "skipped"}

    def is_open(cell: Cell) -> bool:
        if cell.verdict == "inconclusive":
            return is_at_stake(cell) or cell.engine in named_engines
        if cell.verdict != "skipped":
            return cell.verdict == "error"
        excused = cell.skip_cause == "size" and (cell.impl, cell.engine) in answered
        return cell.engine in named_engines and not excused

    return [cell for cell in cells if is_open(cell)]


def status_of(cells: Sequence[Cell], named_engines: Collection[str] = ()) -> Status:
    if any(cell.breaks_claim for cell in cells):
        return Status.BROKEN
    return Status.NO_ANSWER if not cells or unanswered(cells, named_engines) else Status.HOLDS
