"""`ctexp replay`: the timing test's power and error rates on recordings, beside dudect's."""

import math
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ctexp.harness.display.document import Table, numbers, words
from ctexp.harness.errors import InputError
from ctexp.leakage.dudect import welch
from ctexp.leakage.dudect.criteria import ALPHA, LEAK_T
from ctexp.leakage.dudect.interval import ShiftSequence
from ctexp.leakage.dudect.recordings import Series, read_samples
from ctexp.leakage.dudect.sequential import Floats, Pairs, SequentialTest, timer_step
from ctexp.scripts.reporting.console import console, grid

NULL_ALPHA, COVERAGE_ALPHA = 1e-3, 0.05

_NULL_PAIRS = 20_000
_DUDECT_LIMITS = (LEAK_T, 4.5)
_DUDECT_LOOK = 10_000


class Paired:
    """A recording in adjacent pairs, which can be replayed from any pair onwards."""

    def __init__(self, path: Path) -> None:
        table = read_samples(path)
        if not isinstance(table, Series) or not np.array_equal(
            table.labels[0::2], 1 - table.labels[1::2]
        ):
            raise InputError(f"{path} is not a recording of two classes in adjacent pairs.")
        self.is_one: NDArray[np.bool_] = table.labels == 1
        self.ticks: Floats = table.ticks
        self.step = timer_step(table.ticks)

    def rotated(self, pairs: int) -> tuple[NDArray[np.bool_], Floats]:
        return np.roll(self.is_one, -2 * pairs), np.roll(self.ticks, -2 * pairs)

    def as_pairs(self, is_one: NDArray[np.bool_], ticks: Floats) -> Pairs:
        return Pairs(ticks[is_one], ticks[~is_one], self.step)


def samples_to_alarm(pairs: Pairs, alpha: float) -> float:
    evidence = SequentialTest(pairs)
    alarm = evidence.first_alarm(alpha)
    return math.inf if alarm is None else 2.0 * evidence.looks[alarm]


def _dudect_samples(is_one: NDArray[np.bool_], ticks: Floats) -> list[float]:
    """Returns, for each limit, the number of samples at which dudect's t first exceeds it."""
    needed = [math.inf] * len(_DUDECT_LIMITS)
    for count in range(_DUDECT_LOOK + 2 * welch.BATCH, len(ticks) + _DUDECT_LOOK, _DUDECT_LOOK):
        tests = welch.welch_tests(is_one[:count], ticks[:count])
        for index, limit in enumerate(_DUDECT_LIMITS):
            if tests.exceeds(limit):
                needed[index] = min(needed[index], count, len(ticks))
        if max(needed) < math.inf:
            break
    return needed


def _detection(recording: Paired, offsets: int) -> list[str]:
    """Returns how many samples find the leak from 90% of the starting points.

    The first entry is for our test, and the others are for dudect's at each limit.
    """
    needed = []
    for offset in np.arange(offsets) * len(recording.ticks) // (2 * offsets):
        replayed = recording.rotated(int(offset))
        ours = samples_to_alarm(recording.as_pairs(*replayed), ALPHA)
        needed.append([ours, *_dudect_samples(*replayed)])
    enough = np.sort(needed, axis=0)[math.ceil(0.9 * offsets) - 1]
    return [f"{n:,.0f}" if n < math.inf else f"over {len(recording.ticks):,}" for n in enough]


def _false_alarms(recording: Paired, rng: np.random.Generator) -> list[bool]:
    """Says which tests raise an alarm when a coin decides each pair's labels, so no leak exists.

    Our test comes first, and is evaluated after every pair. Then comes dudect's at each limit.
    """
    _, ticks = recording.rotated(int(rng.integers(len(recording.ticks) // 2)))
    ticks = ticks[: 2 * _NULL_PAIRS]
    coins = rng.random(len(ticks) // 2) < 0.5
    is_one = np.column_stack([coins, ~coins]).ravel()
    evidence = SequentialTest(recording.as_pairs(is_one, ticks), looks=np.arange(1, len(coins) + 1))
    theirs = [needed < math.inf for needed in _dudect_samples(is_one, ticks)]
    return [evidence.first_alarm(NULL_ALPHA) is not None, *theirs]


def simulate(rng: np.random.Generator, count: int, shift: float) -> Pairs:
    """Simulates times on a machine with drift, noisy spells, interrupts and a coarse timer."""
    calls = 2 * count
    level = 150_000 + np.cumsum(rng.normal(0, 15, calls))
    noise = np.repeat(rng.choice([150, 150, 3000], calls // 500 + 1), 500)[:calls]
    ticks = level + noise * rng.exponential(size=calls)
    ticks += (rng.random(calls) < 0.02) * rng.lognormal(10, 2, calls)
    coins = rng.random(count) < 0.5
    is_fixed = np.column_stack([coins, ~coins]).ravel()
    step = 24.5
    ticks = np.round(np.floor((ticks + shift * is_fixed) / step + rng.random(calls)) * step)
    return Pairs(ticks[is_fixed], ticks[~is_fixed], step)


def always_covers(rng: np.random.Generator, count: int, alpha: float) -> bool:
    """Says whether the interval holds a simulated shift at ten sample sizes at once."""
    shift = rng.uniform(-1000, 1000)
    sequence = ShiftSequence(simulate(rng, count, shift))
    intervals = (sequence.interval(int(n), alpha) for n in np.geomspace(50, count, 10))
    return all(each is None or each[0] <= shift <= each[1] for each in intervals)


def _count(runs: int, trial: Callable[[], list[bool]]) -> list[str]:
    return [f"{hits} of {runs}" for hits in np.sum([trial() for _ in range(runs)], axis=0)]


def show_replay(folder: Path, offsets: int, runs: int) -> None:
    matches = [re.fullmatch(r"paired-(\d+)\.csv(\.gz)?", path.name) for path in folder.glob("*")]
    recordings = {int(match[1]): Paired(folder / match[0]) for match in matches if match}
    if not recordings:
        raise InputError(f"{folder} has no paired-D.csv.gz files.")
    headings = ["ctexp", *(f"dudect, t > {limit:g}" for limit in _DUDECT_LIMITS)]
    rows = []
    for planted in sorted(set(recordings) - {0}, reverse=True):
        label = f"Samples for 90% detection at d = {planted}"
        rows.append([label, *_detection(recordings[planted], offsets)])

    rng = np.random.default_rng(0)
    no_interval = ["none"] * len(_DUDECT_LIMITS)  # dudect does not bound a shift.
    if clean := recordings.get(0):
        label = f"False alarms at α = {NULL_ALPHA:g}, looking after every pair"
        rows.append([label, *_count(runs, lambda: _false_alarms(clean, rng))])
        pairs = clean.as_pairs(clean.is_one, clean.ticks)
        low, high = ShiftSequence(pairs).interval(len(pairs), ALPHA) or (-math.inf, math.inf)
        label = f"Interval width from {len(clean.ticks):,} samples with no leak"
        rows.append([label, f"{high - low:.0f} ticks", *no_interval])
    label = f"Simulated shifts always inside the {1 - COVERAGE_ALPHA:.0%} interval"
    covered = _count(runs, lambda: [always_covers(rng, 5000, COVERAGE_ALPHA)])
    rows.append([label, *covered, *no_interval])
    console().print(grid(Table(words("") + numbers(*headings), rows, "The timing test, replayed")))
