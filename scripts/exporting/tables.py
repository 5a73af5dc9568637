"""The tables that are exported, each with a caption that lets it stand alone."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ctexp.harness.assessment.evidence import Strength
from ctexp.harness.assessment.standing import Standing
from ctexp.harness.display.document import Paragraph, Section, Span, Table, text_of, words
from ctexp.harness.display.text import listed
from ctexp.harness.display.verdicts import for_one, left_out
from ctexp.harness.results import Results
from ctexp.scripts.exporting import speeds
from ctexp.scripts.papers import grids, wording
from ctexp.scripts.papers.stored import Replication
from ctexp.scripts.reporting import run_tables
from ctexp.scripts.reporting.summary import Summary

_STRENGTHS = (
    "Proved means for all values of every operand. Partly proved means that some operands had a"
    " fixed value. Tested, or none found, means for the inputs that were tried. Not examined means"
    " that nothing is known."
)


class Captioned(NamedTuple):
    name: str
    table: Table
    caption: str


def _sizes(standing: Standing) -> Iterator[str]:
    """Yields a claim's entries: the sizes at which it is broken, then those for each strength."""
    broken = [each.bits for each in standing.known if each.state == "broken"]
    cells = [cell for each in standing.known for cell in each.cells]
    unsized = (
        "" if any(it.bits or it.is_for_all_sizes for it in cells) else "the run's public inputs"
    )
    others = (unsized or "other sizes") if None in broken else ""
    yield " and ".join(filter(None, (listed(broken), others)))
    for strength in reversed(Strength):
        sizes = standing.sizes(strength)
        others = "other sizes" if any(sizes) else unsized or "all inputs"
        text = " and ".join(filter(None, (listed(sizes), others if None in sizes else "")))
        if text and strength > Strength.TESTED:
            text += left_out(standing)
        if text and strength == Strength.PARTLY_PROVED:
            text += f" ({for_one(standing.fixed_operands())})"
        yield text if strength or standing.known else "all sizes"


def _evidence(summary: Summary) -> Table:
    rows: list[list[Span]] = [
        [row.label, each.secret, each.claim, *(text or "–" for text in _sizes(each))]
        for row in summary.rows
        for each in summary.assessment.standings(row).values()
        if each.is_claimed
    ]
    headings = (f"{str(strength).capitalize()} at" for strength in reversed(Strength))
    return Table(words("Implementation", "Secret", "Claim", "Broken at", *headings), rows)


def _of_section(section: Section) -> Iterator[Captioned]:
    """Yields a report section's tables, each with the paragraph before it as its caption."""
    for before, part in itertools.pairwise([None, *section.parts]):
        if isinstance(part, Table):
            spans = before.spans if isinstance(before, Paragraph) else ()
            reading = text_of(spans)
            yield Captioned(section.anchor, part, f"{part.title or section.title}. {reading}")


def _of_run(summary: Summary) -> Iterator[Captioned]:
    yield from map(Captioned._make, speeds.tables(summary))
    table = run_tables.verdicts(summary)
    yield Captioned("verdicts", table, " ".join([f"{table.title}.", _STRENGTHS, *summary.notes()]))
    caption = (
        "The evidence for each claim, by the modulus's size in bits. Accepted findings do not"
        f" count as breaking a claim. {_STRENGTHS}"
    )
    yield Captioned("evidence", _evidence(summary), caption)
    table = run_tables.compilers(summary)
    yield Captioned("compilers", table, " ".join([f"{table.title}.", *summary.notes()]))
    for section in run_tables.engine_sections(summary):
        yield from _of_section(section)
    yield Captioned("versions", run_tables.versions(summary), "The libraries that ran.")


def _of_paper(paper: Replication, results: Results) -> Iterator[Captioned]:
    for number, table in enumerate(paper.tables, 1):
        caption = f"{paper.name.capitalize()}, {table.title}. {table.note}"
        caption += f" Ours are from {results.host.cpu}, with 95% intervals."
        yield Captioned(
            f"{paper.name}-{number}", grids.figures(table, results, described=False), caption
        )
        for index, claim in enumerate(table.claims, 1):
            caption = f"{claim.statement} The ratio: {claim.quantity}."
            caption += "".join(f" {kind}: {cause}" for kind, cause in wording.causes(claim))
            yield Captioned(f"{paper.name}-{number}-claim-{index}", grids.outcomes(claim), caption)


def tables(summary: Summary, paper: Replication | None) -> list[Captioned]:
    found = _of_paper(paper, summary.results) if paper else _of_run(summary)
    return [each for each in found if each.table.rows]
