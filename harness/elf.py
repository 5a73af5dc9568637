"""Reads an ELF file's architecture, symbols, relocations and code.

Both architectures have the same layout, 64-bit little-endian, so a few structures describe it.
pyelftools is not used: it reads symbols 30 times slower than nm, and importing it takes longer than
a small audit.
"""

import contextlib
import functools
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ctexp.harness import host, processes
from ctexp.harness.cache import stamp
from ctexp.harness.errors import InputError
from ctexp.harness.machine import ARCHITECTURES, MACHINE
from ctexp.harness.machine.architecture import Architecture

FUNCTION, IFUNC = 2, 10  # kinds of symbol

_MAGIC = b"\x7fELF\x02\x01"
_SYMBOL, _RELOCATION = struct.Struct("<IBxHQQ"), struct.Struct("<QIIq")
_HEADER = struct.Struct("<16xH6xQQQ8xH2xHH")
_SEGMENT, _SECTION = struct.Struct("<I4xQQ8xQQ8x"), struct.Struct("<IIQQQQI20x")
_FIXED, _MOVABLE, _LOAD, _INTERPRETER = 2, 3, 1, 3  # kinds of file, and of segment
# An index with this value was too large for the header, and is in the first section instead.
_IN_FIRST_SECTION = 0xFFFF
_SECTION_TYPES = {"SHT_PROGBITS": 1, "SHT_SYMTAB": 2, "SHT_RELA": 4, "SHT_DYNSYM": 11}
_SECTION_TYPES |= {"SHT_INIT_ARRAY": 14, "SHT_FINI_ARRAY": 15}
_WEAK, _WRITABLE, _EXECUTABLE = 2, 1, 4  # a symbol's binding, and a section's flags
_PACKED, _PACKED_HEADER_BYTES = 0x800, 24
_DEBUG_FILES, _NOTE_HEADER_BYTES = Path("/usr/lib/debug/.build-id"), 16


class Symbol(NamedTuple):
    address: int
    name: str
    size: int
    kind: int
    is_weak: bool
    is_defined: bool
    is_code: bool  # It lies in an executable section. Assembly may leave its kind unset.


class Relocation(NamedTuple):
    address: int
    kind: int
    symbol: int  # its index among the dynamic symbols
    addend: int


class Segment(NamedTuple):
    p_type: int
    p_offset: int
    p_vaddr: int
    p_filesz: int
    p_memsz: int


class _Section(NamedTuple):
    sh_name: int
    sh_type: int
    sh_flags: int
    sh_addr: int
    sh_offset: int
    sh_size: int
    sh_link: int


def _string(table: bytes, start: int) -> str:
    return table[start : table.find(b"\0", start)].decode(errors="replace")


def machine_of(path: Path) -> Architecture | None:
    """Returns the file's architecture, or None if it is not ELF or is for an unknown CPU."""
    with path.open("rb") as file:
        header = file.read(20)
    number = int.from_bytes(header[18:], "little") if header.startswith(_MAGIC) else None
    return next((each for each in ARCHITECTURES.values() if each.elf_machine == number), None)


