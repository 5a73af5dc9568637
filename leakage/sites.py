"""Turns the addresses of a running process into instructions, source lines and findings."""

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

    It caches what it has looked up, since a hundred thousand chains of calls may share it.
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
        """Returns the nearest symbol before this place.

        This also finds symbols that assembly code left without a size, which Valgrind ignores.
        """
        return symbols.symbol_before(elf.read(self.path), self.offset)

    @functools.cached_property
    def stack(self) -> list["StackEntry"]:
        """The instruction's function, followed by the functions into which that was inlined."""
        lines = symbols.lines_at(elf.read(self.path), [self.offset])[self.offset]
        return [StackEntry(self, *line) for line in lines]

    @functools.cached_property
    def symbols(self) -> list[str]:
        """The mangled names of its function, the plainest first."""
        return symbols.functions_at(elf.read(self.path), self.offset)

    def instruction(self) -> Instruction:
        """Returns the instruction here. Its mnemonic and operands are empty if none decodes."""
        return self._instruction

    @functools.cached_property
    def _instruction(self) -> Instruction:
        file = elf.read(self.path)
        code = file.bytes_at(self.offset, file.machine.max_instruction_bytes)
        return file.machine.decode(code, self.offset) or Instruction("", "")


def _may_be_code(mapped: MappedFile) -> bool:
    """Says whether a mapping may hold code.

    qemu-user maps a foreign program at the addresses that the program sees, but it only reads the
    code. So a foreign ELF file counts even though its mapping is not executable.
    """
    return "x" in mapped.permissions or elf.machine_of(mapped.path) not in (None, MACHINE)


class MemoryMap:
    """The mappings of code in a process, read while it lives."""

    def __init__(self, pid: int) -> None:
        self._code = list(filter(_may_be_code, mapped_files(pid)))
        self.find = functools.cache(self._find)  # Each Place caches its own look-ups.

    def _find(self, address: int) -> Place | None:
        for addresses, _, offset, path in self._code:
            if address in addresses:
                return Place(path, offset + address - addresses.start)
        return None

    def libraries(self) -> list[Path]:
        """Returns the implementation's own shared object and the libraries that it loaded."""
        paths = {each.path for each in self._code}
        return sorted(path for path in paths if ".so" in path.suffixes and not is_runtime(path))


@dataclass(frozen=True)
class StackEntry:
    """One frame of a call stack. An inlined function has an entry of its own."""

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
    """Looks up the lines of many places at once, which makes `Place.stack` quick for them."""
    offsets: defaultdict[Path, list[int]] = defaultdict(list)
    for place in places:
        if place and "stack" not in vars(place):
            offsets[place.path].append(place.offset)
    for path, each in offsets.items():
        symbols.lines_at(elf.read(path), each)


def without_intrinsics(stack: list[StackEntry]) -> list[StackEntry]:
    """Drops the frames of intrinsics, since a line in the compiler's headers helps no user."""
    return [entry for entry in stack if not entry.is_intrinsic] or stack


def _without_driver(stack: Sequence[StackEntry], driver: Path | None) -> list[StackEntry]:
    if driver is None:
        return list(stack)
    return [entry for entry in stack if entry.place is None or entry.place.path != driver]


def _outside_libc(stack: Sequence[StackEntry], driver: Path | None) -> list[StackEntry]:
    return [entry for entry in _without_driver(stack, driver) if not entry.is_in_runtime]


def blamed_entry(stack: Sequence[StackEntry], driver: Path | None) -> StackEntry:
    """Returns the frame that a finding names: the innermost one in the user's own code.

    For example, a leak inside `memcmp` is blamed on its caller. Failing that, it is the innermost
    frame outside the runtime and the driver, or else the innermost of all.
    """
    outside = _outside_libc(stack, driver)
    own = (entry for entry in outside if not is_toolchains(entry.frame()))
    return next(own, outside[0] if outside else stack[0])


def _is_misnamed(entry: StackEntry) -> bool:
    """Says whether Valgrind's name for this frame may differ from that of the binutils.

    Valgrind leaves the namespace off an inlined function, and may have no name for one under -flto.
    """
    other_language = entry.file is not None and entry.file.suffix in _LANGUAGES_WITH_NAMESPACES
    return other_language or bool(entry.function and _NOT_A_C_NAME.search(entry.function))


def _named(stack: Sequence[StackEntry]) -> list[StackEntry]:
    """Returns the stack with the binutils' names, so that every engine names a site alike."""
    places = {entry.place for entry in stack if _is_misnamed(entry)} - {None}
    look_up(places)
    named: list[StackEntry] = []
    for place, entries in groupby(stack, key=lambda entry: entry.place):
        named += place.stack if place and place in places else entries
    return named


def _released_name(stack: Sequence[StackEntry], driver: Path) -> str | None:
    """Returns the name that ctexp's first release gave a site.

    Accept entries and baselines from that release still use it. Go gets no such name: that release
    examined no Go, and the part before a dot would stand for a whole package.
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
    """Makes a finding from a stack whose functions already have the binutils' names."""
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
    """Makes a finding from a stack whose functions may have Valgrind's names."""
    alias, found = _released_name(stack, driver), finding_in(kind, _named(stack), driver)
    found.alias = None if alias == found.function else alias
    return found
