"""Reads calls of Ethereum's modexp precompile (EIP-198), as a JSON list in go-ethereum's layout."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from ctexp.harness.errors import InputError
from ctexp.harness.numbers import MAX_EXPONENT_BITS
from ctexp.harness.record import validating
from ctexp.harness.vectors.vector import Entry, Skipped, Vector

_LENGTH_BYTES = 32
_MAX_OPERAND_BYTES = MAX_EXPONENT_BITS // 8  # a short input may declare any length

_Hex = Annotated[str, Field(pattern=r"^(0[xX])?([0-9a-fA-F]{2})*$")]


def _spelt(key: str) -> AliasChoices:
    return AliasChoices(key, key.lower())


class _Call(BaseModel):
    input: _Hex = Field(validation_alias=_spelt("Input"))
    expected: _Hex | None = Field(None, validation_alias=_spelt("Expected"))
    error: str | None = Field(None, validation_alias="ExpectedError")
    name: str | None = Field(None, validation_alias=_spelt("Name"))


def _bytes(digits: str) -> bytes:
    return bytes.fromhex(digits.lower().removeprefix("0x"))


def _numbers(data: bytes, start: int, lengths: list[int]) -> Iterator[int]:
    """Yields big-endian numbers of those lengths. By EIP-198, missing bytes count as zeros."""
    for length in lengths:
        yield int.from_bytes(data[start : start + length].ljust(length, b"\0"))
        start += length


def _entry(name: str, data: bytes, expected: bytes) -> Entry:
    lengths = list(_numbers(data, 0, [_LENGTH_BYTES] * 3))
    if max(lengths) > _MAX_OPERAND_BYTES:
        return Skipped(f"an operand has more than {_MAX_OPERAND_BYTES} bytes")
    base, exponent, modulus = _numbers(data, 3 * _LENGTH_BYTES, lengths)
    return Vector(name, base, exponent, modulus, int.from_bytes(expected))


def read(path: Path, text: str) -> Iterator[Entry]:
    with validating(f"{path} is not a list of Ethereum modexp calls"):
        calls = TypeAdapter(list[_Call]).validate_json(text)
    for number, call in enumerate(calls, 1):
        name = f"call {number} {call.name or ''}".strip()
        if call.error is not None:
            yield Skipped("the call is meant to fail")
        elif call.expected is None:
            raise InputError(f"{path}: {name} has neither Expected nor ExpectedError.")
        else:
            yield _entry(name, _bytes(call.input), _bytes(call.expected))
