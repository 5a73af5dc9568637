"""Defines the keys that an audit adds to its cell."""

from collections.abc import Sequence
from typing import Self

from pydantic import Field

from ctexp.harness.findings import Reached
from ctexp.harness.record import Record
from ctexp.harness.results import Block, Cell, Results
from ctexp.leakage.identity import Outlines, without_offset

# The gate does not compare these, so a baseline leaves them out.
_NOT_GATED = {
    *("doubt", "hindrance", "exit_status", "features", "instructions", "interpreted"),
    *("outside_doit", "outside_dit", "unused_suppressions", "generated_suppressions"),
}


class Annotation(Reached):
    """A line that marks secrets or declassifies values, as one chain of calls reaches it."""

    site: str = Field(description="Its fingerprint, which stays the same when lines move")
    times: int = Field(0, description="How often it ran. A baseline leaves this out")
    bytes: int = Field(description="How many bytes it covered in all")
    largest: int = Field(description="The most bytes that it covered at one time")
    secret_bytes: int = Field(description="How many of `bytes` were secret before it ran")

    def slimmed(self) -> "Annotation":
        counts = self.model_dump(include={"site", "bytes", "largest", "secret_bytes"})
        return Annotation(function=without_offset(self.function), file=self.file, **counts)


class Hindrance(Reached):
    """Where the program crashed, or did what an audit cannot follow."""

    cause: str = Field(description="Such as crash, threads or unknown-instruction")
    detail: str | None = Field(None, description="A signal, instruction, system call or path")


class Audit(Record):
    complete: bool = Field(description="True if only the cell's findings can depend on a secret")
    doubt: str | None = Field(None, description="Why the audit is not complete")
    hindrance: Hindrance | None = None
    exit_status: int | None = Field(None, description="The program's status, if it exited")
    arguments: list[str] = Field([], description="The program's arguments, without its name")
    cpu: str = Field(description="The CPU that the program was shown")
    features: list[str] = Field([], description="The features of that CPU")
    secret_random: bool = Field(False, description="Whether getrandom's bytes were secret")
    marks: list[Annotation] = Field([], description="Where bytes became secret")
    declassifications: list[Annotation] = Field([], description="Where they became public")
    erasure: bool | None = Field(None, description="True if residue was looked for")
    erasure_checks: list[Annotation] | None = Field(
        None,
        description="Where the program used CHECK_ERASED. `largest` is 1 for a check of all memory",
    )
    outlines: Outlines | None = Field(
        None, description="The code of those marks, declassifications and checks, by their `site`"
    )
    instructions: list[str] = Field([], description="The mnemonics that read a secret")
    outside_doit: list[str] | None = Field(
        None, description="Those of `instructions` that are not on Intel's DOIT list"
    )
    outside_dit: list[str] | None = Field(
        None, description="On AArch64: those of `instructions` that Arm's DIT does not cover"
    )
    unused_suppressions: list[str] = Field([], description="The entries that matched no site")
    interpreted: int | None = Field(
        None, description="How many instructions were interpreted, from the first mark on"
    )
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
    """Says whether a run audited programs, rather than evaluated implementations."""
    return any(map(audit_of, results.cells))
