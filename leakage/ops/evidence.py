"""Which observations depend on the exponent, and how many of its bits they reveal."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ctexp.harness.terms import Kind
from ctexp.leakage.ops.observer import Observer, Recording

KINDS: tuple[Kind, ...] = ("sequence", "safe-error")

# The operations that handle a bit, counted from the first output that changes when it is flipped.
_NEARBY = range(-2, 2)
_MAX_SUSPECTS = 4


@dataclass
class ModelEvidence:
    """For each kind, the call sites that showed it, and for each the two calls that did."""

    sites: dict[Kind, dict[int, tuple[Recording, Recording]]] = field(
        default_factory=lambda: {kind: {} for kind in KINDS}
    )

    def compare(self, a: Recording, b: Recording) -> None:
        if a.sequence != b.sequence and not self.sites["sequence"]:
            self.sites["sequence"][_irregular_site(a, b)] = a, b
        for site in _telling_sites(a, b):
            self.sites["safe-error"].setdefault(site, (a, b))

    def suspects(self) -> set[int]:
        """Returns the positions at which a fault is known to reveal something.

        They are tried with every flipped bit, so it returns none if there are too many.
        """
        pairs = self.sites["safe-error"].values()
        positions = {p for a, b in pairs for p in {*a.lost_faults()} ^ {*b.lost_faults()}}
        return positions if len(positions) <= _MAX_SUSPECTS else set()

    def compare_all(self, recordings: Iterable[Recording]) -> None:
        for a, b in itertools.combinations(recordings, 2):
            self.compare(a, b)


def _irregular_site(a: Recording, b: Recording) -> int:
    """Returns the site to blame for two sequences that differ.

    That is the one whose number of calls differs most, or else the first where the letters differ.
    """
    surplus = Counter(a.sites.tolist())
    surplus.subtract(b.sites.tolist())
    site = max(surplus, key=lambda site: abs(surplus[site]))
    if surplus[site]:
        return int(site)
    pairs = zip(a.sequence, b.sequence, a.sites, strict=True)
    return next(int(site) for ours, theirs, site in pairs if ours != theirs)


def _telling_sites(a: Recording, b: Recording) -> list[int]:
    """Returns the sites where a fault is harmless in one call, but not in the other.

    If the sequences are equal, operations are matched by position. Otherwise they are matched by
    their site and their turn there. A product that is never used would else count as a leak merely
    because other operations have shifted it.
    """
    telling = []
    for ours, theirs in ((a, b), (b, a)):
        if not (lost := ours.lost_faults()):
            continue
        if a.sequence == b.sequence:
            differing = [p for p in lost if theirs.harmless.get(p) is False]
        else:
            names = ours.names()
            theirs_by_name = {name: p for p, name in enumerate(theirs.names())}
            matches = {p: theirs_by_name.get(names[p]) for p in lost}
            differing = [
                p for p, q in matches.items() if q is None or theirs.harmless.get(q) is False
            ]
        telling += [int(ours.sites[position]) for position in differing]
    return telling


def revealed_bits(
    observer: Observer, original: Recording, bits: Sequence[int], evidence: ModelEvidence
) -> dict[Kind, int]:
    """Flips each of the exponent's `bits` in turn, and counts those that each kind reveals.

    A bit is revealed if its flip makes a change that no other flip makes, so an observation that
    shows only the weight reveals none. Faults are tried only near the first output that changes,
    and at `evidence.suspects()`. Every fault with every flip would take hundreds of times longer.
    """
    outcomes: list[Recording] = []
    suspects = evidence.suspects()
    for bit in bits:
        exponents = [exponent ^ 1 << bit for exponent in original.operands.exponent]
        flipped = observer.record(dataclasses.replace(original.operands, exponent=exponents))
        parting = flipped.parts_from(original)
        end = min(len(flipped.sequence), len(original.sequence))
        positions = suspects | {parting + step for step in _NEARBY}
        observer.corrupt(flipped, [position for position in positions if 0 <= position < end])
        outcomes.append(flipped)
    observer.corrupt(original, [position for each in outcomes for position in each.harmless])

    changes: dict[Kind, Counter[object]] = {kind: Counter() for kind in KINDS}
    for flipped in outcomes:
        turned = tuple(p for p, lost in flipped.harmless.items() if original.harmless[p] != lost)
        regular = flipped.sequence == original.sequence
        if (turned and regular) or not (regular or evidence.sites["sequence"]):
            evidence.compare(original, flipped)
        if not regular:
            changes["sequence"][flipped.sequence] += 1
        if turned:
            changes["safe-error"][turned] += 1
    return {
        kind: sum(count == 1 for count in seen.values()) if evidence.sites[kind] else 0
        for kind, seen in changes.items()
    }
