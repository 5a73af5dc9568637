"""The prover's instruction rules against this CPU. native/prove_rules.cpp says how."""

import subprocess
from pathlib import Path

import pytest
from conftest import x86_only

from ctexp.harness import host
from ctexp.leakage.prove.programs import link_with_interpreter

pytestmark = [pytest.mark.slow, x86_only]  # the prover must be compiled first

NATIVE = Path(__file__).resolve().parent / "native"

# Some that a run must have compared, so that it cannot pass by comparing nothing.
WITNESSES = {
    "sse2": "add adc sbb neg mul imul div idiv shl sar shld rol bt bsr cmovz setb jle lea push pop "
    "movsq stosb cmpxchg pand paddq pshufd pcmpeqd psrlq movq mulsd cvttsd2si ldmxcsr",
    "adx": "adcx adox",
    "bmi2": "mulx shlx bzhi",
    "avx2": "vpmuludq vpermq vpermd vpblendvb vpmaskmovq vpgatherqq vinserti128 vzeroupper",
    "fma": "vfmadd231pd vfnmadd213sd",
    "avx512bw": "vpternlogq valignq vpermt2q vpcmpuq vpblendmq vmovdqu8 vpscatterdd kmovq kortestw",
    "avx512ifma": "vpmadd52luq vpmadd52huq",
    "avx512_fp16": "vcvtph2pd vcvtsh2si vcvttsh2usi",
}


@pytest.fixture(scope="module")
def compare():
    sources = [NATIVE / "prove_rules.cpp", NATIVE / "prove_processor.cpp"]
    program = link_with_interpreter("prove_rules", sources)

    def run(*arguments):
        """Returns the mistakes, and each mnemonic's number of trials."""
        command = [program, *map(str, arguments)]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        wrong = [line for line in lines.splitlines() if line.startswith("wrong")]
        counts = (line.split() for line in lines.splitlines() if not line.startswith("wrong"))
        return wrong, {mnemonic: int(count) for mnemonic, count in counts}

    return run


@pytest.fixture(scope="module")
def comparison(compare):
    return compare(1, 1_000_000, 10)


def test_no_rule_claims_what_the_cpu_contradicts(comparison):
    assert comparison[0] == []


@pytest.mark.parametrize("feature", WITNESSES)
def test_the_comparison_reaches_each_extension(comparison, feature):
    if feature not in host.cpu_features():
        pytest.skip(f"this CPU lacks {feature}")
    assert [name for name in WITNESSES[feature].split() if not comparison[1].get(name)] == []


@pytest.mark.parametrize(
    ("fault", "mnemonic", "feature"),
    [
        ("sbb-without-borrow", "sbb", "sse2"),
        ("neg-keeps-carry", "neg", "sse2"),
        ("public-product", "mul", "sse2"),
        ("carry-unread", "adc", "sse2"),
        ("no-sticky-flags", "mulsd", "sse2"),
        ("prefetch-unseen", "prefetcht0", "sse2"),
        ("sse-clears-upper-lanes", "pand", "avx"),
        ("mask-ignored", "vpaddq", "avx512bw"),
    ],
)
def test_a_wrong_rule_is_caught(compare, fault, mnemonic, feature):
    if feature not in host.cpu_features():
        pytest.skip(f"this CPU lacks {feature}")
    wrong, _ = compare(1, 200_000, 30, fault, mnemonic)
    assert wrong
