"""From an address in a running driver to its instruction, and from a frame to its source line."""

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from ctexp.harness import elf
from ctexp.harness.cache import stamp
from ctexp.harness.findings import Address, Finding, Frame, Reached
from ctexp.harness.frames import is_toolchains, name_of_source
from ctexp.harness.libraries import MappedFile, is_runtime, mapped_files
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Instruction
from ctexp.harness.terms import Kind
from ctexp.leakage import symbols
from ctexp.leakage.blame import plain_name

_MAX_SOURCE_CHARACTERS = 200
_MAX_FRAMES = 64
_INTRINSICS = ("intrin.h", "arm_neon.h", "arm_acle.h")
_UNNAMED = "UnknownInlinedFun"  # Valgrind's word for what -flto inlined from another unit
_NOT_A_C_NAME = re.compile(rf"::|[(<]|^_[ZR]|^{_UNNAMED}$")
_LANGUAGES_WITH_NAMESPACES = (".rs", ".go", ".cc", ".cpp", ".cxx", ".hpp", ".hh")


@dataclass(frozen=True)
class Place:
    """A position in a mapped file.

    It remembers what it has looked up, since a hundred thousand chains of calls may share it.
    """

    path: Path
    offset: int

    def __str__(self) -> str:
        return f"{self.path.name}+{self.offset:#x}"

    @functools.cached_property
    def is_in_runtime(self) -> bool:
        return is_runtime(self.path)

    def address(self) -> Address:
        return Address(file=self.path.name, offset=self.offset)

    def label(self) -> str | None:
        """The nearest symbol before it. Valgrind ignores those that assembly left unsized."""
        return symbols.symbol_before(elf.read(self.path), self.offset)

    @functools.cached_property
    def stack(self) -> list["StackEntry"]:
        """The instruction's function, then those into which it was inlined."""
        lines = symbols.lines_at(elf.read(self.path), [self.offset])[self.offset]
        return [StackEntry(self, *line) for line in lines]

    @functools.cached_property
    def symbols(self) -> list[str]:
        """The mangled names of its function, the plainest first."""
        return symbols.functions_at(elf.read(self.path), self.offset)

    def instruction(self) -> Instruction:
        """Both of its parts are empty if there is none."""
        return self._instruction

    @functools.cached_property
    def _instruction(self) -> Instruction:
        file = elf.read(self.path)
        code = file.bytes_at(self.offset, file.machine.max_instruction_bytes)
        return file.machine.decode(code, self.offset) or Instruction("", "")


def _may_be_code(mapped: MappedFile) -> bool:
    """qemu-user gives its guest's addresses to the host unchanged, but only reads foreign code."""
    return "x" in mapped.permissions or elf.machine_of(mapped.path) not in (None, MACHINE)


class MemoryMap:
    """The mappings of code in a process, read while it lives."""

    def __init__(self, pid: int) -> None:
        self._code = list(filter(_may_be_code, mapped_files(pid)))
        self.find = functools.cache(self._find)  # An address has one Place, which remembers.

    def _find(self, address: int) -> Place | None:
        for addresses, _, offset, path in self._code:
            if address in addresses:
                return Place(path, offset + address - addresses.start)
        return None

    def libraries(self) -> list[Path]:
        """The shared objects that the implementation brought in, itself included."""
        paths = {each.path for each in self._code}
        return sorted(path for path in paths if ".so" in path.suffixes and not is_runtime(path))


@dataclass(frozen=True)
class StackEntry:
    """A frame as Valgrind names it. An inlined function has an entry of its own."""

    place: Place | None
    function: str | None
    file: Path | None
    line: int | None
    is_static_libc: bool = False

    @functools.cached_property
    def is_in_runtime(self) -> bool:
        return self.is_static_libc or (self.place is not None and self.place.is_in_runtime)

    @functools.cached_property
    def is_intrinsic(self) -> bool:
        return self.file is not None and self.file.name.endswith(_INTRINSICS)

    def frame(self) -> Frame:
        return self._frame

    @functools.cached_property
    def _frame(self) -> Frame:
        file = self.file and Path(os.path.normpath(self.file))
        function = self.function or (self.place and self.place.label())
        name = plain_name(function) if function else str(self.place or "generated code")
        return Frame(
            function=name,
            file=name_of_source(file) if file else None,
            line=self.line,
            source=self.source(),
            offset=self.place.offset if self.place and not self.line else None,
        )

    def source(self) -> str | None:
        if self.file is None or not self.line or not self.file.is_file():
            return None
        line = _lines_of(self.file, stamp(self.file))[self.line - 1 : self.line]
        return b"".join(line).decode("utf-8-sig", errors="replace").strip()[:_MAX_SOURCE_CHARACTERS]


