"""Gives a cell that failed `check` the smallest case that fails in the same way."""

import contextlib
import functools
import time
from collections.abc import Iterable
from typing import Self

from ctexp.harness.build import Build
from ctexp.harness.check import engine
from ctexp.harness.check.block import Checked, Smallest, StoredCall
from ctexp.harness.check.calls import Call, Calls, work
from ctexp.harness.check.engine import Failed, Fault
from ctexp.harness.check.simpler import OutOfEffort, simplest
from ctexp.harness.child import Child
from ctexp.harness.display.text import counted
from ctexp.harness.engine import EXPECTED_FAILURES, Answer
from ctexp.harness.results import Cell

# Effort is counted in limb multiplications and not in time, so that a run can be repeated. _EFFORT
# lasts about a second, mostly spent in Python's pow. _MAX_SECONDS only stops far slower code.
_EFFORT = 80_000_000
_CALL_EFFORT, _PROCESS_EFFORT, _HANG_EFFORT = 10_000, 200_000, _EFFORT // 6
_MAX_SECONDS = 15
_HANG_PATIENCE = 0.05  # A trial's share of the usual time limit. The final case gets all of it.
_MAX_CALLS = 256  # in a case that is kept

_NOT_AGAIN = "The same calls did not fail every time they were repeated, so the case is not shrunk."


class _Trial:
    """Runs calls, and says whether they fail as the original did."""

    def __init__(self, build: Build, original: Fault, is_fresh: bool) -> None:
        """With `is_fresh`, each trial gets a new process. Otherwise only a crash ends one."""
        self._build, self._original, self._is_fresh = build, original, is_fresh
        self._left, self._deadline = _EFFORT, time.monotonic() + _MAX_SECONDS
        self._stack = contextlib.ExitStack()
        self._child: Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child = None
        self._stack.close()

    @property
    def is_quick(self) -> bool:
        return self._child is not None

    def affords(self, calls: Calls) -> bool:
        return work(calls) <= _EFFORT // 4

    def fails_at(self, calls: Calls) -> int:
        if self._left < 0 or time.monotonic() > self._deadline:
            raise OutOfEffort
        # Only the original case can be too costly to afford, and it is not charged.
        self._left -= _CALL_EFFORT + (work(calls) if self.affords(calls) else 0)
        try:
            faults = self._faults(calls)
        except EXPECTED_FAILURES:  # The process did not start.
            return 0
        if self._is_fresh or any(fault.error for fault in faults):
            self.__exit__()
        self._left -= _HANG_EFFORT * any(fault.is_hang for fault in faults)
        return len(faults[0].calls) if faults and faults[0].is_like(self._original) else 0

    def _faults(self, calls: Calls) -> list[Fault]:
        if self._child is None:
            self._left -= _PROCESS_EFFORT
            child = Child(engine.driver(self._build), self._build, calls[0].bits)
            self._child = self._stack.enter_context(child)
        faults = engine.faults_in(self._child, calls, patience=_HANG_PATIENCE)
        if self._is_fresh:
            return [*filter(None, [next(faults, None)])]
        return list(faults)  # The next trial must find no reply waiting.


@functools.lru_cache(maxsize=16)  # Many sizes may shrink to one case, and a hang is slow to show.
def _replayed(build: Build, calls: Calls) -> Fault | None:
    """Makes the calls as `--vectors` would. Returns their fault if it is a hang or comes twice."""
    with contextlib.suppress(*EXPECTED_FAILURES):
        fault = engine.replay(build, calls)
        if fault and (fault.is_hang or fault.is_like(engine.replay(build, calls))):
            return fault
    return None


def _sizes(build: Build, largest: int) -> set[int]:
    with contextlib.suppress(*EXPECTED_FAILURES):
        return {largest, *(bits for bits in engine.accepted_sizes(build)[1] if bits < largest)}
    return {largest}


def _start(build: Build, fault: Fault) -> Calls | None:
    """Returns the calls to shrink: the last one if it fails alone, and otherwise all of them.

    Returns None if neither fails in a new process.
    """
    for calls in dict.fromkeys((fault.calls[-1:], fault.calls)):
        with _Trial(build, fault, is_fresh=True) as trial:
            if count := trial.fails_at(calls):
                return calls[:count]
    return None


def _shrunk(build: Build, original: Fault) -> Fault | None:
    if (start := _start(build, original)) is None:
        return None
    sizes = _sizes(build, start[-1].bits)
    # One process for all trials is much quicker, but misleads if the code keeps state in it.
    for is_fresh in (False, True) if len(start) == 1 and not original.is_hang else (True,):
        with _Trial(build, original, is_fresh) as trial:
            is_in_doubt = not is_fresh and trial.affords(start)
            if is_in_doubt and not all(trial.fails_at(start) for _ in range(2)):
                continue
            calls = simplest(start, trial, sizes)
        if (fault := _replayed(build, calls)) and fault.is_like(original):
            return fault
    fault = _replayed(build, start)
    return fault if fault and fault.is_like(original) else None


def stored(fault: Fault) -> Smallest:
    return Smallest(
        calls=[StoredCall.of(call.without_repeats()) for call in fault.calls],
        fails_in=fault.function,
        lane=fault.lane if len(fault.calls[-1].lanes) > 1 else None,
        result=None if fault.result is None else hex(fault.result),
        problem=fault.error and f"{fault.error}.",
    )


def from_parts(cell: Cell, build: Build, parts: Iterable[Call]) -> None:
    """Gives a smallest case to the cell of a larger operation that failed, such as signing.

    `parts` are its exponentiations. The first of them that fails alone is shrunk.
    """
    with contextlib.suppress(OutOfEffort):
        fault = next(filter(None, (_replayed(build, (call,)) for call in parts)), None)
        if fault and (found := _shrunk(build, fault)):
            cell.put(Checked(smallest=stored(found)))


def with_smallest(answer: Answer, build: Build) -> Answer:
    """Adds the case to the cell of a failure, or a note that says why there is none."""
    if not isinstance(answer, Failed):
        return answer
    cell, found = answer.cell, None
    with contextlib.suppress(OutOfEffort):
        found = _shrunk(build, answer.fault)
    if found is None:
        cell.notes.append(_NOT_AGAIN)
    elif len(found.calls) > _MAX_CALLS:
        earlier = counted(len(found.calls) - 1, "earlier call")
        cell.notes.append(f"That call passes in a new process. It fails only after {earlier}.")
    else:
        cell.put(Checked(smallest=stored(found)))
    return answer
