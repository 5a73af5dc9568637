"""The tables that every run has, whatever its engines."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ctexp.harness import plugins, timer
from ctexp.harness.assessment.evidence import STATES, Strength, worst
from ctexp.harness.assessment.rows import Row
from ctexp.harness.bench.block import Speed
from ctexp.harness.display import verdicts as words_for
from ctexp.harness.display.document import (
    Badge,
    Column,
    Divider,
    Section,
    Span,
    Table,
    numbers,
    words,
)
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.display.text import at_sizes
from ctexp.harness.libraries import is_runtime
from ctexp.harness.results import Cell
from ctexp.scripts.reporting.summary import Summary


def _describe_speed(cell: Cell | None) -> str:
    speed = Speed.of(cell) if cell else Speed()
    if speed.ticks is None:
        return "-"
    ticks = f"{speed.ticks / 1000:,.0f}k" if speed.ticks >= 10_000 else f"{speed.ticks:,.0f}"
    rough = "~" if speed.shared_core else ""
    return f"{ticks} {rough}{speed.speedup.ratio:.2f}×" if speed.speedup else rough + ticks


def _speed_columns(ranking: Ranking) -> list[Column]:
    return numbers(*(f"{bits} bits" for bits in ranking.sizes))


def _speeds(ranking: Ranking, row: Row) -> list[str]:
    return [_describe_speed(row.speed(bits)) for bits in ranking.sizes]


def _verdict_columns(summary: Summary) -> list[Column]:
    models = (f"{engine} model" for engine in summary.models)
    leaks = [name.capitalize() for name in (*summary.secrets, *models)]
    return words(*leaks) if summary.is_of_fixture else words("Check", *leaks)


def _verdicts(summary: Summary, row: Row) -> list[Badge]:
    leaks = (
        summary.marked(summary.leakage(row, column), summary.caveats.get((row, column), []))
        for column in summary.columns
    )
    return [*leaks] if summary.is_of_fixture else [summary.correctness(row), *leaks]


def speeds(ranking: Ranking, host: str = "") -> Table:
    ratio = f", and speed over {ranking.reference_label}" if ranking.reference else ""
    return Table(
        [*words("Implementation"), *_speed_columns(ranking)],
        [[row.label, *_speeds(ranking, row)] for row in ranking.rows if ranking.sizes],
        f"{host}{timer.unit_of(ranking.results)} per exponentiation{ratio}",
    )


def verdicts(summary: Summary) -> Table:
    return Table(
        [*words("Implementation"), *_verdict_columns(summary)],
        [[row.label, *_verdicts(summary, row)] for row in summary.rows],
        "Results, and leaks by secret" if summary.secrets else "Results",
    )


def overview(summary: Summary) -> Table:
    """Returns `speeds` and `verdicts` side by side, for a page that has the room."""
    return Table(
        [*words("Implementation"), *_speed_columns(summary), *_verdict_columns(summary)],
        [
            [summary.link(row), *_speeds(summary, row), *_verdicts(summary, row)]
            for row in summary.rows
        ],
    )


def _libraries(ranking: Ranking) -> list[tuple[str, ...]]:
    """Returns a row for each library that ran. Runtimes such as libc are only in results.json."""
    found = {
        (row.impl, each.name, each.version or "unknown", each.path, each.sha256[:12]): None
        for row in ranking.rows
        for cell in row.cells
        for each in (cell.build and cell.build.libraries) or ()
        if not is_runtime(Path(each.path))
    }
    return list(found)


def libraries(ranking: Ranking) -> Table:
    columns = words("Implementation", "Library", "Version", "Path", "SHA-256")
    return Table(columns, _libraries(ranking))


def versions(ranking: Ranking) -> Table:
    """Returns a short form of `libraries`, with only their names and versions."""
    labels: defaultdict[Span, list[str]] = defaultdict(list)
    for impl, name, version, *_ in _libraries(ranking):
        labels[impl].append(f"{name} {version}")
    rows = [[impl, ", ".join(each)] for impl, each in labels.items()]
    return Table(words("Implementation", "Libraries"), rows, "Versions")


def _whole_build(summary: Summary, rows: Sequence[Row]) -> Badge:
    """Returns one verdict for a whole build.

    That is its failure or its open question, or else the weakest evidence on any claim that the run
    asked about.
    """
    assessment = summary.assessment
    cells = [cell for row in rows for cell in row.cells]
    if any(cell.breaks_claim for cell in cells):
        kinds = {it.finding.kind for it in assessment.sightings(cells) if it.finding.breaks_claim}
        return Badge("broken", ", ".join(sorted(kinds)) or "BROKEN")
    if open_ := [gap.state for gap in assessment.gaps_in(cells) if gap.cause]:
        return Badge(worst(open_), worst(open_))
    asked = [(row, secret) for row in rows for secret in summary.secrets]
    claimed = [(row, s) for row, s in asked if assessment.standings(row)[s].is_claimed]
    standings = [assessment.standings(row)[secret] for row, secret in claimed]
    strength = min((each.strength for each in standings), default=Strength.NOT_EXAMINED)
    sizes = (bits for each in standings for bits in each.only_sizes if strength > Strength.TESTED)
    text = f"{strength}{at_sizes(sizes, '')}"
    verdict = Badge(STATES[strength], "no claim" if asked and not claimed else text)
    if strength == Strength.PROVED and any(each.left_out for each in standings):
        verdict = Badge("partly", "proved, but not for all inputs")
    if strength and any(it.finding.accepted for each in standings for it in each.sightings):
        verdict = Badge("accepted", f"{text} but for accepted findings")
    return summary.marked(verdict, [caveat for each in claimed for caveat in summary.caveats[each]])


def compilers(summary: Summary) -> Table:
    """Returns the verdicts by compiler and level, if some implementation has several builds."""
    grid: defaultdict[tuple[str, str], defaultdict[str, list[Row]]]
    grid = defaultdict(lambda: defaultdict(list))
    if len({row.build for row in summary.rows}) > len({row.impl for row in summary.rows}):
        for row in summary.assessment.rows:
            compiler = " for ".join(filter(None, (row.build.cc, row.build.built_for)))
            grid[row.impl, compiler][f"-{row.build.opt}" if row.build.opt else "As built"].append(
                row
            )
    levels = sorted({level for by_level in grid.values() for level in by_level})
    return Table(
        words("Implementation", "Compiler", *levels),
        [
            [*names, *(_whole_build(summary, it[level]) if it[level] else "" for level in levels)]
            for names, it in grid.items()
        ],
        "Claims by compiler",
    )


def _flagged(verdict: Badge) -> Badge:
    return (
        Badge("broken", f"{verdict.text}, BREAKS CLAIM") if verdict.state == "broken" else verdict
    )


def matrix(ranking: Ranking) -> Table:
    """Returns a table of each engine's verdict beside each claim."""
    assessment = ranking.assessment
    rows: list[list[Span] | Divider] = []
    for secret in ranking.secrets:
        rows.append(Divider(f"With the {secret} secret"))
        for row in ranking.rows:
            answers = (map(assessment.evidence, row.of(e, secret)) for e in ranking.leak_engines)
            tiles = (_flagged(words_for.of_engine(list(each))) for each in answers)
            rows.append([ranking.link(row), assessment.standings(row)[secret].claim, *tiles])
    return Table(words("Implementation", "Claim", *ranking.leak_engines), rows)


def _why(cell: Cell) -> str:
    step = str(cell.next_step or "")
    return " ".join(filter(None, (cell.reason, cell.block.aside(), *cell.notes, step)))


def cells(ranking: Ranking, row: Row) -> Table:
    rows: list[list[Span]] = [
        [cell.engine, str(cell.bits or ""), cell.secret or "", ranking.verdict(cell), _why(cell)]
        for cell in row.cells
    ]
    return Table(words("Engine") + numbers("Bits") + words("Secret", "Verdict", "Why"), rows)


def engine_sections(ranking: Ranking) -> list[Section]:
    return [section for engine in plugins.engines() for section in engine.sections(ranking)]