@functools.lru_cache(maxsize=64)
def _lines_of(file: Path, _version: object) -> list[bytes]:
    return file.read_bytes().splitlines()


def look_up(places: Iterable[Place | None]) -> None:
    """Makes `Place.stack` quick for all of these."""
    offsets: defaultdict[Path, list[int]] = defaultdict(list)
    for place in places:
        if place and "stack" not in vars(place):
            offsets[place.path].append(place.offset)
    for path, each in offsets.items():
        symbols.lines_at(elf.read(path), each)


def without_intrinsics(stack: list[StackEntry]) -> list[StackEntry]:
    """An intrinsic is a function in a header of the compiler's, and never the place to look."""
    return [entry for entry in stack if not entry.is_intrinsic] or stack


def _without_driver(stack: Sequence[StackEntry], driver: Path | None) -> list[StackEntry]:
    if driver is None:
        return list(stack)
    return [entry for entry in stack if entry.place is None or entry.place.path != driver]


def _outside_libc(stack: Sequence[StackEntry], driver: Path | None) -> list[StackEntry]:
    return [entry for entry in _without_driver(stack, driver) if not entry.is_in_runtime]


def blamed_entry(stack: Sequence[StackEntry], driver: Path | None) -> StackEntry:
    """The innermost frame outside the runtime: a leaky `memcmp` is its caller's fault."""
    outside = _outside_libc(stack, driver)
    own = (entry for entry in outside if not is_toolchains(entry.frame()))
    return next(own, outside[0] if outside else stack[0])


def _is_misnamed(entry: StackEntry) -> bool:
    """Valgrind leaves the namespace off an inlined function, and knows none under -flto."""
    other_language = entry.file is not None and entry.file.suffix in _LANGUAGES_WITH_NAMESPACES
    return other_language or bool(entry.function and _NOT_A_C_NAME.search(entry.function))


def _named(stack: Sequence[StackEntry]) -> list[StackEntry]:
    """Names as the binutils give them, so that they are the same under every engine."""
    places = {entry.place for entry in stack if _is_misnamed(entry)} - {None}
    look_up(places)
    named: list[StackEntry] = []
    for place, entries in groupby(stack, key=lambda entry: entry.place):
        named += place.stack if place and place in places else entries
    return named


def _released_name(stack: Sequence[StackEntry], driver: Path) -> str | None:
    """What the first release called a site, which its accept entries and baselines still say.

    It examined no Go, where the part before a dot would stand for a whole package.
    """
    if any(entry.file and entry.file.suffix == ".go" for entry in stack):
        return None
    name = next((entry.function for entry in _outside_libc(stack, driver)), None)
    return name.partition(".")[0] if name and name != _UNNAMED else None


def _frames(stack: Sequence[StackEntry], driver: Path | None) -> list[Frame]:
    ours = _without_driver(stack, driver)[:_MAX_FRAMES]
    return [entry.frame() for entry in ours if entry.function != "(below main)"]


def reached_at(stack: Sequence[StackEntry], driver: Path | None = None) -> Reached:
    return Reached(**dict(blamed_entry(stack, driver).frame()), stack=_frames(stack, driver))


def finding_in(kind: Kind, stack: Sequence[StackEntry], driver: Path | None = None) -> Finding:
    """For a stack that has the binutils' names."""
    blamed = blamed_entry(stack, driver)
    if blamed is not stack[0]:
        detail = f"in {stack[0].frame().function}"
    elif blamed.place is not None:
        detail = " ".join(blamed.place.instruction()).strip()
        detail += "" if blamed.line else f" at {blamed.place}"
    else:
        detail = None
    found = Finding(kind=kind, **vars(blamed.frame()), detail=detail, stack=_frames(stack, driver))
    found.address = stack[0].place.address() if stack[0].place else None
    return found


def finding_at(kind: Kind, stack: Sequence[StackEntry], driver: Path) -> Finding:
    """For a stack that may have Valgrind's names."""
    alias, found = _released_name(stack, driver), finding_in(kind, _named(stack), driver)
    found.alias = None if alias == found.function else alias
    return found
