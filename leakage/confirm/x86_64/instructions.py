"""Implements `probes.Instructions` for x86-64."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from ctexp.harness.child import words
from ctexp.harness.terms import Kind
from ctexp.leakage.confirm import probes
from ctexp.leakage.confirm.probes import Code, Jump, Probe, Register, Term
from ctexp.leakage.prove.kinds import SiteKind

# The registers in the order of <sys/ucontext.h>, each with the names of its low 64, 32, 16 and 8
# bits.
_NAMES = [(f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)]
_NAMES += [(f"r{n}", f"e{n}", n, f"{n}l") for n in ("di", "si", "bp")]
_NAMES += [(f"r{n}x", f"e{n}x", f"{n}x", f"{n}l") for n in "bdac"] + [("rsp", "esp", "sp", "spl")]
_REGISTERS = {
    name: Register(number, 64 >> halvings)
    for number, names in enumerate(_NAMES)
    for halvings, name in enumerate(names)
} | {f"{width}mm{n}": Register(32 + 2 * n, 64) for width in "xyz" for n in range(16)}
_REGISTER, _MEMORY = 1, 3  # Capstone's types of operand
_JUMP_BACK = b"\xff\x25\0\0\0\0"  # jumps to the address in the 8 bytes after it
_STAYS = re.compile(r"j|l?call|l?ret|loop|sys|int|xbegin")
_PARTIAL = "gather|scatter|maskmov|{k"  # accesses that need not touch their last byte
_SIGNS = {"d": 0x8000000080000000, "s": 0x8000000080000000, "q": 1 << 63, "u": 0x8080808080808080}

STACK_POINTER = _REGISTERS["rsp"]


def arguments(is_go: bool) -> Sequence[Register]:
    return [
        _REGISTERS[name] for name in (("rax", "rbx", "rcx") if is_go else ("rdi", "rsi", "rdx"))
    ]


def _decode(code: bytes, address: int) -> Any:
    import capstone  # slow to load

    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    decoder.detail = True
    return next(decoder.disasm(code, address, 1), None)


def _name(instruction: Any) -> str:
    return str(instruction.mnemonic.split()[-1])


def moved(code: bytes, address: int) -> Code:
    if (found := _decode(code, address)) is None:
        return Code(0, False, code)
    is_movable = not _STAYS.match(_name(found)) and "rip" not in found.op_str
    back = _JUMP_BACK + words(address + found.size)
    return Code(found.size, is_movable, code[: found.size] + back)


def _register(instruction: Any, number: int) -> Register:
    """Returns the register that Capstone numbers so. Raises KeyError if breakpoints.h lacks it."""
    return _REGISTERS[instruction.reg_name(number)] if number else Register()


def _address(instruction: Any, operand: Any) -> Term:
    """Returns the address of a memory operand. For a gather, it is that of the first element."""
    memory = operand.mem
    if instruction.reg_name(memory.segment) in ("fs", "gs"):
        raise KeyError("segment")
    if instruction.reg_name(memory.base) == "rip":
        return Term(displacement=instruction.address + instruction.size + memory.disp)
    index = _register(instruction, memory.index)
    if re.search("(gather|scatter)d", instruction.mnemonic):
        index = index._replace(bits=32, is_signed=True)
    return Term(_register(instruction, memory.base), index, memory.scale, memory.disp)


def _value(instruction: Any, operand: Any, most: int = 8) -> Term:
    size = min(operand.size, most)
    if operand.type == _REGISTER:
        return Term(_register(instruction, operand.reg)._replace(bits=8 * size))
    return _address(instruction, operand)._replace(loaded_bytes=size)


def _division(instruction: Any) -> Probe | None:
    name, operands = _name(instruction), instruction.operands
    if name in ("div", "idiv"):
        bits = 8 * operands[0].size
        high = _REGISTERS["rdx"]._replace(bits=bits) if bits > 8 else Register()
        low = _REGISTERS["rax"]._replace(bits=max(bits, 16))
        terms = [Term(high), Term(low), _value(instruction, operands[0])]
        return Probe(terms, lambda high, low, by: f"divides {high << bits | low:#x} by {by:#x}")
    if found := re.fullmatch("v?(div|sqrt)[sp]([sd])", name):
        read = operands[-2 if found[1] == "div" else -1 :]
        return probes.floating([_value(instruction, it, 4 << (found[2] == "d")) for it in read])
    return None


def _mask(instruction: Any) -> Probe | None:
    """Returns a probe for the mask of a masked move. It sees only the mask's low 128 bits."""
    if "maskmov" not in (name := _name(instruction)):
        return None
    low = _register(instruction, instruction.operands[1].reg)
    halves = [Term(low), Term(low._replace(number=low.number + 1))]
    signs = _SIGNS["q" if name.endswith("pd") else name[-1]]
    return Probe(halves, lambda low, high: f"has the mask {high << 64 | low:#x}", signs)


def _branch(instruction: Any, name_of: Callable[[int], str]) -> Probe | None:
    name = _name(instruction)
    if name in ("jmp", "call", "ret"):
        return Jump(words=lambda went: f"goes to {name_of(went)}")
    if name.startswith(("j", "loop")):
        return probes.branch(instruction.address + instruction.size)
    if instruction.mnemonic == "repe cmpsb":
        return probes.comparison(*(_REGISTERS[each] for each in ("rsi", "rdi", "rcx")))
    if instruction.mnemonic.startswith("rep "):
        return Probe([Term(_REGISTERS["rcx"])], "repeats {} times".format)
    return None


def probe(
    code: bytes, address: int, site: SiteKind, kind: Kind, name_of: Callable[[int], str]
) -> Probe | None:
    if (found := _decode(code, address)) is None:
        return None
    try:
        match site:
            case "branch":
                return _branch(found, name_of)
            case "div":
                return _division(found)
            case "mask":
                return _mask(found)
        accessed = [each for each in found.operands if each.type == _MEMORY]
        is_whole = accessed and not re.search(_PARTIAL, found.mnemonic + found.op_str)
        terms = list(map(functools.partial(_address, found), accessed))
        return probes.access(terms, accessed[0].size if is_whole else 1, kind)
    except KeyError:
        return None
