"""A paper's figures and verdicts as tables to show."""

from ctexp.harness.display.document import (
    Badge,
    Column,
    Divider,
    Item,
    Link,
    Paragraph,
    Span,
    Table,
    numbers,
    words,
)
from ctexp.harness.results import Results
from ctexp.scripts.papers import wording
from ctexp.scripts.papers.stored import (
    INCREASE,
    ClaimOutcome,
    PaperClaim,
    PaperTable,
    Quoted,
    Ratio,
    Replication,
    Source,
)

_NOTHING = "–"


def _number(value: float | None) -> str:
    return _NOTHING if value is None else f"{value:,.1f}" if value < 1000 else f"{value:,.0f}"


def _ratio(ratio: Ratio | None) -> str:
    if ratio is None:
        return _NOTHING
    low, high = ratio.interval
    return f"{ratio.value:.3f}" + (f" [{low:.3f}, {high:.3f}]" if low < high else "")


def _quoted(source: Source, quoted: Quoted | None) -> str:
    if quoted is None:
        return _NOTHING
    figure = f"{quoted.figure:+.1f}%" if source.unit == INCREASE else f"{quoted.figure:,.0f}"
    return figure if quoted.ratio is None else f"{figure} ({quoted.ratio:.3f})"


def figures(table: PaperTable, results: Results, described: bool = True) -> Table:
    """Returns the table of published and measured figures.

    `described` adds a column that says what each implementation is. A terminal has no room for it.
    """
    has_means = any(row.ticks_min_of_5 for panel in table.panels for row in panel.rows)
    headings = [(source.name, f"{source.unit} (ratio)") for source in table.sources]
    headings += [("ours", table.unit), *[("min of 5 means", table.unit)] * has_means]
    columns = words("Implementation", *["What it is"] * described)
    columns += [Column(name, unit, numbers=True) for name, unit in (*headings, ("ours", "ratio"))]
    versions = wording.versions(results)
    rows: list[list[Span] | Divider] = []
    for panel in table.panels:
        rows.append(Divider(wording.caption(panel)))
        for row in panel.rows:
            names = [wording.versioned(row.impl, versions), *[row.label] * described]
            quoted = [_quoted(source, row.quoted.get(source.name)) for source in table.sources]
            ours = [_number(row.ours), *[_number(row.ticks_min_of_5)] * has_means]
            rows.append([*names, *quoted, *ours, _ratio(row.ratio)])
    return Table(columns, rows)


def _outcome(each: ClaimOutcome) -> list[Span]:
    margin = f" ±{each.margin:.1%}" if each.margin and each.ratio else ""
    return [
        f"{each.case} (our extension)" if each.extension else each.case,
        wording.describe_criterion(each.criterion),
        ", ".join(f"{ratio:.3f}" for ratio in each.published) or _NOTHING,
        _ratio(each.ratio) + margin,
        Badge(wording.STATES[each.verdict], each.verdict),
    ]


def outcomes(claim: PaperClaim) -> Table:
    columns = words("case", "criterion") + numbers("published", "ours") + words("verdict")
    return Table(columns, list(map(_outcome, claim.outcomes)))


def failures(replication: Replication) -> list[Item]:
    """Returns an item for each claim that fails in a case of the paper's, the widest miss first."""
    found = []
    for table in replication.tables:
        for claim in table.claims:
            own = [each for each in claim.outcomes if not each.extension]
            if failed := [each for each in own if each.verdict == "fails"]:
                count = f"fails in {len(failed)} of {len(own)}" if len(own) > 1 else "fails"
                spans: list[Span] = [Badge(wording.STATES["fails"], count), " "]
                spans += [Link(claim.statement, wording.anchor(table, claim))]
                spans += [f" {wording.describe_miss(table, claim, failed)}"]
                found.append((max(map(wording.miss, failed)), Item([Paragraph(spans)])))
    return [item for _, item in sorted(found, key=lambda each: -each[0])]
