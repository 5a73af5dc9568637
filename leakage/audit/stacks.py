"""Turns the call stacks that the auditor sends, as addresses, into places in files and frames."""

import functools
import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ctexp.harness import elf
from ctexp.leakage import sites, symbols
from ctexp.leakage.audit import static_libc
from ctexp.leakage.audit.auditor import Message
from ctexp.leakage.sites import Place, StackEntry

Places = Sequence[Place | None]  # innermost first; None is code outside any file

# The auditor adds this address as the outermost caller while the program has turned memcheck's
# reports off. native/follow/requests.h has the same number.
_SILENCED = 1
_NOWHERE = StackEntry(None, None, None, None)


def is_silenced(addresses: Sequence[int]) -> bool:
    return _SILENCED in addresses[-1:]


def without_silence(addresses: Sequence[int]) -> list[int]:
    return [each for each in addresses if each != _SILENCED]


def is_in_runtime(place: Place | None) -> bool:
    return place is not None and place.is_in_runtime


def _is_code(path: Path) -> bool:
    """Says whether a mapped file is an ELF file that can still be read.

    The program may have deleted it, or have mapped a file that it wrote itself.
    """
    return path.is_file() and elf.machine_of(path) is not None


class Stacks:
    """Resolves addresses in the mapped files that one message of the auditor lists."""

    def __init__(self, message: Message) -> None:
        mapped = ((each, Path(os.fsdecode(bytes(each["path"])))) for each in message["files"])
        self._mapped = [(each, path) for each, path in mapped if _is_code(path)]
        self._place = functools.cache(self._find)  # Each Place caches its own look-ups.
        self._entries = functools.cache(lambda address: _entries_at(self._place(address)))

    @property
    def files(self) -> set[Path]:
        return {path for _, path in self._mapped}

    def _find(self, address: int) -> Place | None:
        for mapping, path in reversed(self._mapped):
            if mapping["start"] <= address < mapping["end"]:
                return Place(path, mapping["offset"] + address - mapping["start"])
        return None

    def places(self, addresses: Sequence[int]) -> Places:
        return [self._place(each) for each in without_silence(addresses)]

    def _from_main(self, addresses: Sequence[int]) -> list[int]:
        """Drops the entry point, and the C library's calls that lead from there to `main`."""
        real = without_silence(addresses)
        own = itertools.dropwhile(lambda at: is_in_runtime(self._place(at)), reversed(real[:-1]))
        return list(own)[::-1] or real

    def look_up(self, stacks: Iterable[Sequence[int]]) -> None:
        """Looks up the lines of many stacks at once, which makes `entries` quick for them."""
        addresses = {each for stack in stacks for each in self._from_main(stack)}
        sites.look_up(place for place in map(self._place, addresses) if not is_in_runtime(place))

    def entries(self, addresses: Sequence[int]) -> list[StackEntry]:
        entries = [entry for at in self._from_main(addresses) for entry in self._entries(at)]
        mains = [index for index, entry in enumerate(entries) if entry.function == "main"]
        entries = entries[: mains[-1] + 1] if mains else entries
        return static_libc.marked(sites.without_intrinsics(entries)) or [_NOWHERE]


def _entries_at(place: Place | None) -> list[StackEntry]:
    """Returns the frames at a place, with one for each inlined function.

    The C library's frames get only names, since reading its lines takes longer than most audits.
    """
    if place is None:
        return [_NOWHERE]
    if not is_in_runtime(place):
        return place.stack
    names = place.symbols
    return [StackEntry(place, symbols.readable(names[0]) if names else None, None, None)]
