"""The stored form of a run, `results.json`. Every report is made from it alone.

The docstrings of the models and the descriptions of their fields also appear in the JSON Schema.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, cast

from pydantic import (
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from ctexp.harness import plugins
from ctexp.harness.coordinates import Coordinates
from ctexp.harness.findings import Erasure, Finding, Frame, Ranges, Sites, Step
from ctexp.harness.options import MAX_SHARDS, Choices
from ctexp.harness.record import Record
from ctexp.harness.roles import Role
from ctexp.harness.terms import Blinding, Claim, Kind, SkipCause, Verdict
from ctexp.harness.tuning import Picks

SCHEMA = 1
MAX_FINDINGS = 50  # A cell lists this many findings, and also the first of each function and kind.


class Host(Record):
    id: str = Field("", description="A keyed hash of the machine's name")
    cpu: str = "unknown"
    cores: int = 0
    features: list[str] = []
    system: str = ""
    tools: dict[str, str] = {}
    architecture: str | None = Field(None, description="Such as aarch64; null for x86_64")
    timer: str | None = Field(
        None, description="The unit of a tick; null for a tick of x86-64's time-stamp counter"
    )
    timer_step: float | None = Field(
        None, description="How many ticks the timer advances at once, if it is coarse"
    )


class Library(Record):
    """A shared object that was loaded beside the build, or an archive that is linked into it."""

    name: str
    version: str | None = None
    path: str = Field("", description="In a baseline, this and `sha256` are empty")
    sha256: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


class BuildInfo(Record):
    """The binary that a cell is about, and how it was made.

    `cc` is "prebuilt" for a shared object that the user gave. `sha256` is null if nothing was
    built.
    """

    cc: str
    flags: list[str]
    sha256: str | None
    code_sha256: str | None = Field(
        None,
        description="A hash of its instructions alone; null if it is prebuilt, or built by"
        " Cargo or Go",
    )
    read_sha256: str | None = Field(
        None, description="Only in a shard: a hash of the sources that the build read"
    )
    portable_sha256: str | None = Field(
        None,
        description="Only in a shard: a hash of its code and its libraries' code, without what"
        " depends on the folder in which they were built",
    )
    opt: str | None = None
    cc_version: str | None = None
    target: str | None = Field(None, description="The CPU of --target; null if it is the host's")
    architecture: str | None = Field(None, description="Such as aarch64; null for x86_64")
    kernel: str | None = Field(
        None,
        description="Such as adx+fma or portable; null if it does not use the shared arithmetic",
    )
    tuning: Picks | None = Field(None, description="What `ctexp tune` picked, by size and choice")
    libraries: list[Library] | None = None
    environment: dict[str, str] | None = Field(
        None,
        description="A keyed hash of the value of each environment variable that is set and"
        " that the code may read",
    )
    warnings: list[str] | None = Field(
        None, description="For example, that a library may not be the one that the user meant"
    )

    @property
    def kernels(self) -> list[str]:
        return self.kernel.split("+") if self.kernel else []


class NextStep(Record):
    """What to do about a cell without a verdict."""

    text: str
    command: str | None = Field(None, description="Does what the text says; null if none can")

    def __str__(self) -> str:
        return f"{self.text} Run: {self.command}" if self.command else self.text


class Cell(Record):
    """One engine's answer for one build, size and secret. Each engine adds keys of its own."""

    impl: str
    bits: int | None = Field(
        description="The size of the modulus; null in the cell that stands for all other sizes,"
        " and where there is no size, as in an audit"
    )
    engine: str
    secret: str | None
    build: BuildInfo | None
    verdict: Verdict
    breaks_claim: bool = False
    reason: str | None = Field(
        None, description="Why it has that verdict; for a pass, what was looked for"
    )
    findings: list[Finding] = []
    sites: Sites | None = Field(
        None, description="A fingerprint of every site, listed or not, by function and kind"
    )
    sites_in_loop: dict[str, int] | None = Field(
        None,
        description="For each fingerprint, how many of its sites are `in_loop`, where that is"
        " known",
    )
    outlines: dict[str, list[Step]] | None = Field(
        None,
        description="For each fingerprint, the source code of its line and of the calls that"
        " lead there, innermost first",
    )
    claim: Claim | None = None
    erasure: Erasure | None = Field(None, description="Null if it was not examined")
    skip_cause: SkipCause | None = None
    evidence: Literal["another binary", "emulator"] | None = Field(
        None, description="Set if the answer does not come from running the timed build on this CPU"
    )
    other_cpu: bool | None = Field(
        None,
        description="True if the code chooses its path by the CPU's features, and the engine"
        " showed it another CPU",
    )
    first_release: bool | None = Field(
        None,
        description="True if the first release stored it, which did not record `sites`, `partial`,"
        " `other_cpu`, `short`, `shared_core` and the build's `libraries`",
    )
    screened: bool | None = Field(
        None,
        description="True if the build passed `check` at this size, but the run has no cell for"
        " that check",
    )
    notes: list[str] = []
    again: str | None = Field(None, description="A command that repeats this cell")
    next_step: NextStep | None = None
    unlisted: int | None = Field(None, description="How many findings were left out")
    partial: bool | None = Field(
        None, description="True if the engine found leaks, and may have missed others"
    )
    suspect: bool | None = Field(
        None,
        description="True if the engine met a possible leak that it could neither confirm nor"
        " clear",
    )

    regressions: list[str] | None = Field(None, description="How it is worse than the baseline")
    host: int | None = Field(None, description="In merged results, an index into `hosts`")

    blinding: Blinding | None = Field(None, description="What was blinded inside the timed call")
    kernel: str | None = Field(None, description="Set if a kernel was timed in place of modexp")
    exponent_bits: int | None = Field(
        None,
        description="The length from --exponent-bits that it is about; null if the engine chose"
        " the lengths",
    )

    @model_validator(mode="after")
    def _wrong_breaks(self) -> Self:
        self.breaks_claim |= self.verdict == "wrong"
        return self

    @model_validator(mode="after")
    def _read_block(self) -> Self:
        extra, kind = self.model_extra or {}, plugins.engine(self.engine).block
        for key in [key for key, value in extra.items() if value is None and is_block_key(key)]:
            del extra[key]
        self.put(kind.model_validate({key: extra[key] for key in extra.keys() & kind.model_fields}))
        return self

    @model_serializer(mode="wrap")
    def _with_every_key(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        """Adds the keys of all engines to an unfiltered dump, so that it matches the attributes."""
        whole = not (info.include or info.exclude or info.exclude_none or info.exclude_unset)
        keys = (key for engine in plugins.engines() for key in engine.block.model_fields)
        return dump(self) | {key: None for key in keys if whole and getattr(self, key) is None}

    if not TYPE_CHECKING:  # Type-checked code uses `Block.of`, which knows the types.

        def __getattr__(self, name):
            """Any engine's key is an attribute of every cell, and None where it is absent."""
            try:
                return super().__getattr__(name)
            except AttributeError:
                if name.startswith("_") or not is_block_key(name):
                    raise
                return None

    @property
    def role(self) -> Role:
        return plugins.engine(self.engine).role

    @property
    def is_for_all_sizes(self) -> bool:
        """Says whether it stands for the sizes that have no cell of their own."""
        return self.bits is None and self.role is Role.PROOF and plugins.engine(self.engine).offered

    @property
    def is_emulated(self) -> bool:
        return self.evidence == "emulator"

    @property
    def block(self) -> "Block":
        return plugins.engine(self.engine).block.of(self)

    def put(self, block: "Block") -> None:
        """Copies into the cell the keys that were set on the block. A None removes its key."""
        for key in (key for key in type(block).model_fields if key in block.model_fields_set):
            if (value := getattr(block, key)) is not None:
                setattr(self, key, value)
            elif self.model_extra:
                self.model_extra.pop(key, None)

    @property
    def variant(self) -> tuple[str, ...]:
        return tuple(self.block.variant()) if self.bits is None else ()

    @property
    def target(self) -> str | None:
        return self.build.target if self.build else None

    @property
    def architecture(self) -> str | None:
        return self.build.architecture if self.build else None

    @property
    def built_for(self) -> str | None:
        """The build's target, or a name such as "native aarch64". It is None for native x86-64."""
        return self.target or (self.architecture and f"native {self.architecture}")

    @property
    def coordinates(self) -> Coordinates:
        return Coordinates(
            impl=self.impl,
            cc=self.build.cc if self.build else None,
            opt=self.build.opt if self.build else None,
            built_for=self.built_for,
            engine=self.engine,
            secret=self.secret,
            bits=self.bits,
            exponent_bits=self.exponent_bits,
            blinding=self.blinding,
            kernel=self.kernel,
            variant=self.variant,
        )


class Block(Record):
    """The keys that an engine adds to its cells. They are stored beside the common keys.

    All are optional, since a skipped or failed cell has none.
    """

    @classmethod
    def of(cls, cell: Cell) -> Self:
        """Returns a copy of the cell's keys. It is empty if the cell's engine has another block."""
        stored = cell.model_extra if issubclass(plugins.engine(cell.engine).block, cls) else None
        own = {key: value for key, value in (stored or {}).items() if key in cls.model_fields}
        return cast(Self, cls.model_construct(None, **own))

    def slimmed(self) -> Self:
        """Returns what a baseline keeps: only the keys that the engine's `regressions` reads."""
        return self

    def variant(self) -> Sequence[str]:
        """Returns what tells apart cells without a size, such as an audited program's arguments."""
        return ()

    def sample_files(self) -> list[str]:
        return []

    def aside(self) -> str:
        """Returns a sentence to follow the cell's reason in a table."""
        return ""

    def qualifier(self) -> str:
        """Returns a few words that must stand beside the verdict, wherever that is shown."""
        return ""

    def is_proof(self) -> bool:
        """Says whether nothing but the cell's findings can depend on its secret."""
        return False

    def fixed_operands(self) -> Sequence[str]:
        """Returns the operands that the proof fixed to one value."""
        return ()

    def covers(self, finding: Finding) -> bool:
        """Says whether its proof includes the inputs on which another engine saw that finding."""
        return False

    def left_out(self) -> Mapping[str, Ranges]:
        """Returns what the proof leaves out, such as "sizes", with the ranges if there are any."""
        return {}

    def doubted_place(self) -> Frame | None:
        """Returns the place of a `suspect` cell's possible leak, if that is known."""
        return None

    def has_only_short_inputs(self) -> bool:
        """Says whether all the inputs that it examined are shorter than those that are timed."""
        return False

    def has_claims(self) -> bool:
        """Says whether the manifest claims anything in this engine's model. See `Role.MODEL`."""
        return True

    def is_about_one_path(self) -> bool:
        """Says whether the code may take another path on another CPU, which this does not cover."""
        return False


def is_block_key(key: str) -> bool:
    return any(key in engine.block.model_fields for engine in plugins.engines())


class ImplInfo(Record):
    summary: str = ""
    source: str | None = None
    sources_sha256: str | None = Field(
        None, description="A hash of its sources. Unlike a build's, it is the same on any host"
    )
    files: dict[str, list[str]] | None = Field(
        None,
        description="The SHA-256 of each source that its builds read, under the last parts of"
        " its path",
    )
    claims: dict[str, Claim] = {}
    erases: list[str] | None = Field(None, description="The secrets that it claims to erase")
    max_exponent_bits: int | None = None
    cpu: list[str] | None = Field(
        None, description="The CPU features that its manifest asks for; null if not recorded"
    )
    model_claims: list[Kind] | None = Field(
        None, description="The kinds of finding that the manifest's [ops] table forbids"
    )

    def takes_less_than(self, earlier: "ImplInfo") -> bool:
        """Says whether it declines exponents on which `earlier` was examined."""
        now, then = self.max_exponent_bits, earlier.max_exponent_bits
        return now is not None and (then is None or now < then)


class VectorFile(Record):
    file: str
    vectors: int
    outside_abi: dict[str, str] = Field(
        description="The vectors that the ABI cannot take: for each name, the reason"
    )
    skipped: dict[str, int] = Field(
        {}, description="How many entries were not usable vectors, for each reason"
    )


class Inputs(Record):
    """The user's files that a run read. Those of the system and of ctexp are left out."""

    files: dict[str, str] = Field({}, description="The SHA-256 of each, by its absolute path")
    gaps: list[str] = Field([], description="The reasons why the run may have read more files")
    may_be_private: bool | None = Field(
        None,
        description="True if an earlier release listed all files of a project, even those that"
        " the build did not read",
    )


class Run(Record):
    version: str = ""
    started: str = ""
    seconds: float = 0
    profile: str = ""
    seed: int = 0
    command: str = ""
    folder: str | None = Field(
        None, description="The folder in which the run is stored, as its commands spell it"
    )
    named_engines: list[str] = Field(
        [], description="The engines that --engines named, if it was given"
    )
    named_impls: bool | None = Field(
        None, description="True if the user named the implementations to run"
    )
    plan: str | None = Field(None, description="A hash of the work, the same in all its shards")
    shards: list[int] | None = Field(
        None, description="The shards that this file holds, counted from 1"
    )
    shard_count: int | None = Field(None, ge=1, le=MAX_SHARDS)
    options: Choices | None = Field(None, description="Absent if different runs were merged")
    inputs: Inputs | None = None
    earlier_release: bool | None = Field(None, description="True if it was migrated on loading")

    def absent_shards(self) -> list[int]:
        return sorted(set(range(1, (self.shard_count or 0) + 1)) - set(self.shards or ()))


class Gate(Record):
    baseline: str
    compared: int = Field(description="How many cells of this run are also in the baseline")
    lost: list[str] = Field(description="What the baseline examined and this run could not")
    notes: list[str]


class Results(Record):
    schema_version: int = Field(alias="schema")
    is_baseline: bool | None = Field(None, description="True in what `ctexp baseline` wrote")
    host: Host
    run: Run = Run()
    impls: dict[str, ImplInfo] = {}
    vectors: list[VectorFile] = []
    hosts: list[Host] | None = Field(None, description="Of merged runs; `host` is the first")
    gate: Gate | None = None
    missing: list[str] | None = Field(
        None, description="Work that was interrupted, and absent shards"
    )
    cells: list[Cell]

    @property
    def is_for_the_gate_only(self) -> bool:
        """Says whether it is a baseline that holds too little for a report.

        The baselines of earlier releases do not count: they were whole runs, except for the plots.
        """
        return bool(self.is_baseline and not self.run.version)

    def host_of(self, cell: Cell) -> Host:
        return self.hosts[cell.host or 0] if self.hosts else self.host

    def is_foreign(self, cell: Cell) -> bool:
        """Says whether its build is for another architecture than that of its host."""
        return cell.build is not None and cell.architecture != self.host_of(cell).architecture

    @model_validator(mode="after")
    def _hosts_exist(self) -> Self:
        if any(not 0 <= (cell.host or 0) < len(self.hosts or [self.host]) for cell in self.cells):
            raise ValueError("a cell names a host that is not listed")
        return self
