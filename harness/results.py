"""The stored form of an evaluation, `results.json`. Every report is rendered from it alone."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ctexp.harness.errors import InputError, explain
from ctexp.harness.files import read_text

SCHEMA = 1
MAX_SHARDS = 10_000
MAX_FILE_BYTES = 256 << 20

Secret = Literal["exponent", "base", "modulus"]
Claim = Literal["constant-time", "cache-line", "control-flow", "none"]
Verdict = Literal["pass", "leak", "wrong", "inconclusive", "skipped", "error"]
Kind = Literal[
    "branch", "address", "page", "line", "bank", "byte", "div", "timing", "sequence", "safe-error"
]
# Why a cell was skipped: its engine lacks a tool, the host lacks a library or CPU feature that the
# implementation needs, the implementation does not support the size, or it failed an earlier cell.
SkipCause = Literal["tool", "host", "cpu", "size", "failed"]

Blinding = Literal["exponent", "message"]
Role = Literal["class", "null-control", "delay-control"]

SECRETS: tuple[Secret, ...] = ("exponent", "base", "modulus")
OBSERVERS: tuple[Kind, ...] = ("branch", "page", "line", "bank", "byte")  # coarsest first


class Record(BaseModel):
    """Keeps keys that it does not know, so that a later release's additions survive a rewrite."""

    model_config = ConfigDict(extra="allow", populate_by_name=True, serialize_by_alias=True)


class Host(Record):
    id: str = Field("", description="A hash of the machine's name")
    cpu: str = "unknown"
    cores: int = 0
    features: list[str] = []
    system: str = ""
    tools: dict[str, str] = {}


class BuildInfo(Record):
    """`cc` is "prebuilt" for a given shared object, and `sha256` is null if nothing was built."""

    cc: str
    flags: list[str]
    sha256: str | None
    opt: str | None = None
    cc_version: str | None = None
    kernel: str | None = Field(
        None, description="Such as adx+fma, or portable; null without impls/lib"
    )


class Frame(Record):
    function: str
    file: str | None = None
    line: int | None = None


class Witness(Record):
    """Two inputs that differ in one secret: for each, the operands of every lane in hex."""

    exponent_bits: int
    inputs: list[dict[Secret, list[str]]]


class TablePicture(Record):
    """What one instruction touched for the witness's two inputs, in bytes from a line's start."""

    first_access: int
    offsets: list[list[int]]


class Exposure(Record):
    """How `exposed_bits` was counted. Unless it is exact, it is scaled up from a sample."""

    secret_bits: int
    flipped: int
    exact: bool
    exponent_bits: int


class OperationModel(Record):
    """What the ops engine recorded. A sequence has a letter for each operation."""

    claims: dict[Kind, bool] = Field(description="Whether the manifest claims to be free of each")
    exponent_bits: int
    sequences: list[str] = Field(description="For two exponents, possibly cut short")
    harmless: list[list[int]] = Field(description="For each, the positions where a fault was lost")
    revealed_bits: dict[Kind, int]


class Finding(Frame):
    kind: Kind
    source: str | None = Field(None, description="The text of the source line")
    detail: str | None = None
    stack: list[Frame] = Field([], description="Innermost frame first")
    witness: Witness | None = None
    picture: TablePicture | None = None
    new: bool | None = Field(None, description="True if the baseline lacks it")
    input_class: str | None = Field(None, description="For timing: the class that leaked")
    accepted: str | None = Field(None, description="The manifest's reason for accepting it")
    breaks_claim: bool = False


class Speedup(Record):
    """The reference's ticks over ours, so above 1 is faster, with a 95% interval."""

    reference: str
    ratio: float
    interval: tuple[float, float]


class Counters(Record):
    """Events per exponentiation. Only a hardware source has cycles."""

    source: Literal["hardware", "software", "none"]
    events: dict[str, float]


class Histogram(Record):
    edges: list[float]
    fixed: list[int]
    random: list[int]


class Look(Record):
    """The state of a timing comparison after `samples` calls."""

    samples: int
    log10_evidence: float
    shift_ticks: tuple[float, float] | None


class Comparison(Record):
    """One class of inputs timed against random ones. Shifts are class minus random."""

    name: str
    role: Role = "class"
    samples: int
    alarm: bool
    test: Literal["shift", "spread", "rare"] = Field(description="The test with most evidence")
    log10_evidence: float
    log10_threshold: float
    call_ticks: float
    shift_ticks: tuple[float, float] | None = Field(description="Null while it is unbounded")
    max_t: float | None
    histogram: Histogram
    history: list[Look]
    file: str | None = Field(None, description="Raw samples, relative to results.json")


