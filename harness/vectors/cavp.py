"""Reads NIST CAVP's files for RSA's primitives: RSADP decrypts c to k, RSASP1 signs EM to S."""

from collections.abc import Iterator
from pathlib import Path

from ctexp.harness.errors import InputError
from ctexp.harness.vectors.stanzas import Stanza, lines
from ctexp.harness.vectors.vector import Entry, Skipped, Vector

_USED = {"count", "n", "p", "q", "e", "d", "c", "k", "result", "em", "s"}
_WORKINGS = {"c^d", "k^e"}  # These lines only repeat k and c.
_STRAY = {("d", ""), ("", "d")}  # NIST's RSADP file has a line of `d =` and one of `d`


def is_cavp(text: str) -> bool:
    return any(line.key == "count" for line in lines(text))


def _stanzas(path: Path, text: str) -> Iterator[Stanza]:
    """Splits the file into tests, each of which starts at a COUNT line."""
    stanza = Stanza(path, 1)
    for line in lines(text):
        if line.key in _WORKINGS or (line.key, line.value.lower()) in _STRAY:
            continue
        if line.key not in _USED:
            raise InputError(
                f"{path}, line {line.number}: expected a key of RSADP or RSASP1, such as n, d or c."
            )
        if line.key == "count":
            yield stanza
            stanza = Stanza(path, line.number)
        if line.key in stanza.lines:
            raise InputError(
                f"{path}, line {line.number}: {line.key} comes twice in one test."
                " Each test must start with a COUNT line."
            )
        stanza.lines[line.key] = line
    yield stanza


def _entry(stanza: Stanza) -> Entry:
    given, answer = ("EM", "S") if "em" in stanza.lines else ("c", "k")
    n, d, base = stanza.numbers("n", "d", given)
    outcomes = (stanza.lines[key].value for key in ("result", "s") if key in stanza.lines)
    if any(outcome.lower().startswith("fail") for outcome in outcomes):
        return Skipped("the operation is meant to fail")
    (result,) = stanza.numbers(answer)
    (e,) = stanza.numbers("e") if "e" in stanza.lines else (None,)
    return Vector(stanza.name, base, d, n, result, e)


def read(path: Path, text: str) -> Iterator[Entry]:
    return (_entry(stanza) for stanza in _stanzas(path, text) if stanza.lines)
