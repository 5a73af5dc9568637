"""Lists the carries of the arithmetic in C, and puts a switchable fault into each."""

import re
from dataclasses import dataclass

from ctexp.scripts.mutants.mutant import Fault, Switched


@dataclass(frozen=True)
class Carry:
    """`code` occurs once in the source. Braces mark the expression that `faulty` replaces."""

    code: str
    faulty: str = "0"
    fault: Fault = "dropped"


def _late(code: str, faulty: str) -> Carry:
    return Carry(code, faulty, "late")


SITES = {
    "limbs.c": [
        Carry("(double_limb)a - b - {*borrow};"),
        _late("*borrow = {(limb)(difference >> LIMB_BITS) & 1};", "a < b"),
        Carry("a[i] + b[i] + {carry};"),
        _late(
            "carry = {(limb)(sum >> LIMB_BITS)};\n    }\n    /* The mask",
            "(limb)((sum - carry) >> LIMB_BITS)",
        ),
        Carry("too_large = {carry} |"),
        Carry("carry | ({limbs_less(a, m, n) ^ 1})"),
        Carry("factor + r[i] + {carry};"),
        _late(
            "carry = {(limb)(sum >> LIMB_BITS)};\n    }\n    return carry;\n}\n\nvoid",
            "(limb)((sum - carry) >> LIMB_BITS)",
        ),
    ],
    "amm_portable.c": [
        Carry("sum->estimate += {highest_32_bits(product)};"),
        Carry("0, {SLACK}"),
        Carry("sum.estimate *= {2};", "1"),
        Carry("limb top = {(sum->estimate - highest_32_bits(sum->low)) >> 32};"),
        Carry("top << LIMB_BITS | {(limb)(sum->low >> LIMB_BITS)};"),
        Carry("sum.low += {carry};", "(limb)carry"),
        Carry("carry = {(limb)(sum < term)} +"),
        _late("+ ({total < carry});", "0"),
        Carry("ct_mask_from_bit({above})"),
        Carry("too_large = {above} |"),
    ],
    "interleaved.c": [
        Carry("s[j] + {(limb)(with_b >> LIMB_BITS)};"),
        Carry("(limb)with_b + {(limb)(with_n >> LIMB_BITS)};"),
        Carry("highest = ({with_b >> LIMB_BITS})"),
        Carry("+ ({with_n >> LIMB_BITS}) + top"),
        Carry("LIMB_BITS) + {top};"),
        _late("top = {(limb)(highest >> LIMB_BITS)};", "(limb)((highest - top) >> LIMB_BITS)"),
        Carry("borrow & ~{top}"),
    ],
    "combined.c": [
        Carry("t[i] + {carry};"),
        _late("carry = {(limb)(sum >> LIMB_BITS)};", "(limb)((sum - carry) >> LIMB_BITS)"),
    ],
    "folding.c": [
        Carry("x[n] + {carry};"),
        Carry("(4 * {cf1} +"),
        Carry("2 * {cf2} +"),
        Carry("+ {cf3}) & 7"),
        Carry("ct_mask_from_bit({carry})"),
        Carry("limbs_reduce_once(entry, entry, {carry},"),
    ],
    "fma/digits.c": [
        Carry("limb digit = {carry} +"),
        _late("carry = {(digit + half) >> width};", "(digit - carry + half) >> width"),
        Carry("carry = {carry >> width};"),
    ],
    "fma/window.c": [
        Carry(
            "z[n] += {limbs_add_multiple(z, c->moduli[lane], n, (limb)1 << 61)};",
            "(limbs_add_multiple(z, c->moduli[lane], n, (limb)1 << 61), 0)",
        ),
    ],
    "madd52/digits.c": [
        Carry("*carry = {(limb)(raised >> LIMB_BITS)} +"),
        Carry("+ ({low >> DIGIT_BITS});"),
        Carry("a[i * SLICES] + {carry},"),
        Carry("SLICES] = {carry};"),
    ],
    "fma/engine.h": [
        Carry(
            "limb above = {limbs_add_multiple(z, m, n, z[0] * k0)};",
            "(limbs_add_multiple(z, m, n, z[0] * k0), 0)",
        ),
        Carry("limbs_reduce_once(r, z + 1, {carry},"),
    ],
    "ifma/digits.c": [
        Carry("digit_of(vec_add(a[i], b[i]), {&running})", "&(vec){0}"),
        Carry("vec running = {*carry};", "vec_all(0)"),
        Carry("*carry = {running};", "vec_all(0)"),
        Carry("digit_of(r[i], {&carry})", "&(vec){0}"),
        Carry("m[i]), {&borrow})", "&(vec){0}"),
        Carry("was_below)), {&carry})", "&(vec){0}"),
    ],
}


def switched(name: str, text: str, only: str) -> Switched:
    result, edits = Switched(), []
    for site in (each for each in SITES[name] if re.match(only, each.code)):
        before, _, rest = site.code.partition("{")
        right, _, after = rest.partition("}")
        if text.count(before + right + after) != 1:
            raise ValueError(f"{name} does not have this exactly once: {site.code}")
        start = text.index(before + right + after) + len(before)
        line = text.count("\n", 0, start) + 1
        switch = result.add(f"{name}:{line}", right, site.fault)
        edits.append((start, len(right), f"({switch} ? ({right}) : ({site.faulty}))"))
    for start, length, choice in sorted(edits, reverse=True):
        text = text[:start] + choice + text[start + length :]
    switches = (f"volatile unsigned char {each.switch} = 1;\n" for each in result.mutants)
    result.text = "".join(switches) + text
    return result
