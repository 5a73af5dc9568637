"""What every report opens with: its headline, what to fix or settle, and what to use."""

from collections import Counter
from collections.abc import Iterator

from ctexp.harness.assessment.evidence import Strength
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.assessment.standing import Standing
from ctexp.harness.display.document import Badge, Item, Link, Paragraph, Span
from ctexp.harness.display.text import at_sizes, counted
from ctexp.leakage.dudect.block import is_of_fixture
from ctexp.scripts.gating import status
from ctexp.scripts.reporting import problems

_MAX_NAMED = 4
_FAILURES = {
    "wrong": ("implementation gives wrong results", "implementations give wrong results"),
    "leak": ("leak to fix", "leaks to fix"),
    "regression": (
        "implementation is worse than the baseline",
        "implementations are worse than the baseline",
    ),
}


def _regressed(assessment: Assessment) -> str:
    """Names where the run regressed, since a reader of CI may see only the last lines of a log."""
    failures = (each for each in assessment.failures if each.kind == "regression")
    places = dict.fromkeys(f"{it.impl} in {it.engine}" for each in failures for it in each.cells)
    return f" ({', '.join(places)})" if 0 < len(places) <= _MAX_NAMED else ""


def headline(assessment: Assessment) -> Badge:
    """Returns the run's answer in one line. Its first word corresponds to the exit status."""
    rule = status.rule_for(assessment)
    if rule is status.FAILED:
        counts = Counter(failure.kind for failure in assessment.failures)
        texts = (f"{count} {_FAILURES[kind][count > 1]}" for kind, count in counts.items())
        return Badge("broken", f"Failed: {'; '.join(texts)}{_regressed(assessment)}.")
    if rule is status.PASSED and is_of_fixture(assessment.results):
        return Badge("pass", "Passed: no timing leak was found.")
    options = assessment.results.run.options
    if rule is status.PASSED and options and options.only_vectors:
        return Badge("pass", "Passed: no wrong result for the vectors. Nothing else was examined.")
    if rule is status.PASSED:
        return Badge("pass", "Passed: no wrong result and no broken claim.")
    return Badge("inconclusive", f"Inconclusive, which is no pass: {rule.text}.")


def _evidence(standing: Standing) -> str:
    if standing.state == "broken":
        return "broken"
    if standing.left_out and standing.strength == Strength.PROVED:
        return "proved for only some sizes, lengths or CPUs"
    if standing.strength > Strength.TESTED and standing.only_sizes:
        return f"{standing.strength} (only{at_sizes(standing.only_sizes)})"
    if standing.strength or standing.is_unexamined:
        return str(standing.strength)
    return "examined at only some sizes"


def _counts(assessment: Assessment) -> Iterator[Link]:
    standings = (each for row in assessment.rows for each in assessment.standings(row).values())
    claims = sorted((each for each in standings if each.is_claimed), key=lambda it: -it.strength)
    if tally := Counter(map(_evidence, claims)):
        text = ", ".join(f"{count} {evidence}" for evidence, count in tally.items())
        yield Link(f"Claims: {text}.", "ranking")
    if tolerated := sum(leak.state != "broken" for leak in assessment.leaks):
        yield Link(f"Allowed or accepted: leaks in {counted(tolerated, 'place')}.", "findings")
    if unanswered := len(problems.left_open(assessment)):
        yield Link(f"Left open: {counted(unanswered, 'question')}.", "left-open")


def counts(assessment: Assessment) -> Paragraph:
    """Returns the counts of claims, tolerated leaks and open questions, as links to their lists."""
    spans: list[Span] = [span for link in _counts(assessment) for span in (link, " ")]
    return Paragraph(spans[:-1])


def to_do(assessment: Assessment) -> list[Item]:
    """Returns what to act on, in order: wrong results, leaks, regressions, then open questions."""
    fix, settle = problems.to_fix(assessment), problems.to_settle(assessment)
    label = "Fix this first" if fix else "Settle this first"
    return [each.item("" if index else label) for index, each in enumerate([*fix, *settle])]
