"""Works out what CPUID and XGETBV answer on another CPU. Features are named as in /proc/cpuinfo."""

from collections.abc import Iterator

from ctexp.harness.errors import InputError, suggest

_EAX, _EBX, _ECX, _EDX = range(4)
_EXTENDED = 0x8000_0001

# The bits of each feature, by CPUID's leaf, subleaf and register.
_BITS: dict[tuple[int, int, int], dict[str, int]] = {
    (1, 0, _ECX): {
        "pni": 1 << 0,
        "pclmulqdq": 1 << 1,
        "ssse3": 1 << 9,
        "fma": 1 << 12,
        "cx16": 1 << 13,
        "sse4_1": 1 << 19,
        "sse4_2": 1 << 20,
        "movbe": 1 << 22,
        "popcnt": 1 << 23,
        "aes": 1 << 25,
        "xsave": 3 << 26,  # with OSXSAVE
        "avx": 1 << 28,
        "f16c": 1 << 29,
        "rdrand": 1 << 30,
    },
    (7, 0, _EBX): {
        "bmi1": 1 << 3,
        "avx2": 1 << 5,
        "bmi2": 1 << 8,
        "erms": 1 << 9,
        "avx512f": 1 << 16,
        "avx512dq": 1 << 17,
        "rdseed": 1 << 18,
        "adx": 1 << 19,
        "avx512ifma": 1 << 21,
        "avx512cd": 1 << 28,
        "sha_ni": 1 << 29,
        "avx512bw": 1 << 30,
        "avx512vl": 1 << 31,
    },
    (7, 0, _ECX): {
        "avx512vbmi": 1 << 1,
        "avx512_vbmi2": 1 << 6,
        "gfni": 1 << 8,
        "vaes": 1 << 9,
        "vpclmulqdq": 1 << 10,
        "avx512_vnni": 1 << 11,
        "avx512_bitalg": 1 << 12,
        "avx512_vpopcntdq": 1 << 14,
    },
    (7, 0, _EDX): {"fsrm": 1 << 4},
    (7, 1, _EAX): {"avx_ifma": 1 << 23},
    (7, 1, _EDX): {},
    (_EXTENDED, 0, _ECX): {"lahf_lm": 1 << 0, "abm": 1 << 5},
}
KNOWN = frozenset(name for bits in _BITS.values() for name in bits)


def cpuid_answers(features: frozenset[str]) -> dict[tuple[int, int, int], int]:
    """Returns the values that replace this CPU's answers, by leaf, subleaf and register.

    The vendor, the model and the caches stay those of this CPU.
    """
    known = sorted(KNOWN)
    if unknown := sorted(features.difference(known)):
        raise InputError(f"The prover knows no feature {unknown[0]}. {suggest(unknown[0], known)}")
    return {
        register: sum(bit for name, bit in bits.items() if name in features)
        for register, bits in _BITS.items()
    }


def enabled_state(features: frozenset[str]) -> int:
    """Returns XGETBV's answer, which says which registers the operating system saves."""
    return 0x03 | (0x04 if "avx" in features else 0) | (0xE0 if "avx512f" in features else 0)


def request(features: frozenset[str]) -> Iterator[str]:
    """Yields the lines of the request that native/x86_64/x86.cpp reads."""
    yield f"enabled-state {enabled_state(features):x}"
    for (leaf, subleaf, register), value in cpuid_answers(features).items():
        yield f"cpuid {leaf:x} {subleaf:x} {register:x} {value:x}"
