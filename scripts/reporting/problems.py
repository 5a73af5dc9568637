"""What a run asks its reader to fix or to settle, in the words that every report uses."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ctexp.harness.assessment.evidence import ANSWERED, is_substitute, lacks_proof
from ctexp.harness.assessment.failures import Failure
from ctexp.harness.assessment.gaps import Gap, is_only_out_of_time
from ctexp.harness.assessment.leaks import Leak
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.check.block import Checked
from ctexp.harness.display.document import (
    Item,
    Listing,
    Paragraph,
    Part,
    Styled,
    labelled,
    lines_of,
)
from ctexp.harness.display.text import at_sizes, joined, some
from ctexp.harness.results import Cell
from ctexp.harness.roles import Role
from ctexp.leakage.audit.block import audit_of
from ctexp.scripts.debugging.subjects import command_for
from ctexp.scripts.reporting import leaks, wrong_cases
from ctexp.scripts.reporting.next_steps import next_step

_SHOWN_NAMES = 6


@dataclass(frozen=True)
class Problem:
    title: str
    parts: Sequence[Part] = ()
    impl: str = ""
    anchor: str = ""
    advice: Sequence[Part] = ()  # those of its parts that hold for every leak of its kind

    def item(self, label: str = "") -> Item:
        title = labelled(label, self.title) if label else Paragraph([Styled(self.title, "strong")])
        return Item([title, *self.parts], self.anchor)

    def text(self) -> str:
        return "\n".join(lines_of(self.item()))


def _command(label: str, text: str, command: str | None) -> Iterator[Part]:
    if text or command:
        yield labelled(label, text)
    if command:
        yield Listing(command)


def _sentences(texts: Iterable[str | None]) -> Iterator[Paragraph]:
    if text := " ".join(dict.fromkeys(filter(None, texts))):
        yield Paragraph([text])


def _reason(cell: Cell) -> Iterator[Paragraph]:
    return _sentences((cell.reason, cell.block.aside(), *cell.notes))


def _regressions(failure: Failure) -> Iterator[Paragraph]:
    sizes: defaultdict[str, list[int | None]] = defaultdict(list)
    for cell in failure.all_cells:
        for text in cell.regressions or ():
            sizes[text].append(cell.bits)
    for text, bits in sizes.items():
        yield labelled(f"Worse than the baseline{at_sizes(bits)}", text)


def _with_case(cell: Cell) -> Iterator[Part]:
    """Yields the cell's wrong case, if it has one, and then its reason.

    The reason is about the input that failed first, so the smallest case stands before it.
    """
    yield from wrong_cases.shown(cell)
    if Checked.of(cell).smallest:
        yield labelled(
            f"First seen{at_sizes([cell.bits])}",
            " ".join([cell.reason or "", *cell.notes]),
        )
    else:
        yield from _reason(cell)


def _about_wrong(cell: Cell) -> Iterator[Part]:
    yield from _with_case(cell)
    for found in cell.findings[:1]:
        yield Listing(" ".join(filter(None, (leaks.location(found), found.source or found.detail))))
        yield from _sentences([found.remark])


@functools.lru_cache(maxsize=4096)  # Each of the reports asks.
def _in_program(failure: Failure, leak: Leak) -> Problem:
    """Describes an audit's leak. What holds for the whole audit is told once, elsewhere."""
    what = "may leak a secret" if leak.confirmed is False else "leaks a secret"
    what = "leaves a secret behind" if leak.kinds == ["residue"] else what
    what = what if leak.finding.breaks_claim else "has a site that the baseline lacks"
    advice = list(leaks.advice(leak, is_counted=False))
    parts = [*leaks.with_stack(leak), *advice]
    title = f"{failure.impl} {what}{leaks.with_builds(failure.cells)}."
    return Problem(title, parts, failure.impl, leaks.anchor(leak), advice)


def _of_program(failure: Failure) -> Problem:
    title = f"{failure.impl} is worse than the baseline{leaks.with_builds(failure.cells)}."
    texts = dict.fromkeys(text for cell in failure.cells for text in cell.regressions or ())
    return Problem(title, [Paragraph([text]) for text in texts], failure.impl)


def _with_debugger(problem: Problem, assessment: Assessment, subject: Leak | Cell) -> Problem:
    command = _command("To debug it", "", command_for(assessment, subject))
    return replace(problem, parts=[*problem.parts, *command])


def of_failure(assessment: Assessment, failure: Failure) -> Problem:
    return _with_debugger(_of_failure(failure), assessment, failure.leak or failure.cells[0])


