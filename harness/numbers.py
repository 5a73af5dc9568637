"""Python integers as the ABI's limb arrays."""

import random
from collections.abc import Iterable

MIN_BITS = 2
MAX_BITS = 16384
MAX_EXPONENT_BITS = 2 * MAX_BITS
DEFAULT_SEED = 1  # It is fixed so that a baseline does not change when it is renewed.


def limbs(bits: int) -> int:
    return (bits + 63) // 64


def ones(bits: int) -> int:
    return (1 << bits) - 1


def pack(numbers: Iterable[int], bits: int) -> bytes:
    size = 8 * limbs(bits)
    return b"".join([number.to_bytes(size, "little") for number in numbers])


def unpack(data: bytes, bits: int) -> list[int]:
    size = 8 * limbs(bits)
    return [int.from_bytes(data[at : at + size], "little") for at in range(0, len(data), size)]


def seeded(*purpose: object) -> random.Random:
    """Returns a generator that depends only on the arguments, so that a cell can be repeated."""
    return random.Random(repr(purpose))
