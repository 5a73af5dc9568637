"""The keys of a prove cell."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

from pydantic import Field

from ctexp.harness.findings import Finding, Frame, Ranges
from ctexp.harness.record import Record
from ctexp.harness.results import Block
from ctexp.harness.terms import Secret

OTHER_CPUS = "other CPUs"
_GATED = {
    "complete",
    "unknown",
    "concrete",
    "features",
    "asks_cpu",
    "cpus",
    "unseen",
    "unrevisited",
}
_SEARCHES = ("sizes", "lengths")


class Obstacle(Frame):
    """Where a path was given up."""

    cause: str = Field(description="Such as unknown-instruction, system-call or step-budget")
    instruction: str | None = None


class Extent(Record):
    """How far a search through sizes or lengths went. Each range includes both of its ends."""

    proved: Ranges = Field([], description="Those that were interpreted")
    same_code: Ranges = Field([], description="Those that only run code which was proved at others")
    left: Ranges = Field([], description="Those that were not searched, or have no proof")


class Proof(Record):
    """What was examined. It covers any number of calls, with those lengths in any order."""

    complete: bool = Field(description="If so, only the cell's findings can depend on the secret")
    obstacle: Obstacle | None = None
    bits: int | None = Field(None, description="Null in the cell that stands for all sizes")
    exponent_bits: list[int] = Field([])
    sizes: Extent | None = Field(None, description="In the cell that stands for all sizes")
    lengths: Extent | None = Field(None, description="Of the exponent, if they were searched")
    cpus: list[str] = Field([], description="The named targets that the code was shown too")
    unseen: list[str] = Field([], description="What else the search left out, such as other CPUs")
    unrevisited: dict[str, Ranges] = Field(
        {}, description="What a budget left out, such as other CPUs, with the sizes at which it did"
    )
    unknown: list[Secret] = Field(description="The operands of which every value is covered")
    concrete: list[Secret] = Field(description="Those that had one value, drawn from the seed")
    features: list[str] = Field(description="Of the CPU that the code was shown")
    dispatch: str = Field(
        "",
        description="as-asked; loaded-once if its constructors could not be interpreted; or else"
        " which of its code saw this CPU in place of the target",
    )
    asks_cpu: bool = Field(False, description="Whether it may take another path on another CPU")
    runtime: Literal["go"] | None = Field(None, description="One of which only a part was examined")
    model: str = Field("", description="What an attacker is assumed to see")
    instructions: list[str] = Field([], description="The mnemonics that read an unknown operand")
    outside_doit: list[str] = Field([], description="Those not known to be on Intel's DOIT list")
    outside_dit: list[str] | None = Field(None, description="On AArch64: those outside Arm's DIT")
    unreached: list[str] = Field([], description="The implementation's functions that never ran")
    interpreted: int | None = Field(None, description="Instructions")


class Proved(Block):
    proof: Proof | None = None

    def is_proof(self) -> bool:
        return self.proof is not None and self.proof.complete

    def fixed_operands(self) -> Sequence[str]:
        return self.proof.concrete if self.proof else ()

    def left_out(self) -> Mapping[str, Ranges]:
        if self.proof is None:
            return {}
        searches = {"sizes": self.proof.sizes, "exponents": self.proof.lengths}
        left = {what: extent.left for what, extent in searches.items() if extent and extent.left}
        return left | self.proof.unrevisited | {what: [] for what in self.proof.unseen}

    def doubted_place(self) -> Frame | None:
        return self.proof.obstacle if self.proof else None

    def covers(self, finding: Finding) -> bool:
        """Another engine varies every operand, and may have run a path for another CPU."""
        if (proof := self.proof) is None or proof.concrete:
            return False
        length = finding.witness.exponent_bits if finding.witness else proof.bits
        functions = {frame.function for frame in (finding, *finding.stack)}
        return length in proof.exponent_bits and functions.isdisjoint(proof.unreached)

    def slimmed(self) -> Self:
        """Of a search it keeps only what was left."""
        if self.proof is None:
            return self
        kept = self.proof.model_dump(include=_GATED)
        searches = {name: getattr(self.proof, name) for name in _SEARCHES}
        kept |= {name: Extent(left=extent.left) for name, extent in searches.items() if extent}
        return self.model_copy(update={"proof": Proof(**kept)})

    def aside(self) -> str:
        if self.proof is None or not self.proof.concrete:
            return ""
        return f"This is for one value of the {' and of the '.join(self.proof.concrete)}."

    def is_about_one_path(self) -> bool:
        return self.proof is not None and self.proof.asks_cpu
