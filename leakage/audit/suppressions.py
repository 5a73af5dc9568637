"""Reads and writes Valgrind's suppression files, and matches their entries against call stacks.

The syntax and the matching follow Valgrind's coregrind/m_errormgr.c. Entries for the tool `ctexp`
name what memcheck cannot see, and Valgrind skips them.
"""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ctexp.harness.errors import InputError, suggest
from ctexp.harness.files import read_text

COND, ADDRESS, PARAM, USER = "Memcheck:Cond", "Memcheck:Value8", "Memcheck:Param", "Memcheck:User"
DIVISION, SYSTEM_CALL = "ctexp:Div", "ctexp:SystemCall"
RESIDUE, REVEALED = "ctexp:Residue", "ctexp:Revealed"  # only for --erasure
ANY_FRAMES = "..."
BELOW_MAIN = "(below main)"  # Valgrind's name for the caller of main
UNKNOWN = "???"  # a function or a file without a name

_WRITTEN_FRAMES = 12  # the default of Valgrind's --num-callers
_MAX_BYTES = 16 << 20
_VALUES = [f"Memcheck:Value{size}" for size in (1, 2, 4, 8, 16, 32)]
_READ = (COND, *_VALUES, PARAM, USER, DIVISION, SYSTEM_CALL, RESIDUE, REVEALED)
_OLD_NAMES = {"Memcheck:Value0": COND}
# Memcheck's other kinds have nothing to do with secrets, so their entries are skipped.
_OTHERS = re.compile(
    r"Memcheck:(Addr(1|2|4|8|16|32)|CoreMem|Jump|Free|Leak|Overlap|Mempool|FishyValue|ReallocZero"
    r"|BadAlign|BadSize|UnsafeZeroSize|SizeMismatch|AlignMismatch)"
)
_LOCATIONS = ("fun:", "obj:", "src:")


class SeenFrame(NamedTuple):
    """A frame as memcheck would see it."""

    functions: Sequence[str]  # the names that memcheck may give the function
    object: str
    source: str | None = None  # without its folder
    line: int | None = None
    is_stem: bool = False  # Its name lacks the types or the closure's number that memcheck adds.

    @property
    def location(self) -> str:
        """The line that an entry needs to match this frame."""
        name = self.functions[0]
        if name == UNKNOWN:
            return f"obj:{self.object}"
        return f"fun:{name}*" if self.is_stem else f"fun:{name}"


def _fits(pattern: str, text: str) -> bool:
    return fnmatch.fnmatchcase(text, pattern.replace("[", "[[]"))


def _is_at(location: str, frame: SeenFrame) -> bool:
    what, _, pattern = location.partition(":")
    if what == "fun":
        stem = re.split("[<#]", pattern)[0]
        pattern = stem if frame.is_stem and stem.strip("*?") else pattern
        return any(_fits(pattern, name) for name in frame.functions)
    if what == "obj":
        return _fits(pattern, frame.object)
    file, _, rest = pattern.partition(":")
    number = re.match(r"\s*[+-]?[0-9]{1,18}", rest)  # Whatever follows it is ignored.
    is_on_line = (int(number[0]) if number else 0) in (0, frame.line)
    return frame.source is not None and _fits(file, frame.source) and is_on_line


@dataclass(frozen=True)
class Suppression:
    name: str
    file: str
    line: int
    kind: str  # such as Memcheck:Cond
    parameter: str | None  # of a system call, such as write(buf)
    locations: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.name} ({self.file}:{self.line})"

    def matches(self, stack: Sequence[SeenFrame]) -> bool:
        """Says whether its locations describe the innermost frames."""
        depths = [0]  # the frames at which the next location may match, in ascending order
        for location in self.locations:
            if location == ANY_FRAMES:
                depths = list(range(depths[0], len(stack) + 1))
            else:
                depths = [
                    at + 1 for at in depths if at < len(stack) and _is_at(location, stack[at])
                ]
            if not depths:
                return False
        return True


def written(kind: str, parameter: str | None, stack: Sequence[SeenFrame]) -> str:
    """Returns an entry for an error and its callers, as Valgrind's --gen-suppressions would."""
    end = next((at for at, frame in enumerate(stack, 1) if "main" in frame.functions), len(stack))
    frames = [frame.location for frame in stack[: min(end, _WRITTEN_FRAMES)]]
    lines = ["<say why this is harmless>", kind, *filter(None, [parameter]), *frames]
    return "\n   ".join(["{", *lines]) + "\n}"


class _Lines:
    """Reads the lines of a file that are neither blank nor comments, and tracks their number."""

    def __init__(self, path: Path) -> None:
        self.path, self.number = path, 0
        numbered = enumerate((line.strip() for line in read_text(path, _MAX_BYTES).split("\n")), 1)
        self._rest = ((number, line) for number, line in numbered if line[:1] not in ("", "#"))

    def __iter__(self) -> Iterator[str]:
        for self.number, line in self._rest:  # noqa: B020
            yield line

    def take(self) -> str:
        for line in self:
            return line
        raise self.error("The file ends inside an entry. Close that with }.")

    def error(self, text: str) -> InputError:
        return InputError(f"{self.path}:{self.number}: {text}")


def _is_location(line: str) -> bool:
    return line == ANY_FRAMES or line.startswith(_LOCATIONS)


def _kind(lines: _Lines) -> str | None:
    """Reads an entry's kind. Returns None if the entry has nothing to do with secrets."""
    tools, colon, name = lines.take().partition(":")
    if not colon:
        raise lines.error(f"An entry's second line names its tool and its kind, such as {COND}.")
    ours = [f"{tool}:{name}" for tool in tools.split(",") if tool in ("Memcheck", "ctexp")]
    for kind in (_OLD_NAMES.get(each, each) for each in ours):
        if kind in _READ:
            return kind
    if ours and not any(map(_OTHERS.fullmatch, ours)):
        raise lines.error(f"There is no kind {ours[0]}. {suggest(ours[0], _READ)}")
    return None


def _locations(lines: _Lines) -> tuple[str, ...]:
    locations = []
    while (line := lines.take()) != "}":
        if not _is_location(line):
            raise lines.error(
                "A frame is `...`, or starts with `fun:`, `obj:` or `src:`. A `}` ends the entry."
            )
        locations.append(line)
    if not set(locations) - {ANY_FRAMES}:
        raise lines.error("This entry needs a frame that starts with `fun:`, `obj:` or `src:`.")
    return tuple(locations)


def _entry(lines: _Lines) -> Suppression | None:
    if (name := lines.take()) == "}":
        raise lines.error("This entry is empty.")
    number = lines.number
    if (kind := _kind(lines)) is None:
        while lines.take() != "}":
            pass
        return None
    parameter = lines.take() if kind == PARAM else None
    if parameter and (_is_location(parameter) or parameter == "}"):
        raise lines.error(f"After {PARAM} comes the system call's parameter, such as write(buf).")
    return Suppression(name, str(lines.path), number, kind, parameter, _locations(lines))


def read(path: Path) -> list[Suppression]:
    """Returns a file's entries. Raises InputError, with the line, if Valgrind would refuse it."""
    lines, entries = _Lines(path), []
    for line in lines:
        if line != "{":
            raise lines.error("An entry starts with a { on a line of its own.")
        if entry := _entry(lines):
            entries.append(entry)
    return entries
