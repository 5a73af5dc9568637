"""Keeps the arms that no proof has taken yet, and the inputs to try for each.

An arm is one of the ways in which a decision, such as a branch, can go. A lead is the prover's
report that some other size, exponent length or base would take such an arm.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from ctexp.leakage.prove.outcome import Lead, Outcome
from ctexp.leakage.prove.scope import Axis
from ctexp.leakage.prove.survey import Point


def kindred_lengths(length: int, bits: int, new_bits: int, longest: int) -> list[int]:
    """Returns the exponent lengths that are to `new_bits` what `length` is to `bits`.

    One keeps the difference, for code that tests `length > bits + 64`. The other keeps the ratio.
    """
    kindred = length + new_bits - bits, -(-length * new_bits // bits)
    return [min(each, longest) for each in kindred if each > 0]


class Leads:
    def __init__(self, usual_lengths: Collection[int], longest: int) -> None:
        """Every point has `usual_lengths`, and may add lengths of up to `longest` bits."""
        self.known: frozenset[int] = frozenset()  # for `Scope.known`
        self._usual_lengths, self._longest = usual_lengths, longest
        self._open: dict[int, list[tuple[Point, Lead]]] = {}

    def add(self, origin: Point, outcome: Outcome) -> None:
        """Notes the arms that the proof at `origin` took, and its leads to new ones.

        If either another length or another size would take an arm, the length is tried first. That
        shows which length the code behind the arm needs at an ordinary size.
        """
        if not outcome.learnt <= self.known:
            self.known |= outcome.learnt
        tries: defaultdict[int, dict[Point, Lead]] = defaultdict(dict)
        for lead in sorted(outcome.leads, key=lambda lead: lead.axis is not Axis.LENGTH):
            is_new = lead.arm not in self._open and lead.arm not in self.known
            if is_new and lead.axis not in (each.axis for each in tries[lead.arm].values()):
                tries[lead.arm] |= dict.fromkeys(self._points(origin, lead), lead)
        self._open |= {arm: list(each.items()) for arm, each in tries.items()}

    def next(self, has_read: Callable[[Point], bool]) -> dict[Point, list[Lead]]:
        """Returns the next point to try for each arm that is still open, the simplest first.

        If all the points for an arm have missed it, the search assumes that no input reaches it.
        """
        wanted: dict[Point, list[Lead]] = {}
        closed = set()
        for arm, tries in list(self._open.items()):
            while tries and (arm in self.known or has_read(tries[0][0])):
                del tries[0]
            if tries:
                point, lead = tries[0]
                wanted.setdefault(point, []).append(lead)
            else:
                del self._open[arm]
                closed.add(arm)
        if not closed <= self.known:
            self.known |= closed
        return dict(sorted(wanted.items(), key=lambda each: each[0].rank()))

    def drop(self, leads: Collection[Lead]) -> None:
        for lead in leads:
            self._open[lead.arm] = []

    def _points(self, origin: Point, lead: Lead) -> Iterator[Point]:
        """Yields the points at which to try a lead, in order.

        The least number is the cheapest to prove. The one nearest to the origin is the likeliest to
        reach the decision at all. Lastly, a long exponent is scaled along with the size.
        """
        point = replace(origin, lengths=(), is_routine=False)
        if self._longest and lead.length not in (0, *self._usual_lengths):
            point = point.having(lead.length)
        for number in (lead.least, lead.nearest):
            match lead.axis:
                case Axis.SIZE:
                    yield replace(point, bits=number)
                case Axis.LENGTH:
                    yield point.having(number)
                case Axis.BASE:
                    yield replace(point, choice=replace(point.choice, base=number))
        if lead.axis is Axis.SIZE and self._longest and lead.length >= origin.bits:
            lengths = kindred_lengths(lead.length, origin.bits, lead.nearest, self._longest)
            yield replace(point, bits=lead.nearest).having(*lengths)
