"""All that the rest of ctexp knows about an engine. docs/architecture.md says how to add one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from ctexp.harness.host import Tool
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.profiles import NAMES, ByProfile, Profiled
from ctexp.harness.results import Block, Cell
from ctexp.harness.roles import Role
from ctexp.harness.terms import Kind, Secret

if TYPE_CHECKING:  # An audit needs none of these, and they are slow to load.
    from ctexp.harness.assessment.rows import Row
    from ctexp.harness.assessment.standing import Standing
    from ctexp.harness.build import Build
    from ctexp.harness.display.document import Section
    from ctexp.harness.display.ranking import Ranking
    from ctexp.harness.display.verdicts import Caveat
    from ctexp.harness.engine import Answer, Question
    from ctexp.harness.tolerance import Tolerance
    from ctexp.harness.vectors import Vectors

Asked = tuple["Question", "Build"]
Sizes = ByProfile[tuple[int, ...]]


class Planned(Profiled, Protocol):
    """What is known of a run while its cells are chosen."""

    @property
    def tolerance(self) -> Tolerance | None: ...


@dataclass(frozen=True)
class Setting:
    """What a run tells its engines, beyond each question."""

    profile_name: str
    overview: bool
    budget: float | None
    tolerance: Tolerance | None
    vectors: Vectors
    used_sizes: Collection[int]  # the sizes that any engine takes; others have only vectors
    proof_only_sizes: Collection[int]  # those of them that no engine but a prover takes
    reference: Callable[[], Build | None]  # what speed is measured against
    # Returns the question's proof for all operands, if there is one. Provers run first.
    proof: Callable[[Question], Cell | None]
    advance: Callable[[], None]  # advances the progress bar by one of `Engine.rounds`
    # Shows in the progress bar how far a long cell has got.
    tell: Callable[[str], None] = lambda _: None
    further_sizes: Collection[int] = ()  # the extra sizes at which this build's results are checked
    lengths: Collection[int] = ()  # the numbers given to --exponent-bits
    full_length: bool = False  # --exponent-bits has `full`
    names_cpus: bool = False  # --target is given, if only as `native`
    names_sizes: bool = False  # --bits is given

    def is_proved(self, question: Question) -> bool:
        """Says whether a proof for all operands has no finding."""
        proof = self.proof(question)
        return proof is not None and not proof.findings


@dataclass(frozen=True)
class Change:
    """A cell, and the baseline's answer to the same question."""

    old: Cell
    new: Cell
    same_seed: bool
    same_cpu: bool
    slowdown: float  # the share of extra time that is allowed


def _nothing(*_: object) -> tuple[()]:
    return ()


def _never(*_: object) -> bool:
    return False


@dataclass(frozen=True, kw_only=True)
class Engine:
    name: str
    role: Role

    # How it runs. It has one of these two functions, or neither if `ctexp eval` does not offer it.
    examine: Callable[[Question, Build, Setting], Answer] | None = None
    # Examines all the builds at one size in a single call.
    examine_together: Callable[[Sequence[Asked], Setting], Iterable[Answer]] | None = None
    # The progress steps that `examine_together` reports; with 0, one for each answer.
    rounds: int = 0
    default: bool = True  # whether it runs without --engines
    # Each of these gets a cell. Without any, there is one cell for each size.
    secrets: tuple[Secret, ...] = ()
    sizes: Sizes = field(default_factory=lambda: ByProfile.always(()))
    sweeps: bool = False  # whether it gets an extra cell for ALL_SIZES, unless --bits is given
    leaves_out: Callable[[Question, Planned], bool] = _never  # says which of those cells to drop
    tools: tuple[Tool, ...] = ()  # without one, its cells are skipped
    # For `ctexp doctor`. It returns what works, or raises Unavailable.
    self_test: Callable[[], str] | None = None
    crosses: bool = False  # it can examine a build for another architecture than the host's
    only_for: Architecture | None = None  # set if it can examine only that architecture

    # How its cells are stored and judged.
    block: type[Block] = Block
    finds: frozenset[Kind] = frozenset()  # the kinds of finding that it looks for
    # Says how a cell is worse than the baseline's, apart from new findings.
    regressions: Callable[[Change], Iterable[str]] = _nothing

    # How its cells are shown.
    limits: str = ""  # what it cannot see
    # Says how its figures changed, for `ctexp diff`.
    differences: Callable[[Change], Iterable[str]] = _nothing
    sections: Callable[[Ranking], Iterable[Section]] = _nothing
    # Returns the notes that belong to a verdict.
    caveats: Callable[[Ranking, Row, Standing], Iterable[Caveat]] = _nothing
    remarks: Callable[[Ranking], Iterable[str]] = _nothing  # sentences for every summary

    def __post_init__(self) -> None:
        planned = (self.sizes.named(name, brief) for name in NAMES for brief in (False, True))
        if self.offered and not all(planned):
            raise ValueError(
                f"{self.name} needs a size in every profile, or it would have no cells there."
            )

    @property
    def offered(self) -> bool:
        return bool(self.examine or self.examine_together)

    @property
    def compares_blocks(self) -> bool:
        """Whether the gate reads its cells' own keys."""
        return self.regressions is not _nothing

    @property
    def takes_lengths(self) -> bool:
        """Whether --exponent-bits gives it a cell for each length."""
        return self.role is Role.SPEED or bool(self.secrets)
