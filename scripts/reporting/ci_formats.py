"""Results for CI systems: JUnit XML and SARIF 2.1.0."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote
from xml.etree import ElementTree

from ctexp.harness.assessment.evidence import ANSWERED
from ctexp.harness.assessment.leaks import Leak
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.display.document import text_of
from ctexp.harness.display.text import printable
from ctexp.harness.files import repository
from ctexp.harness.findings import Finding, Frame
from ctexp.harness.frames import callers, is_ctexps
from ctexp.harness.results import Cell
from ctexp.harness.terms import Kind
from ctexp.scripts.gating.codes import Status
from ctexp.scripts.gating.status import rule_for
from ctexp.scripts.reporting import leaks, problems, residue
from ctexp.scripts.reporting.problems import Problem

_RULES = {
    **{kind: f"A secret leaks: {kind}" for kind in get_args(Kind)},
    "wrong": "A wrong result, or a broken ABI contract",
    "regression": "Worse than the baseline",
    "unanswered": "A question that the run left open",
}


def _case(suite: ElementTree.Element, name: str, tag: str, message: str, text: str) -> None:
    names = {"classname": suite.attrib["name"], "name": printable(name)}
    case = ElementTree.SubElement(suite, "testcase", names)
    attributes = {"message": printable(message)} if message else {}
    ElementTree.SubElement(case, tag, attributes).text = printable(text)


def _name(cell: Cell) -> str:
    size, blinded = cell.bits and f"{cell.bits} bits", cell.blinding and f"{cell.blinding} blinded"
    return " ".join(each for each in (cell.engine, size, cell.secret, blinded) if each)


def junit(assessment: Assessment) -> str:
    """Returns JUnit XML, with a failure for each thing to fix and an error for each to settle.

    Every other cell is a test case that passed or was skipped.
    """
    root = ElementTree.Element("testsuites", name="ctexp")
    suites = {}
    for row in assessment.rows:
        suite = ElementTree.SubElement(root, "testsuite", name=printable(row.label))
        for cell in row.cells:
            suites[id(cell)], gaps = suite, assessment.gaps_in([cell])
            if cell.breaks_claim or any(gap.cause for gap in gaps):
                continue
            why = " ".join(filter(None, (cell.reason, str(cell.next_step or ""))))
            if cell.verdict in ANSWERED:
                _case(suite, _name(cell), "system-out", "", why)
            else:
                _case(suite, _name(cell), "skipped", why, "")
    for failure in assessment.failures:
        problem = problems.of_failure(assessment, failure)
        name = text_of(leaks.headline(failure.leak)) if failure.leak else problem.title
        _case(suites[id(failure.cells[0])], name, "failure", problem.title, problem.text())
    if to_settle := problems.to_settle(assessment):
        suite = ElementTree.SubElement(root, "testsuite", name="run")
        for problem in to_settle:
            _case(suite, problem.title, "error", problem.title, problem.text())
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        for attribute, tag in counted.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


@functools.lru_cache(maxsize=4096)
def _from_folder(name: str, folder: Path) -> Path:
    file = Path(printable(name))
    return file.relative_to(folder) if file.is_relative_to(folder) else file


def _location(assessment: Assessment, impl: str, finding: Finding | None) -> dict[str, Any]:
    """Returns a SARIF location, inside the checkout if possible.

    Code scanning wants a file for every result, and shows only those of the checkout. So a site in
    a library is put at the call that leads there, or else at the implementation's first source.
    """
    info = assessment.results.impls.get(impl)
    frames = (finding, *callers(finding)) if finding else ()
    located = [frame for frame in frames if frame.file and not is_ctexps(frame)]
    located.append(Frame(function=impl, file=(info and info.source) or impl))
    here = repository()
    pairs = [(frame, _from_folder(frame.file or "", here)) for frame in located]
    frame, file = next((pair for pair in pairs if not pair[1].is_absolute()), pairs[0])
    return {
        "logicalLocations": [{"name": finding.function if finding else impl, "kind": "function"}],
        "physicalLocation": {
            "artifactLocation": {"uri": file.as_uri() if file.is_absolute() else quote(str(file))},
            "region": {"startLine": frame.line or 1, "snippet": {"text": frame.source or ""}},
        },
    }


def _result(
    rule: str, level: str, problem: Problem, place: dict[str, Any], leak: Leak | None = None
) -> dict[str, Any]:
    # SARIF reads brackets in a message as a link, and braces as a placeholder.
    escapes = {ord(c): f"\\{c}" for c in "\\[]"} | {ord(c): 2 * c for c in "{}"}
    message = {"text": printable(problem.text().translate(escapes))}
    result = {"ruleId": rule, "level": level, "message": message, "locations": [place]}
    confirmed = leak.confirmed if leak else None
    return result if confirmed is None else result | {"properties": {"confirmed": confirmed}}


def _results(assessment: Assessment) -> Iterator[dict[str, Any]]:
    """Yields SARIF's results.

    Accepted findings are left out, since GitHub ignores `suppressions` and would open alerts.
    """
    for failure in assessment.failures:
        leak = failure.leak
        found = leak.finding if leak else None
        place = _location(assessment, failure.impl, found)
        rule = leak.main_kind if leak else failure.kind
        yield _result(rule, "error", problems.of_failure(assessment, failure), place, leak)
    for leak in (leak for leak in assessment.leaks if leak.state == "allowed"):
        verb = "may leak" if leak.confirmed is False else "leaks"
        title = f"{leak.cell.impl} {verb} as its claim allows ({leaks.claims_of(leak)})."
        place = _location(assessment, leak.cell.impl, leak.finding)
        yield _result(leak.main_kind, "note", Problem(title, [leaks.one_line(leak)]), place, leak)
    for problem, found in residue.unclaimed(assessment):
        yield _result("residue", "note", problem, _location(assessment, problem.impl, found))
    first = next(iter(assessment.results.impls), "ctexp")
    for problem in problems.to_settle(assessment):
        yield _result(
            "unanswered", "error", problem, _location(assessment, problem.impl or first, None)
        )


def sarif(assessment: Assessment) -> str:
    """Returns SARIF, in which what fails the run is an error, and an allowed leak is a note.

    GitHub discards every result of an unsuccessful execution, and keeps the alerts that it has.
    That is right only for a run with no answer at all, so an open question is an error instead.
    """
    rules = [{"id": rule, "shortDescription": {"text": text}} for rule, text in _RULES.items()]
    results = assessment.results
    answered = any(cell.verdict in ANSWERED for cell in results.cells)
    successful = answered or rule_for(assessment).status != Status.NO_ANSWER
    run = {
        "tool": {"driver": {"name": "ctexp", "version": results.run.version, "rules": rules}},
        "invocations": [{"executionSuccessful": successful}],
        "results": list(_results(assessment)),
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"
