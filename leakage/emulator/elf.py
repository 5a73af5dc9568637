"""Loads an x86-64 shared object into bytes, as the dynamic linker would."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ctexp.harness.errors import Unavailable

_LOAD = 1  # of segments
_RELOCATIONS, _DYNAMIC_SYMBOLS, _CONSTRUCTORS = 4, 11, 14  # of sections
_ABSOLUTE, _GLOBAL_DATA, _JUMP_SLOT, _RELATIVE = 1, 6, 7, 8  # of relocations
_WEAK = 2


class _Section(NamedTuple):
    kind: int
    address: int
    offset: int
    size: int
    link: int


class _Symbol(NamedTuple):
    name: str
    offset: int | None  # None if it is imported
    optional: bool


class SharedObject:
    def __init__(self, path: Path) -> None:
        self.path, self._file = path, path.read_bytes()
        segments, sections, segment_count, section_count = struct.unpack_from(
            "<32xQQ8xH2xH", self._file
        )
        self._segments = list(self._table("<I4xQQ8xQQ8x", segments, 56 * segment_count))
        self._sections = [
            _Section(*row) for row in self._table("<4xI8xQQQI20x", sections, 64 * section_count)
        ]
        self._symbols = list(self._read_symbols())
        self.exports = {s.name: s.offset for s in self._symbols if s.offset is not None}

    def _table(self, layout: str, offset: int, size: int) -> Iterator[tuple[int, ...]]:
        return struct.iter_unpack(layout, self._file[offset : offset + size])

    def _of_kind(self, kind: int) -> list[_Section]:
        return [section for section in self._sections if section.kind == kind]

    def _read_symbols(self) -> Iterator[_Symbol]:
        for table in self._of_kind(_DYNAMIC_SYMBOLS):
            names = self._sections[table.link].offset
            for at, info, defined, value in self._table("<IBxHQ8x", table.offset, table.size):
                name = self._file[names + at : self._file.index(0, names + at)].decode()
                yield _Symbol(name, value if defined else None, info >> 4 == _WEAK or not name)

    def constructor_slots(self) -> list[int]:
        """The offsets of the pointers to the functions that must run first."""
        arrays = self._of_kind(_CONSTRUCTORS)
        return [at for each in arrays for at in range(each.address, each.address + each.size, 8)]

    def image(self, base: int, imports: Mapping[str, int]) -> bytes:
        """Returns its memory when loaded at `base`. Raises Unavailable if it needs more."""
        needed = [s.name for s in self._symbols if s.offset is None and not s.optional]
        if missing := sorted(set(needed) - set(imports)):
            raise Unavailable(f"It needs {', '.join(missing[:5])}, which the emulator lacks.")
        loaded = [segment[1:] for segment in self._segments if segment[0] == _LOAD]
        memory = bytearray(max(address + size for _, address, _, size in loaded))
        for offset, address, stored, _ in loaded:
            memory[address : address + stored] = self._file[offset : offset + stored]
        for table in self._of_kind(_RELOCATIONS):
            for at, kind, index, addend in self._table("<QIIq", table.offset, table.size):
                name, start, _ = self._symbols[index]
                if kind == _RELATIVE:
                    value = base
                elif kind in (_ABSOLUTE, _GLOBAL_DATA, _JUMP_SLOT):
                    value = imports.get(name, 0) if start is None else base + start
                else:
                    raise Unavailable(f"The emulator cannot apply its relocation of type {kind}.")
                struct.pack_into("<Q", memory, at, value + addend)
        return bytes(memory)
