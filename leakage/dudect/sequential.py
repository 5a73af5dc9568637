"""Anytime-valid tests on pairs of adjacent calls whose order was chosen by a coin.

If the class makes no difference, swapping a pair's two times is as likely as not. A score x in
[-1, 1] that changes sign with the swap, and otherwise uses only earlier pairs, is then symmetric
about 0. With S = Σx and V = Σx², exp(λS - λ²V/2) is a supermartingale for every λ (de la Peña,
1999), and so is any average of them. By Ville's inequality such an average, the evidence, ever
exceeds 1/α with probability at most α. README.md has the whole method.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Floats = NDArray[np.float64]
Looks = NDArray[np.intp]
Test = Literal["shift", "spread", "rare"]

SHARES: dict[Test, float] = {"shift": 0.6, "spread": 0.2, "rare": 0.2}
# The values of λ. With λ ≤ 1, λx - λ²x²/2 rises with x on [-1, 1]. So the test stays valid for a
# score that is lower than a symmetric one, as it is for a shift within the tolerance.
BETS = 2.0 ** -np.arange(0, 10.5, 0.5)

_NOISE_WINDOW = 48
_QUIET = 0.7  # pairs count fully while the noise is below this share of its usual level
_LEVEL_WINDOW = 15
_BANDS = 48  # of half an octave each
_LOOK_GROWTH = 1.01


@dataclass(frozen=True)
class Pairs:
    """Times of the class under test and of its random partner."""

    fixed: Floats
    random: Floats
    step: float  # of the timer, from `timer_step`

    def __len__(self) -> int:
        return len(self.fixed)


def timer_step(ticks: Floats) -> float:
    """Estimates the timer's granularity from the gaps between distinct times, in any unit.

    It ignores the classes, so it cannot favour one.
    """
    values = np.unique(ticks[:200_000])
    dense = np.diff(values[: len(values) // 2 + 2])
    return float(np.quantile(dense, 0.75, method="lower")) if len(dense) else 1.0


def past_scale(sizes: Floats, floor: float) -> Floats:
    """Returns for each pair the geometric mean of |size| + `floor` over recent earlier pairs."""
    if len(sizes) == 0:
        return sizes
    totals = np.cumsum(np.log(np.abs(sizes[:-1]) + floor))
    totals[_NOISE_WINDOW:] -= totals[:-_NOISE_WINDOW].copy()
    totals /= np.minimum(np.arange(1, len(sizes)), _NOISE_WINDOW)
    return np.concatenate([[np.inf], np.exp(totals)])  # the first pair scores 0


def quietness(scale: Floats) -> Floats:
    """Returns weights in (0, 1] that let the pairs of a quiet stretch count most."""
    usual = np.exp(np.cumsum(np.log(scale)) / np.arange(1, len(scale) + 1))
    weights: Floats = np.minimum(1, _QUIET * usual / scale)
    return weights


def usual_looks(count: int) -> Looks:
    """Returns the numbers of pairs at which the test *looks* at the evidence.

    It looks after every pair up to 100, then whenever the count has grown by 1%, and at the end.
    """
    steps = np.arange(int(np.log(max(count, 1)) / np.log(_LOOK_GROWTH)) + 1)
    grid = (_LOOK_GROWTH**steps).astype(np.intp)
    return np.unique(np.append(grid[grid < count], count))


@dataclass(frozen=True)
class Sums:
    """S and V of several scores: a row for each look, a column for each score."""

    s: Floats
    v: Floats

    @classmethod
    def of(cls, scores: Iterable[Floats], looks: Looks) -> "Sums":
        starts = np.append(0, looks[:-1])
        parts = [(np.add.reduceat(x, starts), np.add.reduceat(x * x, starts)) for x in scores]
        s, v = np.cumsum(parts, axis=2).transpose(1, 2, 0)
        return cls(s, v)

    def log_evidence(self, sign: int, rows: NDArray[np.intp]) -> Floats:
        """Returns the log evidence, at the looks `rows`, that `sign` times a score drifts up."""
        s, v = sign * self.s[rows, :, None], self.v[rows, :, None]
        logs = BETS * s - BETS**2 * v / 2
        peak = logs.max(axis=(1, 2), keepdims=True)
        total: Floats = np.log(np.exp(logs - peak).mean(axis=(1, 2))) + peak.ravel()
        return total

    def ceiling(self) -> Floats:
        """Returns a cheap upper bound on the log evidence at each look: that of the best λ."""
        best: Floats = np.max(self.s**2 / (2 * self.v + 1e-300), axis=1)
        return best


def _shift_sums(difference: Floats, scale: Floats, looks: Looks, monotone: bool) -> Sums:
    """Sums the scores of the test for a shift.

    Unless it must be `monotone`, a score returns to 0 for a large difference, and so ignores a pair
    that an interrupt hit.
    """
    units = (difference / (width * scale) for width in (0.25, 1))
    scores = (u / np.sqrt(1 + u * u) if monotone else 2 * u / (1 + u * u) for u in units)
    weight = np.append(0, quietness(scale[1:]))
    return Sums.of((weight * score for score in scores), looks)


def _spread_sums(pairs: Pairs, allowance: float, looks: Looks) -> Sums:
    """Compares how far each call is from the median of the pairs just before it."""
    means = (pairs.fixed + pairs.random) / 2
    past = np.concatenate([np.full(_LEVEL_WINDOW, means[0]), means])
    level = ndimage.median_filter(past, _LEVEL_WINDOW)[_LEVEL_WINDOW // 2 :][: len(means)]
    fixed = np.maximum(np.abs(pairs.fixed - level) - allowance, 0)
    random = np.abs(pairs.random - level)
    return Sums.of([(fixed - random) / (fixed + random + 2 * pairs.step)], looks)


def _rare_sums(
    difference: Floats, scale: Floats, step: float, looks: Looks, monotone: bool
) -> Sums:
    """Sign tests on differences of each size, and on all above each size.

    A few slow calls vanish among all pairs, but stand out among the differences of their own size.
    A pair is shared between its two nearest bands, so that rounding by the timer does not matter.
    """
    score = difference / (np.abs(difference) + 2 * scale)  # less while the machine is noisy
    position = np.minimum(2 * np.log2(1 + np.abs(difference) / step), _BANDS - 1.001)
    cells = np.repeat(np.arange(len(looks)) * _BANDS, np.diff(looks, prepend=0))
    cells += position.astype(np.intp)
    upper_share = np.remainder(position, 1, out=position)

    def by_band(values: Floats) -> Floats:
        table = np.bincount(cells, values * (1 - upper_share), len(looks) * _BANDS)
        table += np.bincount(cells + 1, values * upper_share, len(looks) * _BANDS)
        bands = np.cumsum(table.reshape(-1, _BANDS), axis=0, dtype=np.float64)
        above = np.cumsum(bands[:, ::-1], axis=1)
        return above if monotone else np.hstack([above, bands])

    # Summing share * score² overstates V a little, which only costs evidence.
    return Sums(by_band(score), by_band(score * score))


class SequentialTest:
    """The evidence that the classes differ, by more than a shift of `tolerance`, at each look."""

    def __init__(self, pairs: Pairs, tolerance: float = 0, looks: Looks | None = None) -> None:
        self.looks = usual_looks(len(pairs)) if looks is None else looks

        def sums(allowance: float) -> dict[Test, Sums]:
            # With a tolerance, each direction is tested against the largest accepted shift. The
            # scores are then monotone in the difference, so the test is also valid for every
            # smaller shift.
            spread = _spread_sums(pairs, allowance, self.looks)
            excess, monotone = pairs.fixed - pairs.random - allowance, tolerance > 0
            scale = past_scale(excess, 2 * pairs.step)
            return {
                "shift": _shift_sums(excess, scale, self.looks, monotone),
                "spread": spread,
                "rare": _rare_sums(excess, scale, pairs.step, self.looks, monotone),
            }

        slower = sums(tolerance)
        self._directions = {1: slower, -1: sums(-tolerance) if tolerance else slower}

    def by_test(self, rows: NDArray[np.intp]) -> dict[Test, Floats]:
        """Returns each test's part of the log evidence, at the looks numbered `rows`."""
        return {
            test: np.logaddexp(
                *(s[test].log_evidence(d, rows) for d, s in self._directions.items())
            )
            + np.log(share / 2)
            for test, share in SHARES.items()
        }

    def total(self, rows: NDArray[np.intp]) -> Floats:
        combined: Floats = np.logaddexp.reduce(list(self.by_test(rows).values()))
        return combined

    def first_alarm(self, alpha: float) -> int | None:
        """Returns the number of the first look at which the evidence exceeds 1/α."""
        threshold = -np.log(alpha)
        ceilings = [
            sums.ceiling() for tests in self._directions.values() for sums in tests.values()
        ]
        candidates = np.flatnonzero(np.max(ceilings, axis=0) > threshold)
        for rows in np.split(candidates, range(64, len(candidates), 64)):
            crossed = rows[self.total(rows) > threshold] if len(rows) else rows
            if len(crossed):
                return int(crossed[0])
        return None
