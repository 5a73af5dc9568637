"""Starts every outside program, and ends it together with its own children.

Each program leads a session of its own, and only the thread that started it ends it. So nobody
mistakes a program that ctexp has killed for one that crashed.
"""

import abc
import contextlib
import errno
import functools
import io
import math
import os
import re
import selectors
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ctexp.harness import cache
from ctexp.harness.errors import DiskFull, ToolFailed
from ctexp.harness.workers import checkpoint

Command = Sequence[str | Path]

ANY_EXIT = tuple(range(256))  # as `answers`, for a caller that judges the status itself
MAX_OUTPUT_BYTES = 512 << 20
MAX_MESSAGE_BYTES = 512 << 10
POLL_SECONDS = 0.1

_KEPT_BYTES = MAX_MESSAGE_BYTES // 2  # of the messages, at the start and again at the end
_FIRST_LINES, _LAST_LINES = 30, 20
_TIDYING_SECONDS = 0.3  # after SIGTERM, on which Make and compilers delete half-written files
_MIN_FREE_BYTES = 64 << 10
# The C library's messages for a full disk, except in a line of source that a compiler quotes.
_NO_SPACE = re.compile(
    r"^(?! *\d+ \|).*(no space left on device|disk quota exceeded|file size limit exceeded).*",
    re.IGNORECASE | re.MULTILINE,
)
# A shell script that outlives ctexp. Each line of its input lists the process groups that are
# running. When ctexp ends, so does the input, and the script kills the groups of the last line.
_GUARD = f"""
while read -r line; do groups=$line; done
[ "$groups" ] || exit
kill -s TERM -- $groups; sleep {_TIDYING_SECONDS}; kill -s KILL -- $groups
"""

_running: set[int] = set()
_lock = threading.RLock()  # A finalizer may end a process while its thread holds the lock.


@functools.cache
def _guard(_pid: int) -> int:
    """Returns the pipe to a shell that ends our programs if we cannot, as after kill -9."""
    theirs, ours = os.pipe()
    files = [(os.POSIX_SPAWN_DUP2, theirs, 0)]
    silence = [(os.POSIX_SPAWN_OPEN, each, os.devnull, os.O_WRONLY, 0) for each in (1, 2)]
    os.posix_spawn("/bin/sh", ["sh", "-c", _GUARD], {}, file_actions=files + silence, setsid=True)
    os.close(theirs)
    return ours


def _tell_guard() -> None:
    with _lock, contextlib.suppress(BrokenPipeError):
        groups = " ".join(f"-{pid}" for pid in _running.copy())
        os.write(_guard(os.getpid()), f"{groups}\n".encode())


def _groups_in(session: int) -> set[int]:
    """Returns the process groups of a session. Ninja and `timeout` make new ones for children."""
    groups = {session}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        with contextlib.suppress(OSError):
            if os.getsid(pid) == session:
                groups.add(os.getpgid(pid))
    return groups


class Process(abc.ABC):
    """A process that leads a session. Whoever makes one must call `end`."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        _running.add(pid)
        _tell_guard()

    @abc.abstractmethod
    def _wait(self, seconds: float | None) -> int | None: ...

    def status(self, seconds: float = 0) -> int | None:
        """Returns its exit status or minus its signal, or None if it still runs after `seconds`."""
        checkpoint()
        return self._wait(seconds)

    def end(self, tidying_seconds: float = 0) -> None:
        """Kills it and all that it started. With time to tidy up, they get SIGTERM first."""
        if self.pid not in _running:
            return
        try:
            deadline = time.monotonic() + tidying_seconds
            left = tidying_seconds and self._signal(signal.SIGTERM)
            while left and time.monotonic() < deadline:
                time.sleep(0.01)
                left = self._wait(0) is None or self._signal(0)
        finally:
            self._signal(signal.SIGKILL)
            _running.discard(self.pid)
            _tell_guard()
        self._wait(None)

    def _signal(self, number: int) -> bool:
        """Sends a signal to its whole session, and says whether any process was there to get it."""
        reached = False
        for group in _groups_in(self.pid):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
                reached = True
        return reached


class Program(Process):
    def __init__(
        self,
        command: Command,
        *,
        output: IO[bytes],
        messages: IO[bytes],
        given: IO[bytes] | None = None,
        cwd: Path | str | None = None,
        env: Mapping[str, str],
        pass_fds: Sequence[int] = (),
    ) -> None:
        """`given`, `output` and `messages` are its three standard streams."""
        checkpoint()
        self._popen = subprocess.Popen(
            command,
            stdin=given or subprocess.DEVNULL,
            stdout=output,
            stderr=messages,
            cwd=cwd,
            env=env,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        super().__init__(self._popen.pid)

    @property
    def returncode(self) -> int:
        """Its status, once it has ended."""
        return self._popen.wait()

    def _wait(self, seconds: float | None) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._popen.wait(seconds)
        return self._popen.returncode


class Messages:
    """The start and the end of what a program prints for people."""

    def __init__(self) -> None:
        self.count = 0  # of all bytes, kept or not
        self.kept = bytearray()

    def add(self, data: bytes) -> None:
        self.count += len(data)
        self.kept += data
        if len(self.kept) > MAX_MESSAGE_BYTES:
            self.kept[_KEPT_BYTES:-_KEPT_BYTES] = "\n…\n".encode()

    def last_line(self) -> str:
        return self.kept.decode(errors="replace").strip().rpartition("\n")[2][-200:]


@dataclass(frozen=True)
class Finished:
    name: str
    status: int
    output: bytes
    messages: str  # decoded as a path is, since a compiler names its folders there
    is_cut: bool  # whether the middle of the messages is missing

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def complaint(self) -> str:
        """The first and the last lines of its messages.

        A compiler's first error matters most, but a build tool says what failed at the end.
        """
        said = os.fsencode(self.messages) or self.output[-_KEPT_BYTES:]
        lines = said.decode(errors="replace").strip("\n").splitlines()
        if len(lines) > _FIRST_LINES + _LAST_LINES:
            lines[_FIRST_LINES:-_LAST_LINES] = ["…"]
        return "\n".join(lines) or f"It printed nothing, and ended with status {self.status}."

    def failure(self) -> ToolFailed:
        how = f"status {self.status}" if self.status >= 0 else f"signal {-self.status}"
        said = f": {' '.join(self.complaint.split())[-300:].rstrip('.')}" if self.messages else ""
        return ToolFailed(f"{self.name} failed with {how}{said}")


def require_space(*folders: Path | str) -> None:
    """Raises DiskFull if a folder's disk is full. A program may not report a failed write."""
    for folder in folders:
        if os.access(folder, os.W_OK):
            disk = shutil.disk_usage(folder)
            if disk.total and disk.free < _MIN_FREE_BYTES:
                raise DiskFull(f"{os.strerror(errno.ENOSPC)}: {folder}")


