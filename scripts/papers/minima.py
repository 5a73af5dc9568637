"""Didier et al.'s method (section 6.1): the mean over inputs of the fastest of many calls."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ctexp.harness import host, samples, toolchain
from ctexp.harness.bench import stopwatch
from ctexp.harness.bench.block import Counts, Speed
from ctexp.harness.build import Build
from ctexp.harness.child import Child
from ctexp.harness.engine import EXPECTED_FAILURES, Answer, Question, failure_cell, make_cell
from ctexp.harness.numbers import seeded
from ctexp.harness.operands import Operands, random_operands
from ctexp.scripts.papers.judging import Estimate

STATISTIC = "the mean over random inputs of the fastest call"
CALLS = 1000  # to warm up, and again to time

_FEWEST_CALLS = 2
_RESAMPLES = 400


@dataclass(frozen=True)
class MinimaEffort:
    inputs: int
    seconds: float | None  # for each row; None makes all CALLS, however long they take


EFFORTS = {
    "quick": MinimaEffort(8, 0.25),
    "standard": MinimaEffort(16, 2.0),
    "paper": MinimaEffort(50, None),
}


@dataclass(frozen=True)
class Entry:
    question: Question
    build: Build
    kernel: str | None


def _operands(question: Question, index: int, lanes: int) -> Operands:
    return random_operands(
        seeded("minima", question.seed, index), question.bits, lanes, question.bits
    )


def _fastest(entry: Entry, index: int, effort: MinimaEffort) -> tuple[int, int, int]:
    """Returns the ticks of the fastest call on one input, the calls, and the operations in each."""
    question, driver = entry.question, toolchain.driver(stopwatch.DRIVER)
    workload = stopwatch.Workload(entry.kernel, functools.partial(_operands, question, index))
    with Child(driver, entry.build, question.bits, core=host.timing_core()) as child:
        watch = stopwatch.Stopwatch(child, question.seed, workload)
        calls = warm_up = CALLS
        if effort.seconds is not None:
            fitting = int(effort.seconds / effort.inputs / watch.call_seconds)
            calls = min(CALLS, max(_FEWEST_CALLS, fitting))
            warm_up = calls // 4  # the stopwatch has made at least two already
        ticks = min(watch.time_each(warm_up, calls))
        watch.verify()
    return ticks, calls, watch.operations


def mean_of(minima: Sequence[float]) -> Estimate:
    """Returns the mean, followed by the means of bootstrap resamples of the inputs.

    Every row is resampled in the same way, so that a ratio of two rows compares the same inputs.
    """
    values = np.array(minima)
    picks = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, len(values)))
    return np.append(values.mean(), values[picks].mean(axis=1))


def _summarise(entry: Entry, rows: Sequence[tuple[int, int, int]]) -> tuple[Answer, Estimate]:
    estimate = mean_of([ticks / operations for ticks, _, operations in rows])
    mean, name = float(estimate[0]), samples.file_name(entry.question, entry.kernel or "")
    counts: Counts = {"inputs": len(rows), "calls": min(calls for _, calls, _ in rows)}
    speed = Speed(ticks=mean, counts=counts, samples_file=name)
    reason = f"{mean:,.0f} ticks per {entry.kernel or 'exponentiation'}, as {STATISTIC}."
    cell = make_cell(entry.question, entry.build.info, "pass", reason, speed, kernel=entry.kernel)
    data = samples.encode(("fastest_ticks", "calls", "operations_per_call"), rows)
    return Answer(cell, {name: data}), estimate


def race(
    entries: Sequence[Entry], effort: MinimaEffort, on_input: Callable[[], None]
) -> list[tuple[Answer, Estimate | None]]:
    """Times each entry. All get one input before any gets the next, so a slow spell hits all."""
    rows: list[list[tuple[int, int, int]]] = [[] for _ in entries]
    failed: dict[int, Answer] = {}
    for index in range(effort.inputs):
        for number in seeded("order", index).sample(range(len(entries)), len(entries)):
            entry = entries[number]
            try:
                if number not in failed:
                    rows[number].append(_fastest(entry, index, effort))
            except EXPECTED_FAILURES as failure:
                failed[number] = Answer(failure_cell(entry.question, entry.build.info, failure))
        on_input()
    return [
        (failed[number], None) if number in failed else _summarise(entry, rows[number])
        for number, entry in enumerate(entries)
    ]
