"""Residue that does not fail the run, for a report without tables, such as SARIF."""

from collections.abc import Iterator

from ctexp.harness.assessment.erasure import largest_residue
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.display.residue import describe_amounts
from ctexp.harness.findings import Finding
from ctexp.scripts.reporting.problems import Problem


def unclaimed(assessment: Assessment) -> Iterator[tuple[Problem, Finding]]:
    """Yields each implementation's largest unclaimed residue, with the line that wrote most."""
    for impl in assessment.results.impls:
        cells = (cell for cell in assessment.results.cells if cell.impl == impl)
        cell = largest_residue(it for it in cells if it.erasure and not it.erasure.claimed)
        if cell and cell.erasure and cell.erasure.findings:
            found, amounts = cell.erasure.findings[0], describe_amounts(cell.erasure.bytes)
            title = (
                f"{impl} leaves some of the {cell.secret} behind{cell.coordinates.at_size}, and"
                f" does not claim to erase it: {amounts}. {found.remark}"
            )
            if not found.accepted:
                yield Problem(title, impl=impl), found
