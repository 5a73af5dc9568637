"""Finds the C library's frames in a static program, so that a leaky `memcmp` is its caller's fault.

In a dynamic program those frames lie in a file of their own. In a static one they can be recognised
only by their names.
"""

import ctypes
import dataclasses
import functools
import itertools
import re
from collections.abc import Sequence

from ctexp.harness import elf
from ctexp.leakage.sites import StackEntry

_VARIANT = re.compile(r"__([a-z]+)_\w+")  # as __memmove_avx_unaligned_erms


@functools.lru_cache(maxsize=64)
def _has_libc(file: elf.Elf) -> bool:
    return any(each.name == "__libc_start_main" and each.size for each in file.symbols)


@functools.cache
def _is_exported_by_libc(name: str) -> bool:
    return hasattr(ctypes.CDLL("libc.so.6"), name)


def _libc_name(entry: StackEntry) -> str | None:
    """Returns the public name of the frame's function if it is in the C library, or else None."""
    if entry.place is None or not _has_libc(elf.read(entry.place.path)):
        return None
    names = list(entry.place.symbols)
    names += [variant[1] for name in names if (variant := _VARIANT.fullmatch(name))]
    return next(filter(_is_exported_by_libc, names), None)


def marked(stack: Sequence[StackEntry]) -> list[StackEntry]:
    """Returns the stack with `is_static_libc` set on the C library's frames.

    It looks only at the innermost frames that have no source line. The outermost of them with a
    name from the C library is marked, and so are all the frames inside that one.
    """
    lineless = list(itertools.takewhile(lambda entry: entry.line is None, stack))
    names = list(map(_libc_name, lineless))
    depth = max((index + 1 for index, name in enumerate(names) if name), default=0)
    inside = [
        dataclasses.replace(entry, function=name or entry.function, is_static_libc=True)
        for entry, name in zip(stack[:depth], names, strict=False)
    ]
    return [*inside, *stack[depth:]]
