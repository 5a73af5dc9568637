"""AArch64. machine.h has the timer and the other parts that are C or assembly."""

import re
from collections.abc import Mapping
from pathlib import Path

from ctexp.harness.machine.architecture import (
    Architecture,
    ClientRequest,
    Instruction,
    ValgrindPort,
)

# As Linux names them, in arch/arm64/kernel/cpuinfo.c.
_FEATURES = """
    fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm jscvt fcma lrcpc
    dcpop sha3 sm3 sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm ssbs sb paca pacg dcpodp
    sve2 sveaes svepmull svebitperm svesha3 svesm4 flagm2 frint svei8mm svebf16 i8mm bf16 dgh rng
    bti mte ecv afp rpres sme sme2 cssc mops
"""
_JUMPS = re.compile(r"(br|blr|ret)(a[ab]z?)?")
_EXCLUSIVE_STORES = re.compile(r"stl?x(r[bh]?|p)")
_BRANCHES = re.compile(r"b|bc?\.\w+|[ct]bn?z")


def _model(info: Mapping[str, str]) -> str:
    """Describes the CPU by the fields of its MIDR register, since Linux gives no name."""
    return f"AArch64 (implementer {info.get('CPU implementer')}, part {info.get('CPU part')})"


def _decode(code: bytes, address: int) -> Instruction | None:
    import capstone  # slow to load, and most commands decode nothing

    decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    return next((Instruction(*found[2:]) for found in decoder.disasm_lite(code, address, 1)), None)


AARCH64 = Architecture(
    name="aarch64",
    title="AArch64",
    folder=Path(__file__).resolve().parent,
    timer="nanoseconds",
    cycle_timer="user-mode cycles",
    elf_machine=183,
    ifunc_relocation=1032,
    debian_name="arm64",
    loader="/lib/ld-linux-aarch64.so.1",
    features_of=lambda info: frozenset(info.get("Features", "").split()),
    model_of=_model,
    known_features=frozenset(_FEATURES.split()),
    recorded_features=("asimd", "sve", "sve2", "dit"),
    virtual_feature=None,
    wanted_features={"dit": "the CPU makes no promise about the time of an instruction"},
    core_kinds={},
    base_features=frozenset({"fp", "asimd"}),
    targets={"aarch64": frozenset()},
    emulated_cpus={"aarch64": "cortex-a53"},  # Armv8.0, so that a later instruction is noticed
    native_flags=("-march=native", "-mcpu=native", "-mtune=native"),
    target_flags=lambda _: ["-march=armv8-a"],
    dispatch_features=frozenset({"asimd", "cpuid", "atomics", "sve", "sve2"}),
    kernels={"umulh": frozenset()},
    decode=_decode,
    max_instruction_bytes=4,
    is_jump=lambda instruction: bool(_JUMPS.fullmatch(instruction.mnemonic)),
    is_branch=lambda mnemonic: bool(_BRANCHES.fullmatch(mnemonic)),
    feature_query=re.compile(r"\tmrs\t\w+, (?:midr|id_aa64|dczid|ctr_)|getauxval"),
    tells_resolvers=True,
    asks_glibc="getauxval",
    # A full product is a mul and a umulh.
    word_product=re.compile(r"^ *(\w+):\t(?:mul|madd|msub|mneg)\tx", re.MULTILINE),
    vector_product=re.compile(r"^ *(\w+):\t[us]?m(?:ul|la|ls)l?2?\t[vz]", re.MULTILINE),
    valgrind=ValgrindPort(
        arch="arm64",
        lacks_kernels=frozenset(),
        lacks="SVE",
        hides="SVE or the CPU's model",
        tracer_hides="SVE or the CPU's model",
        # OpenSSL takes its NEON multiplication on two models, and no variable can ask for it.
        lacks_any_of=lambda features: not features.isdisjoint({"sve", "cpuid"}),
        native_environment=lambda _: {},
        has_false_access=lambda _: False,
        has_false_branch=lambda it: bool(_EXCLUSIVE_STORES.fullmatch(it.mnemonic)),
        runs_go=False,  # Go stores x29 below the stack pointer, which memcheck does not allow.
        request=ClientRequest(
            bytes.fromhex("8c0dcc93 8c35cc93 8ccdcc93 8cf5cc93 4a010aaa"), "x4", "x3"
        ),
        options=(
            # A tool's own stores between a real ldxr and its stxr can make the pair fail for ever.
            "--sim-hints=fallback-llsc",
            # Otherwise what a jump's target does is blamed on the jump.
            "--vex-guest-chase=no",
        ),
    ),
)
