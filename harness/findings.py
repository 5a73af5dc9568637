"""The stored form of a finding: where it is, the inputs that confirm it, and any residue."""

from typing import Literal

from pydantic import Field

from ctexp.harness.record import Record
from ctexp.harness.terms import Kind, Storage


class Frame(Record):
    function: str
    file: str | None = None
    line: int | None = None
    source: str | None = Field(None, description="The text of the source line")
    offset: int | None = Field(
        None, description="For an instruction without a source line, its offset in the binary"
    )


Sites = dict[str, dict[Kind, list[str]]]


class Step(Record):
    """A site's own line, or one of the calls that lead there."""

    function: str
    code: str = Field(
        "", description="The whole statements of the line, or the call; empty if there is no source"
    )
    shape: str = Field(
        "",
        description="A hash of the code that stays the same if the function's variables are"
        " renamed",
    )
    loops: int = Field(0, description="How many loops of its function are around it")


class EarlierCall(Record):
    """A call of `modexp` that the same process makes before the one that shows a finding."""

    bits: int
    exponent_bits: int
    operands: dict[str, list[str]] | None = Field(
        None, description="Null if the call takes the same operands as the witness's input"
    )
    same_context: bool = Field(
        description="If false, the call has a context of its own, which is not released"
    )


class Mark(Frame):
    """A range of bytes that an audited program marked as secret at this line."""

    name: str = Field(description="Its key in the witness's inputs")
    index: int = Field(
        description="Its position among the ranges that the program marks, counted from 0"
    )
    length: int = Field(description="In bytes")


class Witness(Record):
    """Two inputs that differ only in the secret, and all that is needed to run them again."""

    bits: int | None = Field(
        None, description="The size of the modulus; null if it is the cell's size"
    )
    exponent_bits: int | None = None
    inputs: list[dict[str, list[str]]] = Field(
        description="For each input, every operand as a hex number for each lane. In an audit,"
        " every range of `marks` as one string of its bytes in hex"
    )
    marks: list[Mark] | None = Field(None, description="In an audit: the ranges that differ")
    target: str | None = Field(
        None, description="The CPU that the code was shown, if that is not the build's own target"
    )
    earlier: list[EarlierCall] | None = None
    did: list[str] | None = Field(
        None, description='What the site did for each input, such as "jumps" and "does not jump"'
    )
    visit: int | None = Field(
        None,
        description="On which visit of the first input to the instruction that happened,"
        " counted from 1",
    )


class TablePicture(Record):
    """The addresses that one instruction touched for each of the witness's two inputs.

    They are given as offsets in bytes from the start of a cache line.
    """

    first_access: int
    offsets: list[list[int]]


class Exposure(Record):
    """How `exposed_bits` was counted. Unless it is exact, it is scaled up from a sample."""

    secret_bits: int
    flipped: int
    exact: bool
    exponent_bits: int


Ranges = list[tuple[int, int]]  # each is its first and its last number


class SeenAt(Record):
    """The inputs that show a finding, if its cell's own size and the usual inputs do not."""

    bits: Ranges = Field(description="The sizes, as ranges that include both ends")
    exponent_bits: int | None = Field(
        None, description="The shortest exponent that shows it, if the length matters"
    )
    target: str | None = Field(None, description="The CPU that the code has to be shown")
    operands: str | None = Field(None, description="Such as: base 2")


class Reached(Frame):
    """A line, with the calls that led there."""

    stack: list[Frame] = Field([], description="Innermost frame first")


class Address(Record):
    """Where an instruction is."""

    file: str = Field(description="The name of a shared object or a program, without its folder")
    offset: int = Field(description="Its offset in that file")


class Residue(Record):
    """Bytes that one line was the last to write, and that still depend on the secret."""

    place: Storage
    bytes: int = Field(description="The most that any examined input leaves")
    after: str = Field(
        description="The call after which they remain, such as prepare, modexp or release"
    )
    registers: list[str] | None = None


class Finding(Reached):
    kind: Kind
    address: Address | None = Field(None, description="Where the instruction is, for `ctexp debug`")
    alias: str | None = Field(
        None, description="Another name of the function, by which an accept entry also matches it"
    )
    detail: str | None = None
    remark: str | None = Field(None, description="A sentence with what the kind alone does not say")
    confirmed: bool | None = Field(
        None,
        description="True if the two inputs of `witness` were run and differed at this site. False"
        " if none were found, and null if its engine does not look for any",
    )
    why_unconfirmed: str | None = Field(None, description="The likely reason, as a sentence")
    witness: Witness | None = None
    picture: TablePicture | None = None
    site: str | None = Field(None, description="Its fingerprint, as in the cell's `sites`")
    new: bool | None = Field(None, description="True if the baseline lacks it")
    input_class: str | None = Field(None, description="For timing: the class that leaked")
    revealed_bits: int | None = Field(
        None, description="For a finding of `ops`: how many bits of a random exponent it reveals"
    )
    exposed_bits: int | None = Field(
        None,
        description="How many bits of the secret change what the site does if they are flipped",
    )
    times: int | None = Field(
        None, description="How often the engine met it, which helps to rank it"
    )
    seen_at: SeenAt | None = None
    in_loop: bool | None = Field(
        None, description="Whether a longer exponent makes it run more often; null if unknown"
    )
    residue: Residue | None = Field(None, description="For the kind residue")
    accepted: str | None = Field(None, description="The manifest's reason for accepting it")
    outdated_entry: str | None = Field(
        None,
        description="If an accept entry names its function but matches no finding, the reason"
        " given in that entry",
    )
    breaks_claim: bool = False

    @property
    def gives_away(self) -> tuple[int, int]:
        """A sort key that grows with how much the finding reveals.

        Bits count first, and then how often it was met: a branch on every bit of the exponent is
        met more often than one that trims the result.
        """
        return self.exposed_bits or self.revealed_bits or 0, self.times or 0


class Erasure(Record):
    """What is left behind of a cell's secret.

    Residue is among the cell's own findings only if it breaks a claim.
    """

    claimed: bool = Field(
        description="Whether the manifest claims it. If not, only the cell's usual inputs were"
        " examined"
    )
    state: Literal["erased", "left", "unknown"] = Field(
        description="It is unknown if no residue was found, but some may have been missed"
    )
    bytes: dict[Storage, int] = Field({}, description="The most that one call leaves in each place")
    findings: list[Finding] = Field(
        [], description="The largest residues in each place, accepted or not"
    )
    doubt: str | None = Field(None, description="Why more may be left than was found")
