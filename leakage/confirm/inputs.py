"""Generates the inputs that a search tries, the most promising first."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ctexp.harness.findings import EarlierCall, Witness
from ctexp.harness.numbers import ones, seeded
from ctexp.harness.operands import Operands
from ctexp.harness.terms import SECRETS, Secret
from ctexp.leakage.confirm.watcher import Call
from ctexp.leakage.prove.scope import Scope


@dataclass(frozen=True)
class Setting:
    """Everything that two compared runs have in common, which is all but the secret's value."""

    reference: Operands
    others: tuple[Operands, ...] = ()  # calls that are made first, each on a context of its own
    # Earlier calls with the input itself. Each is True if the next call reuses its context.
    earlier: tuple[bool, ...] = ()
    # By how many bytes the stack, the heap and the arguments are moved in their pages.
    shift: int = 0

    def calls(self, operands: Operands) -> list[Call]:
        is_new = [True, *(not is_same for is_same in self.earlier)]
        return [*map(Call, self.others), *(Call(operands, each) for each in is_new)]

    def _earlier_calls(self) -> list[EarlierCall]:
        own = [(self.reference, None, is_same) for is_same in self.earlier]
        calls = [*((each, each.in_hex(), False) for each in self.others), *own]
        return [
            EarlierCall(bits=it.bits, exponent_bits=it.exponent_bits, operands=its, same_context=on)
            for it, its, on in calls
        ]

    def witness(self, first: Operands, second: Operands, did: list[str], visit: int) -> Witness:
        return Witness(
            bits=first.bits,
            exponent_bits=first.exponent_bits,
            inputs=[first.in_hex(), second.in_hex()],
            earlier=self._earlier_calls() or None,
            did=did,
            visit=visit,
        )


def _operands(scope: Scope, bits: int, length: int, lanes: int) -> Operands:
    def values(name: Secret, bits: int) -> tuple[int, ...]:
        return tuple(scope.value(name, bits, lane) for lane in range(lanes))

    numbers = values("modulus", bits), values("base", bits), values("exponent", length)
    return Operands(bits, length, *numbers)


def usual(scope: Scope, length: int, lanes: int) -> Setting:
    """Returns a setting with the operands that the proof fixed, and random ones for the others."""
    others = tuple(_operands(scope, bits, length, lanes) for bits in scope.other_bits)
    return Setting(_operands(scope, scope.bits, length, lanes), others)


def after_other_calls(setting: Setting) -> list[Setting]:
    return [replace(setting, earlier=(is_same,)) for is_same in (True, False)]


def _having(operands: Operands, name: Secret, values: Sequence[int]) -> Iterator[Operands]:
    """Yields the operands with new values for one of them, if each base stays below its modulus."""
    changed = operands.having(name, tuple(values))
    if all(base < modulus for base, modulus in zip(changed.base, changed.modulus, strict=True)):
        yield changed


def _extremes(operands: Operands, name: Secret) -> Iterator[Operands]:
    each_lane = [operands.operand(name).extremes(modulus).values() for modulus in operands.modulus]
    for values in zip(*each_lane, strict=True):
        yield from _having(operands, name, values)


def with_extreme_operands(setting: Setting, secret: Secret) -> Iterator[Setting]:
    """Yields settings in which one of the other operands has an extreme value.

    A site may depend on the secret only if another operand is 1, for example.
    """
    reference = setting.reference
    for name in (name for name in SECRETS if name != secret):
        small = {"exponent": [1], "base": [2], "modulus": []}[name]
        changed = [it for n in small for it in _having(reference, name, [n] * len(reference.base))]
        yield from (
            replace(setting, reference=it) for it in (*changed, *_extremes(reference, name))
        )


def neighbours(operands: Operands, secret: Secret) -> Iterator[Operands]:
    """Yields the operands with one bit of the secret flipped: the middle, highest, then lowest."""
    bits = operands.operand(secret).secret_bits
    for bit in dict.fromkeys((bits[len(bits) // 2], bits[-1], bits[0])):
        yield from _having(operands, secret, operands.flipped(secret, bit).values(secret))


def candidates(reference: Operands, secret: Secret, seed: int) -> Iterator[Operands]:
    """Yields operands with other values of the secret, without end. Some may come twice."""
    rng, operand = seeded("confirm", seed, reference.in_hex()), reference.operand(secret)

    def each(change: Callable[[int], int]) -> Iterator[Operands]:
        return _having(reference, secret, [*map(change, reference.values(secret))])

    def drawn() -> Iterator[Operands]:
        return each(lambda _: operand.typical(rng.getrandbits(operand.bits)))

    near = neighbours(reference, secret)
    yield from itertools.islice(near, 1)
    yield from each(lambda value: operand.typical(~value))
    yield from drawn()
    yield from each(lambda value: operand.valid(value & ones(operand.bits // 2)))
    yield from itertools.chain(_extremes(reference, secret), near)
    each_lane = [operand.edge_values(rng, modulus) for modulus in reference.modulus]
    for name in each_lane[0]:
        yield from _having(
            reference, secret, [it.get(name, each_lane[0][name]) for it in each_lane]
        )
    while True:
        yield from drawn()
        yield reference  # This keeps `next` from hanging if the ABI allows no other value.
