"""Loads an x86-64 shared object into bytes, as the dynamic linker would."""

import struct
from collections.abc import Mapping

from ctexp.harness.elf import Elf
from ctexp.harness.errors import Unavailable

_RELATIVE = 8  # R_X86_64_RELATIVE
_SYMBOLIC = (1, 6, 7)  # R_X86_64_64, R_X86_64_GLOB_DAT and R_X86_64_JUMP_SLOT


def image(file: Elf, base: int, imports: Mapping[str, int]) -> bytearray:
    """Returns the object's memory when it is loaded at `base`.

    Raises Unavailable if it needs a symbol that `imports` lacks, or an unknown kind of relocation.
    """
    if missing := sorted(file.imports - set(imports)):
        raise Unavailable(f"It needs {', '.join(missing[:5])}, which the emulator lacks.")
    memory = bytearray(max(segment.p_vaddr + segment.p_memsz for segment in file.segments))
    for segment in file.segments:
        start, size = segment.p_vaddr, segment.p_filesz
        memory[start : start + size] = file.bytes_at(segment.p_offset, size)
    for address, kind, index, addend in file.relocations():
        symbol = file.dynamic_symbols[index]
        if kind == _RELATIVE:
            value = base
        elif kind in _SYMBOLIC:
            value = base + symbol.address if symbol.is_defined else imports.get(symbol.name, 0)
        else:
            raise Unavailable(f"The emulator cannot apply its relocation of type {kind}.")
        struct.pack_into("<Q", memory, address, value + addend)
    return memory
