"""What a package needs to know about x86-64. cpu.h has the functions that `condition` calls."""

import re

from ctexp.harness.machine.x86_64 import X86_64
from ctexp.leakage.prove.x86_64.features import cpuid_answers, enabled_state

ANY_CPU: list[str] = []  # options with which the assembler accepts every instruction

# Instructions that any build may contain. An old CPU runs tzcnt as bsf and endbr64 as nop, so
# compilers use them everywhere. With the other two, ctexp_erase.h clears the registers of AVX-512,
# but only after XGETBV has shown that they exist.
HARMLESS = re.compile(r"(tzcnt|endbr64).*|vmovd +%ecx,%xmm(1[6-9]|[23]\d)|kmovw +%ecx,%k\d")
ASKS_CPU = re.compile(r"\t(cpuid|xgetbv)")


def condition(features: frozenset[str]) -> str:
    """Returns a C expression that is true if code with these features can run.

    The CPU must have them, and the system must save their registers. XGETBV comes last, since it is
    illegal unless CPUID shows OSXSAVE.
    """
    wanted = cpuid_answers(features).items()
    tests = [f"cpuid_has({a:#x}, {b}, {c}, {bits:#x})" for (a, b, c), bits in wanted if bits]
    tests += [f"system_saves({enabled_state(features):#x})"] if "xsave" in features else []
    return " && ".join(tests) or "true"


def assembler_options(features: frozenset[str]) -> list[str]:
    """Returns the options that make GNU as refuse instructions that such a CPU lacks.

    The assembler has no switch for lahf and sahf.
    """
    _, *extensions = (flag.removeprefix("-m") for flag in X86_64.target_flags(features))
    return ["+".join(["-march=generic64", *(each for each in extensions if each != "sahf")])]
