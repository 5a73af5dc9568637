"""The `emulator` engine: the results and traces of IFMA code, which Valgrind cannot run."""

from dataclasses import dataclass

from ctexp.harness.again import step
from ctexp.harness.build import Build
from ctexp.harness.check.block import Checked
from ctexp.harness.engine import EXPECTED_FAILURES, Answer, Question, failure_cell, make_cell
from ctexp.harness.errors import UnsupportedSize
from ctexp.harness.results import Cell
from ctexp.leakage.claims import describe_findings, leak_cell, require_secret_bits
from ctexp.leakage.emulator.cases import WrongCase, check_cases
from ctexp.leakage.emulator.comparison import TraceComparison
from ctexp.leakage.emulator.subject import Emulated, ifma_build, miscomputed_in

_EVIDENCE = "This is the IFMA build under the Bochs emulator, not on this CPU."


@dataclass(frozen=True)
class EmulatedWork:
    work: int = 1 << 25  # for checking results, in limbs² times exponent bits
    instructions: int = 1 << 21  # to trace


DEFAULT_EFFORT = EmulatedWork()


def _examine(question: Question, built: Build, effort: EmulatedWork) -> Cell:
    secret = require_secret_bits(question)
    subject = Emulated.load(built, question.bits)
    ran, known = check_cases(subject, question.seed, effort.work)
    survey = TraceComparison(subject, secret, question.seed)
    survey.run(effort.instructions, question.length())
    doubt = survey.unseen and f"It uses {survey.unseen}, whose address Bochs does not show."
    if findings := survey.findings():
        if any(finding.kind == "branch" for finding in findings):
            doubt = "What follows a branch that depends on the secret went unexamined."
        reason = describe_findings(findings, secret)
        return leak_cell(question, built, reason, findings, doubt, block=Checked(cases=ran))
    if not survey.used_ifma:
        raise UnsupportedSize(f"It runs no IFMA instruction at {question.bits} bits.")
    if doubt:
        return make_cell(question, built.info, "inconclusive", doubt, block=Checked(cases=ran))
    reason = (
        f"No wrong result in {ran} of {known} cases, and no branch or address differed over"
        f" {survey.tried} values of the {secret}."
    )
    if survey.part:
        reason += f" With a full-length exponent, {survey.part:,} instructions were compared."
    return make_cell(question, built.info, "pass", reason, block=Checked(cases=ran))


def emulated(question: Question, build: Build, effort: EmulatedWork = DEFAULT_EFFORT) -> Answer:
    """Builds the implementation again for IFMA, and examines that. The cell names the new build."""
    try:
        build = ifma_build(build.target)
        cell = _examine(question, build, effort)
    except EXPECTED_FAILURES as failure:
        example = failure.counterexample if isinstance(failure, WrongCase) else None
        cell = failure_cell(question, build.info, failure, block=Checked(counterexample=example))
        if cell.verdict == "wrong" and (suspects := miscomputed_in(build)):
            doubt = f"A result was wrong, but it uses {suspects[0]}, which this Bochs miscomputes."
            cell = make_cell(question, build.info, "inconclusive", doubt)
    if cell.verdict != "skipped":
        cell.evidence, cell.reason = "emulator", f"{cell.reason} {_EVIDENCE}"
    if cell.verdict == "inconclusive" or (cell.skip_cause == "tool" and not cell.next_step):
        text = "Ask prove, which reads the code for a CPU with IFMA and needs no emulator."
        cell.next_step = step(cell, text, engines="prove", target="x86-64-ifma")
    return Answer(cell)
