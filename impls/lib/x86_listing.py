"""An x86-64 assembly listing in Intel syntax, with its operands and stack frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import listing

LIMB_BYTES = 8
CALLEE_SAVED = ("rbx", "rbp", "r12", "r13", "r14", "r15")


@dataclass(frozen=True)
class Limbs:
    """An array of limbs that starts `start` limbs past the address in `register`."""

    register: str
    start: int = 0

    def __getitem__(self, index: int) -> str:
        return f"qword ptr {(self + index).address}"

    def __add__(self, limbs: int) -> "Limbs":
        return Limbs(self.register, self.start + limbs)

    @property
    def address(self) -> str:
        return f"[{self.register} + {LIMB_BYTES * self.start}]"


class Listing(listing.Listing):
    def hot_loop(self) -> None:
        """Starts a loop at the label `1`, aligned to the 32 bytes that the CPU fetches at once."""
        self(".p2align", 5)
        self.line("1:")

    @contextmanager
    def function(self, name: str, summary: str, frame_limbs: int) -> Iterator[None]:
        """A System V function that may use every register, with `frame_limbs` limbs at rsp."""
        frame_bytes = LIMB_BYTES * frame_limbs
        with self.subroutine(name, summary):
            for register in CALLEE_SAVED:
                self("push", register)
                self(".cfi_adjust_cfa_offset", LIMB_BYTES)
                self(".cfi_rel_offset", register, 0)
            self("sub", "rsp", frame_bytes)
            self(".cfi_adjust_cfa_offset", frame_bytes)
            yield
            self("add", "rsp", frame_bytes)
            self(".cfi_adjust_cfa_offset", -frame_bytes)
            for register in reversed(CALLEE_SAVED):
                self("pop", register)
                self(".cfi_adjust_cfa_offset", -LIMB_BYTES)
                self(".cfi_restore", register)
