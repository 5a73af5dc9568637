"""What to do about a cell without a verdict, where its engine has not said so itself."""

from collections.abc import Sequence

from ctexp.harness import plugins
from ctexp.harness.again import step
from ctexp.harness.assessment.evidence import settles_claim
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.results import Cell, ImplInfo, NextStep
from ctexp.harness.roles import Role
from ctexp.leakage.guest.block import UnderValgrind

_REMOVE_CAUSE = "No option can settle this. Change the code to remove the cause, and run again."


def _ask(cell: Cell, engines: Sequence[str], text: str) -> NextStep:
    return step(cell, text, engines=engines, budget=None, tolerance=None, blinding=None)


def _settled_by(cell: Cell, assessment: Assessment) -> list[str]:
    """Returns the engines that have settled the claim which the cell is about."""
    return [each.cell.engine for each in assessment.alike(cell) if settles_claim(each)]


def _elsewhere(cell: Cell, assessment: Assessment) -> NextStep | None:
    """Suggests another engine, since a prover and a testing engine can stand in for each other."""
    engine = plugins.engine(cell.engine)
    if not engine.role.examines_binary:
        return None
    same = [each.cell for each in assessment.alike(cell)]
    if names := _settled_by(cell, assessment):
        return _ask(cell, names, f"Rely on {' and '.join(names)}, which answered this question.")
    tried = {other.engine for other in same}
    untried = [each for each in plugins.engines() if each.offered and each.name not in tried]
    if provers := [each.name for each in untried if each.role is Role.PROOF]:
        return _ask(cell, provers, f"Run {' and '.join(provers)}, which reads the binary itself.")
    if testers := [each.name for each in untried if each.role is Role.TEST]:
        return _ask(cell, testers, f"Test it with {' and '.join(testers)} in place of a proof.")
    return None


def _skipped(cell: Cell, assessment: Assessment) -> NextStep:
    match cell.skip_cause:
        case "failed":
            here = (c for c in assessment.cells_of(cell.coordinates.build) if c.bits == cell.bits)
            failed = (c for c in here if c.role is Role.SCREEN and c.verdict != "pass")
            again = next((each.again for each in failed), None)
            return NextStep(text="Fix that failure first.", command=again)
        case "host" if cell.architecture and cell.target:
            return step(cell, "Fix that and run again, or run it natively on such a CPU.")
        case "host":
            return step(cell, "Install what is missing, and run again.")
        case "cpu" if cell.architecture:
            return step(cell, "Run it natively, on the kind of CPU that it needs.", target=None)
        case "cpu":
            return step(cell, "Run it on a CPU that has what this one lacks.")
        case "size" if cell.role is Role.MODEL:
            if assessment.results.impls.get(cell.impl, ImplInfo()).model_claims:
                return NextStep(
                    text=f"The manifest's [{cell.engine}] makes claims that only this engine can"
                    " examine. If the size is the cause, name another with --bits. Otherwise remove"
                    " the cause, or take those claims out."
                )
            return NextStep(text="The model does not apply to this code, and nothing needs doing.")
        case "size":
            return NextStep(
                text="Name a size that it supports with --bits, or a length with --exponent-bits."
            )
    if UnderValgrind.of(cell).lacked_instruction:
        return _elsewhere(cell, assessment) or step(cell, _REMOVE_CAUSE)
    return NextStep(text="See what this host lacks, and install it.", command="ctexp doctor")


def next_step(cell: Cell, assessment: Assessment) -> NextStep | None:
    """Returns what to do about the cell, or None if it has answered its question."""
    if cell.next_step:
        return cell.next_step
    if cell.verdict == "skipped":
        return _skipped(cell, assessment)
    if cell.verdict == "error":
        return step(cell, "Fix this failure, and run again.")
    is_beside_the_point = assessment.evidence(cell).is_beside_the_point and not cell.breaks_claim
    if cell.verdict != "inconclusive" and (
        not is_beside_the_point or _settled_by(cell, assessment)
    ):
        return None
    if cell.is_for_all_sizes and cell.verdict == "inconclusive" and not cell.suspect:
        return NextStep(text="Name your sizes with --bits, so that tests can stand in for a proof.")
    if cell.role.measures_time:
        return NextStep(text="Run it again on an idle machine, with a larger --budget.")
    return _elsewhere(cell, assessment) or step(cell, _REMOVE_CAUSE)
