"""Recordings of a hooked build, and faults in it. The other end is observe.c."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ctexp.harness.child import Child, words
from ctexp.harness.files import ROOT
from ctexp.harness.operands import Operands

DRIVER = ROOT / "leakage" / "ops" / "observe.c"

_RECORD_IMPLEMENTATION, _RECORD_CONTROL, _CORRUPT = range(3)
_HARMLESS, _NOT_REACHED = 1, 2
_FAULTS_PER_REQUEST = 64


class Unrepeatable(Exception):
    """Two calls with the same operands made different operations."""


@dataclass(eq=False)
class Recording:
    """One call. A position is an index into its sequence."""

    operands: Operands
    result: bytes
    sequence: str
    sites: NDArray[np.uint64]
    digests: NDArray[np.uint64]
    # For each position that was corrupted so far, whether the result stayed the same.
    harmless: dict[int, bool] = field(default_factory=dict)

    def lost_faults(self) -> list[int]:
        """Returns the positions at which a fault left the result unchanged."""
        return sorted(position for position, lost in self.harmless.items() if lost)

    def names(self) -> list[tuple[int, int]]:
        """Names each operation by its site and its turn there, whatever its position."""
        turns: Counter[int] = Counter()
        names = []
        for site in self.sites.tolist():
            names.append((site, turns[site]))
            turns[site] += 1
        return names

    def parts_from(self, other: "Recording") -> int:
        """Returns the first position at which the two have different outputs, or where one ends."""
        common = min(len(self.digests), len(other.digests))
        different = np.flatnonzero(self.digests[:common] != other.digests[:common])
        return int(different[0]) if different.size else common


class Observer:
    """Watches the implementation in a driver, or the control beside it."""

    def __init__(self, child: Child, *, control: bool = False) -> None:
        self._child = child
        self._request = _RECORD_CONTROL if control else _RECORD_IMPLEMENTATION
        self._latest: Recording | None = None

    def record(self, operands: Operands) -> Recording:
        limit = self._child.call_limit(operands.exponent_bits)
        result = self._child.ask(words(self._request) + operands.encode(), limit)
        letters, sites, digests = (
            np.frombuffer(self._child.receive(limit), np.uint64).reshape(-1, 3).T
        )
        sequence = letters.astype(np.uint8).tobytes().decode("latin-1")
        self._latest = Recording(operands, result, sequence, sites, digests)
        return self._latest

    def repeat(self, recording: Recording) -> None:
        """Runs the call again, so that faults go into it. Raises Unrepeatable if it differs."""
        if self.record(recording.operands).sequence != recording.sequence:
            raise Unrepeatable
        self._latest = recording

    def corrupt(self, recording: Recording, positions: Iterable[int]) -> None:
        """Repeats the call once for each new position, and notes the outcome in the recording."""
        new = sorted(set(positions) - recording.harmless.keys())
        if new and self._latest is not recording:
            self.repeat(recording)
        limit = self._child.call_limit(_FAULTS_PER_REQUEST * recording.operands.exponent_bits)
        for start in range(0, len(new), _FAULTS_PER_REQUEST):
            batch = new[start : start + _FAULTS_PER_REQUEST]
            outcomes = self._child.ask(words(_CORRUPT, len(batch), *batch), limit)
            if _NOT_REACHED in outcomes:
                raise Unrepeatable
            for position, outcome in zip(batch, outcomes, strict=True):
                recording.harmless[position] = outcome == _HARMLESS
