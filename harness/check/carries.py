"""Inputs that are built to make carries run far, or appear where random numbers have none.

A carry that crosses a whole limb has a chance of 2^-64 in random numbers. Here the modulus and the
number that the kernel squares are both made of runs of equal bits, so their products and quotients
have long runs too. A kernel sees the base times Montgomery's R, so the base is the wanted number
divided by the R of one of the usual radices.
"""

import math
import random
from collections.abc import Callable

from ctexp.harness.inputs import Case, Suite
from ctexp.harness.numbers import limbs, ones, seeded
from ctexp.harness.operands import as_modulus

# Whole words, IFMA's digits, and the reduced radices of vector code and of portable libraries.
_OTHER_WIDTHS = (52, 29, 52, 28, 32, 52, 29, 31, 60, 26, 52, 15, 30, 27, 62, 58)
_WHOLE_WORDS = (32, 64)
_BLOCK_BITS = 512  # eight limbs, which is what the registers hold
_MAX_SATURATED_BITS = 2048  # Above this, `pow` takes too long for a full-length exponent.
_COMMON_SUITES = 128  # Later suites also use the values of R that few algorithms have.
_FACTORS = (1, 2, 3, 1 << 32, 1 << 63)  # The limbs of a sparse number are these, or random.
_SPARE_BITS = 2  # a reduced radix has R > 4 m, to save the final subtraction

# Each is an exponent and its length. For these, a window and a ladder both square the base itself.
_EXPONENTS = ((2, 2), (2, 2), (3, 2), (2, 2), (1, 1), (2, 2), (3, 2), (4, 3))

# A pattern draws a number, given its size in bits and the width of a digit.
_Pattern = Callable[[random.Random, int, int], int]


def _join(digits: list[int], width: int) -> int:
    return sum(digit << (width * i) for i, digit in enumerate(digits))


