"""An implementation loaded into a driver process, where it can crash, hang or print harmlessly.

The other end of the protocol is harness/native/driver.h.
"""

import contextlib
import os
import resource
import select
import signal
import socket
import struct
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Self

from ctexp.harness import cross, libraries, timer
from ctexp.harness.build import Build
from ctexp.harness.errors import InputError, Misbehaved, TimedOut, UnsupportedSize, WrongResult
from ctexp.harness.numbers import limbs
from ctexp.harness.processes import POLL_SECONDS, Messages, Process, Program, require_space

GRACE_SECONDS = 10.0
MAX_HEAP_BYTES = 1 << 30
NO_SIZE = 0  # for a driver whose requests name the size

_HEADER = struct.Struct("<QQ")
_REPLY, _NOT_AN_IMPLEMENTATION, _BROKE_ABI = range(3)
_EMULATOR_BYTES = 1 << 28  # for the code that qemu translates


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


class Peer:
    """A context manager around a process that answers requests on a socket."""

    def __init__(
        self,
        name: str,
        start: Callable[[str, int, IO[bytes]], Process],
        core: int | None = None,
        patience: float = 1,
    ) -> None:
        """Starts the process by `start(scratch folder, its socket, its output)`.

        Every time limit is multiplied by `patience`.
        """
        self._name, self._patience = name, patience
        self._printed = Messages()
        self._outbox = bytearray()
        self._inbox = bytearray()
        self._folder = tempfile.TemporaryDirectory(prefix="ctexp-", ignore_cleanup_errors=True)
        self._socket, theirs = socket.socketpair()
        self._output, their_output = os.pipe()
        with theirs, os.fdopen(their_output, "wb") as output:
            self._process = start(self._folder.name, theirs.fileno(), output)
        self._pid = self._process.pid
        self._socket.setblocking(False)
        self._readable = [self._socket.fileno(), self._output]
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(self._pid, resource.RLIMIT_CORE, (0, 0))
            if core is not None:
                os.sched_setaffinity(self._pid, {core})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._folder, self._socket, os.fdopen(self._output):
            self._process.end()
            require_space(self._folder.name)  # On a full disk, a wrapper's log may lack a finding.

    def send(self, *parts: bytes) -> None:
        """Queues a request. It is written while `receive` waits."""
        for part in parts:
            self._outbox += part

    def receive(self, seconds: float) -> bytes:
        seconds *= self._patience
        deadline = time.monotonic() + seconds
        while (frame := self._take_frame()) is None:
            status = self._process.status()
            if not self._exchange(POLL_SECONDS if status is None else 0) and status is not None:
                cause = self._cause_of_death(status)
                if status < 0:
                    raise Misbehaved(cause, signal=-status)
                raise Misbehaved(cause, status=status)
            if time.monotonic() > deadline:
                raise TimedOut(f"It timed out: no answer within {seconds:.0f} s")
        tag, payload = frame
        if tag == _NOT_AN_IMPLEMENTATION:
            raise InputError(f"{self._name} {payload.decode(errors='replace')}.")
        if tag != _REPLY:
            text = payload.decode(errors="replace")
            raise WrongResult(text[:1].upper() + text[1:])
        return payload

    def ask(self, request: bytes, seconds: float) -> bytes:
        self.send(request)
        return self.receive(seconds)

    def finish(self, seconds: float) -> None:
        """Lets the driver end by itself, so that a wrapper can complete its output."""
        self._socket.shutdown(socket.SHUT_WR)
        seconds *= self._patience
        deadline = time.monotonic() + seconds
        while self._process.status() is None:
            self._exchange(0.01)
            if time.monotonic() > deadline:
                raise Misbehaved(f"It timed out: no exit within {seconds:.0f} s")

    def notes(self) -> list[str]:
        if not self._printed.count:
            return []
        return [
            f"It printed {self._printed.count} bytes, ending with {self._printed.last_line()!r}."
        ]

    def _take_frame(self) -> tuple[int, bytes] | None:
        if len(self._inbox) < _HEADER.size:
            return None
        tag, length = _HEADER.unpack_from(self._inbox)
        end = _HEADER.size + length
        if len(self._inbox) < end:
            return None
        payload = bytes(self._inbox[_HEADER.size : end])
        del self._inbox[:end]
        return tag, payload

    def _exchange(self, seconds: float) -> bool:
        """Moves whatever bytes can move, and says whether any arrived."""
        if not self._readable:  # it is ending, or has closed its descriptors and lives on
            self._process.status(seconds)
            return False
        poller = select.poll()
        for descriptor in self._readable:
            sending = descriptor != self._output and self._outbox
            poller.register(descriptor, select.POLLIN | (select.POLLOUT if sending else 0))
        arrived = False
        for descriptor, events in poller.poll(seconds * 1000):
            if events == select.POLLOUT:
                with contextlib.suppress(ConnectionError):
                    del self._outbox[: self._socket.send(self._outbox)]
            else:
                self._read(descriptor)
                arrived = True
        return arrived

    def _read(self, descriptor: int) -> None:
        try:
            data = os.read(descriptor, 1 << 16)
        except ConnectionError:
            data = b""
        if not data:
            self._readable.remove(descriptor)
        elif descriptor == self._output:
            self._printed.add(data)
        else:
            self._inbox += data

    def _cause_of_death(self, status: int) -> str:
        if status >= 0:
            cause = f"It called exit with status {status}"
        elif -status in list(signal.Signals):
            cause = f"It crashed with {signal.Signals(-status).name} ({signal.strsignal(-status)})"
        else:
            cause = f"It crashed with signal {-status}"
        return (
            f"{cause} after printing {self._printed.last_line()!r}"
            if self._printed.count
            else cause
        )


