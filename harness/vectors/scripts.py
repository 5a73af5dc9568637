"""Reads and writes big-number tests whose `[Call]` headings say how to make each call.

The vectors below a heading are the lanes of one call.
"""

import bisect
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ctexp.harness.check.calls import CONTEXTS, PLACEMENTS, Call, Calls, Lane
from ctexp.harness.errors import InputError
from ctexp.harness.numbers import MAX_EXPONENT_BITS
from ctexp.harness.vectors.vector import Vector, outside_abi

_HEADING = re.compile(r"\s*\[Call(?::(.*))?\]\s*")
_ALLOWED: dict[str, Sequence[int | str]] = {
    "exponent_bits": range(1, MAX_EXPONENT_BITS + 1),
    "context": range(CONTEXTS),
    "arguments_at": PLACEMENTS,
    "context_at": PLACEMENTS,
}


def _settings(where: str, text: str) -> Iterator[tuple[str, Any]]:
    for item in filter(str.strip, text.split(",")):
        key, _, word = map(str.strip, item.partition("="))
        if key not in _ALLOWED:
            raise InputError(f"{where}: a [Call] heading can set only {', '.join(_ALLOWED)}.")
        allowed = _ALLOWED[key]
        if (value := int(word) if re.fullmatch("[0-9]{1,9}", word) else word) not in allowed:
            if isinstance(allowed, range):
                raise InputError(f"{where}: {key} must be from {allowed[0]} to {allowed[-1]}.")
            raise InputError(f"{where}: {key} must be one of {', '.join(PLACEMENTS)}.")
        yield key, value


def _lane(path: Path, vector: Vector, bits: int) -> Lane:
    if reason := outside_abi(vector):
        raise InputError(f"{path}, {vector.name}: this call cannot be made, because {reason}.")
    if vector.modulus.bit_length() != bits:
        raise InputError(
            f"{path}, {vector.name}: this modulus has {vector.modulus.bit_length()} bits, and the"
            f" first has {bits}. A file with [Call] headings must keep to one size."
        )
    return Lane(vector.modulus, vector.base % vector.modulus, vector.exponent, vector.power(path))


def read(path: Path, text: str, vectors: Sequence[Vector]) -> Calls:
    """Groups the vectors that were read from `text` into calls. Without headings there are none."""
    matches = (_HEADING.fullmatch(line.partition("#")[0]) for line in text.split("\n"))
    headings = {number: match[1] or "" for number, match in enumerate(matches, 1) if match}
    starts = list(headings)
    groups: list[list[Lane]] = [[] for _ in starts]
    for vector in vectors if headings else ():
        if not (index := bisect.bisect(starts, vector.line)):
            raise InputError(f"{path}, {vector.name}: this vector stands before the first [Call].")
        groups[index - 1].append(_lane(path, vector, vectors[0].modulus.bit_length()))
    calls = []
    for (number, settings), lanes in zip(headings.items(), groups, strict=True):
        where = f"{path}, line {number}"
        if not lanes:
            raise InputError(f"{where}: this call has no vector below its heading.")
        needed = max(1, *(lane.exponent.bit_length() for lane in lanes))
        calls.append(Call(tuple(lanes), needed)._replace(**dict(_settings(where, settings))))
        if calls[-1].exponent_bits < needed:
            raise InputError(f"{where}: an exponent has {needed} bits, more than exponent_bits.")
    return tuple(calls)


def write(calls: Calls) -> str:
    lines = []
    for call in calls:
        given = ((key, getattr(call, key)) for key in _ALLOWED)
        settings = (f"{key} = {it}" for key, it in given if it != Call._field_defaults.get(key))
        lines += [f"[Call: {', '.join(settings)}]", ""]
        for lane in call.lanes:
            lines += [f"ModExp = {lane.expected:x}", f"A = {lane.base:x}"]
            lines += [f"E = {lane.exponent:x}", f"M = {lane.modulus:x}", ""]
    return "\n".join(lines)
