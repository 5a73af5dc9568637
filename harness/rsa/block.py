"""The keys that `rsa` adds to a cell."""

from pydantic import Field

from ctexp.harness.bench.block import Speed
from ctexp.harness.check.block import Checked


class Signing(Speed, Checked):
    per_second: float | None = Field(
        None, description="Private-key operations a second on one core"
    )
