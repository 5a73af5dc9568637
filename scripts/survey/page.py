"""The survey as a page of Markdown."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ctexp.harness.display.document import Column, Paragraph, Span, Styled, Table, words
from ctexp.harness.display.residue import describe_amounts
from ctexp.harness.display.text import listed
from ctexp.scripts.reporting.markup import markdown
from ctexp.scripts.survey.examining import SHORT_EXPONENT
from ctexp.scripts.survey.rows import Found, LibraryRow, Point, Survey
from ctexp.scripts.survey.rsa.page import section

_MOST_NAMED = 3
_LEGEND = """\
The exponent is the only secret. [The notes](../scripts/survey/README.md) have the method, and
explain the findings from the libraries' source.

- **proved**: for no value of the exponent does a branch, an address or a division depend on it.
- **proved but for findings**: the same, except at the sites that were found.
- **leaks**: sites were found, and there may be more.
- **tested**: there is no proof, and a test found nothing.
- **not examined**: no engine gave an answer.
- **Left behind** counts the bytes that may depend on the exponent, copies of the result included,
  and [stay in memory or registers](../docs/proofs.md#erasure). It needs a proof.
- A finding is **confirmed** if two engines report that kind of site in that function, each at
  some size and length. They are named in brackets.
  Only a confirmed finding breaks a promise here."""


def _evidence(points: Sequence[Point]) -> str:
    sizes: defaultdict[str, list[int]] = defaultdict(list)
    for point in points:
        sizes[", ".join(filter(None, (point.evidence, point.qualifier)))].append(point.bits)
    if len(sizes) == 1:
        return next(iter(sizes))
    return "; ".join(f"{text} at {listed(bits)}" for text, bits in sizes.items())


def _left_behind(points: Sequence[Point]) -> str:
    """Says what a call leaves behind, at the largest size that has an answer."""
    for point in sorted(points, key=lambda each: -each.bits):
        if point.residue is not None:
            return f"at {point.bits}: {describe_amounts(point.residue) or 'nothing'}"
    return "not examined"


def _short_name(function: str) -> str:
    """Returns the function's name without C++'s parameters or Go's package path."""
    return function.removesuffix(" const").partition("(Botan")[0].rpartition("/")[2]


def _named(found: Sequence[Found]) -> str:
    names = [
        f"{each.kind} in {_short_name(each.function)} ({', '.join(each.engines)})"
        for each in found[:_MOST_NAMED]
    ]
    more = len(found) - len(names)
    return "; ".join(names) + (f"; and {more} more" if more else "")


def _findings(row: LibraryRow, short: bool) -> Iterator[str]:
    found = [each for each in row.found if (each.short if short else each.full)]
    confirmed = [each for each in found if each.confirmed]
    if any(each.breaks_claim for each in confirmed):
        yield "Breaks its promise."
    if confirmed:
        yield f"Confirmed: {_named(confirmed)}."
    if alone := [each for each in found if not each.confirmed]:
        yield f"Unconfirmed: {len(alone) if confirmed else _named(alone)}."
    if (it := row.exposed) and short == (it.exponent_bits != it.bits):
        share = f"about {it.exposed} of {it.exponent_bits} bits"
        yield f"Exposes {share if it.exposed else 'no bit of a sample'}."


def _lines(row: LibraryRow, sizes: Sequence[int]) -> Iterator[list[Span]]:
    it = row.subject
    about: list[Span] = [
        Styled(it.title, "strong"),
        row.version or "",
        Styled(it.function, "code"),
        f"{it.promise} ({it.source})",
    ]
    if row.absent:
        yield [*about, "", *[""] * len(sizes), "not examined", "", row.absent]
        return
    for short in (True, False):
        points = [each for each in row.points if short == (each.exponent_bits != each.bits)]
        yield [
            *(about if short else [""] * len(about)),
            str(SHORT_EXPONENT) if short else "full",
            *("" if each.speedup is None else f"{each.speedup:.2f}" for each in points),
            _evidence(points),
            _left_behind(points),
            " ".join(_findings(row, short)),
        ]


def page(survey: Survey) -> str:
    columns = [
        *words("Library", "Version", "Function", "Its promise", "Exponent"),
        *(Column(f"Speed at {bits}", numbers=True) for bits in survey.sizes),
        *words("Evidence", "Left behind", "Found"),
    ]
    table = Table(columns, [line for row in survey.rows for line in _lines(row, survey.sizes)])
    origin: list[Span] = [
        "Written by ",
        Styled("make libraries", "code"),
        f" on {survey.date}: {survey.cpu}, {survey.system}, seed {survey.seed}.",
    ]
    if survey.reference:
        origin += [" Speed is a multiple of that of ", Styled(survey.reference, "code")]
        origin.append(", the system's, so above 1 is faster.")
    origin += [
        f" {row.subject.title} {row.version} was measured on {row.measured}."
        for row in survey.rows
        if row.measured
    ]
    parts = ["# Deployed libraries", markdown(Paragraph(origin))]
    parts += [_LEGEND, markdown(table)] if survey.rows else []
    parts += section(survey.rsa) if survey.rsa else []
    return "\n\n".join(map(str, parts)) + "\n"
