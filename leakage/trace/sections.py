"""trace's part of a report: the exposed and recovered bits, and speed against exposure."""

from collections.abc import Iterator

from ctexp.harness.assessment.evidence import is_substitute
from ctexp.harness.assessment.rows import Row
from ctexp.harness.display.document import Paragraph, Section, Table, charted, numbers, words
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.results import Cell
from ctexp.harness.terms import OBSERVERS
from ctexp.leakage.trace.block import Traced
from ctexp.leakage.trace.figures import exposure_chart, exposures

_READING = (
    "A bit is exposed to an observer if flipping it changes what that observer sees: the branches"
    " taken, or also each address's page, cache line, 4-byte bank or byte."
)
_CHART = (
    "A good build has a long line, and 0% beside its name. Its mark names the weakest observer that"
    " learns anything. What is recovered was read from one trace, by an observer without noise."
)


def exposing(ranking: Ranking) -> list[tuple[Row, Cell]]:
    """Returns the cells in which some bit is exposed."""
    cells = ranking.results.cells
    return ranking.with_rows(c for c in cells if any((Traced.of(c).exposed_bits or {}).values()))


def _named(label: str, cell: Cell) -> str:
    return f"{label} (another binary)" if is_substitute(cell) else label


def _row(label: str, cell: Cell) -> list[str]:
    seen, exposure = Traced.of(cell).exposed_bits or {}, Traced.of(cell).exposure
    total = str(exposure.secret_bits if exposure else "")
    if exposure and not exposure.exact:
        total += f", estimated from {exposure.flipped}"
    return [_named(label, cell), cell.secret or "", *(str(seen.get(o)) for o in OBSERVERS), total]


def _recovery_row(label: str, cell: Cell) -> list[str]:
    got, exposure = Traced.of(cell).recovered_bits, Traced.of(cell).exposure
    counts = [str(got.get(observer)) if got else "not tried" for observer in OBSERVERS]
    return [_named(label, cell), *counts, str(exposure.secret_bits if exposure else "")]


def _recovery(ranking: Ranking) -> Iterator[Section]:
    cells = [(row, cell) for row, cell in exposing(ranking) if cell.secret == "exponent"]
    if not cells:
        return
    columns = [*words("Implementation"), *numbers(*OBSERVERS, "Out of")]
    rows = [_recovery_row(row.label, cell) for row, cell in cells]
    table = Table(columns, rows, "Exponent bits that each observer recovers from one trace")
    reading = (
        "A decoder learnt from traces of other exponents, and then read one trace of a fresh one."
        " These are the bits that it got right beyond guessing. The observer is noise-free, so a"
        " real attacker may get fewer. A better decoder may get more, so 0 is no proof of safety."
    )
    if not all(Traced.of(cell).recovered_bits for _, cell in cells):
        reading += " It is not tried on very long calls: --profile paper allows longer ones."
    yield Section("recovery", "Recovered bits by observer", [Paragraph([reading]), table])


def sections(ranking: Ranking) -> Iterator[Section]:
    if exposures(ranking):
        shows = "Each implementation's speed against the exponent bits that it exposes"
        parts = [charted(shows, lambda: exposure_chart(ranking), f"{_CHART} {_READING}")]
        yield Section("trade-off", "Speed against exposure", parts, place="before ranking")
    if rows := [_row(row.label, cell) for row, cell in exposing(ranking)]:
        columns = [*words("Implementation", "Secret"), *numbers(*OBSERVERS), *words("Out of")]
        table = Table(columns, rows, "Secret bits exposed to each observer")
        reading = Paragraph([f"{_READING} Cells with no exposed bit are left out."])
        yield Section("exposure", "Exposed bits by observer", [reading, table])
    yield from _recovery(ranking)
