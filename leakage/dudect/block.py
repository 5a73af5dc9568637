"""The keys of a dudect cell."""

from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import Field

from ctexp.harness.record import Record
from ctexp.harness.results import Block, Results
from ctexp.leakage.dudect.criteria import LEAK_T

Role = Literal["class", "null-control", "delay-control"]

_LOW_T = (
    f"dudect itself reports a leak only above t = {LEAK_T:g}. The test here pairs neighbouring"
    " calls and stops soon after its alarm, so it can be sure before t has had the samples to grow."
)
_SMALL_LEAK = (
    "The shift is within the ±{:,.0f} ticks that a pass needs, but that bound only says how closely"
    " a test must look before it may pass. It excuses no difference that raises an alarm."
)


class Histogram(Record):
    edges: list[float]
    fixed: list[int]
    random: list[int]


class Look(Record):
    """The state of a timing comparison after `samples` calls."""

    samples: int
    log10_evidence: float
    shift_ticks: tuple[float, float] | None


class Comparison(Record):
    """One class of inputs timed against random ones. Shifts are class minus random."""

    name: str
    role: Role = "class"
    exponent_bits: int | None = Field(None, description="Set only in a cell that tests two lengths")
    idle_core: bool | None = Field(None, description="True if only pairs on an idle core count")
    samples: int
    alarm: bool
    test: Literal["shift", "spread", "rare"] = Field(description="The test with most evidence")
    log10_evidence: float
    log10_threshold: float
    call_ticks: float
    shift_ticks: tuple[float, float] | None = Field(description="Null if there are too few samples")
    passing_ticks: float | None = Field(None, description="The bound that a pass needs")
    max_t: float | None
    histogram: Histogram
    history: list[Look]
    file: str | None = Field(None, description="Raw samples, relative to results.json")

    @property
    def taken(self) -> int:
        """The number of samples that were taken. `samples` counts only those up to an alarm."""
        return self.history[-1].samples if self.history else self.samples

    @property
    def is_small_leak(self) -> bool:
        """Says whether it alarmed although its interval is narrow enough for a pass."""
        if not (self.alarm and self.shift_ticks and self.passing_ticks):
            return False
        return max(map(abs, self.shift_ticks)) <= self.passing_ticks


def by_length(comparisons: Iterable[Comparison]) -> dict[int | None, list[Comparison]]:
    groups: dict[int | None, list[Comparison]] = {}
    for each in comparisons:
        groups.setdefault(each.exponent_bits, []).append(each)
    return groups


class Bound(Record):
    """What the classes showed at one length of the exponent. It says nothing about another."""

    exponent_bits: int | None
    samples: int
    shift_ticks: tuple[float, float] | None
    shift_share: tuple[float, float] | None


class Timing(Block):
    max_t: float | None = Field(None, description="Upstream dudect's statistic")
    samples: int | None = None
    shift_ticks: tuple[float, float] | None = None
    shift_share: tuple[float, float] | None = None
    shift_exponent_bits: int | None = Field(None, description="The length that the shift is for")
    bounds: list[Bound] | None = Field(None, description="For the full length and a short one")
    alpha: float | None = Field(None, description="The false-alarm probability")
    blinding_cost: float | None = Field(None, description="Extra time, as a share of the call")
    lanes: int | None = Field(None, description="Exponentiations in one timed call")
    calls: int | None = Field(None, description="All calls of a fixture, paired or not")
    comparisons: list[Comparison] | None = None

    def sample_files(self) -> list[str]:
        return [each.file for each in self.comparisons or () if each.file]

    def aside(self) -> str:
        return " ".join(self._remarks())

    def _remarks(self) -> Iterator[str]:
        """Yields the sentences that a report prints beside the cell's reason.

        The reason of a leak already gives the t of its class, so the largest t is left out there.
        """
        if (self.lanes or 1) > 1:
            yield f"Ticks are for a whole call of {self.lanes} exponentiations."
        if self.calls:
            yield f"It timed {self.calls:,} calls, and compared class 0 with class 1."
        alarms = [each for each in self.comparisons or () if each.role == "class" and each.alarm]
        if not alarms and self.max_t is not None:
            yield f"The largest of dudect's t over the classes is {self.max_t:.1f}."
        if alarms and all(each.is_small_leak for each in alarms):
            yield _SMALL_LEAK.format(max(each.passing_ticks or 0 for each in alarms))
        if any(each.max_t is not None and each.max_t < LEAK_T for each in alarms):
            yield _LOW_T


def is_of_fixture(results: Results) -> bool:
    """Says whether `ctexp dudect` made these results: all are timing cells without a size."""
    cells = results.cells
    return bool(cells) and all(cell.role.measures_time and cell.bits is None for cell in cells)
