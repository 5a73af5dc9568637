"""Reads those of Project Wycheproof's JSON files that have RSA private keys."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from ctexp.harness.errors import InputError
from ctexp.harness.record import validating
from ctexp.harness.vectors.vector import Vector, crt_halves, outside_abi, require_bounded_work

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


def _costliest(name: str, key: _PrivateKey) -> Vector:
    """Returns a vector with the key's modulus and longer exponent, to hold against the limits."""
    n, e, d = map(_integer, (key.modulus, key.publicExponent, key.privateExponent))
    return Vector(name, 0, max(d, e), n, None)


def _private_operations(name: str, key: _PrivateKey, test: _Test) -> Iterator[Vector]:
    """Yields a test's private-key operation modulo n, and then modulo each prime."""
    if outside_abi(costliest := _costliest(name, key)):
        yield costliest
        return
    n, e, d = map(_integer, (key.modulus, key.publicExponent, key.privateExponent))
    if test.ct is not None:
        base = _integer(test.ct)
        result = pow(base, d, n)
    else:
        result = _integer(test.sig or "") % n
        base = pow(result, e, n)
    yield Vector(name, base, d, n, result, e)
    parts = (("p", key.prime1, key.exponent1), ("q", key.prime2, key.exponent2))
    halves = {half: (_integer(p), _integer(dp)) for half, p, dp in parts if _integer(p) and dp}
    yield from crt_halves(name, base, result, halves)


def read(path: Path, text: str) -> Iterator[Vector]:
    with validating(f"{path} is not a Wycheproof file with RSA private keys"):
        groups = _Wycheproof.model_validate_json(text).testGroups
    each_test = ([_costliest("", group.privateKey)] * len(group.tests) for group in groups)
    require_bounded_work(path, chain.from_iterable(each_test))
    for group in groups:
        for test in group.tests:
            if test.ct is None and test.sig is None:
                raise InputError(f"{path}: tcId {test.tcId} has neither ct nor sig.")
            yield from _private_operations(f"tcId {test.tcId}", group.privateKey, test)
