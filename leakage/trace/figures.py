"""The figure of speed against exposed bits."""

from collections import defaultdict

from ctexp.harness.assessment.evidence import Strength, is_substitute
from ctexp.harness.assessment.rows import Row
from ctexp.harness.assessment.standing import Standing
from ctexp.harness.bench.block import Speed
from ctexp.harness.display.chart import Chart, Dots, Lines, Mark, Point, Shape, linear, rows
from ctexp.harness.display.palette import RULE, SERIES
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.results import Cell
from ctexp.harness.terms import Kind
from ctexp.leakage.trace.block import Traced

# By the coarsest observer that sees anything: colour, shape, legend, and whether it is hollow.
_OBSERVER_STYLES: dict[Kind | None, tuple[str, Shape, str, bool]] = {
    "branch": (SERIES[1], "cross", "leaks by branches", False),
    "page": (SERIES[3], "square", "by pages", False),
    "line": (SERIES[6], "diamond", "by cache lines", False),
    "bank": (SERIES[4], "up", "by cache banks", False),
    "byte": (SERIES[5], "down", "by bytes", False),
    "div": (SERIES[0], "plus", "by divisions", False),
    "address": (SERIES[3], "square", "by addresses", True),
    "timing": (SERIES[1], "diamond", "by the time of a call", True),
    None: (SERIES[2], "circle", "no leak found, or only accepted", False),
}


def exposures(ranking: Ranking) -> list[tuple[Row, Cell, Cell]]:
    """Returns each build with its bench cell and its trace cell for the exponent.

    They are of one size: the first in the order of ranking at which any build has both.
    """
    for bits in ranking.sizes_by_rank:
        both = [
            (row, timed, traced)
            for row in ranking.rows
            for traced in row.of(secret="exponent")
            if traced.bits == bits and Traced.of(traced).exposure and (timed := row.speed(bits))
        ]
        if both:
            return both
    return []


def _coarsest(standing: Standing) -> Kind | None:
    """Returns the coarsest kind of leak that was found at any size.

    It goes by the findings, since an edge case may show a leak that no flipped bit does.
    """
    return next((each for each in _OBSERVER_STYLES if each in standing.leaking_kinds), None)


def _share(count: int, total: int) -> str:
    return "<1%" if 0 < count < 0.01 * total else f"{count / total:.0%}"


def _describe(cell: Cell, bits: int) -> str:
    """Describes the exposed share, and says if its size or binary is not the timed one."""
    traced = Traced.of(cell)
    assert traced.exposure is not None
    total = traced.exposure.secret_bits
    text = _share((traced.exposed_bits or {}).get("bank", 0), total)
    if recovered := (traced.recovered_bits or {}).get("bank"):
        text += f" ({_share(recovered, total)} recovered)"
    return (
        text + f" at {cell.bits}" * (cell.bits != bits) + " in another binary" * is_substitute(cell)
    )


def _entry(ranking: Ranking, row: Row, traced: Cell, timed: Cell) -> tuple[str, Kind | None]:
    """Returns a build's label in the chart, and its coarsest kind of leak.

    If the timed binary is proved, the label says so in place of the count, which is often for a
    smaller size.
    """
    standing = ranking.assessment.standings(row)["exponent"]
    known = standing.at(timed.bits)
    assert known is not None
    traced = next((cell for cell in known.cells if Traced.of(cell).exposure), traced)
    if not standing.sightings and known.state in ("proved", "partly"):
        strength = min(each.strength for each in standing.known if each.strength > Strength.TESTED)
        return f"{row.label}: 0%, {strength}", None
    return f"{row.label}: {_describe(traced, timed.bits or 0)}", _coarsest(standing)


def exposure_chart(summary: Ranking) -> Chart:
    """Draws a row for each build. Most builds expose nothing, and would crowd a scatter plot."""
    traced = exposures(summary)
    bits = next(b for b in summary.sizes_by_rank if all(row.speed(b) for row, _, _ in traced))
    shown = [(row, cell, timed) for row, _, cell in traced if (timed := row.speed(bits))]
    shown.sort(key=lambda each: Speed.of(each[2]).ticks or 0)
    slowest = Speed.of(shown[-1][2]).ticks or 1
    points: defaultdict[Kind | None, list[Point]] = defaultdict(list)
    labels = []
    for y, (row, cell, timed) in enumerate(shown):
        speed, (label, coarsest) = Speed.of(timed), _entry(summary, row, cell, timed)
        ratio = speed.speedup.ratio if speed.speedup else slowest / (speed.ticks or slowest)
        points[coarsest].append((ratio, y))
        labels.append(label)
    ends = [point for each in points.values() for point in each]
    marks: list[Mark] = [Lines([[(0, y), (x, y)] for x, y in ends], RULE)]
    marks += [Dots(points[o], *style) for o, style in _OBSERVER_STYLES.items() if o in points]
    axis = f"speed over {summary.reference or 'the slowest'} at {bits} bits (right is faster)"
    title = "Speed, and the share of exponent bits exposed by cache bank"
    return Chart(linear(axis, 0, 1.05 * max(ends)[0], "×"), rows(labels), marks, title, 38)
