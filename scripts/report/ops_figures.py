"""The ops engine's part of a report: claims against findings, and sequences of operations."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ctexp.harness.results import Cell, Kind, OperationModel
from ctexp.scripts.console import printable
from ctexp.scripts.report.drawing import GREY, INK, SERIES, panel
from ctexp.scripts.report.summary import Outcome, Row, State, Summary

PROPERTIES: dict[Kind, str] = {"sequence": "Regular", "safe-error": "Fault-safe"}
MODEL = (
    "This is a model, not a power measurement. It assumes that a trace tells squarings from"
    " multiplications and shows nothing else, and that an attacker can corrupt any one of them and"
    " learn whether the result changed. The evidence comes from a hooked build of the same source."
)

_OPERATIONS = {
    "S": ("squaring", SERIES[5]),
    "M": ("multiplication", SERIES[4]),
    "H": ("half-size multiplication", SERIES[2]),
    "C": ("product of a combined multiplication", SERIES[3]),
}
_EACH_END = 36
_GAP = 3
_MAX_MARKDOWN = 32


def modelled(summary: Summary) -> list[tuple[Row, Cell]]:
    """The cells that have recorded sequences."""
    return summary.with_rows([c for c in summary.results.cells if c.ops and c.ops.sequences])


def outcome(cell: Cell, kind: Kind) -> Outcome:
    assert cell.ops is not None
    findings = [found for found in cell.findings if found.kind == kind]
    sampled = cell.exposure is not None and not cell.exposure.exact
    if not findings:
        return Outcome("pass", "nothing found in a sample" if sampled else "nothing found")
    typical = cell.ops.revealed_bits.get(kind, 0)
    structured = (cell.ops.model_extra or {}).get("revealed_bits_structured", {}).get(kind, typical)
    text = f"{'about ' * sampled}{typical} of {cell.ops.exponent_bits} bits"
    if structured != typical:
        text += f"; {structured} if the low half is zero"
    elif not typical:
        text = "depends on the exponent; no single bit"
    if any(found.breaks_claim for found in findings):
        return Outcome("broken", f"BREAKS CLAIM: {text}")
    state: State = "accepted" if all(found.accepted for found in findings) else "allowed"
    return Outcome(state, text)


def _strips(model: OperationModel) -> list[tuple[str, str, set[int]]]:
    """Each exponent's name, its sequence, and the positions where a fault was lost."""
    names = (model.model_extra or {}).get("exponents", "AB")
    return [
        (printable(str(name)), sequence, set(lost))
        for name, sequence, lost in zip(names, model.sequences, model.harmless, strict=False)
    ]


def endings(model: OperationModel) -> list[tuple[str, str]]:
    """Each exponent's name and last operations, in lower case where a fault was lost."""
    return [
        (name, "".join(c.lower() if i in lost else c for i, c in enumerate(text))[-_MAX_MARKDOWN:])
        for name, text, lost in _strips(model)
    ]


def _columns(length: int) -> dict[int, int]:
    """The column of each position that is drawn: both ends of a sequence, with a gap between."""
    if length <= 2 * _EACH_END:
        return {position: position for position in range(length)}
    shift = length - 2 * _EACH_END - _GAP
    start = {position: position for position in range(_EACH_END)}
    return start | {position: position - shift for position in range(length - _EACH_END, length)}


def sequences(model: OperationModel) -> Axes:
    axes = panel(11, 1.3, (1.15, 0.3, 1.25, 0.05))
    strips = _strips(model)
    width = 2 * _EACH_END + _GAP
    for y, (_, sequence, lost) in enumerate(strips):
        columns = _columns(len(sequence))
        colours = [_OPERATIONS.get(sequence[p], ("", GREY))[1] for p in columns]
        axes.broken_barh([(x - 0.45, 0.9) for x in columns.values()], (y - 0.2, 0.5), fc=colours)
        for position, x in columns.items():
            letter = printable(sequence[position])
            axes.text(x, y + 0.07, letter, ha="center", va="center", fontsize=7)
        marked = [x for position, x in columns.items() if position in lost]
        axes.plot(marked, [y - 0.36] * len(marked), "v", color=INK, ms=4)
        if len(columns) < len(sequence):
            axes.text(_EACH_END + (_GAP - 1) / 2, y, "…", ha="center", va="center")
        axes.text(width, y + 0.05, f"{len(sequence)} operations", va="center")
    axes.set(xlim=(-1, width), ylim=(len(strips) - 0.6, -0.5), xticks=[])
    axes.set_yticks([y + 0.05 for y in range(len(strips))], [name for name, _, _ in strips])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

    used = set("".join(model.sequences))
    kinds = [Patch(color=c, label=name) for key, (name, c) in _OPERATIONS.items() if key in used]
    fault = Line2D([], [], color=INK, marker="v", ms=4, ls="", label="a fault here is lost")
    axes.legend(handles=[*kinds, fault], loc=(0, -0.3), ncols=5, handlelength=1)
    return axes