class Child(Peer):
    """One driver process, with an implementation loaded."""

    def __init__(
        self,
        driver: Path,
        build: Build,
        bits: int,
        *,
        core: int | None = None,
        wrapper: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        fork: Callable[[str, int, int], Process] | None = None,
    ) -> None:
        """Starts the driver, under the command `wrapper` if there is one.

        The manifest's `env` overrides `env`. For a build of another architecture, `driver` and
        `wrapper` must be of that architecture too. qemu-user runs them, and every time limit is
        multiplied by cross.SLOWDOWN.

        `fork` starts the driver in another way. It gets the driver's folder, socket and output.
        """
        emulator = cross.emulator(build.machine, build.target.cpu)

        def start(folder: str, channel: int, output: IO[bytes]) -> Process:
            if fork:
                return fork(folder, channel, output.fileno())
            return Program(
                [*emulator, *wrapper, driver, str(channel), build.path, str(bits)],
                output=output,
                messages=output,
                pass_fds=[channel],
                cwd=folder,
                env={**os.environ, **timer.environment(), **(env or {}), **build.impl.manifest.env},
            )

        super().__init__(build.impl.name, start, core, cross.SLOWDOWN if emulator else 1)
        self.bits = bits
        self.lanes = 1
        self.context_size = 0
        self.driver_pid = 0
        self._build = None if wrapper else build  # a wrapper brings libraries of its own
        self._start_seconds = GRACE_SECONDS * (3 if wrapper else 1)
        if not wrapper:
            limit = MAX_HEAP_BYTES + (_EMULATOR_BYTES if emulator else 0)
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(self._pid, resource.RLIMIT_DATA, (limit, limit))

    def __enter__(self) -> Self:
        try:
            greeting = self.receive(self._start_seconds)
            self.lanes, self.context_size, self.driver_pid = struct.unpack("<3Q", greeting)
            if self.context_size == 0 and self.bits != NO_SIZE:
                raise UnsupportedSize(f"It does not support {self.bits} bits.")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._build:
            with contextlib.suppress(OSError):
                self._build.opened.update(libraries.mapped_by(self._pid))
        super().__exit__()

    def call_limit(self, exponent_bits: int) -> float:
        """Returns the seconds to allow a call: a grace period, plus 50 times what plain C needs."""
        return GRACE_SECONDS + 2e-7 * limbs(self.bits) ** 2 * exponent_bits * self.lanes