@contextlib.contextmanager
def _file_with(data: bytes) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file


def run_in_terminal(command: Command) -> int:
    """Runs an interactive program, and returns its status.

    It stays in our session, and we ignore Ctrl-C so that the program can handle it.
    """
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.run(command, check=False).returncode
    finally:
        signal.signal(signal.SIGINT, before)


def _pipe(stack: contextlib.ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return stack.enter_context(io.FileIO(reading)), stack.enter_context(io.FileIO(writing, "w"))


def _read(program: Program, pipes: list[IO[bytes]]) -> Iterator[tuple[IO[bytes] | None, bytes]]:
    """Yields each piece of output with its pipe, or `(None, b"")` after a silence.

    It stops once the program has ended and the pipes are silent. It does not wait for them to
    close, since a daemon may keep them open.
    """
    with selectors.PollSelector() as waiting:
        for pipe in pipes:
            waiting.register(pipe, selectors.EVENT_READ, pipe)
        while True:
            is_open = bool(waiting.get_map())
            status = program.status(0 if is_open else POLL_SECONDS)
            ready = waiting.select(POLL_SECONDS if is_open else 0)
            if not ready and status is not None:
                return
            if not ready:
                yield None, b""
            for key, _ in ready:
                if data := key.data.read(1 << 16):
                    yield key.data, data
                else:
                    waiting.unregister(key.data)


def run(
    command: Command,
    *,
    answers: Container[int] = (0,),
    cwd: Path | None = None,
    env: Mapping[str, str] = os.environ,
    given: bytes = b"",
    output: IO[bytes] | None = None,
    merged: bool = False,
    seconds: float = math.inf,
) -> Finished:
    """Runs a tool to its end. Raises ToolFailed unless its exit status is one of `answers`.

    `given` is its standard input. Its standard output is kept whole, unless that goes to the file
    `output` or is `merged` into its messages. If the tool failed for lack of disk space, this
    raises DiskFull whatever `answers` says.
    """
    name, kept, messages = Path(command[0]).name, bytearray(), Messages()
    with contextlib.ExitStack() as stack:
        (printed, prints), (said, says) = _pipe(stack), _pipe(stack)
        with prints, says:
            program = Program(
                command,
                given=stack.enter_context(_file_with(given)) if given else None,
                output=says if merged else output or prints,
                messages=says,
                cwd=cwd,
                env={**env, "LANGUAGE": "C"},  # We read some messages, so none is translated.
            )
            stack.callback(program.end, _TIDYING_SECONDS)
        deadline = time.monotonic() + seconds
        for pipe, data in _read(program, [printed, said]):
            (kept.extend if pipe is printed else messages.add)(data)
            if len(kept) > MAX_OUTPUT_BYTES:
                raise ToolFailed(
                    f"{name} printed more than the limit of {MAX_OUTPUT_BYTES >> 20} MiB"
                )
            if time.monotonic() > deadline:
                raise ToolFailed(f"{name} did not end within {seconds:.0f} s")
    text, is_cut = os.fsdecode(bytes(messages.kept)), messages.count > MAX_MESSAGE_BYTES
    done = Finished(name, program.returncode, bytes(kept), text, is_cut)
    if done.status != 0:
        if line := _NO_SPACE.search(done.messages):
            raise DiskFull(f"{name} could not write: {line[0].strip()}")
        require_space(cwd or ".", cache.folder(), env.get("TMPDIR") or tempfile.gettempdir())
    if done.status not in answers:
        raise done.failure()
    return done
