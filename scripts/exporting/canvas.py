"""The look of a figure in one column of a paper: black and grey, with text of 7 points."""

import functools
import io
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator

from ctexp.scripts.exporting.latex import code_point

T = TypeVar("T")

WIDTH = 3.3  # inches: a column of ACM's, IEEE's and USENIX's layouts has 3.33 or more
ROW = 0.135  # the height of a row, in inches
MAX_ROWS = 40
GREY, BAND = "0.5", "0.94"

_FONT = "DejaVu Sans"  # It comes with matplotlib.
_MAX_LABEL = 34


class Plot(NamedTuple):
    name: str
    caption: str
    draw: Callable[[], Figure]


def marker(index: int) -> dict[str, object]:
    """Returns the style of a series' points. Series differ in shape and fill, never in colour."""
    fill = ("black", "white", "0.65")[index % 3]
    return {"marker": "osD^v<>p"[index % 8], "mfc": fill, "mec": "black", "mew": 0.6, "ms": 3.5}


@functools.cache
def _glyphs() -> set[int]:
    return set(font_manager.get_font(font_manager.findfont(_FONT)).get_charmap())


def label(text: str, limit: int = _MAX_LABEL) -> str:
    """Returns the text as a label, with a code point for each character that the font lacks.

    A long name loses its middle, since the names of one implementation's builds differ at the end.
    """
    text = "".join(c if ord(c) in _glyphs() and c.isprintable() else code_point(c) for c in text)
    return text if len(text) <= limit else f"{text[: limit // 2 - 1]}…{text[-limit // 2 :]}"


def pages(items: Sequence[T], size: int = MAX_ROWS) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def figure(height: float) -> Figure:
    return Figure(figsize=(WIDTH, height), layout="constrained")


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), list(map(label, names)))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    for y in range(0, len(names), 2):
        axes.axhspan(y - 0.5, y + 0.5, color=BAND, lw=0, zorder=0)


def ratio_axis(axes: Axes, most_ticks: int = 6) -> None:
    """Makes the x axis logarithmic, with a line at 1. Call it once the points are drawn."""
    axes.axvline(1, color=GREY, lw=0.6, zorder=1)
    axes.set_xscale("log")
    low, high = min(axes.dataLim.x0, 1) / 1.12, max(axes.dataLim.x1, 1) * 1.12
    octaves = math.log2(high / low)
    step = math.ceil(octaves / (most_ticks - 1))
    powers = FixedLocator([2.0 ** (step * n) for n in range(-most_ticks, most_ticks + 1)])
    ticks = powers if octaves > 2 else MaxNLocator(most_ticks - 1, steps=[1, 2, 5, 10])
    axes.xaxis.set(major_locator=ticks, minor_locator=NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.set_xlim(low, high)


def files(plot: Plot) -> dict[str, bytes]:
    """Returns the plot as PDF and SVG, by suffix.

    Both embed their fonts. The PDF embeds them as TrueType, which publishers ask for.
    """
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(
            {
                "font.family": _FONT,
                "font.size": 7,
                "figure.labelsize": 7,
                "text.parse_math": False,
                "pdf.fonttype": 42,
                "svg.hashsalt": "ctexp",
                "axes.linewidth": 0.6,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "legend.frameon": False,
                "legend.handletextpad": 0.3,
                "legend.columnspacing": 0.9,
                "legend.borderaxespad": 0,
            }
        )
        drawn, made = plot.draw(), {}
        for suffix, date in (("pdf", "CreationDate"), ("svg", "Date")):
            image = io.BytesIO()
            drawn.savefig(image, format=suffix, metadata={date: None})
            drawn.set_layout_engine("none")  # It is laid out by now.
            made[suffix] = image.getvalue()
    return made
