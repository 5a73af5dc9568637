"""Reads NIST ACVP's JSON for RSA's primitives: a prompt file, or internalProjection.json, which
also has the answers."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, Field, TypeAdapter

from ctexp.harness.errors import InputError
from ctexp.harness.record import Parsed, validating
from ctexp.harness.vectors.vector import Entry, Skipped, Vector, crt_halves

_MARK = re.compile(r'"(vsId|acvVersion)"\s*:')
_PRIMITIVES = ("signatureprimitive", "decryptionprimitive")

_Hex = Annotated[str, Field(pattern=r"^[0-9a-fA-F]*$")]


class _Test(Parsed):
    """One test. A file may omit a part of the key, or give it as an empty string."""

    tcId: int
    testPassed: bool = True
    given: _Hex = Field("", validation_alias=AliasChoices("message", "ct", "cipherText"))
    answer: _Hex = Field("", validation_alias=AliasChoices("signature", "pt", "plainText"))
    n: _Hex = ""
    e: _Hex = ""
    d: _Hex = ""
    p: _Hex = ""
    q: _Hex = ""
    dmp1: _Hex = ""
    dmq1: _Hex = ""


class _Group(Parsed):
    tests: list[dict[str, Any]]


class _VectorSet(Parsed):
    """Every field is optional, because a file may start with an object that has only a version."""

    algorithm: str = ""
    mode: str = ""
    testGroups: list[_Group] = Field(default_factory=list)


def is_acvp(text: str) -> bool:
    return bool(_MARK.search(text))


def _entries(path: Path, test: _Test) -> Iterator[Entry]:
    name = f"tcId {test.tcId}"
    n, e, d, p, q, dp, dq = (
        int(each or "0", 16)
        for each in (test.n, test.e, test.d, test.p, test.q, test.dmp1, test.dmq1)
    )
    halves = {half: key for half, key in (("p", (p, dp)), ("q", (q, dq))) if all(key)}
    if not test.testPassed:
        yield Skipped("the operation is meant to fail")
    elif not (d or halves):
        yield Skipped("the test has no private key")
    elif not (n and test.given):
        raise InputError(f"{path}: {name} lacks {'message or ct' if n else 'n'}.")
    elif (base := int(test.given, 16)) >= n and not test.answer:
        yield Skipped("the operation is meant to fail")
    else:
        result = int(test.answer, 16) if test.answer else None
        if d:
            yield Vector(name, base, d, n, result, e or None)
        yield from crt_halves(name, base, result, halves)


def read(path: Path, text: str) -> Iterator[Entry]:
    with validating(f"{path} is not a file of ACVP's tests"):
        if text.lstrip().startswith("["):
            sets = TypeAdapter(list[_VectorSet]).validate_json(text)
        else:
            sets = [_VectorSet.model_validate_json(text)]
    for each in sets:
        for test in (test for group in each.testGroups for test in group.tests):
            if each.mode.lower() not in _PRIMITIVES:
                kind = f"{each.algorithm} {each.mode}".strip() or "a test without a mode"
                yield Skipped(f"{kind} is not an RSA primitive")
                continue
            with validating(f"{path}, tcId {test.get('tcId')}"):
                parsed = _Test.model_validate(test)
            yield from _entries(path, parsed)
