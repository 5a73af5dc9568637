"""Reads Botan's powmod.vec, whose numbers are decimal unless they start with 0x."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from ctexp.harness.errors import InputError
from ctexp.harness.vectors.stanzas import Stanza, lines
from ctexp.harness.vectors.vector import Vector

_NAMES = ("Base", "Exponent", "Modulus", "Output")
KEYS = {name.lower() for name in _NAMES}

_HEX = re.compile(r"-?0[xX][0-9a-fA-F]+")
_DECIMAL = re.compile(r"-?[0-9]{1,20000}")  # limited, as converting takes quadratic time


def _vector(stanza: Stanza) -> Vector:
    def number(name: str) -> int:
        line = stanza.lines[name.lower()]
        if _HEX.fullmatch(line.value):
            return int(line.value, 16)
        if _DECIMAL.fullmatch(line.value):
            return int(Decimal(line.value))  # `int` alone refuses more than 4,300 digits
        wanted = "0x and hex digits, or up to 20,000 decimal digits"
        raise InputError(f"{stanza.path}, line {line.number}: {name} must be {wanted}.")

    stanza.require(*_NAMES)
    base, exponent, modulus, output = map(number, _NAMES)
    return Vector(stanza.name, base, exponent, modulus, output)


def read(path: Path, text: str) -> Iterator[Vector]:
    """A stanza ends when a key comes again."""
    stanza = None
    for line in lines(text):
        if line.key not in KEYS:
            wanted = "Base, Exponent, Modulus or Output = a number"
            raise InputError(f"{path}, line {line.number}: expected {wanted}.")
        if stanza and line.key in stanza.lines:
            yield _vector(stanza)
            stanza = None
        stanza = stanza or Stanza(path, line.number)
        stanza.lines[line.key] = line
    if stanza:
        yield _vector(stanza)
