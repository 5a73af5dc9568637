"""The operands of an exponentiation: their secret bits, their valid values and their edge values.

Every engine takes them from here, so that all examine the same thing.
"""

import functools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ctexp.harness.numbers import limbs, ones, pack
from ctexp.harness.terms import SECRETS, Secret

_CARRY_LIMBS = (0, 1, 2, 1 << 63, ones(63), ones(64), ones(64), ones(64) - 1, ones(32) << 32)
_SMALL_FACTOR_LIMIT = 2000

_power = functools.lru_cache(maxsize=1024)(pow)


class Operand(NamedTuple):
    """The exponent, the base or the modulus, with its length."""

    name: Secret
    bits: int

    @property
    def secret_bits(self) -> range:
        """The top and the bottom bit of a modulus are always set, and so are public."""
        return range(1, self.bits - 1) if self.name == "modulus" else range(self.bits)

    @property
    def secret_mask(self) -> int:
        return ones(len(self.secret_bits)) << self.secret_bits.start

    def valid(self, pattern: int) -> int:
        """Returns the valid value whose secret bits are those of the pattern."""
        return pattern & self.secret_mask | ones(self.bits) ^ self.secret_mask

    def typical(self, pattern: int) -> int:
        """Like `valid`, but an exponent gets its full length, and a base is below every modulus."""
        top = 1 << (self.bits - 1)
        return pattern % top if self.name == "base" else self.valid(pattern | top)

    def extremes(self, modulus: int) -> dict[str, int]:
        """Returns the least and the greatest values, by name."""
        if self.name == "base":
            return {"0": 0, "1": 1, "m-1": modulus - 1}
        return {"sparse": self.valid(0), "all ones": ones(self.bits)}

    def edge_values(self, rng: random.Random, modulus: int) -> dict[str, int]:
        """Returns the kinds of value that have broken real libraries, and one named "random"."""
        if self.name == "base":
            return bases(rng, modulus)
        return (moduli if self.name == "modulus" else exponents)(rng, self.bits)


@dataclass(frozen=True)
class Operands:
    """The operands of one call. Each has a number for each lane."""

    bits: int
    exponent_bits: int
    modulus: Sequence[int]
    base: Sequence[int]
    exponent: Sequence[int]

    def operand(self, name: Secret) -> Operand:
        return Operand(name, self.exponent_bits if name == "exponent" else self.bits)

    def values(self, name: Secret) -> Sequence[int]:
        return {"modulus": self.modulus, "base": self.base, "exponent": self.exponent}[name]

    def having(self, name: Secret, values: Sequence[int]) -> "Operands":
        change: dict[str, Any] = {name: values}
        return replace(self, **change)

    def flipped(self, name: Secret, bit: int) -> "Operands":
        return self.having(name, [value ^ 1 << bit for value in self.values(name)])

    def in_hex(self) -> dict[str, list[str]]:
        """Returns them in the form that a finding's witness stores."""
        return {name: list(map(hex, self.values(name))) for name in SECRETS}

    def encode(self) -> bytes:
        """Returns them in the form that `operands_read` in harness/native/driver.c takes."""
        return (
            pack([self.exponent_bits], 64)
            + pack([*self.modulus, *self.base], self.bits)
            + pack(self.exponent, self.exponent_bits)
        )

    def gives(self, result: bytes) -> bool:
        expected = map(_power, self.base, self.exponent, self.modulus)
        return result == pack(expected, self.bits)


def as_modulus(pattern: int, bits: int) -> int:
    return Operand("modulus", bits).valid(pattern)


