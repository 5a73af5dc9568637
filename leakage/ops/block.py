"""The keys of an ops cell."""

from typing import Self

from pydantic import Field

from ctexp.harness.findings import Exposure
from ctexp.harness.record import Record
from ctexp.harness.results import Block
from ctexp.harness.terms import Kind


class OperationModel(Record):
    """What the ops engine recorded. A sequence has a letter for each operation."""

    claims: dict[Kind, bool] = Field(description="For each kind, whether it is claimed absent")
    exponent_bits: int
    sequences: list[str] = Field([], description="For two exponents, possibly cut short")
    harmless: list[list[int]] = Field([], description="Where in each a fault changed nothing")
    revealed_bits: dict[Kind, int]
    revealed_bits_structured: dict[Kind, int] | None = Field(
        None, description="The same for an exponent whose low half is zero"
    )
    exponents: list[str] | None = Field(None, description="The name of each sequence's exponent")


class Modelled(Block):
    exposure: Exposure | None = None
    ops: OperationModel | None = None

    def has_claims(self) -> bool:
        return self.ops is None or any(self.ops.claims.values())

    def slimmed(self) -> Self:
        gated = {"claims", "exponent_bits", "revealed_bits"}
        return type(self)(ops=self.ops and OperationModel(**self.ops.model_dump(include=gated)))
