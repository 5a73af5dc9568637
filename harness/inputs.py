"""The cases of `check`: edge values and random ones, combined."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from ctexp.harness.numbers import MAX_EXPONENT_BITS, limbs, ones, seeded
from ctexp.harness.operands import as_modulus, bases, exponents, moduli

_SHORT_LENGTHS = (*range(3, 18), 31, 32, 33, 63, 64, 65)
# The usual lengths of Diffie-Hellman and DSA exponents, and those next to two limb boundaries.
_COMMON_LENGTHS = (127, 128, 129, 160, 224, 255, 256, 257, 384, 512)
_RANDOM_MODULI = 4

# How many limb multiplications to spend on long exponents, for each modulus. The limit is the speed
# of Python's pow, which computes the expected results.
_LONG_WORK = 1 << 22
_HUGE_WORK = 1 << 25


@dataclass(frozen=True)
class Case:
    name: str
    base: int
    exponent: int
    exponent_bits: int
    expected: int


@dataclass(frozen=True)
class Suite:
    """Cases that share one modulus, and so one context."""

    modulus: int
    cases: Sequence[Case]


def shortened(suites: Sequence[Suite], limit: int | None) -> Sequence[Suite]:
    """Keeps the low bits of each exponent that is longer than an implementation takes."""

    def fitted(case: Case, modulus: int) -> Case:
        if limit is None or case.exponent_bits <= limit:
            return case
        exponent = case.exponent & ones(limit)
        name = f"{case.name}, cut to {limit} bits"
        return Case(name, case.base, exponent, limit, pow(case.base, exponent, modulus))

    if limit is None:
        return suites
    return [Suite(s.modulus, [fitted(case, s.modulus) for case in s.cases]) for s in suites]


def other_lengths(bits: int) -> list[int]:
    """Returns exponent lengths, other than the modulus's, at which code may take another path."""
    return [1, 8, 32, 128, 160, 256, *([bits // 2, bits + 67] if bits <= 1024 else [])]


def _long_lengths(bits: int, index: int) -> list[int]:
    """Returns the lengths of the long exponents for modulus number `index`.

    Larger sizes get fewer, because each costs more.
    """
    work = limbs(bits) ** 2 * bits
    unusual = [bits + 1, bits - 1, 2 * bits, bits + 64, 64 * limbs(bits), bits // 2 + 1]
    if work > _HUGE_WORK:
        return [[bits], [bits + 1], [bits]][index] if index < 3 else []
    if work > _LONG_WORK:
        return [unusual[index // 3 % len(unusual)] if index % 3 == 2 else bits]
    count = min(_LONG_WORK // work, 28)
    lengths = [bits] * count + [unusual[(index + i) % len(unusual)] for i in range(count // 5 + 1)]
    return lengths + [MAX_EXPONENT_BITS] * (index == 0)


def _suite(
    rng: random.Random, index: int, name: str, modulus: int, long_lengths: list[int]
) -> Suite:
    named_bases = list(bases(rng, modulus).items())
    cases = []

    def add(base_index: int, length: int, exponent_name: str, exponent: int) -> None:
        # Starting each suite at another base gives lanes different kinds of input in one call.
        base_name, base = named_bases[(index + base_index) % len(named_bases)]
        label = f"modulus {name}, base {base_name}, {length}-bit exponent {exponent_name}"
        cases.append(Case(label, base, exponent, length, pow(base, exponent, modulus)))

    def add_pattern(base_index: int, length: int, pattern: int) -> None:
        choices = list(exponents(rng, length).items())
        add(base_index, length, *choices[pattern % len(choices)])

    for i in range(len(named_bases)):
        add(i, 2, "2", 2)
        small = (i + 2 * index) % 4
        add(i, 1 if small < 2 else 2, str(small), small)
        add_pattern(i, _SHORT_LENGTHS[(i + 5 * index) % len(_SHORT_LENGTHS)], 0)
    add(-index, 1, "0", 0)  # 0^0
    for pattern in range(len(exponents(rng, 1))):
        add_pattern(rng.randrange(len(named_bases)), (64, 130)[index % 2], pattern)
    uniform = [base_name for base_name, _ in named_bases].index("uniform") - index
    add_pattern(uniform, _COMMON_LENGTHS[index % len(_COMMON_LENGTHS)], 0)
    add_pattern(uniform, rng.randrange(18, 512), 0)
    for i, length in enumerate(long_lengths):
        # A special base would hide what a special exponent does, so they take turns.
        if (i + index) % 2:
            add_pattern(i // 2 * 3, length, 0)
        else:
            add_pattern(uniform, length, (i + index) // 2)
    return Suite(modulus, cases)


def suites(bits: int, seed: int) -> list[Suite]:
    rng = seeded("check", bits, seed)
    named = list(moduli(rng, bits).items())
    named += [("random", as_modulus(rng.getrandbits(bits), bits)) for _ in range(_RANDOM_MODULI)]
    return [_suite(rng, i, *each, _long_lengths(bits, i)) for i, each in enumerate(named)]


def suites_of_length(bits: int, seed: int, length: int) -> list[Suite]:
    """Returns cases with exponents of that length, for one random modulus and base.

    It takes as many kinds of exponent as fit into _LONG_WORK.
    """
    rng = seeded("check a length", bits, length, seed)
    modulus = as_modulus(rng.getrandbits(bits), bits)
    base, count = rng.randrange(modulus), max(1, _LONG_WORK // (limbs(bits) ** 2 * length))
    cases = [
        Case(f"{length}-bit exponent {name}", base, exponent, length, pow(base, exponent, modulus))
        for name, exponent in list(exponents(rng, length).items())[:count]
    ]
    return [Suite(modulus, cases)]


def brief_suites(bits: int, seed: int) -> list[Suite]:
    """Returns two suites: a random modulus with one full-length exponent, and an all-ones one."""
    rng = seeded("brief check", bits, seed)
    drawn = as_modulus(rng.getrandbits(bits), bits)
    return [_suite(rng, 0, "random", drawn, [bits]), _suite(rng, 1, "all ones", ones(bits), [])]
