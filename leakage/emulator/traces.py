"""Reads the traces that Bochs's debugger prints, and finds where two of them differ."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ctexp.harness.errors import Misbehaved
from ctexp.harness.terms import Kind

# (0).[TICK] [PHYSICAL] 0008:ADDRESS (unk. ctxt): MNEMONIC ...
_INSTRUCTION = re.compile(rb"\(0\)\.\[(\d+)\] \S+ 0008:(\w+) [^:]*: (\S+)")
# [CPU0 RD]: LIN ADDRESS PHY PHYSICAL (len=SIZE, ... The page walker's reads have no LIN.
_ACCESS = re.compile(rb"\[CPU0 \w+\]: LIN (\w+) PHY \w+ \(len=(\d+)")
_UNITS: dict[Kind, int] = {"page": 4096, "line": 64, "bank": 4, "byte": 1}


class Step(NamedTuple):
    """One instruction, or one round of a repeated one."""

    address: int
    mnemonic: bytes
    accesses: list[tuple[int, int]]  # the first and the last byte of each


Trace = Sequence[Step]


class TraceMismatch(NamedTuple):
    kind: Kind
    step: int  # the index of the instruction at fault


def read(path: Path) -> list[Trace]:
    """Returns a trace for each time that tracing was on.

    The machine's clock ticks once for each instruction, which shows if the output has a gap.
    """
    found: list[Trace] = []
    steps: list[Step] | None = None
    due = 0
    with path.open("rb") as lines:
        for line in lines:
            if instruction := _INSTRUCTION.match(line):
                tick, address = int(instruction[1]), int(instruction[2], 16)
                if steps and tick != due:
                    raise Misbehaved("Bochs left instructions out of a trace")
                if steps is not None:
                    steps.append(Step(address, instruction[3], []))
                due = tick + 1
            elif steps and (access := _ACCESS.match(line)):
                first = int(access[1], 16)
                steps[-1].accesses.append((first, first + int(access[2]) - 1))
            elif line.startswith(b"Tracing enabled"):
                found.append(steps := [])
            elif line.startswith(b"Tracing disabled"):
                steps = None
    return found


def _coarsest(ours: Step, theirs: Step) -> Kind:
    """Returns the coarsest unit in which two steps' accesses differ.

    A masked access has an entry for each element that it touches, so even their number may differ.
    """

    def touched(step: Step, unit: int) -> list[tuple[int, int]]:
        return [(first // unit, last // unit) for first, last in step.accesses]

    return next(kind for kind, n in _UNITS.items() if touched(ours, n) != touched(theirs, n))


def differences(reference: Trace, other: Trace) -> Iterator[TraceMismatch]:
    """Yields the differences of two traces, up to the first branch that goes two ways.

    Both traces end with the instruction after the call, or are equally long parts of a call. If two
    parts start at different instructions, an earlier branch went two ways.
    """
    for index, (ours, theirs) in enumerate(zip(reference, other, strict=True)):
        if ours.address != theirs.address:
            yield TraceMismatch("branch", max(index - 1, 0))
            return
        if ours.accesses != theirs.accesses:
            yield TraceMismatch(_coarsest(ours, theirs), index)
