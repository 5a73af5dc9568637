"""Which question a cell answers."""

from dataclasses import dataclass, replace
from typing import Self

from ctexp.harness.terms import Blinding


@dataclass(frozen=True)
class Coordinates:
    """Two cells with equal coordinates answer the same question.

    `build`, `any_engine` and `any_compiler` clear some fields, and so give keys that group related
    cells.
    """

    impl: str
    cc: str | None = None
    opt: str | None = None
    built_for: str | None = None  # as `Cell.built_for` has it
    engine: str | None = None
    secret: str | None = None
    bits: int | None = None
    exponent_bits: int | None = None
    blinding: Blinding | None = None
    kernel: str | None = None
    variant: tuple[str, ...] = ()  # such as a program's arguments

    @property
    def build(self) -> Self:
        """The key that all cells of one build share."""
        return type(self)(self.impl, self.cc, self.opt, self.built_for)

    @property
    def any_engine(self) -> Self:
        """The key that the cells of all engines share for one build, secret and size."""
        return replace(self, engine=None)

    @property
    def any_compiler(self) -> Self:
        """The key that cells share if they differ only in the compiler and its level."""
        return replace(self, cc=None, opt=None)

    @property
    def compiler(self) -> str:
        """Such as "gcc -O2 for aarch64". It is empty for a prebuilt file on this CPU."""
        compiler = f"{self.cc} -{self.opt}" if self.opt else ""
        return " for ".join(filter(None, (compiler, self.built_for)))

    @property
    def length(self) -> str:
        """The length that --exponent-bits asked for, in words. It is empty without that option."""
        if self.exponent_bits is None:
            return ""
        is_full = self.exponent_bits == self.bits
        return "full exponent" if is_full else f"{self.exponent_bits}-bit exponent"

    @property
    def at_size(self) -> str:
        """Such as " at 512 bits", to end a sentence. It is empty for a subject without a size."""
        return f" at {self.bits} bits" if self.bits else ""
