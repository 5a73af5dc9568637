"""The exit status of a command that judges. docs/results.md has the same table."""

from typing import NamedTuple

from ctexp.harness.assessment.gaps import GapCause
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.results import Results
from ctexp.scripts.gating.codes import Status


class Rule(NamedTuple):
    status: Status
    text: str
    cause: GapCause | None = None


FAILED = Rule(Status.BROKEN, "a result is wrong, a leak breaks a claim, or the baseline is better")
PASSED = Rule(Status.HOLDS, "none of the above")
RULES = (
    FAILED,
    Rule(Status.NO_ANSWER, "a test refutes a proof, which is a bug in ctexp", GapCause.REFUTED),
    Rule(Status.NO_ANSWER, "something crashed or timed out", GapCause.CRASH),
    Rule(Status.NO_ANSWER, "an engine could not decide a claim", GapCause.UNDECIDED),
    Rule(
        Status.NO_ANSWER,
        "an engine, implementation or target that you named gave no answer",
        GapCause.NAMED,
    ),
    Rule(Status.NO_ANSWER, "part of the run is missing", GapCause.INCOMPLETE),
    PASSED,
)


def rule_for(assessment: Assessment) -> Rule:
    """Returns the first of RULES that applies."""
    if assessment.failures:
        return FAILED
    causes = {gap.cause for gap in assessment.gaps if gap.cause}
    return next((rule for rule in RULES if rule.cause in causes), PASSED)


def status_of(results: Results) -> Status:
    return rule_for(Assessment(results)).status
