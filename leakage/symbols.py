"""Looks up the function names and source lines for the addresses of an ELF file."""

import bisect
import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ctexp.harness import elf, host, processes
from ctexp.harness.elf import FUNCTION, IFUNC, Elf, Symbol
from ctexp.leakage import default_file


class SourceLine(NamedTuple):
    function: str | None
    file: Path | None
    line: int | None


_NO_RUST_LINE = (".rs:?", ".rs:0")
_LOOK_BACK_BYTES = 24
_OLD_ALIASES = ("bcmp", "cfree", "index", "rindex")  # of memcmp, free, strchr and strrchr


def _demangled(names: Sequence[str]) -> list[str]:
    """Demangles names without their parameters, so that an accept entry can say just `ns::f`."""
    mangled = sorted({name for name in names if name.startswith(("_Z", "_R"))})
    command = [host.require_tool("c++filt"), "--no-params", "--no-verbose", *mangled]
    answers = processes.run(command).text.splitlines() if mangled else []
    plain = dict(zip(mangled, answers, strict=True))
    return [plain.get(name, name) for name in names]


@functools.lru_cache(maxsize=64)
def _labels(file: Elf) -> list[Symbol]:
    """Returns the symbols of code. A stripped file has none, as its exports alone would mislead."""
    return [s for s in file.symbols if s.is_code and s.kind != IFUNC and s.name[0] not in ".$"]


@functools.lru_cache(maxsize=8192)
def readable(symbol: str) -> str:
    return _demangled([symbol])[0]


def symbol_before(file: Elf, offset: int) -> str | None:
    labels = _labels(file)
    index = bisect.bisect_right(labels, file.address_at(offset), key=lambda label: label.address)
    return readable(labels[index - 1].name) if index else None


@functools.lru_cache(maxsize=64)
def _functions(file: Elf) -> list[Symbol]:
    """Returns the functions that have a size, sorted by address.

    It also reads the separate debug file, in which a distribution keeps most of them.
    """
    apart = file.debug_file()
    known = {*file.symbols, *file.dynamic_symbols, *(elf.read(apart).symbols if apart else ())}
    return sorted(s for s in known if s.is_code and s.size and s.kind in (FUNCTION, IFUNC))


def _obscurity(name: str) -> tuple[bool, bool, bool, int, str]:
    return name.startswith("_"), "@" in name, name in _OLD_ALIASES, len(name), name


def functions_at(file: Elf, offset: int) -> list[str]:
    """Returns the mangled names of the function that holds an offset, the plainest first."""
    functions, address = _functions(file), file.address_at(offset)
    end = bisect.bisect_right(functions, address, key=lambda each: each.address)
    nearest = functions[end - 1].address if end else 0
    start = bisect.bisect_left(functions, nearest, key=lambda each: each.address)
    names = {each.name for each in functions[start:end] if address < each.address + each.size}
    return sorted(names, key=_obscurity)


def _has_symbol(file: Elf, offset: int) -> bool:
    """Says whether a symbol really covers the offset, so that addr2line's name can be trusted.

    In a stripped file, addr2line names the preceding export even if that function has long ended.
    """
    return bool(symbol_before(file, offset) or functions_at(file, offset))


def _line(file: Elf, offset: int, function: str, where: str) -> SourceLine:
    source, _, number = where.partition(" (discriminator")[0].rpartition(":")
    line = int(number) if number.isdigit() else 0
    named = function != "??" and (line or _has_symbol(file, offset))
    return SourceLine(function if named else None, Path(source) if line else None, line or None)


@functools.lru_cache(maxsize=64)
def _known(_file: Elf) -> dict[int, list[SourceLine]]:
    return {}


def _ask(file: Elf, offsets: Iterable[int]) -> list[list[str]]:
    """Returns addr2line's lines for each offset, which alternate between function and position."""
    # Each address is asked twice, and the second answer is used. The first time, addr2line gives a
    # function that Go inlined the name of its caller.
    addresses = (hex(file.address_at(offset)) for offset in offsets for _ in range(2))
    command = [host.binutil("addr2line", file.machine), "-afie", str(file.path), *addresses]
    blocks = re.split(r"^0x[0-9a-f]{16}\n", processes.run(command).text, flags=re.M)[2::2]
    return [block.splitlines() for block in blocks]


def _borrow_missing_lines(file: Elf, texts: dict[int, list[str]]) -> None:
    """Gives a Rust instruction without a line that of the code just before it in the same frame.

    Rust's branches often have no line, but the comparison before them has one.
    """
    lost = [offset for offset, text in texts.items() if text[1].endswith(_NO_RUST_LINE)]
    pairs = [(offset, offset - back) for offset in lost for back in range(1, _LOOK_BACK_BYTES)]
    answers = _ask(file, (before for _, before in pairs)) if pairs else []
    for (offset, _), near in zip(pairs, answers, strict=True):
        text = texts[offset]
        if text[1].endswith(_NO_RUST_LINE) and (near[0], near[2:]) == (text[0], text[2:]):
            text[1] = near[1]


def lines_at(file: Elf, offsets: Iterable[int]) -> dict[int, list[SourceLine]]:
    """Maps each offset to its function, followed by the functions into which that was inlined.

    Ask for many offsets at once, because addr2line takes long to start on a large file.
    """
    known = _known(file)
    if wanted := sorted({offset for offset in offsets if offset not in known}):
        texts = dict(zip(wanted, _ask(file, wanted), strict=True))
        _borrow_missing_lines(file, texts)
        names = iter(_demangled([name for text in texts.values() for name in text[::2]]))
        for offset, text in texts.items():
            known[offset] = [_line(file, offset, next(names), where) for where in text[1::2]]
            innermost = known[offset][0]
            if innermost.line and (source := default_file.at(file, file.address_at(offset))):
                known[offset][0] = innermost._replace(file=source)
    return known
