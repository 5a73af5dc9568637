"""Turns measurements and published figures into ratios and verdicts."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ctexp.harness.bench.floors import with_interval
from ctexp.scripts.papers.stored import (
    INCREASE,
    ClaimOutcome,
    ClaimVerdict,
    Criterion,
    Panel,
    PanelRow,
    PaperClaim,
    Quoted,
    Ratio,
    Source,
)

# A value and then its bootstrap resamples, as from `bench.floors`. A count has no resamples. What
# was not measured is NaN, and so is everything computed from it.
Estimate = NDArray[np.float64]

MISSING: Estimate = np.array([math.nan])
FASTER, SLOWER = Criterion(high=1), Criterion(low=1)


def saves(percent: float) -> Criterion:
    return Criterion(high=round(1 - percent / 100, 6))


def summarise(estimate: Estimate) -> Ratio | None:
    if math.isnan(estimate[0]):
        return None
    value, interval = with_interval(estimate)
    return Ratio(value=value, interval=interval)


def judge(ratio: Ratio | None, criterion: Criterion, margin: float = 0) -> ClaimVerdict:
    """Returns a verdict, which is undecided unless the interval lies wholly inside or outside.

    The interval is first widened by the share `margin`, and then compared with the criterion.
    """
    if ratio is None:
        return "unmeasured"
    low, high = ratio.interval[0] * (1 - margin), ratio.interval[1] * (1 + margin)
    least = -math.inf if criterion.low is None else criterion.low
    most = math.inf if criterion.high is None else criterion.high
    if least < low and high < most:
        return "holds"
    return "fails" if high < least or most < low else "undecided"


def outcome(
    case: str,
    estimate: Estimate,
    criterion: Criterion,
    published: Iterable[float] = (),
    evidence: str | None = None,
    margin: float = 0,
    extension: bool = False,
) -> ClaimOutcome:
    ratio = summarise(estimate)
    return ClaimOutcome(
        case=case,
        criterion=criterion,
        verdict=judge(ratio, criterion, margin),
        ratio=ratio,
        margin=margin,
        published=list(published),
        evidence=evidence,
        extension=extension,
    )


def claim(
    statement: str, quantity: str, outcomes: Iterable[ClaimOutcome], conjecture: str
) -> PaperClaim:
    found = list(outcomes)
    fails = any(each.verdict == "fails" for each in found)
    return PaperClaim(
        statement=statement,
        quantity=quantity,
        outcomes=found,
        conjecture=conjecture if fails else None,
    )


def evidence(sentence: str, *estimates: Estimate) -> str | None:
    """Formats a sentence with measured values, if all of them were measured."""
    values = [float(estimate[0]) for estimate in estimates]
    return None if any(map(math.isnan, values)) else sentence.format(*values)


@dataclass(frozen=True)
class Sheet:
    """The figures of one panel of a table, before they become a stored Panel.

    Every mapping has implementations' names as its keys.
    """

    title: str
    bits: int
    baseline: str
    labels: Mapping[str, str]
    ours: Mapping[str, Estimate]
    quoted: Sequence[tuple[Source, Mapping[str, float]]] = ()
    means: Mapping[str, float] = field(default_factory=dict)
    margin: float = 0
    extension: bool = False  # whether the paper's claims leave this case out

    def compare(
        self, impl: str, other: str, criterion: Criterion, evidence: str | None = None
    ) -> ClaimOutcome:
        """Judges the cost of `impl` divided by that of `other` against the criterion."""
        ratios = (
            _quoted_ratio(*column, impl, other) for column in self.quoted if column[0].published
        )
        published = [ratio for ratio in ratios if ratio is not None]
        ours = self.ratio(impl, other)
        return outcome(
            self.title, ours, criterion, published, evidence, self.margin, self.extension
        )

    def ratio(self, impl: str, other: str) -> Estimate:
        return self.ours[impl] / self.ours[other]

    def panel(self) -> Panel:
        rows = [self._row(impl) for impl in self.labels]
        return Panel(title=self.title, bits=self.bits, baseline=self.baseline, rows=rows)

    def _row(self, impl: str) -> PanelRow:
        ours = float(self.ours[impl][0])
        quoted = {
            source.name: Quoted(
                figure=figures[impl], ratio=_quoted_ratio(source, figures, impl, self.baseline)
            )
            for source, figures in self.quoted
            if impl in figures
        }
        return PanelRow(
            impl=impl,
            label=self.labels[impl],
            quoted=quoted,
            ours=None if math.isnan(ours) else ours,
            ticks_min_of_5=self.means.get(impl),
            ratio=summarise(self.ratio(impl, self.baseline)),
        )


@dataclass(frozen=True)
class Versus:
    """The usual kind of claim: in each sheet, `impl`'s cost over `other`'s meets the criterion."""

    impl: str
    other: str
    sheets: Iterable[Sheet]
    criterion: Criterion

    def claim(
        self,
        statement: str,
        conjecture: str,
        evidence: Callable[[Sheet], str | None] = lambda _: None,
    ) -> PaperClaim:
        found = (s.compare(self.impl, self.other, self.criterion, evidence(s)) for s in self.sheets)
        return claim(statement, f"{self.impl} over {self.other}", found, conjecture)


def _quoted_ratio(
    source: Source, figures: Mapping[str, float], impl: str, other: str
) -> float | None:
    if impl not in figures or other not in figures:
        return None
    whole = 100 if source.unit == INCREASE else 0
    return (whole + figures[impl]) / (whole + figures[other])
