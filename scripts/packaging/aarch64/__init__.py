"""What a package needs to know about AArch64, whose one target runs on every CPU."""

import re

ANY_CPU = ["-march=all"]  # options with which the assembler accepts every instruction
HARMLESS = re.compile(r"bti.*|(pac|aut)i[ab]sp|xpaclri")  # hints, which an old CPU runs as nop
ASKS_CPU = re.compile(r"\tmrs\t")


def condition(features: frozenset[str]) -> str:
    """Returns a C expression that is true if the CPU has the features."""
    assert not features, "A target beyond Armv8.0 must ask getauxval(AT_HWCAP)."
    return "true"


def assembler_options(_features: frozenset[str]) -> list[str]:
    """Returns the options that make GNU as refuse instructions that such a CPU lacks."""
    return ["-march=armv8-a"]
