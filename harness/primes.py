"""Primes for test keys. They are seeded, so they protect nothing."""

import math
import random

_WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41)
_SIEVE_LIMIT = 5000
_SMALL_FACTORS = math.lcm(*range(2, _SIEVE_LIMIT))


def is_prime(n: int) -> bool:
    """Miller-Rabin. These witnesses prove it below 2^81, and leave no practical doubt above."""
    if n < 2 or any(n % witness == 0 for witness in _WITNESSES):
        return n in _WITNESSES
    if n > _SIEVE_LIMIT and math.gcd(n, _SMALL_FACTORS) != 1:
        return False
    twos = ((n - 1) & (1 - n)).bit_length() - 1
    for witness in _WITNESSES:
        first = pow(witness, (n - 1) >> twos, n)
        if first != 1 and all(pow(first, 1 << i, n) != n - 1 for i in range(twos)):
            return False
    return True


def prime_between(rng: random.Random, low: int, high: int) -> int:
    """Returns an odd prime. The range must hold one."""
    while not is_prime(candidate := rng.randrange(low | 1, high + 1, 2)):
        pass
    return candidate
