"""Reads the big-number tests of OpenSSL and BoringSSL.

A stanza is the `key = value` lines of one test. The key of its result, such as ModExp, names the
operation.
"""

from collections.abc import Iterator
from pathlib import Path

from ctexp.harness.errors import InputError
from ctexp.harness.vectors.stanzas import Stanza, lines
from ctexp.harness.vectors.vector import Entry, Skipped, Vector

# The key of each operation's result, and the keys of its operands.
_OPERATIONS = {
    "ModExp": "A E M",
    "ModSquare": "A M",
    "ModSqr": "A M",
    "ModMul": "A B M",
    "ModSqrt": "A P",
    "ModInv": "A M",
    "Exp": "A E",
    "Square": "A",
    "Product": "A B",
    "Sum": "A B",
    "Quotient": "A B Remainder",
    "GCD": "A B",
    "LShift1": "A",
    "LShift": "A N",
    "RShift": "A N",
    "NotModSquare": "P",
}
_KEYS = {name.lower(): {name.lower(), *keys.lower().split()} for name, keys in _OPERATIONS.items()}
_KNOWN = {"lcm"}.union(*_KEYS.values())


def _stanzas(path: Path, text: str) -> Iterator[Stanza]:
    """Blank lines are unreliable, so a stanza ends when it is complete or a key comes again."""
    stanza = None
    for line in lines(text):
        if line.key == "title":
            continue
        if line.key not in _KNOWN:
            wanted = "ModExp, A, E or M = a hex number, or a key of another big-number test"
            raise InputError(f"{path}, line {line.number}: expected {wanted}.")
        if stanza and line.key != "lcm":  # BoringSSL adds that to a GCD
            whole = any(keys <= stanza.lines.keys() for keys in _KEYS.values())
            second_result = line.key in _KEYS and not _KEYS.keys().isdisjoint(stanza.lines)
            if whole or second_result or line.key in stanza.lines:
                yield stanza
                stanza = None
        stanza = stanza or Stanza(path, line.number)
        stanza.lines[line.key] = line
    if stanza:
        yield stanza


def _entry(stanza: Stanza) -> Entry:
    operation = next((name for name in _OPERATIONS if name.lower() in stanza.lines), "ModExp")
    keys = [operation, *_OPERATIONS[operation].split()]
    given = dict(zip(keys, stanza.numbers(*keys), strict=True))
    if operation == "ModExp":
        exponent = given["E"]
    elif operation in ("ModSquare", "ModSqr") or (
        operation == "ModMul" and given["A"] == given["B"]
    ):
        exponent = 2
    else:
        return Skipped(f"{operation} is not a modular power")
    return Vector(
        stanza.name, given["A"], exponent, given["M"], given[operation], line=stanza.start
    )


def read(path: Path, text: str) -> Iterator[Entry]:
    return map(_entry, _stanzas(path, text))
