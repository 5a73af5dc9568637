"""ops's part of a report: claims against findings, and sequences of operations."""

from collections.abc import Iterator
from functools import partial

from ctexp.harness.assessment.rows import Row
from ctexp.harness.display.document import (
    Badge,
    Figure,
    Fold,
    Paragraph,
    Section,
    Span,
    Styled,
    Swatch,
    Table,
    numbers,
    words,
)
from ctexp.harness.display.palette import GREY, INK, SERIES
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.results import Cell
from ctexp.harness.terms import Kind, State
from ctexp.leakage.ops.block import Modelled, OperationModel

_COLOURS = {"S": SERIES[5], "M": SERIES[4], "H": SERIES[2], "C": SERIES[3]}  # see _LETTERS
PROPERTIES: dict[Kind, str] = {"sequence": "Regular", "safe-error": "Fault-safe"}
MODEL = (
    "This is a model, not a power measurement. It assumes that a trace tells squarings from"
    " multiplications and shows nothing else, and that an attacker can corrupt any one of them and"
    " learn whether the result changed. The evidence comes from a hooked build of the same source."
)

_COUNTS = "The counts are the bits of a random exponent that each observation reveals."
_LETTERS = (
    "Here are the last operations of a call for two exponents, and in the HTML page also the first."
    " S is a squaring, M a multiplication, H a half-size one and C a product of a combined one."
    " Lower case shows where a fault leaves the result unchanged. Where the two exponents differ,"
    " an attacker learns something."
)
_MAX_LETTERS = 32


def _model(cell: Cell) -> OperationModel:
    model = Modelled.of(cell).ops
    assert model is not None
    return model


def modelled(summary: Ranking) -> list[tuple[Row, Cell]]:
    """Returns the cells that have recorded sequences."""
    cells = summary.results.cells
    return summary.with_rows(c for c in cells if (model := Modelled.of(c).ops) and model.sequences)


def _found(cell: Cell, kind: Kind) -> Badge:
    model, exposure = _model(cell), Modelled.of(cell).exposure
    findings = [found for found in cell.findings if found.kind == kind]
    sampled = exposure is not None and not exposure.exact
    if not findings:
        return Badge("pass", "nothing found in a sample" if sampled else "nothing found")
    typical = model.revealed_bits.get(kind, 0)
    structured = (model.revealed_bits_structured or {}).get(kind, typical)
    text = f"{'about ' * sampled}{typical} of {model.exponent_bits} bits"
    if structured != typical:
        text += f"; {structured} if the low half is zero"
    elif not typical:
        text = "depends on the exponent; no single bit"
    if any(found.breaks_claim for found in findings):
        return Badge("broken", f"BREAKS CLAIM: {text}")
    state: State = "accepted" if all(found.accepted for found in findings) else "allowed"
    return Badge(state, text)


def _lettered(model: OperationModel) -> Iterator[tuple[str, str]]:
    """Yields each exponent's name and operations, in lower case where a fault changed nothing."""
    names = model.exponents or "AB"
    for name, text, lost in zip(names, model.sequences, map(set, model.harmless), strict=False):
        yield name, "".join(c.lower() if i in lost else c for i, c in enumerate(text))


def _row(label: str, cell: Cell) -> list[Span]:
    row: list[Span] = [label, str(cell.bits)]
    for kind in PROPERTIES:
        row += ["claimed" if _model(cell).claims.get(kind) else "not claimed", _found(cell, kind)]
    return row


def _strips(model: OperationModel) -> list[Paragraph]:
    """Returns the start and the end of each sequence, as letters that wrap on a narrow page."""
    strips = []
    for name, text in _lettered(model):
        ends = text[:_MAX_LETTERS] + text[_MAX_LETTERS:][-_MAX_LETTERS:]
        tiles: list[Span] = [Swatch(c, INK if c.islower() else _COLOURS.get(c, GREY)) for c in ends]
        if len(tiles) < len(text):
            tiles.insert(_MAX_LETTERS, " … ")
        strips.append(Paragraph([*tiles, Styled(f" {name}, {len(text)} operations", "small")]))
    return strips


def _sequences(label: str, cell: Cell, verdict: Badge) -> Fold:
    letters: list[Span] = [f"{label}, {cell.bits} bits"]
    for index, (name, text) in enumerate(_lettered(_model(cell))):
        letters += [f"{',' if index else ':'} {name} ", Styled(text[-_MAX_LETTERS:], "code")]
    shows = f"The squarings and multiplications of {label} for two exponents"
    return Fold(
        [verdict, " ", Styled(label, "strong"), f", {cell.bits} bits. {cell.reason}"],
        [Figure(shows, partial(_strips, _model(cell)))],
        open=True,
        instead=Paragraph([*letters, "."]),
    )


def sections(ranking: Ranking) -> Iterator[Section]:
    if not (cells := [(row.label, cell) for row, cell in modelled(ranking)]):
        return
    columns = [*words("Implementation"), *numbers("Bits")]
    for kind, name in PROPERTIES.items():
        columns += words(name, f"Found: {kind}")
    table = Table(columns, [_row(*each) for each in cells])
    opening = Paragraph([f"{MODEL} {_COUNTS}"]), table, Paragraph([_LETTERS])
    pictures = [_sequences(label, cell, ranking.verdict(cell)) for label, cell in cells]
    yield Section("ops", "Operation sequences and faults", [*opening, *pictures])
