"""Finds the calls that would be bound lazily if the program ran by itself.

An audit sets LD_BIND_NOW, so it never sees lazy binding. Outside the audit, the dynamic linker
would save the registers on the stack at such a call, and so leave a copy of any secret in them.
"""

import functools
import re
import struct
from collections.abc import Iterable
from pathlib import Path

from ctexp.harness import elf
from ctexp.leakage.sites import Place

_JUMP_THROUGH_SLOT = re.compile(rb"\xf2?\xff\x25(.{4})", re.DOTALL)  # [bnd] jmp *offset(%rip)
_JUMP_BYTES, _JUMP_SLOT = 7, 7  # the longest such jump, and R_X86_64_JUMP_SLOT
_DT_BIND_NOW = 24
_NOW_FLAGS = {30: 8, 0x6FFFFFFB: 1}  # DF_BIND_NOW in DT_FLAGS, and DF_1_NOW in DT_FLAGS_1


@functools.lru_cache(maxsize=16)
def _lazy_slots(file: elf.Elf) -> set[int]:
    entries = struct.iter_unpack("<2Q", file.section(".dynamic"))
    if any(tag == _DT_BIND_NOW or value & _NOW_FLAGS.get(tag, 0) for tag, value in entries):
        return set()
    return {each.address for each in file.relocations() if each.kind == _JUMP_SLOT}


def _is_lazy(jump: Place) -> bool:
    file = elf.read(jump.path)
    if not (found := _JUMP_THROUGH_SLOT.match(file.bytes_at(jump.offset, _JUMP_BYTES))):
        return False
    offset = int.from_bytes(found[1], "little", signed=True)
    return file.address_at(jump.offset) + found.end() + offset in _lazy_slots(file)


def files_among(jumps: Iterable[Place | None]) -> list[Path]:
    """Returns the files in which one of these jumps goes through a slot that is bound lazily."""
    return sorted({jump.path for jump in jumps if jump and _is_lazy(jump)})
