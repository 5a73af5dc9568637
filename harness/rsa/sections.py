"""The section that `rsa` adds to a report."""

from collections.abc import Iterator

from ctexp.harness.display.document import Paragraph, Section, Table, numbers, words
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.rsa.block import Signing

_READING = (
    "Each entry gives the private-key operations a second on one core, by CRT with recombination,"
    " and the speed relative to OpenSSL's own RSA. OpenSSL also blinds and verifies each operation,"
    " which the others do not."
)


def _table(ranking: Ranking, title: str) -> Table:
    """Returns the operations a second at each size: first OpenSSL's, and then each build's."""
    timed = [cell for cell in ranking.results.cells if Signing.of(cell).per_second]
    reference: dict[str, dict[int | None, str]] = {}
    ours: dict[str, dict[int | None, str]] = {}
    for row, cell in ranking.with_rows(timed):
        rate, speedup = Signing.of(cell).per_second or 0, Signing.of(cell).speedup
        rough = "~" if Signing.of(cell).shared_core else ""
        text = f"{rough}{rate:,.0f}"
        if speedup:
            theirs = f"{rough}{rate / speedup.ratio:,.0f} 1.00×"
            reference.setdefault(speedup.reference_label, {})[cell.bits] = theirs
            text += f" {rough}{speedup.ratio:.2f}×"
        ours.setdefault(row.label, {})[cell.bits] = text
    sizes, lines = sorted({cell.bits or 0 for cell in timed}), [*reference.items(), *ours.items()]
    rows = [[label, *(texts.get(bits, "-") for bits in sizes)] for label, texts in lines]
    return Table(words("Implementation") + numbers(*(f"RSA-{n}" for n in sizes)), rows, title)


def sections(ranking: Ranking) -> Iterator[Section]:
    for host, part in ranking.timed_parts():
        if (table := _table(part, f"{host}Private-key operations a second")).rows:
            yield Section("rsa", f"{host}RSA", [Paragraph([_READING]), table])
