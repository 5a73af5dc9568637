"""Lists the features that CPUID shows an audited program.

A --target lists only the features that ctexp's own kernels need. A library also chooses its hash
and its cipher by the CPU, so the program is shown the other features of a real CPU too.
"""

from collections.abc import Iterable

from ctexp.harness.machine.x86_64 import X86_64
from ctexp.leakage.prove.x86_64 import features

_BROADWELL = X86_64.targets["x86-64-adx"] | {"erms", "rdrand", "rdseed"}
_ICE_LAKE = _BROADWELL | X86_64.targets["x86-64-ifma"]
_ICE_LAKE |= {"sha_ni", "gfni", "vaes", "vpclmulqdq", "fsrm", "avx512vbmi", "avx512_vbmi2"}
_ICE_LAKE |= {"avx512_vnni", "avx512_bitalg", "avx512_vpopcntdq"}

MODELS = {
    "x86-64": ("the first Opteron", X86_64.targets["x86-64"]),
    "x86-64-adx": ("Broadwell", _BROADWELL),
    "x86-64-ifma": ("Ice Lake", _ICE_LAKE),
}
VARIABLES = {"LD_BIND_NOW": "1"}  # Lazy binding uses xsave, which the prover has no rule for.


def request(shown: frozenset[str] | None) -> Iterable[str]:
    return () if shown is None else features.request(shown)
