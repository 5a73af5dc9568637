"""A confidence sequence for the shift between two classes: right at all sample sizes at once.

The interval holds each shift δ that the test of sequential.py does not reject for the differences
minus δ. Here the score falls steadily as δ grows and V is replaced by its upper bound, so the set
is an interval, and its ends are the roots of S(δ) = ±b.
"""

import numpy as np
from scipy import optimize

from ctexp.leakage.dudect.sequential import BETS, Pairs, past_scale, quietness

Interval = tuple[float, float]

_WIDTH = 0.2  # of the score, in units of the noise
_BLOCK = 1 << 14  # pairs that fit the CPU's cache
_MARGIN = 0.02  # in timer steps, for the timer's rounding and the root finder's


def _boundary(v: float, alpha: float) -> float:
    """Returns the S at which the evidence of one direction reaches 2/α, given V."""
    target = np.log(2 * len(BETS) / alpha)

    def excess(s: float) -> float:
        return float(np.logaddexp.reduce(BETS * s - BETS**2 * v / 2) - target)

    return float(optimize.brentq(excess, 0, v + target + 1))


class ShiftSequence:
    def __init__(self, pairs: Pairs) -> None:
        self._step = pairs.step
        self._difference = pairs.fixed - pairs.random
        # The change from one difference to the next measures the noise whatever the shift is.
        noise = past_scale(np.diff(self._difference), 2 * pairs.step)
        self._difference = self._difference[2:]
        noise = noise[1:]
        self._weight = quietness(noise)
        self._width_squared = np.maximum(_WIDTH * noise, pairs.step) ** 2

    def interval(self, count: int, alpha: float) -> Interval | None:
        """Returns the interval after `count` pairs, or None if they are too few for a bound."""
        used = slice(max(count - 2, 0))
        difference, weight = self._difference[used], self._weight[used]
        width_squared = self._width_squared[used]
        boundary = _boundary(float(np.square(weight).sum()), alpha)
        if boundary >= 0.99 * weight.sum():
            return None

        def total(shift: float) -> float:
            parts = []
            for start in range(0, len(weight), _BLOCK):
                block = slice(start, start + _BLOCK)
                x = difference[block] - shift
                parts.append((weight[block] * x / np.sqrt(x * x + width_squared[block])).sum())
            return float(sum(parts))

        sample = difference[:: 1 + len(difference) // 100_000]
        centre = float(np.median(sample))

        def root(level: float) -> float:
            reach = self._step
            while total(centre - reach) < level or total(centre + reach) > level:
                reach *= 8
            bracket = (centre - reach, centre + reach)
            return float(
                optimize.brentq(lambda s: total(s) - level, *bracket, xtol=self._step / 200)
            )

        # If most differences are the same to within a step, there is too little noise to average
        # out the timer's rounding. That can then hide a whole step.
        rounded_away = np.count_nonzero(np.abs(sample - centre) < self._step / 2) > len(sample) / 2
        margin = self._step * (1 if rounded_away else _MARGIN)
        return root(boundary) - margin, root(-boundary) + margin
