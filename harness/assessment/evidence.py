"""How much one cell's answer is worth."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from pathlib import Path
from typing import get_args

from ctexp.harness import plugins
from ctexp.harness.assessment.claims import FORBIDDEN
from ctexp.harness.libraries import is_runtime
from ctexp.harness.results import MAX_FINDINGS, BuildInfo, Cell, Results
from ctexp.harness.roles import Role
from ctexp.harness.terms import ADDRESS_KINDS, Kind, State

ANSWERED = ("pass", "leak")


class Strength(IntEnum):
    NOT_EXAMINED = 0
    TESTED = 1  # with some values of the secret
    PARTLY_PROVED = 2  # for every value of the secret, but only one of some other operand
    PROVED = 3

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


STATES: dict[Strength, State] = {
    Strength.NOT_EXAMINED: "skipped",
    Strength.TESTED: "pass",
    Strength.PARTLY_PROVED: "partly",
    Strength.PROVED: "proved",
}


class Limit(StrEnum):
    """A reason why an answer does not cover the whole build."""

    OTHER_BINARY = "another binary"
    OTHER_CPU = "another CPU"
    STOPPED_EARLY = "stopped early"
    # An address depends on the secret. The engine knows neither how far it moves, nor whether the
    # value loaded from it decides a branch.
    VAGUE_ADDRESS = "an address was not followed"
    SHORT_INPUTS = "shorter inputs than were timed"


@dataclass(frozen=True, eq=False)
class Evidence:
    cell: Cell
    strength: Strength
    limits: frozenset[Limit]
    # The kinds of leak that it looked for to the end. As far as its strength goes, there are none
    # of these kinds except its findings.
    rules_out: frozenset[Kind]

    @property
    def is_whole(self) -> bool:
        """Says whether it examined the very code that runs, to the end, on full-size inputs."""
        return self.strength > Strength.NOT_EXAMINED and not self.limits

    @property
    def is_beside_the_point(self) -> bool:
        """Says whether it has a verdict that rules out no leak of the build itself.

        That is so if it examined another binary or another CPU's path, or lost track at an address.
        """
        return self.cell.verdict in ANSWERED and bool(
            self.limits & {*_ELSEWHERE, Limit.VAGUE_ADDRESS}
        )

    @property
    def may_hide_findings(self) -> bool:
        """Says whether the cell lists only some of its findings."""
        return bool(self.cell.unlisted) or len(self.cell.findings) >= MAX_FINDINGS

    @property
    def state(self) -> State:
        """How the cell is shown. A pass of another binary or CPU is shown as not examined."""
        state = state_of(self.cell)
        return "skipped" if state == "pass" and self.limits & _ELSEWHERE else state


_ELSEWHERE = {Limit.OTHER_BINARY, Limit.OTHER_CPU}
_UNFINISHED = {Limit.STOPPED_EARLY, Limit.VAGUE_ADDRESS}


def is_proof(cell: Cell) -> bool:
    """Says whether it shows, for every value of its secret, that only its findings can leak."""
    return cell.verdict in ANSWERED and cell.block.is_proof()


def lacks_proof(cell: Cell) -> bool:
    """Says whether it is a prover's cell that leaves the question to the other engines."""
    return cell.role is Role.PROOF and (cell.verdict == "inconclusive" or cell.skip_cause == "tool")


def is_substitute(cell: Cell) -> bool:
    """Says whether its answer is about another binary than the one that was built and timed."""
    return cell.verdict in ANSWERED and cell.evidence == "another binary"


def _limits(cell: Cell) -> Iterator[Limit]:
    if cell.evidence == "another binary":
        yield Limit.OTHER_BINARY
    if cell.other_cpu:
        yield Limit.OTHER_CPU
    if cell.partial or (cell.role is Role.PROOF and cell.findings and not cell.block.is_proof()):
        yield Limit.STOPPED_EARLY
    if any(found.kind == "address" and not found.accepted for found in cell.findings):
        yield Limit.VAGUE_ADDRESS
    if cell.block.has_only_short_inputs():
        yield Limit.SHORT_INPUTS


def _strength(cell: Cell, limits: frozenset[Limit]) -> Strength:
    if cell.verdict not in ANSWERED or cell.role is Role.OTHER or limits & _ELSEWHERE:
        return Strength.NOT_EXAMINED
    if not is_proof(cell):
        return Strength.TESTED
    return Strength.PARTLY_PROVED if cell.block.fixed_operands() else Strength.PROVED


def weigh(cell: Cell) -> Evidence:
    limits = frozenset(_limits(cell))
    strength, finds = _strength(cell, limits), plugins.engine(cell.engine).finds
    if "address" in finds:
        finds |= set(ADDRESS_KINDS)
    is_finished = strength > Strength.NOT_EXAMINED and not limits & _UNFINISHED
    return Evidence(cell, strength, limits, finds if is_finished else frozenset())


def best(evidence: Iterable[Evidence], kinds: frozenset[Kind]) -> Strength:
    """Returns the strength of the best evidence that rules out any of these kinds of leak."""
    able = (each.strength for each in evidence if each.rules_out & kinds)
    return max(able, default=Strength.NOT_EXAMINED)


def settles_claim(evidence: Evidence) -> bool:
    """Says whether it looked for every branch, address and division that its claim forbids.

    Only such an answer makes up for a missing proof, or for a test of another binary.
    """
    forbidden = FORBIDDEN[evidence.cell.claim or "none"] or FORBIDDEN["constant-time"]
    return forbidden - {"address", "timing"} <= evidence.rules_out


def is_same_binary(one: BuildInfo | None, other: BuildInfo | None) -> bool:
    """Says whether two cells examined the same shared object with the same libraries.

    The libraries are compared too, because an adapter keeps its hash when its library changes. Only
    those that both cells list count, since not every cell lists one that was opened with dlopen.
    """
    if not (one and other):
        return False
    pairs = itertools.product(one.libraries or (), other.libraries or ())
    own = ((a, b) for a, b in pairs if a.name == b.name and not is_runtime(Path(a.path)))
    return one.sha256 == other.sha256 and all(a.sha256 == b.sha256 for a, b in own)


def is_about(results: Results, cell: Cell, timed: Cell) -> bool:
    """Says whether `cell` examined the binary that was timed, on the path that the timing took."""
    other_host = results.host_of(cell).features != results.host_of(timed).features
    other_path = (other_host or cell.target) and cell.block.is_about_one_path()
    return is_same_binary(cell.build, timed.build) and not other_path


def state_of(cell: Cell) -> State:
    if cell.breaks_claim:
        return "broken"
    if cell.verdict == "leak":
        return "accepted" if all(found.accepted for found in cell.findings) else "allowed"
    if is_proof(cell):
        return "partly" if cell.block.fixed_operands() else "proved"
    return "broken" if cell.verdict == "wrong" else cell.verdict


def worst(states: Iterable[State]) -> State:
    return min(states, key=get_args(State).index, default="skipped")


def severity(cell: Cell) -> int:
    """Returns 0 for the worst state. Skipped comes last, so that any answer is shown before it."""
    return get_args(State).index(state_of(cell))
