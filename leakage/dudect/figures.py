"""The figures of one timing cell: distributions by class, the evidence, and the interval."""

import math
from collections.abc import Sequence
from itertools import cycle, pairwise
from typing import Literal

from ctexp.harness.display.chart import (
    Area,
    Axis,
    Chart,
    Dots,
    Lines,
    Mark,
    Point,
    across,
    linear,
    rows,
    short_number,
)
from ctexp.harness.display.palette import GREY, INK, RULE, SERIES
from ctexp.leakage.dudect.block import Comparison, Role

_DASHES: dict[Role, Literal["solid", "dashed", "dotted"]] = {
    "class": "solid",
    "delay-control": "dashed",
    "null-control": "dotted",
}


def _classes(comparisons: Sequence[Comparison]) -> list[tuple[Comparison, str]]:
    return list(zip((each for each in comparisons if each.role == "class"), cycle(SERIES)))


def _samples_axis(comparisons: Sequence[Comparison]) -> Axis:
    """Returns a logarithmic axis for the samples. Positions on it are log10(samples)."""
    most = math.log10(max(10, *(each.taken for each in comparisons)))
    least = min(1, most - 1)
    steps = (1, 3) if most - least < 2 else (1,)  # so that a short axis has two numbers too
    counts = (step * 10**power for power in range(int(most) + 1) for step in steps)
    ticks = [(math.log10(n), short_number(n)) for n in counts if least <= math.log10(n) <= most]
    return Axis("samples of each class", least, most + 0.05, ticks)


def _outline(edges: Sequence[float], counts: Sequence[int], y: float, peak: float) -> list[Point]:
    """Returns the outline of a histogram in row `y`, through the middle of each bin."""
    floor, bins = y + 0.45, zip(pairwise(edges), counts, strict=False)
    tops = [((left + right) / 2, floor - 0.9 * count / peak) for (left, right), count in bins]
    return [(tops[0][0], floor), *tops, (tops[-1][0], floor)] if tops else []


def distribution_chart(comparisons: Sequence[Comparison]) -> Chart:
    classes = _classes(comparisons)
    marks: list[Mark] = []
    for y, (comparison, colour) in enumerate(classes):
        bins = comparison.histogram
        peak = max([*bins.fixed, *bins.random, 1])
        name = "" if y else "random inputs"
        marks.append(Area(_outline(bins.edges, bins.random, y, peak), RULE, name))
        marks.append(
            Lines([_outline(bins.edges, bins.fixed, y, peak)], colour, name=comparison.name)
        )
    edges = [edge for comparison, _ in classes for edge in comparison.histogram.edges] or [0]
    x = linear("ticks of a whole call", min(edges), max(edges))
    names = rows([comparison.name for comparison, _ in classes])
    return Chart(x, names, marks, "Times by class", row_height=max(42, 170 // len(classes)))


def evidence_chart(comparisons: Sequence[Comparison]) -> Chart:
    """Plots the evidence against the samples. Each control has an alarm line of its own."""
    x = _samples_axis(comparisons)
    controls = [(each, GREY) for each in comparisons if each.role != "class"]
    marks: list[Mark] = []
    for each, colour in [*_classes(comparisons), *controls]:
        curve = [(math.log10(look.samples), look.log10_evidence) for look in each.history]
        marks.append(Lines([curve], colour, _DASHES[each.role], each.name))
    for each in {each.role: each for each in comparisons}.values():
        name = "alarm for a class" if each.role == "class" else f"alarm for {each.name}"
        marks.append(Lines(across(x, [each.log10_threshold]), INK, _DASHES[each.role], name, 0.8))
    if alarms := [(math.log10(c.samples), c.log10_threshold) for c in comparisons if c.alarm]:
        marks.append(Dots(alarms, INK, name="alarm raised"))
    highest = max(each.log10_threshold for each in comparisons)
    return Chart(x, linear("log10 evidence", -2.5, 1.6 * highest), marks, "Evidence of a leak")


def interval_chart(comparisons: Sequence[Comparison]) -> Chart:
    x, classes = _samples_axis(comparisons), _classes(comparisons)
    marks: list[Mark] = [Lines(across(x, [0]), GREY, name="no difference", width=0.8)]
    ends = []
    for comparison, colour in classes:
        looks = [
            (math.log10(k.samples), *k.shift_ticks) for k in comparison.history if k.shift_ticks
        ]
        if looks:
            sides = [[(look[0], look[side]) for look in looks] for side in (1, 2)]
            marks.append(Lines(sides, colour, name=comparison.name))
            marks.append(Dots([side[-1] for side in sides], colour))
            _, low, high = looks[-1]
            ends += [low - (high - low), high + (high - low)]
    title = "Interval for the shift" if ends else "Too few samples for an interval"
    if bound := min((each.passing_ticks for each, _ in classes if each.passing_ticks), default=0):
        name = f"a pass needs both ends within ±{bound:,.0f}"
        marks.append(Lines(across(x, [-bound, bound]), INK, "dashed", name, 1))
    low, high = min([*ends, -bound]), max([*ends, bound])
    margin = 0.08 * (high - low)
    y = linear("ticks of a whole call, class − random", low - margin, high + margin)
    return Chart(x, y, marks, title)
