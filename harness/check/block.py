"""The keys that `check`, and other engines that compare results, add to a cell."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from ctexp.harness.check.calls import CONTEXTS, Call, Lane, Placement
from ctexp.harness.findings import Ranges
from ctexp.harness.numbers import MAX_EXPONENT_BITS
from ctexp.harness.record import Record
from ctexp.harness.results import Block

Function = Literal["prepare", "modexp", "release"]
_Hex = Annotated[str, Field(pattern="^0x[0-9a-f]+$", max_length=2 + MAX_EXPONENT_BITS // 4)]


@with_config(ConfigDict(extra="allow"))
class Counterexample(TypedDict, total=False):
    """The numbers of one lane, in hex."""

    modulus: str
    base: str
    exponent: str
    expected: str
    result: str


class StoredLane(Record):
    modulus: _Hex
    base: _Hex
    exponent: _Hex
    expected: _Hex


class StoredCall(Record):
    """A call of `modexp`. Its context is prepared first, unless it already holds these moduli."""

    lanes: list[StoredLane] = Field(
        min_length=1, description="These repeat if the code has more lanes"
    )
    exponent_bits: int = Field(ge=1, le=MAX_EXPONENT_BITS)
    context: int = Field(0, ge=0, lt=CONTEXTS)
    arguments_at: Placement = Field(
        "end", description="Where each argument lies between its guard pages"
    )
    context_at: Placement = Field("end", description="Where the context and the modulus lie")

    @classmethod
    def of(cls, call: Call) -> Self:
        lanes = [
            dict(zip(StoredLane.model_fields, map(hex, (*lane[:3], lane.expected)), strict=True))
            for lane in call.lanes
        ]
        return cls.model_validate(call._asdict() | {"lanes": lanes})

    def read(self) -> Call:
        texts = ((it.modulus, it.base, it.exponent, it.expected) for it in self.lanes)
        lanes = tuple(Lane(*(int(text, 16) for text in each)) for each in texts)
        return Call(lanes, self.exponent_bits, self.context, self.arguments_at, self.context_at)


class Smallest(Record):
    """The simplest calls that were found to fail as the cell did, confirmed in a new process."""

    calls: list[StoredCall] = Field(min_length=1, description="The last call is the one that fails")
    fails_in: Function
    lane: int | None = Field(
        None, ge=0, description="The lane of the wrong result, if the code has several"
    )
    result: _Hex | None = Field(None, description="The wrong result")
    problem: str | None = Field(
        None, description="The crash or the broken contract, if there is no wrong result"
    )


class StaticWrite(Record):
    """The first write to static data that was seen after the code had warmed up."""

    call: str = Field(description="prepare, modexp or release")
    symbol: str | None = None
    library: str | None = Field(None, description="Null if the data is the build's own")

    def __str__(self) -> str:
        data = f"the static variable {self.symbol}" if self.symbol else "static data"
        owner = f" of {self.library}" if self.library else ""
        return (
            f"Its {self.call} writes {data}{owner}. Unless a lock guards that write, two threads"
            " cannot safely call it at once, even with separate contexts."
        )


class Checked(Block):
    cases: int | None = None
    vectors: int | None = Field(None, description="How many of the cases came from --vectors")
    swept_cases: int | None = Field(
        None, description="How many cases of the sweep over all sizes ran besides `cases`"
    )
    counterexample: Counterexample | None = Field(None, description="The case that failed first")
    smallest: Smallest | None = None
    limb_counts: Ranges | None = Field(
        None, description="In the cell for all sizes: the numbers of limbs whose results were right"
    )
    long_exponent_limb_counts: Ranges | None = Field(
        None,
        description="Those that also got an exponent of two limbs or more, if the code takes one",
    )
    full_exponent_limb_counts: Ranges | None = Field(
        None,
        description="Those that got an exponent as long as the modulus, or the longest it takes",
    )
    static_write: StaticWrite | None = None
