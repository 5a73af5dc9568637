"""For each secret, the fixed values that are timed against random ones.

What a test finds depends on the fixed value, so there are several, each aimed at a known leak.
"""

import random

import numpy as np
from numpy.typing import NDArray

from ctexp.harness.numbers import limbs, pack, seeded
from ctexp.harness.operands import Operand, Operands
from ctexp.harness.rsa.keys import RsaKey, generate
from ctexp.harness.terms import Secret

Limbs = NDArray[np.uint64]

CONTRASTED = ("all ones", "low weight")  # a leak of the weight is twice as large between these
CONTRAST = " against ".join(CONTRASTED)

_FACTOR_BITS = 64  # With small factors, a key is quick to make at any size.


def _as_limbs(numbers: list[int], bits: int) -> Limbs:
    return np.frombuffer(pack(numbers, bits), np.uint64)


def _fixed_values(rng: random.Random, operand: Operand, key: RsaKey) -> dict[str, int]:
    bits, extremes = operand.bits, operand.extremes(key.n)
    if operand.name == "exponent":
        return {
            "low weight": operand.typical(1),
            "all ones": extremes["all ones"],
            "fixed random": operand.typical(rng.getrandbits(bits)),
            "leading zeros": rng.getrandbits(bits // 2) | 1,
        }
    if operand.name == "base":
        # A short result is the signal of the Marvin attack on RSA decryption (Kario, 2023).
        short = key.encrypt(rng.getrandbits(bits // 4) | 2)
        return extremes | {"fixed random": rng.randrange(key.n), "short result": short}
    return {"fixed random": operand.typical(rng.getrandbits(bits))} | extremes


class ClassInputs:
    """Makes the operands of a timing test, in which one secret varies and the rest is fixed."""

    def __init__(
        self, secret: Secret, bits: int, lanes: int, seed: int, length: int | None = None
    ) -> None:
        rng = seeded("dudect", bits, seed)
        keys = [
            generate(rng, bits, max(1, bits // _FACTOR_BITS), length or bits) for _ in range(lanes)
        ]
        self.secret, self.keys = secret, keys
        self.operands = Operands(
            bits=bits,
            exponent_bits=length or bits,
            modulus=[key.n for key in keys],
            base=[rng.getrandbits(bits - 1) for _ in keys],  # below every modulus of the size
            exponent=[key.d for key in keys],
        )
        self.operand = self.operands.operand(secret)
        values = [_fixed_values(rng, self.operand, key) for key in keys]
        self.fixed: dict[str, Limbs] = {
            name: _as_limbs([lane[name] for lane in values], self.operand.bits)
            for name in values[0]
        }

    def random(self, rng: np.random.Generator, count: int) -> Limbs:
        """Returns a random secret for each of `count` calls, as a row with the limbs of all lanes.

        A base is below its modulus, and an exponent has its top bit set.
        """
        bits, moduli = self.operand.bits, self.operands.modulus
        drawn = rng.integers(1 << 64, size=(count, len(moduli), limbs(bits)), dtype=np.uint64)
        if self.secret == "base":
            tops = np.array([m >> 64 * (limbs(bits) - 1) for m in moduli], dtype=np.uint64)
            drawn[:, :, -1] = rng.integers(tops, size=(count, len(moduli)), dtype=np.uint64)
        else:
            least, most = (_as_limbs([self.operand.typical(each)], bits) for each in (0, -1))
            drawn = drawn & most | least
        return drawn.reshape(count, -1)
