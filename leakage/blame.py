"""Strips from a function's name what the compiler has added to it."""

import re

# Compilers name their clones of a function `name.part.0`, `name.isra.0` and so on.
_CLONE = re.compile(
    r"( \[clone [^]]*\])+$|::h[0-9a-f]{16}$"
    r"|(\.(part|isra|constprop|cold|lto_priv|localalias|llvm|__uniq|specialized|abi0|\d+))+$"
)
_CRATE_HASH = re.compile(r"(?<=\w)\[[0-9a-f]{12,16}\]")


def plain_name(demangled: str) -> str:
    """Returns the name without the suffixes and hashes that change from one build to the next."""
    name = _CRATE_HASH.sub("", demangled)
    while (shorter := _CLONE.sub("", name)) not in (name, ""):
        name = shorter
    return name
