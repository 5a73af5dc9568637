"""What the prover answers."""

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
    UNMODELLED_VALUE = "unmodelled-value"  # reached a branch, an address or a division
    UNINITIALISED_VALUE = "uninitialised-value"  # the same; it may be a secret left behind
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
    """Which CPU the code saw that ran while the library was loaded.

    glibc's own code always sees this CPU. Its memcpy and its kin are modelled, not interpreted.
    """

    AS_ASKED = "as-asked"
    LOADED_ONCE = "loaded-once"  # as asked, but only one run of the constructors is covered
    NATIVE_RESOLVERS = "native-resolvers"  # constructors as asked, but ifuncs or glibc saw this CPU
    NATIVE = "native"  # the constructors could not be interpreted, and saw this CPU
    REFUSED = "refused"  # the library exits while it loads on the CPU that was asked for


@dataclass(frozen=True)
class Location:
    """An instruction, then the calls that led to it. None is code outside any file."""

    places: tuple[Place | None, ...]

    def __hash__(self) -> int:
        return self._hash

    @functools.cached_property
    def _hash(self) -> int:
        return hash(self.places)

    @functools.cached_property
    def finding(self) -> Finding:
        """To be copied, with its true kind. A search meets the same location many times."""
        return finding_at("branch", without_intrinsics(self.stack()), Path())

    def stack(self) -> list[StackEntry]:
        """For `sites.finding_at`. It runs addr2line, which takes longer than most proofs."""
        look_up(self.places)
        nowhere = [StackEntry(None, None, None, None)]
        frames = [place.stack if place else nowhere for place in self.places]
        return [entry for frame in frames for entry in frame] or nowhere


@dataclass(frozen=True)
class ReachedSite:
    kind: SiteKind  # for an address, the coarsest over all placements of its object
    aligned_kind: SiteKind  # the same if the object starts on a page
    secrets: frozenset[Secret]  # it depends on no others; empty for a fault
    location: Location
    times: int = 1  # that some path met it
    in_loop: bool | None = None  # as a finding has it
    is_assertion: bool = False  # a branch with an arm that only aborts
    meets_at: Place | None = field(default=None, compare=False)  # a branch's arms, if they do
    lengths: tuple[int, ...] = field(default=(), compare=False)  # of the exponents that reach it


@dataclass(frozen=True)
class Stop:
    cause: Cause
    location: Location


class SharedWrite(NamedTuple):
    """What some call leaves in eight bytes of the memory that contexts share."""

    cell: int  # means the same in all proofs that one loading of the library serves
    bits: int
    unknown: int
    taints: int
    is_pointer: bool  # into a heap block

    def covers(self, other: "SharedWrite") -> bool:
        differing = other.unknown | (self.bits ^ other.bits)
        is_within = differing & ~self.unknown == 0 and other.taints & ~self.taints == 0
        return is_within and self.is_pointer == other.is_pointer


@dataclass(frozen=True)
class Lead:
    """Numbers on an axis at which an instruction would decide as it has not been seen to."""

    arm: int  # names that way to go, with the instruction and its callers
    axis: Axis
    length: int  # of the exponent in the call that reached it, or 0
    least: int
    nearest: int  # to the number that the proof had
    greatest: int
    location: Location


class LastWrite(NamedTuple):
    location: Location  # the instruction alone, or the call if that is of a modelled function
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
    """If it is complete, two runs that agree at its sites agree in every branch and address."""

    stop: Stop | None  # the first path that was given up
    sites: tuple[ReachedSite, ...]
    mnemonics: frozenset[str]  # of the instructions that read a secret
    outside_doit: frozenset[str]  # on x86-64, those not known to be on Intel's DOIT list
    outside_dit: frozenset[str]  # on Arm, those not on its DIT list
    functions: frozenset[str]  # the symbols reached, outside the C runtime
    entries: frozenset[int]  # where a call, jump or branch went there, from the implementation
    dispatch: Dispatch
    libraries: tuple[Path, ...]  # that it brought in, itself included
    results: frozenset[tuple[int, ...]]  # the limbs of those that no unknown bit went into
    shared_reads: frozenset[int]  # the cells that a call read before it wrote them
    shared_writes: tuple[SharedWrite, ...]
    leads: tuple[Lead, ...]
    learnt: frozenset[int]  # for `Scope.known`: the arms taken, and decisions without another
    # As entries: arms not taken, each with the length of the first call that met its branch, or 0.
    shut: Mapping[int, int]
    lost_track: bool  # too many values followed from the axes, so leads may be missing
    work: int  # as `Budget.steps` counts it
    instructions: int  # interpreted
    instructions_reused: int  # skipped, as their routine had been seen in the same state
    peak_megabytes: float
    residue: tuple[Left, ...] = ()  # if the scope seeks it
    undecided: frozenset[Secret] = frozenset()  # may have chosen among the states after a call
    seconds: float = 0
    left_loading_at: Location | None = None  # where the constructors could not be interpreted

    @property
    def complete(self) -> bool:
        """Says whether every path was followed to its end."""
        return self.stop is None

    @property
    def proved(self) -> bool:
        return self.complete and not self.sites
