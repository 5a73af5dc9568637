"""RSA keys: made from a seed, or recovered from a vector's exponents."""

import math
import random
from dataclasses import dataclass

from ctexp.harness.errors import UnsupportedSize
from ctexp.harness.numbers import ones
from ctexp.harness.operands import Operand
from ctexp.harness.primes import is_prime, prime_between

PUBLIC_EXPONENT = 65537
MIN_BITS = 64

_EXPONENT_ATTEMPTS = 1000


@dataclass(frozen=True)
class RsaKey:
    primes: tuple[int, ...]
    e: int
    d: int

    @property
    def n(self) -> int:
        return math.prod(self.primes)

    def numbers(self) -> list[int]:
        """Returns the key's numbers in the order of key.h. The key must have two primes."""
        p, q = self.primes
        return [p, q, self.d % (p - 1), self.d % (q - 1), pow(q, -1, p), self.n, self.e, self.d]

    def encrypt(self, message: int) -> int:
        """Returns the base whose d-th power is the message. It is quick even if e is long."""
        n = self.n
        parts = (
            pow(message, self.e % (p - 1), p) * pow(n // p, -1, p) * (n // p) for p in self.primes
        )
        return sum(parts) % n


def generate(rng: random.Random, bits: int, count: int = 2, d_bits: int | None = None) -> RsaKey:
    """Returns a key with `count` primes. If given, `d_bits` is d's length. Else e is 65537."""
    sizes = [(bits + index) // count for index in reversed(range(count))]
    while True:
        # Each prime is so close to its limit that the product has all its bits.
        primes = tuple(prime_between(rng, 2**b - 2**b // (2 * count), ones(b)) for b in sizes)
        order = math.lcm(*(p - 1 for p in primes))
        if len(set(primes)) == count and order % PUBLIC_EXPONENT:
            break
    if d_bits is None:
        return RsaKey(primes, PUBLIC_EXPONENT, pow(PUBLIC_EXPONENT, -1, order))
    for _ in range(_EXPONENT_ATTEMPTS):
        if math.gcd(d := Operand("exponent", d_bits).typical(rng.getrandbits(d_bits)), order) == 1:
            return RsaKey(primes, pow(d, -1, order), d)
    raise UnsupportedSize(f"An exponent of {d_bits} bits is too short for an RSA key to time.")


def recover(n: int, e: int, d: int) -> RsaKey | None:
    """Factors n through a square root of 1 (Miller, 1976), and returns the key.

    Returns None unless n is found to be the product of two primes.
    """
    multiple = e * d - 1  # of the group's order
    if multiple <= 0:
        return None
    twos = (multiple & -multiple).bit_length() - 1
    for base in range(2, 42):
        root = pow(base, multiple >> twos, n)
        for _ in range(twos):
            if 1 < (p := math.gcd(root - 1, n)) < n:
                q = n // p
                return RsaKey((p, q), e, d) if p != q and is_prime(p) and is_prime(q) else None
            root = root * root % n
    return None
