"""Makes the driver load a library as if on another CPU. shown_cpu.c explains how."""

import functools
import mmap
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from ctexp.harness import elf, host
from ctexp.harness.toolchain import Compiler, default_compiler
from ctexp.leakage.prove.x86_64.features import KNOWN, cpuid_answers, enabled_state
from ctexp.leakage.sites import Place

_SOURCE = Path(__file__).with_suffix(".c")
_QUESTION = re.compile(r"^ *(\w+):\t(?:cpuid|xgetbv)\b", re.MULTILINE)


def preloaded() -> Path:
    """Builds shown_cpu.c as a shared library.

    Its name has no `.so`, so that it does not count among the implementation's libraries.
    """
    compiler = Compiler(default_compiler())
    compiled = compiler.compile(_SOURCE, ["-O2", "-D_GNU_SOURCE", "-fPIC"])
    return compiler.link("ctexp-shown-cpu", [compiled.path, "-shared", "-Wl,-z,now"])


def own_features() -> frozenset[str]:
    """Returns the features of this CPU, as far as the prover can show them."""
    return host.cpu_features() & KNOWN


@functools.lru_cache(maxsize=256)
def _offsets(file: elf.Elf) -> list[int]:
    return [file.offset_of(int(found, 16)) for found in _QUESTION.findall(file.disassembly())]


def questions(libraries: Iterable[Path]) -> list[Place]:
    """Returns the instructions that ask the CPU. Each gets a breakpoint as its first byte."""
    return [Place(path, offset) for path in libraries for offset in _offsets(elf.read(path))]


def _described(question: Place) -> Iterator[int]:
    """Yields the numbers that describe one such instruction in CTEXP_QUESTIONS."""
    file, status = elf.read(question.path), question.path.stat()
    address = file.address_at(question.offset)
    segment = next(each for each in file.segments if 0 <= address - each.p_vaddr < each.p_memsz)
    start = segment.p_vaddr - segment.p_vaddr % mmap.PAGESIZE
    yield from (status.st_dev, status.st_ino)
    yield from (start, segment.p_vaddr + segment.p_memsz - start, address)


def _listed(rows: Iterable[Iterable[int]]) -> str:
    return " ".join(f"{number:x}" for row in rows for number in row)


def environment(preload: Path, features: frozenset[str], asked: Sequence[Place]) -> dict[str, str]:
    answers = ((*register, value) for register, value in cpuid_answers(features).items())
    return {
        "LD_AUDIT": str(preload),
        "LD_PRELOAD": str(preload),
        "CTEXP_QUESTIONS": _listed(map(_described, asked)),
        "CTEXP_CPUID": _listed(answers),
        "CTEXP_ENABLED_STATE": f"{enabled_state(features):x}",
    }
