"""Runs a build with breakpoints in it, by sending requests to the driver in watch.c."""

import contextlib
import functools
import os
import signal
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ctexp.harness import cross, elf
from ctexp.harness.build import Build
from ctexp.harness.child import GRACE_SECONDS, Child, words
from ctexp.harness.libraries import mapped_files
from ctexp.harness.machine.aarch64 import AARCH64
from ctexp.harness.machine.architecture import Architecture
from ctexp.harness.machine.x86_64 import X86_64
from ctexp.harness.numbers import ones
from ctexp.harness.operands import Operands
from ctexp.harness.terms import Kind
from ctexp.harness.toolchain import driver
from ctexp.leakage import cpu_queries, go_symbols
from ctexp.leakage.confirm import probes
from ctexp.leakage.confirm.aarch64 import instructions as arm
from ctexp.leakage.confirm.probes import Code, Instructions, Probe, Term
from ctexp.leakage.confirm.x86_64 import instructions as x86
from ctexp.leakage.prove import go
from ctexp.leakage.prove.front_end import FRONT_ENDS
from ctexp.leakage.prove.kinds import SiteKind
from ctexp.leakage.prove.reading import Reading
from ctexp.leakage.sites import MemoryMap, Place

NEXT_CALL = ones(64)  # an event that starts a call of the ABI

_SOURCE = Path(__file__).with_name("watch.c")
_INSTRUCTIONS: dict[Architecture, Instructions] = {X86_64: x86, AARCH64: arm}
_EVENT = struct.Struct("<6Q")
_TERMS, _CODE_BYTES, _NAME_BYTES = 3, 32, 32
_TOO_MANY_EVENTS = 99
_SECONDS = 2  # for one run


class Call(NamedTuple):
    operands: Operands
    has_new_context: bool = True


class Run(NamedTuple):
    status: int  # the exit status, or minus the signal that ended the run
    log: bytes

    @property
    def event_count(self) -> int:
        return len(self.log) // _EVENT.size

    @property
    def is_cut_short(self) -> bool:
        return self.status in (_TOO_MANY_EVENTS, -signal.SIGALRM, -signal.SIGKILL)

    def events(self) -> Iterator[tuple[int, ...]]:
        """Returns the events. Each is its watch's number, the stack pointer, and then a `Seen`."""
        return _EVENT.iter_unpack(self.log)


def _term(term: Term) -> bytes:
    base, index, scale, displacement, loaded_bytes = term
    return words(*base, *index, scale, displacement & ones(64), loaded_bytes)


class Watcher:
    """One process with the build loaded. All its runs have the same addresses."""

    def __init__(self, child: Child, build: Build) -> None:
        self.lanes, self.is_go = child.lanes, go_symbols.has_glue(build.path)
        self._child, self._machine = child, build.machine
        self._instructions = _INSTRUCTIONS[build.machine]
        self._seconds = _SECONDS * (cross.SLOWDOWN if build.target.is_foreign else 1)
        names = [name.encode().ljust(_NAME_BYTES, b"\0") for name in probes.FUNCTIONS]
        reply = child.ask(words(len(names)) + b"".join(names), GRACE_SECONDS)
        addresses = struct.unpack(f"<{len(names)}Q", reply)
        self._functions = dict(zip(addresses, probes.FUNCTIONS, strict=True))
        self._mapped = list(mapped_files(child.driver_pid))
        self.address_of = functools.cache(self._address_of)
        self.code_at = functools.cache(self._code_at)
        self.probe = functools.cache(self._probe)

    def _address_of(self, place: Place) -> int | None:
        """Returns the address of a place in the process, or None if its file is not mapped.

        It counts from the file's first mapping, because two mappings may share a page of the file.
        """
        file = elf.read(place.path)
        starts = (each.addresses.start for each in self._mapped if each.path == place.path)
        start = next(starts, None)
        return start and start + file.address_at(place.offset) - file.address_at(0)

    def _bytes_at(self, place: Place) -> bytes:
        return elf.read(place.path).bytes_at(place.offset, self._machine.max_instruction_bytes)

    def _code_at(self, place: Place) -> Code:
        return self._instructions.moved(self._bytes_at(place), self.address_of(place) or 0)

    def _name_of(self, address: int) -> str:
        place = MemoryMap(self._child.driver_pid).find(address)
        return f"{place.label() or 'the code'} at {place}" if place else hex(address)

    def _probe(self, place: Place, site: SiteKind, kind: Kind) -> Probe | None:
        address = self.address_of(place) or 0
        function = place.label() if self.is_go else self._functions.get(address)
        if function and function in probes.FUNCTIONS:
            return probes.of_function(function, self._instructions.arguments(self.is_go), kind)
        if site == "allocation":
            return probes.stack(self._instructions.STACK_POINTER)
        return self._instructions.probe(self._bytes_at(place), address, site, kind, self._name_of)

    def encode(self, place: Place, probe: Probe | None) -> bytes:
        """Returns a watch as watch.c takes it."""
        length, is_movable, code = self.code_at(place)
        terms = [*(probe.terms if probe else ()), *[Term()] * _TERMS][:_TERMS]
        at = words(self.address_of(place) or 0, length, is_movable) + code.ljust(_CODE_BYTES, b"\0")
        return at + words(bool(probe and probe.compares)) + b"".join(map(_term, terms))

    def run(self, watches: Sequence[bytes], calls: Sequence[Call], shift: int, events: int) -> Run:
        """Makes the calls in a fresh fork, and returns what the watches saw.

        `watches` must be sorted by address. All data but static data are moved up by `shift` bytes.
        The run is cut short after that many `events`.
        """
        parts = [words(self._seconds, events, shift, len(watches)), *watches, words(len(calls))]
        parts += [words(is_new, each.bits) + each.encode() for each, is_new in calls]
        request = b"".join(parts)
        reply = self._child.ask(words(len(request)) + request, GRACE_SECONDS)
        status, _ = struct.unpack_from("<2Q", reply)
        return Run(os.waitstatus_to_exitcode(status), reply[16:])


@contextlib.contextmanager
def watching(build: Build, reading: Reading) -> Iterator[Watcher]:
    """Loads the build as the prover did for that reading, and shows it the same CPU."""
    features, libraries = reading.scope.features, reading.outcome.libraries
    shown, env = FRONT_ENDS[build.machine].shown_cpu, {"LD_BIND_NOW": "1"}
    if go_symbols.has_glue(build.path):
        build, env = go.without_preemption(build), env | go_symbols.ENVIRONMENT
    with contextlib.ExitStack() as stack:
        if shown and features is not None and cpu_queries.asks_cpu([build.path, *libraries]):
            preload = stack.enter_context(shown.preloaded().open("rb"))
            path = Path(f"/proc/{os.getpid()}/fd/{preload.fileno()}")  # LD_PRELOAD allows no spaces
            env |= shown.environment(path, features, shown.questions(libraries))
        program = driver(_SOURCE, machine=build.machine)
        child = stack.enter_context(Child(program, build, reading.scope.bits, env=env))
        yield Watcher(child, build)
