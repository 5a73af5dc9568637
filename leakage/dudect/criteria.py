"""What a timing test needs for an alarm and for a pass."""

import dataclasses
import math
from dataclasses import dataclass

from ctexp.harness.errors import InputError

ALPHA = 1e-6
RESOLUTION = 0.005
# On a quiet host the test resolves what the CPU itself does with data, such as predicting store
# forwarding, in code that the deterministic engines find clean. Those effects stay below this.
HARDWARE_FLOOR = 50.0


@dataclass(frozen=True)
class Tolerance:
    """A shift that the user accepts."""

    value: float
    relative: bool  # a share of the call, else ticks

    @classmethod
    def parse(cls, text: str) -> "Tolerance":
        relative = text.strip().endswith("%")
        try:
            value = float(text.strip().removesuffix("%"))
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise InputError(f"--tolerance takes ticks (200) or a share (0.1%), not {text}.")
        return cls(value / 100 if relative else value, relative)

    def __bool__(self) -> bool:
        return self.value > 0

    def __str__(self) -> str:
        return f"{100 * self.value:g}%" if self.relative else f"{self.value:g}"

    def ticks(self, call_ticks: float) -> float:
        return self.value * call_ticks if self.relative else self.value


@dataclass(frozen=True)
class Criteria:
    alpha: float = ALPHA
    resolution: float = RESOLUTION  # the share of a call within which a pass bounds the shift
    tolerance: Tolerance | None = None
    floor: float = 0  # ticks that are accepted when the user gives no tolerance

    def accepted_ticks(self, call_ticks: float) -> float:
        return self.floor if self.tolerance is None else self.tolerance.ticks(call_ticks)

    def passing_ticks(self, call_ticks: float) -> float:
        """A tolerance is the user's own threshold, so it replaces the resolution."""
        if self.tolerance:
            return self.tolerance.ticks(call_ticks)
        return max(self.resolution * call_ticks, 2 * self.floor)

    def shared_by(self, classes: int) -> "Criteria":
        """The criteria for each of several classes, so that α holds for all of them together."""
        return dataclasses.replace(self, alpha=self.alpha / classes)