class Elf:
    """One version of a file. `read` returns the same object until the file changes."""

    def __init__(self, path: Path, _version: object) -> None:
        self.path, self.machine = path, machine_of(path) or MACHINE
        if self.bytes_at(0, len(_MAGIC)) != _MAGIC:
            raise self._invalid("it lacks the header of a 64-bit little-endian ELF file")
        [header] = self._table(_HEADER, 0, 1)
        kind, entry, segments_at, sections_at, segment_count, section_count, names_at = header
        segments = list(map(Segment._make, self._table(_SEGMENT, segments_at, segment_count)))
        self.segments = [each for each in segments if each.p_type == _LOAD]
        self.is_static = all(each.p_type != _INTERPRETER for each in segments)  # if it is a program
        self.is_program = kind == _FIXED or (kind == _MOVABLE and entry != 0)
        self._sections: list[_Section] = []
        self._names: list[str] = []
        if sections_at:
            self._read_sections(sections_at, section_count, names_at)

    def _read_sections(self, offset: int, count: int, names_at: int) -> None:
        [first] = map(_Section._make, self._table(_SECTION, offset, 1))
        count = count or first.sh_size
        self._sections = list(map(_Section._make, self._table(_SECTION, offset, count)))
        names = self._strings(first.sh_link if names_at == _IN_FIRST_SECTION else names_at)
        self._names = [_string(names, each.sh_name) for each in self._sections]

    def _invalid(self, why: str) -> InputError:
        return InputError(f"{self.path} is not a valid ELF file: {why}.")

    def _whole(self, offset: int, size: int) -> bytes:
        if offset + size > self.path.stat().st_size:
            raise self._invalid("it is cut short")
        return self.bytes_at(offset, size)

    def _table(self, entry: struct.Struct, offset: int, count: int) -> Iterator[tuple[int, ...]]:
        return entry.iter_unpack(self._whole(offset, count * entry.size))

    def _entries(self, entry: struct.Struct, section: _Section) -> Iterator[tuple[int, ...]]:
        return self._table(entry, section.sh_offset, section.sh_size // entry.size)

    def _strings(self, index: int) -> bytes:
        if index >= len(self._sections):
            raise self._invalid("a table of names is missing")
        return self._content(self._sections[index])

    def bytes_at(self, offset: int, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def _of_type(self, kind: str) -> list[_Section]:
        return [each for each in self._sections if each.sh_type == _SECTION_TYPES[kind]]

    def _content(self, section: _Section) -> bytes:
        return self._whole(section.sh_offset, section.sh_size)

    def _symbols(self, table_type: str) -> Iterator[Symbol]:
        code = {at for at, each in enumerate(self._sections) if each.sh_flags & _EXECUTABLE}
        for table in self._of_type(table_type):
            names = self._strings(table.sh_link)
            for start, info, at, address, size in self._entries(_SYMBOL, table):
                name = _string(names, start)
                yield Symbol(address, name, size, info & 15, info >> 4 == _WEAK, at > 0, at in code)

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        """The symbols that it defines, sorted by address. A stripped file has none."""
        return sorted(each for each in self._symbols("SHT_SYMTAB") if each.is_defined and each.name)

    @functools.cached_property
    def dynamic_symbols(self) -> list[Symbol]:
        """What it imports and exports."""
        return list(self._symbols("SHT_DYNSYM"))

    @functools.cached_property
    def exports(self) -> dict[str, int]:
        return {each.name: each.address for each in self.dynamic_symbols if each.is_defined}

    @functools.cached_property
    def imports(self) -> set[str]:
        """The names of the symbols that it needs from other files. Weak ones are left out."""
        return {s.name for s in self.dynamic_symbols if s.name and not (s.is_defined or s.is_weak)}

    def relocations(self) -> Iterator[Relocation]:
        for table in self._of_type("SHT_RELA"):
            yield from map(Relocation._make, self._entries(_RELOCATION, table))

    def slots(self, array_type: str) -> list[int]:
        """Returns the addresses of the pointers in its SHT_INIT_ARRAY or SHT_FINI_ARRAY."""
        arrays = self._of_type(array_type)
        return [each.sh_addr + at for each in arrays for at in range(0, each.sh_size, 8)]

    def variables(self) -> list[str]:
        """Returns the names of an object file's static data that stays writable after loading.

        Data without a symbol is given the name of its section.
        """
        found = {
            at: [self._names[at]]
            for at, each in enumerate(self._sections)
            if each.sh_flags & _WRITABLE and each.sh_size
            if not f"{self._names[at]}.".startswith(".data.rel.ro.")
        }
        for table in self._of_type("SHT_SYMTAB"):
            names = self._strings(table.sh_link)
            for start, _, at, _, size in self._entries(_SYMBOL, table):
                if at in found and size:
                    found[at].append(_string(names, start))
        return [name for section, *symbols in found.values() for name in symbols or [section]]

    def has_section(self, name: str) -> bool:
        return name in self._names

    def section(self, name: str) -> bytes:
        """Returns a section's bytes, or none if it is absent or compressed other than by zlib."""
        if not self.has_section(name):
            return b""
        section = self._sections[self._names.index(name)]
        if not section.sh_flags & _PACKED:
            return self._content(section)
        with contextlib.suppress(zlib.error):
            return zlib.decompress(self._content(section)[_PACKED_HEADER_BYTES:])
        return b""

    def code(self) -> bytes:
        executable = (it for it in self._of_type("SHT_PROGBITS") if it.sh_flags & _EXECUTABLE)
        return b"".join(map(self._content, executable))

    def data(self) -> bytes:
        """Returns the data that is loaded with the code, and the dynamic linker's names."""
        loaded = (it for it in self._of_type("SHT_PROGBITS") if it.sh_addr)
        data = (self._content(it) for it in loaded if not it.sh_flags & _EXECUTABLE)
        return b"".join((*data, self.section(".dynstr")))

    def debug_file(self) -> Path | None:
        """Returns the system's separate file with its symbols and lines, if that is installed."""
        name = self.section(".note.gnu.build-id")[_NOTE_HEADER_BYTES:].hex()
        file = _DEBUG_FILES / name[:2] / f"{name[2:]}.debug"
        return file if file.is_file() else None

    def has_lines(self) -> bool:
        return any("debug_line" in name for name in self._names)

    def address_at(self, offset: int) -> int:
        """Returns the virtual address of an offset in the file.

        For code, GNU ld makes the two equal. LLD, which Rust links with, does not.
        """
        inside = (each for each in self.segments if 0 <= offset - each.p_offset < each.p_filesz)
        return next((offset - each.p_offset + each.p_vaddr for each in inside), offset)

    def offset_of(self, address: int) -> int:
        inside = (each for each in self.segments if 0 <= address - each.p_vaddr < each.p_filesz)
        return next((address - each.p_vaddr + each.p_offset for each in inside), address)

    def disassembly(self, *options: str) -> str:
        objdump = host.binutil("objdump", self.machine)
        return processes.run([objdump, "-d", "--no-show-raw-insn", *options, self.path]).text


_remembered = functools.lru_cache(maxsize=256)(Elf)


def read(path: Path) -> Elf:
    return _remembered(path, stamp(path))