def _of_failure(failure: Failure) -> Problem:
    cells, leak = failure.cells, failure.leak
    if audit_of(cells[0]):
        return _in_program(failure, leak) if leak else _of_program(failure)
    seen = leaks.seen_by(leak) if leak else leaks.answered_by(cells)
    parts: list[Part] = [labelled("Seen by", f"{seen}.")]
    what = "is wrong" if failure.kind == "wrong" else "is worse than the baseline"
    if leak:
        if any(each.finding.breaks_claim for each in leak.sightings):
            verb = "may break" if leak.confirmed is False else "breaks"
            what = f"{verb} its claim ({leaks.claims_of(leak)})"
        parts = [*leaks.where(leak), *parts]
        timed = [cell for each in failure.timing for cell in each.cells]
        if timed:
            parts.append(labelled("The time of a call differs too", f"{leaks.answered_by(timed)}."))
        parts += leaks.advice(leak)
        notes = (note for cell in cells for note in cell.notes)
        parts += [*_sentences((*notes, leaks.omitted_from([leak]))), *leaks.evidence(leak)]
    elif failure.kind == "wrong":
        parts = [*_about_wrong(cells[0]), *parts]
    parts += [*_regressions(failure), *_command("To see it again", "", cells[0].again)]
    title = f"{failure.impl} {what}{leaks.with_builds(cells)}."
    return Problem(title, parts, failure.impl, leaks.anchor(leak) if leak else "")


def _title(cells: Sequence[Cell]) -> str:
    first = cells[0]
    if audit_of(first):
        return f"{first.impl} has no proof{leaks.with_builds(cells)}."
    was, is_ = ("were", "are") if len({cell.engine for cell in cells}) > 1 else ("was", "is")
    verbs = {
        "skipped": f"{was} skipped",
        "error": "had an error",
        "inconclusive": f"{is_} inconclusive",
    }
    verb = verbs.get(first.verdict, "cannot decide the claim")
    if is_substitute(first):
        verb = "examined only another binary"
    engines = joined(cell.engine for cell in cells)
    impls = some((cell.impl for cell in cells), _SHOWN_NAMES)
    secrets = ", ".join(dict.fromkeys(cell.secret for cell in cells if cell.secret))
    subject = f"{impls} ({secrets})" if secrets else impls
    sizes = at_sizes(cell.bits for cell in cells)
    return f"{engines} {verb} for {subject}{leaks.with_builds(cells)}{sizes}."


def of_cells(assessment: Assessment, cells: Sequence[Cell]) -> Problem:
    """Describes cells that lack an answer for one reason, with the next step for the first."""
    parts: list[Part] = list(_with_case(cells[0]))
    if step := next_step(cells[0], assessment):
        parts += _command("Next", step.text, step.command)
    return _with_debugger(Problem(_title(cells), parts, cells[0].impl), assessment, cells[0])


def _grouped(gaps: Iterable[Gap]) -> list[list[Cell]]:
    """Groups the gaps' cells by their reason, implementation and engine.

    Skipped cells are grouped by reason alone, since a host lacks a tool for every implementation.
    """
    groups: defaultdict[object, list[Cell]] = defaultdict(list)
    for cell in (gap.cell for gap in gaps if gap.cell):
        subject = None if cell.verdict == "skipped" else (cell.impl, cell.engine)
        groups[subject, cell.verdict, cell.reason].append(cell)
    return list(groups.values())


def to_fix(assessment: Assessment) -> list[Problem]:
    return [of_failure(assessment, failure) for failure in assessment.failures]


def to_settle(assessment: Assessment) -> list[Problem]:
    """Returns the open questions that keep the run from passing."""
    gaps = [gap for gap in assessment.gaps if gap.cause]
    of_run = [Problem(gap.text) for gap in gaps if gap.cell is None]
    return of_run + [of_cells(assessment, cells) for cells in _grouped(gaps)]


def _is_expected(cell: Cell) -> bool:
    """Says whether a gap needs no mention: the tables show it, and there is nothing to do."""
    is_outside_model = cell.role is Role.MODEL and cell.skip_cause == "size"
    is_replaced = cell.verdict in ANSWERED or (lacks_proof(cell) and cell.verdict != "skipped")
    return is_outside_model or is_replaced or cell.skip_cause == "failed"


def left_open(assessment: Assessment, brief: bool = False) -> list[Problem]:
    """Returns the open questions that do not keep the run from passing.

    With `brief`, a timing test that only ran out of time on a proved claim gets just one line.
    """

    def problem(cells: Sequence[Cell]) -> Problem:
        if brief and all(is_only_out_of_time(cell, assessment.alike(cell)) for cell in cells):
            return Problem(f"{_title(cells)} The report has the details.")
        return of_cells(assessment, cells)

    gaps = (gap for gap in assessment.gaps if gap.cell and not gap.cause)
    worth_telling = (gap for gap in gaps if gap.cell and not _is_expected(gap.cell))
    return list(map(problem, _grouped(worth_telling)))
