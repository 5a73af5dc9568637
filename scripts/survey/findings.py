"""Gathers what several engines found in one library, and says what two of them agree on."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ctexp.harness.assessment.evidence import is_substitute
from ctexp.harness.results import Cell
from ctexp.harness.terms import ADDRESS_KINDS
from ctexp.leakage.identity import without_offset

Scope = tuple[int, int]  # the bits of the modulus and of the exponent


@dataclass
class LeakingFunction:
    """The sites of one kind in one function."""

    function: str
    kind: str
    engines: set[str] = field(default_factory=set)
    scopes: set[Scope] = field(default_factory=set)
    breaks_claim: bool = False
    gives_away: tuple[int, int] = (0, 0)

    @property
    def confirmed(self) -> bool:
        return len(self.engines) > 1


def scope_of(cell: Cell) -> Scope:
    return cell.bits or 0, cell.exponent_bits or 0


def _plain(kind: str) -> str:
    """Returns "address" for every kind of address leak, since not every engine tells them apart."""
    return "address" if kind in ADDRESS_KINDS else kind


def sightings(cells: Sequence[Cell]) -> list[LeakingFunction]:
    """Returns the functions that leak, with the one that gives most away first."""
    found: dict[tuple[str, str], LeakingFunction] = {}
    for cell in (cell for cell in cells if cell.verdict == "leak" and not is_substitute(cell)):
        # A cell lists only some of its findings, but counts all of its sites.
        for function, kinds in (cell.sites or {}).items():
            for key in ((function, _plain(kind)) for kind in kinds):
                each = found.setdefault(key, LeakingFunction(*key))
                each.engines.add(cell.engine)
                each.scopes.add(scope_of(cell))
        for finding in cell.findings:
            each = found[without_offset(finding.function), _plain(finding.kind)]
            each.breaks_claim |= finding.breaks_claim
            each.gives_away = max(each.gives_away, finding.gives_away)
    return sorted(found.values(), key=lambda each: each.gives_away, reverse=True)
