"""The answer of one run of the prover."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from ctexp.harness.findings import Finding
from ctexp.harness.terms import Secret, Storage
from ctexp.leakage.prove.kinds import SiteKind
from ctexp.leakage.prove.scope import Axis
from ctexp.leakage.sites import Place, StackEntry, finding_at, look_up, without_intrinsics


class Cause(StrEnum):
    """Why a path could not be followed to its end."""

    UNKNOWN_INSTRUCTION = "unknown-instruction"
    SYSTEM_CALL = "system-call"
    THREADS = "threads"
    UNMODELLED_VALUE = "unmodelled-value"  # decides a branch, an address or a division
    UNINITIALISED_VALUE = "uninitialised-value"  # likewise, and it may be an old secret
    UNKNOWN_TARGET = "unknown-target"  # of a jump, a call or a return
    UNKNOWN_ADDRESS = "unknown-address"  # a store that may land outside its object
    UNKNOWN_SIZE = "unknown-size"  # of an allocation or a copy
    INVALID_ACCESS = "invalid-access"  # out of bounds, freed, unmapped, read-only or misaligned
    TRAP = "trap"  # abort, a failed assertion, a division by zero
    CALL_FAILED = "call-failed"  # prepare or modexp returned an error, or never returned
    CHANGED_MODE = "changed-mode"  # loading or a call left other control bits in MXCSR or FPCR
    OTHER_CONTEXTS = "other-contexts"  # any other cause, if it takes a second context to arise
    STEP_BUDGET = "step-budget"
    PATH_BUDGET = "path-budget"
    MEMORY_BUDGET = "memory-budget"


class Dispatch(StrEnum):
    """Which CPU the library saw while it was loaded.

    glibc's own code always sees this CPU, but `memcpy` and its relatives are modelled anyway.
    """

    AS_ASKED = "as-asked"
    LOADED_ONCE = "loaded-once"  # as asked, but only one run of the constructors is covered
    NATIVE_RESOLVERS = "native-resolvers"  # constructors as asked, but ifuncs or glibc saw this CPU
    NATIVE = "native"  # the constructors could not be interpreted, and saw this CPU
    REFUSED = "refused"  # the library exits while it loads on the CPU that was asked for


@dataclass(frozen=True)
class Location:
    """An instruction, followed by the calls that led to it. None is code outside any file."""

    places: tuple[Place | None, ...]

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self.places)

    @functools.cached_property
    def finding(self) -> Finding:
        """A finding at this location, for the caller to copy and to give its true kind.

        It is cached because a search meets the same location many times.
        """
        return finding_at("branch", without_intrinsics(self.stack()), Path())

    def stack(self) -> list[StackEntry]:
        """Returns the source lines, as `sites.finding_at` takes them.

        This runs addr2line, which takes longer than most proofs.
        """
        look_up(self.places)
        nowhere = [StackEntry(None, None, None, None)]
        frames = [place.stack if place else nowhere for place in self.places]
        return [entry for frame in frames for entry in frame] or nowhere


@dataclass(frozen=True)
class ReachedSite:
    """A place at which some path depends on a secret, or makes a faulty access."""

    kind: SiteKind  # for an address, the coarsest over all placements of its object
    aligned_kind: SiteKind  # the kind if that object starts on a page
    secrets: frozenset[Secret]  # all that it may depend on; empty for a fault
    location: Location
    times: int = 1  # how often a path met it
    in_loop: bool | None = None  # see `Finding.in_loop`
    is_assertion: bool = False  # a branch with an arm that only aborts
    meets_at: Place | None = field(default=None, compare=False)  # where a branch's arms join again
    # The exponent lengths that reach it.
    lengths: tuple[int, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Stop:
    """Why and where the prover gave up a path."""

    cause: Cause
    location: Location


class SharedWrite(NamedTuple):
    """What some call leaves in one eight-byte cell of the memory that contexts share."""

    cell: int  # a number for it, which is the same in all proofs on one loading of the library
    bits: int
    unknown: int
    taints: int
    is_pointer: bool  # into a heap block

    def covers(self, other: "SharedWrite") -> bool:
        """Says whether every value that `other` allows is one that this write allows too."""
        differing = other.unknown | (self.bits ^ other.bits)
        is_within = differing & ~self.unknown == 0 and other.taints & ~self.taints == 0
        return is_within and self.is_pointer == other.is_pointer


@dataclass(frozen=True)
class Lead:
    """Says that other numbers on an axis would make a decision go a way that no proof has seen."""

    arm: int  # identifies that way, together with the instruction and its callers
    axis: Axis
    length: int  # of the exponent in the call that reached it, or 0
    least: int  # of the numbers that would take the arm
    nearest: int  # to the number that the proof had
    greatest: int
    location: Location


class LastWrite(NamedTuple):
    """The instruction that last wrote some of the residue."""

    location: Location  # without its callers; for a modelled function, the call of it
    bytes: Mapping[Secret, int]
    registers: tuple[str, ...]


@dataclass(frozen=True)
class Left:
    """The most bytes of each secret that one call leaves in one place, or in one heap block."""

    place: Storage
    after: str  # the function of the ABI
    bytes: Mapping[Secret, int]
    writes: tuple[LastWrite, ...]


@dataclass(frozen=True)
class Outcome:
    """What one run of the prover found.

    If it is complete, then two runs of the code that do the same at its sites do the same at every
    branch and address.
    """

    stop: Stop | None  # the first path that was given up
    sites: tuple[ReachedSite, ...]
    mnemonics: frozenset[str]  # of the instructions that read a secret
    outside_doit: frozenset[str]  # on x86-64, those not known to be on Intel's DOIT list
    outside_dit: frozenset[str]  # on Arm, those not on its DIT list
    functions: frozenset[str]  # the symbols reached, outside the C runtime
    # The targets of calls, jumps and branches that were reached, outside the C runtime. They are
    # offsets from `ctexp_implementation`, so that they compare between loadings.
    entries: frozenset[int]
    dispatch: Dispatch
    libraries: tuple[Path, ...]  # the library itself, and those that it loaded
    results: frozenset[tuple[int, ...]]  # the limbs of each result that has no unknown bit
    shared_reads: frozenset[int]  # the cells that a call read before it wrote them
    shared_writes: tuple[SharedWrite, ...]
    leads: tuple[Lead, ...]
    # For `Scope.known`: the arms that were taken, and the decisions that can go no other way.
    learnt: frozenset[int]
    # The arms of branches that were not taken, as offsets like `entries`. Each maps to the exponent
    # length of the first call that met its branch, or to 0.
    shut: Mapping[int, int]
    lost_track: bool  # some value that follows from an axis was not traced, so leads may be missing
    work: int  # as `Budget.steps` counts it
    instructions: int  # interpreted
    instructions_reused: int  # skipped, because a summary of their routine was replayed
    peak_megabytes: float
    residue: tuple[Left, ...] = ()  # if the scope seeks it
    # The secrets that may decide in which state a call ends, so that their erasure stays open.
    undecided: frozenset[Secret] = frozenset()
    seconds: float = 0
    left_loading_at: Location | None = None  # where the constructors could not be interpreted

    @property
    def complete(self) -> bool:
        """Says whether every path was followed to its end."""
        return self.stop is None

    @property
    def proved(self) -> bool:
        return self.complete and not self.sites
