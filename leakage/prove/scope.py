"""The question that the prover is asked."""

import random
from dataclasses import dataclass
from enum import IntEnum

from ctexp.harness.operands import Operand
from ctexp.harness.terms import Secret
from ctexp.leakage.prove.edges import RANDOM, Choice


@dataclass(frozen=True)
class Budget:
    """Limits on a proof. They are counts and not seconds, so load cannot change a verdict."""

    steps: int = 1_000_000_000  # instructions interpreted, and other work counted as such
    paths: int = 200_000  # arms of undecided branches followed
    megabytes: int = 400  # of modelled memory, pending paths and summaries
    # Once a secret branch or a stop has ruled out a proof, going on only looks for more sites.
    steps_after_branch: int = 100_000_000
    steps_after_stop: int = 5_000_000


class Axis(IntEnum):
    """A number that the search varies, to see where the code would take another path."""

    SIZE = 0
    LENGTH = 1
    BASE = 2  # its lowest limb, if it is not secret


@dataclass(frozen=True)
class Scope:
    """What one proof is about."""

    bits: int
    exponent_bits: tuple[int, ...]  # calls of these lengths, in any number and order
    secrets: frozenset[Secret]  # every other operand has one value, drawn from the seed
    seed: int = 0
    features: frozenset[str] | None = None  # see MACHINE.targets; None is this CPU
    budget: Budget = Budget()
    # Assumes that a load at a secret index stays within its object. That helps to tell which secret
    # is to blame, but such a run proves nothing.
    confines_loads: bool = False
    seeks_residue: bool = False  # also count the secret bytes that calls leave behind
    # Saves time by not tracking every instruction that may have written a cell or a register. If a
    # claim of erasure then fails, `examine` repeats the proof without this.
    expects_erasure: bool = False
    hides_width: bool = False  # a secret modulus may have any top limb, even zero
    other_bits: tuple[int, ...] = ()  # sizes for other contexts, beside the nearby ones
    choice: Choice = RANDOM  # values for operands that are not secret, in place of random ones

    # The prover looks for leads among these ranges of numbers, except to the arms in `known`.
    axes: tuple[tuple[Axis, tuple[tuple[int, int], ...]], ...] = ()
    known: frozenset[int] = frozenset()

    def value(self, operand: Secret, bits: int, lane: int = 0) -> int:
        """Returns the value that an operand of that length has in every call, if it is fixed."""
        if operand == "base" and self.choice.base is not None:
            return self.choice.base_for(self.value("modulus", bits, lane), self.seed)
        if (chosen := self.choice.value(operand, bits, self.seed)) is not None:
            return chosen
        rng = random.Random(f"{self.seed} {operand} {bits} {lane}")
        return Operand(operand, bits).typical(rng.randrange(1 << (bits - 1)))
