"""Reads the probes of harness/native/probe.h: did a call have the core to itself?"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_IDLE_WIDTH = 1.07
_OUTLYING_PROBES = 2
_SPIKE_WIDTH = 1.015
_SPIKE_SIGMAS = 4
_SPIKE_STARTS = 20_000  # at most, so that a search costs little
_SECONDS_BETWEEN_PROBES = 100e-6


def spacing(call_seconds: float) -> int:
    """Returns how many calls to make between two probes, so that probing costs little."""
    return max(1, int(_SECONDS_BETWEEN_PROBES / call_seconds)) if call_seconds else 1


def around(probes: ArrayLike, calls: int, spacing: int) -> NDArray[np.float64]:
    """Returns, for each call, the higher of the probes before and after it."""
    values = np.asarray(probes, dtype=np.float64)
    return np.repeat(np.maximum(values[:-1], values[1:]), spacing)[:calls]


def idle_limit(probes: NDArray[np.float64]) -> float:
    """Returns the highest probe that means an idle core, or 0 if the core was never seen idle.

    An idle core's probes form a peak at the low end. Those of a core that was shared throughout
    have a low end too, but grow denser above it.
    """
    if len(probes) <= _OUTLYING_PROBES:
        return 0
    ordered = np.sort(probes)
    return max(_end_of_peak(ordered), _end_of_spike(ordered))


def _end_of_peak(ordered: NDArray[np.float64]) -> float:
    """Returns the upper end of a peak that starts at the lowest probes, or 0 if there is none.

    It is a peak if it holds more probes than the range just above it.
    """
    limit = _IDLE_WIDTH * float(ordered[_OUTLYING_PROBES])
    peak, beyond = np.searchsorted(ordered, [limit, _IDLE_WIDTH * limit], "right")
    return limit if peak > beyond - peak else 0


def _end_of_spike(ordered: NDArray[np.float64]) -> float:
    """Returns the upper end of a narrow peak anywhere in the lower half, or 0 if there is none.

    Zen 3 gives such a peak, which `_end_of_peak` misses. Another thread that slows the probe's
    chain of products leaves stray probes below it, and one that runs for only part of a probe fills
    the range above it.
    """
    starts = ordered[: len(ordered) // 2 : 1 + len(ordered) // _SPIKE_STARTS]
    lower, start, end, upper = (
        np.searchsorted(ordered, _SPIKE_WIDTH**widths * starts) for widths in (-1, 0, 1, 2)
    )
    under, within, above = start - lower, end - start, upper - end
    stands_out = within - above > np.maximum(above, _SPIKE_SIGMAS * np.sqrt(within + above))
    heights = within * (stands_out & (within > 5 * under) & (within > start))
    return _SPIKE_WIDTH * float(starts[heights.argmax()]) if heights.any() else 0
