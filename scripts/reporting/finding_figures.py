"""The figures of a finding: what its instruction touched, over time, for two secrets."""

from ctexp.harness.display.chart import Axis, Chart, Dots, Lines, Mark, across, linear
from ctexp.harness.display.document import Gallery, charted
from ctexp.harness.display.palette import RULE, SERIES
from ctexp.harness.findings import TablePicture
from ctexp.leakage.trace.pictures import near_differences

_LINE, _BANK = 64, 4
_MAX_RULES = 48


def _sides(picture: TablePicture) -> list[list[int]]:
    """Returns the offsets that each of the two secrets accessed in the table.

    An earlier release's pictures also have accesses far from the table, which are dropped here.
    """
    near = near_differences(picture.offsets[0], picture.offsets[-1])
    return near if near[0] else picture.offsets


def _chart(sides: list[list[int]], secret: str, y: Axis, rules: range, title: str) -> Chart:
    x = linear("accesses to the table, in order", -1, len(sides[0]), least_step=1)
    marks: list[Mark] = [
        Lines(across(x, rules), RULE, name=f"every {rules.step} bytes" if rules else "", width=0.5),
        Dots(list(enumerate(sides[0])), SERIES[0], "circle", f"{secret} A", hollow=True),
        Dots(list(enumerate(sides[-1])), SERIES[1], "plus", f"{secret} B", hollow=True),
    ]
    return Chart(x, y, marks, title)


def table_chart(picture: TablePicture, secret: str) -> Chart:
    sides = _sides(picture)
    lines = max(map(max, sides)) // _LINE + 1
    end, step = lines * _LINE, -(-lines // 4) * _LINE
    ticks = [(float(offset), f"{offset:,}") for offset in range(0, end + 1, step)]
    y = Axis("offset in bytes", -0.04 * end, 1.04 * end, ticks)
    if lines > _MAX_RULES:
        return _chart(sides, secret, y, range(0), f"In the table, of {lines:,} cache lines")
    return _chart(sides, secret, y, range(0, end + 1, _LINE), "In the table, ruled by cache line")


def line_chart(picture: TablePicture, secret: str) -> Chart:
    sides = [[offset % _LINE for offset in side] for side in _sides(picture)]
    y = Axis("offset in bytes", -3, _LINE + 1, [(n, str(n)) for n in range(0, _LINE + 1, 16)])
    return _chart(sides, secret, y, range(0, _LINE + 1, _BANK), "Within the line, ruled by bank")


def gallery(picture: TablePicture, secret: str) -> Gallery:
    """Returns a figure of the offsets in the table, and one of those in a line if they differ."""
    figures = [
        charted(
            "Table offset over time for two secrets",
            lambda: table_chart(picture, secret),
            f"Each mark is one access. Where A and B differ, the {secret} chose the address.",
        )
    ]
    if any((a - b) % _LINE for a, b in zip(picture.offsets[0], picture.offsets[-1], strict=False)):
        figures.append(
            charted(
                "Offset within the cache line over time",
                lambda: line_chart(picture, secret),
                "Where A and B differ here, a thread on the same core can tell them apart.",
            )
        )
    return Gallery(figures)
