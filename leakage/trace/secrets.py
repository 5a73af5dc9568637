"""The inputs that are traced: a reference, and others that differ from it in one secret."""

import random
from collections.abc import Iterator

from ctexp.harness.numbers import ones
from ctexp.harness.operands import Operands, random_operands
from ctexp.harness.terms import Secret

_RANDOM_SECRETS = 4
# Tried first, for when a call is so long that there is time for only a few.
_FIRST = ("complement", "0", "all ones", "top bit alone", "m-1", "1", "sparse limbs")


def reference(rng: random.Random, bits: int, lanes: int, exponent_bits: int) -> Operands:
    """Returns random operands that stay valid for the ABI whichever secret bit is flipped."""
    operands = random_operands(rng, bits, lanes, exponent_bits)
    top = 1 << (bits - 1)
    return operands.having("base", [rng.randrange(m - top) for m in operands.modulus])


def _named(rng: random.Random, operands: Operands, secret: Secret, lane: int) -> dict[str, int]:
    operand = operands.operand(secret)
    # A base keeps its top bit clear, so that it stays below the modulus.
    mask = ones(operand.bits - 1) if secret == "base" else operand.secret_mask
    complement = operands.values(secret)[lane] ^ mask
    return operand.edge_values(rng, operands.modulus[lane]) | {"complement": complement}


def others(rng: random.Random, operands: Operands, secret: Secret) -> Iterator[Operands]:
    """Yields the operands with other values of the secret, the likeliest to leak first.

    The values are the edge cases of `check`, and random ones.
    """
    lanes = range(len(operands.modulus))

    def draw() -> list[dict[str, int]]:
        return [_named(rng, operands, secret, lane) for lane in lanes]

    def pick(name: str, named: list[dict[str, int]]) -> list[int]:
        return [each.get(name, each["random"]) for each in named]

    named = draw()
    yield operands.having(secret, pick("random", named))
    rest = [name for name in named[0] if name not in (*_FIRST, "random")]
    for name in [name for name in _FIRST if name in named[0]] + rest:
        yield operands.having(secret, pick(name, named))
    for _ in range(_RANDOM_SECRETS):
        yield operands.having(secret, pick("random", draw()))
    if len(lanes) > 1:  # Code may treat a lane that stands out differently.
        for name in _FIRST:
            mixed = [*operands.values(secret)[:-1], pick(name, named)[-1]]
            yield operands.having(secret, mixed)
