"""An x86-64 assembly listing in Intel syntax, with the symbols and unwind tables tools need."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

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


class Listing:
    """Collects lines. Calling it adds an instruction, destination first."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def __call__(self, mnemonic: str, *operands: str | int) -> None:
        self.line(f"    {mnemonic} {', '.join(map(str, operands))}".rstrip())

    def __str__(self) -> str:
        return "\n".join(self._lines)

    def line(self, text: str) -> None:
        self._lines.append(text)

    def comment(self, text: str) -> None:
        self.line(f"    /* {text} */")

    @contextmanager
    def symbol(self, name: str, kind: str, summary: str) -> Iterator[None]:
        """A function or object that the shared object names but does not export."""
        self.line(f"\n/* {summary} */")
        self(".globl", name)
        self(".hidden", name)
        self(".type", name, f"%{kind}")
        self(".p2align", 6)
        self.line(f"{name}:")
        yield
        self(".size", name, f". - {name}")

    @contextmanager
    def subroutine(self, name: str, summary: str) -> Iterator[None]:
        """Code that saves no register and leaves the stack pointer alone."""
        with self.symbol(name, "function", summary):
            self(".cfi_startproc")
            yield
            self("ret")
            self(".cfi_endproc")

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
