"""Notes code that keeps writing static data, which all threads would share."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ctexp.harness import elf, host, libraries, processes
from ctexp.harness.build import Build
from ctexp.harness.check import engine, squares
from ctexp.harness.check.block import Checked, StaticWrite
from ctexp.harness.display.ranking import Ranking
from ctexp.harness.engine import EXPECTED_FAILURES, Question

_SHORT = 17
_MAX_FULL_BITS = 2048  # above which a full-length exponent takes too long


def _symbol_at(path: Path, address: int) -> str | None:
    """Returns the variable's name, without the number that GCC appends to a local static."""
    for symbol in elf.read(path).symbols:
        if not symbol.is_code and 0 <= address - symbol.address < symbol.size:
            name = processes.run([host.require_tool("c++filt"), symbol.name]).text.strip()
            return re.sub(r"\.\d+$", "", name)
    return None


def first_write(question: Question, build: Build) -> StaticWrite | None:
    """Returns the code's first write to static data, or None if none was seen.

    The calls are made twice and watched only the second time, so initialisation does not count. Go
    is left out, since its runtime writes its own data in every call and is made for threads. If a
    watched call fails, that is ignored: a system call, for one, cannot write to a watched page.
    """
    if elf.read(build.path).has_section(".go.buildinfo"):
        return None
    bits = question.bits
    lengths = question.lengths((_SHORT, bits if bits <= _MAX_FULL_BITS else _SHORT))
    try:
        seen = engine.watch_static_data(
            build, bits, [*squares.suites(bits, question.seed, lengths)]
        )
    except EXPECTED_FAILURES:
        return None
    if seen is None:
        return None
    call, reply = seen
    address, _, name = os.fsdecode(reply).partition(" ")
    path = Path(name)
    library = None if path == build.path else libraries.name_of(path)
    symbol = _symbol_at(path, int(address, 16)) if path.is_file() else None
    return StaticWrite(call=call, symbol=symbol, library=library)


def remarks(ranking: Ranking) -> Iterator[str]:
    """Yields one remark for each implementation that writes static data, not one per cell."""
    writes = {
        cell.impl: it for cell in ranking.results.cells if (it := Checked.of(cell).static_write)
    }
    return (f"{impl}: {written}" for impl, written in writes.items())
