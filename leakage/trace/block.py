"""The keys of a trace cell."""

from typing import Self

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from ctexp.harness.findings import Exposure
from ctexp.harness.terms import Kind
from ctexp.leakage.guest.block import UnderValgrind


@with_config(ConfigDict(extra="allow"))
class Seconds(TypedDict, total=False):
    """The time that each part took."""

    findings: float
    exposed_bits: float
    recovered_bits: float


class Traced(UnderValgrind):
    exposed_bits: dict[Kind, int] | None = Field(None, description="By observer")
    exposure: Exposure | None = None
    recovered_bits: dict[Kind, int] | None = Field(
        None, description="By observer: the exponent's bits read from one trace, beyond guessing"
    )
    training_traces: int | None = Field(None, description="The traces that the decoder learnt from")
    seconds: Seconds | None = None

    def slimmed(self) -> Self:
        return type(self)(exposed_bits=self.exposed_bits, exposure=self.exposure)
