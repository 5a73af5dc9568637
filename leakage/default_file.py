"""Works around a bug in addr2line, which names the wrong source file for some code.

Each sequence in DWARF's line table belongs to the unit's file 1 until it names another file. For
DWARF 5, which plain -g writes, binutils 2.40 assumes file 0 instead. A line of a header is then
blamed on the main source. Sections 6.2.4 and 6.2.5 of the DWARF 5 standard define the format that
is read here.
"""

import bisect
import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ctexp.harness.elf import Elf

_PATH, _FOLDER = 1, 2  # what a column of the tables of files holds
_STRING, _NUMBER = 0x08, 0x0F  # forms
_STRING_SECTIONS = {0x0E: ".debug_str", 0x1F: ".debug_line_str"}
_FIXED_BYTES = {0x0B: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1E: 16}
_EXTENDED, _COPY, _ADVANCE, _SET_FILE, _CONSTANT_ADVANCE, _FIXED_ADVANCE = 0, 1, 2, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_FIRST_SPECIAL = 13
_WITH_NUMBER = (3, 4, 5, 12)
_REST_OF_SEQUENCE = re.compile(
    rb"(?:[\x01\x06-\x08\x0a\x0b\x0d-\xff]+|[\x02-\x05\x0c][\x80-\xff]*+.|\x09.."
    rb"|\0\x09.{9}|\0\x02..|\0\x03...|\0\x04....|\0\x05.{5}|\0\x06.{6})*+\0\x01\x01",
    re.DOTALL,
)


class _Stretch(NamedTuple):
    start: int
    end: int
    file: Path


class _Reader:
    """Reads one unit of the line table. It raises LookupError for damaged or unknown data."""

    def __init__(self, data: bytes, strings: dict[int, bytes]) -> None:
        self.data, self.at, self._strings = data, 0, strings

    def fixed(self, size: int) -> int:
        self.at += size
        if self.at > len(self.data):
            raise IndexError
        return int.from_bytes(self.data[self.at - size : self.at], "little")

    def number(self) -> int:
        value = shift = 0
        while (byte := self.fixed(1)) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    def _value(self, form: int) -> int | bytes:
        if form == _STRING:
            return bytes(iter(lambda: self.fixed(1), 0))
        if form in self._strings:
            table, start = self._strings[form], self.fixed(4)
            return table[start : table.find(b"\0", start)]
        return self.number() if form == _NUMBER else self.fixed(_FIXED_BYTES[form])

    def table(self) -> Iterator[tuple[str, int]]:
        """Yields the name of each folder or file, and the index of the folder that holds it."""
        columns = [(self.number(), self.number()) for _ in range(self.fixed(1))]
        for _ in range(self.number()):
            row = {what: self._value(form) for what, form in columns}
            name, folder = row[_PATH], row.get(_FOLDER, 0)
            if not (isinstance(name, bytes) and isinstance(folder, int)):
                raise KeyError
            yield os.fsdecode(name), folder


def _first_rows(unit: _Reader, step: int, line_range: int) -> tuple[int, int]:
    """Reads a sequence, and returns the addresses that it covers before it names a file."""
    address, start, is_named = 0, None, False
    while True:
        code = unit.fixed(1)
        if code >= _FIRST_SPECIAL or code == _CONSTANT_ADVANCE:
            special = 255 if code == _CONSTANT_ADVANCE else code
            address += step * ((special - _FIRST_SPECIAL) // line_range)
        elif code in (_ADVANCE, _FIXED_ADVANCE):
            address += step * unit.number() if code == _ADVANCE else unit.fixed(2)
        elif code in _WITH_NUMBER:
            unit.number()
            is_named |= code == _SET_FILE
        elif code == _EXTENDED:
            size, extended = unit.number(), unit.fixed(1)
            operand = unit.fixed(max(size - 1, 0))
            if extended == _END_SEQUENCE:
                return address if start is None else start, address
            address = operand if extended == _SET_ADDRESS else address
        if code >= _FIRST_SPECIAL or code == _COPY:
            start = address if start is None else start
            if is_named:
                rest = _REST_OF_SEQUENCE.match(unit.data, unit.at)
                unit.at = rest.end() if rest else len(unit.data)
                return start, address


def _of_unit(unit: _Reader) -> Iterator[_Stretch]:
    if unit.fixed(2) != 5:
        return
    unit.at += 2
    program = unit.fixed(4) + unit.at
    step, _, _, _, line_range, first_special = (unit.fixed(1) for _ in range(6))
    if first_special != _FIRST_SPECIAL or not line_range:
        return
    unit.at += first_special - 1
    folders = [name for name, _ in unit.table()]
    files = (Path(folders[0], folders[folder], name) for name, folder in unit.table())
    main = next(files, None)
    if (default := next(files, None)) is None or default == main:
        return
    unit.at = program
    while unit.at < len(unit.data):
        start, end = _first_rows(unit, step, line_range)
        if 0 < start < end:  # Code that the linker dropped is at 0.
            yield _Stretch(start, end, default)


@functools.lru_cache(maxsize=64)
def _stretches(file: Elf) -> list[_Stretch]:
    lines, at, found = file.section(".debug_line"), 0, list[_Stretch]()
    strings = {form: file.section(name) for form, name in _STRING_SECTIONS.items()}
    while at < len(lines):
        end = at + 4 + int.from_bytes(lines[at : at + 4], "little")
        with contextlib.suppress(LookupError):
            found += _of_unit(_Reader(lines[at + 4 : end], strings))
        at = end
    return sorted(found)


def at(file: Elf, address: int) -> Path | None:
    """Returns the true source file of an instruction that addr2line may misplace, or else None."""
    stretches = _stretches(file)
    index = bisect.bisect_right(stretches, address, key=lambda each: each.start)
    return stretches[index - 1].file if index and address < stretches[index - 1].end else None
