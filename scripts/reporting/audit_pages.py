"""An audit's reports. The terminal and summary.md leave out the sections of details."""

import dataclasses
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from markupsafe import Markup

from ctexp.harness.assessment.failures import Failure
from ctexp.harness.assessment.leaks import Leak
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.display.document import (
    Badge,
    Item,
    Listing,
    Paragraph,
    Part,
    Section,
    Styled,
    labelled,
    lines_of,
)
from ctexp.harness.display.text import anchor_for, counted, printable, some
from ctexp.harness.results import Cell, Results
from ctexp.leakage.audit.block import Audit, audit_of
from ctexp.leakage.identity import without_offset
from ctexp.scripts.gating import status
from ctexp.scripts.reporting import audit_sections, ci_formats, leaks, markup, problems
from ctexp.scripts.reporting.page_frame import page
from ctexp.scripts.reporting.problems import Problem
from ctexp.scripts.reporting.tags import html_text, tag

_TITLE = "ctexp audit"
_SHOWN_LEAKS, _SHOWN_INSTRUCTIONS = 10, 3


def _audits(results: Results) -> list[tuple[Cell, Audit]]:
    """Returns each audit with its cell. There are several if `ctexp report` has merged them."""
    return [(cell, audit) for cell in results.cells if (audit := audit_of(cell))]


def _names(cells: Iterable[Cell]) -> str:
    return some((cell.impl + leaks.with_builds([cell]) for cell in cells), 3)


def _full_name(cell: Cell, audit: Audit) -> str:
    """Returns the program with its arguments and build, which tells its audits apart."""
    return shlex.join([cell.impl, *audit.arguments]) + leaks.with_builds([cell])


def _headline(assessment: Assessment) -> Badge:
    """Returns the audit's answer in one line. Its first word corresponds to the exit status."""
    rule, audits = status.rule_for(assessment), _audits(assessment.results)
    names = _names(cell for cell, _ in audits)
    if rule is status.FAILED:
        names = _names(cell for failure in assessment.failures for cell in failure.cells)
        if count := sum(failure.leak is not None for failure in assessment.failures):
            return Badge("broken", f"Failed: {counted(count, 'leak')} to fix in {names}.")
        return Badge("broken", f"Failed: the proof for {names} is weaker than the baseline's.")
    if rule is not status.PASSED:
        names = _names(cell for cell, audit in audits if not audit.complete)
        why = f"there is no proof for {names}" if names else "the baseline cannot be compared"
        return Badge("inconclusive", f"Inconclusive, which is no pass: {why}.")
    if places := len(assessment.leaks):
        exceptions = counted(places, "accepted place")
        return Badge("accepted", f"Passed: proved for {names}, but for {exceptions}.")
    return Badge("proved", f"Passed: proved for {names}.")


def _gate(assessment: Assessment) -> Iterator[Part]:
    """Yields the baseline's notes, and the regressions of cells that leak.

    A cell without a leak has a failure of its own, which lists its regressions.
    """
    if gate := assessment.results.gate:
        yield labelled("Baseline", " ".join([f"{gate.baseline}.", *gate.notes]))
    leaking = {id(each.cells[0]): each.cells[0] for each in assessment.failures if each.leak}
    for cell in leaking.values():
        yield from (labelled("Worse than the baseline", text) for text in cell.regressions or ())


def _verdicts(assessment: Assessment) -> list[Part]:
    audits = _audits(assessment.results)
    parts: list[Part] = []
    for cell, audit in audits:
        own = list(audit_sections.verdict(cell, audit))
        named = labelled("Program", _full_name(cell, audit))
        parts += [Item([named, *own])] if len(audits) > 1 else own
    return [*parts, *_gate(assessment)]


def _sections(assessment: Assessment) -> Iterator[Section]:
    audits = _audits(assessment.results)
    for cell, audit in audits:
        own = (leak for leak in assessment.leaks if any(it is cell for it in leak.cells))
        tolerated = [leak for leak in own if leak.state != "broken"]
        contents = {
            "Declassifications": audit_sections.declassifications(audit),
            "Marks": audit_sections.marks(audit),
            "Accepted sites": audit_sections.accepted(tolerated),
            "Unused suppressions": audit_sections.unused(audit),
            "What ran": audit_sections.surroundings(cell, audit),
        }
        for title, content in contents.items():
            anchor = title.lower().replace(" ", "-")
            if len(audits) > 1:
                name = _full_name(cell, audit)
                anchor, title = anchor_for(anchor, name), f"{name}: {title.lower()}"
            if parts := list(content):
                yield Section(anchor, title, parts)


def _by_function(failures: Sequence[Failure]) -> list[list[Failure]]:
    """Groups the leaks that have no source line by function, since each instruction is one."""
    groups: defaultdict[object, list[Failure]] = defaultdict(list)
    for failure in failures:
        key: object = id(failure)
        if (leak := failure.leak) and not leak.place.line:
            function = without_offset(leak.place.function)
            key = id(leak.cell), function, leak.main_kind, leak.confirmed
        groups[key].append(failure)
    return list(groups.values())


