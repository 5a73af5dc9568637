"""Two-prime RSA keys: made from a seed, or recovered from a vector's exponents."""

import functools
import math
from dataclasses import dataclass

from ctexp.harness.numbers import ones, seeded
from ctexp.harness.primes import is_prime, prime_between

PUBLIC_EXPONENT = 65537
MIN_BITS = 64


@dataclass(frozen=True)
class RsaKey:
    p: int
    q: int
    e: int
    d: int

    @property
    def n(self) -> int:
        return self.p * self.q

    def numbers(self) -> list[int]:
        """In the order of key.h."""
        halves = [self.d % (self.p - 1), self.d % (self.q - 1)]
        return [self.p, self.q, *halves, pow(self.q, -1, self.p), self.n, self.e, self.d]


@functools.cache
def generate(bits: int, seed: int) -> RsaKey:
    rng = seeded("rsa", bits, seed)
    while True:
        # With their top two bits set, the primes' product has all its bits.
        p, q = (prime_between(rng, 3 << (b - 2), ones(b)) for b in ((bits + 1) // 2, bits // 2))
        order = math.lcm(p - 1, q - 1)
        if p != q and order % PUBLIC_EXPONENT:
            return RsaKey(p, q, PUBLIC_EXPONENT, pow(PUBLIC_EXPONENT, -1, order))


def recover(n: int, e: int, d: int) -> RsaKey | None:
    """Factors n through a square root of 1 (Miller, 1976). None unless it has two primes."""
    multiple = e * d - 1  # of the group's order
    if multiple <= 0:
        return None
    twos = (multiple & -multiple).bit_length() - 1
    for base in range(2, 42):
        root = pow(base, multiple >> twos, n)
        for _ in range(twos):
            if 1 < (p := math.gcd(root - 1, n)) < n:
                q = n // p
                return RsaKey(p, q, e, d) if p != q and is_prime(p) and is_prime(q) else None
            root = root * root % n
    return None
