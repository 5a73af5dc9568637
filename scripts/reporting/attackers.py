"""Who can see each kind of finding, what the kind means, and its usual cure."""

from collections.abc import Iterable
from typing import NamedTuple

from ctexp.harness.terms import Kind


class Attacker(NamedTuple):
    name: str
    can: str
    sees: frozenset[Kind]


_TIME: tuple[Kind, ...] = ("branch", "div", "timing")
# A finding of the kind "address" may move by any distance, so it may change the cache line.
_CACHE: tuple[Kind, ...] = (*_TIME, "page", "line", "address")
_CORE: tuple[Kind, ...] = (*_CACHE, "bank", "byte")
REMOTE = Attacker("Remote timing", "times whole calls, as over a network", frozenset(_TIME))
SHARED_CACHE = Attacker(
    "Shared cache", "also learns which 64-byte cache lines are used", frozenset(_CACHE)
)
SHARED_CORE = Attacker(
    "Shared core", "also learns which bytes of a line are used", frozenset(_CORE)
)
ATTACKERS = (REMOTE, SHARED_CACHE, SHARED_CORE)  # Each sees all that those before it do.


class Explanation(NamedTuple):
    meaning: str  # what the secret decides
    cure: str


_SCAN = "Read every entry of the table, and keep the wanted one with a mask."
_SCAN_WITHIN = f"Interleaving the entries is not enough. {_SCAN}"
# The coarsest comes first.
KINDS: dict[Kind, Explanation] = {
    "branch": Explanation(
        "which way a branch goes",
        "Do the same work either way, and choose the result with a mask. If the source has no"
        " branch, the compiler made one: hide the mask from it behind an empty asm statement.",
    ),
    "div": Explanation(
        "the operands of a division, and so its time",
        "Multiply by a reciprocal, or use Montgomery or Barrett reduction.",
    ),
    "timing": Explanation(
        "how long a call takes",
        "Run the engine prove or trace to find the line. If they find none, look for an instruction"
        " whose time depends on its operands.",
    ),
    "page": Explanation("which 4096-byte page is accessed", _SCAN),
    "line": Explanation("which 64-byte cache line is accessed", _SCAN),
    "bank": Explanation("which 4-byte bank of a cache line is accessed", _SCAN_WITHIN),
    "byte": Explanation("which byte of a 4-byte bank is accessed", _SCAN_WITHIN),
    "address": Explanation("which address is accessed", _SCAN),
    "sequence": Explanation(
        "the order of squarings and multiplications",
        "Use a fixed window or a ladder, and multiply for a zero digit too.",
    ),
    "safe-error": Explanation(
        "whether a fault changes the result",
        "Let every operation reach the result: use no dummy multiplication.",
    ),
    "system-call": Explanation(
        "what a system call is given",
        "Keep the secret out of the call. If the value is meant to be public, declassify it first.",
    ),
    "failed-check": Explanation(
        "a value that the program checks to be public",
        "Keep the secret out of that value, or declassify it where it becomes public.",
    ),
    "residue": Explanation(
        "what is left in memory or registers afterwards",
        "Wipe buffers with explicit_bzero, since a compiler may drop a memset. Spilled values and"
        " registers are out of C's reach: clear the stack and then the registers before returning.",
    ),
}


def who_sees(kinds: Iterable[Kind]) -> str:
    found = set(kinds)
    if found & {"system-call", "failed-check"}:
        return "Whoever gets that value."
    if found == {"residue"}:
        return "Whoever reads the process's memory later, as from a core dump or through a bug."
    seeing = [each.name.lower() for each in ATTACKERS if each.sees & found]
    if not seeing:
        return "Someone at the device, who measures its power or causes faults."
    if len(seeing) == len(ATTACKERS):
        return "A remote timing attacker, and one with a shared cache or a shared core."
    return f"An attacker with a {' or a '.join(seeing)}. A remote one only if it changes the time."


def describe_attackers() -> str:
    return " ".join(f"A {each.name.lower()} attacker {each.can}." for each in ATTACKERS)


def describe_kinds(kinds: Iterable[Kind]) -> str:
    found = set(kinds)
    meanings = "; ".join(
        f'"{kind}", {each.meaning}' for kind, each in KINDS.items() if kind in found
    )
    return f"A leak's kind says what the secret decides: {meanings}." if meanings else ""
