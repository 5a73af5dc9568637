"""The `bench` engine: Gueron's method, and ratios from interleaved rounds.

All builds of one size are measured together, in five runs. A run first takes each build's mean
time, as in Appendix C of Gueron's paper. Then the builds take short turns on one core. A run has
one or more *layouts*: sets of fresh processes, with their data at other addresses.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ctexp.harness import host, samples, toolchain
from ctexp.harness.bench import counters
from ctexp.harness.bench.block import Counters, Counts, Footprint, Speed, Speedup
from ctexp.harness.bench.effort import RUNS, Effort
from ctexp.harness.bench.floors import (
    Calls,
    Floats,
    Floor,
    comparable,
    with_interval,
)
from ctexp.harness.bench.stopwatch import (
    DRIVER,
    MODEXP,
    Layout,
    Stopwatch,
    Turn,
    Workload,
)
from ctexp.harness.build import Build
from ctexp.harness.child import Child
from ctexp.harness.engine import EXPECTED_FAILURES, Answer, Question, failure_cell, make_cell
from ctexp.harness.idle import idle_limit
from ctexp.harness.libraries import versions_in
from ctexp.harness.numbers import seeded

PAPER_WARM_UP, PAPER_CALLS = 25_000, 100_000

_TURN_SECONDS = 0.001
_MAX_TURN_CALLS = 64
_MIN_ROUNDS = 4
_MAX_LAYOUTS_IN_A_RUN = 4
_MIN_LAYOUT_SECONDS = 0.03  # for each build, so that starting a process costs little beside it
_PROBES_AT_START = 128
_ROUNDS_FOR_A_LIMIT = 16


@dataclass(eq=False)
class _Entrant:
    """One build that is being timed, and what has been measured of it."""

    question: Question
    build: Build
    workload: Workload
    failure: Exception | None = None
    counts: Counts = field(default_factory=lambda: Counts())
    means: list[tuple[float, Counters]] = field(default_factory=list)
    turns: list[list[Turn]] = field(default_factory=list)  # by process and round
    call_seconds: float = 0
    memory: Footprint | None = None
    notes: list[str] = field(default_factory=list)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Takes this build out of the race if it fails, and lets the others go on."""
        try:
            yield
        except EXPECTED_FAILURES as failure:
            self.failure = failure


