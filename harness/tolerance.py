"""The option --tolerance."""

import math
from dataclasses import dataclass

from ctexp.harness.errors import InputError


@dataclass(frozen=True)
class Tolerance:
    """A difference in time that the user accepts."""

    value: float
    relative: bool  # whether `value` is a share of the call's time, and not a number of ticks

    @classmethod
    def parse(cls, text: str) -> "Tolerance":
        relative = text.strip().endswith("%")
        try:
            value = float(text.strip().removesuffix("%"))
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise InputError(
                "--tolerance takes a number of ticks, such as 200, or a percentage of a call's"
                f" time, such as 0.1%, not {text}."
            )
        return cls(value / 100 if relative else value, relative)

    def __bool__(self) -> bool:
        return self.value > 0

    def __str__(self) -> str:
        return f"{100 * self.value:g}%" if self.relative else f"{self.value:g}"

    def ticks(self, call_ticks: float) -> float:
        return self.value * call_ticks if self.relative else self.value
