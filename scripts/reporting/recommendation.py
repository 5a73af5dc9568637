"""The fastest build that is safe from each attacker."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctexp.harness.assessment.evidence import STATES, Strength
from ctexp.harness.assessment.rows import Row
from ctexp.harness.bench.block import Speed
from ctexp.harness.display.document import (
    Badge,
    Choice,
    Paragraph,
    Part,
    Span,
    Styled,
    Table,
    words,
)
from ctexp.harness.display.text import counted, some
from ctexp.harness.display.verdicts import qualifiers
from ctexp.harness.results import Cell
from ctexp.harness.roles import Role
from ctexp.harness.terms import ADDRESS_KINDS
from ctexp.leakage.dudect.block import Timing
from ctexp.scripts.reporting.attackers import ATTACKERS, Attacker, describe_attackers
from ctexp.scripts.reporting.leaks import examiner
from ctexp.scripts.reporting.safety import Safety, safety
from ctexp.scripts.reporting.summary import Summary

_NAMED_REJECTS = 3

Entrant = tuple[Row, Cell]  # a build, and the cell that timed it


@dataclass(frozen=True)
class Pick:
    row: Row
    timed: Cell
    safety: Safety


def contests(summary: Summary) -> dict[str, list[Entrant]]:
    """Groups the timed builds by size and exponent length, fastest first.

    A key is a label such as "2048 bits". A build that has no rival is left out.
    """
    groups: defaultdict[str, list[Entrant]] = defaultdict(list)
    for bits in summary.sizes:
        timed = [(row, cell) for row in summary.rows if (cell := row.speed(bits))]
        timed.sort(key=lambda each: (-(each[1].exponent_bits or bits), Speed.of(each[1]).ticks))
        for row, cell in timed:
            name = ", ".join(filter(None, (f"{bits} bits", cell.coordinates.length)))
            groups[name].append((row, cell))
    return {name: entrants for name, entrants in groups.items() if len(entrants) > 1}


def assessed(summary: Summary, entrants: Sequence[Entrant], attacker: Attacker) -> list[Pick]:
    """Returns how well each entrant keeps the run's main secret from the attacker."""
    assessment, secret = summary.assessment, summary.assessment.secrets[0]
    return [Pick(row, c, safety(assessment, row, c.bits, secret, attacker)) for row, c in entrants]


def winners(picks: Sequence[Pick]) -> list[Pick]:
    """Returns the fastest safe build. If it needs a batch, also the fastest that does not."""
    safe = [pick for pick in picks if pick.safety.is_safe]
    single = [pick for pick in safe if pick.row.lanes == 1]
    return safe[:1] + (single[:1] if safe and safe[0].row.lanes > 1 else [])


def _strength(found: Safety) -> str:
    cells = [each.cell for each in found.evidence]
    words = [found.level, *dict.fromkeys(text for cell in cells for text in qualifiers(cell))]
    if found.strength == Strength.TESTED:
        words[0] += f" ({', '.join(dict.fromkeys(map(examiner, cells)))})"
    if found.is_safe and found.accepted:
        words.append(f"but for {counted(found.accepted, 'accepted finding')}")
    return ", ".join(words)


def _evidence(summary: Summary, pick: Pick) -> Badge:
    state = "accepted" if pick.safety.accepted else STATES[pick.safety.strength]
    caveats = summary.caveats.get((pick.row, summary.assessment.secrets[0]), [])
    return summary.marked(Badge(state, _strength(pick.safety)), caveats)


def _conditions(summary: Summary, pick: Pick, attacker: Attacker) -> Iterator[str]:
    row, assessment = pick.row, summary.assessment
    main, *other_secrets = assessment.secrets
    if row.lanes > 1:
        yield f"Needs a batch of {row.lanes} at once."
    others: defaultdict[str, list[str]] = defaultdict(list)
    for secret in other_secrets:
        others[_strength(safety(assessment, row, pick.timed.bits, secret, attacker))].append(secret)
    yield from (f"{' and '.join(each).capitalize()}: {text}." for text, each in others.items())
    unseen = {each.finding.kind for each in assessment.standings(row)[main].sightings}
    if (unseen - attacker.sees) & {*ADDRESS_KINDS, "address"}:
        yield f"Its addresses depend on the {main}, which can change the time too."
    if assessment.correctness(row) == "skipped":
        yield "The engine check did not test its results."
    cells = [each.cell for each in pick.safety.evidence]
    if any(cell.role is Role.TEST and cell.first_release for cell in cells):
        yield "An earlier release stored this. Check in its cells that the timed path was tested."
    if all(Timing.of(cell).bounds for cell in cells):
        yield "Its timing test has a tight bound only for a short exponent."
    if any(cell.breaks_claim for cell in row.cells):
        yield "It is worse than the baseline."


def _speed(timed: Cell) -> str:
    speed = Speed.of(timed)
    ratio, rough = speed.speedup, "~" if speed.shared_core else ""
    text = f"{ratio.ratio:.2f}× {ratio.reference}" if ratio else f"{speed.ticks:,.0f} ticks"
    return rough + text


def _rejects(picks: Sequence[Pick]) -> str:
    return some((f"{pick.row.label} ({pick.safety.level})" for pick in picks), _NAMED_REJECTS)


def _lines(summary: Summary, entrants: Sequence[Entrant], attacker: Attacker) -> list[list[Span]]:
    picks = assessed(summary, entrants, attacker)
    if not (best := winners(picks)):
        return [
            ["none", "", Badge("skipped", "none shown safe"), f"Passed over: {_rejects(picks)}."]
        ]
    faster = picks[: picks.index(best[0])]
    lines: list[list[Span]] = []
    for pick in best:
        notes = list(_conditions(summary, pick, attacker))
        if pick is not best[0]:
            notes.insert(0, "The fastest for one at a time.")
        elif faster:
            notes.append(f"Faster, but passed over: {_rejects(faster)}.")
        name = summary.link(pick.row)
        lines.append([name, _speed(pick.timed), _evidence(summary, pick), " ".join(notes)])
    return lines


def _table(summary: Summary, name: str, entrants: Sequence[Entrant]) -> Table:
    """Returns the table for one size. Attackers with the same answer share their rows."""
    answers: defaultdict[tuple[tuple[Span, ...], ...], list[str]] = defaultdict(list)
    for attacker in ATTACKERS:
        lines = _lines(summary, entrants, attacker)
        answers[tuple(map(tuple, lines))].append(attacker.name.lower())
    rows: list[list[Span]] = [
        [", ".join(who).capitalize(), *line] for lines, who in answers.items() for line in lines
    ]
    title = f"The fastest build that keeps the {summary.assessment.secrets[0]} secret, at {name}"
    return Table(words("Attacker", "Use", "Speed", "Evidence", "Notes"), rows, title)


def recommendation(summary: Summary) -> list[Part]:
    """Returns the tables, or nothing unless several builds were timed and leaks were looked for."""
    if not (groups := contests(summary)) or not summary.secrets:
        return []
    tables = {name: [_table(summary, name, entrants)] for name, entrants in groups.items()}
    nearest = min(
        groups, key=lambda name: summary.sizes_by_rank.index(groups[name][0][1].bits or 0)
    )
    evidence = '"Proved" holds for every value of the secret, and "only tested" for those tried.'
    notes = " A number in brackets points to a note below the verdicts." if summary.notes() else ""
    reading = Paragraph([Styled(f"{describe_attackers()} {evidence}{notes}", "small")])
    return [Choice("size", tables, nearest), reading]