class Cell(Record):
    """One engine's answer for one build, size and secret. Other engines' keys are left out."""

    impl: str
    bits: int | None = Field(description="Null only for samples recorded elsewhere")
    engine: str
    secret: Secret | None
    build: BuildInfo | None
    verdict: Verdict
    breaks_claim: bool = False
    reason: str | None = Field(None, description="Why; for a pass, what was looked for")
    findings: list[Finding] = []
    claim: Claim | None = None
    skip_cause: SkipCause | None = None
    evidence: Literal["another binary", "emulator"] | None = Field(
        None, description="Set if it does not come from running the timed build on this CPU"
    )
    notes: list[str] = []
    again: str | None = Field(None, description="A command that repeats this cell")

    regressions: list[str] | None = Field(None, description="How it is worse than the baseline")
    host: int | None = Field(None, description="In merged results, an index into `hosts`")

    # check
    cases: int | None = None
    vectors: int | None = None
    counterexample: dict[str, str] | None = None

    # bench
    ticks: float | None = None
    ticks_min_of_5: float | None = None
    counts: dict[str, int] | None = None
    speedup: Speedup | None = None
    counters: Counters | None = None
    samples_file: str | None = None
    kernel: str | None = Field(None, description="Set if a kernel was timed in place of modexp")

    # rsa, with the keys of bench
    per_second: float | None = None

    # dudect
    max_t: float | None = None
    samples: int | None = None
    shift_ticks: tuple[float, float] | None = None
    shift_share: tuple[float, float] | None = None
    alpha: float | None = None
    blinding: Blinding | None = None
    blinding_cost: float | None = Field(None, description="Extra time, as a share of the call")
    comparisons: list[Comparison] | None = None

    # trace
    exposed_bits: dict[Kind, int] | None = None
    exposure: Exposure | None = None
    seconds: dict[str, float] | None = None

    # ops
    ops: OperationModel | None = None

    @model_validator(mode="after")
    def _wrong_breaks(self) -> Self:
        self.breaks_claim |= self.verdict == "wrong"
        return self

    @property
    def place(self) -> tuple[object, ...]:
        """What the cell is about, whatever compiled it."""
        return self.impl, self.engine, self.bits, self.secret, self.blinding, self.kernel

    @property
    def key(self) -> tuple[object, ...]:
        return (*self.place, self.build and (self.build.cc, self.build.opt))


class ImplInfo(Record):
    summary: str = ""
    source: str | None = None
    sources_sha256: str | None = Field(None, description="Unlike a build's, the same on any host")
    claims: dict[Secret, Claim] = {}


class VectorFile(Record):
    file: str
    vectors: int
    outside_abi: dict[str, str] = Field(description="The reason, by the vector's name")


class Run(Record):
    version: str = ""
    started: str = ""
    seconds: float = 0
    profile: str = ""
    seed: int = 0
    command: str = ""
    named_engines: list[str] = Field([], description="Those of --engines, if it was given")
    plan: str | None = Field(None, description="A hash of the work, the same in all its shards")
    shards: list[int] | None = Field(None, description="Those that are here, counted from 1")
    shard_count: int | None = Field(None, ge=1, le=MAX_SHARDS)


class Gate(Record):
    baseline: str
    compared: int = Field(description="Cells that the baseline has too")
    lost: list[str] = Field(description="What the baseline examined and this run could not")
    notes: list[str]


class Results(Record):
    schema_version: int = Field(alias="schema")
    host: Host
    run: Run = Run()
    impls: dict[str, ImplInfo] = {}
    vectors: list[VectorFile] = []
    hosts: list[Host] | None = Field(None, description="Of merged runs; `host` is the first")
    gate: Gate | None = None
    missing: list[str] | None = Field(None, description="Work that was interrupted")
    cells: list[Cell]

    def host_of(self, cell: Cell) -> Host:
        return self.hosts[cell.host or 0] if self.hosts else self.host

    @model_validator(mode="after")
    def _hosts_exist(self) -> Self:
        if any(not 0 <= (cell.host or 0) < len(self.hosts or [self.host]) for cell in self.cells):
            raise ValueError("a cell names a host that is not listed")
        return self


_ALWAYS_WRITTEN = {"reason", "breaks_claim", "findings", "function", "file", "line"}


def to_plain(record: object) -> object:
    """Returns JSON-ready data, without the optional keys that hold nothing."""
    if isinstance(record, list):
        return [to_plain(item) for item in record]
    if isinstance(record, dict):
        return {key: to_plain(value) for key, value in record.items()}
    if not isinstance(record, Record):
        return record
    plain = {}
    for name, value in record:
        field = type(record).model_fields.get(name)
        if field is None or field.is_required() or name in _ALWAYS_WRITTEN or value is not None:
            plain[(field and field.alias) or name] = to_plain(value)
    return plain


class _Version(BaseModel):
    schema_version: int = Field(alias="schema")


def load_results(path: Path) -> Results:
    """Reads a results file, or the one in a folder."""
    if path.is_dir():
        path /= "results.json"
    text = read_text(path, MAX_FILE_BYTES)
    try:
        version = _Version.model_validate_json(text).schema_version
        if version > SCHEMA:
            raise InputError(f"{path} has schema {version}, newer than {SCHEMA}: upgrade ctexp.")
        return Results.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{path} is not a results file: {explain(error)}") from None
