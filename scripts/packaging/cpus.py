"""Ties a build to its CPU: the test that selects it, and the instructions that it may contain."""

import functools
import re
import tempfile
from itertools import filterfalse
from pathlib import Path

from ctexp.harness import elf, host, processes
from ctexp.harness.build import Build, Target
from ctexp.harness.cache import cached_text
from ctexp.harness.machine.aarch64 import AARCH64
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.machine.x86_64 import X86_64
from ctexp.scripts.packaging import aarch64, x86_64

_PORTS = {X86_64: x86_64, AARCH64: aarch64}
# An instruction in a disassembly. Direct jumps do not match, since they name a <label>.
_INSTRUCTION = re.compile(r"^\t([^<\n]+?)\s*(?:# .*|// .*)?$", re.MULTILINE)
_SAME_EVERYWHERE = {"memset", "__stack_chk_fail"}  # imports that may_notice_cpu disregards
_OFFSET = re.compile(r"-?0x[0-9a-f]+(?=\()")


def header(machine: Architecture) -> Path | None:
    """Returns the header that declares the functions which `condition` calls, if there is one."""
    file = Path(__file__).with_name(machine.name) / "cpu.h"
    return file if file.exists() else None


def condition(target: Target) -> str:
    """Returns a C expression that is true on the CPUs that can run the target's code."""
    return str(_PORTS[target.machine].condition(target.machine.targets[target.cpu]))


@functools.cache
def may_notice_cpu(built: Build) -> bool:
    """Says whether the build may behave differently on a CPU with more features than its target.

    It may if it asks the CPU, or calls a library. For example, the C library's memcpy leaves what
    it copies in the widest registers that the CPU has.
    """
    file = elf.read(built.path)
    return bool(file.imports - _SAME_EVERYWHERE) or bool(
        _PORTS[built.machine].ASKS_CPU.search(file.disassembly("--no-addresses"))
    )


def _refused(instructions: list[str], options: list[str], machine: Architecture) -> set[str]:
    """Returns the instructions that the assembler rejects with those options."""
    with tempfile.TemporaryDirectory(prefix="ctexp-") as folder:
        source = Path(folder, "code.s")
        source.write_text("".join(f"{each}\n" for each in instructions))
        command = [host.binutil("as", machine), *options, source.name]
        done = processes.run(command, cwd=Path(folder), answers=(0, 1), env={"LC_ALL": "C"})
    lines = re.findall(r"^code\.s:(\d+): Error", done.messages, re.MULTILINE)
    if done.status and not lines:
        raise done.failure()
    return {instructions[int(line) - 1] for line in lines}


def instruction_beyond(target: Target, code: Path) -> str:
    """Returns an instruction of the file that the target's CPU lacks, or else an empty string.

    A flag such as -mavx2, or assembly, can put one into any build. The assembler knows the
    instructions of each extension, so it is given the disassembly. A line that it rejects even with
    all extensions enabled is data, and is ignored.
    """
    machine, port = target.machine, _PORTS[target.machine]
    options = port.assembler_options(machine.targets[target.cpu])

    def search() -> str:
        listing = _OFFSET.sub("", elf.read(code).disassembly("--no-addresses"))
        found = sorted({*filterfalse(port.HARMLESS.fullmatch, _INSTRUCTION.findall(listing))})
        # A long list of errors is cut short, so one round may not find all the data.
        while data := _refused(found, port.ANY_CPU, machine):
            found = sorted({*found} - data)
        return " ".join(min(_refused(found, options, machine), default="").split())

    # The path is enough as a key, because a file in the cache has its hash in its path.
    return cached_text("beyond.txt", (code, options), search).read_text()