def _runs(rng: random.Random, bits: int, width: int) -> int:
    """Draws a few runs of equal bits, which end anywhere or between bytes, digits or blocks."""
    grain = rng.choice((1, 8, width // 2, width, width, 4 * width))
    value = ones(bits)
    for _ in range(rng.choice((1, 2, 2, 3, 4, 6, 8))):
        value ^= ones(grain * rng.randrange(bits // grain + 1))
    return value


def _holes(rng: random.Random, bits: int, width: int) -> int:
    """Draws a number that is all ones, except for a few short runs of zeros."""
    value = ones(bits)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(bits) // width * width + rng.choice((0, 0, rng.randrange(width)))
        value &= ~(ones(rng.choice((1, 1, 2, 8, width // 2, width))) << start)
    return value


def _specks(rng: random.Random, bits: int, width: int) -> int:
    return ones(bits) ^ _holes(rng, bits, width)


def _extreme_digits(rng: random.Random, bits: int, width: int) -> int:
    full, half = ones(width), 1 << (width - 1)
    extremes = (0, 0, 1, 2, half - 1, half, half + 1, full - 2, full - 1, full, full, full)
    digits = rng.choices(rng.sample(extremes, rng.randint(2, 6)), k=-(-bits // width))
    return _join(digits, width) & ones(bits)


def _reciprocal_digits(rng: random.Random, bits: int, width: int) -> int:
    """Alternates two digits whose product, once doubled, has a high digit of all ones."""
    product = ones(2 * width - 1)
    drawn = [rng.getrandbits(width) | 1 << (width - 1) for _ in range(8)]
    first = min(drawn, key=lambda digit: product % digit)
    return _join([first, product // first] * (bits // width // 2 + 1), width) & ones(bits)


def _one_random_stretch(rng: random.Random, bits: int, width: int) -> int:
    length = rng.choice((width, 2 * width, rng.randint(1, bits)))
    stretch = rng.getrandbits(length) << (rng.randrange(bits) // width * width)
    return (_runs(rng, bits, width) ^ stretch) & ones(bits)


def _high_ones(rng: random.Random, bits: int, width: int) -> int:
    return ones(bits) ^ rng.getrandbits(min(bits, rng.choice((8, width, bits // 4, bits // 2))))


def _small(rng: random.Random, bits: int, width: int) -> int:
    return rng.getrandbits(min(bits, rng.choice((2, 4, 8, width // 2, width))))


_MODULI: dict[str, _Pattern] = {
    "long runs": _runs,
    "ones with holes": _holes,
    "high ones": _high_ones,
    "extreme digits": _extreme_digits,
    "runs and a random stretch": _one_random_stretch,
}
_VALUES: dict[str, _Pattern] = {
    **_MODULI,
    "a few bits": _specks,
    "a small number": _small,
    "reciprocal digits": _reciprocal_digits,
}


def _inverse_of_power_of_two(power: int, modulus: int) -> int:
    """Returns 2^-power mod m, by Newton's iteration, which is many times faster than `pow`."""
    inverse, right = 1, 1
    while right < power:
        right = min(2 * right, power)
        inverse = inverse * (2 - (modulus & ones(right)) * inverse) & ones(right)
    return (1 + modulus * (-inverse & ones(power))) >> power


def _low_root(square: int, bits: int) -> int:
    """Returns x with x^2 = square mod 2^bits. Requires square = 1 mod 8."""
    inverse_root, right = 1, 3
    while right < bits:
        right = min(2 * right - 2, bits)
        error = 3 - (square & ones(right + 1)) * inverse_root**2 & ones(right + 1)
        inverse_root = inverse_root * (error >> 1) & ones(right)
    return square * inverse_root & ones(bits)


def _patterned(rng: random.Random, modulus: int, width: int) -> tuple[str, int]:
    """Returns a name and a number: a pattern or its negative. The caller reduces it modulo m."""
    name, pattern = rng.choice(list(_VALUES.items()))
    value = pattern(rng, modulus.bit_length(), width)
    if value >= modulus and rng.getrandbits(1):
        value >>= 1
    return (f"m minus {name}", -value) if rng.random() < 0.3 else (name, value)


def _with_quotient(rng: random.Random, modulus: int, width: int) -> tuple[str, int]:
    """Returns a name and an x for which Montgomery's q, with x^2 + q m = 0 mod R, is a pattern."""
    name, pattern = rng.choice(list(_MODULI.items()))
    bits = modulus.bit_length()
    quotient = pattern(rng, bits, width) & ~7 | -modulus & 7
    root = _low_root(-quotient * modulus, bits)
    return f"squaring to a quotient of {name}", min(root, (1 << bits) - root)


def _with_square(rng: random.Random, modulus: int, width: int) -> tuple[str, int]:
    """Returns a name and a number whose square has a pattern in one of its halves."""
    name, pattern = rng.choice(list(_VALUES.items()))
    bits = modulus.bit_length()
    half = pattern(rng, bits, width)
    if rng.getrandbits(1):
        return f"squaring to a high half of {name}", math.isqrt(half << bits) + rng.getrandbits(1)
    root = _low_root(half & ~7 | 1, bits)
    return f"squaring to a low half of {name}", min(root, (1 << bits) - root)


# How to draw each of a suite's eight numbers, and whether the number is meant as the base's
# Montgomery form (True) or as the base itself.
_BASES = (
    *[(_patterned, True)] * 3,
    *[(_with_quotient, True)] * 2,
    (_with_square, True),
    *[(_patterned, False)] * 2,
)


def _case(label: str, base: int, exponent: int, length: int, modulus: int) -> Case:
    return Case(label, base % modulus, exponent, length, pow(base, exponent, modulus))


def _r_bits(bits: int, width: int) -> int:
    spare = 0 if width in _WHOLE_WORDS else _SPARE_BITS
    return -(-(bits + spare) // width) * width


def _rare_r_bits(bits: int, turn: int) -> int:
    """Returns log2 of an unusual R, a different one as `turn` grows. R has fewer limbs than the
    modulus in folding and in half-size products, and more in Walter's method."""
    n = limbs(bits)
    shifts = (-(-n // 4), n + 1, -(-n // 4), -(-n // 2), -(-n // 4), n + 2)
    return 64 * shifts[turn % len(shifts)]


def _digit_suite(rng: random.Random, bits: int, width: int, power: int) -> Suite:
    modulus_name, pattern = rng.choice(list(_MODULI.items()))
    modulus = as_modulus(pattern(rng, bits, width), bits)
    r_inverse = _inverse_of_power_of_two(power, modulus)
    cases = []
    for draw, in_montgomery_form in _BASES:
        name, base = draw(rng, modulus, width)
        if in_montgomery_form:
            name, base = f"{name} over 2^{power}", base * r_inverse
        exponent, length = rng.choice(_EXPONENTS)
        label = f"modulus {modulus_name} in radix 2^{width}, base {name}, exponent {exponent}"
        cases.append(_case(label, base % modulus, exponent, length, modulus))
    return Suite(modulus, cases)


def _block_suite(rng: random.Random, bits: int) -> Suite:
    """Returns cases in which every block of limbs is close to 0 or to all ones.

    Kernels work on such blocks, and some lose a carry only if it crosses a whole block of ones.
    The numbers are sums of very few signed powers of 2^block.
    """
    block = _BLOCK_BITS if bits > _BLOCK_BITS else rng.choice((64, 128, 256))

    def powers(count: int, signs: tuple[int, ...]) -> int:
        return sum(rng.choice(signs) << rng.randrange(0, bits, block) for _ in range(count))

    modulus = as_modulus(powers(rng.choice((1, 1, 2, 3)), (1, -1, -1)), bits)
    power = _r_bits(bits, 64)
    r_inverse = _inverse_of_power_of_two(power, modulus)
    label = f"modulus and base times 2^{power} of a few powers of 2^{block}, exponent 2"
    bases = (powers(1 + i % 2, (1, -1)) * r_inverse % modulus for i in range(len(_BASES)))
    return Suite(modulus, [_case(label, base, 2, 2, modulus) for base in bases])


def _saturated_suite(rng: random.Random, bits: int) -> Suite:
    """Returns cases whose powers are nearly all ones, to overflow sums that delay their carries.

    The exponents have full length, since libraries keep their vector kernels for those.
    """
    modulus, cases = as_modulus(~rng.getrandbits(4), bits), []
    for small in (2, rng.randrange(3, 256)):
        exponent = rng.getrandbits(bits) | 1 << (bits - 1)
        label = f"modulus nearly all ones, base m-{small}, {bits}-bit exponent random"
        cases.append(_case(label, -small, exponent, bits, modulus))
    return Suite(modulus, cases)


def _suite(rng: random.Random, index: int, bits: int) -> Suite:
    turn, kind = divmod(index, 4)
    if index == 0 and bits <= _MAX_SATURATED_BITS:
        return _saturated_suite(rng, bits)
    if kind == 1 and index >= _COMMON_SUITES:
        return _digit_suite(rng, bits, 64, _rare_r_bits(bits, turn))
    if kind == 1:
        return _block_suite(rng, bits)
    width = _OTHER_WIDTHS[turn % len(_OTHER_WIDTHS)] if kind == 3 else 64
    return _digit_suite(rng, bits, width, _r_bits(bits, width))


def carry_suites(bits: int, seed: int, count: int) -> list[Suite]:
    """A larger `count` only adds suites, so a longer run repeats the cases of a shorter one."""
    rng = seeded("carries", bits, seed)
    return [_suite(rng, index, bits) for index in range(count)]


def _sparse_suite(rng: random.Random, bits: int, power: int) -> Suite:
    def terms(count: int) -> int:
        factors = (rng.choice((*_FACTORS, rng.getrandbits(64))) for _ in range(count))
        return sum(rng.choice((f, -f)) << rng.randrange(0, bits, 64) for f in factors)

    modulus, cases = as_modulus(rng.choice((1, -1)) + terms(rng.randint(1, 2)), bits), []
    r_inverse = _inverse_of_power_of_two(power, modulus)
    for _ in _BASES:
        base, exponent = terms(rng.randint(1, 3)) * r_inverse % modulus, rng.randrange(3, 16, 2)
        label = f"modulus and base times 2^{power} of a few signed limbs, exponent {exponent}"
        cases.append(_case(label, base, exponent, 4, modulus))
    return Suite(modulus, cases)


def sparse_suites(bits: int, seed: int, count: int) -> list[Suite]:
    """Returns cases for multiplications, where the others mostly test squarings. The numbers have
    so few non-zero limbs that their small powers still have long runs."""
    rng = seeded("sparse", bits, seed)
    powers = (_rare_r_bits(bits, i // 2) if i % 2 else _r_bits(bits, 64) for i in range(count))
    return [_sparse_suite(rng, bits, power) for power in powers]
