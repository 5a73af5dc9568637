"""Puts a fault before each instruction of a generated kernel that takes a carry.

A short jump passes over the fault. The byte that holds its distance is the switch: at 0, the fault
runs.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ctexp.scripts.mutants.mutant import Fault, Switched

_TAKES = {"adc": "CF", "sbb": "CF", "adcx": "CF", "adox": "OF"}
_CLEARS_FLAGS = {"xor", "test"}
_SETS_FLAGS = {"add", "sub", "neg", "imul", "adc", "sbb", "dec", "shr", "and", "cmp", "call", "ret"}
_SPARE_REGISTERS = ("rax", "rbx", "rcx", "rdx", "rsi")
_RED_ZONE = "qword ptr [rsp - 8]"
_PAST_ORIGINAL = "jmp 82f"

# Vector kernels carry by arithmetic. Each pattern maps to the faulty code that replaces it.
_VECTOR_CARRIES = {
    r"vpsrlq (\w+), \w+, 52": r"vpxorq \1, \1, \1",  # a column's excess
    r"vpsubq zmm\d+\{k2\}, .*": "nop",  # the carries that ripple within a vector
    r"kmovw (edi), k3": r"mov \1, 0",  # the lanes that pass a carry on
    r"add eax, r11d": "nop",  # the ripple from the vector below
    r"vmovd (xmm\d+), r11d": r"vpxorq \1, \1, \1",  # and into the vector above
    r"vfmadd231pd .*\.Linverse_base.*": "nop",  # what the column below has rounded away
    r"vpsrlq ymm14, \w+, (\d+)": r"vmovdqa ymm14, [rip + .Lymm14_\1]",  # an integer column's carry
}


@dataclass(frozen=True)
class _Instruction:
    mnemonic: str
    operands: Sequence[str]

    @staticmethod
    def parse(line: str) -> "_Instruction":
        mnemonic, _, operands = line.strip().partition(" ")
        return _Instruction(mnemonic, operands.split(", "))

    def __str__(self) -> str:
        return f"{self.mnemonic} {', '.join(self.operands)}"

    def writes(self, flag: str) -> bool:
        return self.mnemonic in _CLEARS_FLAGS | _SETS_FLAGS or _TAKES.get(self.mnemonic) == flag


def _is_clear(flag: str, earlier: Sequence[_Instruction]) -> bool:
    writer = next((each for each in reversed(earlier) if each.writes(flag)), None)
    return writer is not None and writer.mnemonic in _CLEARS_FLAGS


def _is_taken(flag: str, later: Sequence[_Instruction]) -> bool:
    user = next((each for each in later if each.writes(flag)), None)
    return user is not None and _TAKES.get(user.mnemonic) == flag


def _flag_faults(body: Sequence[_Instruction], at: int) -> Iterator[tuple[Fault, list[str]]]:
    """Yields the faults for an instruction that adds a carry flag, each with its code.

    The first instruction of a chain gets none, as its flag is clear. The last gets no "late" fault,
    as it passes no carry on.
    """
    this, flag = body[at], _TAKES[body[at].mnemonic]
    if _is_clear(flag, body[:at]):
        return
    spare = next(register for register in _SPARE_REGISTERS if register not in str(this))
    add = "adcx" if flag == "CF" else "adox"
    take_away = [f"mov {_RED_ZONE}, {spare}", f"mov {spare}, 0", f"{add} {spare}, {spare}"]
    restore = f"mov {spare}, {_RED_ZONE}"
    yield "dropped", [*take_away, restore]
    target, source = this.operands
    if target != source and _is_taken(flag, body[at + 1 :]):
        late = [f"lea {target}, [{target} + {spare}]"]
        if this.mnemonic == "sbb":
            late = [f"not {spare}", f"lea {target}, [{target} + {spare} + 1]"]
        yield "late", [*take_away, str(this), *late, restore, _PAST_ORIGINAL]


def _faults(body: Sequence[_Instruction], at: int) -> Iterator[tuple[Fault, list[str]]]:
    if body[at].mnemonic in _TAKES:
        yield from _flag_faults(body, at)
    for pattern, instead in _VECTOR_CARRIES.items():
        if match := re.fullmatch(pattern, str(body[at])):
            yield "dropped", [match.expand(instead), _PAST_ORIGINAL]


def _functions(names: str) -> re.Pattern[str]:
    return re.compile(
        rf"^(?P<name>{names}):\n(?P<body>.*?\n)(?= *\.size )", re.MULTILINE | re.DOTALL
    )


def switched(text: str, functions: str) -> Switched:
    """Mutates the functions whose names match the pattern, and the numbered blocks they call."""
    result = Switched()
    bodies = "".join(function["body"] for function in _functions(functions).finditer(text))
    blocks = re.findall(r"call (\w+_block_\d+)", bodies)

    def mutate(function: re.Match[str]) -> str:
        name = function["name"]
        lines = [line for line in function["body"].splitlines() if ".p2align" not in line]
        body, out = [_Instruction.parse(line) for line in lines], [f"{name}:"]
        for at, line in enumerate(lines):
            faults = list(_faults(body, at))
            for fault, code in faults:
                switch = result.add(f"{name}+{at}", str(body[at]), fault)
                out += [".byte 0xEB", f"{switch}: .byte 81f - 80f", "80:", *code, "81:"]
            out += [line, "82:"] if faults else [line]
        return "\n".join(out) + "\n"

    result.text = _functions("|".join([functions, *blocks])).sub(mutate, text)
    return result
