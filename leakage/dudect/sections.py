"""dudect's part of a report: what blinding changes, and the plots of each test."""

from collections.abc import Iterator, Sequence
from functools import partial

from ctexp.harness.assessment.rows import Row
from ctexp.harness.display.document import (
    Badge,
    Fold,
    Gallery,
    Paragraph,
    Section,
    Span,
    Styled,
    Table,
    charted,
    numbers,
    words,
)
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.results import Cell
from ctexp.leakage.dudect.block import Comparison, Timing, by_length
from ctexp.leakage.dudect.figures import distribution_chart, evidence_chart, interval_chart

_BLINDING = (
    "The timing test again, with the exponent or the message blinded inside the timed call. The"
    " cost is the extra time of a call."
)
_METHOD = (
    "A class is one fixed input. Each is timed beside random inputs, in pairs of random order,"
    " until the evidence of a difference reaches the alarm line or the time is up. Two controls"
    " run among them: identical classes must not alarm, and a planted delay must be found. dudect's"
    " own t is given for comparison: it calls more than 10 a leak. Above 512 bits, full-length"
    " exponents give a coarse bound. Short ones allow far more calls, and give a tight bound."
)
_FIXTURE_METHOD = (
    "Neighbouring calls of the fixture's classes 0 and 1 are compared, until the evidence of a"
    " difference reaches the alarm line or the time is up. The plots call class 1 random. Two"
    " controls run among them: identical classes must not alarm, and a planted delay must be found."
)
_TESTS = {"shift": "for its shift", "spread": "for its spread", "rare": "for its slow calls"}
_PLOTS = (
    (
        "Distribution of times by class",
        distribution_chart,
        "Without a leak, each curve follows the grey shape behind it.",
    ),
    (
        "Evidence as samples accumulate",
        evidence_chart,
        "A class that reaches its alarm line leaks. The planted delay must reach its own, lower"
        " line, and identical classes must stay below theirs.",
    ),
    (
        "Interval for the shift as it narrows",
        interval_chart,
        "A class's true difference in time lies between its two curves. It is real once both are"
        " on one side of 0. The dashed bound is the precision that a pass needs, and no allowance:"
        " a class that raised an alarm leaks even if its curves lie within it.",
    ),
)


def _blinded_row(ranking: Ranking, row: Row, cell: Cell) -> list[Span]:
    """Returns a blinded cell's row, which ends with what the blinding changed."""
    plain = [c.verdict for c in row.of(cell.engine, cell.secret) if c.bits == cell.bits]
    effects = {
        "pass": "hides the leak" if plain == ["leak"] else "no leak found",
        "leak": "the leak remains" if plain == ["leak"] else "a leak shows",
    }
    effect = Badge(ranking.verdict(cell).state, effects.get(cell.verdict, cell.verdict))
    cost, question = Timing.of(cell).blinding_cost, (cell.secret, cell.bits, cell.blinding)
    return [row.label, *map(str, question), "-" if cost is None else f"{cost:+.1%}", effect]


def _blinding_table(ranking: Ranking) -> Table:
    columns = [*words("Implementation", "Secret"), *numbers("Bits"), *words("Blinded")]
    columns += [*numbers("Cost"), *words("Effect on timing")]
    blinded = ranking.with_rows(cell for cell in ranking.results.cells if cell.blinding)
    return Table(columns, [_blinded_row(ranking, row, cell) for row, cell in blinded], "Blinding")


def _samples(comparisons: Sequence[Comparison]) -> str:
    """Says how many samples each class has, counting its random partners as the plots do."""
    classes = [each for each in comparisons if each.role == "class"]
    counts = sorted({each.taken for each in classes})
    amount = " to ".join(f"{count:,}" for count in dict.fromkeys([counts[0], counts[-1]]))
    alarms = [each.samples for each in classes if each.alarm]
    first = f", and the first alarm after {min(alarms):,}" if alarms else ""
    idle = ", ".join(dict.fromkeys(f'"{each.name}"' for each in classes if each.idle_core))
    only = f" Only pairs that had the core to themselves count for {idle}." if idle else ""
    return f"{amount} samples of each class{first}.{only}"


def _classes_table(comparisons: Sequence[Comparison]) -> Table:
    rows: list[list[Span]] = []
    for each in (each for each in comparisons if each.role == "class"):
        shift = "{:,.0f} to {:,.0f}".format(*each.shift_ticks) if each.shift_ticks else "no bound"
        own_t = "-" if each.max_t is None else f"{each.max_t:.1f}"
        alarm = f"yes, {_TESTS[each.test]}" if each.alarm else "no"
        alarm += ", though within the bound for a pass" if each.is_small_leak else ""
        rows.append([each.name, shift, own_t, alarm])
    return Table([*words("Class"), *numbers("Shift in ticks", "dudect's t"), *words("Alarm")], rows)


def _test(ranking: Ranking, row: Row, cell: Cell, first: bool) -> Fold:
    timing = Timing.of(cell)
    comparisons = timing.comparisons or []
    blinded = f", {cell.blinding} blinded" if cell.blinding else ""
    size = f", {cell.bits} bits" if cell.bits else ""
    heading: list[Span] = [ranking.verdict(cell), " ", Styled(row.label, "strong")]
    heading += [f", {cell.secret}{size}{blinded}. {cell.reason} "]
    groups = by_length(comparisons)
    counts = _samples(comparisons) if None in groups else ""
    heading += [Styled(f"{counts} {timing.aside()}".strip(), "small")]
    parts: list[Paragraph | Gallery | Table] = []
    for length, own in reversed(groups.items()):
        if length:
            parts.append(Paragraph([f"With {length}-bit exponents: {_samples(own)}"]))
        plots = [charted(shows, partial(chart, own), how) for shows, chart, how in _PLOTS]
        parts.append(Gallery(plots))
        if any(each.alarm for each in own if each.role == "class"):
            parts.append(_classes_table(own))
    is_open = first or cell.breaks_claim or cell.verdict == "inconclusive"
    return Fold(heading, parts, open=is_open)


def sections(ranking: Ranking) -> Iterator[Section]:
    if (table := _blinding_table(ranking)).rows:
        yield Section("blinding", "Blinding", [Paragraph([_BLINDING]), table])
    if timed := ranking.with_rows(c for c in ranking.results.cells if Timing.of(c).comparisons):
        tests = [_test(ranking, row, cell, index == 0) for index, (row, cell) in enumerate(timed)]
        method = _METHOD if any(cell.bits for _, cell in timed) else _FIXTURE_METHOD
        yield Section("timing", "Timing tests", [Paragraph([method]), *tests], "after findings")


def remarks(ranking: Ranking) -> Iterator[str]:
    """Yields the bound of each fixture that passed, since no other engine backs that pass."""
    for cell in ranking.results.cells:
        if Timing.of(cell).calls and cell.verdict == "pass":
            yield " ".join([f"{cell.impl}: {cell.reason}", cell.block.aside(), *cell.notes])
