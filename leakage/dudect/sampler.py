"""Collects pairs of adjacent calls, one fixed and one random, in an order chosen by a coin."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ctexp.harness import idle, samples, timer
from ctexp.harness.child import Child, words
from ctexp.harness.errors import WrongResult
from ctexp.harness.files import ROOT
from ctexp.harness.numbers import pack
from ctexp.harness.terms import SECRETS
from ctexp.leakage.dudect import judge
from ctexp.leakage.dudect.block import Comparison, Role
from ctexp.leakage.dudect.classes import ClassInputs, Limbs
from ctexp.leakage.dudect.criteria import Criteria
from ctexp.leakage.dudect.sequential import Floats, Pairs, timer_step

DRIVER = ROOT / "leakage" / "dudect" / "sample.c"

_MAX_BATCH_BYTES = 32 << 20  # as in sample.c
_WARM_UP_SECONDS = 0.04
_REMEMBERED_PROBES = 200_000
_BUSY_SECONDS = 0.004  # on a shared core, before the driver tries for another


class Batch(NamedTuple):
    ticks: NDArray[np.uint64]
    alone: NDArray[np.bool_]  # whether the core was idle around each call


@dataclass
class Contest:
    """The samples of one class or control, while they are being collected."""

    name: str
    fixed: Limbs | None  # None draws this side at random too, as the controls do
    delay: int = 0
    partner: Limbs | None = None  # a second fixed value, in place of the random ones
    _fixed_first: list[NDArray[np.bool_]] = field(default_factory=list)
    _ticks: list[NDArray[np.uint64]] = field(default_factory=list)
    _alone: list[NDArray[np.bool_]] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(map(len, self._ticks))

    def add(self, fixed_first: NDArray[np.bool_], pairs: Batch) -> None:
        self._fixed_first.append(fixed_first)
        self._ticks.append(pairs.ticks)
        self._alone.append(pairs.alone[:, 0] & pairs.alone[:, 1])

    def alone(self) -> NDArray[np.bool_]:
        """Says for each pair whether it had the core to itself."""
        return np.concatenate(self._alone)

    def samples(self) -> tuple[NDArray[np.bool_], Floats]:
        """Returns whether each call had the fixed input, and its ticks, in measured order."""
        first = np.concatenate(self._fixed_first)
        ticks = np.concatenate(self._ticks).astype(np.float64).ravel()
        return np.column_stack([first, ~first]).ravel(), ticks

    def compare(self, step: float, criteria: Criteria, final: bool = False) -> Comparison:
        is_fixed, ticks = self.samples()
        pairs = Pairs(ticks[is_fixed], ticks[~is_fixed], step)
        return judge.compare_calmest(self.name, pairs, self.alone(), criteria, final)

    def conclude(self, step: float, criteria: Criteria, role: Role) -> Comparison:
        """Returns the comparison as a cell stores it, with the plots' data and dudect's t."""
        comparison = self.compare(step, criteria, final=True)
        comparison.max_t, comparison.role = judge.welch_t(*self.samples()), role
        return comparison

    def encoded(self) -> bytes:
        rows = np.column_stack([*self.samples(), self.alone().repeat(2)]).astype(np.int64)
        return samples.encode(("class", "ticks", "alone"), rows.tolist())


def step_of(warm_up: Floats) -> float:
    """Estimates the timer's step from the warm-up, but never below the step measured on this host.

    The estimate is capped, since a few long calls lie far apart whatever the timer's step is.
    """
    return max(min(timer_step(warm_up), 64.0), timer.chosen().step or 0)


class Prober:
    """Tells `prober` in harness/native/probe.h when to probe the core, and reads its answers."""

    def __init__(self) -> None:
        self._probes, self._idle_limit = np.empty(0), 0.0
        self._calls = self._spacing = 0

    def request(self, calls: int, call_seconds: float) -> bytes:
        spacing = 2 * idle.spacing(2 * call_seconds)  # never within a pair
        patience = 1 + int(_BUSY_SECONDS / (spacing * call_seconds or _BUSY_SECONDS))  # probes
        self._calls, self._spacing = calls, spacing
        return words(calls, spacing, int(self._idle_limit), patience)

    def alone(self, reply: bytes) -> NDArray[np.bool_]:
        """Says of each call of the last request whether the core was idle around it.

        The answer is never revised. The test would be invalid if it chose its samples anew at a
        later look.
        """
        probes = np.frombuffer(reply, np.uint64)
        self._probes = np.append(self._probes[-_REMEMBERED_PROBES:], probes)
        self._idle_limit = idle.idle_limit(self._probes)
        return idle.around(probes, self._calls, self._spacing) <= self._idle_limit


class Sampler:
    """Times calls in one process of sample.c."""

    def __init__(self, child: Child, inputs: ClassInputs, rng: np.random.Generator) -> None:
        self._child, self._inputs, self._rng = child, inputs, rng
        child.send(words(SECRETS.index(inputs.secret)), inputs.operands.encode())
        self.call_seconds = 0.0
        self._prober = Prober()
        self.verify()
        # The fastest of three, since one late reply would leave a single, cold call.
        calls = int(np.clip(_WARM_UP_SECONDS / min(self._round_trip() for _ in range(3)), 1, 4000))
        warm_up = self._time(self._records(calls)).ticks.astype(np.float64)
        self.call_ticks = float(np.quantile(warm_up, 0.25))
        self.step = step_of(warm_up)

    def _round_trip(self) -> float:
        self._time(self._records(1))
        return self.call_seconds

    def _records(self, count: int) -> Limbs:
        """Returns a row for each call: a delay of 0, and then a random secret."""
        return np.insert(self._inputs.random(self._rng, count), 0, 0, axis=1)

    def _time(self, records: Limbs, verify: bool = False) -> Batch:
        operands, start = self._inputs.operands, time.perf_counter()
        limit = self._child.call_limit(operands.exponent_bits) + 20 * self.call_seconds * len(
            records
        )
        request = self._prober.request(len(records), self.call_seconds)
        ticks = self._child.ask(request + records.tobytes(), limit)
        probes = self._child.receive(limit)
        result = self._child.receive(limit)
        self.call_seconds = (time.perf_counter() - start) / len(records)
        if verify and not operands.gives(result):
            raise WrongResult("A result was wrong while it was being timed")
        return Batch(np.frombuffer(ticks, np.uint64), self._prober.alone(probes))

    def sample(self, contests: Sequence[Contest], pairs: int, shares: Sequence[int] = ()) -> None:
        """Adds up to `pairs` pairs to each contest, multiplied by its entry in `shares`, if any.

        The pairs of all contests are shuffled together, so that all meet the same noise.
        """
        each = np.repeat(np.arange(len(contests)), shares or 1)
        pairs = max(1, min(pairs, _MAX_BATCH_BYTES // (2 * self._records(1).nbytes * len(each))))
        owners = self._rng.permutation(np.repeat(each, pairs))
        fixed_first = self._rng.random(len(owners)) < 0.5
        fixed_rows = 2 * np.arange(len(owners)) + ~fixed_first
        records = self._records(2 * len(owners))
        for index, contest in enumerate(contests):
            rows = fixed_rows[owners == index]
            records[rows, 0] = contest.delay
            if contest.fixed is not None:
                records[rows, 1:] = contest.fixed
            if contest.partner is not None:
                records[rows ^ 1, 1:] = contest.partner
        ticks, alone = (each.reshape(-1, 2) for each in self._time(records))
        for index, contest in enumerate(contests):
            own = owners == index
            contest.add(fixed_first[own], Batch(ticks[own], alone[own]))

    def verify(self) -> None:
        operands = self._inputs.operands
        own = pack(operands.values(self._inputs.secret), self._inputs.operand.bits)
        self._time(np.frombuffer(words(0) + own, np.uint64).reshape(1, -1), verify=True)
