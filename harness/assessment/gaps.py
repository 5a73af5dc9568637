"""The questions that a run leaves open, and which of them keep it from passing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ctexp.harness.assessment.claims import FORBIDDEN, is_at_stake
from ctexp.harness.assessment.erasure import undecided_claims
from ctexp.harness.assessment.evidence import (
    ANSWERED,
    Evidence,
    Strength,
    is_same_binary,
    is_substitute,
    lacks_proof,
    settles_claim,
)
from ctexp.harness.coordinates import Coordinates
from ctexp.harness.findings import Finding, Frame
from ctexp.harness.results import Cell, ImplInfo, Results
from ctexp.harness.roles import Role
from ctexp.harness.terms import State

Alike = Mapping[Coordinates, Sequence[Evidence]]  # by `Coordinates.any_engine`


class GapCause(Enum):
    """Why a gap keeps a run from passing. scripts/gating/status.py has each in words."""

    CRASH = auto()
    UNDECIDED = auto()
    NAMED = auto()
    INCOMPLETE = auto()
    REFUTED = auto()


@dataclass(frozen=True, eq=False)
class Gap:
    """Either a cell without an answer about its build, or a text about the run as a whole."""

    cause: GapCause | None  # None if the run can pass in spite of it
    cell: Cell | None = None
    text: str = ""

    @property
    def state(self) -> State:
        return "error" if self.cause is GapCause.CRASH else "inconclusive"


def _is_one_shard(results: Results) -> bool:
    """Says whether some shards are absent. Those may have the answers that this run lacks."""
    return bool(results.run.absent_shards())


def _has_seen(evidence: Evidence, place: Frame | None) -> bool:
    where = place and (place.function, place.file, place.line)
    return any((each.function, each.file, each.line) == where for each in evidence.cell.findings)


def is_only_out_of_time(cell: Cell, alike: Sequence[Evidence]) -> bool:
    """Says whether it is a timing test that saw nothing but ran out of time, for a proved claim."""
    if cell.role is not Role.TIMING or cell.verdict != "inconclusive" or cell.suspect:
        return False
    return any(settles_claim(each) and each.strength > Strength.TESTED for each in alike)


def _is_undecided(results: Results, evidence: Evidence, alike: Sequence[Evidence]) -> bool:
    """Says whether the cell leaves its claim open, and no other engine makes up for that."""
    cell, settling = evidence.cell, list(filter(settles_claim, alike))
    if not is_at_stake(cell) or cell.breaks_claim:
        return False
    # An engine that found nothing may never have taken the suspect path. So the doubt is settled
    # only by one that has a finding at that very place.
    if cell.suspect:
        return not any(_has_seen(each, cell.block.doubted_place()) for each in settling)
    # Tests can stand in for a missing proof. They take only single sizes, so the cell for all other
    # sizes needs no stand-in, unless `_only_searched` finds no single size.
    if lacks_proof(cell):
        return not settling and not cell.is_for_all_sizes
    if evidence.is_beside_the_point:
        return not settling and not _is_one_shard(results)
    return cell.verdict == "inconclusive" and not is_only_out_of_time(cell, alike)


def _only_searched(results: Results) -> set[int]:
    """Returns the ids of the cells for all sizes that leave their claim open at every size.

    Such a cell has no proof, and its build declined all the single sizes that the run tried.
    """
    proofs = [cell for cell in results.cells if cell.role is Role.PROOF]
    single = {(c.coordinates.build, c.secret) for c in proofs if c.bits and c.skip_cause != "size"}
    unproved = (c for c in proofs if c.is_for_all_sizes and lacks_proof(c) and is_at_stake(c))
    return {id(cell) for cell in unproved if (cell.coordinates.build, cell.secret) not in single}


def is_excused_by_baseline(cell: Cell) -> bool:
    """Says whether a run against a baseline may pass although this cell has no answer.

    A gate runs on whichever machine is free, which may be noisy or lack a CPU feature.
    """
    return cell.skip_cause == "cpu" or (cell.verdict == "inconclusive" and cell.role.measures_time)


class _Named:
    """Says whether a cell leaves an engine, implementation or target unanswered that was named."""

    def __init__(self, results: Results) -> None:
        self._results = results
        ran = [cell for cell in results.cells if cell.verdict != "skipped"]
        self._engines_ran = {(cell.engine, cell.architecture) for cell in ran}
        self._examined = {(cell.impl, cell.secret) for cell in ran if cell.role.examines_binary}
        # The secret None stands for a question about no secret, such as that of `check`.
        self._answered = {(c.impl, c.secret) for c in ran if c.role is not Role.MODEL}
        self._answered |= {(cell.impl, None) for cell in ran}
        self._modelled = {cell.impl for cell in ran if cell.role is Role.MODEL}
        self._supported = {
            (cell.impl, cell.secret, cell.architecture)
            for cell in results.cells
            if cell.role.examines_binary and cell.skip_cause != "size"
        }

    def __call__(self, cell: Cell) -> bool:
        if cell.verdict not in ("skipped", "inconclusive") or cell.is_for_all_sizes:
            return False
        # A build for another architecture is made only if --target names it.
        unbuilt_target = cell.skip_cause == "host" and self._results.is_foreign(cell)
        return unbuilt_target or self._engine(cell) or self._implementation(cell)

    def _engine(self, cell: Cell) -> bool:
        """Says whether the user named its engine.

        A size that the code declined counts only if the engine ran at no other.
        """
        ran = _is_one_shard(self._results) or (cell.engine, cell.architecture) in self._engines_ran
        is_named = cell.engine in self._results.run.named_engines
        return is_named and not (cell.skip_cause == "size" and ran)

    def _implementation(self, cell: Cell) -> bool:
        """Says whether a named implementation could not be built, or has an unexamined claim.

        A claim is unexamined if the code declined every size, or could run on none of the targets.
        That the results are right counts as a claim, and a speed does not.
        """
        if not self._results.run.named_impls:
            return False
        if cell.skip_cause == "host":
            return True
        if _is_one_shard(self._results) or cell.role in (Role.SPEED, Role.APPLICATION):
            return False
        info = self._results.impls.get(cell.impl, ImplInfo())
        if cell.role is Role.MODEL:
            is_unmodelled = cell.skip_cause == "size" and cell.impl not in self._modelled
            return is_unmodelled and bool(info.model_claims)
        claims_erasure = cell.role is Role.PROOF and cell.secret in (info.erases or ())
        if not (is_at_stake(cell) or claims_erasure):
            return False
        if not cell.role.examines_binary:
            return (cell.impl, cell.secret) not in self._answered
        if cell.skip_cause == "cpu":
            return (cell.impl, cell.secret) not in self._examined
        return (cell.impl, cell.secret, cell.architecture) not in self._supported


def _of_cells(results: Results, alike: Alike) -> Iterator[Gap]:
    was_named = _Named(results)
    unexamined = set() if _is_one_shard(results) else _only_searched(results)
    nothing_ran = all(cell.verdict == "skipped" for cell in results.cells)

    def cause(evidence: Evidence, others: Sequence[Evidence]) -> GapCause | None:
        cell = evidence.cell
        if cell.verdict == "error":
            return GapCause.CRASH
        if nothing_ran and not _is_one_shard(results):
            return GapCause.INCOMPLETE
        if cell.skip_cause == "failed":  # The failure that it was skipped for is a cell of the run.
            return None
        if results.gate and is_excused_by_baseline(cell):
            return None
        if id(cell) in unexamined or _is_undecided(results, evidence, others):
            return GapCause.UNDECIDED
        return GapCause.NAMED if was_named(cell) else None

    for others in alike.values():
        for each in others:
            if each.cell.verdict not in (*ANSWERED, "wrong") or each.is_beside_the_point:
                yield Gap(cause(each, others), each.cell)


def _refutes(proof: Cell, found: Finding) -> bool:
    """Says whether a test's finding contradicts the proof.

    The proof must cover the finding's inputs. Then it is refuted if the finding breaks a claim that
    the proof upheld, or if the finding has a witness and the proof found nothing at all.
    """
    breaks_more = found.breaks_claim and not proof.breaks_claim
    is_real = found.witness is not None and not proof.findings
    return (breaks_more or is_real) and proof.block.covers(found)


def _refutations(alike: Sequence[Evidence]) -> Iterator[Gap]:
    """Yields a gap for each proof that a test contradicts, which is a bug in ctexp."""
    tests = [each.cell for each in alike if each.cell.role is Role.TEST and not each.cell.other_cpu]
    for proof in (each.cell for each in alike if each.strength > Strength.TESTED):
        for test in (test for test in tests if is_same_binary(test.build, proof.build)):
            if found := next((each for each in test.findings if _refutes(proof, each)), None):
                text = (
                    f"This is a bug in ctexp: {proof.engine} proved {proof.impl} for the"
                    f" {proof.secret}{proof.coordinates.at_size}, but {test.engine} found a"
                    f" {found.kind} leak in {found.function}. Trust the finding, and please report"
                    " this."
                )
                yield Gap(GapCause.REFUTED, text=text)


def _outdated_verdicts(results: Results) -> Iterator[str]:
    """Yields a message for each leak that was allowed then, and that the claim now forbids.

    A merged run may have cells from before the claim was made.
    """
    for cell in (c for c in results.cells if c.claim and not (c.breaks_claim or is_substitute(c))):
        claim = results.impls.get(cell.impl, ImplInfo()).claims.get(str(cell.secret), "none")
        newly = FORBIDDEN[claim] - FORBIDDEN[cell.claim or claim]
        if any(found.kind in newly and not found.accepted for found in cell.findings):
            yield (
                f"{cell.impl} now claims {claim} for the {cell.secret}, but an earlier run with a"
                " weaker claim found a leak that would break it. Repeat that run."
            )


def _missing(results: Results) -> Iterator[str]:
    gate, is_whole = results.gate, not _is_one_shard(results)
    for text in gate.lost if gate else ():
        yield f"This run lacks an answer that the baseline has. {text}"
    if gate and not gate.compared and is_whole:
        yield "No cell of this run is in the baseline."
    yield from (f"Missing: {text}." for text in results.missing or ())
    if not results.cells and is_whole:
        yield "The run has no cells."


def gaps_of(results: Results, alike: Alike) -> list[Gap]:
    undecided = dict.fromkeys([*undecided_claims(results), *_outdated_verdicts(results)])
    return [
        *(gap for each in alike.values() for gap in _refutations(each)),
        *(Gap(GapCause.INCOMPLETE, text=text) for text in _missing(results)),
        *(Gap(GapCause.UNDECIDED, text=text) for text in undecided),
        *_of_cells(results, alike),
    ]
