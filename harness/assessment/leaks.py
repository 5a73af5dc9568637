"""Gathers the findings of many cells into the places that a user has to look at."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, get_args

from ctexp.harness.assessment.evidence import Evidence, Strength, is_same_binary
from ctexp.harness.findings import Finding, Frame
from ctexp.harness.frames import own_frame
from ctexp.harness.results import Cell
from ctexp.harness.roles import Role
from ctexp.harness.terms import ADDRESS_KINDS, Kind, State


class Sighting(NamedTuple):
    cell: Cell
    finding: Finding
    is_superseded: bool  # It is an `address`, and another engine has measured how far it moves.

    @property
    def fails(self) -> bool:
        return self.finding.breaks_claim or bool(self.finding.new)


def kinds_of(sightings: Iterable[Sighting]) -> list[Kind]:
    """Returns their kinds, coarsest first. `address` is left out if another kind is more exact."""
    kinds = {each.finding.kind for each in sightings if not each.is_superseded}
    if kinds & {"page", "line"}:
        kinds.discard("address")
    return [kind for kind in get_args(Kind) if kind in kinds]


def _state(sightings: Sequence[Sighting]) -> State:
    if any(each.fails for each in sightings):
        return "broken"
    return "accepted" if sightings[0].finding.accepted else "allowed"


def _confirmed(sightings: Iterable[Sighting]) -> bool | None:
    answers = (each.finding.confirmed for each in sightings)
    return max((answer for answer in answers if answer is not None), default=None)


@dataclass(frozen=True, eq=False)
class Leak:
    """One place that leaks, with its findings in all builds and at all sizes.

    A timing test finds no place, so all its findings for one secret make one leak.
    """

    sightings: Sequence[Sighting]  # The first is the best one to repeat.

    @property
    def cell(self) -> Cell:
        return self.sightings[0].cell

    @property
    def finding(self) -> Finding:
        return self.sightings[0].finding

    @cached_property
    def cells(self) -> list[Cell]:
        return list({id(each.cell): each.cell for each in self.sightings}.values())

    @cached_property
    def place(self) -> Frame:
        """The user's own line, even if the leak lies in the shared arithmetic that it calls."""
        return own_frame(self.finding)

    @property
    def is_timing(self) -> bool:
        return self.finding.kind == "timing"

    @cached_property
    def state(self) -> State:
        return _state(self.sightings)

    @property
    def secrets(self) -> list[str]:
        return list(dict.fromkeys(cell.secret for cell in self.cells if cell.secret))

    @property
    def kinds(self) -> list[Kind]:
        return kinds_of(self.sightings) or ["address"]

    @property
    def main_kind(self) -> Kind:
        """The coarsest kind that fails the run, or else the coarsest of all."""
        failing = {each.finding.kind for each in self.sightings if each.fails}
        return next((kind for kind in self.kinds if kind in failing), self.kinds[0])

    @cached_property
    def deciding(self) -> list[Sighting]:
        """The sightings that decide whether the leak counts as confirmed.

        If it fails the run, these are only the ones that fail. Confirming a finding that the claim
        allows does not confirm the failure.
        """
        return [each for each in self.sightings if each.fails or self.state != "broken"]

    @cached_property
    def confirmation(self) -> Sighting | None:
        """The confirmed sighting to show, if there is one.

        It prefers one of the main kind, and then one whose witness says what the site did.
        """
        confirmed = (each for each in self.deciding if each.finding.confirmed)

        def key(each: Sighting) -> tuple[bool, bool]:
            witness = each.finding.witness
            return each.finding.kind != self.main_kind, not (witness and witness.did)

        return min(confirmed, key=key, default=None)

    @property
    def confirmed(self) -> bool | None:
        """True, False or None, with the meanings of `Finding.confirmed`."""
        return _confirmed(self.deciding)

    @property
    def unconfirmed_secrets(self) -> list[str]:
        by_secret = {s: [it for it in self.deciding if it.cell.secret == s] for s in self.secrets}
        return [secret for secret, seen in by_secret.items() if _confirmed(seen) is False]

    @property
    def rank(self) -> tuple[object, ...]:
        """A sort key that puts the worst leak first.

        Leaks that fail the run come first, then those of a claimed secret. Among equals, a
        confirmed leak comes first, and then the one that reveals more.
        """
        bits, times = max(each.finding.gives_away for each in self.sightings)
        is_unclaimed = self.cell.claim == "none" or self.cell.role is Role.MODEL
        is_accepted = self.state == "accepted"
        standing = self.state != "broken", is_unclaimed, is_accepted, self.is_timing
        return *standing, (True, None, False).index(self.confirmed), -bits, -times


def _is_superseded(cell: Cell, address: Finding, alike: Sequence[Evidence]) -> bool:
    """Says whether another engine has measured how far this `address` finding moves.

    That engine must have a finding of a more exact kind. A proof measures every address, so its
    finding may be anywhere. A test measures only what it reaches, so its finding must be on the
    same line.
    """
    place = address.function, address.file, address.line
    return any(
        other.strength > Strength.TESTED or (found.function, found.file, found.line) == place
        for other in alike
        if other.is_whole and is_same_binary(other.cell.build, cell.build)
        for found in other.cell.findings
        if found.kind in ADDRESS_KINDS
    )


def sightings_in(alike: Sequence[Evidence]) -> Iterator[Sighting]:
    """Yields the findings in `alike`, which has the answers of several engines to one question."""
    for cell in (each.cell for each in alike if each.cell.verdict != "wrong"):
        for found in cell.findings:
            is_vague = found.kind == "address"
            yield Sighting(cell, found, is_vague and _is_superseded(cell, found, alike))


def _where(sighting: Sighting) -> tuple[object, ...]:
    cell, found, _ = sighting
    if found.kind == "timing":
        return cell.impl, found.kind, cell.secret, cell.blinding
    frame = own_frame(found)
    line = frame.function, frame.file, frame.line or frame.offset
    return cell.impl, *line, cell.role is Role.MODEL, cell.claim


def _best_first(sightings: Iterable[Sighting]) -> list[Sighting]:
    """Sorts the sightings so that the best one to repeat comes first.

    It prefers one that fails the run, then a confirmed one, then one whose exposed bits were
    counted, and then the smallest size.
    """

    def key(each: Sighting) -> tuple[object, ...]:
        bits, times = each.finding.gives_away
        is_uncounted = each.finding.exposed_bits is None
        standing = not each.fails, not each.finding.confirmed, is_uncounted
        return *standing, each.cell.bits or math.inf, -bits, -times

    return sorted(sightings, key=key)


def leaks_of(sightings: Iterable[Sighting]) -> list[Leak]:
    """Groups the sightings into leaks, and returns the worst first.

    One place gives several leaks only if its sightings fare differently, as when it breaks the
    claim for one secret or caller and is allowed or accepted for another.
    """
    by_secret: defaultdict[object, list[Sighting]] = defaultdict(list)
    for each in sightings:
        by_secret[_where(each), each.cell.secret, bool(each.finding.accepted)].append(each)
    by_state: defaultdict[object, list[Sighting]] = defaultdict(list)
    for group in by_secret.values():
        by_state[_where(group[0]), _state(group)] += group
    leaks = (Leak(_best_first(group)) for group in by_state.values())
    return sorted(leaks, key=lambda leak: leak.rank)
