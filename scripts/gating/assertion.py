"""What the API's assertion asks of a run beyond exit status 0."""

from collections.abc import Collection, Iterator

from ctexp.harness.assessment.evidence import Strength
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.assessment.standing import Standing
from ctexp.harness.display import verdicts
from ctexp.harness.display.text import listed
from ctexp.harness.results import ImplInfo


def _shortfall(standing: Standing, proved: bool) -> str | None:
    """Returns what the evidence on a claim lacks, if anything. A model needs only a test."""
    needed = Strength.PROVED if proved and not standing.is_modelled else Strength.TESTED
    if standing.strength >= needed and not (proved and standing.left_out):
        return None
    lack = "is not proved for all inputs" if standing.strength else "was not examined"
    return f"{lack}. What is known: {verdicts.of_standing(standing).text}"


def _erasures(
    assessment: Assessment, secrets: Collection[str], proved: bool
) -> Iterator[str | None]:
    """Yields for each claim of erasure what its evidence lacks, or None if it lacks nothing."""
    for row in assessment.rows:
        erases = assessment.results.impls.get(row.impl, ImplInfo()).erases or ()
        for secret in (each for each in erases if each in secrets):
            standing = assessment.standings(row)[secret]
            if not any(cell.erasure for cell in standing.cells):
                text: str | None = "was not examined. Only the engine prove can do that"
            else:
                text = _shortfall(standing, proved) if proved else None
            yield text and f"{row.label}: the claim to erase the {secret} {text}."


def shortfalls(assessment: Assessment, secrets: Collection[str], proved: bool) -> Iterator[str]:
    """Yields each reason why the claims on those secrets are not shown to hold.

    Every claim needs evidence, even if the run did not set out to get any.
    """
    run = assessment.results.run
    if absent := run.absent_shards():
        yield f"The run lacks the shards {listed(absent)} of {run.shard_count}."
    claims = [
        (row, standing)
        for row in assessment.rows
        for standing in assessment.standings(row).values()
        if standing.is_claimed and standing.secret in secrets
    ]
    erasures = list(_erasures(assessment, secrets, proved))
    if not (claims or erasures):  # Any leak of these would pass.
        yield f"Nothing is claimed for the {' or the '.join(secrets)}: set [claims] in impl.toml."
    for row, standing in claims:
        if text := _shortfall(standing, proved):
            yield f"{row.label}: the claim for the {standing.secret} ({standing.claim}) {text}."
    yield from filter(None, erasures)
