"""Test vectors in BoringSSL's text format and Wycheproof's RSA JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from ctexp.harness.errors import InputError, explain
from ctexp.harness.files import read_text
from ctexp.harness.inputs import Case, Suite
from ctexp.harness.numbers import MAX_BITS, MAX_EXPONENT_BITS
from ctexp.harness.results import VectorFile
from ctexp.harness.rsa.keys import RsaKey, recover

MAX_FILE_BYTES = 64 << 20

_BORINGSSL_KEYS = {"modexp": "ModExp", "a": "A", "e": "E", "m": "M"}
_ATTRIBUTE = re.compile(r"(\w+)\s*=\s*(.*)")


@dataclass(frozen=True)
class _Vector:
    name: str
    base: int
    exponent: int
    modulus: int
    stated: int | None  # the file's answer, where it has one
    public_exponent: int | None = None  # of a whole RSA operation


def _read_boringssl(path: Path, text: str) -> Iterator[_Vector]:
    """Reads stanzas of `Key = hex` lines. A stanza ends once it has all four keys."""
    stanza: dict[str, int] = {}
    start = 0
    for number, raw in enumerate(text.splitlines(), 1):
        line = raw.partition("#")[0].strip()
        if not line or (line.startswith("[") and line.endswith("]")):
            continue
        match = _ATTRIBUTE.fullmatch(line)
        key = _BORINGSSL_KEYS.get(match[1].lower()) if match else None
        if match is None or key is None:
            raise InputError(f"{path}, line {number}: expected ModExp, A, E or M = a hex number.")
        if key in stanza:
            break
        start = start if stanza else number
        try:
            stanza[key] = int(match[2], 16)
        except ValueError:
            raise InputError(f"{path}, line {number}: {key} is not a hex number.") from None
        if len(stanza) == len(_BORINGSSL_KEYS):
            yield _Vector(f"line {start}", stanza["A"], stanza["E"], stanza["M"], stanza["ModExp"])
            stanza = {}
    if stanza:
        missing = ", ".join(key for key in _BORINGSSL_KEYS.values() if key not in stanza)
        raise InputError(f"{path}, line {start}: this vector lacks {missing}.")


_Hex = Annotated[str, Field(pattern=r"^[0-9a-fA-F]*$")]


def _integer(digits: str) -> int:
    return int(digits or "0", 16)


class _PrivateKey(BaseModel):
    modulus: _Hex
    publicExponent: _Hex
    privateExponent: _Hex
    prime1: _Hex = ""
    prime2: _Hex = ""
    exponent1: _Hex = ""
    exponent2: _Hex = ""


class _Test(BaseModel):
    tcId: int
    ct: _Hex | None = None
    sig: _Hex | None = None


class _Group(BaseModel):
    privateKey: _PrivateKey
    tests: list[_Test]


class _Wycheproof(BaseModel):
    testGroups: list[_Group]


def _private_operations(name: str, key: _PrivateKey, test: _Test) -> Iterator[_Vector]:
    """The private-key operation of a test, whole and then by CRT. Padding plays no part."""
    n, e, d = map(_integer, (key.modulus, key.publicExponent, key.privateExponent))
    if _outside_abi(_Vector(name, 0, max(d, e), n, None)):
        yield _Vector(name, 0, max(d, e), n, None)
        return
    if test.ct is not None:
        base = _integer(test.ct)
        result = pow(base, d, n)
    else:
        result = _integer(test.sig or "") % n
        base = pow(result, e, n)
    yield _Vector(name, base, d, n, result, e)
    for half, prime, exponent in (
        ("p", key.prime1, key.exponent1),
        ("q", key.prime2, key.exponent2),
    ):
        if _integer(prime) and exponent:
            p = _integer(prime)
            yield _Vector(f"{name} mod {half}", base, _integer(exponent), p, result % p)


def _read_wycheproof(path: Path, text: str) -> Iterator[_Vector]:
    try:
        groups = _Wycheproof.model_validate_json(text).testGroups
    except ValidationError as error:
        raise InputError(
            f"{path} is not a Wycheproof file with RSA private keys: {explain(error)}"
        ) from None
    for group in groups:
        for test in group.tests:
            if test.ct is None and test.sig is None:
                raise InputError(f"{path}: tcId {test.tcId} has neither ct nor sig.")
            yield from _private_operations(f"tcId {test.tcId}", group.privateKey, test)


def _outside_abi(vector: _Vector) -> str | None:
    if vector.modulus < 3:
        return "the modulus is below 3"
    if vector.modulus % 2 == 0:
        return "the modulus is even"
    if vector.modulus.bit_length() > MAX_BITS:
        return f"the modulus has more than {MAX_BITS} bits"
    if vector.exponent < 0:
        return "the exponent is negative"
    if vector.exponent.bit_length() > MAX_EXPONENT_BITS:
        return f"the exponent has more than {MAX_EXPONENT_BITS} bits"
    return None


def _case(path: Path, vector: _Vector) -> Case:
    base = vector.base % vector.modulus
    expected = pow(base, vector.exponent, vector.modulus)
    if vector.stated not in (None, expected):
        # Blaming the implementation for this would be a false alarm.
        raise InputError(f"{path}, {vector.name}: the stated result is wrong by Python's pow.")
    length = max(vector.exponent.bit_length(), 1)
    return Case(f"{vector.name} of {path.name}", base, vector.exponent, length, expected)


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        found = [*path.glob("*.txt"), *path.glob("*.json")] if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} has no .txt or .json file.")
        yield from sorted(found)


@dataclass
class Vectors:
    """Suites are keyed by their modulus's size."""

    suites: dict[int, list[Suite]]
    files: list[VectorFile]
    _rsa_exponents: dict[int, tuple[int, int]]  # e and d, by modulus

    def rsa_suites(self, bits: int) -> list[tuple[RsaKey, Suite]]:
        """The whole private-key operations, where the key has two primes."""
        found = []
        for suite in self.suites.get(bits, []):
            exponents = self._rsa_exponents.get(suite.modulus)
            if exponents and (key := recover(suite.modulus, *exponents)):
                found.append((key, Suite(key.n, [c for c in suite.cases if c.exponent == key.d])))
        return found


def load_vectors(paths: Sequence[Path]) -> Vectors:
    """A path may be a folder of vector files."""
    cases: defaultdict[int, list[Case]] = defaultdict(list)
    accounts, exponents = [], {}
    for path in _files(paths):
        text = read_text(path, MAX_FILE_BYTES)
        is_json = text.lstrip().startswith("{") or path.suffix.lower() == ".json"
        vectors = list((_read_wycheproof if is_json else _read_boringssl)(path, text))
        if not vectors:
            raise InputError(f"{path} holds no test vectors.")
        outside = {}
        for vector in vectors:
            if reason := _outside_abi(vector):
                outside[vector.name] = reason
                continue
            cases[vector.modulus].append(_case(path, vector))
            if vector.public_exponent:
                exponents[vector.modulus] = (vector.public_exponent, vector.exponent)
        accounts.append(VectorFile(file=path.name, vectors=len(vectors), outside_abi=outside))
    by_size: defaultdict[int, list[Suite]] = defaultdict(list)
    for modulus, shared in cases.items():
        by_size[modulus.bit_length()].append(Suite(modulus, shared))
    return Vectors(dict(by_size), accounts, exponents)