def _instruction(leak: Leak) -> Listing:
    found = leak.confirmation.finding if leak.confirmation else leak.finding
    runs = zip(("one run", "the other"), (found.witness and found.witness.did) or (), strict=False)
    did = ", and ".join(f"{run} {it}" for run, it in runs) if found.witness else found.remark
    return Listing(": ".join(filter(None, (found.detail or found.function, did))))


def _problem(assessment: Assessment, group: Sequence[Failure], most: int | None) -> Problem:
    problem = problems.of_failure(assessment, group[0])
    if not (others := [each.leak for each in group[1:] if each.leak]):
        return problem
    shown = others[: _SHOWN_INSTRUCTIONS if most else None]
    opening = f"The same holds for {counted(len(others), 'more instruction')} there"
    opening += ":" if len(shown) == len(others) else ", such as:"
    own = [part for part in problem.parts if part not in problem.advice]
    parts = [*own, Paragraph([opening]), *map(_instruction, shown), *problem.advice]
    return dataclasses.replace(problem, parts=parts)


def _to_do(assessment: Assessment, most: int | None = None) -> list[Part]:
    """Returns what to fix and to settle, with at most `most` failures.

    A program may have hundreds of leaks, so the advice on each kind is given once.
    """
    groups = _by_function(assessment.failures)
    to_fix = (_problem(assessment, group, most) for group in groups[:most])
    to_settle = problems.to_settle(assessment)
    label = "Fix this first" if assessment.failures else "Settle this first"
    told: list[Part] = []

    def item(index: int, problem: Problem) -> Item:
        parts = [part for part in problem.parts if part not in told]
        told.extend(part for part in problem.advice if part not in told)
        return dataclasses.replace(problem, parts=parts).item("" if index else label)

    items: list[Part] = [item(*each) for each in enumerate([*to_fix, *to_settle])]
    if rest := sum(map(len, groups[most:])) if most else 0:
        items.append(Paragraph([f"The report lists {rest} more."]))
    return items


def _html(results: Results, headline: Badge, opening: list[Part], sections: list[Section]) -> str:
    run, subjects = results.run, some((cell.impl for cell in results.cells), 3)
    facts = f"{run.started} · ctexp {run.version} · {run.seconds} s"
    links = (tag("a", each.title, {"href": f"#{each.anchor}"}) for each in sections)
    body = [
        tag("h1", _TITLE, {"id": "top"}),
        tag("p", tag("code", run.command) + Markup("<br>") + html_text(facts), {"class": "muted"}),
        tag("p", headline.text, {"class": f"headline {headline.state}"}),
        *map(markup.html, opening),
        tag("nav", Markup("\n").join(links)),
        *map(markup.html, sections),
    ]
    word = headline.text.split()[0].rstrip(":,")
    return str(page(html_text(f"{word}: {subjects} · {_TITLE}"), "\n".join([*body, ""])))


def _markdown(results: Results, headline: Badge, parts: Sequence[Part | Section]) -> str:
    opening = [
        Paragraph([Styled(headline.text, "strong")]),
        Paragraph([f"{results.run.started}: ", Styled(results.run.command, "code")]),
    ]
    return "\n\n".join([f"# {_TITLE}", *map(markup.markdown, [*opening, *parts])]) + "\n"


def render(results: Results) -> dict[str, str]:
    """Returns the text of each report by its file name.

    It uses no template, since Jinja takes longer to load and compile one than many audits run.
    """
    assessment = Assessment(results)
    headline, verdicts, to_do = _headline(assessment), _verdicts(assessment), _to_do(assessment)
    sections = list(_sections(assessment))
    later = [Section("attention", "After that", to_do[1:])] if to_do[1:] else []
    return {
        "report.html": _html(results, headline, [*to_do[:1], *verdicts], [*later, *sections]),
        "report.md": _markdown(results, headline, [*verdicts, *to_do, *sections]),
        "summary.md": _markdown(results, headline, [*verdicts, *_to_do(assessment, _SHOWN_LEAKS)]),
        "junit.xml": ci_formats.junit(assessment),
        "results.sarif": ci_formats.sarif(assessment),
    }


def show(assessment: Assessment, folder: Path, stderr: bool = False) -> None:
    """Prints the report. The headline comes last, since that is what stays on the screen."""
    stream = sys.stderr if stderr else sys.stdout
    for _, audit in _audits(assessment.results):
        for entry in audit.generated_suppressions or ():
            print(printable(entry), file=stream)
    parts = [each for part in _to_do(assessment, _SHOWN_LEAKS) for each in (part, Paragraph([]))]
    parts += [*_verdicts(assessment), Paragraph([_headline(assessment)])]
    parts.append(Paragraph([f"Report: {folder / 'report.html'}"]))
    if stream.isatty():
        from ctexp.scripts.reporting.console import console, show_part  # Rich is slow to load.

        out = console(stderr)
        for part in parts:
            show_part(out, part)
    else:
        print(printable("\n".join(line for part in parts for line in lines_of(part))), file=stream)
