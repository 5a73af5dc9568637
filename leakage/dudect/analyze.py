"""`ctexp analyze`: one dudect cell from samples that were recorded anywhere."""

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ctexp.harness.display.text import some
from ctexp.harness.errors import InputError
from ctexp.harness.results import Cell
from ctexp.harness.terms import Verdict
from ctexp.leakage.dudect import judge
from ctexp.leakage.dudect.block import Comparison
from ctexp.leakage.dudect.criteria import Criteria
from ctexp.leakage.dudect.recordings import Benchmarks, Blocks, Columns, Series, read_samples
from ctexp.leakage.dudect.sequential import Floats, Pairs, timer_step

Design = Literal["random", "alternating", "blocks", "unordered"]

_MIN_ADJACENT_SHARE = 0.25
_RARE_SHARE = 0.05  # A class is rare below this share of the samples of the second commonest class.
_NOTES: dict[Design, str] = {
    "alternating": judge.ALTERNATING,
    "unordered": "The file does not keep the order of measurement. The verdict assumes that a coin"
    " chose the class of each call, since drift would otherwise look like a leak.",
}
_BLOCKS_REASON = (
    ", but the classes were not interleaved, so drift would explain it as well: record them in"
    " random order, and keep that order in the file"
)


@dataclass(frozen=True)
class _Class:
    name: str
    pairs: Pairs
    design: Design
    max_t: float | None
    samples: int  # in the file, paired or not
    is_rare: bool = False  # A rare class can alarm, but a pass does not need its bound.


def _baseline(names: list[str]) -> int:
    """Returns the index of the class that the others are compared with: `random`, or the first."""
    lower = [name.lower() for name in names]
    return lower.index("random") if "random" in lower else 0


def _pair_up(name: str, is_fixed: NDArray[np.bool_], ticks: Floats) -> _Class:
    """Pairs rows 1 and 2 if their classes differ, then rows 3 and 4, and so on.

    If a coin chose each class, such a pair is as likely in one order as in the other. If too few
    neighbours differ, the classes were recorded one after the other. All rows are then paired, and
    the design is called "blocks".
    """
    rows = len(ticks) // 2 * 2
    mixed = is_fixed[0:rows:2] != is_fixed[1:rows:2]
    smaller = min(np.count_nonzero(is_fixed), np.count_nonzero(~is_fixed))
    used = np.zeros(len(ticks), dtype=bool)
    used[:rows] = np.repeat(mixed, 2)
    first = is_fixed[0:rows:2][mixed]
    design: Design = "random"
    if len(first) < _MIN_ADJACENT_SHARE * smaller or not len(first):
        design, used[:] = "blocks", True
    elif judge.alternates(first):
        design = "alternating"
    max_t = judge.welch_t(is_fixed, ticks)
    pairs = Pairs(
        ticks[used & is_fixed][:smaller], ticks[used & ~is_fixed][:smaller], timer_step(ticks)
    )
    return _Class(name, pairs, design, max_t, len(ticks))


def _is_sorted(ticks: Floats) -> bool:
    return bool((ticks[1:] > ticks[:-1]).any() != (ticks[1:] < ticks[:-1]).any())


def _already_paired(name: str, fixed: Floats, partner: Floats, design: Design = "random") -> _Class:
    ticks = np.column_stack([partner, fixed]).ravel()
    max_t = judge.welch_t(np.resize([False, True], len(ticks)), ticks) if len(ticks) else None
    return _Class(name, Pairs(fixed, partner, timer_step(ticks)), design, max_t, len(ticks))


def _of_series(table: Series) -> Iterator[_Class]:
    baseline = _baseline(table.names)
    for label, name in enumerate(table.names):
        if label != baseline:
            rows = (table.labels == label) | (table.labels == baseline)
            whole = rows.all()  # then no copy is needed
            labels = table.labels if whole else table.labels[rows]
            yield _pair_up(name, labels == label, table.ticks if whole else table.ticks[rows])


def _of_columns(table: Columns) -> Iterator[_Class]:
    names = list(table.times)
    partner = table.times[names.pop(_baseline(names))]
    return (_already_paired(name, table.times[name], partner) for name in names)


