"""Turns timed calls into each build's *floor*, a low percentile of its times, with an interval.

A second hardware thread slows a core, and not all code alike. So only the calls that had the core
to themselves count, if there are enough. README.md has the method and its reasons.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ctexp.harness.bench.block import SHARED_DOUBT

Floats = NDArray[np.float64]
Runs = Sequence[Floats]  # for each process an array of rounds by calls, with NaN for one left out

PERCENTILE = 5

# On a shared core, the 5th would depend on how many calls happened to be alone for a part of their
# time.
_SHARED_PERCENTILE = 10
_ENOUGH_PROCESSES, _ENOUGH_ROUNDS = 3, 6
_RESAMPLES = 400
_NORMAL_95 = 1.96


def _floor(runs: Runs, percentile: float) -> float:
    calls = np.concatenate([run.ravel() for run in runs])
    kept = calls[~np.isnan(calls)]
    return float(np.percentile(kept, percentile)) if len(kept) else np.nan


def _rounds_with_calls(runs: Runs) -> list[int]:
    return [int(np.count_nonzero(~np.isnan(run).all(axis=1))) for run in runs]


def _with_errors(values: Floats, log_errors: Floats) -> Floats:
    scaled: Floats = values * np.exp(np.append(0, log_errors))
    return scaled


def floors(runs: Runs, percentile: float = PERCENTILE) -> Floats:
    """Returns an array of the percentile, followed by that of each bootstrap resample.

    Processes are resampled, then rounds within them: a process keeps its memory layout, and the
    builds of a round share the machine's state. All builds that were timed together get the same
    picks. So dividing one such array by another gives their ratio, followed by its resamples.
    """
    rng, estimate, found = np.random.default_rng(0), _floor(runs, percentile), []
    for _ in range(_RESAMPLES):
        picked = [runs[run] for run in rng.integers(len(runs), size=len(runs))]
        rounds = [run[rng.integers(len(run), size=len(run))] for run in picked]
        found.append(_floor(rounds, percentile))
    errors = np.log(np.array(found) / estimate)
    errors[np.isnan(errors)] = np.nanmax(errors)
    # No resample has a call faster than the fastest that was seen, but another run may. So half of
    # the errors are mirrored.
    errors[::2] *= -1
    # A bootstrap of few processes is too narrow, so widen it from the normal law to Student's.
    processes = max(2, sum(map(bool, _rounds_with_calls(runs))))
    errors *= special.stdtrit(processes - 1, 0.975) / _NORMAL_95
    return _with_errors(np.array(estimate), errors)


def with_interval(resampled: Floats) -> tuple[float, tuple[float, float]]:
    """Returns the estimate and the 95% interval of an array like that of `floors`."""
    estimate = float(resampled[0])
    low, high = np.percentile(resampled, [2.5, 97.5])
    return estimate, (min(float(low), estimate), max(float(high), estimate))


@dataclass(frozen=True)
class Calls:
    """One build's calls, and for each whether the core was idle before and after it."""

    ticks: Runs
    alone: Sequence[NDArray[np.bool_]]
    number: int  # differs among the builds that were timed together

    def _those(self, alone: bool) -> Runs:
        pairs = zip(self.ticks, self.alone, strict=True)
        return [np.where(was == alone, ticks, np.nan) for ticks, was in pairs]

    @property
    def share_alone(self) -> float:
        return float(np.concatenate([run.ravel() for run in self.alone]).mean())

    @property
    def enough_alone(self) -> bool:
        return _enough(self._those(alone=True))

    @functools.cached_property
    def when_alone(self) -> Floats:
        return floors(self._those(alone=True))

    @functools.cached_property
    def when_shared(self) -> Floats:
        """The floor on a shared core, with noise added to its resamples.

        The noise is such that the interval of a ratio of two floors reaches SHARED_DOUBT either
        way.
        """
        shared = self._those(alone=False)
        found = floors(shared if _enough(shared) else self.ticks, _SHARED_PERCENTILE)
        spread = np.log1p(SHARED_DOUBT) / (_NORMAL_95 * np.sqrt(2))
        doubt = np.random.default_rng(1 + self.number).normal(0, spread, _RESAMPLES)
        return _with_errors(found, doubt)


def _enough(runs: Runs) -> bool:
    rounds = _rounds_with_calls(runs)
    return bool(np.count_nonzero(rounds) >= _ENOUGH_PROCESSES) and sum(rounds) >= _ENOUGH_ROUNDS


class Floor(NamedTuple):
    resampled: Floats  # as from `floors`
    shared: bool  # it comes from calls on a shared core


def comparable(builds: Sequence[Calls], reference: Calls | None = None) -> list[Floor]:
    """Returns a floor for each build, all on one scale.

    A build that had too few calls alone is compared with the reference on the shared core. That
    ratio then scales the reference's floor on an idle core. Without a reference, the build that was
    most often alone serves as one.
    """
    if not builds:
        return []
    anchor = reference or max(builds, key=lambda calls: (calls.enough_alone, calls.share_alone))
    if not anchor.enough_alone:
        return [Floor(calls.when_shared, True) for calls in builds]
    return [
        Floor(calls.when_alone, False)
        if calls.enough_alone
        else Floor(anchor.when_alone * calls.when_shared / anchor.when_shared, True)
        for calls in builds
    ]
