"""What the module of a paper provides, and what it is given."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ctexp.harness import timer
from ctexp.scripts.papers.judging import MISSING, Estimate, Sheet
from ctexp.scripts.papers.stored import PaperClaim, PaperTable, Source


class PaperJob(NamedTuple):
    impl: str
    bits: int
    kernel: str | None = None  # None is a whole exponentiation


def inside(impl: str) -> str:
    """Returns the name under which an implementation's signatures inside OpenSSL are measured."""
    return f"{impl}-in-openssl"


def jobs(
    impls: Iterable[str], sizes: Sequence[int], kernels: Sequence[str | None] = (None,)
) -> list[PaperJob]:
    return [PaperJob(impl, bits, kernel) for impl in impls for bits in sizes for kernel in kernels]


@dataclass
class Measurements:
    """The measurements of a run. A build that did not pass `check` has none."""

    timed: dict[PaperJob, Estimate] = field(default_factory=dict)
    means: dict[PaperJob, float] = field(default_factory=dict)  # by Gueron's method
    counted: dict[PaperJob, Estimate] = field(default_factory=dict)  # word multiplications
    executed: dict[PaperJob, dict[str, int]] = field(default_factory=dict)  # under Bochs, by class

    def instructions(self, job: PaperJob, kind: str) -> Estimate:
        return np.array([float(self.executed[job][kind])]) if job in self.executed else MISSING

    def ticks(self, impl: str, bits: int, kernel: str | None = None) -> Estimate:
        return self.timed.get(PaperJob(impl, bits, kernel), MISSING)

    def sheet(
        self,
        bits: int,
        baseline: str,
        labels: Mapping[str, str],
        quoted: Sequence[tuple[Source, Mapping[str, float]]] = (),
        kernel: str | None = None,
    ) -> Sheet:
        """Returns the ticks of the implementations in `labels`, beside the quoted figures."""
        title = f"{kernel}, {bits} bits" if kernel else f"{bits} bits"
        ours = {impl: self.ticks(impl, bits, kernel) for impl in labels}
        asked = jobs(labels, [bits], [kernel])
        means = {job.impl: self.means[job] for job in asked if job in self.means}
        return Sheet(title, bits, baseline, labels, ours, quoted, means)


def table(
    title: str,
    note: str,
    sheets: Sequence[Sheet],
    claims: Sequence[PaperClaim],
    unit: str | None = None,
) -> PaperTable:
    sources = {source.name: source for sheet in sheets for source, _ in sheet.quoted}
    return PaperTable(
        title=title,
        note=note,
        unit=unit or timer.chosen().unit,
        sources=list(sources.values()),
        panels=[sheet.panel() for sheet in sheets],
        claims=list(claims),
    )


@dataclass(frozen=True)
class Paper:
    citation: str
    timed: Sequence[PaperJob]  # all those of one size are interleaved
    tables: Sequence[Callable[[Measurements], PaperTable]]
    counted: Sequence[PaperJob] = ()
    guerons_counts: bool = False  # whether the profile `paper` takes his numbers of calls
    emulated: Sequence[PaperJob] = ()  # kernels whose IFMA instructions are counted
    signing: Sequence[PaperJob] = ()  # timed inside OpenSSL too, with primes of that size
    by_minima: bool = False  # whether it is timed by Didier et al.'s method, in place of bench's
