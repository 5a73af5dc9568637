"""Draws a chart for a page. Only the marks stretch with the window, so text keeps its size."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from ctexp.harness.display.chart import Area, Axis, Chart, Dots, Lines, Mark, Point, Shape
from ctexp.scripts.reporting.tags import tag

_GRID = 1000  # a plot is this many units wide and high, whatever its size
_SHORT = 4  # characters in a number on an axis
_DASHES = {"solid": "", "dashed": "6 4", "dotted": "2 3"}
_GLYPHS: dict[Shape, tuple[str, str]] = {
    "circle": ("●", "○"),
    "square": ("■", "□"),
    "diamond": ("◆", "◇"),
    "up": ("▲", "△"),
    "down": ("▼", "▽"),
    "cross": ("✕", "✕"),
    "plus": ("✚", "+"),
}


def _shares(chart: Chart, points: Sequence[Point]) -> list[Point]:
    """Returns the points as fractions of the plot's size, from the top left corner as in SVG."""
    return [(chart.x.share(x), 1 - chart.y.share(y)) for x, y in points]


def _path(chart: Chart, points: Sequence[Point]) -> str:
    corners = (f"{_GRID * x:.0f} {_GRID * y:.0f}" for x, y in _shares(chart, points))
    return "M" + " ".join(corners) if points else ""


def _stretched(chart: Chart, mark: Lines | Area) -> Markup:
    if isinstance(mark, Area):
        return tag("path", "", {"d": _path(chart, mark.outline), "fill": mark.colour})
    path = "".join(_path(chart, each) for each in mark.paths)
    stroke = {"stroke-width": mark.width, "stroke-dasharray": _DASHES[mark.dashes]}
    return tag("path", "", {"d": path, "stroke": mark.colour, **stroke})


def _dots(chart: Chart, dots: Dots) -> Markup:
    """Returns the dots as one text element, in which each character has its own position."""
    inside = [(x, y) for x, y in _shares(chart, dots.points) if 0 <= x <= 1 and 0 <= y <= 1]
    xs, ys = (" ".join(f"{point[axis]:.1%}" for point in inside) for axis in (0, 1))
    glyphs = _GLYPHS[dots.shape][dots.hollow] * len(inside)
    return tag("text", glyphs, {"x": xs, "y": ys, "fill": dots.colour})


def _key(mark: Mark) -> Markup:
    if isinstance(mark, Lines):
        symbol = tag("i", "", {"style": f"border-top:2px {mark.dashes} {mark.colour}"})
    else:
        glyph = _GLYPHS[mark.shape][mark.hollow] if isinstance(mark, Dots) else "█"
        symbol = tag("b", glyph, {"style": f"color:{mark.colour}"})
    return tag("span", symbol + " " + tag("span", mark.name))


def _x_labels(axis: Axis) -> Iterator[Markup]:
    """Yields the labels. If any is long, it drops every other one so that they fit on a phone."""
    is_crowded = len(axis.ticks) > 2 and any(len(text) > _SHORT for _, text in axis.ticks)
    for value, text in axis.ticks[::2] if is_crowded else axis.ticks:
        yield tag("span", text, {"class": "x", "style": f"left:{axis.share(value):.1%}"})


def _y_labels(chart: Chart) -> Iterator[Markup]:
    """Yields the labels. Names of rows form a grid, so all rows grow to fit the longest name."""
    if chart.row_height:
        names = Markup().join(tag("span", text) for _, text in chart.y.ticks)
        yield tag("div", names, {"class": "names", "style": f"--row:{chart.row_height}px"})
        return
    for value, text in chart.y.ticks:
        yield tag("span", text, {"class": "y", "style": f"top:{1 - chart.y.share(value):.1%}"})


def inline(chart: Chart, description: str) -> Markup:
    join = Markup().join
    frame = {"viewBox": f"0 0 {_GRID} {_GRID}", "preserveAspectRatio": "none"}
    paths = join(_stretched(chart, mark) for mark in chart.marks if not isinstance(mark, Dots))
    dots = join(_dots(chart, mark) for mark in chart.marks if isinstance(mark, Dots))
    image = tag("svg", tag("svg", paths, frame) + dots, {"role": "img", "aria-label": description})
    longest = max((len(text) for _, text in chart.y.ticks), default=0)
    plot = tag("div", image + join([*_y_labels(chart), *_x_labels(chart.x)]), {"class": "plot"})
    pieces = [
        tag("strong", chart.title) if chart.title else "",
        tag("div", join(_key(mark) for mark in chart.marks if mark.name), {"class": "keys"}),
        tag("div", f"↑ {chart.y.label}", {"class": "muted"}) if chart.y.label else "",
        plot,
        tag("div", chart.x.label, {"class": "muted along"}),
    ]
    return tag("div", join(pieces), {"class": "chart", "style": f"--names:{longest + 1}ch"})
