"""What a timing test needs for an alarm and for a pass."""

import dataclasses
import math
from dataclasses import dataclass

from ctexp.harness.tolerance import Tolerance

ALPHA = 1e-6
RESOLUTION = 0.005
LEAK_T = 10.0  # above which upstream dudect reports a leak
# The shift in ticks that is accepted by default. On a quiet host the test is fine enough to see
# what the CPU itself does with data, such as predicting store forwarding, even in code that the
# other engines find clean. Those effects stay below this.
HARDWARE_FLOOR = 50.0


@dataclass(frozen=True)
class Criteria:
    alpha: float = ALPHA
    resolution: float = RESOLUTION  # A pass must bound the shift to this share of a call.
    tolerance: Tolerance | None = None
    floor: float = 0  # ticks that are accepted when the user gives no tolerance
    finest: float = 0  # A pass needs no bound below these ticks. A smaller shift can still alarm.
    suspicious: float = 0.5  # Evidence above the alarm's threshold to this power forbids a pass.

    def accepted_ticks(self, call_ticks: float) -> float:
        return self.floor if self.tolerance is None else self.tolerance.ticks(call_ticks)

    def passing_ticks(self, call_ticks: float) -> float:
        """Returns the bound that a pass needs. A user's tolerance replaces the resolution."""
        if self.tolerance:
            return self.tolerance.ticks(call_ticks)
        return max(self.resolution * call_ticks, 2 * self.floor, self.finest)

    def planted_steps(self, call_ticks: float) -> int:
        """Returns the length of the planted delay, in steps of about a tick.

        It is twice the bound that a pass needs, and at most two calls long.
        """
        return math.ceil(2 * min(self.passing_ticks(call_ticks), call_ticks))

    def shared_by(self, classes: int) -> "Criteria":
        """Returns the criteria for each of several tests, so that α holds for all together."""
        return dataclasses.replace(self, alpha=self.alpha / classes)
