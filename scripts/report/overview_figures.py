"""The figures that compare implementations: verdicts against claims, and speed by size."""

from matplotlib.axes import Axes
from matplotlib.patches import Patch, Rectangle

from ctexp.scripts.console import printable
from ctexp.scripts.report.drawing import FILLS, GREY, INK, SERIES, panel
from ctexp.scripts.report.summary import MEANINGS, State, Summary, state_of

_WORDS: dict[State, str] = {
    "allowed": "leak",
    "broken": "BROKEN",
    "inconclusive": "unclear",
    "skipped": "–",
}
_ROW_INCHES = 0.28
_CLAIM_WIDTH = 1.6


def _labels(summary: Summary) -> tuple[list[str], float]:
    """The rows' labels, and the inches that they need."""
    labels = [printable(row.label)[:48] for row in summary.rows]
    return labels, 0.3 + 0.075 * max(map(len, labels))


def verdict_matrix(summary: Summary) -> Axes:
    labels, left = _labels(summary)
    group = _CLAIM_WIDTH + len(summary.leak_engines) + 0.15
    end = 1.15 + group * len(summary.secrets)
    span = end + ("ops" in summary.columns)
    height = _ROW_INCHES * (len(labels) + 2) + 0.65
    axes = panel(max(left + 0.66 * span, 7.5), height, (left, 0.6, 0.05, 0.05))

    def write(x: float, y: float, text: str, width: float = 1, **style: str) -> None:
        axes.text(x + width / 2, y, text, style, ha="center", va="center", fontsize=8.5)

    def tile(x: float, y: int, state: State) -> None:
        axes.add_patch(Rectangle((x, y - 0.5), 1, 1, fc=FILLS[state], ec="white", lw=1.5))
        write(x, y, _WORDS.get(state, state))

    write(0, -1, "check")
    for y, row in enumerate(summary.rows):
        tile(0, y, row.correctness().state)
    for index, secret in enumerate(summary.secrets):
        x = 1.15 + index * group
        write(x, -2, secret, group, weight="bold")
        axes.plot([x + 0.1, x + group - 0.15], [-1.5, -1.5], color=GREY, lw=0.8)
        write(x, -1, "claim", _CLAIM_WIDTH)
        for y, row in enumerate(summary.rows):
            write(x, y, row.claim(secret) or "", _CLAIM_WIDTH, color="#55606c")
        for column, engine in enumerate(summary.leak_engines):
            write(x + _CLAIM_WIDTH + column, -1, printable(engine))
            for y, row in enumerate(summary.rows):
                tile(x + _CLAIM_WIDTH + column, y, state_of(row.of(engine, secret)))

    if "ops" in summary.columns:
        write(end, -1, "ops")
        for y, row in enumerate(summary.rows):
            tile(end, y, row.leakage("ops").state)

    axes.set(xlim=(0, max(span, 6)), ylim=(len(labels) - 0.5, -2.5), xticks=[])
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    legend = [Patch(fc=FILLS[state], label=meaning) for state, meaning in MEANINGS.items()]
    axes.figure.legend(handles=legend, loc="lower center", ncols=4, fontsize=8)
    return axes


def speed_by_size(summary: Summary) -> Axes:
    """A line of dots for each build: its speed over the reference, or else over the fastest."""
    labels, left = _labels(summary)
    height = max(_ROW_INCHES, 0.09 * len(summary.sizes)) * len(labels) + 1.0
    axes = panel(7.5, height, (left, 0.5, 0.2, 0.45))
    for index, bits in enumerate(summary.sizes):
        timed = [(y, cell) for y, row in enumerate(summary.rows) if (cell := row.speed(bits))]
        fastest = min(cell.ticks or 0 for _, cell in timed)
        colour, marker = SERIES[index % len(SERIES)], "osD^v<>p"[index % 8]
        offset = 0.64 * ((index + 0.5) / len(summary.sizes) - 0.5)
        points = []
        for y, cell in timed:
            if cell.speedup:
                axes.plot(cell.speedup.interval, [y + offset] * 2, color=colour, lw=1.2)
                points.append((cell.speedup.ratio, y + offset))
            elif not summary.reference:
                points.append((fastest / (cell.ticks or fastest), y + offset))
        xs, ys = [x for x, _ in points], [y for _, y in points]
        axes.plot(xs, ys, marker, color=colour, ms=4.5, label=f"{bits} bits")
    for y in range(0, len(labels), 2):
        axes.axhspan(y - 0.5, y + 0.5, color="#f3f5f7", lw=0, zorder=0)
    axes.axvline(1, color=INK, lw=0.8, zorder=1)
    axes.set_yticks(range(len(labels)), labels)
    axes.tick_params(axis="y", length=0)
    axes.set_xlim(left=0)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_xlabel(f"speed over {printable(summary.reference or 'the fastest')} (right is faster)")
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=6, handletextpad=0.1)
    return axes
