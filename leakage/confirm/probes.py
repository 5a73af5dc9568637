"""Defines probes. A probe says what to record at a site, and compares and describes the records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ctexp.harness.terms import Kind
from ctexp.leakage.prove.kinds import SiteKind

_PAGE_BYTES = 4096
_UNIT_BYTES: dict[Kind, int] = {"page": _PAGE_BYTES, "line": 64, "bank": 4, "byte": 1}


class Register(NamedTuple):
    """The low `bits` of a register. Its number is the one in the machine's breakpoints.h."""

    number: int = 0
    bits: int = 0
    is_signed: bool = False


class Term(NamedTuple):
    """The value base + scaled * scale + displacement, or the `loaded_bytes` at that address."""

    base: Register = Register()
    scaled: Register = Register()
    scale: int = 1
    displacement: int = 0
    loaded_bytes: int = 0


class Code(NamedTuple):
    """An instruction in the form that breakpoints.h needs to run it away from its breakpoint."""

    length: int
    is_movable: bool
    code: bytes


Seen = tuple[int, ...]  # where the instruction went, then the value of each term


@dataclass(frozen=True, eq=False)
class Probe:
    """Records the values of its terms. `words` turns those values into a phrase."""

    terms: Sequence[Term] = ()
    words: Callable[..., str] = "".format
    mask: int = -1  # the bits of each value that count
    compares: bool = False  # the terms are memcmp's arguments

    def _values(self, seen: Seen) -> list[int]:
        return [value & self.mask for value in seen[1 : 1 + len(self.terms)]]

    def differs(self, own: Seen, other: Seen) -> bool:
        return self._values(own) != self._values(other)

    def did(self, own: Seen, other: Seen) -> str:
        return self.words(*self._values(own))


@dataclass(frozen=True, eq=False)
class Jump(Probe):
    """Records where a branch or jump went. `words` gets that address."""

    def differs(self, own: Seen, other: Seen) -> bool:
        return own[0] != other[0]

    def did(self, own: Seen, other: Seen) -> str:
        return self.words(own[0])


@dataclass(frozen=True, eq=False)
class Access(Probe):
    """Records addresses. Two of them differ only if they are as far apart as `kind` says."""

    size: int = 1
    kind: Kind = "byte"

    def _moved(self, own: Seen, other: Seen, kind: Kind | None = None) -> list[tuple[int, int]]:
        unit = _UNIT_BYTES[kind or self.kind]
        pairs = zip(self._values(own), self._values(other), strict=True)
        ends = (0, self.size - 1)
        return [
            (a, b) for a, b in pairs if any((a + at) // unit != (b + at) // unit for at in ends)
        ]

    def differs(self, own: Seen, other: Seen) -> bool:
        return bool(self._moved(own, other))

    def coarsest(self, own: Seen, other: Seen) -> Kind | None:
        return next((kind for kind in _UNIT_BYTES if self._moved(own, other, kind)), None)

    def parting_shift(self, own: Seen, other: Seen) -> int:
        """Returns how far to move the data up so that a page starts between the two addresses."""
        return -max(self._moved(own, other, "byte")[0]) % _PAGE_BYTES

    def did(self, own: Seen, other: Seen) -> str:
        """Describes the access by its offset from the page of the lower of the two addresses.

        The addresses themselves would be different in the next run of ctexp.
        """
        pair = self._moved(own, other)[0]
        first = pair[0] - min(pair) // _PAGE_BYTES * _PAGE_BYTES
        return self.words(f"page + {first:#x}")


def branch(end: int) -> Probe:
    return Jump(words=lambda went: "does not jump" if went == end else "jumps")


def access(terms: Sequence[Term], size: int, kind: Kind) -> Probe | None:
    what = "accesses {}" if size == 1 else f"accesses {size} bytes at {{}}"
    return Access(terms, what.format, size=size, kind=kind) if terms else None


def stack(pointer: Register) -> Probe:
    return Access([Term(pointer)], "has its stack pointer at {}".format)


def comparison(first: Register, second: Register, size: Register) -> Probe:
    def words(equal: int, _: int, count: int) -> str:
        if equal == count:
            return f"finds all {count} bytes equal"
        return f"finds the first difference at byte {equal} of {count}"

    return Probe([Term(first), Term(second), Term(size)], words, compares=True)


def floating(operands: Sequence[Term]) -> Probe:
    """Returns a probe for a floating-point division or root. It sees a vector's lowest element."""
    if len(operands) == 1:
        return Probe(operands, "takes the root of the float with the bits {:#x}".format)
    return Probe(operands, "divides the floats with the bits {:#x} and {:#x}".format)


# The functions that the prover replaces by models. Each has the indexes of its arguments that are
# sizes, and of those that are addresses.
FUNCTIONS = {
    "malloc": ([0], []),
    "calloc": ([0, 1], []),
    "realloc": ([1], []),
    "aligned_alloc": ([1], []),
    "memalign": ([1], []),
    "posix_memalign": ([2], []),
    "memcpy": ([2], [0, 1]),
    "memmove": ([2], [0, 1]),
    "mempcpy": ([2], [0, 1]),
    "memset": ([2], [0]),
    "memcmp": ([], [0, 1]),
    "bcmp": ([], [0, 1]),
    "__memcmpeq": ([], [0, 1]),
    "runtime.mallocgc": ([0], []),
    "runtime.memmove": ([2], [0, 1]),
    "runtime.memclrNoHeapPointers": ([1], [0]),
}


def of_function(name: str, arguments: Sequence[Register], kind: Kind) -> Probe | None:
    """Returns the probe for the first instruction of one of FUNCTIONS."""
    sizes, addresses = FUNCTIONS[name]
    if kind in _UNIT_BYTES:
        return access([Term(arguments[index]) for index in addresses], 1, kind)
    if not sizes:
        return comparison(*arguments[:3])
    words = f"asks for {' times '.join('{}' for _ in sizes)} bytes"
    return Probe([Term(arguments[index]) for index in sizes], words.format)


class Instructions(Protocol):
    """What each architecture's module provides. `code` always starts with the instruction."""

    STACK_POINTER: Register

    def arguments(self, is_go: bool) -> Sequence[Register]: ...

    def moved(self, code: bytes, address: int) -> Code: ...

    def probe(
        self, code: bytes, address: int, site: SiteKind, kind: Kind, name_of: Callable[[int], str]
    ) -> Probe | None:
        """Returns the instruction's probe, or None if it cannot be watched.

        `name_of` turns the target of a jump into words.
        """
