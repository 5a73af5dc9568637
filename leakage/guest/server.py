"""Starts a driver under Valgrind, as a new process or, under qemu-user, from a fork server.

Under emulation Valgrind takes seconds to translate the loader and the C library, which is more than
most cells need for the implementation. The server, in server.c, pays that only once.
"""

import contextlib
import os
import select
import socket
import struct
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from ctexp.harness import cross
from ctexp.harness.build import Build
from ctexp.harness.child import GRACE_SECONDS, Child
from ctexp.harness.errors import Misbehaved
from ctexp.harness.processes import POLL_SECONDS, Process, Program
from ctexp.harness.workers import checkpoint
from ctexp.leakage.guest import go
from ctexp.leakage.guest.log import Log

_NUMBER = struct.Struct("<i")
_TOLD_BYTES = 300  # how much of Valgrind's last output is quoted if it dies
_START_SECONDS = 3 * GRACE_SECONDS * cross.SLOWDOWN


@dataclass(frozen=True)
class ServerSetup:
    """How to start one of Valgrind's tools."""

    command: Sequence[str]
    env: Mapping[str, str]
    folder: Path  # for what the tool reads and writes


Preparer = Callable[[], contextlib.AbstractContextManager[ServerSetup]]


class _Server:
    """A driver that waits under Valgrind to be forked. It ends with the thread that started it."""

    def __init__(self, key: Hashable, prepare: Preparer, driver: Path, build: Build) -> None:
        resources = contextlib.ExitStack()
        weakref.finalize(self, resources.close)
        self.key, self.setup = key, resources.enter_context(prepare())
        self._output = resources.enter_context(TemporaryFile())  # noqa: SIM115
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        resources.enter_context(self.socket)
        emulator = cross.emulator(build.machine, build.target.cpu)
        with theirs:
            self.process = Program(
                [*emulator, *self.setup.command, driver, "channel", "library", "bits"],
                output=self._output,
                messages=self._output,
                pass_fds=[theirs.fileno()],
                cwd=self.setup.folder,
                env={**os.environ, **self.setup.env, "CTEXP_SERVER": str(theirs.fileno())},
            )
        resources.callback(self.process.end)

    def number(self, seconds: float | None) -> int | None:
        """Returns the server's next number, or None if none comes within `seconds`.

        For each fork, the server sends its process id and later its wait status.
        """
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        if not poller.poll(None if seconds is None else seconds * 1000):
            return None
        with contextlib.suppress(ConnectionError):
            if data := self.socket.recv(_NUMBER.size):
                return int(*_NUMBER.unpack(data))
        status = self.process.returncode
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _TOLD_BYTES))
        said = " ".join(self._output.read().decode(errors="replace").split())
        raise Misbehaved(f"Valgrind ended with status {status}: {said}")


class _Fork(Process):
    def __init__(self, server: _Server, order: Sequence[str | Path], files: Sequence[int]) -> None:
        self._server = server
        self._status: int | None = None
        deadline = time.monotonic() + _START_SECONDS
        try:
            socket.send_fds(server.socket, [b"".join(os.fsencode(x) + b"\0" for x in order)], files)
            while (pid := server.number(POLL_SECONDS)) is None:
                checkpoint()
                if time.monotonic() > deadline:
                    raise Misbehaved(f"Valgrind did not start within {_START_SECONDS:.0f} s")
        except BaseException:
            server.process.end()  # Otherwise the next fork would be told this one's id.
            raise
        super().__init__(pid)

    def _wait(self, seconds: float | None) -> int | None:
        if self._status is None and (told := self._server.number(seconds)) is not None:
            self._status = os.waitstatus_to_exitcode(told)
        return self._status


class _Servers(threading.local):
    def __init__(self) -> None:
        self.by_driver: dict[Path, _Server] = {}


_servers = _Servers()


def _server(tool: Hashable, prepare: Preparer, driver: Path, build: Build) -> _Server:
    key = tool, cross.root(build.machine), build.target.cpu, frozenset(os.environ.items())
    server = _servers.by_driver.get(driver)
    if server is None or server.key != key or server.process.status() is not None:
        server = _servers.by_driver[driver] = _Server(key, prepare, driver, build)
    return server


@contextlib.contextmanager
def start(
    tool: Hashable, prepare: Preparer, driver: Path, build: Build, bits: int, log: Log
) -> Iterator[tuple[Child, Path]]:
    """Yields a `Child`, which the caller must still enter, and the folder of its `ServerSetup`.

    A server is reused for the same `tool`, so two tools may be equal only if `prepare` sets them up
    alike. An implementation with environment variables of its own gets a new process, since they
    must be set when the process starts.
    """
    if not cross.is_foreign(build.machine) or build.impl.manifest.env:
        with prepare() as setup:
            env = {**setup.env, **log.environment, **go.environment(build.path)}
            yield Child(driver, build, bits, wrapper=setup.command, env=env), setup.folder
        return
    server = _server(tool, prepare, driver, build)

    def fork(folder: str, channel: int, output: int) -> Process:
        return _Fork(server, (folder, log.path, build.path, str(bits)), (channel, output))

    yield Child(driver, build, bits, wrapper=server.setup.command, fork=fork), server.setup.folder