def _of_blocks(table: Blocks) -> Iterator[_Class]:
    """Pairs each sample with that of the commonest class in its block.

    Only a class's first sample in a block counts: tlsfuzzer adds a second for a test of its own.
    """
    names, labels, ticks = table.series.names, table.series.labels, table.series.ticks

    def first_in_each_block(label: int) -> tuple[NDArray[np.intp], Floats]:
        rows = np.flatnonzero(labels == label)
        blocks, first = np.unique(table.blocks[rows], return_index=True)
        return blocks, ticks[rows[first]]

    counts = np.bincount(labels)
    baseline = int(labels[np.argmax(counts[labels])])  # of equally common ones, the first
    partner = np.full(table.blocks[-1] + 1, np.nan)
    blocks, times = first_in_each_block(baseline)
    partner[blocks] = times
    runner_up = np.sort(counts)[-2]
    for label in (label for label in range(len(names)) if label != baseline):
        blocks, times = first_in_each_block(label)
        shared = ~np.isnan(partner[blocks])
        name = f"{names[label]} against {names[baseline]}"
        found = _already_paired(name, times[shared], partner[blocks][shared])
        yield dataclasses.replace(found, is_rare=bool(counts[label] < _RARE_SHARE * runner_up))


def _of_benchmarks(table: Benchmarks) -> Iterator[_Class]:
    """Pairs the Left and Right samples of each benchmark at random.

    The k-th Left and the k-th Right may be hundreds of calls apart. If those were paired, drift
    would favour one side for many pairs on end, and look like a leak.
    """
    rng = np.random.default_rng(0)
    for name, sides in table.times.items():
        left, right = map(rng.permutation, sides)
        yield _already_paired(f"Left of {name}", left, right, "unordered")


def _classes(path: Path) -> Iterator[_Class]:
    match read_samples(path):
        case Series() as series:
            return _of_series(series)
        case Columns() as columns:
            return _of_columns(columns)
        case Blocks() as blocks:
            return _of_blocks(blocks)
        case Benchmarks() as benchmarks:
            return _of_benchmarks(benchmarks)


def _compared(path: Path, found: _Class, criteria: Criteria) -> Comparison | None:
    """Returns None for a rare class that has neither a bound nor any sign of a leak."""
    if not len(found.pairs):
        if found.is_rare:
            return None
        raise InputError(f'{path} holds no samples to compare for class "{found.name}".')
    if len(found.pairs) >= judge.MIN_PAIRS_TO_TELL and _is_sorted(found.pairs.fixed):
        raise InputError(f"{path} is sorted within its classes: keep the order of measurement.")
    comparison = judge.compare(found.name, found.pairs, criteria)
    comparison.max_t = found.max_t
    # The rows that found no partner were measured too.
    comparison.samples = round(comparison.samples * found.samples / (2 * len(found.pairs)))
    says_something = judge.is_suspicious(comparison, criteria) or judge.all_bounded([comparison])
    return comparison if says_something or not found.is_rare else None


def _decide(
    comparisons: list[Comparison], designs: dict[str, Design], criteria: Criteria
) -> tuple[Verdict, str]:
    alarms = sorted((each for each in comparisons if each.alarm), key=lambda each: each.samples)
    for alarm in alarms:
        if designs[alarm.name] != "blocks":
            return "leak", f"{judge.describe_alarm(alarm)}."
    if alarms:
        return "inconclusive", f"{judge.describe_alarm(alarms[0])}{_BLOCKS_REASON}."
    if (factor := judge.shortfall(comparisons, criteria)) > 1:
        cause = judge.describe_shortfall(comparisons, criteria)
        return "inconclusive", f"{cause}: it needs about {math.ceil(factor)} times the samples."
    return "pass", judge.describe_pass(comparisons)


def analyze(path: Path, criteria: Criteria) -> Cell:
    """Judges a file of samples, and returns its cell. All its classes share one α."""
    classes = list(_classes(path))
    each, designs = criteria.shared_by(len(classes)), {it.name: it.design for it in classes}
    compared = {found.name: _compared(path, found, each) for found in classes}
    comparisons = [comparison for comparison in compared.values() if comparison]
    verdict, reason = _decide(comparisons, designs, each)
    leaks = [c for c in comparisons if c.alarm and designs[c.name] != "blocks"]
    notes = [text for design, text in _NOTES.items() if design in designs.values()]
    if rare := [name for name, comparison in compared.items() if not comparison]:
        notes.append(
            f"These classes raised no alarm, but are too rare to have a bound: {some(rare, 12)}."
        )
    cell = Cell(
        impl=path.name,
        bits=None,
        engine="dudect",
        secret=None,
        build=None,
        verdict=verdict,
        reason=reason,
        breaks_claim=verdict == "leak",
        findings=[judge.finding(leak, "recorded call") for leak in leaks],
        notes=notes + judge.accepted_shifts(comparisons),
    )
    cell.put(judge.summarise(comparisons, criteria))
    return cell
