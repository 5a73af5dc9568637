"""Cases whose right result takes two multiplications to compute, however long the exponent is.

Python's `pow` needs seconds for one long exponent at a large size. Here the modulus is m = k c,
where k divides c, so c^2 = 0 mod m. By the binomial theorem (1 + a c)^e is then 1 + e a c. With k
and a random and half as long as m, every power fills all limbs, and the result depends on every
bit of the exponent.
"""

import random
from collections.abc import Iterator, Sequence

from ctexp.harness.inputs import Case, Suite
from ctexp.harness.numbers import limbs, seeded
from ctexp.harness.operands import as_modulus

_POW_BITS = 256  # up to which `pow` is quick, so that the modulus needs no special form
_COFACTOR_BITS = 64  # of c / k, which sets the leading bits of the modulus
_CHEAP_LIMBS = 16

# The six leading bits of a modulus. Sums overflow if it is high, and the estimate of a quotient is
# worst if it is low.
_LEADING = {"high": (63,), "low": (32,), "middle": range(33, 63)}


def _factors(rng: random.Random, bits: int, leading: int) -> tuple[int, int]:
    """Returns k and c. At a small size k is 1."""
    low, high = leading << bits >> 6, (leading + 1) << bits >> 6
    if bits <= _POW_BITS:
        return 1, as_modulus(rng.randrange(low, max(high, low + 1)), bits)
    k = as_modulus(rng.getrandbits(bits), (bits - _COFACTOR_BITS) // 2)
    square = k * k
    return k, k * (rng.randrange(low // square + 1, high // square) | 1)


def _case(rng: random.Random, name: str, k: int, c: int, length: int) -> Case:
    modulus, exponent = k * c, rng.getrandbits(length) | 1 << (length - 1)
    if k == 1:
        base = rng.randrange(modulus)
        power = pow(base, exponent, modulus)
    else:
        a, sign = rng.randrange(1, k), rng.choice((1, -1))
        base = sign * (1 + a * c) % modulus
        power = sign ** (exponent & 1) * (1 + exponent * a % k * c) % modulus
    label = f"a {name} modulus, a full-size base and a random {length}-bit exponent"
    return Case(label, base, exponent, length, power)


def suites(bits: int, seed: int, lengths: Sequence[int], lanes: int = 2) -> Iterator[Suite]:
    """Yields a suite for each kind of modulus, with a case for each exponent length.

    A small size gets all three kinds. A larger one gets two, or one if there is one lane. Fewer
    lanes or lengths only leave cases out, and change none of the others.
    """
    names = ["low", "high", "middle"] if bits % 64 == 1 else ["high", "low", "middle"]
    for name in names if limbs(bits) <= _CHEAP_LIMBS else names[: min(lanes, 2)]:
        rng = seeded("squares", bits, seed, name)
        k, c = _factors(rng, bits, rng.choice(_LEADING[name]))
        cases = [_case(seeded(bits, seed, name, each), name, k, c, each) for each in lengths]
        yield Suite(k * c, cases)
