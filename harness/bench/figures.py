"""The figure of speed by size."""

from ctexp.harness.bench.block import Speed
from ctexp.harness.display.chart import SHAPES, Chart, Dots, Lines, Mark, linear, rows
from ctexp.harness.display.palette import INK, SERIES
from ctexp.harness.display.ranking import Ranking


def speed_chart(summary: Ranking) -> Chart:
    """Draws a row for each build, with its speed over the reference, or else over the fastest."""
    y = rows([row.label for row in summary.rows])
    speeds = (row.speed(bits) for row in summary.rows for bits in summary.sizes)
    speedups = (Speed.of(cell).speedup for cell in speeds if cell)
    level = next((each.reference_label for each in speedups if each), "the fastest")
    marks: list[Mark] = [Lines([[(1, y.start), (1, y.end)]], INK, name=level, width=0.8)]
    highest = 1.0
    for index, bits in enumerate(summary.sizes):
        timed = [
            (y, Speed.of(cell)) for y, row in enumerate(summary.rows) if (cell := row.speed(bits))
        ]
        fastest = min(speed.ticks or 0 for _, speed in timed)
        offset = 0.7 * ((index + 0.5) / len(summary.sizes) - 0.5)
        points, intervals = [], []
        for row, speed in timed:
            if speed.speedup:
                intervals.append([(end, row + offset) for end in speed.speedup.interval])
                points.append((speed.speedup.ratio, row + offset))
            elif not summary.reference:
                points.append((fastest / (speed.ticks or fastest), row + offset))
        colour, shape = SERIES[index % len(SERIES)], SHAPES[index % len(SHAPES)]
        marks += [Lines(intervals, colour), Dots(points, colour, shape, f"{bits} bits")]
        highest = max([highest, *(x for path in (points, *intervals) for x, _ in path)])
    label = f"speed over {summary.reference or 'the fastest'} (right is faster)"
    x = linear(label, 0, 1.05 * highest, "×")
    return Chart(x, y, marks, row_height=max(30, 10 * len(summary.sizes)))
