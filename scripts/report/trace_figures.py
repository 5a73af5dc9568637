"""The figures of the trace engine: speed against exposure, and a table's accesses over time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from ctexp.harness.results import Kind, TablePicture
from ctexp.scripts.console import printable
from ctexp.scripts.report.drawing import GREY, SERIES, panel
from ctexp.scripts.report.summary import Summary

_LINE = 64
_MAX_BOUNDARIES = 128
_RULE = "#c5ccd4"
_WIDTH, _HEIGHT = 8.2, 4.4
_LABEL_HEIGHT = 6.5  # in per cent of the exponent
# By the coarsest observer that sees anything: colour, marker and legend.
_OBSERVER_STYLES: dict[Kind | None, tuple[str, str, str]] = {
    "branch": (SERIES[1], "X", "branches"),
    "page": (SERIES[3], "s", "pages"),
    "line": (SERIES[6], "D", "cache lines"),
    "bank": (SERIES[4], "^", "cache banks"),
    "byte": (SERIES[5], "v", "bytes"),
    "div": (SERIES[0], "P", "divisions"),
    None: (SERIES[2], "o", "none of them"),
}


def _label_without_overlap(axes: Axes, points: list[tuple[float, float, str]]) -> None:
    """Each label goes left of its point, and as much higher as the earlier ones force it."""
    per_character = 0.068 * np.ptp(axes.get_xlim()) / (_WIDTH - 0.9)
    taken: list[tuple[float, float, float]] = []
    for x, y, text in sorted(points):
        left, height = x - per_character * (len(text) + 2), y + 0.7 * _LABEL_HEIGHT
        while any(
            b > left and a < x and abs(h - height) < 0.9 * _LABEL_HEIGHT for a, b, h in taken
        ):
            height += _LABEL_HEIGHT
        taken.append((left, x, height))
        axes.plot([x, x], [y, height], color=GREY, lw=0.5, zorder=1)
        axes.text(x - per_character / 2, height, text, ha="right", va="center", fontsize=8.5)


def speed_against_exposure(summary: Summary) -> Axes:
    axes = panel(_WIDTH, _HEIGHT, (0.7, 0.5, 0.2, 0.6))
    exposures = summary.exposures()
    slowest = max(timed.ticks or 0 for _, timed, _ in exposures)
    points, shown = [], set()
    for row, timed, traced in exposures:
        assert traced.exposed_bits is not None and traced.exposure is not None
        seen = traced.exposed_bits
        # An edge case may show a leak that no flip of a random exponent does.
        kinds = {found.kind for found in traced.findings if not found.accepted}
        coarsest = next((o for o in _OBSERVER_STYLES if o and (o in kinds or seen.get(o))), None)
        colour, marker, _ = _OBSERVER_STYLES[coarsest]
        x = timed.speedup.ratio if timed.speedup else slowest / (timed.ticks or slowest)
        y = 100 * seen.get("bank", 0) / traced.exposure.secret_bits
        axes.plot(x, y, marker, color=colour, ms=8, clip_on=False)
        points.append((x, y, printable(row.label)[:36]))
        shown.add(coarsest)
    speeds = [x for x, _, _ in points]
    span = max(np.ptp(speeds), 0.4)
    axes.set_xlim(min(speeds) - 0.33 * span, max(speeds) + 0.05 * span)
    axes.set(ylim=(-4, 112), yticks=range(0, 101, 20))
    _label_without_overlap(axes, points)
    reference = printable(summary.reference or "the slowest")
    axes.set_xlabel(f"speed over {reference} at {exposures[0][1].bits} bits (right is faster)")
    axes.set_ylabel("exponent bits exposed to a cache-bank observer, %")
    handles = [
        Line2D([], [], color=colour, marker=marker, ls="", label=label)
        for observer, (colour, marker, label) in _OBSERVER_STYLES.items()
        if observer in shown
    ]
    title = "The weakest observer who learns anything sees"
    axes.legend(
        handles=handles, title=title, alignment="left", loc=(0, 1.01), ncols=6, handletextpad=0.1
    )
    return axes


def _plot_accesses(axes: Axes, picture: TablePicture, modulo: int | None, secret: str) -> None:
    for offsets, colour, marker, name in zip(picture.offsets, SERIES, "ox", "AB", strict=False):
        times = picture.first_access + np.arange(len(offsets))
        heights = np.array(offsets) % modulo if modulo else offsets
        axes.plot(times, heights, marker, color=colour, ms=3, mfc="none", label=f"{secret} {name}")
    axes.set_xlabel("the instruction's accesses, in order")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def table_offsets(picture: TablePicture, secret: str) -> Axes:
    axes = panel(5.4, 3.2, (0.8, 0.45, 0.1, 0.3))
    end = (max(map(max, picture.offsets)) // _LINE + 1) * _LINE
    drawn = end <= _MAX_BOUNDARIES * _LINE
    if drawn:
        axes.hlines(
            range(0, end + 1, _LINE),
            0,
            1,
            transform=axes.get_yaxis_transform(),
            color=_RULE,
            lw=0.5,
        )
    _plot_accesses(axes, picture, None, secret)
    axes.set_yticks(range(0, end + 1, _LINE * -(-end // (8 * _LINE))))
    axes.set_ylabel("table offset in bytes")
    axes.set_title("Rules are cache-line boundaries" if drawn else "Too many lines to draw")
    axes.legend(loc=(0.48, 1), ncols=2, handletextpad=0, columnspacing=0.6)
    return axes


def line_offsets(picture: TablePicture, secret: str) -> Axes:
    axes = panel(5.4, 3.2, (0.8, 0.45, 0.1, 0.3))
    axes.hlines(
        range(0, _LINE + 1, 4), 0, 1, transform=axes.get_yaxis_transform(), color=_RULE, lw=0.5
    )
    _plot_accesses(axes, picture, _LINE, secret)
    axes.set(yticks=range(0, _LINE + 1, 16), ylabel="offset within the line")
    axes.set_title("The same within a line; rules are bank boundaries")
    return axes