def _rsa_like_modulus(rng: random.Random, bits: int) -> int:
    """Returns a modulus without small factors.

    A small factor would send some algorithms down a path that RSA never takes.
    """
    small_factors = math.factorial(min(_SMALL_FACTOR_LIMIT, 1 << bits // 2))
    while math.gcd(modulus := as_modulus(rng.getrandbits(bits), bits), small_factors) != 1:
        pass
    return modulus


def random_operands(rng: random.Random, bits: int, lanes: int, exponent_bits: int) -> Operands:
    """Returns random operands, each of which is typical in the sense of `Operand.typical`."""
    exponent = Operand("exponent", exponent_bits)

    def lane() -> tuple[int, int, int]:
        modulus, base = _rsa_like_modulus(rng, bits), rng.getrandbits(bits - 1)
        return modulus, base, exponent.typical(rng.getrandbits(exponent_bits))

    return Operands(
        bits, exponent_bits, *map(list, zip(*(lane() for _ in range(lanes)), strict=True))
    )


def _from_limbs(rng: random.Random, bits: int, choices: Sequence[int | None]) -> int:
    """Draws each limb from `choices`, where None stands for a random limb."""
    drawn = [rng.choice(choices) for _ in range(limbs(bits))]
    parts = [rng.getrandbits(64) if limb is None else limb for limb in drawn]
    return sum(limb << (64 * i) for i, limb in enumerate(parts)) & ones(bits)


def patterns(rng: random.Random, bits: int) -> dict[str, int]:
    """Returns numbers below 2^bits, by name, that cause long chains of carries or none at all."""
    return {
        "random": rng.getrandbits(bits),
        "all ones": ones(bits),
        "top bit alone": 1 << (bits - 1),
        "mostly all-ones limbs": _from_limbs(rng, bits, (ones(64), ones(64), ones(64), None)),
        "sparse limbs": _from_limbs(rng, bits, (0, 0, 0, 1, None)),
        "extreme limbs": _from_limbs(rng, bits, _CARRY_LIMBS),
        "zero low half": rng.getrandbits(bits) >> (bits // 2) << (bits // 2),
        "zero high half": rng.getrandbits(bits // 2),
    }


def _odd_multiple(rng: random.Random, factor: int, bits: int) -> int | None:
    """Returns an odd multiple of the odd `factor` with exactly `bits` bits, if there is one."""
    low, high = -(-(1 << (bits - 1)) // factor) | 1, ones(bits) // factor
    return factor * rng.randrange(low, high + 1, 2) if low <= high else None


def moduli(rng: random.Random, bits: int) -> dict[str, int]:
    chosen = {name: as_modulus(value, bits) for name, value in patterns(rng, bits).items()}
    chosen["all-ones low limb"] = as_modulus(rng.getrandbits(bits) | ones(64), bits)
    chosen["all-ones high half"] = as_modulus(~rng.getrandbits(bits // 2), bits)
    for name, factor in (("a multiple of 105", 105), ("a high power of 3", 3 ** (bits * 5 // 9))):
        if multiple := _odd_multiple(rng, factor, bits):
            chosen[name] = multiple
    root = (math.isqrt(rng.randrange(3 << bits >> 2, 1 << bits)) - 1) | 1
    if (root * root).bit_length() == bits:
        chosen["a square"] = root * root
    return chosen


def bases(rng: random.Random, modulus: int) -> dict[str, int]:
    bits = modulus.bit_length()
    r_inverse = pow(2, -64 * limbs(bits), modulus)
    chosen = {
        "0": 0,
        "1": 1,
        "2": 2,
        "m-1": modulus - 1,
        "m-2": modulus - 2,
        "(m+1)/2": (modulus + 1) // 2,
        "one limb": rng.getrandbits(64),
        "sqrt(m)": math.isqrt(modulus),  # its square is 0 when m is a square
        "m/3": modulus // 3,  # its square is 0 when 9 divides m
        "a multiple of 105": 105 * rng.randrange(modulus // 105 + 1),
        "uniform": rng.randrange(modulus),
        "1 in Montgomery form": r_inverse,
        "m-1 in Montgomery form": -r_inverse,
    }
    for name, value in patterns(rng, bits).items():
        chosen[name] = value if value < modulus else value & ones(bits - 1)
    for name in ("all ones", "mostly all-ones limbs", "sparse limbs", "extreme limbs"):
        chosen[f"{name} in Montgomery form"] = chosen[name] * r_inverse
    return {name: value % modulus for name, value in chosen.items()}


def exponents(rng: random.Random, bits: int) -> dict[str, int]:
    return patterns(rng, bits) | {"0": 0, "1": 1, "65537": 65537 & ones(bits)}
