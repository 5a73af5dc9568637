"""Builds and starts the auditor, the C++ program in native/, and exchanges messages with it.

The audited program runs inside the auditor. native/main.cpp reads the requests that are sent here.
"""

import contextlib
import io
import json
import os
import shutil
import socket
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ctexp.harness import cache, libraries, processes, sysroot
from ctexp.harness.errors import InputError, Misbehaved, Unavailable
from ctexp.harness.machine import MACHINE
from ctexp.harness.machine.architecture import Architecture
from ctexp.leakage.audit.cpus import Cpu

Message = dict[str, Any]

NATIVE = Path(__file__).resolve().parent / "native"
MEMORY_BYTES = 4 << 30  # the most that the abstract machine may use

_PROVER = NATIVE.parents[1] / "prove" / "native"
_UNBOUNDED = 1 << 62


@dataclass(frozen=True)
class Launch:
    path: Path
    arguments: Sequence[str]  # The first is the program's name.
    environment: Mapping[str, str]
    cpu: Cpu
    secret_random: bool
    erasure: bool = False


def calls_at(site: Message, message: Message) -> list[Message]:
    """Returns the secret arguments of the system calls at one of the message's sites."""
    calls = message["system_calls"] if site["kind"] == "system-call" else ()
    return [call for call in calls if call["stack"] == site["stack"]]


def only_aborts(site: Message, answer: Message) -> bool:
    """Says whether the site is a branch with an arm that only aborts, as an assertion has."""
    return site["kind"] == "branch" and site["stack"][0] in answer["assertions"]


def _link(machine: Architecture) -> Path:
    from ctexp.harness.toolchain import BuildFailed
    from ctexp.leakage.prove.programs import link_with_interpreter

    sources = [NATIVE / name for name in ("process", "follow", "confirm", machine.name, "main.cpp")]
    try:
        return link_with_interpreter("ctexp-audit", sources, machine, [f"-I{NATIVE}"])
    except BuildFailed as failure:
        why = " ".join(str(failure).split())[:300]
        raise Unavailable(f"The auditor does not build here: {why}") from None


def built(machine: Architecture = MACHINE) -> Path:
    """Returns the path of the auditor for an architecture, and builds it if need be.

    It is rebuilt only if its own sources or its libraries change. System headers are not checked,
    because asking the compiler for them would take longer than most audits.
    """
    sources = sorted(file for folder in (NATIVE, _PROVER) for file in folder.rglob("*.*"))

    def make(output: Path) -> list[Path]:
        print("ctexp: Building the auditor. This takes a minute or two, once.", file=sys.stderr)
        shutil.copy(_link(machine), output)
        return [*sources, *libraries.loaded_with(output, {})]

    return cache.cached("ctexp-audit", (MACHINE, machine, sources), make).path


def _roots(machine: Architecture) -> Iterator[Path]:
    """Yields the folders that may hold a foreign program's libraries. It downloads nothing."""
    if machine is not MACHINE:
        if sysroot.is_installed(machine):
            yield sysroot.location(machine)
        yield Path("/usr", machine.triplet)


def _request(launch: Launch) -> Iterator[str]:
    def text(key: str, value: str | Path) -> str:
        return f"{key} {os.fsencode(value).hex(' ')}"

    variables = {**launch.environment, **launch.cpu.variables}
    yield text("program", launch.path)
    yield from (text("argument", each) for each in launch.arguments)
    yield from (text("variable", f"{name}={value}") for name, value in variables.items())
    yield from (text("root", each) for each in _roots(launch.cpu.machine))
    yield from ["secret-random"] if launch.secret_random else []
    yield from ["erasure"] if launch.erasure else []
    limits = (_UNBOUNDED, _UNBOUNDED, MEMORY_BYTES, _UNBOUNDED, _UNBOUNDED)
    yield "budget " + " ".join(f"{limit:x}" for limit in limits)
    yield from launch.cpu.request()


def _inherited() -> Iterator[int]:
    """Yields the open descriptors that a shell would pass on, apart from the standard streams."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        with contextlib.suppress(OSError):  # listdir's own descriptor is closed by now.
            if descriptor > 2 and os.get_inheritable(descriptor):
                yield descriptor


def _messages(channel: socket.socket, auditor: processes.Program) -> Iterator[Message]:
    """Yields the auditor's messages until it closes the socket.

    The auditor sends nothing more until its question is answered, so a buffer that ends in a
    newline holds exactly one message.
    """
    received = bytearray()
    while True:
        try:
            data = channel.recv(1 << 20)
        except TimeoutError:
            auditor.status()  # This call lets a pool of workers stop this thread.
            continue
        if not data:
            return
        received += data
        if received.endswith(b"\n"):
            yield json.loads(received)
            received.clear()


def _load_failure(launch: Launch, message: Message) -> InputError:
    text = f"{launch.arguments[0]} cannot be loaded. {os.fsdecode(bytes(message['error']))}"
    if (machine := launch.cpu.machine) is not MACHINE and machine.loader in text:
        text += f" Link it with -static, or set ${sysroot.OWN_ROOT} to a folder with its libraries."
    return InputError(text)


def _ask(
    launch: Launch,
    more: Sequence[str],
    streams: Sequence[IO[bytes]],
    files: Sequence[int] = (),
    count_errors: Callable[[Message], int] = len,
) -> Message:
    """Starts the auditor, answers its questions, and returns its last message.

    `more` holds further lines for the request, and `files` further descriptors to pass on.
    """
    path = built(launch.cpu.machine)
    ours, theirs = socket.socketpair()
    with ours, contextlib.ExitStack() as stack:
        with theirs:
            auditor = processes.Program(
                [path, str(theirs.fileno())],
                given=streams[0],
                output=streams[1],
                messages=streams[2],
                env={},
                pass_fds=[*files, theirs.fileno()],
            )
            stack.callback(auditor.end)
        with contextlib.suppress(ConnectionError):
            ours.sendall("\n".join([*_request(launch), *more, "", ""]).encode())
            ours.settimeout(processes.POLL_SECONDS)
            for message in _messages(ours, auditor):
                if "error" in message:
                    raise _load_failure(launch, message)
                if "end" in message:
                    return message
                ours.sendall(b"%d\n" % count_errors(message))
    status = auditor.returncode
    how = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
    raise Misbehaved(f"The auditor {how} before it had an answer.")


def run(launch: Launch, count_errors: Callable[[Message], int]) -> Message:
    """Audits the program, and returns the auditor's last message.

    When the program asks for VALGRIND_COUNT_ERRORS, `count_errors` gets the sites so far and
    returns the answer. Raises InputError if the program cannot be loaded, and Misbehaved if the
    auditor ends without an answer.
    """
    sys.stdout.flush()  # What a caller of the API has printed comes before the program's output.
    streams = [io.FileIO(number, mode, closefd=False) for number, mode in enumerate("rww")]
    return _ask(launch, [], streams, [*_inherited()], count_errors)


def rerun(launch: Launch, answer: Message, sites: Sequence[str]) -> Message:
    """Runs an audited program again with other secrets, to confirm the sites of `answer`.

    The program's input is replayed, and it gets none of the user's open files. `sites` holds a line
    of the request for each site to watch. It raises the same errors as `run`.
    """
    took = f"audit-took {answer['steps'] + answer['steps_reused']:x} {answer['microseconds']:x}"
    with Path(os.devnull).open("r+b") as nothing:
        return _ask(launch, [*answer["transcript"], *sites, took], [nothing] * 3)
