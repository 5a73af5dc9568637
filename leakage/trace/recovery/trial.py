"""Traces exponents for the decoder to learn from, then tries it on a fresh one."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ctexp.harness.operands import Operands
from ctexp.harness.terms import OBSERVERS, Kind
from ctexp.leakage.trace.recovery import decoder
from ctexp.leakage.trace.recovery.views import SIGHTING, Bits, Guess, Sightings, View, view
from ctexp.leakage.trace.tracer import Difference, Tracer

_MIN_TRACES = 96  # Fewer would miss too many entries of a table.
_MAX_POINTS = 1024
_SIGHTINGS = 1 << 13  # of one call, beyond the first point of each kind
_POINT_SIGHTINGS = 1 << 16  # A point with more is not watched.


@dataclass(frozen=True)
class Training:
    """How many calls to learn from, and how many events they may have in all."""

    traces: int = 256
    events: int = 512 << 20

    def affordable(self, events: int) -> int:
        """Returns how many calls of so many events to learn from, or 0 if too few fit."""
        traces = min(self.traces, self.events // events)
        return traces if traces >= _MIN_TRACES else 0


def _sightings(tracer: Tracer, operands: Operands) -> Sightings:
    return np.frombuffer(tracer.sightings(operands), SIGHTING)


def _example(tracer: Tracer, reference: Operands, rng: random.Random) -> tuple[Sightings, Bits]:
    """Traces a random exponent, and returns its sightings and its bits.

    The top bit is random too, so that no bit can be had by guessing.
    """
    length = reference.exponent_bits
    lanes = [rng.getrandbits(length) for _ in reference.exponent]
    bits = np.array([[lane >> place & 1 for place in range(length)] for lane in lanes], bool)
    return _sightings(tracer, reference.having("exponent", lanes)), bits


def watch(tracer: Tracer, reference: Operands, differences: Sequence[Difference]) -> bool:
    """Makes the tracer watch the points that have differed, and says whether any of them runs.

    A point is an instruction with its call stack. If the points run too often, the outermost and
    the rarest are kept, since inner loops mostly repeat what those show.
    """
    kinds: dict[tuple[int, ...], Kind] = {}
    for kind in OBSERVERS:  # Each point gets its coarsest.
        kinds = {found.stack: kind for found in differences if found.kind == kind} | kinds
    points = sorted(kinds, key=lambda stack: (len(stack), stack))[:_MAX_POINTS]
    tracer.watch(points)
    counts = np.bincount(_sightings(tracer, reference)["point"], minlength=len(points))
    chosen, total = [], 0
    shown: set[Kind] = set()
    for _, count, point in sorted(zip(map(len, points), counts, points, strict=True)):
        if total + count <= _SIGHTINGS or (kinds[point] not in shown and count <= _POINT_SIGHTINGS):
            chosen.append(point)
            total += count
            shown |= {kinds[point]} if count else set()
    tracer.watch(chosen)
    return bool(shown)


def _alphabet(views: Sequence[View]) -> int:
    return len(np.unique(np.concatenate([each.symbols for each in views[:_MIN_TRACES]])))


def recover(
    tracer: Tracer, reference: Operands, exposed: Collection[Kind], traces: int, rng: random.Random
) -> dict[Kind, int]:
    """Returns how many bits each observer recovers. Only those in `exposed` get a decoder."""
    examples = [_example(tracer, reference, rng) for _ in range(traces)]
    exponents = np.array([bits for _, bits in examples])
    fresh, truth = _example(tracer, reference, rng)

    recovered, best, alphabet = {}, 0, 0
    guess = Guess.nothing(truth.shape)
    for observer in OBSERVERS:  # Each can also work out all that a coarser one sees.
        if observer in exposed and not guess.answered.all():
            views = [view(each, observer) for each, _ in examples]
            coarser, alphabet = alphabet, _alphabet(views)
            if alphabet > coarser:  # or else this observer tells no more events apart
                guess |= decoder.learn(views, exponents).decode(view(fresh, observer))
                best = max(best, decoder.score(guess, truth))
        recovered[observer] = best
    return recovered
