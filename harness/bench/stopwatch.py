"""One process that times one build. Its other end is bench.c."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ctexp.harness import idle
from ctexp.harness.bench import counters
from ctexp.harness.bench.block import Footprint
from ctexp.harness.child import Child, words
from ctexp.harness.errors import UnsupportedSize, WrongResult
from ctexp.harness.files import ROOT
from ctexp.harness.numbers import seeded
from ctexp.harness.operands import Operands, random_operands

DRIVER = ROOT / "harness" / "bench" / "bench.c"

_TIME_TOGETHER, _TIME_EACH, _OPEN_COUNTER, _FETCH_RESULT, _SELECT_KERNEL = range(5)
_TIME_PROBED, _PROBE, _AWAIT_IDLE, _ESTIMATE, _MEASURE_STACK = range(5, 10)
_NAP_SECONDS = 0.001  # with waking up
_KERNEL_REPEATS = 64
_NAME_BYTES = 64
_PAGE_BYTES = 4096


class Layout(NamedTuple):
    """The bytes by which each piece of memory is moved within its page.

    The system chooses new pages for each process, but not new offsets. Without these, the same
    pieces would always compete for the same sets of the caches.
    """

    heap: int = 0
    stack: int = 0
    context: int = 0
    modulus: int = 0
    base: int = 0
    exponent: int = 0
    result: int = 0

    @classmethod
    def drawn(cls, rng: random.Random) -> "Layout":
        alignments = (16, 16, 64, 8, 8, 8, 8)  # as the ABI promises
        return cls(*(rng.randrange(0, _PAGE_BYTES, step) for step in alignments))


class Turn(NamedTuple):
    ticks: list[int]
    probes: list[float]  # for each call, as from `idle.around`


@dataclass(frozen=True)
class Workload:
    """What is timed. By default, `modexp` on a random full-length input."""

    kernel: str | None = None  # one of the ABI's `kernels`
    operands: Callable[[int], Operands] | None = None  # from the number of lanes


MODEXP = Workload()


class Stopwatch:
    """A driver with a prepared context and one input."""

    def __init__(
        self,
        child: Child,
        seed: int,
        workload: Workload = MODEXP,
        length: int | None = None,
        layout: Layout | None = None,
    ) -> None:
        self.child = child
        self.operations = child.lanes  # in one call
        bits = child.bits
        if workload.operands:
            self._operands = workload.operands(child.lanes)
        else:
            self._operands = random_operands(
                seeded("bench", seed), bits, child.lanes, length or bits
            )
        child.send(words(*(layout or Layout())), self._operands.encode())
        self.call_seconds = 0.0
        self.time_each(0, 1)
        if workload.kernel:
            name = workload.kernel.encode().ljust(_NAME_BYTES, b"\0")
            request = words(_SELECT_KERNEL, _KERNEL_REPEATS) + name
            if child.ask(request, child.call_limit(1)) != words(1):
                raise UnsupportedSize(f"It has no kernel named {workload.kernel}.")
            self.operations *= _KERNEL_REPEATS
        reply = child.ask(words(_ESTIMATE), child.call_limit(self._operands.exponent_bits))
        self.call_seconds = max(1, int.from_bytes(reply, "little")) / 1e9

    def _time(self, request: int, warm_up: int, calls: int, *more: int) -> list[int]:
        limit = self.child.call_limit(self._operands.exponent_bits) + 20 * self.call_seconds * (
            warm_up + calls
        )
        reply = self.child.ask(words(request, warm_up, calls, *more), limit)
        return list(memoryview(reply).cast("Q"))

    def time_each(self, warm_up: int, calls: int) -> list[int]:
        return self._time(_TIME_EACH, warm_up, calls)

    def take_turn(self, warm_up: int, calls: int) -> Turn:
        spacing = idle.spacing(self.call_seconds)
        reply = self._time(_TIME_PROBED, warm_up, calls, spacing)
        return Turn(reply[:calls], idle.around(reply[calls:], calls, spacing).tolist())

    def probe(self, count: int) -> list[int]:
        reply = self.child.ask(words(_PROBE, count), self.child.call_limit(1))
        return list(memoryview(reply).cast("Q"))

    def await_idle(self, limit: float) -> int:
        """Waits up to about a turn for a probe within `limit`, and returns the last probe."""
        naps = max(1, round(self.call_seconds / _NAP_SECONDS))
        request = words(_AWAIT_IDLE, int(limit), naps)
        reply = self.child.ask(request, self.child.call_limit(1) + self.call_seconds)
        return int.from_bytes(reply, "little")

    def time_together(self, warm_up: int, calls: int) -> list[int]:
        """Returns the ticks of all calls, then the readings of the open counters."""
        return self._time(_TIME_TOGETHER, warm_up, calls)

    def open_counter(self, event: counters.Event) -> bool:
        request = words(_OPEN_COUNTER, event.type, event.config, event.exclude_kernel)
        return self.child.ask(request, self.child.call_limit(1)) == words(1)

    def footprint(self) -> Footprint:
        limit = self.child.call_limit(self._operands.exponent_bits)
        depth = int.from_bytes(self.child.ask(words(_MEASURE_STACK), limit), "little")
        return Footprint(context_bytes=self.child.context_size, stack_bytes=depth or None)

    def verify(self) -> None:
        result = self.child.ask(words(_FETCH_RESULT), self.child.call_limit(1))
        if not self._operands.gives(result):
            raise WrongResult("The result is wrong after many calls on one context")
