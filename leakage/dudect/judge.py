"""Turns samples into comparisons, says what those allow, and puts them into words."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ctexp.harness.findings import Finding
from ctexp.leakage.dudect import welch
from ctexp.leakage.dudect.block import Bound, Comparison, Histogram, Look, Timing, by_length
from ctexp.leakage.dudect.criteria import Criteria
from ctexp.leakage.dudect.interval import Interval, ShiftSequence
from ctexp.leakage.dudect.sequential import Floats, Pairs, SequentialTest

MIN_PAIRS_TO_TELL = 40  # With fewer, any order of the samples may be chance.
ALTERNATING = (
    "The classes always come in the same order, so a cost of going first would look like a leak."
)

_PAIRS_TO_BOUND = 300  # enough for a first bound
# The pairs that had the core to themselves get a test of their own only if they are at least so
# many, and below this share of all pairs.
_FEWEST_ALONE, _MOST_ALONE = 16, 0.95
_HISTORY_POINTS = 24
_HISTOGRAM_BINS = 48
_DIFFERENCES = {
    "shift": "",
    "spread": " in how much its time varies",
    "rare": " in how often a call is slow",
}


def _histogram(pairs: Pairs) -> Histogram:
    """Bins the main peak of both classes. The tail of interrupted calls would flatten it."""
    sides = [side[:: 1 + len(side) // 200_000] for side in (pairs.fixed, pairs.random)]
    low = min(float(np.quantile(side, 0.002)) for side in sides)
    high = max(float(np.quantile(side, 0.6)) for side in sides)
    width = max(1, math.ceil(1.5 * (high - low) / _HISTOGRAM_BINS / pairs.step)) * pairs.step
    edges = low + width * (np.arange(_HISTOGRAM_BINS + 1) - 0.5)
    fixed, random = (np.histogram(side, edges)[0].tolist() for side in (pairs.fixed, pairs.random))
    return Histogram(edges=edges.tolist(), fixed=fixed, random=random)


def _history(
    evidence: SequentialTest, shifts: ShiftSequence, alpha: float, alarm: int | None
) -> list[Look]:
    counts = np.geomspace(1, evidence.looks[-1], _HISTORY_POINTS)
    rows = np.minimum(np.searchsorted(evidence.looks, counts), len(evidence.looks) - 1)
    rows = np.unique(np.append(rows, [len(evidence.looks) - 1, alarm or 0]))
    return [
        Look(
            samples=2 * count,
            log10_evidence=round(log_evidence / math.log(10), 3),
            shift_ticks=shifts.interval(count, alpha),
        )
        for count, log_evidence in zip(
            evidence.looks[rows].tolist(), evidence.total(rows).tolist(), strict=True
        )
    ]


def welch_t(is_fixed: NDArray[np.bool_], ticks: Floats) -> float | None:
    """Returns dudect's t. A recording too short for two of its batches is cut into smaller ones."""
    batch = welch.BATCH if len(ticks) >= 2 * welch.BATCH else max(len(ticks) // 4, 16)
    return welch.welch_tests(is_fixed, ticks, batch).max_t


def compare(name: str, pairs: Pairs, criteria: Criteria, final: bool = True) -> Comparison:
    """Judges one class. Only a `final` comparison has the data for the plots.

    `samples` counts up to the alarm, if there is one. The interval uses every sample.
    """
    alpha = criteria.alpha
    call = float(np.median(pairs.random[:: 1 + len(pairs) // 200_000]))
    evidence = SequentialTest(pairs, criteria.accepted_ticks(call))
    alarm = evidence.first_alarm(alpha)
    row = np.array([len(evidence.looks) - 1 if alarm is None else alarm])
    by_test = evidence.by_test(row)
    shifts = ShiftSequence(pairs)
    history = _history(evidence, shifts, alpha, alarm) if final else []
    return Comparison(
        name=name,
        samples=2 * int(evidence.looks[row[0]]),
        alarm=alarm is not None,
        test=max(by_test, key=lambda test: by_test[test][0]),
        log10_evidence=float(evidence.total(row)[0]) / math.log(10),
        log10_threshold=-math.log10(alpha),
        call_ticks=call,
        shift_ticks=history[-1].shift_ticks if final else shifts.interval(len(pairs), alpha),
        passing_ticks=criteria.passing_ticks(call),
        max_t=None,
        histogram=_histogram(pairs) if final else Histogram(edges=[], fixed=[], random=[]),
        history=history,
    )


def compare_calmest(
    name: str, pairs: Pairs, alone: NDArray[np.bool_], criteria: Criteria, final: bool
) -> Comparison:
    """Judges all pairs, and also those that had the core to themselves, each at half of α.

    Another hardware thread can multiply the noise by a hundred, so a few pairs without it can say
    more than all the rest. Of the two comparisons, it returns one that alarms, or else one that is
    suspicious, or else the one with the tighter bound.
    """
    half = criteria.shared_by(2)
    found = [compare(name, pairs, half, final)]
    if _FEWEST_ALONE <= np.count_nonzero(alone) < _MOST_ALONE * len(alone):
        calm = Pairs(pairs.fixed[alone], pairs.random[alone], pairs.step)
        found.append(compare(name, calm, half, final))
        found[-1].idle_core = True
    return max(found, key=lambda c: (c.alarm, is_suspicious(c, criteria), -_excess(c)))


def _excess(comparison: Comparison) -> float:
    """Returns the comparison's bound divided by the bound that a pass needs."""
    return bound(comparison) / (comparison.passing_ticks or 1)


def is_suspicious(comparison: Comparison, criteria: Criteria) -> bool:
    """Says whether the evidence of a leak is too strong for a pass, even without an alarm."""
    return comparison.log10_evidence > criteria.suspicious * comparison.log10_threshold


def bound(comparison: Comparison) -> float:
    """Returns the largest shift, either way, that the samples leave possible."""
    return max(map(abs, comparison.shift_ticks)) if comparison.shift_ticks else math.inf


def all_bounded(comparisons: Sequence[Comparison], share: float = 1) -> bool:
    """Says whether each bound is within that share of what a pass needs."""
    return max(map(_excess, comparisons)) <= share


def alternates(fixed_first: NDArray[np.bool_]) -> bool:
    """Says whether the same class came first in all pairs, and chance would not do that."""
    return len(fixed_first) >= MIN_PAIRS_TO_TELL and bool((fixed_first == fixed_first[0]).all())


def shortfall(comparisons: Sequence[Comparison], criteria: Criteria) -> float:
    """Estimates by what factor the samples must grow for a pass, or 1 if they suffice now."""
    factors = []
    for comparison in comparisons:
        allowed = criteria.passing_ticks(comparison.call_ticks)
        if comparison.shift_ticks is None:
            factors.append(max(2.0, 2 * _PAIRS_TO_BOUND / comparison.samples))
        elif bound(comparison) > allowed:
            factor = 1.25 * min(bound(comparison) / max(allowed, 1e-300), 1e6) ** 2
            # An early bound is set by the worst outliers, and shrinks far faster than a later one.
            factors.append(min(factor, 4) if comparison.samples < _PAIRS_TO_BOUND else factor)
        if is_suspicious(comparison, criteria):
            factors.append(2.0)
    return max(factors, default=1.0)


def _ticks(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"


def _share(value: float, comparison: Comparison) -> str:
    percent = 100 * value / comparison.call_ticks if comparison.call_ticks else math.nan
    return f"{percent:.0f}%" if abs(percent) >= 10 else f"{percent:.2g}%"


def describe_bound(comparisons: Sequence[Comparison]) -> str:
    widest = max(comparisons, key=bound)
    ticks = math.ceil(bound(widest)) if bound(widest) >= 10 else bound(widest)
    return (
        f"no difference above {_ticks(ticks)} ticks ({_share(ticks, widest)}){_with_length(widest)}"
    )


def _with_length(comparison: Comparison) -> str:
    length = comparison.exponent_bits
    return f" with {length}-bit exponents" if length else ""


def _named(comparison: Comparison) -> str:
    own_t = "" if comparison.max_t is None else f" (dudect's t is {comparison.max_t:.1f})"
    return f'Class "{comparison.name}"{_with_length(comparison)}{own_t}'


def describe_pass(comparisons: Sequence[Comparison]) -> str:
    bounds = map(describe_bound, reversed(by_length(comparisons).values()))
    return f"The samples show {', and '.join(bounds)}."


def accepted_shifts(comparisons: Sequence[Comparison]) -> list[str]:
    """Returns a note for each class whose shift is real, but raised no alarm."""
    real = (c for c in comparisons if c.shift_ticks and c.shift_ticks[0] * c.shift_ticks[1] > 0)
    return [f"{describe_alarm(c)}, which raised no alarm." for c in real if not c.alarm]


def describe_alarm(comparison: Comparison) -> str:
    subject = _named(comparison)
    low, high = comparison.shift_ticks or (0, 0)
    if low <= 0 <= high:
        small = comparison.test == "shift" and comparison.shift_ticks
        size = f" by less than {_ticks(bound(comparison))} ticks" if small else ""
        return f"{subject} differs{_DIFFERENCES[comparison.test]}{size}"
    near, far = sorted((abs(low), abs(high)))
    size = f"{_ticks(near)} to {_ticks(far)} ticks"
    share = f"{_share(near, comparison)} to {_share(far, comparison)}"
    shifted = f"{subject} is {'slower' if low > 0 else 'faster'} by {size} ({share})"
    also = comparison.test == "spread"
    return f"{shifted}, and differs{_DIFFERENCES[comparison.test]}" if also else shifted


def describe_shortfall(comparisons: Sequence[Comparison], criteria: Criteria) -> str:
    strongest = max(comparisons, key=lambda comparison: comparison.log10_evidence)
    if is_suspicious(strongest, criteria):
        bound_so_far = f" ({describe_bound([strongest])})" if strongest.shift_ticks else ""
        return f"{_named(strongest)} looks different{bound_so_far}, but is short of an alarm"
    if unbounded := [each for each in comparisons if each.shift_ticks is None]:
        return f"{_named(unbounded[0])} has too few samples ({unbounded[0].samples}) for a bound"
    widest = max(comparisons, key=_excess)
    goal = _ticks(criteria.passing_ticks(widest.call_ticks))
    return f"The samples give {describe_bound([widest])}, and a pass needs {goal} ticks"


def finding(comparison: Comparison, function: str) -> Finding:
    detail = describe_alarm(comparison)
    return Finding(kind="timing", function=function, input_class=comparison.name, detail=detail)


def _bound_of(classes: Sequence[Comparison]) -> Bound:
    """Sums up one length, with the interval of the first class to alarm, or else the widest."""
    alarms = [comparison for comparison in classes if comparison.alarm]
    chosen = min(alarms, key=lambda c: c.samples) if alarms else max(classes, key=bound)
    share: Interval | None = None
    if chosen.shift_ticks and chosen.call_ticks:
        share = (
            chosen.shift_ticks[0] / chosen.call_ticks,
            chosen.shift_ticks[1] / chosen.call_ticks,
        )
    return Bound(
        exponent_bits=chosen.exponent_bits,
        samples=sum(comparison.samples for comparison in classes),
        shift_ticks=chosen.shift_ticks,
        shift_share=share,
    )


def summarise(comparisons: Sequence[Comparison], criteria: Criteria) -> Timing:
    """Returns the keys of a dudect cell.

    With two lengths, the cell's shift is that of the full one, unless only the short one alarmed.
    """
    classes = [comparison for comparison in comparisons if comparison.role == "class"]
    bounds = {length: _bound_of(own) for length, own in by_length(classes).items()}
    chosen = bounds[next((each for each in classes if each.alarm), classes[0]).exponent_bits]
    return Timing(
        max_t=max((c.max_t for c in classes if c.max_t is not None), default=None),
        samples=sum(comparison.samples for comparison in classes),
        shift_ticks=chosen.shift_ticks,
        shift_share=chosen.shift_share,
        shift_exponent_bits=chosen.exponent_bits,
        bounds=list(bounds.values()) if len(bounds) > 1 else None,
        alpha=criteria.alpha,
        comparisons=list(comparisons),
    )
