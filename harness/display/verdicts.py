"""Puts what the assessment found into the words of a table's entry."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ctexp.harness.assessment.evidence import Evidence, Limit, Strength, severity
from ctexp.harness.assessment.standing import Knowledge, Standing
from ctexp.harness.display.document import Badge
from ctexp.harness.display.text import at_sizes, listed, spans
from ctexp.harness.results import Cell
from ctexp.harness.terms import State

MEANINGS: dict[State, str] = {
    "proved": "proved for all operands",
    "partly": "partly proved: some operand was fixed",
    "pass": "tested, nothing found",
    "accepted": "reviewed and accepted",
    "allowed": "leak that the claim allows",
    "broken": "wrong, or breaks the claim",
    "inconclusive": "inconclusive, which is no pass",
    "error": "crash or time-out",
    "skipped": "not examined",
}
_WORDS: dict[State, str] = {
    "partly": "partly proved",
    "pass": "none found",
    "skipped": "not examined",
}
_ELSEWHERE = {Limit.OTHER_BINARY: "in another binary", Limit.OTHER_CPU: "on another CPU"}


class Caveat(NamedTuple):
    """A note to a verdict. Verdicts that have the same note share it."""

    note: str
    particulars: Sequence[str] = ()


def for_one(operands: Sequence[str]) -> str:
    return f"for one {' and '.join(operands)}" if operands else ""


def qualifiers(cell: Cell) -> list[str]:
    """Returns the few words that must stand beside the cell's verdict, wherever that is shown."""
    fixed = cell.block.fixed_operands() if cell.block.is_proof() else ()
    return list(filter(None, (for_one(fixed), cell.block.qualifier())))


def _in_brackets(texts: Iterable[str]) -> str:
    return "".join(f" ({text})" for text in dict.fromkeys(texts) if text)


def of_cell(evidence: Evidence) -> Badge:
    cell, state = evidence.cell, evidence.state
    words = [_WORDS.get(state, state) if state in ("proved", "partly") else cell.verdict]
    words += [text for limit, text in _ELSEWHERE.items() if limit in evidence.limits]
    words += ["emulated"] if cell.is_emulated else []
    return Badge(state, ", ".join(words))


def of_engine(answers: Sequence[Evidence]) -> Badge:
    """Returns an engine's worst verdict over several sizes, with the qualifiers of them all.

    Among equal verdicts it shows the weakest, so a pass of another binary or CPU is not hidden
    behind a real pass.
    """
    if not answers:
        return Badge("skipped", "–")
    worst = of_cell(min(answers, key=lambda each: (severity(each.cell), each.strength)))
    limits = (text for each in answers for text in qualifiers(each.cell))
    return Badge(worst.state, worst.text + _in_brackets(limits))


def of_correctness(state: State) -> Badge:
    return Badge(state, {"broken": "WRONG", "skipped": "not run"}.get(state, state))


def _broken(standing: Standing) -> str:
    if any(each.finding.breaks_claim for each in standing.sightings):
        return f"BREAKS CLAIM: {', '.join(standing.leaking_kinds)}"
    return "REGRESSED" if any(cell.regressions for cell in standing.cells) else "WRONG"


def _why_unexamined(known: Knowledge) -> Iterator[str]:
    about_timed = {id(each.cell) for each in known.evidence}
    for cell in known.cells:
        if cell.skip_cause == "tool":
            yield f"no {cell.engine}"
        elif cell.evidence == "another binary":
            yield "Valgrind ran another binary"
        elif cell.other_cpu:
            yield "Valgrind shows it another CPU"
        elif cell.block.is_proof() and id(cell) not in about_timed:
            yield "the code that was proved is not the one timed"
    if any(Limit.VAGUE_ADDRESS in each.limits for each in known.evidence):
        yield "an address was not followed"


def _limits(standing: Standing) -> Iterator[str]:
    yield for_one(standing.fixed_operands())
    for known in standing.known:
        if known.strength == Strength.NOT_EXAMINED:
            yield from _why_unexamined(known)
        elif known.strength == Strength.TESTED:
            yield from (cell.block.qualifier() for cell in known.cells)


def _at(known: Sequence[Knowledge]) -> str:
    """Returns a text such as " at 512, 1024 and other sizes"."""
    others = ["other sizes"] if any(each.is_for_all_sizes for each in known) else []
    text = " and ".join(filter(None, (listed(each.bits for each in known), *others)))
    return f" at {text}" if text else ""


def left_out(standing: Standing) -> str:
    left = [f"{what} of {spans(it)} bits" if it else what for what, it in standing.left_out.items()]
    return f", but not for {' or '.join(left)}" if left else ""


def of_standing(standing: Standing) -> Badge:
    """Says what was found, and how strong the evidence is that nothing else leaks.

    It names the sizes, unless the same holds at every size that the implementation accepts.
    """
    if standing.state == "broken":
        return Badge("broken", _broken(standing))
    found = ", ".join(standing.leaking_kinds) or ("accepted only" if standing.sightings else "")
    is_weak = standing.state == "allowed" and standing.strength <= Strength.TESTED
    # Nothing useful is known of the rest.
    if is_weak and (standing.is_modelled or not standing.is_claimed):
        seen = (each.cell.bits for each in standing.sightings if standing.is_modelled)
        return Badge(standing.state, found + at_sizes(seen, ""))
    groups: defaultdict[State, list[Knowledge]] = defaultdict(list)
    for known in standing.known:
        groups[known.state].append(known)
    words = _WORDS | ({"pass": "tested"} if found else {})
    is_uniform = len(groups) == 1 and any(each.is_for_all_sizes for each in standing.known)
    parts = [
        words.get(state, state) + ("" if is_uniform else _at(it)) for state, it in groups.items()
    ]
    rest = ("; ".join(parts) or _WORDS["skipped"]) + left_out(standing)
    text = f"{found}; the rest {rest}" if found else rest
    return Badge(standing.state, text + _in_brackets(_limits(standing)))
