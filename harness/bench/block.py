"""The keys of a cell that has a speed."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from ctexp.harness.record import Record
from ctexp.harness.results import Block

SHARED_DOUBT = 0.3  # how far a ratio on a shared core may be from that on an idle one


class Speedup(Record):
    """The reference's ticks over ours, so above 1 is faster, with a 95% interval."""

    reference: str
    reference_version: str | None = Field(None, description="Its libraries, with their versions")
    ratio: float
    interval: tuple[float, float]

    def rounded(self) -> "Speedup":
        ratio, low, high = (float(f"{each:.4g}") for each in (self.ratio, *self.interval))
        return Speedup(reference=self.reference, ratio=ratio, interval=(low, high))

    @property
    def reference_label(self) -> str:
        version = self.reference_version
        return f"{self.reference} ({version})" if version else self.reference


class Footprint(Record):
    """The memory of one call, for all its lanes. What it takes from the heap is not measured."""

    context_bytes: int = Field(description="What its context_size asks for")
    stack_bytes: int | None = Field(
        None, description="How much of the caller's stack it uses; null if too deep to tell"
    )


class Counters(Record):
    """Events per exponentiation. Only a hardware source has cycles."""

    source: Literal["hardware", "software", "none"]
    events: dict[str, float]


@with_config(ConfigDict(extra="allow"))
class Counts(TypedDict, total=False):
    """How much was timed. `inputs` is for Didier et al.'s method."""

    lanes: int
    operations_per_call: int
    warm_up: int
    inputs: int
    calls: int
    runs: int
    calls_per_round: int
    rounds: int
    layouts: int


class ShortSpeed(Record):
    """The same call with the public exponent 65537, as in verifying a signature."""

    ticks: float
    speedup: Speedup | None = None
    shared_core: bool | None = None


class Speed(Block):
    ticks: float | None = Field(None, description="For one exponentiation")
    ticks_min_of_5: float | None = Field(None, description="The same by Gueron's method")
    counts: Counts | None = None
    speedup: Speedup | None = None
    short: ShortSpeed | None = None
    share_alone: float | None = Field(None, description="The share of calls on an idle core")
    shared_core: bool | None = Field(None, description="True if too few calls had an idle core")
    counters: Counters | None = None
    memory: Footprint | None = None
    samples_file: str | None = Field(None, description="Raw samples, relative to results.json")

    @property
    def has_shared_part(self) -> bool:
        """Whether a shared core widens its own interval, or that with the exponent 65537."""
        return bool(self.shared_core or (self.short and self.short.shared_core))

    def slimmed(self) -> Self:
        short = self.short and ShortSpeed(
            ticks=round(self.short.ticks),
            speedup=self.short.speedup and self.short.speedup.rounded(),
            shared_core=self.short.shared_core or None,
        )
        speedup = self.speedup and self.speedup.rounded()
        return type(self)(speedup=speedup, short=short, shared_core=self.shared_core or None)

    def sample_files(self) -> list[str]:
        return [self.samples_file] if self.samples_file else []
