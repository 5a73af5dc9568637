"""A plot as data. A page draws it as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ctexp.harness.display.palette import INK

Point = tuple[float, float]
Shape = Literal["circle", "square", "diamond", "up", "down", "cross", "plus"]
SHAPES: tuple[Shape, ...] = ("circle", "square", "diamond", "up", "down", "cross", "plus")


def short_number(value: float) -> str:
    for scale, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= scale:
            return f"{value / scale:.5g}{prefix}"
    return f"{value + 0.0:.4g}"


@dataclass(frozen=True)
class Axis:
    """It runs from `start` at the left or the bottom to `end`."""

    label: str
    start: float
    end: float
    ticks: Sequence[tuple[float, str]]

    def share(self, value: float) -> float:
        return (value - self.start) / (self.end - self.start)


def linear(label: str, low: float, high: float, unit: str = "", least_step: float = 0) -> Axis:
    """Returns an axis with at most five round ticks, so that they fit on a phone."""
    high = high if high > low else low + 1
    power = 10 ** math.floor(math.log10((high - low) / 5))
    step = max(least_step, next(s * power for s in (1, 2, 5, 10, 20) if high - low < 5 * s * power))
    marks = (step * n for n in range(math.ceil(low / step), math.floor(high / step) + 1))
    return Axis(label, low, high, [(mark, short_number(mark) + unit) for mark in marks])


def rows(names: Sequence[str]) -> Axis:
    """Returns an axis with a row for each name. The first is at the top, at y = 0."""
    return Axis("", max(len(names), 1) - 0.5, -0.5, list(enumerate(names)))


@dataclass(frozen=True)
class Dots:
    """Points. Like the other marks, they appear in the legend if they have a name."""

    points: Sequence[Point]
    colour: str
    shape: Shape = "circle"
    name: str = ""
    hollow: bool = False


@dataclass(frozen=True)
class Lines:
    paths: Sequence[Sequence[Point]]
    colour: str = INK
    dashes: Literal["solid", "dashed", "dotted"] = "solid"
    name: str = ""
    width: float = 1.5


@dataclass(frozen=True)
class Area:
    outline: Sequence[Point]
    colour: str
    name: str = ""


Mark = Dots | Lines | Area


@dataclass(frozen=True)
class Chart:
    """Later marks cover earlier ones, and what lies outside the axes is cut off."""

    x: Axis
    y: Axis
    marks: Sequence[Mark]
    title: str = ""
    row_height: int = 0  # the minimum in pixels, if `y` is made by `rows`


def across(x: Axis, heights: Sequence[float]) -> list[list[Point]]:
    """Returns the paths of horizontal lines at these heights."""
    return [[(x.start, y), (x.end, y)] for y in heights]
