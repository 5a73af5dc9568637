"""A driver under the Valgrind tool: traces calls and compares them with a reference trace.

The structures are those of protocol.h.
"""

import contextlib
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from ctexp.harness.build import Build
from ctexp.harness.child import Child, words
from ctexp.harness.errors import Misbehaved
from ctexp.harness.files import ROOT
from ctexp.harness.operands import Operands
from ctexp.harness.terms import Kind
from ctexp.leakage import valgrind
from ctexp.leakage.guest import server
from ctexp.leakage.guest.log import Log
from ctexp.leakage.sites import MemoryMap, StackEntry
from ctexp.leakage.trace import toolbuild

KINDS: tuple[Kind, ...] = ("branch", "page", "line", "bank", "byte", "div")  # coarsest first
CAPACITY = 192 << 20  # bytes for one trace
STACK_SHIFTS = (0, 16, 32, 48)  # each place in a cache line at which the ABI lets a frame start

_FOLDER = ROOT / "leakage" / "trace"
_KEEP, _COMPARE, _DESCRIBE, _ACCESSES, _CONTROL, _WATCH, _SIGHTINGS = range(7)
_COMPLETE, _TOO_LONG, _LOST = range(3)
_SUMMARY, _DIFFERENCE = struct.Struct("<5Q"), struct.Struct("<13Q")
_WORD = struct.Struct("<Q")
_STACK_DEPTH = 12


class Doubt(Exception):
    """The traces cannot be judged, so the cell is inconclusive."""


class TooLong(Doubt):
    """The trace of one call does not fit in CAPACITY, even with its repetitions stored once."""


@dataclass(frozen=True)
class Difference:
    kind: Kind
    stack: tuple[int, ...]  # the instruction, then the calls that led to it


@dataclass(frozen=True)
class TracedCall:
    events: int
    differences: list[Difference]
    aligned: bool  # whether the traces could be compared to their ends
    result: bytes
    digest: int  # the same for equal traces
    threads: int
    alignment_matters: bool  # an address on a stack differs within a cache line

    @property
    def same(self) -> bool:
        return self.aligned and not self.differences


def _parse(reply: bytes, result: bytes = b"") -> TracedCall:
    if len(reply) < _SUMMARY.size:
        raise Misbehaved("The tracer was not active")
    status, events, digest, threads, alignment_matters = _SUMMARY.unpack_from(reply)
    if status == _TOO_LONG:
        raise TooLong(f"The trace of one call takes more than {CAPACITY >> 20} MiB.")
    differences = [
        Difference(KINDS[kind], tuple(filter(None, stack)))
        for kind, *stack in _DIFFERENCE.iter_unpack(reply[_SUMMARY.size :])
    ]
    aligned = status == _COMPLETE
    return TracedCall(
        events, differences, aligned, result, digest, threads, bool(alignment_matters)
    )


class Tracer:
    def __init__(self, child: Child, driver: Path) -> None:
        self.child, self.driver = child, driver.resolve()
        self.rounds = 1  # how often a trace has `prepare`, the calls and `release`
        self.stack_shift = STACK_SHIFTS[0]
        self._frames: dict[int, list[StackEntry]] = {}

    def _ask(self, request: bytes, exponent_bits: int = 1) -> bytes:
        return self.child.ask(request, valgrind.SLOWDOWN * self.child.call_limit(exponent_bits))

    def _run(self, request: int, operands: Operands, calls: int) -> TracedCall:
        header = words(request, calls, self.rounds, CAPACITY, self.stack_shift)
        reply = self._ask(header + operands.encode(), self.rounds * calls * operands.exponent_bits)
        return _parse(reply, self._ask(b""))

    def keep(self, operands: Operands, calls: int) -> TracedCall:
        """Traces `prepare`, the calls and `release`, and makes that the reference."""
        return self._run(_KEEP, operands, calls)

    def compare(self, operands: Operands, calls: int) -> TracedCall:
        """Traces the same steps as `keep`, and returns how they differ from the reference."""
        return self._run(_COMPARE, operands, calls)

    def control_is_seen(self) -> bool:
        self._ask(words(_CONTROL, 0))
        outcome = _parse(self._ask(words(_CONTROL, 1)))
        return outcome.aligned and sorted(d.kind for d in outcome.differences) == sorted(KINDS)

    def accesses(self, instruction: int) -> list[list[int]]:
        """Returns the addresses that an instruction touched in the reference and the last call."""
        replies = (self._ask(words(_ACCESSES, instruction, side)) for side in (0, 1))
        return [[address for (address,) in _WORD.iter_unpack(reply)] for reply in replies]

    def watch(self, stacks: Sequence[tuple[int, ...]]) -> None:
        """Chooses the points, each an instruction with its callers, that `sightings` reports on."""
        padded = (words(*stack, *[0] * (_STACK_DEPTH - len(stack))) for stack in stacks)
        self._ask(words(_WATCH, len(stacks)) + b"".join(padded))

    def sightings(self, operands: Operands) -> bytes:
        """Returns what the watched points do in one call. That call becomes the reference."""
        self.keep(operands, 1)
        return self._ask(words(_SIGHTINGS, 0))

    def describe(self, stack: tuple[int, ...]) -> list[StackEntry]:
        unknown = [address for address in stack if address not in self._frames]
        memory = self.memory() if unknown else None
        for address in unknown:
            assert memory is not None
            xml = self._ask(words(_DESCRIBE, address)).decode(errors="replace")
            frames = ElementTree.fromstring(f"<stack>{xml}</stack>")
            self._frames[address] = [valgrind.read_frame(frame, memory) for frame in frames]
        entries = [entry for address in stack for entry in self._frames[address]]
        return valgrind.from_outermost_stand_in(entries, self.driver)

    def memory(self) -> MemoryMap:
        return MemoryMap(self.child.driver_pid)


@contextlib.contextmanager
def start(build: Build, bits: int, log: Log) -> Iterator[Tracer]:
    machine = build.machine

    @contextlib.contextmanager
    def prepare() -> Iterator[server.ServerSetup]:
        with toolbuild.tool_folder(machine) as folder:
            command = valgrind.command(toolbuild.NAME, machine, folder)
            env = valgrind.environment(machine, folder)
            yield server.ServerSetup([*command, "--default-suppressions=no"], env, folder)

    sources = (_FOLDER / name for name in ("run.c", "allocator.c", "threads.c"))
    driver = valgrind.driver(*sources, machine=machine)
    with server.start(toolbuild.NAME, prepare, driver, build, bits, log) as (child, _), child:
        yield Tracer(child, driver)
