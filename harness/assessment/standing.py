"""What is known of one secret of one build, for each range of inputs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ctexp.harness.assessment.evidence import (
    STATES,
    Evidence,
    Strength,
    best,
    is_proof,
    state_of,
    worst,
)
from ctexp.harness.assessment.gaps import Gap
from ctexp.harness.assessment.leaks import Sighting, kinds_of
from ctexp.harness.findings import Ranges
from ctexp.harness.results import Cell
from ctexp.harness.terms import Kind, State


@dataclass(frozen=True, eq=False)
class Knowledge:
    """What is known for one range of inputs."""

    bits: int | None  # None for all other sizes, or if the subject has none
    cells: Sequence[Cell]
    evidence: Sequence[Evidence]  # at a timed size, only the evidence on the code that was timed
    gaps: Sequence[Gap]
    sought: frozenset[Kind]  # the kinds of leak that the evidence should rule out

    @property
    def is_for_all_sizes(self) -> bool:
        return any(cell.is_for_all_sizes for cell in self.cells)

    @cached_property
    def strength(self) -> Strength:
        """How strong the evidence is that nothing leaks except what was found."""
        return best(self.evidence, self.sought)

    @cached_property
    def state(self) -> State:
        """The state of a failure or a blocking gap if there is one, or else of the strength."""
        if any(cell.breaks_claim for cell in self.cells):
            return "broken"
        blocking = [gap.state for gap in self.gaps if gap.cause]
        return worst(blocking) if blocking else STATES[self.strength]


@dataclass(frozen=True, eq=False)
class Standing:
    """How one claim fares. A secret without a claim has a standing too."""

    secret: str
    claim: str  # in words
    forbidden: frozenset[Kind]
    known: Sequence[Knowledge]  # for each size that was asked about or timed
    sightings: Sequence[Sighting]
    search_failed: bool = False  # The cell for all other sizes has no proof, and is not in `known`.
    is_modelled: bool = False

    @property
    def is_claimed(self) -> bool:
        return bool(self.forbidden)

    @property
    def cells(self) -> list[Cell]:
        return [cell for each in self.known for cell in each.cells]

    @property
    def strength(self) -> Strength:
        """The weakest strength at any size."""
        return min((each.strength for each in self.known), default=Strength.NOT_EXAMINED)

    @property
    def is_unexamined(self) -> bool:
        """Says whether there is no evidence at any size."""
        return not any(each.strength for each in self.known)

    @property
    def only_sizes(self) -> list[int]:
        """The sizes that it is limited to. It is empty if it is about all sizes, or has none."""
        if any(each.is_for_all_sizes for each in self.known):
            return []
        return [each.bits for each in self.known if each.bits]

    @property
    def leaking_kinds(self) -> list[Kind]:
        """The kinds of its findings, without those that are accepted."""
        return kinds_of(each for each in self.sightings if not each.finding.accepted)

    @cached_property
    def state(self) -> State:
        state = worst(each.state for each in self.known)
        if state in ("broken", "error", "inconclusive"):
            return state
        leaks = [state_of(cell) for cell in self.cells if cell.verdict == "leak"]
        if leaks:
            return worst(leaks)
        return (
            "partly" if self.left_out and self.strength > Strength.TESTED else STATES[self.strength]
        )

    @cached_property
    def left_out(self) -> dict[str, Ranges]:
        """The ranges of inputs that a proof's search did not finish."""
        left: defaultdict[str, Ranges] = defaultdict(list)
        for cell in filter(is_proof, self.cells):
            for what, ranges in cell.block.left_out().items():
                left[what] += ranges
        if self.search_failed and self.strength > Strength.TESTED:
            left["other sizes"] = []
        return dict(left)

    def at(self, bits: int | None) -> Knowledge | None:
        return next((each for each in self.known if each.bits == bits), None)

    def sizes(self, strength: Strength) -> list[int | None]:
        """Returns the sizes with evidence of exactly that strength, at which no claim is broken."""
        holding = (each for each in self.known if each.state != "broken")
        return [each.bits for each in holding if each.strength == strength]

    def fixed_operands(self) -> list[str]:
        """Returns the operands that were fixed to one value at the sizes that are partly proved."""
        narrow = (each for each in self.known if each.strength == Strength.PARTLY_PROVED)
        proofs = (it.cell for each in narrow for it in each.evidence)
        return list(dict.fromkeys(name for cell in proofs for name in cell.block.fixed_operands()))
