"""The part of a report that says which secrets each build leaves behind."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ctexp.harness.assessment.erasure import bears_on_erasure, largest_residue
from ctexp.harness.assessment.rows import Row
from ctexp.harness.display.document import (
    Fold,
    Paragraph,
    Part,
    Section,
    Span,
    Styled,
    Table,
    words,
)
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.display.residue import describe_amounts, erasure_verdict
from ctexp.harness.findings import Erasure, Finding
from ctexp.harness.frames import describe_frame
from ctexp.harness.results import Cell, ImplInfo
from ctexp.harness.terms import SECRETS

_TITLE = "Secrets left in memory or registers"
_READING = (
    "The prover counts the bytes that depend on a secret and are left behind. It looks in the dead"
    " stack, the registers and static data after each call, and in the context and the heap after"
    ' release. Such bytes fail the run only if the manifest names that secret in "erases". Without'
    " that claim, only one exponent length is examined, at one size or at those that you name."
)


def _cells(row: Row, secret: str) -> list[Cell]:
    return list(filter(bears_on_erasure, row.of(secret=secret)))


def _line(found: Finding) -> Paragraph:
    source: list[Span] = [" ", Styled(found.source, "code")] if found.source else []
    accepted = f" Accepted: {found.accepted}" if found.accepted else ""
    return Paragraph([f"{describe_frame(found)}:", *source, f" {found.remark}{accepted}"])


def _largest(row: Row) -> Iterator[tuple[Cell, Erasure]]:
    """Yields, for each secret that is left behind, the cell with the most bytes of it."""
    cells = (largest_residue(_cells(row, secret)) for secret in SECRETS)
    return ((cell, cell.erasure) for cell in cells if cell and cell.erasure)


def _amounts(row: Row) -> Iterator[list[Span]]:
    for cell, erasure in _largest(row):
        size = str(cell.bits or "any")
        writer = describe_frame(erasure.findings[0]) if erasure.findings else ""
        yield [row.label, str(cell.secret), size, describe_amounts(erasure.bytes), writer]


def _lines(row: Row) -> Iterator[Part]:
    for cell, erasure in _largest(row):
        yield Paragraph([Styled(f"The {cell.secret}{cell.coordinates.at_size}", "strong")])
        yield from map(_line, erasure.findings)


def _one_line(secrets: Sequence[str], verdicts: Sequence[Span]) -> list[Span]:
    """Returns one build's verdicts as a line, in which secrets that fare alike stand together."""
    alike: defaultdict[Span, list[str]] = defaultdict(list)
    for secret, verdict in zip(secrets, verdicts, strict=True):
        alike[verdict].append(secret)
    spans: list[Span] = [f"{_TITLE}: "]
    for verdict, names in alike.items():
        spans += [verdict, f" ({', '.join(names)})", "; "]
    return [*spans[:-1], "."]


def section(ranking: Ranking) -> Iterator[Section]:
    rows = [row for row in ranking.rows if any(c.erasure for s in SECRETS for c in _cells(row, s))]
    if not rows:
        return
    secrets = [secret for secret in SECRETS if any(_cells(row, secret) for row in rows)]

    def entries(row: Row) -> list[Span]:
        claimed = ranking.results.impls.get(row.impl, ImplInfo()).erases or ()
        return [row.label, *(erasure_verdict(_cells(row, it), it in claimed) for it in secrets)]

    columns = words("Implementation", *map(str.capitalize, secrets))
    one_line = _one_line(secrets, entries(rows[0])[1:]) if len(rows) == 1 else ()
    table = Table(columns, list(map(entries, rows)), _TITLE, one_line)
    parts: list[Part] = [Paragraph([_READING]), table]
    if amounts := [each for row in rows for each in _amounts(row)]:
        parts.append(
            Table(words("Implementation", "Secret", "Size", "Left", "Written mostly by"), amounts)
        )
    for row in rows:
        if lines := list(_lines(row)):
            parts.append(Fold([f"The lines that wrote what {row.label} leaves"], lines))
    yield Section("erasure", "Erasure", parts)
