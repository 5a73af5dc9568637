"""Draws the figures that `ctexp export` writes."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.figure import Figure

from ctexp.harness.assessment.rows import Row
from ctexp.harness.bench.block import Speed
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.results import Cell
from ctexp.harness.terms import OBSERVERS
from ctexp.leakage.dudect.block import Comparison, Role, Timing, by_length
from ctexp.leakage.trace.block import Traced
from ctexp.scripts.exporting import canvas
from ctexp.scripts.exporting.canvas import GREY, ROW, Plot, label, marker
from ctexp.scripts.papers import stored, wording

Point = tuple[float, tuple[float, float]]  # a ratio and its interval

_DASHES = ("-", (0, (4, 1.5)), (0, (4, 1, 1, 1)))
_ALARM_LINES: dict[Role, tuple[str, str, str]] = {
    "class": ("alarm", "black", "bottom"),
    "delay-control": ("alarm for the planted delay", GREY, "bottom"),
}
_STRENGTHS = (
    "Proved means for all operands. Partly proved means for all exponents, but only for a fixed"
    " base or modulus. Tested means for the inputs that were tried."
)


def _speeds(ranking: Ranking, bits: int) -> dict[str, Point]:
    """Returns each row's speed relative to the reference, or to the fastest if there is none."""
    timed = {row.label: Speed.of(cell) for row in ranking.rows if (cell := row.speed(bits))}
    if ranking.reference:
        ratios = ((name, speed.speedup) for name, speed in timed.items())
        same = ((n, each) for n, each in ratios if each and each.reference == ranking.reference)
        return {name: (each.ratio, each.interval) for name, each in same}
    ticks = {name: speed.ticks for name, speed in timed.items() if speed.ticks}
    shares = {name: min(ticks.values()) / each for name, each in ticks.items()}
    return {name: (share, (share, share)) for name, share in shares.items()}


def _over(ranking: Ranking) -> str:
    return f"speed over {label(ranking.reference or 'the fastest', 24)}"


def _dots(axes: Any, points: dict[float, Point], **style: object) -> None:
    """Draws each point with its interval. The keys of `points` are their y coordinates."""
    for y, (_, interval) in points.items():
        axes.plot(interval, [y, y], color="black", lw=0.7)
    axes.plot([ratio for ratio, _ in points.values()], list(points), ls="", **style)


def _speed_by_size(ranking: Ranking, names: Sequence[str]) -> Figure:
    sizes = ranking.sizes
    drawn = canvas.figure(max(ROW, 0.05 * len(sizes)) * len(names) + 0.72 + 0.03 * len(sizes))
    axes = drawn.subplots()
    for index, bits in enumerate(sizes):
        offset, speeds = 0.8 * ((index + 0.5) / len(sizes) - 0.5), _speeds(ranking, bits)
        points = {y + offset: speeds[name] for y, name in enumerate(names) if name in speeds}
        _dots(axes, points, label=f"{bits} bits", **marker(index))
    canvas.ratio_axis(axes)
    canvas.name_rows(axes, names)
    drawn.supxlabel(f"{_over(ranking)} (right is faster)")
    drawn.legend(loc="outside upper center", ncols=4, handlelength=1)
    return drawn


def _exposure(ranking: Ranking, row: Row, bits: int) -> tuple[int, str] | None:
    """Returns the length and the label of a row's bar, or None if no bits were counted.

    The bar counts the exponent bits exposed to the coarsest observer that sees any.
    """
    standing = ranking.assessment.standings(row).get("exponent")
    if standing is None or (known := standing.at(bits)) is None:
        return None
    cell = next((cell for cell in known.cells if Traced.of(cell).exposure), None)
    counted = Traced.of(cell) if cell else Traced()
    if not (cell and counted.exposure and counted.exposed_bits is not None):
        return None
    about = "" if counted.exposure.exact else "≈"
    is_of_timed = any(each.cell is cell and each.strength for each in known.evidence)
    for observer in OBSERVERS:
        if count := counted.exposed_bits.get(observer):
            return count, f"{about}{count} {observer}{'' if is_of_timed else '*'}"
    if any(each.findings for each in known.cells):  # It leaks, but no flipped bit showed it.
        return 0, f"{about}0, but leaks"
    return 0, f"0, {known.strength}" if known.strength else str(known.strength)


