"""Raw samples as they are stored beside results.json."""

import gzip
import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ctexp.harness.terms import NATIVE

if TYPE_CHECKING:
    from ctexp.harness.engine import Question

FOLDER = "samples"
GLOB = f"*-{8 * '[0-9a-f]'}.csv.gz"  # matches every name that `file_name` gives


def file_name(question: "Question", detail: str = "") -> str:
    """Returns a relative path that differs for every cell, and is safe whatever the names hold."""
    target = question.target
    name = target.impl.name
    parts: tuple[object, ...] = (name, question.engine, question.bits, question.secret, detail)
    if question.blinding:
        parts += (f"{question.blinding} blinded",)
    if question.exponent_bits:
        parts += (f"e{question.exponent_bits}",)
    if target.cpu != NATIVE:
        parts += (target.cpu,)
    elif target.machine.stored_name:
        parts += (f"native {target.machine.name}",)
    return name_of(parts, target.cc, target.opt)


def name_of(parts: tuple[object, ...], *unspoken: object) -> str:
    """Returns a path that spells out `parts`, with a hash of them and of `unspoken` at its end."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", "-".join(str(part) for part in parts if part))
    unique = hashlib.sha256(repr((parts, *unspoken)).encode()).hexdigest()[:8]
    return f"{FOLDER}/{readable.strip('-')[:120]}-{unique}.csv.gz"


def encode(header: Sequence[str], rows: Iterable[Iterable[int]]) -> bytes:
    lines = [",".join(header), *(",".join(map(str, row)) for row in rows), ""]
    return gzip.compress("\n".join(lines).encode(), compresslevel=4, mtime=0)
