"""The keys of an audit's cell."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field

from ctexp.harness.findings import Reached
from ctexp.harness.record import Record
from ctexp.harness.results import Block, Cell, Results
from ctexp.leakage.identity import Outlines, without_offset

_NOT_GATED = {
    *("doubt", "hindrance", "exit_status", "features", "instructions", "interpreted"),
    *("outside_doit", "outside_dit", "unused_suppressions", "generated_suppressions"),
}


class Annotation(Reached):
    """A line that marks secrets or declassifies values, as one chain of calls reaches it."""

    site: str = Field(description="Its fingerprint, which stays when lines move")
    times: int = Field(0, description="Not in a baseline")
    bytes: int = Field(description="In all")
    largest: int = Field(description="The most bytes at one time")
    secret_bytes: int = Field(description="How many of all its bytes were secret before")

    def slimmed(self) -> "Annotation":
        counts = self.model_dump(include={"site", "bytes", "largest", "secret_bytes"})
        return Annotation(function=without_offset(self.function), file=self.file, **counts)


class Hindrance(Reached):
    """Where the program crashed, or did what an audit cannot follow."""

    cause: str = Field(description="Such as crash, threads or unknown-instruction")
    detail: str | None = Field(None, description="A signal, instruction, system call or path")


class Audit(Record):
    complete: bool = Field(description="If so, only the cell's findings can depend on a secret")
    doubt: str | None = Field(None, description="Why it is not complete")
    hindrance: Hindrance | None = None
    exit_status: int | None = Field(None, description="The program's; null if it did not exit")
    arguments: list[str] = Field([], description="The program's, without its name")
    cpu: str = Field(description="The one that the program was shown")
    features: list[str] = Field([], description="Of that CPU")
    secret_random: bool = Field(False, description="Whether getrandom's bytes were secret")
    marks: list[Annotation] = Field([], description="Where bytes became secret")
    declassifications: list[Annotation] = Field([], description="Where they became public")
    erasure: bool | None = Field(None, description="True if residue was looked for")
    erasure_checks: list[Annotation] | None = Field(
        None,
        description="Where the program asked for that. `largest` is 1 for a check of all memory",
    )
    outlines: Outlines | None = Field(
        None, description="The code of those marks, declassifications and checks, by their `site`"
    )
    instructions: list[str] = Field([], description="The mnemonics that read a secret")
    outside_doit: list[str] | None = Field(None, description="Those not on Intel's DOIT list")
    outside_dit: list[str] | None = Field(None, description="On AArch64: those outside Arm's DIT")
    unused_suppressions: list[str] = Field([], description="The entries that matched no site")
    interpreted: int | None = Field(None, description="Instructions, from the first mark on")
    generated_suppressions: list[str] | None = Field(
        None, description="With --gen-suppressions: the entries that would accept the other sites"
    )

    def annotations(self) -> list[list[Annotation]]:
        return [self.marks, self.declassifications, self.erasure_checks or []]


class Audited(Block):
    audit: Audit | None = None

    def is_proof(self) -> bool:
        return self.audit is not None and self.audit.complete

    def is_about_one_path(self) -> bool:
        return True

    def variant(self) -> Sequence[str]:
        return self.audit.arguments if self.audit else ()

    def slimmed(self) -> Self:
        if self.audit is None:
            return self
        kept = Audit(**self.audit.model_dump(exclude=_NOT_GATED))
        for annotations in kept.annotations():
            annotations[:] = sorted(map(Annotation.slimmed, annotations), key=repr)
        return self.model_copy(update={"audit": kept})


def audit_of(cell: Cell) -> Audit | None:
    return Audited.of(cell).audit


def is_audit(results: Results) -> bool:
    """Says whether its subjects are programs, and no exponentiations."""
    return any(map(audit_of, results.cells))
