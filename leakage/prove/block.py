"""The keys that `prove` adds to its cells in results.json."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self

from pydantic import Field

from ctexp.harness.findings import Finding, Frame, Ranges
from ctexp.harness.record import Record
from ctexp.harness.results import Block
from ctexp.harness.terms import Secret

OTHER_CPUS = "other CPUs"
# The keys of a proof that the gate compares, and that a baseline therefore keeps.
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
    """The place at which the prover gave up a path, and the cause."""

    cause: str = Field(description="Such as unknown-instruction, system-call or step-budget")
    instruction: str | None = None


class Extent(Record):
    """How far the search went through sizes or lengths. Each range includes both of its ends."""

    proved: Ranges = Field([], description="The numbers that the prover interpreted")
    same_code: Ranges = Field([], description="Those that run only code proved at other numbers")
    left: Ranges = Field([], description="Those that were not searched, or have no proof")


class Proof(Record):
    """What the prover examined. A proof covers any number of calls, with the exponent lengths of
    `exponent_bits` in any order."""

    complete: bool = Field(description="If true, only the cell's findings depend on the secret")
    obstacle: Obstacle | None = None
    bits: int | None = Field(None, description="Null in the cell that stands for all sizes")
    exponent_bits: list[int] = Field([])
    sizes: Extent | None = Field(None, description="Only in the cell that stands for all sizes")
    lengths: Extent | None = Field(None, description="The exponent lengths, if they were searched")
    cpus: list[str] = Field([], description="The targets on which the code was proved too")
    unseen: list[str] = Field([], description="What else the search left out, such as other CPUs")
    unrevisited: dict[str, Ranges] = Field(
        {},
        description="What was left out for lack of budget, such as other CPUs, and at which sizes",
    )
    unknown: list[Secret] = Field(description="The operands of which every value is covered")
    concrete: list[Secret] = Field(description="The operands that were fixed at chosen values")
    features: list[str] = Field(description="The features of the CPU that the code was shown")
    dispatch: str = Field(
        "",
        description="Which CPU the library saw while it loaded. With as-asked it saw the target."
        " So it did with loaded-once, but its constructors could not be interpreted. With native"
        " or native-resolvers, some code saw this CPU instead. With refused, it exits there",
    )
    asks_cpu: bool = Field(
        False, description="Whether the code may take another path on another CPU"
    )
    runtime: Literal["go"] | None = Field(
        None, description="A runtime that was only partly examined"
    )
    model: str = Field("", description="What an attacker is assumed to see")
    instructions: list[str] = Field([], description="The mnemonics that read an unknown operand")
    outside_doit: list[str] = Field(
        [], description="Those of `instructions` not known to be on Intel's DOIT list"
    )
    outside_dit: list[str] | None = Field(
        None, description="On AArch64: those that are not on Arm's DIT list"
    )
    unreached: list[str] = Field([], description="The implementation's functions that never ran")
    interpreted: int | None = Field(None, description="How many instructions were interpreted")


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
        """Says whether the proof includes the inputs on which another engine saw `finding`.

        That engine varies every operand, so a proof with a fixed operand does not. It may also have
        run the code for another CPU, so the proof must have reached the finding's functions.
        """
        if (proof := self.proof) is None or proof.concrete:
            return False
        length = finding.witness.exponent_bits if finding.witness else proof.bits
        functions = {frame.function for frame in (finding, *finding.stack)}
        return length in proof.exponent_bits and functions.isdisjoint(proof.unreached)

    def slimmed(self) -> Self:
        """Returns what a baseline keeps. Of a search, that is only the ranges left out."""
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
