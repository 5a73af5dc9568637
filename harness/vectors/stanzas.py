"""Parses `key = value` lines, for the readers of several formats. A stanza is one test's lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ctexp.harness.errors import InputError

_ATTRIBUTE = re.compile(r"([\w^]+)\s*=\s*(.*)")
_HEX = re.compile(r"-?(0[xX])?[0-9a-fA-F]+")


@dataclass(frozen=True)
class Line:
    number: int
    key: str  # in lower case, and empty if the line is not `key = value`
    value: str


def lines(text: str) -> Iterator[Line]:
    """Yields the lines of the text, without comments, blank lines and [section] headings."""
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.partition("#")[0].strip()
        if line and not (line.startswith("[") and line.endswith("]")):
            match = _ATTRIBUTE.fullmatch(line)
            key, value = (match[1].lower(), match[2]) if match else ("", line)
            yield Line(number, key, value)


@dataclass
class Stanza:
    path: Path
    start: int
    lines: dict[str, Line] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"line {self.start}"

    def require(self, *keys: str) -> None:
        if missing := [key for key in keys if key.lower() not in self.lines]:
            raise InputError(f"{self.path}, {self.name}: this vector lacks {', '.join(missing)}.")

    def numbers(self, *keys: str) -> list[int]:
        self.require(*keys)
        for key in keys:
            if not _HEX.fullmatch((line := self.lines[key.lower()]).value):
                raise InputError(f"{self.path}, line {line.number}: {key} is not a hex number.")
        return [int(self.lines[key.lower()].value, 16) for key in keys]
