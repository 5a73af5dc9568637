"""The keys that the cells of `ctgrind` and `trace` share."""

from pydantic import Field

from ctexp.harness.findings import Frame
from ctexp.harness.results import Block


class ClientRequest(Frame):
    """A client request that the implementation made to Valgrind."""

    name: str


class LackedInstruction(Frame):
    instruction: str


class UnderValgrind(Block):
    exponent_lengths: list[int] | None = Field(
        None, description="The lengths of exponent that were examined, in bits"
    )
    shortened: bool | None = Field(
        None,
        description="True if no exponent of the timed length, that of the modulus, was examined",
    )
    ignored_requests: list[ClientRequest] | None = None
    lacked_instruction: LackedInstruction | None = Field(
        None, description="What Valgrind could not run. Nothing after it was examined"
    )

    def has_only_short_inputs(self) -> bool:
        return bool(self.shortened)

    def aside(self) -> str:
        return "No exponent of the length that is timed was examined." if self.shortened else ""

    def qualifier(self) -> str:
        return "its requests to Valgrind ignored" if self.ignored_requests else ""