def _speed_against_exposure(ranking: Ranking, bits: int, rows: Sequence[Row]) -> Figure:
    drawn = canvas.figure(ROW * len(rows) + 0.55)
    left, right = drawn.subplots(1, 2)
    speeds = _speeds(ranking, bits)
    _dots(left, {y: speeds[row.label] for y, row in enumerate(rows)}, **marker(0))
    canvas.ratio_axis(left, most_ticks=4)
    longest = max(cell.exponent_bits or bits for row in rows if (cell := row.speed(bits)))
    for y, row in enumerate(rows):
        count, text = _exposure(ranking, row, bits) or (0, "not counted")
        right.barh(y, count, height=0.85, color="0.72", lw=0)
        right.text(0.03 * longest, y, text, va="center")
    for axes in (left, right):
        canvas.name_rows(axes, [row.label for row in rows])
    left.set_xlabel(_over(ranking).replace(" over ", " over\n", 1))
    right.set(xlim=(0, longest), xticks=(0, longest // 2, longest), yticks=())
    right.set_xlabel("exponent bits\nexposed")
    return drawn


def _evidence(comparisons: Sequence[Comparison]) -> Figure:
    drawn = canvas.figure(1.9 + 0.045 * len(comparisons))
    axes = drawn.subplots()
    top = 2 * max(each.log10_threshold for each in comparisons)
    for index, each in enumerate(comparisons):
        # A curve that leaves the plot ends at its edge, where its marker can still be seen.
        beyond = (at for at, look in enumerate(each.history, 1) if look.log10_evidence >= top)
        looks = each.history[: next(beyond, None)]
        heights = [min(max(look.log10_evidence, -3), top) for look in looks]
        style: dict[str, Any] = marker(index) | {"markevery": [-1], "clip_on": False, "lw": 0.8}
        style |= {"ls": _DASHES[index % 3], "color": "black"}
        style |= {} if each.role == "class" else {"ls": ":", "color": GREY, "lw": 1.2}
        name = label(each.name, 20) + " (alarm)" * each.alarm
        axes.plot([look.samples for look in looks], heights, label=name, **style)
    alarms = {each.role: each.log10_threshold for each in comparisons}
    for role, (text, shade, side) in _ALARM_LINES.items():
        if role in alarms:
            axes.axhline(alarms[role], color=shade, lw=0.5)
            axes.annotate(text, (0.01, alarms[role]), xycoords=("axes fraction", "data"), va=side)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.0f}")
    axes.minorticks_off()
    axes.set_xlim(left=min(10, axes.get_xlim()[0]), right=max(100, axes.get_xlim()[1]))
    axes.set(ylim=(-3, top), xlabel="samples", ylabel="log₁₀ evidence of a leak")
    drawn.legend(loc="outside upper center", ncols=2, labelspacing=0.2, handlelength=2.6)
    return drawn


def _of_speeds(host: str, ranking: Ranking) -> Iterator[Plot]:
    speeds = {bits: _speeds(ranking, bits) for bits in ranking.sizes}
    timed = [row.label for row in ranking.rows if any(row.label in s for s in speeds.values())]
    for names in canvas.pages(timed, 30):
        caption = f"{host}Speed by the modulus's size. A line is a 95% interval."
        yield Plot("speed-by-size", caption, functools.partial(_speed_by_size, ranking, names))
    for bits, here in speeds.items():
        rows = [row for row in ranking.rows if row.label in here]
        rows.sort(key=lambda row: -here[row.label][0])
        caption = (
            f"Speed and exposure at {bits} bits. A bit of the exponent is exposed if flipping it"
            " changes what an observer sees. A bar counts the bits exposed to the coarsest"
            " observer that sees any. ≈ marks an estimate, and * a count from another binary or"
            f" CPU than the timed one. {_STRENGTHS}"
        )
        counted = any(_exposure(ranking, row, bits) for row in rows)
        for page in canvas.pages(rows) if counted else ():
            draw = functools.partial(_speed_against_exposure, ranking, bits, page)
            yield Plot(f"speed-against-exposure-{bits}", caption, draw)


def _of_timing(number: int, row: Row, cell: Cell) -> Iterator[Plot]:
    plotted = (each for each in Timing.of(cell).comparisons or () if each.history)
    for length, comparisons in by_length(plotted).items():
        how = f", {cell.blinding} blinded" if cell.blinding else ""
        how += f", with {length}-bit exponents" if length else ""
        caption = (
            f"The timing test of {row.label} at {cell.bits} bits, on the {cell.secret}{how}:"
            f" {cell.verdict}. It is a test, not a proof. Dotted curves are controls."
        )
        name = f"timing-{number}-{cell.impl[:40]}-{cell.bits}-{cell.secret}"
        name += f"-e{length}" if length else ""
        yield Plot(name, caption, functools.partial(_evidence, comparisons))


def of_run(ranking: Ranking) -> Iterator[Plot]:
    for host, part in ranking.timed_parts():
        yield from _of_speeds(host, part)
    numbers = {id(cell): number for number, cell in enumerate(ranking.results.cells, 1)}
    for row, cell in ranking.with_rows(ranking.results.cells):
        yield from _of_timing(numbers[id(cell)], row, cell)


def _ratios(table: stored.PaperTable, panels: Sequence[stored.Panel]) -> Figure:
    lines = [line for panel in panels for line in (panel, *panel.rows)]
    rows = {y: line for y, line in enumerate(lines) if isinstance(line, stored.PanelRow)}
    drawn = canvas.figure(ROW * len(lines) + 0.62 + 0.06 * len(table.sources))
    axes = drawn.subplots()
    for index, source in enumerate(table.sources):
        quoted = ((y, row.quoted.get(source.name)) for y, row in rows.items())
        if points := {y: each.ratio for y, each in quoted if each and each.ratio}:
            style: dict[str, Any] = marker(index + 1) | {"mfc": "none", "ms": 5}
            axes.plot(list(points.values()), list(points), ls="", label=label(source.name), **style)
    ours = {y: (row.ratio.value, row.ratio.interval) for y, row in rows.items() if row.ratio}
    _dots(axes, {float(y): each for y, each in ours.items()}, label="ours", **marker(0))
    canvas.ratio_axis(axes)
    canvas.name_rows(axes, [rows[y].impl if y in rows else "" for y in range(len(lines))])
    for y, line in enumerate(lines):
        if isinstance(line, stored.Panel):
            place = ("figure fraction", "data")
            box = {"fc": "white", "ec": "none", "pad": 0.5}
            text = label(wording.caption(line), 54)
            heading = axes.annotate(
                text,
                (0.01, y),
                xycoords=place,
                va="center",
                weight="bold",
                bbox=box,
                annotation_clip=False,
            )
            heading.set_in_layout(False)
    drawn.supxlabel("cost over the baseline's (left is faster)")
    drawn.legend(loc="outside upper center", ncols=2, handlelength=1)
    return drawn


def of_paper(paper: stored.Replication) -> Iterator[Plot]:
    for number, table in enumerate(paper.tables, 1):
        ends = itertools.accumulate(len(panel.rows) + 1 for panel in table.panels)
        paged = zip(ends, table.panels, strict=True)
        for _, page in itertools.groupby(paged, key=lambda each: each[0] // canvas.MAX_ROWS):
            draw = functools.partial(_ratios, table, [panel for _, panel in page])
            caption = f"{paper.name.capitalize()}, {table.title}. A line is a 95% interval."
            yield Plot(f"{paper.name}-{number}", caption, draw)
