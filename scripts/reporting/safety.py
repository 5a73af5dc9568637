"""Whether a timed build may be called safe from an attacker. If in doubt, it may not."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctexp.harness.assessment.evidence import Evidence, Strength, best
from ctexp.harness.assessment.leaks import Sighting, leaks_of
from ctexp.harness.assessment.rows import Row
from ctexp.harness.assessment.run import Assessment
from ctexp.harness.terms import Kind
from ctexp.scripts.reporting.attackers import REMOTE, SHARED_CACHE, Attacker


@dataclass(frozen=True)
class Safety:
    fault: str | None = None  # what rules the build out, at whichever size it showed
    strength: Strength = Strength.NOT_EXAMINED
    evidence: Sequence[Evidence] = ()  # of that strength
    accepted: int = 0  # places that the attacker can see

    @property
    def is_safe(self) -> bool:
        return self.strength > Strength.NOT_EXAMINED

    @property
    def level(self) -> str:
        return self.fault or (
            "only tested" if self.strength == Strength.TESTED else str(self.strength)
        )


def _visible(sightings: Sequence[Sighting], attacker: Attacker) -> list[Sighting]:
    return [it for it in sightings if it.finding.kind in attacker.sees and not it.is_superseded]


def _telling_kinds(sightings: Sequence[Sighting], attacker: Attacker) -> frozenset[Kind]:
    """Returns the kinds of which an engine must look for one, for its pass to count here.

    An engine that looks for branches counts for any attacker. A timing test counts only for the
    remote one, since it says nothing of addresses. If the secret picks cache lines, it decides
    cache misses too, and then only a timing test can show that the time does not leak.
    """
    measured: frozenset[Kind] = frozenset({"timing"} if attacker is REMOTE else ())
    if any(not each.finding.accepted for each in _visible(sightings, SHARED_CACHE)):
        return measured
    return measured | {"branch"}


def safety(
    assessment: Assessment, row: Row, bits: int | None, secret: str, attacker: Attacker
) -> Safety:
    """Returns how safe the build is from the attacker.

    Evidence counts only at the size and exponent length that were timed. A fault counts at any.
    """
    cells = assessment.cells_of(row.build)
    if any(cell.verdict == "wrong" for cell in cells):
        return Safety("wrong")
    if any(cell.verdict == "error" for cell in cells):
        return Safety("in error")
    sightings = assessment.sightings(c for c in cells if c.secret == secret and not c.blinding)
    seen = _visible(sightings, attacker)
    # A cell may list only some of its findings, and the others are not known to be accepted.
    if any(
        not it.finding.accepted or assessment.evidence(it.cell).may_hide_findings for it in seen
    ):
        return Safety("leaks")
    if any(each.finding.breaks_claim for each in assessment.sightings(cells)):
        return Safety("breaks a claim")
    known = assessment.standings(row)[secret].at(bits)
    if known and known.state in ("inconclusive", "error"):
        return Safety(known.state)
    kinds = _telling_kinds(sightings, attacker)
    able = [it for it in (known.evidence if known else ()) if it.is_whole and it.rules_out & kinds]
    strength = best(able, kinds)
    return Safety(
        None, strength, [it for it in able if it.strength == strength], len(leaks_of(seen))
    )
