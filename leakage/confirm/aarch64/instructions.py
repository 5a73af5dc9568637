"""Implements `probes.Instructions` for AArch64."""

import re
from collections.abc import Callable, Sequence

from ctexp.harness.machine.aarch64 import AARCH64
from ctexp.harness.terms import Kind
from ctexp.leakage.confirm import probes
from ctexp.leakage.confirm.probes import Code, Jump, Probe, Register, Term
from ctexp.leakage.prove.kinds import SiteKind

_LENGTH = 4
_BREAKPOINT = (0xD4200000).to_bytes(_LENGTH, "little")
_BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}
_ADDRESS = re.compile(r"\[(\w+)(?:, #(-?\w+)|, (\w+)(?:, (\w+)(?: #(\d+))?)?)?\]")
_LOAD_OF_A_LITERAL = re.compile(r"(ldr|ldrsw|prfm) \w+, #\w+")

STACK_POINTER = Register(31, 64)


def arguments(is_go: bool) -> Sequence[Register]:
    return [Register(number, 64) for number in range(3)]


def moved(code: bytes, address: int) -> Code:
    found = AARCH64.decode(code, address)
    stays = found and (
        AARCH64.is_jump(found)
        or AARCH64.is_branch(found.mnemonic)
        or found.mnemonic in ("bl", "adr", "adrp")
        or _LOAD_OF_A_LITERAL.fullmatch(" ".join(found))
    )
    return Code(_LENGTH, not stays, code[:_LENGTH] + _BREAKPOINT)


def _register(name: str) -> Register:
    """Returns the register with that name. For a vector such as v3.4s, it is the lowest element."""
    if name == "sp" or name.endswith("zr"):
        return STACK_POINTER if name == "sp" else Register()
    number = int(name[1:].partition(".")[0])
    bits = 8 * _BYTES[name[-1] if name[0] == "v" else name[0]]
    return Register(number if name[0] in "wx" else 32 + 2 * number, bits)


def _size(mnemonic: str, operands: str) -> int:
    """Returns how many bytes a plain load or store accesses, and 1 as a lower bound for others."""
    if not (found := re.fullmatch(r"(?:ld|st)(?:u?rs?([bhw])?|n?(p))", mnemonic)):
        return 1
    return _BYTES[found[1] or operands[0]] * (2 if found[2] else 1)


def _access(mnemonic: str, operands: str, kind: Kind) -> Probe | None:
    if mnemonic in ("dc", "ic"):
        return probes.access([Term(_register(operands.split()[-1]))], 1, kind)
    if not (found := _ADDRESS.search(operands.rpartition("}")[2].lstrip("[0123456789]"))):
        return None
    base, displacement, index, extension, shift = found.groups()
    by = _register(index)._replace(is_signed=extension == "sxtw") if index else Register()
    term = Term(_register(base), by, 1 << int(shift or 0), int(displacement or "0", 0))
    return probes.access([term], _size(mnemonic, operands), kind)


def probe(
    code: bytes, address: int, site: SiteKind, kind: Kind, name_of: Callable[[int], str]
) -> Probe | None:
    if (found := AARCH64.decode(code, address)) is None or site == "mask":
        return None
    if site == "branch":
        if AARCH64.is_jump(found):
            return Jump(words=lambda went: f"goes to {name_of(went)}")
        return probes.branch(address + _LENGTH) if AARCH64.is_branch(found.mnemonic) else None
    if site != "div":
        return _access(*found, kind)
    read = [Term(_register(name)) for name in found.operands.split(", ")[1:]]
    if found.mnemonic in ("udiv", "sdiv"):
        return Probe(read, "divides {:#x} by {:#x}".format)
    return probes.floating(read)
