"""Python integers as the ABI's limb arrays."""

import functools
import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

MIN_BITS = 2
MAX_BITS = 16384
MAX_EXPONENT_BITS = 2 * MAX_BITS

_SMALL_FACTOR_LIMIT = 2000


def limbs(bits: int) -> int:
    return (bits + 63) // 64


def ones(bits: int) -> int:
    return (1 << bits) - 1


def pack(numbers: Iterable[int], bits: int) -> bytes:
    return b"".join(number.to_bytes(8 * limbs(bits), "little") for number in numbers)


def unpack(data: bytes, bits: int) -> list[int]:
    size = 8 * limbs(bits)
    return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]


def seeded(*purpose: object) -> random.Random:
    """A generator that depends on its arguments alone, so that one cell can be repeated."""
    return random.Random(repr(purpose))


def as_modulus(pattern: int, bits: int) -> int:
    return pattern & ones(bits) | 1 << (bits - 1) | 1


@functools.lru_cache(maxsize=1024)
def _power(base: int, exponent: int, modulus: int) -> int:
    return pow(base, exponent, modulus)


@dataclass(frozen=True)
class Operands:
    """One call: a number for each lane."""

    bits: int
    exponent_bits: int
    modulus: Sequence[int]
    base: Sequence[int]
    exponent: Sequence[int]

    def encode(self) -> bytes:
        """The form that `operands_read` in harness/native/driver.c takes."""
        return (
            pack([self.exponent_bits], 64)
            + pack([*self.modulus, *self.base], self.bits)
            + pack(self.exponent, self.exponent_bits)
        )

    def gives(self, result: bytes) -> bool:
        expected = map(_power, self.base, self.exponent, self.modulus)
        return result == pack(expected, self.bits)


def _rsa_like_modulus(rng: random.Random, bits: int) -> int:
    """Has no small factor, which would send some algorithms down a path that RSA never takes."""
    small_factors = math.factorial(min(_SMALL_FACTOR_LIMIT, 1 << bits // 2))
    while math.gcd(modulus := as_modulus(rng.getrandbits(bits), bits), small_factors) != 1:
        pass
    return modulus


def random_operands(rng: random.Random, bits: int, lanes: int, exponent_bits: int) -> Operands:
    """Full-length exponents, and bases that are below every modulus of the size."""
    moduli, bases, exponents = [], [], []
    for _ in range(lanes):
        moduli.append(_rsa_like_modulus(rng, bits))
        bases.append(rng.getrandbits(bits - 1))
        exponents.append(rng.getrandbits(exponent_bits) | 1 << (exponent_bits - 1))
    return Operands(bits, exponent_bits, moduli, bases, exponents)
