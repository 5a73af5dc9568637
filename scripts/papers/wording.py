"""What a paper's report says beside its tables."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ctexp.harness.display.text import anchor_for, counted
from ctexp.harness.libraries import versions_in
from ctexp.harness.machine import ARCHITECTURES, MACHINE
from ctexp.harness.results import Results
from ctexp.harness.terms import State
from ctexp.scripts.papers.stored import (
    VERDICTS,
    ClaimOutcome,
    ClaimVerdict,
    Criterion,
    Panel,
    PaperClaim,
    PaperTable,
    Replication,
)

STATES: dict[ClaimVerdict, State] = {
    "holds": "pass",
    "fails": "allowed",  # not the colour of a wrong result
    "undecided": "inconclusive",
    "unmeasured": "skipped",
}
_READING = (
    "Every ratio is a cost over another cost, so below 1 is faster, and 0.9 is 10% faster. "
    "Our times are {timer}, "
    "{statistic}, and the brackets hold a 95% interval for this run's "
    "input and processes; another run can move a ratio by several per cent. Ticks are not "
    "the paper's unit: compare ratios. A claim holds if the whole interval, widened by any ± "
    "beside it, meets its criterion, fails if none of it does, and is undecided otherwise. "
    "--profile paper takes more samples, which may decide it."
)

_TIMERS = {unit for each in ARCHITECTURES.values() for unit in (each.timer, each.cycle_timer)}


def reading(replication: Replication) -> str:
    unit = next(
        (table.unit for table in replication.tables if table.unit in _TIMERS), MACHINE.timer
    )
    return _READING.format(timer=unit, statistic=replication.statistic)


def _verdicts(tally: Counter[ClaimVerdict]) -> str:
    return ", ".join(f"{verdict} {tally[verdict]}" for verdict in VERDICTS if tally[verdict])


def headline(replication: Replication) -> str:
    tally = replication.tally(extension=False)
    cases = counted(tally.total(), "case")
    return f"Verdicts on {cases} that the paper claims, on this CPU: {_verdicts(tally) or 'none'}."


def versions(results: Results) -> dict[str, str]:
    """Returns the versions of the libraries that each implementation ran, if it ran any."""
    return {c.impl: found for c in results.cells if c.build and (found := versions_in(c.build))}


def remarks(results: Results, replication: Replication) -> Iterator[str]:
    """Yields what the report's opening says besides the verdicts."""
    if ours := replication.tally(extension=True):
        yield (
            f"We added {counted(ours.total(), 'case')} for which the paper makes no claim. Each is"
            f' marked "our extension" below, and not counted above: {_verdicts(ours)}.'
        )
    if used := versions(results):
        yield f"Measured with {', '.join(versioned(impl, used) for impl in used)}."


def versioned(impl: str, versions: Mapping[str, str]) -> str:
    return f"{impl} ({versions[impl]})" if impl in versions else impl


def problems(results: Results) -> list[str]:
    """Returns a line for each cell that did not pass, and so left a row without its figure."""
    return [
        f"{cell.impl}, {cell.engine} at {cell.bits} bits: {cell.verdict}. {cell.reason}"
        for cell in results.cells
        if cell.verdict != "pass"
    ]


def caption(panel: Panel) -> str:
    return f"{panel.title}, over {panel.baseline}"


def describe_criterion(criterion: Criterion) -> str:
    if criterion.low is None:
        return f"below {criterion.high:.4g}"
    if criterion.high is None:
        return f"above {criterion.low:.4g}"
    return f"{criterion.low:.4g} to {criterion.high:.4g}"


def anchor(table: PaperTable, claim: PaperClaim) -> str:
    return anchor_for("claim", claim.statement, table.title, claim.quantity)


def miss(outcome: ClaimOutcome) -> float:
    """Returns how far our ratio lies outside the criterion, as a share of the nearer end."""
    if outcome.ratio is None:
        return 0
    value, low, high = outcome.ratio.value, outcome.criterion.low, outcome.criterion.high
    return max(1 - value / low if low else 0, value / high - 1 if high else 0, 0)


def _in_words(ratio: float, unit: str) -> str:
    """For example, a ratio of 0.91 is "9% faster" for times and "9% fewer" for counts."""
    if unit in _TIMERS and ratio < 0.5:
        return f"{1 / ratio:.1f} times as fast"
    below, above = ("faster", "slower") if unit in _TIMERS else ("fewer", "more")
    percent = abs(100 * (ratio - 1))
    amount = f"{percent:.0f}" if percent >= 10 else f"{percent:.2g}"
    return f"{amount}% {below if ratio < 1 else above}"


def describe_miss(table: PaperTable, claim: PaperClaim, failed: Sequence[ClaimOutcome]) -> str:
    """Returns a sentence on the widest miss among the cases that failed."""
    worst = max(failed, key=miss)
    assert worst.ratio is not None
    case = f"{'At worst, for' if len(failed) > 1 else 'For'} {worst.case}"
    return (
        f"{case}, we measured {_in_words(worst.ratio.value, table.unit)}: {claim.quantity} is"
        f" {worst.ratio.value:.3f}, and the claim needs {describe_criterion(worst.criterion)}."
    )


def causes(claim: PaperClaim) -> Iterator[tuple[str, str]]:
    """Yields the labelled notes on a claim that does not hold: measurements, then a conjecture."""
    for outcome in claim.outcomes:
        if outcome.evidence and outcome.verdict != "holds":
            yield f"Measured ({outcome.case})", outcome.evidence
    if claim.conjecture:
        yield "Conjecture, not tested", claim.conjecture
