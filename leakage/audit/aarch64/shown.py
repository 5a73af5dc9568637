"""Lists the features of an Arm CPU that the auditor shows a program in place of Linux."""

from collections.abc import Iterator

from ctexp.harness import host

# The bits of AT_HWCAP, from Linux's asm/hwcap.h. The ID registers, SVE, pointer authentication and
# BTI are never shown, because an audit could not follow the code that they select.
_BITS = {"fp": 0, "asimd": 1, "aes": 3, "pmull": 4, "sha1": 5, "sha2": 6, "crc32": 7, "atomics": 8}
_BITS |= {"asimdrdm": 12, "lrcpc": 15, "sha3": 17, "asimddp": 20, "sha512": 21, "dit": 24}

_CORTEX_A53 = frozenset({"fp", "asimd", "aes", "pmull", "sha1", "sha2", "crc32"})

MODELS = {"aarch64": ("a Cortex-A53", _CORTEX_A53)}


def request(shown: frozenset[str] | None) -> Iterator[str]:
    features = host.cpu_features() if shown is None else shown
    yield "thread-pointer 0"
    yield "dczid 4"
    yield f"capabilities {sum(1 << bit for name, bit in _BITS.items() if name in features):x} 0"
