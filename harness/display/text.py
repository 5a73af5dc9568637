"""Small helpers that put names, numbers and sizes into text, and make users' text safe to print."""

import hashlib
import re
from collections.abc import Iterable

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def anchor_for(kind: str, name: str, *more: object) -> str:
    """Returns a page anchor that is the same in every run. A hash keeps unusual names apart."""
    if not more and re.fullmatch(r"[A-Za-z0-9_-]+", name):
        return f"{kind}-{name}"
    digest = hashlib.sha256(ascii((name, *more)).encode()).hexdigest()[:8]
    return "-".join([kind, *re.findall(r"[A-Za-z0-9_]+", name)[:6], digest])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def listed(sizes: Iterable[int | None]) -> str:
    return ", ".join(str(size) for size in sorted({size for size in sizes if size}))


def at_sizes(sizes: Iterable[int | None], unit: str = " bits") -> str:
    """Returns a text such as " at 512, 1024 bits", which is empty if there are no sizes."""
    return f" at {text}{unit}" if (text := listed(sizes)) else ""


def some(names: Iterable[str], most: int) -> str:
    """Lists up to `most` distinct names and counts the rest, as in "a, b and 3 more"."""
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more


def joined(names: Iterable[str]) -> str:
    """Lists the distinct names as in "a, b and c"."""
    *others, last = list(dict.fromkeys(names)) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def spans(ranges: Iterable[tuple[int, int]], most: int = 8) -> str:
    """Returns a text such as "512, 1024, 4097 to 16384".

    Each range includes both its ends, and ranges may overlap. Of more than `most` ranges, it gives
    only the outer ends.
    """
    merged: list[list[int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], last)
        else:
            merged.append([first, last])
    texts = [str(first) if first == last else f"{first} to {last}" for first, last in merged]
    if len(texts) > most:
        return f"many values between {merged[0][0]} and {merged[-1][1]}"
    return ", ".join(texts)
