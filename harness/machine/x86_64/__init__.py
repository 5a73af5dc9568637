"""x86-64. machine.h has the timer and the other parts that are C or assembly."""

import re
from collections.abc import Mapping, Set
from pathlib import Path

from ctexp.harness.machine.architecture import (
    Architecture,
    ClientRequest,
    Instruction,
    ValgrindPort,
)

# Where OpenSSL keeps each feature: CPUID leaf 7, register EBX.
_LEAF_7_BITS = {"bmi1": 3, "avx2": 5, "bmi2": 8, "adx": 19}
_BIT_TESTS = ("bt", "bts", "btr", "btc")

# Each feature of a target, with the compilers' name for it.
_ADX = {"pni": "sse3", "sse4_1": "sse4.1", "sse4_2": "sse4.2", "lahf_lm": "sahf", "abm": "lzcnt"}
_ADX |= {"pclmulqdq": "pclmul", "bmi1": "bmi"}
_ADX |= {name: name for name in ("ssse3", "popcnt", "cx16", "movbe", "aes", "xsave", "avx")}
_ADX |= {name: name for name in ("f16c", "fma", "avx2", "bmi2", "adx")}
_IFMA = _ADX | {f"avx512{part}": f"avx512{part}" for part in ("f", "dq", "cd", "bw", "vl", "ifma")}
_OTHER_FEATURES = """
    fpu cmov mmx sse sse2 sse4a fma4 xop tbm rdrand rdseed rdtscp sha_ni sha512 sm3 sm4 gfni vaes
    vpclmulqdq erms fsrm hle rtm clflushopt clwb serialize avx_vnni avx_ifma avx512er avx512pf
    avx512vbmi avx512_vbmi2 avx512_vnni avx512_bitalg avx512_vpopcntdq avx512_bf16 avx512_fp16
    avx512_vp2intersect amx_tile amx_int8 amx_bf16 apx constant_tsc
"""


def _march(features: Set[str]) -> list[str]:
    return ["-march=x86-64", *(f"-m{flag}" for name, flag in _IFMA.items() if name in features)]


def _model(info: Mapping[str, str]) -> str:
    name = info.get("model name", "x86_64")
    return f"{name} (family {info.get('cpu family')}, model {info.get('model')})"


def _tests_alignment(instruction: Instruction) -> bool:
    """Says whether a branch that memcheck reports here is only Valgrind's own test of alignment.

    Valgrind makes that test for a vector in memory. A masked access is excluded, since there the
    branch stands for the mask, and so for a real leak.
    """
    is_masked = "maskmov" in instruction.mnemonic or "gather" in instruction.mnemonic
    return "mmword ptr" in instruction.operands and not is_masked


def _decode(code: bytes, address: int) -> Instruction | None:
    import capstone  # slow to load, and most commands decode nothing

    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    return next((Instruction(*found[2:]) for found in decoder.disasm_lite(code, address, 1)), None)


def _openssl_capabilities(features: Set[str]) -> dict[str, str]:
    mask = sum(1 << bit for name, bit in _LEAF_7_BITS.items() if name in features)
    return {"OPENSSL_ia32cap": f":{mask:#x}"}


def _has_avx512(features: Set[str]) -> bool:
    return any(name.startswith(("avx512", "avx_ifma")) for name in features)


X86_64 = Architecture(
    name="x86_64",
    title="x86-64",
    folder=Path(__file__).resolve().parent,
    timer="TSC ticks",
    cycle_timer=None,
    elf_machine=62,
    ifunc_relocation=37,
    debian_name="amd64",
    loader="/lib64/ld-linux-x86-64.so.2",
    features_of=lambda info: frozenset(info.get("flags", "").split()),
    model_of=_model,
    known_features=frozenset({*_IFMA, *_OTHER_FEATURES.split()}),
    recorded_features=("adx", "bmi2", "avx2", "fma", "avx512f", "avx512ifma", "hypervisor"),
    virtual_feature="hypervisor",
    wanted_features={
        "adx": "the scalar kernel is portable C",
        "fma": "fastest and fastest-batch are scalar",
        "avx512ifma": "fastest is slower, and Didier's algorithms run on portable lanes",
        "constant_tsc": "a tick's length changes with the clock speed",
    },
    core_kinds={"cpu_core": "performance", "cpu_atom": "efficiency", "cpu_lowpower": "low-power"},
    base_features=frozenset({"fpu", "cmov", "mmx", "sse", "sse2"}),
    targets={"x86-64": frozenset(), "x86-64-adx": frozenset(_ADX), "x86-64-ifma": frozenset(_IFMA)},
    emulated_cpus={},
    native_flags=("-march=native",),
    target_flags=_march,
    dispatch_features=frozenset({*_IFMA, "sha_ni", "avx512vbmi", "avx512_vbmi2", "avx_ifma"}),
    kernels={
        "adx": frozenset({"adx", "bmi2"}),
        "fma": frozenset({"avx2", "fma"}),
        "ifma": frozenset({"avx512f", "avx512vl", "avx512ifma"}),
    },
    decode=_decode,
    max_instruction_bytes=15,
    is_jump=lambda instruction: instruction.mnemonic.endswith(("jmp", "call", "ret")),
    is_branch=lambda mnemonic: mnemonic.startswith("j"),
    feature_query=re.compile(r"\tcpuid|<(?:__x86_get_cpu|getauxval)"),
    tells_resolvers=False,
    asks_glibc="__x86_get_cpu",
    # A product with a constant is a compiler's address arithmetic or division.
    word_product=re.compile(r"^ *(\w+):\t(?:mulx?|imul)[bwlq]? +[^$ ]", re.MULTILINE),
    vector_product=re.compile(r"^ *(\w+):\tv?pm(?:ul|add)", re.MULTILINE),
    valgrind=ValgrindPort(
        arch="amd64",
        lacks_kernels=frozenset({"ifma"}),
        lacks="AVX-512",
        hides="ADX or AVX-512",
        tracer_hides="AVX-512",
        lacks_any_of=_has_avx512,
        native_environment=_openssl_capabilities,
        # A bit test between registers goes through the stack.
        has_false_access=lambda it: it.mnemonic in _BIT_TESTS and "[" not in it.operands,
        has_false_branch=_tests_alignment,
        runs_go=True,
        request=ClientRequest(
            bytes.fromhex("48c1c703 48c1c70d 48c1c73d 48c1c733 4887db"), "rax", "rdx"
        ),
    ),
)
