"""dudect's statistic: Reparaz, Balasch and Verbauwhede, "Dude, is my code constant time?" (2017).

It follows the authors' implementation to the sample, so that the two can be compared: which rows of
a batch count, how the cropping thresholds are set, and when a test has enough measurements.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctexp.leakage.dudect.criteria import LEAK_T

BATCH = 2000
CROPS = 100
ENOUGH = 10_000

_DISCARDED = 10  # rows at the start of each batch


@dataclass(frozen=True)
class WelchTests:
    """Test 0 is uncropped, tests 1 to 100 are cropped and test 101 is of second order."""

    thresholds: NDArray[np.float64]
    counts: NDArray[np.float64]  # by class, then test
    t: NDArray[np.float64]  # NaN where undefined; negative when class 1 is slower

    @property
    def reported(self) -> int:
        eligible = (self.counts[0] > ENOUGH) & ~np.isnan(self.t)
        return int(np.argmax(np.where(eligible, np.abs(self.t), -1)))

    @property
    def max_t(self) -> float | None:
        t = abs(float(self.t[self.reported]))
        return t if np.isfinite(t) else None

    def exceeds(self, limit: float = LEAK_T) -> bool:
        return bool(self.counts[:, self.reported].sum() >= ENOUGH and (self.max_t or 0) > limit)


def _moments(values: NDArray[np.float64], bins: NDArray[np.intp], size: int) -> NDArray[np.float64]:
    """Returns the count, sum and sum of squares of the values in each bin and all below it."""
    weights = (None, values, values * values)
    return np.cumsum([np.bincount(bins, w, size) for w in weights], axis=1, dtype=np.float64)


def welch_tests(
    is_one: NDArray[np.bool_], ticks: NDArray[np.float64], batch: int = BATCH
) -> WelchTests:
    """Runs dudect's tests on each sample's class and time, given in the order of measurement."""
    first = np.sort(np.append(ticks[: batch - 1], 0))
    shares = 1 - 0.5 ** (10 * np.arange(1, CROPS + 1) / CROPS)
    thresholds = first[(len(first) * shares).astype(np.intp)]

    used = np.resize((np.arange(batch) >= _DISCARDED) & (np.arange(batch) < batch - 1), len(ticks))
    used[:batch] = False
    is_one, ticks = is_one[used], ticks[used]
    second_order = np.cumsum(~is_one, dtype=np.int32) > ENOUGH

    moments = np.zeros((3, 2, CROPS + 2))
    for label, members in enumerate((~is_one, is_one)):
        bins = np.searchsorted(thresholds, ticks[members], side="right")
        values = ticks[members] - thresholds[0]  # t is unchanged, and the squares stay accurate
        moments[:, label, :-1] = np.roll(_moments(values, bins, CROPS + 1), 1, axis=1)
        values -= np.cumsum(values) / np.arange(1, len(values) + 1)
        squares = values[second_order[members]] ** 2
        moments[:, label, -1] = len(squares), squares.sum(), np.square(squares).sum()

    count, total, total_squares = moments
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = total / count
        variance = (total_squares - total * mean) / (count - 1)
        t = (mean[0] - mean[1]) / np.sqrt((variance / count).sum(axis=0))
    return WelchTests(thresholds, count, t)
