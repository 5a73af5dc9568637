"""The edge values to try for an operand that a proof could not leave unknown."""

import functools
import itertools
from collections.abc import Collection
from dataclasses import dataclass

from ctexp.harness import operands
from ctexp.harness.numbers import ones, seeded
from ctexp.harness.terms import Secret

_GUARD_BITS = 64

# Each standard Diffie-Hellman prime has a limb of ones at either end. Between them lie the leading
# bits of pi or e, plus the offset that its RFC gives for that size.
_OFFSETS = {
    "of RFC 2409": {768: 149686, 1024: 129093},
    "of RFC 3526": {
        1536: 741804,
        2048: 124476,
        3072: 1690314,
        4096: 240904,
        6144: 929484,
        8192: 4743158,
    },
    "of RFC 7919": {2048: 560316, 3072: 2625351, 4096: 5736041, 6144: 15705020, 8192: 10965728},
}


def _e(one: int) -> int:
    """Returns e in fixed point, in which `one` stands for 1."""
    terms = itertools.accumulate(itertools.count(1), lambda term, k: term // k, initial=one)
    return sum(itertools.takewhile(bool, terms))


def _pi(one: int) -> int:
    """Returns pi in the same fixed point, by Euler's series 2 (1 + 1/3 + (1 2)/(3 5) + ...)."""
    counts = itertools.count(1)
    terms = itertools.accumulate(counts, lambda term, k: term * k // (2 * k + 1), initial=2 * one)
    return sum(itertools.takewhile(bool, terms))


def group_primes(bits: int) -> dict[str, int]:
    """Returns the standard Diffie-Hellman moduli of that size, by name."""
    primes = {}
    for name, offsets in _OFFSETS.items():
        if bits in offsets:
            digits = (_e if name == "of RFC 7919" else _pi)(1 << bits - 130 + _GUARD_BITS)
            middle = (digits >> _GUARD_BITS) + offsets[bits]
            primes[name] = ones(bits) - (1 << bits - 64) + (middle << 64)
    return primes


@functools.lru_cache(maxsize=64)
def _named(operand: Secret, bits: int, seed: int) -> dict[str, int]:
    rng = seeded("prove", operand, bits, seed)
    if operand == "modulus":
        return group_primes(bits) | operands.moduli(rng, bits)
    return operands.exponents(rng, bits)


@functools.lru_cache(maxsize=64)
def _bases(modulus: int, seed: int) -> dict[str, int]:
    return operands.bases(seeded("prove", "base", seed), modulus)


@dataclass(frozen=True)
class Choice:
    """The values of the fixed operands. None stands for a random value.

    Values are given by name, such as "m-1", so that one choice can be used at any size.
    """

    base: str | int | None = None
    modulus: str | None = None
    exponent: str | None = None

    def __str__(self) -> str:
        named = vars(self).items()
        return " and ".join(f"{operand} {name}" for operand, name in named if name is not None)

    @property
    def operands(self) -> set[str]:
        return {operand for operand, name in vars(self).items() if name is not None}

    def base_for(self, modulus: int, seed: int) -> int:
        assert self.base is not None
        if isinstance(self.base, int):
            return self.base % modulus
        return _bases(modulus, seed)[self.base]

    def value(self, operand: Secret, bits: int, seed: int) -> int | None:
        """Returns the chosen modulus or exponent, or None if this size has no such value."""
        name = {"modulus": self.modulus, "exponent": self.exponent}.get(operand)
        return _named(operand, bits, seed).get(name) if name else None


RANDOM, GENERATOR = Choice(), Choice(base=2)


def choices(fixed: Collection[Secret], bits: int, seed: int) -> tuple[list[Choice], list[Choice]]:
    """Returns two lists of choices for the `fixed` operands.

    The first has those that code may treat specially at just one size, such as a standard prime.
    The second has the others, which the search tries at a small size first.
    """
    generator = GENERATOR.base if "base" in fixed else None
    likely: list[Choice] = []
    others: list[Choice] = []
    if "base" in fixed:
        others += [Choice(base) for base in (2, 3, 0, 1)]
    if "modulus" in fixed:
        primes = list(group_primes(bits))
        likely += [Choice(generator, name) for name in primes]
        moduli = (name for name in _named("modulus", bits, seed) if name not in primes)
        others += [Choice(generator, name) for name in moduli]
    if "base" in fixed and "modulus" in fixed:  # an unknown modulus may lie below such a base
        likely.append(Choice("m-1"))
        others += [Choice(name) for name in _bases(ones(bits), seed) if not name.isdigit()]
    if "exponent" in fixed:
        others += [Choice(exponent=name) for name in _named("exponent", bits, seed)]
    return likely, others