def _choose_counts(watch: Stopwatch, effort: Effort) -> Counts:
    repeats = watch.operations // watch.child.lanes
    warm_up, calls = -(-PAPER_WARM_UP // repeats), -(-PAPER_CALLS // repeats)
    if effort.mean_seconds is not None:
        scale = min(1, effort.mean_seconds / (RUNS * (warm_up + calls) * watch.call_seconds))
        warm_up, calls = max(1, round(scale * warm_up)), max(1, round(scale * calls))
    turn = int(np.clip(_TURN_SECONDS / watch.call_seconds, 1, _MAX_TURN_CALLS))
    return {
        "lanes": watch.child.lanes,
        "operations_per_call": watch.operations,
        "warm_up": warm_up,
        "calls": calls,
        "runs": RUNS,
        "calls_per_round": turn,
    }


def _take_mean(entrant: _Entrant, watch: Stopwatch) -> None:
    source, events = counters.open_best(watch.open_counter)
    total, *readings = watch.time_together(entrant.counts["warm_up"], entrant.counts["calls"])
    done = entrant.counts["calls"] * entrant.counts["operations_per_call"]
    entrant.means.append((total / done, counters.summarise(source, events, readings, done)))


class _Race:
    def __init__(self, entrants: Sequence[_Entrant], effort: Effort) -> None:
        self._entrants, self._effort = entrants, effort
        self._probes: list[float] = []
        self._layouts = 0

    def run(self, on_run: Callable[[], None]) -> dict[_Entrant, Calls]:
        """Returns the calls of those that did not fail."""
        for _ in range(RUNS):
            self._one_run(with_means=True)
            on_run()
        for _ in range(round(RUNS * self._effort.patience)):
            lacking = (each for each in self._calls().values() if not each.enough_alone)
            # Go on only for a build that had some calls alone, but too few.
            if not any(each.share_alone for each in lacking):
                break
            self._one_run(with_means=False)
        return self._calls()

    def _running(self) -> list[_Entrant]:
        return [entrant for entrant in self._entrants if entrant.failure is None]

    def _idle_limit(self) -> float:
        return idle_limit(np.array(self._probes, dtype=np.float64))

    def _calls(self) -> dict[_Entrant, Calls]:
        limit, calls = self._idle_limit(), {}
        for number, entrant in enumerate(self._running()):
            runs = [np.array(run, dtype=np.float64) for run in entrant.turns]
            ticks = [run[:, 0] / entrant.counts["operations_per_call"] for run in runs]
            calls[entrant] = Calls(ticks, [run[:, 1] <= limit for run in runs], number)
        return calls

    def _one_run(self, with_means: bool) -> None:
        """Makes one run, with as many layouts as its time allows.

        The first run has only one, since the length of a call is not known yet.
        """
        seconds, layouts = self._effort.interleaved_seconds / RUNS, 1
        if self._layouts and (running := self._running()):
            least = _MIN_ROUNDS * sum(each.call_seconds for each in running) / len(running)
            layouts = int(seconds / max(2 * least, _MIN_LAYOUT_SECONDS))
            layouts = min(max(layouts, 1), _MAX_LAYOUTS_IN_A_RUN)
        for layout in range(layouts):
            with contextlib.ExitStack() as stack:
                watches = self._start(stack, with_means and layout == 0)
                self._take_turns(watches, seconds / layouts)
            self._layouts += 1

    def _start(self, stack: contextlib.ExitStack, with_means: bool) -> dict[_Entrant, Stopwatch]:
        watches = {}
        for entrant in self._running():
            with entrant.guarded():
                driver, question = toolchain.driver(DRIVER), entrant.question
                child = Child(driver, entrant.build, question.bits, core=host.timing_core())
                stack.enter_context(child)
                layout = Layout.drawn(seeded("layout", question.seed, self._layouts))
                watch = Stopwatch(
                    child, question.seed, entrant.workload, question.exponent_bits, layout
                )
                entrant.call_seconds = watch.call_seconds
                entrant.counts = entrant.counts or _choose_counts(watch, self._effort)
                if with_means:
                    _take_mean(entrant, watch)
                self._probes += watch.probe(_PROBES_AT_START)
                entrant.turns.append([])
                watches[entrant] = watch
        return watches

    def _take_turns(self, watches: dict[_Entrant, Stopwatch], seconds_each: float) -> None:
        order, rounds = seeded("turns", self._layouts), 0
        deadline = time.monotonic() + seconds_each * len(watches)
        while (running := self._running()) and (
            rounds < _MIN_ROUNDS or time.monotonic() < deadline
        ):
            order.shuffle(running)
            if rounds % _ROUNDS_FOR_A_LIMIT == 0:
                limit = self._idle_limit()
            for entrant in running:
                with entrant.guarded():
                    if self._probes[-1] > limit:
                        self._probes.append(watches[entrant].await_idle(limit))
                    # One call refills the caches after the others' turns. In a long call the
                    # refill does not show.
                    calls = entrant.counts["calls_per_round"]
                    turn = watches[entrant].take_turn(int(calls > 1), calls)
                    entrant.turns[-1].append(turn)
                    self._probes.append(turn.probes[-1])
            rounds += 1

        for entrant in running:
            with entrant.guarded():
                watches[entrant].verify()
                if entrant.workload is MODEXP and entrant.memory is None:
                    entrant.memory = watches[entrant].footprint()
                entrant.notes = watches[entrant].child.notes()


def _answer(entrant: _Entrant, calls: Calls, floor: Floor, compared: Speedup | None) -> Answer:
    question, kernel, ticks = entrant.question, entrant.workload.kernel, float(floor.resampled[0])
    best_mean, events = min(entrant.means, key=lambda mean: mean[0])
    name = samples.file_name(question, kernel or "")
    rows = (
        (run, number, call, int(alone))
        for run, turns in enumerate(entrant.turns)
        for number, turn in enumerate(turns)
        for call, alone in zip(turn.ticks, calls.alone[run][number], strict=True)
    )
    speed = Speed(
        ticks=ticks,
        ticks_min_of_5=best_mean,
        counts=entrant.counts
        | {"layouts": len(entrant.turns), "rounds": sum(map(len, entrant.turns))},
        speedup=compared,
        share_alone=calls.share_alone,
        shared_core=floor.shared,
        counters=events,
        memory=entrant.memory,
        samples_file=name,
    )
    cell = make_cell(
        question,
        entrant.build.info,
        "pass",
        f"{ticks:,.0f} ticks per {kernel or 'exponentiation'}.",
        speed,
        kernel=kernel,
        notes=entrant.notes,
    )
    return Answer(cell, {name: samples.encode(("run", "round", "ticks", "alone"), rows)})


def _judged(
    entrants: Sequence[_Entrant], calls: dict[_Entrant, Calls], reference: _Entrant | None
) -> Iterator[tuple[Answer, Floats | None]]:
    found = comparable(list(calls.values()), calls.get(reference) if reference else None)
    floors = dict(zip(calls, found, strict=True))
    for entrant in entrants:
        if entrant.failure is not None:
            yield Answer(failure_cell(entrant.question, entrant.build.info, entrant.failure)), None
            continue
        floor, compared = floors[entrant], None
        if reference and reference in floors:
            ratio, interval = with_interval(floors[reference].resampled / floor.resampled)
            compared = Speedup(
                reference=reference.build.impl.name,
                reference_version=versions_in(reference.build.info) or None,
                ratio=ratio,
                interval=interval,
            )
        yield _answer(entrant, calls[entrant], floor, compared), floor.resampled


def bench(
    asked: Sequence[tuple[Question, Build]],
    reference: Build | None,
    effort: Effort,
    on_run: Callable[[], None] = lambda: None,
    workload: Workload = MODEXP,
) -> list[Answer]:
    """Answers questions of one size. The reference is timed too, whether asked about or not."""
    entrants = [_Entrant(question, build, workload) for question, build in asked]
    timed = next((entrant for entrant in entrants if entrant.build is reference), None)
    if timed is None and reference is not None:
        timed = _Entrant(asked[0][0], reference, workload)
        entrants.append(timed)
    calls = _Race(entrants, effort).run(on_run)
    return [answer for answer, _ in _judged(entrants[: len(asked)], calls, timed)]


def race(
    asked: Sequence[tuple[Question, Build, Workload]],
    effort: Effort,
    on_run: Callable[[], None] = lambda: None,
) -> list[tuple[Answer, Floats | None]]:
    """Times different workloads together.

    Returns each answer with its time and resamples, as from `floors`, or with None if it failed.
    """
    entrants = [_Entrant(*each) for each in asked]
    return list(_judged(entrants, _Race(entrants, effort).run(on_run), None))
